import numpy as np
import pytest
import torch
from ctranslate2.specs import model_spec
from ctranslate2.specs.common_spec import Activation
from ctranslate2.specs.transformer_spec import TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec

from corpusscore.debug.diagnosis.pair import PairExaminer
from corpusscore.errors import ModelError
from corpusscore.hardware import Hardware
from corpusscore.model.batch import Batch
from corpusscore.model.inference.engine import Engine
from corpusscore.model.loading import load_translator
from corpusscore.model.positions import sinusoids
from tests.support.converted import (
    HEADS,
    SOURCES,
    TARGETS,
    WIDTH,
    WORDS,
    ctranslate2_losses,
    largest_difference,
    random_spec,
    save_spec,
)
from tests.support.models import model_losses

LEARNT = np.random.default_rng(2).standard_normal((40, WIDTH))
FIXED = sinusoids(64, "fairseq", WIDTH, torch.float32, torch.device("cpu")).numpy()
FAIRSEQ = {"decoder_start_token": "</s>", "add_source_eos": True}


def changed(spec, **values):
    """The spec with attributes set by path, in which __ stands for a slash. One may be new to the spec."""
    for path, value in values.items():
        scope, _, name = path.replace("__", "/").rpartition("/")
        vars(model_spec.index_spec(spec, scope))[name] = value
    return spec


def stacks(encoder=None, decoder=None):
    return random_spec(
        TransformerSpec(
            TransformerEncoderSpec(**{"num_layers": 2, "num_heads": HEADS, **(encoder or {})}),
            TransformerDecoderSpec(**{"num_layers": 2, "num_heads": HEADS, **(decoder or {})}),
        )
    )


LAYOUTS = {
    "pre-norm": random_spec,
    "post-norm": lambda: random_spec(pre_norm=False),
    "fairseq": lambda: random_spec(pre_norm=False, positions=FIXED, tied=True, config=FAIRSEQ),
    "fairseq, learnt positions": lambda: changed(
        random_spec(positions=LEARNT, layernorm_embedding=True, activation=Activation.GELU, config=FAIRSEQ),
        encoder__scale_embeddings=1.0,
        decoder__scale_embeddings=1.0,
    ),
    "OpenNMT-py, relative positions": lambda: changed(
        random_spec(
            with_relative_position=True, biases=("ffn", "projection"), activation=Activation.GELUTanh
        ),
        encoder__scale_embeddings=False,
        decoder__scale_embeddings=False,
    ),
    "OpenNMT-tf, both marks": lambda: random_spec(config={"add_source_bos": True, "add_source_eos": True}),
    "Marian": lambda: changed(
        random_spec(
            pre_norm=False,
            positions=FIXED,
            layernorm_embedding=True,
            activation=Activation.GELUSigmoid,
            target=["</s>", "<unk>", *WORDS],
            config={"add_source_eos": True},
        ),
        decoder__start_from_zero_embedding=True,
    ),
    "gated, RMS": lambda: random_spec(ffn_glu=True, rms_norm=True, activation=Activation.SWISH, biases=()),
    "relative bias": lambda: changed(random_spec(relative_attention_bias=True), decoder__scale_outputs=0.5),
    "epsilon": lambda: random_spec(config={"layer_norm_epsilon": 0.1}),
    "other heads": lambda: stacks(decoder={"num_heads": 2}),
    "other scale": lambda: changed(
        random_spec(), encoder__scale_embeddings=2.5, decoder__scale_embeddings=2.5
    ),
}
REFUSED = {
    "source features": lambda: random_spec(num_source_embeddings=2),
    "multi-query": lambda: random_spec(multi_query_attention=True),
    "grouped-query": lambda: stacks(decoder={"num_heads_kv": 2}),
    "rotary positions": lambda: stacks(encoder={"rotary_dim": 0}),
    "ALiBi": lambda: stacks(decoder={"alibi": True}),
    "sliding-window": lambda: stacks(decoder={"sliding_window": 4}),
    "norms on queries": lambda: stacks(encoder={"qk_norm": True}),
    "projections between": lambda: stacks(decoder={"project_in_out": True}),
    "both sides of each sublayer": lambda: stacks(encoder={"pre_post_layer_norm": True}),
    "soft caps": lambda: changed(random_spec(), decoder__final_logit_softcapping=30.0),
    "without a final norm": lambda: random_spec(no_final_norm=True),
    "several places for its norms": lambda: stacks(decoder={"pre_norm": False}),
    "several activations": lambda: stacks(decoder={"activation": Activation.GELU}),
    "several kinds of positions": lambda: stacks(decoder={"relative_position": True}),
    "several embedding scales": lambda: changed(random_spec(), decoder__scale_embeddings=False),
    "activation tanh": lambda: random_spec(activation=Activation.Tanh),
    "scale of their own": lambda: changed(random_spec(), decoder__layer_0__attention__queries_scale=0.1),
    "UMT5": lambda: changed(
        random_spec(relative_attention_bias=True),
        encoder__layer_1__self_attention__relative_attention_bias=np.ones((8, HEADS), np.float32),
    ),
    "variable decoder/layer_0/layer_scalar": lambda: changed(
        random_spec(), decoder__layer_0__layer_scalar=0.0
    ),
    "variable encoder/invented": lambda: changed(random_spec(), encoder__invented=True),
}


