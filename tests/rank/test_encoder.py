"""On every route, an encoder's cosines and matches are those of sentence-transformers' vectors and states."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from corpusscore.errors import ModelError
from corpusscore.hardware import Hardware
from corpusscore.model.inference.matching import EncoderReplica, MatchingEngine
from corpusscore.model.other_encoders import OtherEncoder
from corpusscore.rank.signals.encoder import Encoder
from tests.support.auto_checkpoints import DECODERS, byte_tokenizer, save_auto
from tests.support.checkpoints import edited_copy
from tests.support.runs import sample_lines, score, table_of, watch_parts, write_sides

TEXTS = ["The cat sleeps.", " Wir fahren  mit dem Zug, sagt Éva. ", "Yes", "猫が寝る 🙂 ½", "word " * 700]
# The last pair has a side that is cut at the length limit.
PAIRS = [TEXTS[row] for row in (0, 1, 2, 0, 3, 0)], [TEXTS[row] for row in (1, 2, 3, 3, 0, 4)]
TEMPLATE = "{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<over>\n{% endfor %}"


def save_tiny(folder, kind="bert", **settings):
    """A checkpoint of three layers, whose tokens are characters."""
    letters = ["<s>", "<pad>", "</s>", "<unk>", "▁", *map(chr, range(33, 127))]
    tokenizer = Tokenizer(models.Unigram([(letter, -1.0) for letter in letters], 3))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", None, [("<s>", 0), ("</s>", 2)])
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", model_max_length=48
    )
    wrapped.save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48, "num_hidden_layers": 3}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(letters), initializer_range=0.2, **sizes | settings
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def read(monkeypatch):
    """How often each sentence has been encoded."""
    read, encode = Counter(), EncoderReplica.encode
    monkeypatch.setattr(
        EncoderReplica, "encode", lambda self, ids, keys: read.update(keys.tolist()) or encode(self, ids)
    )
    return read


def assert_as_sentence_transformers(name, engine, prompt=None, head=1, tail=1):
    """With `head` and `tail` tokens around a sentence, the last layer's matches are compared too."""
    from sentence_transformers import SentenceTransformer

    encoder, model = Encoder(str(name), Hardware()), SentenceTransformer(str(name))
    assert type(encoder.engine) is engine
    found = encoder.match(PAIRS)
    one, other = (model.encode(side, prompt=prompt, normalize_embeddings=True) for side in PAIRS)
    np.testing.assert_allclose(found.cosines, (one * other).sum(1), atol=1e-3)
    for texts, side in zip(PAIRS, found.sides, strict=True):
        assert [side.sizes.row(row).sum() for row in range(len(texts))] == [
            len("".join(text.split())) for text in texts
        ]
    source, target = (np.split(side.best["late_match"], side.sizes.starts[1:-1]) for side in found.sides)
    assert np.isnan(source[-1]).all() and np.isnan(target[-1][-1]) and np.isfinite(target[-1][0])
    if head:
        states = [
            each[head:-tail]
            for each in model.encode(TEXTS[:2], prompt=prompt, output_value="token_embeddings")
        ]
        one, other = (torch.nn.functional.normalize(each - each.mean(0)) for each in states)
        np.testing.assert_allclose(source[0], (one @ other.T).amax(1), atol=2e-3)
        np.testing.assert_allclose(target[0], (one @ other.T).amax(0), atol=2e-3)


def test_e5_gets_the_prefix_of_its_card():
    assert_as_sentence_transformers("intfloat/e5-small-v2", MatchingEngine, "query: ", head=3)


def test_a_bare_xlm_r_is_pooled_by_its_mean(tmp_path):
    assert_as_sentence_transformers(save_tiny(tmp_path, "xlm-roberta"), MatchingEngine)


@pytest.mark.parametrize(("pooling", "engine"), [("cls", MatchingEngine), ("max", OtherEncoder)])
def test_a_pooling_and_a_dense_layer(tmp_path, pooling, engine):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense

    model = SentenceTransformer(save_tiny(tmp_path / "base"))
    model[1].pooling_mode = pooling
    model.append(Dense(32, 20))
    model.save(str(tmp_path / "encoder"), create_model_card=False)
    assert_as_sentence_transformers(tmp_path / "encoder", engine)


@pytest.mark.parametrize(
    ("template", "include_prompt", "options", "prompt"),
    [
        (None, False, {"prompts": {"own": "Compare: "}, "default_prompt_name": "own"}, "Compare: "),
        (None, True, {"prompts": {"query": "Find: ", "STS": "Alike: "}}, "Alike: "),
        (None, True, {"prompts": {"query": "Find: "}}, None),
        (TEMPLATE, True, {"prompts": {"own": "Compare: "}, "default_prompt_name": "own"}, "Compare: "),
    ],
)
def test_prompts_and_chat_templates(tmp_path, template, include_prompt, options, prompt):
    from sentence_transformers import SentenceTransformer

    base = save_auto(tmp_path / "base", *DECODERS["chat"], byte_tokenizer(chat_template=template))
    model = SentenceTransformer(str(base), **options)
    model.set_pooling_include_prompt(include_prompt)
    model[1].pooling_mode = "mean"
    assert ("message" in model[0].modality_config) == bool(template)
    model.save(str(tmp_path / "encoder"), create_model_card=False)
    assert_as_sentence_transformers(tmp_path / "encoder", OtherEncoder, prompt, head=0)


