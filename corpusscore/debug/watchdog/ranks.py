"""What the watchdog needs to know of a distributed run: its ranks, and whether DeepSpeed drives it."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from corpusscore.errors import UsageError

Part = TypeVar("Part")
Result = TypeVar("Result")

DEEPSPEED = (
    "the watchdog does not work under DeepSpeed, which keeps the gradients to itself and may take the step "
    "inside backward(), so that a step can be neither judged nor skipped. Look for the fault in a run "
    "without it, on one device or under DistributedDataParallel."
)
# What ZeRO sets on a parameter: at stages 1 and 2, and at stage 3.
_ZERO_MARKS = ("_hp_mapping", "ds_id")


def refuse_deepspeed(model: nn.Module, others: Iterable[object] = ()) -> None:
    """Raise if the model is in DeepSpeed's hands, or if it or one of `others` is a DeepSpeed engine."""
    kinds = {kind.__name__ for each in (*model.modules(), *others) for kind in type(each).__mro__}
    marked = any(hasattr(weight, mark) for weight in model.parameters() for mark in _ZERO_MARKS)
    if marked or "DeepSpeedEngine" in kinds:
        raise UsageError(DEEPSPEED)


class Ranks:
    """The collective calls among the ranks of a distributed run.

    Every rank must make each of these calls, in the same order, whatever has failed on it.
    """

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

    def on_first(self, function: Callable[[list[Part]], Result], own: Part) -> Result:
        """What the first rank makes of every rank's part. The function must not raise."""
        if self.count == 1:
            return function([own])
        parts: Any = [None] * self.count if self.rank == 0 else None
        distributed.gather_object(own, parts, group=self._group, group_dst=0)
        box: Any = [parts and function(parts)]
        distributed.broadcast_object_list(box, group=self._group, group_src=0)
        return box[0]
