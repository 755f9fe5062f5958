"""Each token's loss, from a block of the vocabulary at a time, so that the whole logits never exist.

The sums are in fp32 or better at every precision. A token's loss is NaN if any of its logits is not finite.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from corpusscore.model.inference.fused import as_operand
from corpusscore.model.kernels import loss
from corpusscore.model.kernels.logsumexp import add_block
from corpusscore.model.products import OWN_KERNEL, linear

# Logits in one block: on a CPU what stays in cache, and on a GPU enough to hide the launches.
CPU_BLOCK_LOGITS = 2**20
CUDA_BLOCK_LOGITS = 2**27
# Matrix kernels want a block's width to be a multiple of this.
BLOCK_STEP = 128

# The first id of a block, and its logits: [tokens, block].
Blocks = Iterable[tuple[int, Tensor]]


def token_losses(
    states: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    logits_per_block: int,
    cap: float | None = None,
) -> Tensor:
    """float32 [tokens]: the losses, from states [tokens, width] and weight [vocabulary, width].

    The bias is fp32. With a `cap`, each logit becomes `cap * tanh(logit / cap)`.
    """
    route = losses_on_cpu if states.is_cpu else losses_with_torch
    if cap is not None:
        route = partial(capped_losses, cap=cap)
    # Rounding can leave a certain token a hair below zero. NaN stays NaN.
    return route(states, weight, bias, labels, logits_per_block).clamp_(min=0)


def capped_losses(
    states: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor, logits_per_block: int, cap: float
) -> Tensor:
    """The losses of soft-capped logits. One that is infinite becomes NaN, where the cap would hide it."""
    blocks = logit_blocks(states, weight, logits_per_block, None if bias is None else bias.to(weight.dtype))
    capped = ((first, (logits.float() / cap).tanh_().mul_(cap).add_(logits * 0)) for first, logits in blocks)
    if states.is_cpu:
        return reduce_on_cpu(capped, torch.zeros(len(weight)), labels)
    return reduce_with_torch(capped, labels)


def losses_with_torch(
    states: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor, logits_per_block: int
) -> Tensor:
    """The losses by stock operations, for any device. The matrix product adds the bias as it writes."""
    bias = None if bias is None else bias.to(weight.dtype)
    return reduce_with_torch(logit_blocks(states, weight, logits_per_block, bias), labels)


def losses_on_cpu(
    states: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor, logits_per_block: int
) -> Tensor:
    """The losses by our kernels. Where the product is ours too, one kernel does it all."""
    bias = states.new_zeros(len(weight)) if bias is None else bias
    if OWN_KERNEL and weight.dtype == torch.float32:
        operands = states.float().contiguous(), weight, bias, labels
        return torch.from_numpy(loss.token_losses(*(each.numpy() for each in operands)))
    return reduce_on_cpu(logit_blocks(states, weight, logits_per_block), bias, labels)


def logit_blocks(
    states: Tensor, weight: Tensor, logits_per_block: int, bias: Tensor | None = None
) -> Iterator[tuple[int, Tensor]]:
    """The logits, a block of the vocabulary at a time. Each block overwrites the one before it."""
    operand = as_operand(states, weight.dtype)
    tokens = len(operand)
    size = min(max(logits_per_block // tokens // BLOCK_STEP, 1) * BLOCK_STEP, len(weight))
    buffer = operand.new_empty(tokens * size)
    for first in range(0, len(weight), size):
        rows, offsets = weight[first : first + size], None if bias is None else bias[first : first + size]
        logits = linear(operand, rows, offsets, out=buffer[: tokens * len(rows)].view(tokens, len(rows)))
        yield first, logits[: len(states)]


def reduce_with_torch(blocks: Blocks, labels: Tensor) -> Tensor:
    """The losses of whole logits. Each is read three times and written once, and never widened to fp32.

    The log-softmax is the one stock operation that takes exponentials and sums them, in fp32, in one kernel.
    Its result is rounded, so only its highest value is used, which is the nearest to 0 and rounds the least:
    the log-sum-exp is the highest logit less that.
    """
    totals = torch.full_like(labels, -torch.inf, dtype=torch.float32)
    label_logits = torch.zeros_like(totals)
    for first, logits in blocks:
        found = logits.gather(1, (labels - first).clamp_(0, logits.shape[1] - 1)[:, None])[:, 0]
        label_logits = torch.where(labels >= first, found, label_logits)
        lowest, highest = logits.aminmax(dim=1)
        total = highest.float() - logits.log_softmax(1).amax(1)
        # NaN and +inf have already made the total NaN. A -inf would leave no trace.
        totals = torch.logaddexp(totals, torch.where(lowest.isfinite(), total, torch.nan))
    return totals - label_logits


def reduce_on_cpu(blocks: Blocks, bias: Tensor, labels: Tensor) -> Tensor:
    """The losses of logits that lack their bias. Each block is read once."""
    biases, ids = bias.numpy(), labels.numpy()
    shifts, label_logits = np.zeros((2, len(ids)), np.float32)
    sums = np.zeros(len(ids))
    for first, block in blocks:
        logits = block.float().numpy()
        add_block(logits, biases[first : first + logits.shape[1]], first, ids, shifts, sums, label_logits)
    with np.errstate(invalid="ignore"):
        return torch.from_numpy(np.log(sums) + shifts - label_logits).float()
