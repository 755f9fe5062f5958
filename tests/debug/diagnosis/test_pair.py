"""One pair's gradient and loss scale, against transformers and against a real fp16 backward pass."""

import pytest
import torch
from torch.nn import functional

from corpusscore.debug.diagnosis.conclusion import ActivationPeaks
from corpusscore.debug.diagnosis.pair import PairExaminer
from corpusscore.hardware import Hardware
from corpusscore.model.batch import Batch
from corpusscore.model.loading import load_translator
from corpusscore.model.transformer import Transformer
from tests.support.checkpoints import OPTIONS, SOURCES, TARGETS, save_checkpoint
from tests.support.models import CONFIGS, random_pairs, random_transformer


def examine(transformer, pair, precision="fp32", device="cpu"):
    return PairExaminer(transformer, Hardware((device,), precision), pretrained=True).examine(pair)


@pytest.mark.parametrize("family", ["t5", "mt5", "marian"])
def test_the_gradient_norm_is_that_of_transformers(family, tmp_path):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    name, options = str(save_checkpoint(tmp_path, family)), OPTIONS[family]
    ours = load_translator(name, **options)
    theirs, tokenizer = (
        AutoModelForSeq2SeqLM.from_pretrained(name).eval(),
        AutoTokenizer.from_pretrained(name),
    )
    for source, target in zip(SOURCES[:2], TARGETS[:2], strict=True):
        inputs = tokenizer(options.get("source_prefix", "") + source, text_target=target, return_tensors="pt")
        weights = [weight for key, weight in theirs.named_parameters() if "embed_positions" not in key]
        loss = theirs(**inputs).loss
        gradients = torch.autograd.grad(loss, weights)
        norm = sum(gradient.double().square().sum() for gradient in gradients).sqrt().item()
        found = examine(ours.transformer, ours.tokenizer.encode([source], [target]))
        assert found.loss == pytest.approx(loss.item(), rel=1e-4)
        assert found.grad_norm == pytest.approx(norm, rel=1e-3)


@pytest.mark.parametrize("family", ["reference", "marian", "t5"])
@pytest.mark.parametrize("lengths", [(3, 2), (9, 12)])
def test_the_loss_scale_is_the_largest_that_real_fp16_survives(family, lengths):
    transformer, pair = random_transformer(CONFIGS[family]), random_pairs([lengths])
    half, batch = Transformer.from_weights(transformer.config, transformer.weights()).half(), Batch.of(pair)

    def survives(scale):
        loss = functional.cross_entropy(half.output(half(batch)).float(), batch.labels)
        return all(
            part.isfinite().all() for part in torch.autograd.grad(loss * scale, list(half.parameters()))
        )

    scale = PairExaminer(transformer, Hardware(), pretrained=False).examine(pair).max_loss_scale
    assert survives(scale) and not survives(2 * scale)


def test_an_overflow_between_modules_belongs_to_the_layer_that_holds_them():
    transformer = random_transformer(CONFIGS["m2m100"])
    layer = transformer.encoder.layers[0]
    layer.self_attention.output.bias.data[0] = layer.feed_forward.down.bias.data[0] = 40_000
    found = examine(transformer, random_pairs([(4, 4)]), "fp16")
    assert (found.first_module, found.fp32_module, found.max_loss_scale) == ("encoder.layers.0", None, 0)
    peaks = ActivationPeaks()
    peaks.add(1, found)
    assert "Only sums between modules overflow" in " ".join(peaks.advice())


def test_attention_scores_that_a_fused_kernel_hides_are_reported():
    transformer = random_transformer(CONFIGS["marian"])
    attention = transformer.decoder.layers[0].cross_attention
    attention.query.bias.data[0] = attention.key.bias.data[0] = 1000
    peaks = ActivationPeaks()
    peaks.add(1, examine(transformer, random_pairs([(4, 6)])))
    assert "activations fit fp16" in peaks.advice()[0]
    assert "in decoder.layers.0.cross_attention" in peaks.advice()[1]


@pytest.mark.cuda
def test_a_gpu_finds_the_same_gradient():
    transformer, pair = random_transformer(), random_pairs([(5, 7)])
    on_gpu = examine(transformer, pair, "fp16", "cuda:0")
    assert on_gpu.first_module is None
    assert on_gpu.grad_norm == pytest.approx(examine(transformer, pair).grad_norm, rel=1e-3)
