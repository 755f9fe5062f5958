"""The ways in which published and fine-tuned checkpoints differ from what transformers saves today."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from sentencepiece import SentencePieceProcessor

from corpusscore.errors import ModelError
from corpusscore.model.loading import load_translator
from corpusscore.model.pretrained.segmenters import pieces_of
from tests.model.pretrained.test_families import assert_like_transformers, token_losses
from tests.model.test_loading import change_config
from tests.support.checkpoints import OPTIONS, SOURCES, TARGETS, edited_copy, shared_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")


@pytest.fixture
def original(tmp_path_factory):
    return lambda family: shared_checkpoint(tmp_path_factory, family)


@pytest.fixture
def copy(original, tmp_path):
    return lambda family: shutil.copytree(original(family), tmp_path / family)


@pytest.mark.parametrize("kept", ["encoder", "decoder"])
def test_a_shared_table_may_be_stored_under_one_stack(original, tmp_path, kept):
    """MADLAD-400 has the decoder's name only, beside an output projection of its own."""

    def rename(tensors):
        tensors[f"{kept}.embed_tokens.weight"] = tensors.pop("shared.weight")

    folder = edited_copy(original("mt5"), tmp_path / "renamed", rename)
    np.testing.assert_array_equal(token_losses(folder, {}), token_losses(original("mt5"), {}))


def test_a_separate_table_is_not_replaced_by_the_other(original, tmp_path):
    def lose(tensors):
        del tensors["model.encoder.embed_tokens.weight"]

    with pytest.raises(ModelError, match=r"encoder\.embed_tokens\.weight is missing"):
        load_translator(edited_copy(original("marian_separate"), tmp_path / "lost", lose))


@pytest.mark.parametrize(
    ("config", "used"),
    [
        ({"transformers_version": "4.18.0.dev0"}, False),
        ({"transformers_version": None}, False),
        ({"transformers_version": "4.18.0", "tie_word_embeddings": False}, True),
        ({"transformers_version": "5.3.0"}, True),
    ],
)
def test_the_unused_head_that_marians_converter_left(original, tmp_path, config, used):
    def add(tensors):
        tensors["lm_head.weight"] = tensors["model.shared.weight"].flip(0)

    folder = edited_copy(original("marian"), tmp_path / "converted", add)
    change_config(folder, **config)
    assert np.array_equal(token_losses(folder, {}), token_losses(original("marian"), {})) != used


