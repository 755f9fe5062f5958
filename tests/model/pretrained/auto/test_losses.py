"""Losses through transformers' own classes, against transformers by itself."""

import numpy as np
import pytest
import torch

import corpusscore
from corpusscore.hardware import Hardware
from corpusscore.model.auto_network import AutoNetwork
from corpusscore.model.inference.engine import Engine
from corpusscore.model.loading import load_translator
from corpusscore.model.pretrained.auto import probing
from tests.support.auto_checkpoints import (
    DECODERS,
    ENCODER_DECODERS,
    LANGUAGES,
    auto_checkpoint,
    decoder_losses,
    options_for,
    seq2seq_losses,
)
from tests.support.checkpoints import SOURCES, TARGETS


def assert_losses(translator, wanted):
    encoded = translator.tokenizer.encode(SOURCES, TARGETS)
    for hardware in (Hardware(batch_tokens=1), Hardware(workers=2, batch_tokens=10**6)):
        found = Engine(translator.transformer, hardware).losses(encoded)
        np.testing.assert_allclose(found.token_losses, np.concatenate(wanted), atol=1e-4, rtol=0)


@pytest.fixture
def padding(monkeypatch):
    """Batches stay whole, however much padding that takes."""
    monkeypatch.setattr("corpusscore.model.inference.auto_replica.CPU_PASS_TOKENS", 10**9)


@pytest.mark.parametrize("name", DECODERS)
def test_decoders_with_random_weights(tmp_path_factory, padding, name):
    folder = auto_checkpoint(tmp_path_factory, name)
    translator = load_translator(folder, **options_for(name))
    network = translator.transformer
    assert network.head and network.batches and network.shares_prefix == (name != "recurrent")
    assert_losses(
        translator, decoder_losses(folder, SOURCES, TARGETS, end="<over>" if name == "chat" else None)
    )


@pytest.mark.parametrize("name", ENCODER_DECODERS)
def test_encoder_decoders_with_random_weights(tmp_path_factory, padding, name):
    folder = auto_checkpoint(tmp_path_factory, name)
    translator = load_translator(folder, **options_for(name))
    assert translator.transformer.head and translator.transformer.batches
    assert_losses(translator, seq2seq_losses(folder, SOURCES, TARGETS))


@pytest.mark.parametrize(
    ("name", "prompt"),
    [("HuggingFaceTB/SmolLM2-135M-Instruct", None), ("openai-community/gpt2", "User: {source}\nAssistant: ")],
)
def test_real_weights(name, prompt):
    sources, targets = ([side[row] for row in (0, 2, 5)] for side in (SOURCES, TARGETS))
    scorer = corpusscore.Scorer(name, **LANGUAGES, prompt=prompt, device="cpu", precision="fp32", workers=1)
    default = "Translate this text from English to German.\n{source}"
    found = scorer.score(sources, targets, per_token=True).token_losses.tolist()
    wanted = decoder_losses(name, sources, targets, prompt or default)
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(wanted), atol=1e-4, rtol=0)


def changed(tmp_path_factory, change):
    """A Llama whose forward pass `change(module)` has altered, as probed afresh, and its pairs."""
    translator = load_translator(auto_checkpoint(tmp_path_factory, "llama"), **options_for("llama"))
    module, tokenizer = translator.transformer.module, translator.tokenizer
    change(module)
    network = probing.probed(AutoNetwork(module), tokenizer.encode(probing.SOURCES, probing.TARGETS))
    return network, tokenizer.encode(SOURCES, TARGETS)


@torch.no_grad()
def assert_own_losses(network, pairs):
    found = Engine(network, Hardware(batch_tokens=10**6)).losses(pairs)
    for row in range(len(pairs)):
        labels = torch.tensor(pairs.target.row(row)).long()
        ids = torch.tensor(pairs.joined().row(row)[None, :-1]).long()
        logits = network.module(ids).logits[0, -len(labels) :]
        wanted = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        np.testing.assert_allclose(found[row], wanted, atol=1e-4)


def test_a_head_that_is_not_understood_makes_its_own_logits(tmp_path_factory, padding, monkeypatch):
    def clip(module, args, output):  # beyond any logit that the probe's pairs really have
        output.logits = output.logits.clamp(max=50)

    def change(module):
        module.register_forward_hook(clip)

    network, pairs = changed(tmp_path_factory, change)
    assert network.head is None and network.batches
    monkeypatch.setattr("corpusscore.model.inference.auto_replica.WHOLE_LOGITS", 200_000)
    network.module.model.norm.weight.data *= 40
    assert_own_losses(network, pairs)


def test_a_model_whose_pairs_affect_each_other_gets_them_one_at_a_time(tmp_path_factory, padding):
    def change(module):
        module.model.layers[0].mlp.register_forward_hook(lambda _, args, output: output + output.mean(0))

    network, pairs = changed(tmp_path_factory, change)
    assert not network.batches
    assert_own_losses(network, pairs)


def test_a_model_that_sees_ahead_is_refused(tmp_path_factory):
    def change(module):
        module.model.layers[0].mlp.register_forward_hook(lambda _, args, output: output.flip(1))

    with pytest.raises(ValueError, match="sees the tokens that it should predict"):
        changed(tmp_path_factory, change)
