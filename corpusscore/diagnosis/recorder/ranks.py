"""Keep the processes of a distributed run in agreement: all trip on the same step, or none does."""

from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel


class Ranks:
    """Every rank must make each of these calls, in the same order, whatever has failed on it."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        wrappers = (module for module in model.modules() if isinstance(module, DistributedDataParallel))
        self._group = next((wrapper.process_group for wrapper in wrappers), None)
        self.rank, self.count, self._device = 0, 1, device
        if distributed.is_available() and distributed.is_initialized():
            self.rank, self.count = distributed.get_rank(self._group), distributed.get_world_size(self._group)

    def summed(self, values: list[float]) -> list[float]:
        if self.count == 1:
            return values
        total = torch.tensor(values, dtype=torch.float64, device=self._device)
        distributed.all_reduce(total, group=self._group)
        return total.tolist()

    def gathered(self, value: Any) -> list[Any]:
        """Every rank's value on the first rank, and nothing on the others."""
        if self.count == 1:
            return [value]
        values = [None] * self.count if self.rank == 0 else None
        distributed.gather_object(value, values, group=self._group, group_dst=0)
        return values or []

    def from_first(self, value: Any) -> Any:
        box = [value]
        if self.count > 1:
            distributed.broadcast_object_list(box, group=self._group, group_src=0)
        return box[0]
