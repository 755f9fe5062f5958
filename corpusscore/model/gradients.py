"""The loss and the gradient of one batch, for training."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from corpusscore.model.batch import Batch
from corpusscore.model.transformer import Transformer

# Logits made at a time. On a CPU a block should stay in cache, and on a GPU it should fill the card.
CPU_BLOCK_LOGITS = 1 << 18
CUDA_BLOCK_LOGITS = 1 << 27


@dataclass(frozen=True)
class Gradients:
    token_losses: Tensor  # float32 [scored]
    # float32, in the order of `transformer.parameters()`. They are of the sum of the losses, not the mean,
    # which keeps each token's share within the range of fp16 without a loss scale.
    by_parameter: list[Tensor]


def gradients_of(transformer: Transformer, batch: Batch, dtype: torch.dtype) -> Gradients:
    """It writes to no parameter's `.grad`, so that threads can share the model."""
    on_gpu = batch.labels.is_cuda
    output = transformer.output
    assert not transformer.config.tied_output and output.bias is not None
    with torch.autocast("cuda" if on_gpu else "cpu", dtype, enabled=dtype != torch.float32):
        states = transformer(batch)
    with torch.no_grad():
        rows = max((CUDA_BLOCK_LOGITS if on_gpu else CPU_BLOCK_LOGITS) // len(output.weight), 1)
        losses, state_slopes, *output_slopes = _cross_entropy(states.to(dtype), output, batch.labels, rows)
    # A scalar with those slopes: handing them to autograd directly makes it import sympy.
    inner = [*transformer.encoder.parameters(), *transformer.decoder.parameters()]
    inner_slopes = torch.autograd.grad((states * state_slopes).sum(), inner)
    return Gradients(losses, [*inner_slopes, *output_slopes])


def _cross_entropy(states: Tensor, output: nn.Linear, labels: Tensor, rows: int) -> list[Tensor]:
    """Each token's loss, then the gradients of their sum for the states, the weight and the bias.

    The gradient of a block's logits is used as soon as it is made, so all the logits never exist at once.
    They are taken to base 2, since exp2 is twice as fast as exp on a CPU.
    """
    weight_slope, bias_slope = torch.zeros_like(output.weight), torch.zeros_like(output.bias)
    weight, bias = output.weight.to(states.dtype), (output.bias / math.log(2)).to(states.dtype)
    losses, state_slopes = [], []
    for block, wanted in zip(states.split(rows), labels[:, None].split(rows), strict=True):
        logits = torch.addmm(bias, block / math.log(2), weight.T).float()
        chosen = logits.sub_(logits.amax(1, keepdim=True)).gather(1, wanted)
        totals = logits.exp2_().sum(1, keepdim=True)
        losses.append(totals.log() - chosen * math.log(2))
        errors = logits.mul_(1 / totals).scatter_(1, wanted, torch.expm1(-losses[-1]))
        bias_slope += errors.sum(0)
        errors = errors.to(states.dtype)
        state_slopes.append(errors @ weight)
        if errors.dtype == weight_slope.dtype:
            weight_slope.addmm_(errors.T, block)
        else:
            weight_slope += errors.T @ block
    return [torch.cat(losses)[:, 0], torch.cat(state_slopes), weight_slope, bias_slope]
