"""The training loop.

A step is cut into a fixed number of shards. Each runs on one thread, and their gradients are summed in order,
so the weights do not depend on how many threads there are.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import torch

from corpusscore.errors import ModelError
from corpusscore.model.batch import Batch
from corpusscore.model.encoded import starts_of
from corpusscore.model.examples import Examples, Shard
from corpusscore.model.gradients import Gradients, gradients_of
from corpusscore.model.optimiser import parameter_groups
from corpusscore.model.transformer import Transformer

# Of the gradient of a step's mean loss. It stops one odd step from ruling the momentum.
LARGEST_GRADIENT_NORM = 1.0
# The learning rate rises over the first share of the steps, holds, and falls to nothing over the last share.
WARM_UP_SHARE = 0.03
COOL_DOWN_SHARE = 0.7
LINES_NAMED = 10


@dataclass(frozen=True)
class StepResult:
    loss_sum: float
    tokens: int


def rate_share(step: int, steps: int) -> float:
    """The share of the peak learning rate that step number `step`, from 0, takes."""
    return min((step + 1) / (WARM_UP_SHARE * steps), 1.0, (steps - step) / (COOL_DOWN_SHARE * steps))


class Trainer:
    """It changes `transformer` in place. The weights stay in fp32, and `dtype` is that of the products."""

    def __init__(
        self, transformer: Transformer, examples: Examples, dtype: torch.dtype, pool: Executor
    ) -> None:
        self.transformer, self.examples, self.dtype, self.pool = transformer, examples, dtype, pool
        self.device = transformer.output.weight.device
        self.groups = parameter_groups(transformer)

    def step(self, shards: Sequence[Shard], rate: float) -> StepResult:
        # A step that overflows at reduced precision is done again in fp32.
        for dtype in dict.fromkeys([self.dtype, torch.float32]):
            summed = self._gradients(shards, dtype)
            norm = torch.nn.utils.get_total_norm(summed.by_parameter)
            loss_sum, length = torch.stack([summed.token_losses.sum(), norm]).tolist()
            if math.isfinite(loss_sum) and math.isfinite(length):
                break
        else:
            raise ModelError(self._failure(shards, summed.token_losses))
        tokens = len(summed.token_losses)
        scale = 1 / max(tokens, length / LARGEST_GRADIENT_NORM)
        list(self.pool.map(lambda group: group.update(summed.by_parameter, scale, rate), self.groups))
        return StepResult(loss_sum, tokens)

    def _gradients(self, shards: Sequence[Shard], dtype: torch.dtype) -> Gradients:
        def of_shard(shard: Shard) -> Gradients:
            return gradients_of(self.transformer, Batch.of(self.examples.encoded(shard), self.device), dtype)

        results = self.pool.map(of_shard, shards)
        first = next(results)
        losses = [first.token_losses]
        for result in results:
            losses.append(result.token_losses)
            for total, part in zip(first.by_parameter, result.by_parameter, strict=True):
                total += part
        return Gradients(torch.cat(losses), first.by_parameter)

    def _failure(self, shards: Sequence[Shard], token_losses: torch.Tensor) -> str:
        members = np.concatenate([shard.examples for shard in shards])
        firsts = starts_of(self.examples.targets.lengths[members] - 1)[:-1]
        failed = np.logical_or.reduceat(~token_losses.isfinite().cpu().numpy(), firsts)
        lines = np.unique(self.examples.lines[members[failed] if failed.any() else members])
        named = ", ".join(map(str, lines[:LINES_NAMED]))
        if len(lines) > LINES_NAMED:
            named += f" and {len(lines) - LINES_NAMED:,} more"
        what = "loss was not finite for" if failed.any() else "gradient was not finite in the step with"
        pairs = "the pair at line" if len(lines) == 1 else "the pairs at lines"
        return (
            f"Training the reference model stopped, because its {what} {pairs} {named}. "
            "Lower the recipe's learning_rate in a --config file, or try another --seed."
        )
