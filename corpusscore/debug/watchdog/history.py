"""The recent steps of a training run: whether the last is alarming, and which samples may be to blame."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, takewhile
from statistics import median
from typing import Any, NamedTuple, Self

from torch import Tensor

from corpusscore.debug.diagnosis.wording import format_number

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

# A few samples own a step's gradient when each has this multiple of the others' median squared norm,
DOMINANT_FACTOR = 10.0
# and together they have this share of the whole.
DOMINANT_SHARE = 0.5
# Unsettled steps are one run until this many calm ones interrupt it: a damaged model can meet an easy batch.
CALM_GAP = 3
# A gradient of this multiple of the usual can do the damage alone, so a larger one after it is an effect.
DAMAGING_GRADIENT = 10.0
# A loss stands out at this many robust standard deviations above its step's median.
OUTLYING_DEVIATIONS = 3.0
MAD_TO_DEVIATION = 1.4826
# Suspicion by loss alone halves with each of this many steps since.
HALF_LIFE = 20
# Beyond those that are blamed outright, this many are listed. Few enough to read, and to drop at no cost.
MAX_LESSER_SUSPECTS = 10


class SampleRecord(NamedTuple):
    """One sample of one step. `line` is None for a batch that came without lines."""

    step: int
    rank: int
    row: int  # its place in the step on that rank, from 1
    line: Any
    loss: float | None
    squared_norm: float | None  # its squared gradient norm, where the step was replayed
    dataset_row: int | None  # its index in a Trainer's dataset

    @property
    def name(self) -> str:
        if self.line is not None:
            return f"line {self.line}"
        if self.dataset_row is not None:
            return f"train_dataset[{self.dataset_row}]"
        return f"sample {self.row}" + (f" of rank {self.rank}" if self.rank else "")

    @property
    def identity(self) -> object:
        """What is the same when the sample comes again."""
        known = self.line is not None or self.dataset_row is not None
        return (str(self.line), self.dataset_row) if known else (self.step, self.rank, self.row)


@dataclass
class MicroBatch:
    """The lines and the losses of one call's samples.

    Left on the device until the step is checked, so that nothing waits for it before then.
    """

    size: int
    lines: Any
    losses: Tensor | None
    squared_norms: list[float] | None = None
    dataset_rows: list[int] | None = None
    labelled: Tensor | None = None  # bool [samples]: whether any label counts, where that is known

    def to_host(self) -> None:
        """Bring the tensors over from the device."""
        for name in ("lines", "losses", "labelled"):
            if isinstance(values := getattr(self, name), Tensor):
                setattr(self, name, values.cpu())

    @property
    def unlabelled(self) -> list[int]:
        """The rows, from 0, of the samples whose labels are all masked."""
        return [] if self.labelled is None else (~self.labelled).nonzero().flatten().tolist()

    @property
    def has_labels(self) -> bool:
        return len(self.unlabelled) < self.size

    def columns(self) -> list[list]:
        given = (self.lines, self.losses, self.squared_norms, self.dataset_rows)
        columns = [[None] * self.size if column is None else _plain(column) for column in given]
        for row in self.unlabelled:
            columns[1][row] = None  # the mean of nothing
        return columns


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
    worse_than_guessing: bool = False
    usual_loss: float | None = None
    usual_gradient: float | None = None
    applied: bool = True
    cause: str | None = None  # of its incident, if it had one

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

    def unlabelled(self, rank: int) -> list[SampleRecord]:
        """The samples whose labels are all masked."""
        starts = accumulate((batch.size for batch in self.batches), initial=0)
        rows = [
            start + row
            for start, batch in zip(starts, self.batches, strict=False)
            for row in batch.unlabelled
        ]
        samples = self.samples(rank) if rows else []
        return [samples[row] for row in rows]

    def samples(self, rank: int) -> list[SampleRecord]:
        rows = [row for batch in self.batches for row in zip(*batch.columns(), strict=True)]
        return [SampleRecord(self.number, rank, place, *row) for place, row in enumerate(rows, 1)]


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


@dataclass(frozen=True)
class Suspect:
    """A sample that may have caused an incident, or that the user asked about, and what is known of it."""

    line: Any
    step: int
    rank: int
    row: int
    loss: float | None
    reason: str
    dataset_row: int | None = None
    source: str | None = None
    target: str | None = None
    copies: tuple[int, ...] = ()  # other lines with the same text

    @classmethod
    def of(cls, sample: SampleRecord, reason: str) -> Self:
        return cls(sample.line, sample.step, sample.rank, sample.row, sample.loss, reason, sample.dataset_row)

    @property
    def name(self) -> str:
        return record_of(self).name


def record_of(suspect: Suspect) -> SampleRecord:
    place = (suspect.step, suspect.rank, suspect.row)
    return SampleRecord(*place, suspect.line, suspect.loss, None, suspect.dataset_row)


class Timeline:
    """The steps of the history with the samples of every rank. The last step is the one that tripped."""

    def __init__(self, steps: Sequence[Step], samples: Iterable[SampleRecord]) -> None:
        self.steps, self.last = steps, steps[-1]
        self.samples: dict[int, list[SampleRecord]] = defaultdict(list)
        for sample in samples:
            self.samples[sample.step].append(sample)

    def unsettled_steps(self) -> list[Step]:
        """The unsettled steps that changed the weights and led up to the last one, in order."""
        found, calm = [], 0
        for step in reversed(self.steps[:-1]):
            if step.applied:
                calm = calm + 1 if step.is_calm else 0
                if calm == CALM_GAP:
                    break
                if not step.is_calm:
                    found.append(step)
        return found[::-1]

    def onset(self) -> list[Step]:
        """The first of the unsettled steps, while the model was still sound for most samples."""
        return list(takewhile(self._mostly_sound, self.unsettled_steps()))

    def earlier_culprits(self) -> list[Suspect]:
        """The culprits of the first damaging gradient of the onset, or else of its largest."""
        onset = self.onset()
        # A modest gradient is to blame only if the model went wrong straight after it.
        able = [
            step for step in onset if step.gradient_ratio >= DAMAGING_GRADIENT or step in onset[-CALM_GAP:]
        ]
        if owned := [(step, owners) for step in able if (owners := self.culprits(step))]:
            return max(owned, key=lambda pair: min(pair[0].gradient_ratio, DAMAGING_GRADIENT))[1]
        # Without a replay, a few losses that lifted a whole step's mean are the next best evidence.
        unseen = [
            step for step in onset[:1] if not self._squared_norms(step) and not step.is_usual(step.loss)
        ]
        return self.outliers(unseen)

    def culprits(self, step: Step) -> list[Suspect]:
        """The owners of a gradient that came out of the blue, and would have been ordinary without them.

        When training grows unstable by itself some sample always has the largest gradient, and is innocent.
        """
        owners, squared_norms = self.gradient_owners(step), self._squared_norms(step)
        if not owners or squared_norms[0] == math.inf:
            return owners
        before = [each.gradient_ratio for each in self.steps if each.applied and each.number < step.number]
        sudden = step.gradient_ratio >= UNSETTLED_GRADIENT * median(before[-CALM_GAP:] or [1.0])
        rest = step.gradient_ratio * math.sqrt(sum(squared_norms[len(owners) :]) / sum(squared_norms))
        ordinary = rest < max(UNSETTLED_GRADIENT, step.gradient_ratio / DAMAGING_GRADIENT)
        return owners if sudden and ordinary else []

    def _squared_norms(self, step: Step) -> list[float]:
        squares = (sample.squared_norm for sample in self.samples[step.number])
        return sorted((square for square in squares if square is not None), reverse=True)

    def _mostly_sound(self, step: Step) -> bool:
        losses = self._losses(step)
        return not losses or step.is_usual(median(losses))

    def gradient_owners(self, step: Step) -> list[Suspect]:
        """The few samples that made most of a step's gradient, if a few did."""
        measured = [
            (each.squared_norm, each) for each in self.samples[step.number] if each.squared_norm is not None
        ]
        measured.sort(key=lambda pair: -pair[0])
        total = sum(square for square, _ in measured)
        if total == math.inf:
            owners = [sample for square, sample in measured if square == math.inf]
            few = len(owners) <= max(len(measured) // 2, 1)
            return [Suspect.of(sample, "its gradient was non-finite") for sample in owners if few]
        others = median([square for square, _ in measured[1:]] or [0.0])
        owned = [pair for pair in measured if pair[0] > DOMINANT_FACTOR * others and pair[0] > total / 20]
        if sum(square for square, _ in owned) < DOMINANT_SHARE * total:
            return []
        size = f"a gradient {format_number(step.gradient_ratio)} times the usual size"
        return [Suspect.of(sample, f"it made {square / total:.0%} of {size}") for square, sample in owned]

    def lesser_suspects(self) -> list[Suspect]:
        """Owners of large gradients, then outlying losses, from the steps before the model went wrong."""
        end = (self.onset() or self.unsettled_steps()[:1] or [self.last])[-1].number
        sound = [step for step in self.steps if step.number <= end and (step.applied or step is self.last)]
        large = sorted((step for step in sound if not step.is_calm), key=lambda step: -step.gradient_ratio)
        return [owner for step in large for owner in self.gradient_owners(step)] + self.outliers(sound)

    def outliers(self, steps: Sequence[Step]) -> list[Suspect]:
        """The samples whose loss stood out from their step's, by that step's gradient and nearness."""
        middles = {step.number: median(losses) for step in self.steps if (losses := self._losses(step))}
        spread = [abs(loss - middles[step.number]) for step in self.steps for loss in self._losses(step)]
        deviation = MAD_TO_DEVIATION * median(spread or [0.0])
        weighed = []
        for step in steps:
            if step.number not in middles or not deviation:
                continue
            middle = middles[step.number]
            weight = max(step.gradient_ratio, 1.0) * 0.5 ** ((self.last.number - step.number) / HALF_LIFE)
            bar = middle + max(OUTLYING_DEVIATIONS * deviation, (UNSETTLED_LOSS - 1) * abs(middle))
            for sample in self.samples[step.number]:
                if sample.loss is not None and sample.loss > bar:
                    own, usual = format_number(sample.loss), format_number(middle)
                    reason = f"its loss was {own}, and the step's median {usual}"
                    weighed.append((weight * (sample.loss - middle), Suspect.of(sample, reason)))
        return [suspect for _, suspect in sorted(weighed, key=lambda pair: -pair[0])]

    def _losses(self, step: Step) -> list[float]:
        losses = (sample.loss for sample in self.samples[step.number])
        return [loss for loss in losses if loss is not None and math.isfinite(loss)]


def shortlist(blamed: Sequence[Suspect], lesser: Sequence[Suspect]) -> list[Suspect]:
    """All that are blamed and the first of the rest, each line once."""
    unique: dict[object, Suspect] = {}
    for suspect in (*blamed, *lesser):
        key = record_of(suspect).identity if suspect.line is None else str(suspect.line)
        unique.setdefault(key, suspect)
    return list(unique.values())[: len(blamed) + MAX_LESSER_SUSPECTS]
