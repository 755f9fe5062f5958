"""The loss and the gradient of one batch, for training."""

from dataclasses import dataclass

import torch
from torch import Tensor

from corpusscore.model.batch import Batch
from corpusscore.model.transformer import Transformer

# Logits made at a time. On a CPU a block should stay in cache, and on a GPU it should fill the card.
CPU_BLOCK_LOGITS = 1 << 19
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
    with torch.autocast("cuda" if on_gpu else "cpu", dtype, enabled=dtype != torch.float32):
        states = transformer(batch)
    with torch.no_grad():
        rows = max((CUDA_BLOCK_LOGITS if on_gpu else CPU_BLOCK_LOGITS) // len(output.weight), 1)
        losses, *slopes = _cross_entropy(states.to(dtype), output.weight, output.bias, batch.labels, rows)
    ends = [states, output.weight, output.bias]
    return Gradients(losses, list(torch.autograd.grad(ends, list(transformer.parameters()), slopes)))


def _cross_entropy(states: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, rows: int) -> list[Tensor]:
    """Each token's loss, then the gradients of their sum for `states`, `weight` and `bias`.

    The gradient of a block's logits is used as soon as it is made, so all the logits never exist at once.
    """
    weight_slope, bias_slope = torch.zeros_like(weight), torch.zeros_like(bias)
    weight, bias = weight.to(states.dtype), bias.to(states.dtype)
    losses, state_slopes = [], []
    for block, wanted in zip(states.split(rows), labels[:, None].split(rows), strict=True):
        log_probabilities = torch.addmm(bias, block, weight.T).log_softmax(1, dtype=torch.float32)
        chosen = log_probabilities.gather(1, wanted)
        losses.append(-chosen[:, 0])
        errors = log_probabilities.exp_().scatter_(1, wanted, chosen.expm1())
        bias_slope += errors.sum(0)
        errors = errors.to(states.dtype)
        state_slopes.append(errors @ weight)
        if errors.dtype == weight_slope.dtype:
            weight_slope.addmm_(errors.T, block)
        else:
            weight_slope += errors.T @ block
    return [torch.cat(losses), torch.cat(state_slopes).float(), weight_slope, bias_slope]