def test_static_embeddings_give_only_the_cosine(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    tokenizer = Tokenizer.from_file(f"{save_tiny(tmp_path / 'base')}/tokenizer.json")
    model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=8)])
    model.save(str(tmp_path / "encoder"), create_model_card=False)
    found = Encoder(str(tmp_path / "encoder"), Hardware()).match(PAIRS)
    np.testing.assert_allclose(found.cosines, model.similarity_pairwise(*map(model.encode, PAIRS)), atol=1e-5)
    assert not found.sides


@pytest.mark.parametrize(
    "hardware",
    [
        pytest.param(Hardware(precision="fp16"), marks=pytest.mark.interpreted, id="interpreter"),
        pytest.param(Hardware(("cuda:0",), "bf16"), marks=pytest.mark.cuda, id="cuda"),
    ],
)
def test_the_triton_kernels_give_the_matches_of_the_cpu(tmp_path, hardware):
    pairs, name = (
        (["A cat.", "A cat.", "Yes"], ["Eine Katze.", "Ja", "Ja"]),
        save_tiny(tmp_path, num_hidden_layers=2),
    )
    encoder = Encoder(name, hardware)
    found, wanted = encoder.match(pairs), Encoder(name, Hardware()).match(pairs)
    assert encoder.engine.route == "triton"
    np.testing.assert_allclose(found.cosines, wanted.cosines, atol=1e-3)
    for one, other in zip(found.sides, wanted.sides, strict=True):
        np.testing.assert_allclose(list(one.best.values()), list(other.best.values()), atol=5e-3)


def test_a_pair_does_not_depend_on_its_company(tmp_path):
    encoder = Encoder(save_tiny(tmp_path), Hardware(workers=2, batch_tokens=100))
    together = encoder.match((["", *PAIRS[0], "skipped"], ["empty", *PAIRS[1], "too"]), np.arange(7))
    alone = [encoder.match(([source], [target])) for source, target in zip(*PAIRS, strict=True)]
    np.testing.assert_allclose(
        together.cosines, [np.nan, *(each.cosines[0] for each in alone), np.nan], atol=1e-5
    )
    wanted = np.concatenate([each.sides[0].best["match"] for each in alone])
    np.testing.assert_allclose(together.sides[0].best["match"], wanted, atol=1e-3)
    assert not len(encoder.match(([], [])).cosines)


def test_a_control_token_in_a_sentence_is_text(tmp_path):
    tokenizer = Encoder(save_tiny(tmp_path), Hardware()).engine.tokenizer
    assert tokenizer.encode("a<pad>", add_special_tokens=False).tokens == ["▁", *"a<pad>"]


@pytest.mark.parametrize("activation", ["gelu", "relu"], ids=["our engine", "sentence-transformers"])
def test_an_encoders_hash_follows_its_weights_and_not_its_card(tmp_path, activation):
    def edit(tensors):
        tensors["encoder.layer.0.output.dense.bias"] += 1

    first = save_tiny(tmp_path / "first", hidden_act=activation)
    moved, changed = (
        shutil.copytree(first, tmp_path / "moved"),
        edited_copy(first, tmp_path / "changed", edit),
    )
    (moved / "README.md").write_text("An encoder.")
    hashes = [Encoder(str(name), Hardware()).engine.files_hash for name in (first, moved, changed)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_a_call_outside_a_run_encodes_a_sentence_once_for_all_its_batches(tmp_path, read):
    Encoder(save_tiny(tmp_path), Hardware(workers=2, batch_tokens=50)).match(PAIRS)
    assert list(read.values()) == [1] * len(TEXTS)


def test_broken_encoders_get_messages(tmp_path):
    name = save_tiny(tmp_path, layer_norm_eps=-1e9)
    with pytest.raises(ModelError, match="gives NaN"):
        Encoder(name, Hardware()).match(PAIRS)
    config = json.loads((tmp_path / "config.json").read_bytes())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 4}))
    with pytest.raises(ModelError, match=r"its files lack 'encoder\.layer\.3"):
        Encoder(name, Hardware())
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(ModelError, match="Cannot load the encoder"):
        Encoder(name, Hardware())


def test_a_run_that_is_stopped_and_resumed_encodes_each_sentence_once(
    tmp_path, sample_corpus, tiny_config, monkeypatch, read, capsys
):
    sources, targets = sample_lines(sample_corpus, 900)
    # The last shards have the sources of the first, beside other targets.
    corpus = write_sides(tmp_path, b"".join(sources[:800] + sources[:100]), b"".join(targets))
    words = (
        *corpus,
        "-o",
        tmp_path / "run",
        "--config",
        tiny_config,
        "--workers",
        1,
        "--encoder",
        save_tiny(tmp_path / "tiny"),
    )

    def stop(stored):
        if len(stored) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        watch_parts(patch, then=stop)
        assert score(*words) == 130
    before = len(read)
    save_tiny(tmp_path / "tiny", layer_norm_eps=0.1)
    assert score(*words) == 2 and "the model's files have changed" in capsys.readouterr().err
    save_tiny(tmp_path / "tiny")
    assert score(*words) == 0
    assert len(read) > before and set(read.values()) == {1}
    assert table_of(tmp_path / "run").to_pandas().query("status == 'ok'").similarity.notna().all()