def loaded(folder):
    translator = load_translator(folder, tokenizer=("none",))
    return translator.transformer, translator.tokenizer.encode(SOURCES, TARGETS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_token_loss_matches_score_batch(tmp_path, layout):
    folder = save_spec(LAYOUTS[layout](), tmp_path / "model")
    transformer, pairs = loaded(folder)
    wanted, fused = (
        ctranslate2_losses(folder, SOURCES, TARGETS),
        Engine(transformer, Hardware()).losses(pairs),
    )
    assert largest_difference([fused[row] for row in range(len(fused))], wanted) < 1e-4
    assert largest_difference(model_losses(transformer, pairs), wanted) < 1e-4


@pytest.mark.parametrize("layout", ["fairseq, learnt positions", "OpenNMT-py, relative positions", "Marian"])
def test_the_layouts_run_at_reduced_precision_and_off_the_cpu(tmp_path, layout):
    transformer, pairs = loaded(save_spec(LAYOUTS[layout](), tmp_path / "model"))
    wanted = Engine(transformer, Hardware()).losses(pairs).means
    hardware = Hardware(precision="fp16")
    np.testing.assert_allclose(Engine(transformer, hardware).losses(pairs).means, wanted, atol=0.02)
    examined = PairExaminer(transformer, hardware, pretrained=True).examine(pairs.select([4]))
    assert (examined.first_module, examined.loss) == (None, pytest.approx(wanted[4], abs=1e-4))
    assert transformer.to("meta", torch.bfloat16)(Batch.of(pairs, "meta")).dtype == torch.bfloat16


@pytest.mark.parametrize("feature", REFUSED)
def test_what_the_transformer_cannot_compute_is_refused_by_name(tmp_path, feature):
    with pytest.raises(ModelError, match=f"cannot compute .* which has .*{feature}"):
        load_translator(save_spec(REFUSED[feature](), tmp_path / "model"))


def test_only_what_was_trained_has_a_gradient(tmp_path):
    def trained(layout):
        transformer, _ = loaded(save_spec(LAYOUTS[layout](), tmp_path / layout))
        return [name for name, weight in transformer.named_parameters() if weight.requires_grad]

    learnt, fixed = trained("fairseq, learnt positions"), trained("fairseq")
    assert {"encoder.position_table.weight", "output.weight"} <= set(learnt)
    assert [
        name for name in fixed if "position" in name or name.endswith(("embedding.weight", "r.output"))
    ] == ["encoder.embedding.weight"]
    assert "output.weight" not in fixed
