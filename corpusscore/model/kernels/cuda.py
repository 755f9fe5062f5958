"""The Triton kernels for packed sentences: attention, the residual sum with its norm, and the loss.

Nothing here pads a sentence, and no kernel reads another pair's values. The kernels, their tiles and their
warps were timed on an H100: change them only with a card at hand. Importing this file needs Triton.
"""

# Triton reads a parameter's annotation as part of the kernel, so only the constants have one.
# mypy: allow-untyped-defs, allow-incomplete-defs

from contextlib import nullcontext
from threading import Lock
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.nn import functional

from corpusscore.hardware import KernelFailure, is_out_of_memory

# The loss's rows, columns, depth, warps and stages. Many cards lack the shared memory for a larger tile.
TILE = 128, 128, 64, 4, 3
# The ids of the vocabulary that one program sums over.
SPAN = 8192
# `tl.dot` takes no shorter vectors.
MIN_DEPTH = 16
# The kernels were timed with fused multiply-adds, which Triton 3.10 no longer makes unasked.
COMPILER_OPTIONS = {"enable_fp_fusion": True}

LOG2E = tl.constexpr(1.4426950408889634)
LN2 = tl.constexpr(0.6931471805599453)

# The interpreter keeps the program that it is running in a global.
_turn = Lock() if triton.knobs.runtime.interpret else nullcontext()


def _launch(kernel: Any, grid: tuple[int, ...], *arguments: object, **options: int) -> None:
    """Queue a kernel, which Triton first compiles for any new kind of arguments. Raises KernelFailure."""
    try:
        with _turn:
            kernel[grid](*arguments, **options, **COMPILER_OPTIONS)
    except Exception as error:  # from the compiler, the assembler, the C compiler or the driver
        if is_out_of_memory(error):
            raise
        raise KernelFailure.of(error) from error


@triton.jit(do_not_specialize=["bias_head", "bias_row"])
def _attend(
    queries, keys, values, out, query_starts, key_starts, bias,
    query_stride, key_stride, out_stride, bias_head, bias_row, scale,
    HEAD: tl.constexpr, PADDED_HEAD: tl.constexpr, BLOCK: tl.constexpr,
    CAUSAL: tl.constexpr, HAS_BIAS: tl.constexpr, HEADS: tl.constexpr,
):  # fmt: skip
    pair, head, first = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS, tl.program_id(1) * BLOCK
    query_start, key_start = tl.load(query_starts + pair), tl.load(key_starts + pair)
    query_count = (tl.load(query_starts + pair + 1) - query_start).to(tl.int32)
    key_count = (tl.load(key_starts + pair + 1) - key_start).to(tl.int32)
    if first < query_count:
        rows, lanes = first + tl.arange(0, BLOCK), tl.arange(0, PADDED_HEAD)
        columns = head * HEAD + lanes[None, :]
        real_rows = (rows < query_count)[:, None] & (lanes < HEAD)[None, :]
        query = tl.load(queries + (query_start + rows)[:, None] * query_stride + columns, real_rows, 0.0)
        highest = tl.full([BLOCK], float("-inf"), tl.float32)
        total = tl.zeros([BLOCK], tl.float32)
        context = tl.zeros([BLOCK, PADDED_HEAD], tl.float32)
        end = tl.minimum(key_count, first + BLOCK) if CAUSAL else key_count
        for start in range(0, end, BLOCK):
            places = start + tl.arange(0, BLOCK)
            real_keys = (places < key_count)[:, None] & (lanes < HEAD)[None, :]
            offsets = (key_start + places)[:, None] * key_stride + columns
            key, value = tl.load(keys + offsets, real_keys, 0.0), tl.load(values + offsets, real_keys, 0.0)
            scores = tl.dot(query, tl.trans(key)) * scale
            seen = (places < key_count)[None, :]
            if HAS_BIAS:
                cells = bias + head * bias_head + rows[:, None] * bias_row + places[None, :]
                scores += tl.load(cells, (rows < query_count)[:, None] & seen, 0.0)
            if CAUSAL:
                seen = seen & (places[None, :] <= rows[:, None])
            scores = tl.where(seen, scores * LOG2E, float("-inf"))
            # The maximum skips a NaN, and the exponential brings it back.
            higher = tl.maximum(highest, tl.max(scores, 1))
            shares, decay = tl.exp2(scores - higher[:, None]), tl.exp2(highest - higher)
            total = total * decay + tl.sum(shares, 1)
            context = context * decay[:, None] + tl.dot(shares.to(value.dtype), value)
            highest = higher
        tl.store(
            out + (query_start + rows)[:, None] * out_stride + columns, context / total[:, None], real_rows
        )


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_starts: Tensor,
    key_starts: Tensor,
    longest: int,
    heads: int,
    scale: float,
    bias: Tensor | None,
    causal: bool,
) -> Tensor:
    """[query tokens, inner]. Starts are int64 [pairs + 1]. `bias` is fp32 [heads, queries, keys], or None."""
    out = torch.empty_like(query, memory_format=torch.contiguous_format)
    head, block = query.shape[1] // heads, 16 if longest <= 16 else 32
    grid = (len(query_starts) - 1) * heads, triton.cdiv(longest, block)
    strides = (0, 0) if bias is None else bias.stride()[:2]
    _launch(
        _attend, grid,
        query, key, value, out, query_starts, key_starts, bias,
        query.stride(0), key.stride(0), out.stride(0), *strides, scale,
        head, max(triton.next_power_of_2(head), MIN_DEPTH), block, causal, bias is not None, heads,
        num_warps=1 if block == 16 else 2, num_stages=1,
    )  # fmt: skip
    return out


