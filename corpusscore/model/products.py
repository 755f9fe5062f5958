"""A linear layer's product and its gradients, on our kernel where that is faster than torch's."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from corpusscore.model.kernels.product import Matrix, multiply
from corpusscore.vectors import HAS_AVX2

# Whether our product kernel stands in for torch's. That one, MKL's, leaves AVX-512 unused on AMD's
# processors. Beyond x86, ours is unmeasured.
OWN_KERNEL = HAS_AVX2


def linear(operand: Tensor, weight: Tensor, bias: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """[tokens, columns]: `operand` times `weight` [columns, width], plus the bias."""
    if not (OWN_KERNEL and operand.is_cpu and operand.dtype == torch.float32):
        if bias is None:
            return torch.mm(operand, weight.T, out=out)
        return torch.addmm(bias, operand, weight.T, out=out)
    result = operand.new_empty(len(operand), len(weight)) if out is None else out
    offsets = np.zeros(len(weight), np.float32) if bias is None else bias.numpy()
    multiply(Matrix.of(operand.numpy()), Matrix.of(weight.numpy()), offsets, result.numpy())
    return result


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, operand: Tensor) -> Tensor:
        context.save_for_backward(weight, operand)
        return linear(operand.detach(), weight.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        weight, operand = (each.detach() for each in context.saved_tensors)
        return linear(gradient.T, operand.T), linear(gradient, weight.T)


def train_on_own_kernel(network: nn.Module) -> None:
    """Let the linear layers that have no bias take `linear`, forward and backward. They must run in fp32."""
    for layer in network.modules():
        if OWN_KERNEL and isinstance(layer, nn.Linear) and layer.bias is None:
            layer.forward = partial(_Linear.apply, layer.weight)
