"""Muon for the matrices inside the layers, and Adam for the rest.

torch.optim has both, but takes seconds to import, treats one matrix at a time, and orthogonalises in bf16
even on a CPU that emulates it.
Here the work comes in independent groups, which threads can share.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from corpusscore.model.transformer import Transformer

MOMENTUM = 0.8
ADAM_DECAYS = (0.8, 0.98)
ADAM_EPSILON = 1e-9
# Adam's learning rates, as multiples of Muon's. The tables start well, and at higher rates a rare token's
# vector learns the few pairs that hold it by heart.
EMBEDDING_RATE = 0.8
OUTPUT_RATE = 0.1
VECTOR_RATE = 0.5
# Each round of a x + b x^3 + c x^5 takes the singular values nearer to 1. The coefficients are those of
# Jordan et al.'s Muon, which trade exactness for speed.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ROUNDS = 4
# Small enough that two threads get about equal work.
CPU_MATRICES_PER_GROUP = 4


class Muon:
    """Muon for matrices of one shape: each moves along its momentum, with the singular values made equal."""

    def __init__(self, parameters: Sequence[Tensor], indices: list[int], dtype: torch.dtype) -> None:
        self.indices, self.dtype = indices, dtype
        self.matrices = [parameters[index] for index in indices]
        self.momentum = torch.zeros_like(torch.stack(self.matrices))
        self.state = [*self.matrices, self.momentum]

    def update(self, gradients: Sequence[Tensor], scale: Tensor, rate: float, step: int) -> None:
        gradient = torch.stack([gradients[index] for index in self.indices]).mul_(scale)
        self.momentum.lerp_(gradient, 1 - MOMENTUM)
        directions = orthogonalised(gradient.lerp_(self.momentum, MOMENTUM).to(self.dtype))
        rows, columns = directions.shape[1:]
        moves = directions.float().contiguous().unbind()
        torch._foreach_sub_(self.matrices, moves, alpha=rate * max(1, rows / columns) ** 0.5)


class Adam:
    """Adam for tensors of one learning rate. On a GPU, each operation on them all is one kernel."""

    def __init__(self, parameters: Sequence[Tensor], indices: list[int], rate_factor: float) -> None:
        self.indices, self.rate_factor = indices, rate_factor
        self.tensors = [parameters[index] for index in indices]
        self.means, self.squares = ([*map(torch.zeros_like, self.tensors)] for _ in range(2))
        self.state = [*self.tensors, *self.means, *self.squares]

    def update(self, gradients: Sequence[Tensor], scale: Tensor, rate: float, step: int) -> None:
        first, second = ADAM_DECAYS
        own = [gradients[index] for index in self.indices]
        torch._foreach_mul_(own, scale)
        torch._foreach_lerp_(self.means, own, 1 - first)
        torch._foreach_mul_(own, own)
        torch._foreach_lerp_(self.squares, own, 1 - second)
        roots = torch._foreach_sqrt(self.squares)
        torch._foreach_add_(roots, ADAM_EPSILON)
        size = rate * self.rate_factor * (1 - second**step) ** 0.5 / (1 - first**step)
        torch._foreach_addcdiv_(self.tensors, self.means, roots, value=-size)


def parameter_groups(transformer: Transformer, dtype: torch.dtype = torch.float32) -> list[Muon | Adam]:
    """Optimisers that between them cover every parameter once. Muon orthogonalises in `dtype`.

    Each one's `update` takes the gradients of all the parameters, and may overwrite its own. Steps count
    from 1. Its `state` is all that an update changes.
    """
    weights = transformer.weights()
    parameters = list(weights.values())
    by_shape, by_rate = defaultdict(list), defaultdict(list)
    for index, (name, tensor) in enumerate(weights.items()):
        if tensor.ndim == 1:
            by_rate[VECTOR_RATE].append(index)
        elif ".layers." in name:
            by_shape[tensor.shape].append(index)
        else:
            by_rate[EMBEDDING_RATE if "embedding" in name else OUTPUT_RATE].append(index)
    size = CPU_MATRICES_PER_GROUP if parameters[0].is_cpu else len(parameters)
    stacks = [same[first : first + size] for same in by_shape.values() for first in range(0, len(same), size)]
    return [
        *(Muon(parameters, indices, dtype) for indices in stacks),
        *(Adam(parameters, indices, rate) for rate, indices in by_rate.items()),
    ]


def orthogonalised(matrices: Tensor) -> Tensor:
    """[matrices, rows, columns], with the larger singular values of each taken to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_ROUNDS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
