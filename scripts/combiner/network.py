"""Train one network of the combiner."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from corpusscore.rank.network import Perceptron


def perceptron(*sizes: int) -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(*[part for size in pairwise(sizes) for part in (nn.Linear(*size), nn.ReLU())][:-1])


def train(
    network: nn.Module,
    others: list[Tensor],
    loss: Callable[[int], Tensor],
    steps: int,
    rate: float,
    decay: float,
) -> None:
    """Lower the `loss` of each step's batch. The `others` are trained too, and do not decay."""
    groups = [{"params": network.parameters()}, {"params": others, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    for step in range(steps):
        optimiser.zero_grad()
        loss(step).backward()
        optimiser.step()
        schedule.step()


def batches(weights: Sequence[np.ndarray], steps: int, size: int) -> np.ndarray:
    """[steps, size]: rows of the joined sets, drawn by their weights."""
    chances = np.concatenate(weights).astype(float)
    return np.random.default_rng(0).choice(len(chances), (steps, size), p=chances / chances.sum())


def exported(inputs: Sequence[str], network: nn.Sequential) -> Perceptron:
    layers = [(each.weight.detach().numpy().T.copy(), each.bias.detach().numpy()) for each in network[::2]]
    return Perceptron(list(inputs), layers)
