"""The samples with the highest losses of a whole training, for what was usual when each was seen."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from corpusscore.debug.diagnosis.wording import format_number
from corpusscore.debug.watchdog.history import SampleRecord

MAX_KEPT = 1000
# A step's usual loss is the median of the steps this far to either side. With as many before it as after it,
# a loss that falls steeply at the start is usual, and a whole batch of bad pairs is not.
NEIGHBOURS = 10
# The excess over the usual loss is divided by that loss and this. A ratio alone would favour a converged
# model's tiny losses, and a difference alone the widely spread ones of the first steps.
LOSS_OFFSET = 1.0


class HighLoss(NamedTuple):
    """A sample's loss beside the usual one."""

    sample: SampleRecord
    loss: float
    usual: float

    @property
    def height(self) -> float:
        if not math.isfinite(self.loss):
            return math.inf
        return (self.loss - self.usual) / (abs(self.usual) + LOSS_OFFSET)

    @property
    def reason(self) -> str:
        usual = f", where {format_number(self.usual)} was usual" if math.isfinite(self.usual) else ""
        return f"its loss was {format_number(self.loss)}{usual}"


class HighestLosses:
    """Keeps the highest, in bounded memory. A step is judged once the steps after it have come."""

    def __init__(self) -> None:
        self._levels: deque[float] = deque(maxlen=2 * NEIGHBOURS + 1)  # each step's median
        self._waiting: deque[Sequence[SampleRecord]] = deque()  # the latest steps' samples
        self._kept: list[HighLoss] = []
        self._bar = -math.inf

    def add(self, samples: Sequence[SampleRecord], candidates: Sequence[SampleRecord]) -> None:
        """Add a step's samples, of which only the `candidates` have a loss that is their own doing."""
        losses = [each.loss for each in samples if each.loss is not None]
        if not losses:
            return
        finite = [loss for loss in losses if math.isfinite(loss)]
        self._levels.append(median(finite) if finite else math.nan)
        self._waiting.append(candidates)
        after = len(self._waiting) - 1
        if after >= len(self._levels) - len(self._waiting):  # as many as before it
            self._kept += self._judged(self._waiting.popleft(), self._levels)
        if len(self._kept) > 2 * MAX_KEPT:
            self._kept = highest_first(self._kept, MAX_KEPT)
            self._bar = self._kept[-1].height if len(self._kept) == MAX_KEPT else -math.inf

    def top(self, count: int) -> list[HighLoss]:
        """The highest so far. The latest steps are judged by the neighbours that they have."""
        levels, found = list(self._levels), list(self._kept)
        for place, samples in enumerate(self._waiting, len(levels) - len(self._waiting)):
            found += self._judged(samples, levels[max(place - NEIGHBOURS, 0) :])
        return highest_first(found, count)

    def _judged(self, samples: Sequence[SampleRecord], levels: Iterable[float]) -> list[HighLoss]:
        usual = median([level for level in levels if math.isfinite(level)] or [math.nan])
        measured = (HighLoss(each, each.loss, usual) for each in samples if each.loss is not None)
        return [each for each in measured if each.height > self._bar]


def highest_first(losses: Iterable[HighLoss], count: int) -> list[HighLoss]:
    """The `count` highest. A sample that came in several epochs is there once, at its highest."""
    unique: dict[object, HighLoss] = {}
    for each in sorted(losses, key=lambda each: -each.height):
        unique.setdefault(each.sample.identity, each)
    return list(unique.values())[:count]
