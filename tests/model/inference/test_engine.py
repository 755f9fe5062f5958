from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import numpy as np
import pytest
import torch

from corpusscore.hardware import Hardware, resolve_hardware
from corpusscore.model.inference import cross_entropy, fused, routes
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.launching import Transfer
from corpusscore.model.inference.replica import Replica
from corpusscore.model.inference.verify import TOLERANCES
from corpusscore.model.transformer import StackConfig
from tests.support.models import CONFIGS, random_pairs, random_transformer
from tests.support.plain import plain_losses
from tests.support.scoring import LENGTHS, PAIRS, overflowing_transformer, with_token

ONE_BATCH = Hardware(batch_tokens=100_000)
# Heads too narrow for the CPU kernel take the padded attention that a GPU takes.
NARROW = StackConfig(1, 4, 6, 24)
ALL_CONFIGS = CONFIGS | {"padded": replace(CONFIGS["t5"], encoder=NARROW, decoder=NARROW)}


@pytest.mark.parametrize("prefix", [1, 2])
@pytest.mark.parametrize("family", ALL_CONFIGS)
def test_token_losses_match_a_plain_padded_pass(family, prefix):
    transformer, pairs = random_transformer(ALL_CONFIGS[family]), random_pairs(LENGTHS, prefix)
    losses = Engine(transformer, Hardware(workers=2, batch_tokens=150)).losses(pairs)
    np.testing.assert_allclose(
        losses.token_losses, np.concatenate(plain_losses(transformer, pairs)), atol=1e-4
    )
    assert not losses.nonfinite.any()


@pytest.mark.parametrize("family", ["reference", "marian"])
def test_blank_sources_match_a_plain_pass(family):
    transformer, pairs = random_transformer(CONFIGS[family]), random_pairs([(1, 4), (1, 11), (1, 2)])
    losses = Engine(transformer, Hardware()).losses(pairs)
    np.testing.assert_allclose(
        losses.token_losses, np.concatenate(plain_losses(transformer, pairs)), atol=1e-4
    )


@pytest.mark.parametrize("batch_tokens", [1, 60, 100_000])
def test_batch_size_order_and_neighbours_move_no_loss(batch_tokens):
    transformer = random_transformer()
    alone = [
        Engine(transformer, Hardware()).losses(PAIRS.select([row])).means[0] for row in range(len(PAIRS))
    ]
    order = np.random.default_rng(0).permutation(len(PAIRS))
    together = Engine(transformer, Hardware(batch_tokens=batch_tokens)).losses(PAIRS.select(order))
    np.testing.assert_allclose(together.means, np.array(alone)[order], atol=1e-4)


def test_workers_and_concurrent_calls_change_no_bit():
    transformer = random_transformer()
    one = Engine(transformer, Hardware(workers=1, batch_tokens=40)).losses(PAIRS)
    engine = Engine(transformer, Hardware(workers=3, batch_tokens=40))
    with ThreadPoolExecutor(2) as pool:
        for many in pool.map(engine.losses, [PAIRS, PAIRS]):
            np.testing.assert_array_equal(many.token_losses, one.token_losses)


def test_identical_pairs_are_scored_once_and_all_counted(monkeypatch):
    seen, done, score = [], [], Replica.token_losses
    monkeypatch.setattr(
        Replica, "token_losses", lambda self, batch: seen.append(len(batch)) or score(self, batch)
    )
    losses = Engine(random_transformer(), Hardware()).losses(PAIRS.select([3, 0, 3, 3, 1]), done.append)
    assert (sum(seen), sum(done)) == (3, 5)
    assert losses.means[0] == losses.means[2] == losses.means[3] != losses.means[1]


def test_passes_in_one_call_have_the_losses_of_separate_calls():
    engine, passes = (
        Engine(random_transformer(), Hardware()),
        [PAIRS, PAIRS.select([]), PAIRS.select([4, 1, 4])],
    )
    for together, alone in zip(engine.passes(passes), map(engine.losses, passes), strict=True):
        np.testing.assert_array_equal(together.token_losses, alone.token_losses)


