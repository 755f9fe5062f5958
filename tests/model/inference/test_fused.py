from dataclasses import replace

import numpy as np
import pytest
import torch

from corpusscore.hardware import Hardware, resolve_hardware
from corpusscore.model.inference import fused
from corpusscore.model.inference.engine import Engine
from corpusscore.model.kernels.product import Matrix, multiply
from tests.support.models import CONFIGS, random_transformer
from tests.support.plain import plain_losses
from tests.support.scoring import PAIRS, with_token

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def operands(tokens, width, columns):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in ((tokens, width), (columns, width), columns)]


def product(states, weight, bias):
    """With a row after the result that must stay as it is."""
    room = np.full((len(states) + 1, len(weight)), 7, np.float32)
    multiply(Matrix.of(states), Matrix.of(weight), bias, room[:-1])
    assert (room[-1] == 7).all()
    return room[:-1]


@pytest.mark.parametrize("columns", [1, 9, 16, 37, 512, 1045])
@pytest.mark.parametrize("width", [1, 30, 300, 512, 1100])
def test_any_shape_gives_the_exact_product(width, columns):
    for tokens in (1, 5, 6, 20):
        states, weight, bias = operands(tokens, width, columns)
        wanted = states.astype(float) @ weight.T + bias
        np.testing.assert_allclose(product(states, weight, bias), wanted, atol=2e-4)


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 600, 45), (40, 3, 16), (13, 20, 1)])
@pytest.mark.parametrize("orders", ["CF", "FC", "FF"])
def test_operands_that_are_stored_by_columns_give_the_same_bits(shape, orders):
    *matrices, bias = operands(*shape)
    stored = (np.asarray(matrix, order=order) for matrix, order in zip(matrices, orders, strict=True))
    np.testing.assert_array_equal(product(*stored, bias), product(*matrices, bias))


def test_a_row_is_the_same_to_the_bit_in_any_batch():
    states, weight, bias = operands(14, 700, 37)
    alone = [product(row[None], weight, bias)[0] for row in states]
    np.testing.assert_array_equal(product(states, weight, bias), alone)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_nonfinite_value_reaches_its_own_row_or_column_and_no_other(value):
    states, weight, bias = operands(8, 700, 21)
    states[7, 600] = weight[20, 3] = value
    wanted = np.zeros((8, 21), bool)
    wanted[7] = wanted[:, 20] = True
    np.testing.assert_array_equal(~np.isfinite(product(states, weight, bias)), wanted)


@pytest.mark.parametrize("own_kernel", [True, False])
@pytest.mark.parametrize("family", CONFIGS)
def test_both_routes_match_a_plain_pass_on_any_cpu(monkeypatch, family, own_kernel):
    monkeypatch.setattr("corpusscore.model.products.OWN_KERNEL", own_kernel)
    transformer = random_transformer(CONFIGS[family])
    for weight in transformer.parameters():
        if weight.ndim == 2:
            weight.data = torch.empty(weight.shape[::-1]).T.copy_(weight.data)  # as a pickle may store it
    np.testing.assert_allclose(
        Engine(transformer, Hardware()).losses(PAIRS).token_losses,
        np.concatenate(plain_losses(transformer, PAIRS)),
        atol=1e-4,
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [torch.nn.LayerNorm, torch.nn.RMSNorm])
@pytest.mark.parametrize("width", [30, 512])
@torch.no_grad()
def test_a_norm_gives_nan_where_squares_overflow_and_nowhere_else(device, kind, width):
    states = torch.randn(7, width, generator=torch.Generator().manual_seed(0))
    states[0] *= 1e20
    states[1] = 1e20
    states[2, -1] = -1e20
    states[3] *= 1e15
    states[4] = 0
    norm = kind(width, eps=1e-6)
    wanted = norm(states[3:])
    found = fused.CheckedNorm(norm).to(device)(states.to(device)).cpu()
    assert found[:3].isnan().all()
    torch.testing.assert_close(found[3:], wanted)


@pytest.mark.parametrize("kind", [torch.nn.LayerNorm, torch.nn.RMSNorm])
@pytest.mark.parametrize("width", [8, 72, 512])
@torch.no_grad()
def test_the_norm_of_a_cpu_is_the_checked_norm(kind, width):
    generator, norm = torch.Generator().manual_seed(0), kind(width, eps=1e-6)
    states = (
        torch.randn(10, width, generator=generator) * torch.tensor([1e20, 1e15, 1e-4, 0, *[1] * 6])[:, None]
    )
    states[4], states[5, -1], states[6, 0], states[7, 1] = 1e20, -1e20, torch.nan, -torch.inf
    states[8] += 10
    for parameter in norm.parameters():
        parameter.normal_(generator=generator)
    wanted = fused.CheckedNorm(norm)(states)
    torch.testing.assert_close(fused.OnePassNorm(norm)(states), wanted, equal_nan=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["reference", "t5"])
def test_states_of_1e20_fail_their_own_pairs(device, family):
    transformer = random_transformer(replace(CONFIGS[family], tied_output=False))
    transformer.encoder.embedding.weight.data[0] *= 1e20
    engine = Engine(transformer, resolve_hardware(device, "fp32"))
    assert np.flatnonzero(np.isnan(engine.losses(with_token(PAIRS, "source", [0, 5])).means)).tolist() == [
        0,
        5,
    ]


@pytest.mark.parametrize("family", CONFIGS)
def test_every_norm_is_checked_off_the_cpu_too(family):
    transformer = random_transformer(CONFIGS[family])
    copy = fused.fuse(transformer, fused.Placement(torch.device("meta"), torch.bfloat16, "stock"))
    norms = [copy.get_submodule(name) for name, _ in transformer.named_modules() if name.endswith("norm")]
    assert {type(norm) for norm in norms} == {fused.CheckedNorm}
    assert {weight.device.type for weight in transformer.parameters()} == {"cpu"}
