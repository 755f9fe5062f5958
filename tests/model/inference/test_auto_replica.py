"""NaN and overflow in a model of transformers: each is seen, and blamed on its own pairs alone."""

import math

import numpy as np
import pytest
import torch

import corpusscore
from corpusscore.hardware import Hardware
from corpusscore.model.inference.engine import Engine
from corpusscore.model.loading import load_translator
from tests.support.auto_checkpoints import (
    LANGUAGES,
    auto_checkpoint,
    options_for,
    overflowing_mbart,
    token_of_only,
)
from tests.support.checkpoints import SOURCES, TARGETS


@pytest.fixture
def load(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("corpusscore.model.inference.auto_replica.CPU_PASS_TOKENS", 10**9)

    def loaded(name):
        translator = load_translator(auto_checkpoint(tmp_path_factory, name), **options_for(name))
        translator.transformer.module.requires_grad_(False)
        return translator.transformer, translator.tokenizer.encode(SOURCES, TARGETS)

    return loaded


def failing(network, pairs, precision="fp32"):
    losses = Engine(network, Hardware(precision=precision, batch_tokens=10**6)).losses(pairs)
    assert (np.isnan(losses.means) == losses.nonfinite).all()
    return np.flatnonzero(losses.nonfinite).tolist()


@pytest.mark.parametrize(("value", "precision"), [(math.nan, "fp32"), (math.inf, "bf16"), (1e30, "fp32")])
def test_a_broken_embedding_reaches_only_its_pairs(load, value, precision):
    network, pairs = load("chat")
    table = network.module.get_input_embeddings().weight
    table[[token_of_only(pairs, 2), network.module.config.pad_token_id]] = value
    assert failing(network, pairs, precision) == [2]


def test_a_broken_position_does_not_reach_a_short_pair_through_its_padding(load):
    network, pairs = load("gpt2")
    lengths = pairs.joined().lengths
    network.module.transformer.wpe.weight[lengths.max() - 2] = math.nan
    assert failing(network, pairs) == [lengths.argmax()]


def test_a_nan_query_is_seen_in_a_short_sentence(load):
    network, pairs = load("bart")
    network.module.model.encoder.layers[0].self_attn.q_proj.weight[0] = math.nan
    assert failing(network, pairs.select([0])) == [0]


def test_a_soft_cap_does_not_hide_an_infinite_logit(load):
    network, pairs = load("soft_cap")
    weight = network.output.weight.clone()
    weight[-1] = 0
    weight[-1, 0] = math.inf
    network.output.weight = torch.nn.Parameter(weight)
    assert len(failing(network, pairs)) == len(pairs)


def test_an_overflow_that_transformers_clamps_is_told_and_scored_in_fp32(tmp_path_factory):
    from transformers import AutoModelForSeq2SeqLM

    folder = overflowing_mbart(tmp_path_factory)
    ids = torch.tensor([[5, 6, 7, 2]])
    assert AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float16)(ids, labels=ids).loss.isfinite()
    half, exact = (
        corpusscore.Scorer(folder, **LANGUAGES, device="cpu", precision=each) for each in ("fp16", "fp32")
    )
    found, wanted = half.score(SOURCES, TARGETS), exact.score(SOURCES, TARGETS)
    assert found.nonfinite.all() and found.loss.tolist() == pytest.approx(wanted.loss.tolist(), abs=1e-5)
    assert "clamped_overflow" in [finding.kind for finding in half.findings] and not exact.findings


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["llama", "soft_cap", "mbart"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 0.02)])
def test_a_gpu_agrees_with_the_cpu(load, name, precision, tolerance):
    network, pairs = load(name)
    found = Engine(network, Hardware(("cuda:0",), precision)).losses(pairs)
    np.testing.assert_allclose(found.means, Engine(network, Hardware()).losses(pairs).means, atol=tolerance)