def test_a_call_is_queued_while_the_last_is_read_back(monkeypatch):
    engine, both, wait = Engine(random_transformer(), ONE_BATCH), Barrier(2, timeout=60), Transfer.wait
    monkeypatch.setattr(Transfer, "wait", lambda self: (both.wait(), wait(self))[1])
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(engine.losses, [PAIRS, PAIRS])
    np.testing.assert_array_equal(first.token_losses, second.token_losses)


def test_a_callers_autocast_changes_nothing():
    engine = Engine(random_transformer(), Hardware())
    with torch.autocast("cpu"):
        inside = engine.losses(PAIRS)
    np.testing.assert_array_equal(inside.token_losses, engine.losses(PAIRS).token_losses)


def test_no_pairs():
    assert len(Engine(random_transformer(), Hardware()).losses(PAIRS.select([])).means) == 0


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("family", ALL_CONFIGS)
def test_reduced_precision_is_close_and_leaves_the_original_alone(family, precision):
    transformer = random_transformer(ALL_CONFIGS[family])
    exact = Engine(transformer, Hardware()).losses(PAIRS)
    reduced = Engine(transformer, Hardware(precision=precision)).losses(PAIRS)
    assert 0 < np.abs(reduced.means - exact.means).mean() < 0.01
    assert not reduced.nonfinite.any()
    assert {weight.dtype for weight in transformer.parameters()} == {torch.float32}


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("family", ALL_CONFIGS)
def test_the_route_of_a_gpu_passes_the_hardware_check_on_a_cpu(monkeypatch, family, precision):
    transformer = random_transformer(ALL_CONFIGS[family])
    exact = Engine(transformer, Hardware()).losses(PAIRS).means
    monkeypatch.setattr(routes, "plain_route", lambda device: "stock")
    monkeypatch.setattr("corpusscore.model.products.OWN_KERNEL", False)
    monkeypatch.setattr(cross_entropy, "losses_on_cpu", cross_entropy.losses_with_torch)
    nats, _ = TOLERANCES[precision]
    found = Engine(transformer, Hardware(precision=precision)).losses(PAIRS).means
    np.testing.assert_allclose(found, exact, atol=nats / 3)