@triton.jit
def _add_and_norm(
    states, delta, operand, weight, bias, epsilon,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr, CENTRED: tl.constexpr, KEEP_NORMED: tl.constexpr,
    HAS_DELTA: tl.constexpr,
):  # fmt: skip
    lanes = tl.arange(0, BLOCK)
    cells, real = tl.program_id(0).to(tl.int64) * WIDTH + lanes, lanes < WIDTH
    summed = tl.load(states + cells, real, 0.0)
    if HAS_DELTA:
        summed += tl.load(delta + cells, real, 0.0).to(tl.float32)
    centred = tl.where(real, summed - tl.sum(summed) / WIDTH, 0.0) if CENTRED else summed
    squares = tl.sum(centred * centred)
    # Squares that overflow would scale the state to zeros, and so to a plausible loss.
    factor = tl.where(squares < float("inf"), tl.rsqrt(squares / WIDTH + epsilon), float("nan"))
    normed = centred * factor * tl.load(weight + lanes, real, 0.0)
    if CENTRED:
        normed += tl.load(bias + lanes, real, 0.0)
    tl.store(states + cells, normed if KEEP_NORMED else summed, real)
    tl.store(operand + cells, normed, real)


def add_and_norm(
    states: Tensor,
    delta: Tensor | None,
    norm: nn.LayerNorm | nn.RMSNorm,
    keep_normed: bool,
    dtype: torch.dtype,
) -> Tensor:
    """Add `delta` to the fp32 `states` in place, and return their norm in `dtype`. Post-norm keeps it."""
    operand, width = torch.empty_like(states, dtype=dtype), states.shape[1]
    centred, block = isinstance(norm, nn.LayerNorm), triton.next_power_of_2(width)
    _launch(
        _add_and_norm, (len(states),),
        states, delta, operand, norm.weight, getattr(norm, "bias", None), norm.eps,
        width, block, centred, keep_normed, delta is not None, num_warps=min(max(block // 256, 1), 8),
    )  # fmt: skip
    return operand


@triton.jit(do_not_specialize=["tokens"])
def _log_sum_exp(
    states, weight, bias, out, tokens, vocabulary, span,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
    LARGEST: tl.constexpr,
):  # fmt: skip
    rows, lanes = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, DEPTH)
    # Rows and columns past the end repeat the last, so that no load needs a mask.
    left = states + tl.minimum(rows, tokens - 1)[:, None] * WIDTH + lanes[None, :]
    highest = tl.full([ROWS], float("-inf"), tl.float32)
    lowest = tl.full([ROWS], float("inf"), tl.float32)
    total = tl.zeros([ROWS], tl.float32)
    first = tl.program_id(1) * span
    for start in range(first, tl.minimum(first + span, vocabulary), COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        ids = tl.minimum(columns, vocabulary - 1)
        right = weight + ids.to(tl.int64)[None, :] * WIDTH + lanes[:, None]
        logits = tl.zeros([ROWS, COLUMNS], tl.float32)
        for step in range(0, WIDTH, DEPTH):
            logits = tl.dot(tl.load(left + step), tl.load(right + step), logits)
        logits += tl.load(bias + ids)[None, :]
        lowest = tl.minimum(lowest, tl.min(logits, 1))
        higher = tl.maximum(highest, tl.max(logits, 1))
        shares = tl.exp2(logits * LOG2E - (higher * LOG2E)[:, None])
        shares = tl.where((columns < vocabulary)[None, :], shares, 0.0)
        total = total * tl.exp2((highest - higher) * LOG2E) + tl.sum(shares, 1)
        highest = higher
    # The logits stay in fp32 here, so one that the model's own precision could not hold is looked for.
    held = (highest <= LARGEST) & (lowest >= -LARGEST)
    result = tl.where(held, highest + tl.log2(total) * LN2, float("nan"))
    tl.store(out + tl.program_id(1) * tokens + rows, result, rows < tokens)


def token_losses(states: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    """float32 [tokens]. The logits never reach memory. A token with a logit that is not finite gets NaN."""
    if spare := -states.shape[1] % MIN_DEPTH:
        states, weight = functional.pad(states, (0, spare)), functional.pad(weight, (0, spare))
    (rows, columns, depth, warps, stages), (tokens, width) = TILE, states.shape
    while width % depth:
        depth //= 2
    parts = states.new_empty(triton.cdiv(len(weight), SPAN), tokens, dtype=torch.float32)
    _launch(
        _log_sum_exp, (triton.cdiv(tokens, rows), len(parts)),
        states, weight, bias, parts, tokens, len(weight), SPAN,
        width, rows, columns, depth, torch.finfo(states.dtype).max, num_warps=warps, num_stages=stages,
    )  # fmt: skip
    chosen = torch.linalg.vecdot(states.float(), weight[labels].float()) + bias[labels]
    return (parts.logsumexp(0) - chosen).clamp_(min=0)
