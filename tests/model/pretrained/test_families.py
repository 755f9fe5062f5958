"""Each family against transformers."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from corpusscore.hardware import Hardware
from corpusscore.model.inference.engine import Engine
from corpusscore.model.loading import load_translator
from tests.support.checkpoints import (
    FAMILIES,
    NLLB_TAGS,
    OPTIONS,
    SOURCES,
    TARGETS,
    shared_checkpoint,
    transformers_losses,
)

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")


def token_losses(name, options, sources=SOURCES, targets=TARGETS):
    translator = load_translator(name, **options)
    return (
        Engine(translator.transformer, Hardware())
        .losses(translator.tokenizer.encode(sources, targets))
        .token_losses
    )


def assert_like_transformers(name, options, sources=SOURCES, targets=TARGETS):
    wanted = np.concatenate(transformers_losses(name, sources, targets, **options))
    np.testing.assert_allclose(token_losses(name, options, sources, targets), wanted, atol=1e-4, rtol=0)


@pytest.fixture
def copy(tmp_path, tmp_path_factory):
    return lambda family: shutil.copytree(shared_checkpoint(tmp_path_factory, family), tmp_path / family)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_weights(tmp_path_factory, family):
    assert_like_transformers(shared_checkpoint(tmp_path_factory, family), OPTIONS[family])


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_real_weights(name):
    assert_like_transformers(name, OPTIONS["t5"])


@pytest.mark.parametrize("family", ["marian", "t5"])
def test_tokens_added_in_fine_tuning(copy, family):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    folder = copy(family)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer.add_tokens(["[term]"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    assert_like_transformers(folder, {}, ["The [term] cat", "[term]"], ["Die[term]Katze", "Die [term]"])


@pytest.mark.parametrize("lost", ["tokenizer.json", "*.model"])
@pytest.mark.parametrize("family", ["t5", "nllb"])
def test_either_tokenizer_file_will_do(copy, family, lost):
    folder = copy(family)
    wanted = token_losses(folder, OPTIONS[family])
    if family == "nllb":
        added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
        tags = {token["content"]: token["id"] for token in added if token["content"] in NLLB_TAGS}
        (folder / "added_tokens.json").write_text(json.dumps(tags))
    next(folder.glob(lost)).unlink()
    np.testing.assert_array_equal(token_losses(folder, OPTIONS[family]), wanted)


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
def test_every_way_to_store_weights(copy, file, shards):
    folder = copy("marian")
    wanted = token_losses(folder, {})
    tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    (folder / "model.safetensors").unlink()
    files = {name: file if shards == 1 else f"{place % shards}-{file}" for place, name in enumerate(tensors)}
    save = torch.save if file.endswith(".bin") else safetensors.torch.save_file
    for shard in set(files.values()):
        save(
            {f"_orig_mod.{name}": tensors[name].double() for name in tensors if files[name] == shard},
            folder / shard,
        )
    if shards > 1:
        (folder / f"{file}.index.json").write_text(json.dumps({"weight_map": files}))
    np.testing.assert_allclose(token_losses(folder, {}), wanted, atol=1e-6)


def test_a_trainer_checkpoint_finds_the_tokenizer_above_it(copy):
    folder = copy("t5")
    wanted, step = token_losses(folder, {}), folder / "checkpoint-500"
    step.mkdir()
    for file in ("config.json", "model.safetensors"):
        (folder / file).rename(step / file)
    (step / "optimizer.pt").write_bytes(b"not read")
    np.testing.assert_array_equal(token_losses(step, {}), wanted)