def test_a_real_fp16_overflow_gets_the_fp32_loss():
    transformer, pairs = overflowing_transformer(), with_token(PAIRS, "source", [0, 5])
    exact = Engine(transformer, Hardware()).losses(pairs)
    half = Engine(transformer, Hardware(precision="fp16")).losses(pairs)
    assert not exact.nonfinite.any()
    assert np.flatnonzero(half.nonfinite).tolist() == np.flatnonzero(half.overflow).tolist() == [0, 5]
    np.testing.assert_allclose(half.means[[0, 5]], exact.means[[0, 5]], atol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("side", ["source", "target"])
@pytest.mark.parametrize("family", ["reference", "padded"])
def test_a_nan_embedding_fails_only_the_pairs_that_use_it(family, side, precision):
    transformer = random_transformer(replace(ALL_CONFIGS[family], tied_output=False))
    pairs, bad = (
        random_pairs([(length, length) for length in range(2, 20) for _ in range(2)]),
        range(0, 36, 2),
    )
    pairs = with_token(pairs, side, bad)
    sound = Engine(transformer, Hardware(precision=precision)).losses(pairs)
    with torch.no_grad():
        transformer.encoder.embedding.weight[0, 3] = transformer.decoder.embedding.weight[0, 3] = torch.nan
    losses = Engine(transformer, Hardware(precision=precision)).losses(pairs)
    assert (
        np.flatnonzero(losses.nonfinite).tolist() == np.flatnonzero(np.isnan(losses.means)).tolist() == [*bad]
    )
    assert not losses.overflow.any()
    np.testing.assert_array_equal(losses.means[1::2], sound.means[1::2])


@pytest.mark.parametrize("projection", ["query", "key", "value"])
def test_a_nan_inside_attention_shows_in_short_sentences(projection):
    transformer = random_transformer()
    with torch.no_grad():
        getattr(transformer.decoder.layers[-1].cross_attention, projection).weight[0, 0] = torch.nan
    assert Engine(transformer, Hardware()).losses(random_pairs([(2, 2), (3, 9)])).nonfinite.all()


@pytest.mark.parametrize("poisoned", [None, "up", "down"])
def test_skipping_inactive_units_changes_no_loss_and_hides_no_nan(monkeypatch, poisoned):
    transformer = random_transformer(replace(CONFIGS["m2m100"], activation="relu", width=fused.STRIP))
    taken, product = [], fused.rectified_product
    monkeypatch.setattr(fused, "rectified_product", lambda *parts: taken.append(product(*parts)) or taken[-1])
    layer = transformer.decoder.layers[-1].feed_forward
    with torch.no_grad():
        layer.up.bias -= 1.2
        layer.up.bias[0] = -100
        if poisoned:
            getattr(layer, poisoned).weight[0, 0] = torch.nan
    losses = Engine(transformer, ONE_BATCH).losses(PAIRS)
    assert losses.nonfinite.tolist() == [bool(poisoned)] * len(PAIRS)
    if not poisoned:
        assert taken == [False, False, False, True]
        np.testing.assert_allclose(
            losses.token_losses, np.concatenate(plain_losses(transformer, PAIRS)), atol=1e-4
        )


def test_several_devices_share_the_batches(monkeypatch):
    transformer, used, score = random_transformer(), set(), Replica.token_losses
    wanted = Engine(transformer, Hardware(batch_tokens=40)).losses(PAIRS)
    monkeypatch.setattr(Replica, "token_losses", lambda self, batch: used.add(self) or score(self, batch))
    found = Engine(transformer, Hardware(("cpu:0", "cpu:1"), batch_tokens=40)).losses(PAIRS)
    np.testing.assert_array_equal(found.token_losses, wanted.token_losses)
    assert len(used) == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", CONFIGS)
def test_a_batch_needs_no_value_from_its_device(monkeypatch, family, dtype):
    monkeypatch.setattr(cross_entropy, "CUDA_BLOCK_LOGITS", 1)
    losses = Replica(random_transformer(CONFIGS[family]), "meta", dtype, "stock").token_losses(PAIRS)
    assert (losses.device.type, losses.dtype, len(losses)) == (
        "meta",
        torch.float32,
        PAIRS.target_tokens.sum(),
    )


@pytest.mark.cuda
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("auto", 0.05), ("fp16", 0.01)])
@pytest.mark.parametrize("family", ALL_CONFIGS)
def test_gpus_agree_with_the_cpu(family, precision, tolerance):
    transformer = random_transformer(ALL_CONFIGS[family])
    every_gpu = ",".join(f"cuda:{number}" for number in range(torch.cuda.device_count()))
    found = Engine(transformer, resolve_hardware(every_gpu, precision, batch_tokens=100)).losses(PAIRS)
    np.testing.assert_allclose(
        found.means, Engine(transformer, Hardware()).losses(PAIRS).means, atol=tolerance
    )


@pytest.mark.cuda
@pytest.mark.parametrize(("positions", "route"), [("learnt", "triton"), ("shaw", "stock")])
def test_a_gpu_scores_the_layouts_of_converted_models(positions, route):
    layout = {"positions": positions, "position_rows": 100, "embedding_norm": True, "zero_start": True}
    transformer = random_transformer(replace(CONFIGS["marian"], **layout))
    engine, wanted = Engine(transformer, resolve_hardware("cuda", "fp16")), Engine(transformer, Hardware())
    np.testing.assert_allclose(engine.losses(PAIRS).means, wanted.losses(PAIRS).means, atol=0.02)
    assert engine.route == route


@pytest.mark.cuda
def test_a_gpu_tells_overflow_from_nan():
    transformer, pairs = overflowing_transformer(), with_token(PAIRS, "source", [0, 5])
    hardware = resolve_hardware("cuda", "fp16")
    assert np.flatnonzero(Engine(transformer, hardware).losses(pairs).overflow).tolist() == [0, 5]
    with torch.no_grad():
        transformer.encoder.embedding.weight[0, 0] = torch.nan
    assert np.flatnonzero(np.isnan(Engine(transformer, hardware).losses(pairs).means)).tolist() == [0, 5]
