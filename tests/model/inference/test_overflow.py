import numpy as np
import pytest

from corpusscore.hardware import Hardware, resolve_hardware
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.overflow import avoid_overflow
from tests.support.models import random_pairs
from tests.support.scoring import overflowing_transformer, with_token

PAIRS = random_pairs([(5, 6)] * 100)
MOST = with_token(PAIRS, "source", range(20, 100))


@pytest.mark.parametrize(("native", "precision"), [(True, "bf16"), (False, "fp32")])
def test_a_model_that_mostly_overflows_is_then_scored_once(monkeypatch, native, precision):
    monkeypatch.setattr(Hardware, "has_bf16", native)
    engine = Engine(overflowing_transformer(), Hardware(precision="fp16"))
    assert avoid_overflow(engine, MOST).precision == engine.hardware.precision == precision
    found, wanted = engine.losses(MOST), Engine(engine.transformer, engine.hardware).losses(MOST)
    assert not found.nonfinite.any()
    np.testing.assert_array_equal(found.token_losses, wanted.token_losses)


@pytest.mark.parametrize("case", ["a minority", "too few", "NaN in fp32 too"])
def test_other_failures_move_nothing(case):
    transformer = overflowing_transformer()
    pairs = {"a minority": with_token(PAIRS, "source", range(30)), "too few": MOST.select(range(90, 100))}
    if case not in pairs:
        transformer.encoder.embedding.weight.data[0] = np.nan
    engine = Engine(transformer, Hardware(precision="fp16"))
    assert avoid_overflow(engine, pairs.get(case, MOST)) is None and engine.hardware.precision == "fp16"


@pytest.mark.cuda
def test_a_gpu_leaves_fp16():
    engine = Engine(overflowing_transformer(), resolve_hardware("cuda", "fp16"))
    assert avoid_overflow(engine, MOST) and not engine.losses(MOST).nonfinite.any()
