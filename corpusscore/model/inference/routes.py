"""The route of a model: whose kernels run its attention, its norms and its loss."""

import os
from types import ModuleType
from typing import Literal

import torch

from corpusscore.hardware import FIRST_CUDA_GENERATION_WITH_BF16, Hardware, KernelFailure
from corpusscore.model.transformer import Transformer
from corpusscore.model.translator import Network

# Our kernels for a GPU, our kernels for a CPU, or PyTorch's operations.
Route = Literal["triton", "numba", "stock"]


def plain_route(device: str) -> Route:
    """The route that needs no Triton, and serves every model and precision."""
    return "numba" if torch.device(device).type == "cpu" else "stock"


def best_route(network: Network, hardware: Hardware) -> Route:
    """The fastest route on this hardware. Raises KernelFailure if that is Triton's, and is closed."""
    # Triton's interpreter runs the kernels on a CPU, for tests. It has no bf16.
    interpreted = os.environ.get("TRITON_INTERPRET") == "1" and hardware.precision == "fp16"
    if hardware.precision == "fp32" or not (hardware.device_type == "cuda" or interpreted):
        return plain_route(hardware.devices[0])
    if layout := _uncovered_layout(network):
        raise KernelFailure(f"the Triton kernels do not cover {layout}")
    if hardware.device_type == "cuda" and not hardware.has_bf16:
        raise KernelFailure(f"Triton needs compute capability {FIRST_CUDA_GENERATION_WITH_BF16}.0 or later")
    triton_kernels()
    return "triton"


def triton_kernels() -> ModuleType:
    """The module of the kernels. Raises KernelFailure."""
    try:
        from corpusscore.model.kernels import cuda
    except Exception as error:  # a release that does not suit this torch can raise anything
        missing = isinstance(error, ModuleNotFoundError) and error.name == "triton"
        raise KernelFailure("Triton is not installed") if missing else KernelFailure.of(error) from error
    return cuda


def _uncovered_layout(network: Network) -> str | None:
    if isinstance(network, Transformer):
        return "Shaw's relative positions" if network.config.positions == "shaw" else None
    if network.head is None:
        return "this model's own way of making logits"
    return None if network.head.cap is None else "a soft cap on the logits"
