"""Running out of memory."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from corpusscore.errors import ModelError
from corpusscore.hardware import Hardware, resolve_hardware
from corpusscore.model.inference import cross_entropy, replica
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.replica import Replica
from corpusscore.progress import showing_progress
from tests.support.models import CONFIGS, random_pairs, random_transformer
from tests.support.scoring import PAIRS, overflowing_transformer, with_token

ONE_BATCH = Hardware(batch_tokens=100_000)
# Torch takes "cpu:0" for the CPU, and the engine for a card.
CARD = Hardware(("cpu:0",), "bf16", fallback=Hardware())
ERRORS = [torch.OutOfMemoryError(), torch.AcceleratorError("CUDA error: out of memory"), MemoryError()]
WIDE = replace(CONFIGS["reference"], target_vocabulary=4096)


def cramp(monkeypatch, owner, name, too_large, error=ERRORS[0]):
    """Make a function run out of memory whenever `too_large` holds of its arguments."""
    original = getattr(owner, name)

    def cramped(*arguments):
        if too_large(*arguments):
            raise error
        return original(*arguments)

    monkeypatch.setattr(owner, name, cramped)


@pytest.mark.parametrize("error", ERRORS)
def test_the_batch_is_halved(monkeypatch, capsys, error):
    transformer, sizes = random_transformer(), []
    wanted = Engine(transformer, Hardware()).losses(PAIRS)
    cramp(
        monkeypatch,
        Replica,
        "token_losses",
        lambda _, batch: sizes.append(len(batch)) or len(batch) > 3,
        error,
    )
    np.testing.assert_allclose(Engine(transformer, ONE_BATCH).losses(PAIRS).means, wanted.means, atol=1e-4)
    assert sizes[:2] == [10, 5]
    assert "ran out of memory" in capsys.readouterr().err
    with showing_progress(False):
        Engine(transformer, ONE_BATCH).losses(PAIRS)
    assert not capsys.readouterr().err


def test_the_batch_seldom_retries_a_full_card_and_grows_back_on_a_free_one(monkeypatch, capsys):
    monkeypatch.setattr(replica, "MAX_PATIENCE", 32)
    engine, pairs, sizes = Engine(random_transformer(), ONE_BATCH), random_pairs([(3, 3)] * 8), []
    cramp(
        monkeypatch, Replica, "token_losses", lambda _, batch: sizes.append(len(batch)) or len(batch) > room
    )
    room = 2
    for _ in range(25):
        engine.losses(pairs)
    assert [sizes.count(size) for size in (8, 4, 2)] == [1, 5, 100]
    assert capsys.readouterr().err.count("ran out of memory") == 2
    room = 8
    for _ in range(25):
        engine.losses(pairs)
    assert sizes[-1] == 8


def test_the_block_shrinks_before_the_batch_and_grows_back(monkeypatch):
    engine, calls = Engine(random_transformer(WIDE), ONE_BATCH), []
    wanted, tokens = engine.losses(PAIRS), PAIRS.target_tokens.sum()

    def too_large(states, weight, bias, labels, logits, cap):
        calls.append((len(states), logits))
        return logits > room

    cramp(monkeypatch, cross_entropy, "token_losses", too_large)
    room = tokens * 1024
    np.testing.assert_allclose(engine.losses(PAIRS).means, wanted.means, atol=1e-4)
    assert calls[1:] == [(tokens, tokens * 2048), (tokens, tokens * 1024)]
    room = np.inf
    for _ in range(3 * replica.PATIENCE):
        engine.losses(PAIRS)
    assert calls[-1] == calls[0]


def test_the_batch_shrinks_if_no_block_fits(monkeypatch):
    engine = Engine(random_transformer(WIDE), ONE_BATCH)
    wanted = engine.losses(PAIRS)
    cramp(monkeypatch, cross_entropy, "token_losses", lambda states, *_: len(states) > 90)
    np.testing.assert_allclose(engine.losses(PAIRS).means, wanted.means, atol=1e-4)


def test_one_pair_that_does_not_fit_names_the_remedy(monkeypatch):
    monkeypatch.setattr(Replica, "token_losses", lambda self, batch: torch.empty(2**58))
    with pytest.raises(ModelError, match=r"single pair.*--max-length"):
        Engine(random_transformer(), Hardware(workers=2)).losses(PAIRS)


def test_another_error_is_not_taken_for_a_lack_of_memory(monkeypatch):
    cramp(monkeypatch, Replica, "token_losses", lambda *_: True, RuntimeError("illegal memory access"))
    with pytest.raises(RuntimeError, match="illegal"):
        Engine(random_transformer(), CARD).losses(PAIRS)


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("stage", ["loading", "scoring"])
def test_auto_goes_to_the_cpu_if_the_card_has_no_room(monkeypatch, capsys, stage, error):
    transformer, done = random_transformer(), []
    wanted = Engine(transformer, Hardware()).losses(PAIRS)
    if stage == "loading":
        cramp(monkeypatch, replica, "fuse", lambda _, placement: placement.device.index == 0, error)
    else:
        cramp(monkeypatch, Replica, "token_losses", lambda self, batch: self.device.index == 0, error)
    engine = Engine(transformer, CARD)
    np.testing.assert_array_equal(engine.losses(PAIRS, done.append).token_losses, wanted.token_losses)
    assert engine.hardware == Hardware() and sum(done) == len(PAIRS)
    assert "Using the CPU, in fp32." in capsys.readouterr().err
    with pytest.raises(ModelError, match="--device"):
        Engine(transformer, replace(CARD, fallback=None)).losses(PAIRS)


def test_the_cpu_gives_the_second_opinion_if_the_card_has_no_room_for_it(monkeypatch):
    def on_card_in_fp32(self, batch):
        return self.device.index == 0 and self.transformer.output.weight.dtype == torch.float32

    cramp(monkeypatch, Replica, "token_losses", on_card_in_fp32)
    engine = Engine(overflowing_transformer(), Hardware(("cpu:0",), "fp16"))
    assert np.flatnonzero(engine.losses(with_token(PAIRS, "source", [0, 5])).overflow).tolist() == [0, 5]


@pytest.mark.cuda
def test_a_gpu_that_really_runs_out_gives_the_same_losses():
    transformer = random_transformer(replace(WIDE, target_vocabulary=100_000))
    engine, pairs = Engine(transformer, resolve_hardware("cuda", "fp32")), random_pairs([(30, 30)] * 500)
    wanted = engine.losses(pairs)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 100 * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        failures = torch.cuda.memory_stats()["num_ooms"]
        np.testing.assert_allclose(engine.losses(pairs).means, wanted.means, atol=1e-4)
        assert torch.cuda.memory_stats()["num_ooms"] > failures
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
