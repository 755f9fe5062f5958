import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from corpusscore.model.inference.cross_entropy import (
    CUDA_BLOCK_LOGITS,
    losses_on_cpu,
    losses_with_torch,
    reduce_on_cpu,
    reduce_with_torch,
    token_losses,
)
from corpusscore.model.kernels import loss

VOCABULARY = 389  # three whole blocks, and one that ends within a vector
NO_BIAS = torch.zeros(VOCABULARY)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def blocks_of(logits):
    return [(first, logits[:, first : first + 128].contiguous()) for first in range(0, VOCABULARY, 128)]


def by_kernel(logits, labels, bias):
    return reduce_on_cpu(blocks_of(logits), bias, labels)


def by_torch(logits, labels, bias):
    return reduce_with_torch(blocks_of(logits + bias.to(logits.dtype)), labels)


def on_a_gpu(*tensors):
    return by_torch(*(tensor.cuda() for tensor in tensors)).cpu()


every_route = pytest.mark.parametrize(
    "reduce", [by_kernel, by_torch, pytest.param(on_a_gpu, marks=pytest.mark.cuda)]
)


@every_route
@pytest.mark.parametrize(("spread", "offset"), [(0.01, 0), (3, 0), (3, -200), (40, 0), (10_000, 0)])
def test_any_range_of_logits_gives_the_exact_loss(reduce, spread, offset):
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(VOCABULARY, VOCABULARY, generator=generator) * spread + offset
    bias, labels = torch.randn(VOCABULARY, generator=generator), torch.arange(VOCABULARY)
    wanted = torch.nn.functional.cross_entropy((logits + bias).double(), labels, reduction="none")
    np.testing.assert_allclose(reduce(logits, labels, bias), wanted, atol=5e-5, rtol=1e-6)


@every_route
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_every_single_logit_is_checked(reduce, dtype, value):
    logits = torch.zeros(VOCABULARY + 1, VOCABULARY, dtype=dtype)
    logits[:-1].fill_diagonal_(value)
    losses = reduce(logits, torch.full((VOCABULARY + 1,), 7), torch.zeros(VOCABULARY))
    assert losses[:-1].isnan().all() and losses[-1].isfinite()


@every_route
def test_finite_logits_at_both_ends_of_fp16_are_no_overflow(reduce):
    logits = torch.full((2, VOCABULARY), -60_000, dtype=torch.float16)
    logits[:, 5] = 60_000
    assert reduce(logits, torch.tensor([5, 6]), torch.zeros(VOCABULARY)).tolist() == [0, 120_000]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "error"), [(torch.float16, 0.005), (torch.bfloat16, 0.04)])
@pytest.mark.parametrize(("spread", "offset"), [(0, 0), (0.3, 0), (3, 0), (3, -200), (40, 0)])
def test_stock_operations_add_little_to_the_rounding_of_reduced_logits(device, dtype, error, spread, offset):
    generator = torch.Generator().manual_seed(0)
    logits = (torch.randn(50, 20_000, generator=generator) * spread + offset).to(device, dtype)
    labels = torch.arange(50, device=device)
    wanted = torch.nn.functional.cross_entropy(logits.double(), labels, reduction="none")
    found = reduce_with_torch([(0, logits)], labels)
    assert found.dtype == torch.float32 and (found - wanted).abs().max() < error


@pytest.mark.parametrize("route", [losses_on_cpu, losses_with_torch])
@pytest.mark.parametrize("biased", [True, False])
@pytest.mark.parametrize("logits_per_block", [1, 2**20])
def test_both_routes_give_the_cross_entropy_of_a_linear_layer(route, biased, logits_per_block):
    generator = torch.Generator().manual_seed(0)
    states, weight = (torch.randn(rows, 8, generator=generator) for rows in (3, VOCABULARY))
    bias, labels = (
        torch.randn(VOCABULARY, generator=generator) if biased else None,
        torch.tensor([0, 128, 388]),
    )
    logits = torch.nn.functional.linear(states, weight, bias)
    wanted = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
    np.testing.assert_allclose(route(states, weight, bias, labels, logits_per_block), wanted, atol=1e-5)


@pytest.mark.parametrize(("spread", "offset"), [(0.01, 0), (3, -200), (40, 0), (10_000, 0)])
def test_the_fused_kernel_is_exact_for_any_range_of_logits(spread, offset):
    logits = torch.randn(35, VOCABULARY, generator=torch.Generator().manual_seed(0)) * spread + offset
    labels = torch.arange(35) * 11
    found = loss.token_losses(*(each.numpy() for each in (logits, torch.eye(VOCABULARY), NO_BIAS, labels)))
    wanted = torch.nn.functional.cross_entropy(logits.double(), labels, reduction="none")
    np.testing.assert_allclose(found, wanted, atol=5e-5, rtol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_fused_kernel_checks_every_logit_and_harms_no_other_token(sign):
    states, weight = torch.eye(VOCABULARY + 1, VOCABULARY) * 1e30, torch.eye(VOCABULARY) * sign * 1e30
    labels = torch.full((VOCABULARY + 1,), 7)
    losses = loss.token_losses(*(each.numpy() for each in (states, weight, NO_BIAS, labels)))
    assert np.isnan(losses[:-1]).all() and losses[-1] == pytest.approx(np.log(VOCABULARY))


def test_the_kernel_sums_reduced_logits_in_fp32():
    states, weight = torch.ones(3, 8, dtype=torch.bfloat16), torch.ones(VOCABULARY, 8, dtype=torch.bfloat16)
    losses = losses_on_cpu(states.float(), weight, None, torch.tensor([0, 128, 388]), 1)
    np.testing.assert_allclose(losses, np.log(VOCABULARY), atol=1e-5)


class Traffic(TorchDispatchMode):
    """Adds up the bytes that each operation reads and writes."""

    bytes = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        name = operation.overloadpacket.__name__
        if not (operation.is_view or "empty" in name):
            # A gather reads only as many values as it writes.
            read = (result, *arguments[1:]) if name == "gather" else arguments
            self.bytes += sum(leaf.nbytes for leaf in tree_leaves((read, result)) if torch.is_tensor(leaf))
        return result


@pytest.mark.parametrize(("dtype", "limit"), [(torch.bfloat16, 12), (torch.float16, 12), (torch.float32, 24)])
@pytest.mark.parametrize(("width", "vocabulary"), [(384, 16_000), (512, 58_101), (1024, 256_206)])
def test_a_gpu_moves_few_bytes_for_each_logit(dtype, limit, width, vocabulary):
    tokens = 32_768
    with torch.device("meta"):
        states, weight = torch.empty(tokens, width), torch.empty(vocabulary, width, dtype=dtype)
        bias, labels = torch.empty(vocabulary), torch.empty(tokens, dtype=torch.int64)
    with Traffic() as traffic:
        token_losses(states, weight, bias, labels, CUDA_BLOCK_LOGITS)
    assert 2 * dtype.itemsize < traffic.bytes / (tokens * vocabulary) <= limit
