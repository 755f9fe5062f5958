"""The recent steps of a training run, and whether the last is alarming."""

import math
from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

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
MIN_STEPS = 15
# Near convergence values swing by orders of magnitude. Far below those at the start, that harms nothing.
FLOOR_SHARE = 0.25
# A loss that has been this small may reach exactly zero by rounding.
ROUNDS_TO_ZERO = 1e-3
# A scale exists to enlarge gradients. If they overflow without it, fp16 cannot hold them.
MIN_LOSS_SCALE = 1.0
# A scaler with a higher minimum of its own has reached it when this many overflows in a row do not lower it.
STUCK_STEPS = 10
# Beyond these multiples of the usual, a step is worth remembering, though no alarm.
UNSETTLED_GRADIENT = 3.0
UNSETTLED_LOSS = 1.5
# Such a step is replayed to see whose gradient it was, unless a like one lately was. That bounds the cost.
STEPS_BETWEEN_REPLAYS = 200
REPLAY_AGAIN_FACTOR = 1.5


@dataclass(order=True, unsafe_hash=True, slots=True)
class _Place:
    step: int
    rank: int
    row: int  # within the step on that rank, from 1


@dataclass(eq=False, slots=True)
class StepSample(_Place):
    """One sample of one step, and what is known of it. Samples compare and sort by their place alone."""

    line: Any = None
    dataset_row: int | None = None  # its index in a Trainer's dataset
    loss: float | None = None
    # From a replay.
    output_nonfinite: bool | None = None
    grad_nonfinite: bool | None = None
    squared_norm: float | None = None  # of its gradient
    # Where it is listed.
    reason: str = ""
    source: str | None = None
    target: str | None = None
    copies: tuple[int, ...] = ()  # other lines with the same text

    @property
    def name(self) -> str:
        if self.line is not None:
            return f"line {self.line}"
        if self.dataset_row is not None:
            return f"train_dataset[{self.dataset_row}]"
        return f"sample {self.row}" + (f" of rank {self.rank}" if self.rank else "")

    @property
    def identity(self) -> object:
        """What is the same when the sample comes again in another epoch."""
        return self if self.line is None and self.dataset_row is None else (str(self.line), self.dataset_row)


@dataclass(eq=False)
class Step:
    """One optimiser step. All but `samples` is the same on every rank."""

    number: int
    samples: list[StepSample]
    loss: float | None  # None if no loss was watched
    zero_loss: bool
    worse_than_guessing: bool
    gradient: float  # its norm, without the loss scale
    scale: float | None
    usual_loss: float | None = None
    usual_gradient: float | None = None
    applied: bool = True
    cause: str | None = None  # of its incident, if it had one

    @property
    def finite_losses(self) -> list[float]:
        return [each.loss for each in self.samples if each.loss is not None and math.isfinite(each.loss)]

    @property
    def gradient_ratio(self) -> float:
        """The gradient norm as a multiple of the usual one."""
        if not math.isfinite(self.gradient):
            return math.inf
        return self.gradient / self.usual_gradient if self.usual_gradient else 1.0

    @property
    def is_calm(self) -> bool:
        """Whether the loss and the gradient are both near their usual size."""
        return not self.zero_loss and self.gradient_ratio < UNSETTLED_GRADIENT and self.is_usual(self.loss)

    def is_usual(self, loss: float | None) -> bool:
        if loss is None:
            return True
        if self.usual_loss is None:
            return math.isfinite(loss)
        return loss - self.usual_loss <= (UNSETTLED_LOSS - 1) * abs(self.usual_loss)


class _RecentValues:
    """The recent values of the loss or of the gradient norm, against which a spike is judged."""

    def __init__(self) -> None:
        self._values: deque[float] = deque(maxlen=HIGH_STEPS + LAG)
        self._floor = 0.0

    def add(self, value: float | None) -> None:
        if value is not None and math.isfinite(value):
            self._values.append(value)
            if len(self._values) == MIN_STEPS:
                self._floor = FLOOR_SHARE * abs(median(self._values))

    @property
    def usual(self) -> float | None:
        earlier = list(self._values)[-USUAL_STEPS - LAG : -LAG]
        return median(earlier) if earlier else None

    @property
    def nearest_zero(self) -> float:
        return min(map(abs, self._values), default=math.inf)

    def rises_early(self, value: float, factor: float) -> bool:
        """Whether `value` tops the median by `factor`, while it is too early to call a spike."""
        return 0 < len(self._values) < MIN_STEPS + LAG and value > factor * median(self._values)

    def spikes(self, value: float, factor: float) -> bool:
        """Whether `value` tops the recent high level by `factor`, and by more than the run usually swings."""
        earlier = list(self._values)[:-LAG]
        if len(earlier) < MIN_STEPS:
            return False
        high = sorted(earlier)[-HIGH_PLACE]
        if high <= 0 or not value > factor * max(high, self._floor):
            return False
        swings = sorted(max(pair) / min(pair) for pair in pairwise(earlier) if min(pair) > 0) or [1.0]
        return value > high * swings[len(swings) * 9 // 10] ** SWING_POWER


class History:
    """The latest steps, and the rules by which a new one trips the watchdog."""

    def __init__(self, length: int, loss_spike: float, gradient_spike: float) -> None:
        self.steps: deque[Step] = deque(maxlen=length)
        self._loss_spike, self._gradient_spike = loss_spike, gradient_spike
        self._loss, self._gradient = _RecentValues(), _RecentValues()
        self._stuck = 0  # overflows in a row at one scale
        self._last_replay = (-math.inf, 0.0)  # step number and gradient ratio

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

    def deserves_replay(self, step: Step) -> bool:
        """Whether to replay a step that raised no alarm, while the weights are still those that it saw."""
        number, gradient_ratio = self._last_replay
        bar = REPLAY_AGAIN_FACTOR * gradient_ratio if step.number - number < STEPS_BETWEEN_REPLAYS else 0.0
        if not step.applied or step.gradient_ratio < max(UNSETTLED_GRADIENT, bar):
            return False
        self._last_replay = (step.number, step.gradient_ratio)
        return True

    def _trigger(self, step: Step) -> str | None:
        if step.loss is not None and not math.isfinite(step.loss):
            return "nonfinite_loss"
        if step.zero_loss and self._loss.nearest_zero > ROUNDS_TO_ZERO:
            return "zero_loss"
        if not math.isfinite(step.gradient):
            if step.scale is None:
                return "nonfinite_gradient"
            return "loss_scale" if step.scale <= MIN_LOSS_SCALE or self._stuck >= STUCK_STEPS else None
        if step.loss is not None and (
            self._loss.spikes(step.loss, self._loss_spike)
            or (step.worse_than_guessing and self._loss.rises_early(step.loss, self._loss_spike))
        ):
            return "loss_spike"
        return "gradient_spike" if self._gradient.spikes(step.gradient, self._gradient_spike) else None