def with_tokens(folder, tokens, special):
    """As a fine-tuning script adds them."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer.add_tokens(tokens, special_tokens=special)
    model.resize_token_embeddings(max(len(tokenizer), model.config.vocab_size), mean_resizing=False)
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    return folder


def change_json(path, edit):
    stored = json.loads(path.read_text())
    edit(stored)
    path.write_text(json.dumps(stored))


@pytest.mark.parametrize("family", ["marian", "nllb", "mt5"])
def test_a_special_token_is_a_token_in_the_prefix_only(copy, family):
    folder = with_tokens(copy(family), ["<2de>", "<2de>x"], special=True)
    for prefix in ("<2de> ", "the<2de>x<2de> cat: "):
        assert_like_transformers(folder, OPTIONS[family] | {"source_prefix": prefix})
    tokenizer = load_translator(folder, **OPTIONS[family], source_prefix="<2de> ").tokenizer
    encoded = tokenizer.encode(["<2de>"], ["a"])
    assert (
        encoded.source.row(0)[encoded.source_prefix - 1] not in encoded.source.row(0)[encoded.source_prefix :]
    )


@pytest.mark.parametrize("special", [True, False])
def test_tags_added_to_a_bilingual_marian(copy, special):
    folder = with_tokens(copy("marian"), [">>de-CH<<", ">>nl<<"], special)
    assert_like_transformers(folder, {"target_lang": "de-CH"})
    assert_like_transformers(folder, {"source_prefix": ""}, [">>nl<< Hi"], ["Hallo"])


def test_a_tag_added_to_nllb_as_a_plain_token(copy):
    folder = with_tokens(copy("nllb"), ["gsw_Latn"], special=False)
    assert_like_transformers(folder, {"source_lang": "eng_Latn", "target_lang": "gsw_Latn"})


def test_a_piece_of_underscores_does_not_hide_nllbs_tags(copy):
    folder = copy("nllb")

    def rename(stored):
        stored["model"]["vocab"]["________"] = stored["model"]["vocab"].pop("/")

    wanted = token_losses(folder, OPTIONS["nllb"])
    change_json(folder / "tokenizer.json", rename)
    np.testing.assert_array_equal(token_losses(folder, OPTIONS["nllb"]), wanted)


def test_tokens_that_only_added_tokens_json_lists(copy):
    """Before version 4.34, tokenizer_config.json did not describe them."""
    folder = with_tokens(copy("marian"), ["[term]"], special=False)
    pair = ["The [term] cat <x>"], ["Die [term] Katze"]
    wanted = token_losses(folder, {}, *pair)
    first = len(json.loads((folder / "vocab.json").read_text()))
    (folder / "added_tokens.json").write_text(json.dumps({"[term]": first, "<x>": first + 1}))
    (folder / "special_tokens_map.json").write_text(json.dumps({"additional_special_tokens": ["<x>"]}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"source_lang": "en", "target_lang": "de"}))
    np.testing.assert_array_equal(token_losses(folder, {}, *pair), wanted)


@pytest.mark.parametrize("listed", ["source", "target"])
def test_marian_with_the_vocabulary_of_one_side_only(copy, listed):
    """As opus-mt-tc-big-en-ko, where each side was trained on the ids of its own SentencePiece model."""
    folder = copy("marian")
    models = {side: SentencePieceProcessor(str(folder / f"{side}.spm")) for side in ("source", "target")}
    pieces = [*pieces_of(models[listed]), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({piece: id_ for id_, piece in enumerate(pieces)}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"separate_vocabs": False}))
    encoded = load_translator(folder).tokenizer.encode(SOURCES[:3], TARGETS[:3])
    assert encoded.source.row(1).tolist() == models["source"].encode(SOURCES[1], add_eos=True)
    assert encoded.target.row(1)[1:].tolist() == models["target"].encode(TARGETS[1], add_eos=True)


def test_t5_with_a_tokenizer_of_its_own_design(copy):
    folder = copy("t5")
    digits = {"type": "Digits", "individual_digits": True}
    change_json(
        folder / "tokenizer.json", lambda stored: stored["pre_tokenizer"]["pretokenizers"].insert(0, digits)
    )
    change_json(
        folder / "tokenizer_config.json", lambda stored: stored.update(tokenizer_class="TokenizersBackend")
    )
    assert_like_transformers(folder, {})


def test_a_tokenizer_with_rules_of_its_own_is_refused(copy):
    folder, name = copy("m2m100"), "SMALL100Tokenizer"
    change_json(folder / "tokenizer_config.json", lambda stored: stored.update(tokenizer_class=name))
    with pytest.raises(ModelError, match=name):
        load_translator(folder, **OPTIONS["m2m100"])


def test_small100_is_known_by_its_tokenizers_code(copy):
    folder = copy("m2m100")
    (folder / "tokenization_small100.py").touch()
    with pytest.raises(ModelError, match="SMALL100Tokenizer"):
        load_translator(folder, **OPTIONS["m2m100"])


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin", "source.spm"])
def test_a_clone_without_git_lfs(copy, file):
    folder = copy("marian")
    (folder / "model.safetensors").unlink()
    (folder / file).write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    with pytest.raises(ModelError, match=f"{file}.*git lfs pull"):
        load_translator(folder)


def test_weights_in_fp8_count_as_quantised(original, tmp_path):
    def shrink(tensors):
        tensors["shared.weight"] = tensors["shared.weight"].to(torch.float8_e4m3fn)

    with pytest.raises(ModelError, match="quantised"):
        load_translator(edited_copy(original("t5"), tmp_path / "fp8", shrink))


@pytest.mark.parametrize("family", ["marian", "m2m100"])
def test_half_precision_in_the_oldest_bin_format(copy, family):
    folder = copy(family)
    tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    (folder / "model.safetensors").unlink()
    halved = {name: tensor.half() for name, tensor in tensors.items()}
    torch.save(halved, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    assert_like_transformers(folder, OPTIONS[family])
