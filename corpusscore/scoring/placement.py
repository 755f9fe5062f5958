"""Where a model's weights lie and at what precision, and how states are made to match them."""

from dataclasses import dataclass

import torch
from torch import Tensor

# At reduced precision a CPU's matrix library compiles a kernel for each new shape, which takes as long as
# several products. Rounding the rows up to a multiple of this lets shapes recur.
ROW_STEP = 64


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    def put(self, weight: Tensor) -> Tensor:
        return weight.detach().to(self.device, self.dtype).contiguous()


def as_operand(states: Tensor, dtype: torch.dtype) -> Tensor:
    """[tokens, width] in `dtype`, perhaps with rows of zeros added: cut the product to `tokens` rows."""
    spare = -len(states) % ROW_STEP
    if dtype == torch.float32 or not spare or not states.is_cpu:
        return states.to(dtype)
    operand = states.new_empty(len(states) + spare, states.shape[1], dtype=dtype)
    operand[: len(states)], operand[len(states) :] = states, 0
    return operand
