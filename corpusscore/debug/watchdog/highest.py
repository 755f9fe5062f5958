"""The samples with the highest losses of a whole training, for what was usual when each was seen."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import median

from corpusscore.debug.watchdog.history import Step, StepSample
from corpusscore.debug.wording import distinct, format_number

MAX_KEPT = 1000
# A step's usual loss is the median of the steps this far to either side. With as many before it as after it,
# a loss that falls steeply at the start is usual, and a whole batch of bad pairs is not.
NEIGHBOURS = 10
# The excess over the usual loss is divided by that loss and this. A ratio alone would favour a converged
# model's tiny losses, and a difference alone the widely spread ones of the first steps.
LOSS_OFFSET = 1.0

# A sample, after the excess of its loss.
HighLoss = tuple[float, StepSample]


class HighestLosses:
    """The highest losses, in bounded memory. A step is judged once the steps after it have come."""

    def __init__(self) -> None:
        self._levels: deque[float] = deque(maxlen=2 * NEIGHBOURS + 1)  # each step's median
        self._waiting: deque[list[StepSample]] = deque()  # the latest steps' samples
        self._kept: list[HighLoss] = []
        self._bar = -math.inf

    def add(self, step: Step, candidates: list[StepSample]) -> None:
        """Add a step, of whose samples only the `candidates` have a loss that is their own doing."""
        if all(each.loss is None for each in step.samples):
            return
        self._levels.append(median(step.finite_losses or [math.nan]))
        self._waiting.append(candidates)
        after = len(self._waiting) - 1
        if after >= len(self._levels) - len(self._waiting):  # as many as before it
            self._kept += self._judged(self._waiting.popleft(), self._levels)
        if len(self._kept) > 2 * MAX_KEPT:
            self._kept = highest_first(self._kept, MAX_KEPT)
            self._bar = self._kept[-1][0] if len(self._kept) == MAX_KEPT else -math.inf

    def top(self, count: int) -> list[HighLoss]:
        """The highest so far. The latest steps are judged by the neighbours that they have."""
        levels, found = list(self._levels), list(self._kept)
        for place, samples in enumerate(self._waiting, len(levels) - len(self._waiting)):
            found += self._judged(samples, levels[max(place - NEIGHBOURS, 0) :])
        return highest_first(found, count)

    def _judged(self, samples: list[StepSample], levels: Iterable[float]) -> Iterator[HighLoss]:
        usual = median([level for level in levels if math.isfinite(level)] or [math.nan])
        for sample in samples:
            if (loss := sample.loss) is not None:
                excess = (loss - usual) / (abs(usual) + LOSS_OFFSET) if math.isfinite(loss) else math.inf
                if excess > self._bar:
                    beside = f", where {format_number(usual)} was usual" if math.isfinite(usual) else ""
                    yield excess, replace(sample, reason=f"its loss was {format_number(loss)}{beside}")


def highest_first(losses: Iterable[HighLoss], count: int) -> list[HighLoss]:
    """The `count` highest. A sample that came in several epochs is there once, at its highest."""
    return distinct(sorted(losses, key=lambda each: -each[0]), lambda each: each[1].identity)[:count]
