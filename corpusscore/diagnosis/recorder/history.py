"""The recent steps, and the rules that tell an alarming one from them."""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from torch import Tensor

# A step is compared with those at least this far back, or a divergence would raise its own bar as it grew.
LAG = 5
# The usual value is the median of this many steps, since it drifts as the model learns.
USUAL_STEPS = 50
# The high level is the third highest of this many, so that an earlier spike does not hide the next.
HIGH_STEPS = 100
HIGH_PLACE = 3
# With small batches values are heavy-tailed. A spike must then also top the high level by the ratio between
# neighbouring steps (its ninth decile) to this power: 3.5 standard deviations, were they log-normal.
SWING_POWER = 1.5
# Fewer steps than this do not show how much a run varies, and no spike is called.
LEAST_STEPS = 15
# Near convergence values swing by orders of magnitude. Far below those at the start, that harms nothing.
FLOOR_SHARE = 0.25
# A loss that has been this small may reach exactly zero by rounding.
ROUNDS_TO_ZERO = 1e-3
# A scale exists to enlarge gradients. If they overflow without it, fp16 cannot hold them.
LOWEST_SCALE = 1.0
# A scaler with a higher minimum of its own has reached it when this many overflows in a row do not lower it.
STUCK_STEPS = 10
# Beyond these multiples of the usual, a step is worth remembering, though no alarm.
UNSETTLED_GRADIENT = 3.0
UNSETTLED_LOSS = 1.5
# Such a step is replayed to see whose gradient it was, unless a like one lately was. That bounds the cost.
STEPS_BETWEEN_LOOKS = 200
LOOK_AGAIN_FACTOR = 1.5


class Sample(NamedTuple):
    """One sample of one step. `line` is None for a batch that came without lines."""

    step: int
    rank: int
    row: int  # its place in the step on that rank, from 1
    line: Any
    loss: float | None
    energy: float | None  # its squared gradient norm, where the step was replayed

    @property
    def name(self) -> str:
        if self.line is not None:
            return f"line {self.line}"
        return f"sample {self.row}" + (f" of rank {self.rank}" if self.rank else "")


@dataclass
class MicroBatch:
    """Left on the device until an incident, so that a healthy step waits for nothing."""

    size: int
    lines: Any
    losses: Tensor | None
    energies: list[float] | None = None

    def columns(self) -> list[list]:
        given = (self.lines, self.losses, self.energies)
        return [[None] * self.size if column is None else _plain(column) for column in given]


def _plain(column: Any) -> list:
    values = column.tolist() if hasattr(column, "tolist") else column
    return [value.item() if hasattr(value, "item") else value for value in values]


@dataclass(eq=False)
class Step:
    """One optimiser step. All but `batches` is the same on every rank."""

    number: int
    loss: float | None  # None if no loss was watched
    zero_loss: bool
    gradient: float  # its norm, without the loss scale
    scale: float | None
    batches: list[MicroBatch] = field(default_factory=list)
    usual_loss: float | None = None
    usual_gradient: float | None = None
    applied: bool = True
    cause: str | None = None  # of its incident, if it had one

    @property
    def surprise(self) -> float:
        """The gradient norm as a multiple of the usual one."""
        if not math.isfinite(self.gradient):
            return math.inf
        return self.gradient / self.usual_gradient if self.usual_gradient else 1.0

    @property
    def is_calm(self) -> bool:
        return not self.zero_loss and self.surprise < UNSETTLED_GRADIENT and self.is_usual(self.loss)

    def is_usual(self, loss: float | None) -> bool:
        if loss is None:
            return True
        if self.usual_loss is None:
            return math.isfinite(loss)
        return loss - self.usual_loss <= (UNSETTLED_LOSS - 1) * abs(self.usual_loss)

    def samples(self, rank: int) -> list[Sample]:
        rows = [row for batch in self.batches for row in zip(*batch.columns(), strict=True)]
        return [Sample(self.number, rank, place, *row) for place, row in enumerate(rows, 1)]


class Level:
    """What a quantity has lately been."""

    def __init__(self) -> None:
        self._values: deque[float] = deque(maxlen=HIGH_STEPS + LAG)
        self._floor = 0.0

    def add(self, value: float | None) -> None:
        if value is not None and math.isfinite(value):
            self._values.append(value)
            if len(self._values) == LEAST_STEPS:
                self._floor = FLOOR_SHARE * abs(median(self._values))

    @property
    def usual(self) -> float | None:
        earlier = list(self._values)[-USUAL_STEPS - LAG : -LAG]
        return median(earlier) if earlier else None

    @property
    def nearest_zero(self) -> float:
        return min(map(abs, self._values), default=math.inf)

    def spikes(self, value: float, factor: float) -> bool:
        earlier = list(self._values)[:-LAG]
        if len(earlier) < LEAST_STEPS:
            return False
        high = sorted(earlier)[-HIGH_PLACE]
        if high <= 0 or not value > factor * max(high, self._floor):
            return False
        swings = sorted(max(pair) / min(pair) for pair in pairwise(earlier) if min(pair) > 0) or [1.0]
        return value > high * swings[len(swings) * 9 // 10] ** SWING_POWER


class History:
    def __init__(self, length: int, loss_spike: float, gradient_spike: float) -> None:
        self.steps: deque[Step] = deque(maxlen=length)
        self._loss_spike, self._gradient_spike = loss_spike, gradient_spike
        self._loss, self._gradient = Level(), Level()
        self._stuck = 0  # overflows in a row at one scale
        self._last_look = (-math.inf, 0.0)  # step number and surprise

    def add(self, step: Step) -> str | None:
        """Record a step. Returns the trigger, if it is alarming."""
        step.usual_loss, step.usual_gradient = self._loss.usual, self._gradient.usual
        step.applied = step.scale is None or math.isfinite(step.gradient)
        same_scale = bool(self.steps) and self.steps[-1].scale == step.scale
        self._stuck = self._stuck + 1 if same_scale and not step.applied else 0
        trigger = self._trigger(step)
        self.steps.append(step)
        if trigger != "zero_loss":
            self._loss.add(step.loss)
            self._gradient.add(step.gradient)
        return trigger

    def deserves_look(self, step: Step) -> bool:
        """Whether to replay a step that raised no alarm, while the weights are still those that it saw."""
        number, surprise = self._last_look
        bar = LOOK_AGAIN_FACTOR * surprise if step.number - number < STEPS_BETWEEN_LOOKS else 0.0
        if not step.applied or step.surprise < max(UNSETTLED_GRADIENT, bar):
            return False
        self._last_look = (step.number, step.surprise)
        return True

    def _trigger(self, step: Step) -> str | None:
        if step.loss is not None and not math.isfinite(step.loss):
            return "nonfinite_loss"
        if step.zero_loss and self._loss.nearest_zero > ROUNDS_TO_ZERO:
            return "zero_loss"
        if not math.isfinite(step.gradient):
            if step.scale is None:
                return "nonfinite_gradient"
            return "loss_scale" if step.scale <= LOWEST_SCALE or self._stuck >= STUCK_STEPS else None
        if step.loss is not None and self._loss.spikes(step.loss, self._loss_spike):
            return "loss_spike"
        return "gradient_spike" if self._gradient.spikes(step.gradient, self._gradient_spike) else None
