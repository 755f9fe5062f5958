"""Train one network of the combiner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from corpusscore.rank.network import Ensemble

BATCH = 512


@dataclass(frozen=True)
class Examples:
    """The words or pairs of one set, under one model."""

    features: np.ndarray  # float32 [rows, inputs]
    allowed: np.ndarray  # bool [rows, 1 + outputs]: the right answers, "good" first
    weight: float  # of the whole set
    # float32 [rows, outputs], added to the network's answer: what is known before it, and so is not learnt.
    known: np.ndarray


@dataclass(frozen=True)
class Plan:
    widths: tuple[int, ...]
    members: int
    steps: int
    learning_rate: float
    weight_decay: float  # of the perceptrons; the linear part has none


def train_network(
    inputs: Sequence[str], sets: Sequence[Examples], plan: Plan, vary: Callable[[Tensor], Tensor]
) -> Ensemble:
    """The mean of `plan.members` networks from different seeds. `vary` disturbs each batch of features."""
    features, allowed, known = (
        torch.from_numpy(np.concatenate([getattr(each, part) for each in sets]))
        for part in ("features", "allowed", "known")
    )
    chances = np.concatenate([np.full(len(each.allowed), each.weight / len(each.allowed)) for each in sets])
    linears, perceptrons = [], []
    for seed in range(plan.members):
        torch.manual_seed(seed)
        batches = np.random.default_rng(seed).choice(
            len(chances), (plan.steps, BATCH), p=chances / chances.sum()
        )
        sizes = [len(inputs), *plan.widths, known.shape[1]]
        layers = nn.ModuleList(nn.Linear(*size) for size in pairwise(sizes))
        linear = nn.Parameter(torch.zeros(sizes[0], sizes[-1]))
        groups = [{"params": layers.parameters()}, {"params": [linear], "weight_decay": 0}]
        optimiser = torch.optim.AdamW(groups, plan.learning_rate, weight_decay=plan.weight_decay, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, plan.learning_rate, plan.steps, pct_start=0.1
        )
        for rows in torch.from_numpy(batches):
            values = varied = vary(features[rows])
            for layer in layers[:-1]:
                values = layer(values).relu()
            log_odds = layers[-1](values) + varied @ linear + known[rows]
            log_chances = nn.functional.pad(log_odds, (1, 0)).log_softmax(1)
            loss = -log_chances.masked_fill(~allowed[rows], -1e4).logsumexp(1).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        linears.append(linear.detach().numpy())
        perceptrons.append(
            [(each.weight.detach().numpy().T.copy(), each.bias.detach().numpy()) for each in layers]
        )
    return Ensemble(list(inputs), np.mean(linears, axis=0), perceptrons)


class Blur:
    """Adds noise to the features that were measured. It stands in for the corpora without labels."""

    def __init__(self, scales: Sequence[float]) -> None:
        generator = torch.Generator().manual_seed(0)
        self._noise = torch.randn(16 * BATCH, len(scales), generator=generator) * torch.tensor(scales)

    def __call__(self, batch: Tensor) -> Tensor:
        first = int(torch.randint(len(self._noise) - BATCH, ()))
        return batch + self._noise[first : first + BATCH] * (batch != 0)
