"""What each rank finds out when the watchdog trips, as plain data that can be sent to the first rank."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from torch import nn

from corpusscore.diagnosis.recorder.calls import Call
from corpusscore.diagnosis.recorder.history import UNSETTLED_LOSS, History, Sample, Step
from corpusscore.diagnosis.recorder.layout import Layout
from corpusscore.diagnosis.recorder.replay import Replay, loss_now, replay
from corpusscore.diagnosis.tracing import PRECISION_OF_DTYPE, nonfinite_weights

logger = logging.getLogger("corpusscore")

# A loss must also rise by this much to show damage. Below it, a ratio is noise in a model that has converged.
LEAST_RISE = 0.2


@dataclass(frozen=True)
class Replayed:
    """One micro-batch of the step that tripped. `fp32` is `own` again if that was the precision."""

    samples: list[Sample]
    own: Replay
    fp32: Replay

    def named(self, rows: set[int]) -> list[Sample]:
        return [self.samples[row] for row in sorted(rows)]


@dataclass(frozen=True)
class Control:
    """The latest calm batch, tried again on the present weights. It tells a bad batch from bad weights."""

    step: int
    then: float
    now: float

    @property
    def shows_damage(self) -> bool:
        return not self.now - self.then <= max((UNSETTLED_LOSS - 1) * abs(self.then), LEAST_RISE)


@dataclass
class Evidence:
    samples: list[Sample] = field(default_factory=list)  # of every step in the history
    replays: list[Replayed] = field(default_factory=list)
    control: Control | None = None
    bad_weights: list[str] = field(default_factory=list)
    weights_precision: str = "fp32"  # of the first bad weight
    failures: list[str] = field(default_factory=list)  # of the watchdog's own


class Failures:
    """Turns the watchdog's own failures into log messages, one for each kind."""

    def __init__(self) -> None:
        self._told: set[str] = set()

    @contextmanager
    def survived(self, task: str, notes: list[str] | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            message = f"The watchdog could not {task} ({type(error).__name__}: {error})."
            if notes is not None:
                notes.append(message)
            else:
                self.tell(task, message)

    def tell(self, kind: str, message: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            logger.warning("%s", message)


@dataclass(frozen=True)
class Examiner:
    model: nn.Module
    layout: Layout
    failures: Failures

    def look(self, step: Step, calls: list[Call]) -> dict[int, Replay]:
        """Replay a step's micro-batches, and note each sample's gradient in the step."""
        replays = {}
        for index, (call, batch) in enumerate(zip(calls, step.batches, strict=True)):
            if call.holds_its_batch or call is calls[-1]:
                replays[index] = replay(self.model, call, self.layout, step.scale or 1.0)
                batch.energies = replays[index].energies
        return replays

    def collect(
        self, history: History, calls: list[Call], calm: tuple[int, Call] | None, rank: int
    ) -> Evidence:
        """Each part may fail by itself, and the others still stand."""
        evidence, step = Evidence(), history.steps[-1]
        with self.failures.survived("replay the step", evidence.failures):
            evidence.replays = self._replay_twice(step, calls, rank)
        with self.failures.survived("read its record of the samples", evidence.failures):
            evidence.samples = [sample for earlier in history.steps for sample in earlier.samples(rank)]
        with self.failures.survived("examine the weights", evidence.failures):
            evidence.bad_weights = nonfinite_weights(self.model)
            if evidence.bad_weights:
                dtype = self.model.get_parameter(evidence.bad_weights[0]).dtype
                evidence.weights_precision = PRECISION_OF_DTYPE.get(dtype, "fp32")
            elif calm is not None and calm[1].loss is not None:
                then = float(calm[1].loss.float().mean())
                evidence.control = Control(calm[0], then, loss_now(self.model, calm[1]))
        return evidence

    def _replay_twice(self, step: Step, calls: list[Call], rank: int) -> list[Replayed]:
        """Every micro-batch, failed or not: a loss function may itself talk to the other ranks."""
        replays = self.look(step, calls)
        samples, found = step.samples(rank), []
        for index, own in replays.items():
            fp32 = own
            if own.precision != "fp32":
                fp32 = replay(self.model, calls[index], self.layout, step.scale or 1.0, fp32=True)
            start = sum(batch.size for batch in step.batches[:index])
            found.append(Replayed(samples[start : start + calls[index].samples], own, fp32))
        return found
