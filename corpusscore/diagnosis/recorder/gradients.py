"""Measure the gradients that the user's backward pass left, and void them when a step must not be taken."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


def total_norm(gradients: Iterable[Tensor | None]) -> Tensor:
    """The 2-norm of them all, summed in fp32 at least, without waiting for the device."""
    groups: dict[tuple, list[Tensor]] = defaultdict(list)
    for gradient in gradients:
        if gradient is not None:
            dense = gradient.coalesce().values() if gradient.is_sparse else gradient
            groups[dense.device, dense.dtype].append(dense)
    norms = [
        torch.stack(torch._foreach_norm(group, 2, torch.promote_types(dtype, torch.float32)))
        for (_, dtype), group in groups.items()
    ]
    if not norms:
        return torch.zeros(())
    return torch.linalg.vector_norm(torch.cat([part.to(norms[0].device).float() for part in norms]))


def loss_scale(scaler: Any) -> float | None:
    return scaler.get_scale() if scaler is not None and scaler.is_enabled() else None


def still_scaled(scaler: Any) -> bool:
    """Whether the gradients carry a loss scale: there is one, and `unscale_` has not yet been called."""
    if scaler is None or not scaler.is_enabled():
        return False
    states = getattr(scaler, "_per_optimizer_states", {}).values()
    return not any(state["found_inf_per_device"] for state in states)


@torch.no_grad()
def void_step(parameters: Iterable[Tensor], scaler: Any) -> None:
    """Make the coming optimiser step change neither the weights nor the optimiser's state.

    Optimisers pass over a parameter without a gradient. A GradScaler refuses a step without any, but it skips
    one that overflowed.
    """
    scaled = still_scaled(scaler)
    for parameter in parameters:
        gradient = parameter.grad
        if gradient is not None and scaled:
            (gradient._values() if gradient.is_sparse else gradient).fill_(math.inf)
        else:
            parameter.grad = None
