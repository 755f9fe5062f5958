"""The replay of an alarming step on one rank, with results as plain data to send to the first rank."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from corpusscore.debug.diagnosis.tracing import nonfinite_weights
from corpusscore.debug.watchdog.calls import Call, run_isolated
from corpusscore.debug.watchdog.highest import HighLoss
from corpusscore.debug.watchdog.history import UNSETTLED_LOSS, History, SampleRecord, Step
from corpusscore.debug.watchdog.samples import (
    BatchAxis,
    SampleTrace,
    Token,
    graph_nodes,
    labelled_samples,
    loss_of,
    rows_of,
    sample_losses,
)

logger = logging.getLogger("corpusscore")

# A loss must also rise by this much to show damage. Below it, a ratio is noise in a model that has converged.
MIN_RISE = 0.2
# An embedding with more than this share of its rows non-finite is damaged as a whole.
MAX_POISONED_SHARE = 0.1


@dataclass(frozen=True)
class Replay:
    """What one micro-batch did when it was run again at one precision. Sets hold its rows, from 0."""

    precision: str
    stage: str | None  # where values first went bad: "forward", "loss", "backward", or None if nowhere
    module: str | None
    only_padding: bool
    bad_outputs: set[int]
    bad_gradients: set[int]
    at_fault: set[int]
    empty: set[int]
    unlabelled: set[int]  # whose labels are all masked
    first_bad_outputs: set[int]
    squared_norms: list[float] | None
    peaks: dict[str, float]
    untrained: dict[Token, set[int]]


@dataclass(frozen=True)
class ReplayedBatch:
    """One micro-batch of the step that tripped, replayed at its own precision and in fp32.

    `fp32` is `own` again if that was the precision.
    """

    samples: list[SampleRecord]
    own: Replay
    fp32: Replay

    def named(self, rows: set[int]) -> list[SampleRecord]:
        return [self.samples[row] for row in sorted(rows)]


@dataclass(frozen=True)
class CalmBatch:
    """A micro-batch of the latest calm step, with the mean of its samples' losses."""

    step: int
    call: Call
    loss: float


@dataclass(frozen=True)
class ControlBatch:
    """The latest calm batch, tried again on the present weights. It tells a bad batch from bad weights."""

    step: int
    then: float
    now: float

    @property
    def shows_damage(self) -> bool:
        return not self.now - self.then <= max((UNSETTLED_LOSS - 1) * abs(self.then), MIN_RISE)


@dataclass(frozen=True)
class PoisonedRows:
    """A few non-finite rows of an embedding, in a model whose other weights are all finite."""

    modules: list[str]  # several may share it
    tokens: list[Token]
    is_output_layer: bool  # whether that shares them


@dataclass
class RankReport:
    """Everything that one rank found out about an alarming step."""

    samples: list[SampleRecord] = field(default_factory=list)  # of every step in the history
    replays: list[ReplayedBatch] = field(default_factory=list)
    control: ControlBatch | None = None
    bad_weights: list[str] = field(default_factory=list)
    trains_fp16: bool = False
    poisoned: PoisonedRows | None = None  # in place of `bad_weights`
    highest: list[HighLoss] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # of the watchdog's own


class FailureLog:
    """The watchdog's own failures, logged once for each kind and never raised."""

    def __init__(self) -> None:
        self._warned: set[str] = set()

    @contextmanager
    def catching(self, task: str, notes: list[str] | None = None) -> Iterator[None]:
        """Catch any failure of `task`. It goes into `notes` if they are given, and otherwise to the log."""
        try:
            yield
        except Exception as error:
            message = f"The watchdog could not {task} ({type(error).__name__}: {error})."
            if notes is not None:
                notes.append(message)
            else:
                self.warn_once(task, message)

    def has_warned(self, kind: str) -> bool:
        return kind in self._warned

    def warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            logger.warning("%s", message)


@dataclass(frozen=True)
class Replayer:
    """Replays steps on the model of this rank."""

    model: nn.Module
    batch_axis: BatchAxis
    failures: FailureLog

    def replay_step(self, step: Step, calls: list[Call]) -> dict[int, Replay]:
        """Replay a step's micro-batches, and note each sample's gradient in the step."""
        replays = {}
        for index, (call, batch) in enumerate(zip(calls, step.batches, strict=True)):
            if call.holds_its_batch or call is calls[-1]:
                replays[index] = replay(self.model, call, self.batch_axis, step.scale or 1.0)
                batch.squared_norms = replays[index].squared_norms
        return replays

    def collect(self, history: History, calls: list[Call], calm: CalmBatch | None, rank: int) -> RankReport:
        """This rank's report on the last step. Each part may fail by itself, and the others still stand."""
        report, step = RankReport(), history.steps[-1]
        with self.failures.catching("replay the step", report.failures):
            report.replays = self._replay_twice(step, calls, rank)
        with self.failures.catching("read its record of the samples", report.failures):
            report.samples = [sample for earlier in history.steps for sample in earlier.samples(rank)]
        with self.failures.catching("examine the weights", report.failures):
            bad_weights = nonfinite_weights(self.model)
            report.poisoned = _poisoned_rows(self.model, bad_weights)
            report.bad_weights = [] if report.poisoned else bad_weights
            report.trains_fp16 = trains_fp16(self.model)
            if calm is not None and not report.bad_weights:
                report.control = _control(self.model, calm)
        return report

    def _replay_twice(self, step: Step, calls: list[Call], rank: int) -> list[ReplayedBatch]:
        """Every micro-batch, failed or not: a loss function may itself talk to the other ranks."""
        replays = self.replay_step(step, calls)
        samples, found = step.samples(rank), []
        for index, own in replays.items():
            fp32 = own
            if own.precision != "fp32":
                fp32 = replay(self.model, calls[index], self.batch_axis, step.scale or 1.0, fp32=True)
            start = sum(batch.size for batch in step.batches[:index])
            found.append(ReplayedBatch(samples[start : start + calls[index].samples], own, fp32))
        return found


def replay(
    model: nn.Module, call: Call, batch_axis: BatchAxis, scale: float, *, fp32: bool = False
) -> Replay:
    """Run a call again under a trace, forward and backward.

    The gradient that starts the backward pass is the user's own, loss scale and all.
    """
    trace = SampleTrace(call, batch_axis, scale)
    labelled = labelled_samples(call, batch_axis)
    unlabelled = set() if labelled is None else rows_of(~labelled)

    def both_passes(repeat: Callable[[], Any]) -> tuple[str | None, str | None]:
        trace.read_padding((call.args, call.kwargs))
        with trace.following(model):
            result = repeat()
        loss, (losses, labelled) = loss_of(result), sample_losses(call, result, batch_axis)
        bad_weight = _backward(model, loss, call.upstream)
        masked = set() if labelled is None else rows_of(~labelled)
        unlabelled.update(masked)
        bad_losses = set() if losses is None else rows_of(~losses.isfinite()) - masked
        bad_loss = not loss.isfinite().all() or (bool(bad_losses) and not loss.any())
        if bad_loss:
            trace.bad_outputs |= masked if len(masked) == call.samples else bad_losses
        if trace.first_bad:
            return "forward", trace.first_bad
        if bad_loss:
            return "loss", None
        return ("backward", trace.first_bad_gradient or bad_weight) if bad_weight else (None, None)

    stage, module = run_isolated(model, call, fp32, both_passes)
    squared_norms = None if trace.squared_norms is None else trace.squared_norms.tolist()
    if squared_norms is not None and stage is not None:
        squared_norms = [
            math.inf if row in trace.bad_gradients else each for row, each in enumerate(squared_norms)
        ]
    precision = "fp32" if fp32 else trace.precision
    at_fault = trace.bad_outputs or trace.bad_gradients
    # A batch norm spreads one sample's NaN to all, and so does attention in a padding-free batch.
    if len(at_fault) == call.samples or call.lengths is not None:
        at_fault = trace.first_bad_outputs or at_fault
    rows = (
        trace.bad_outputs,
        trace.bad_gradients,
        at_fault,
        trace.empty,
        unlabelled,
        trace.first_bad_outputs,
    )
    return Replay(
        precision, stage, module, trace.only_padding, *rows, squared_norms, trace.peaks, trace.untrained
    )


def trains_fp16(model: nn.Module) -> bool:
    """Whether any weight that is trained is held in fp16."""
    return any(weight.requires_grad and weight.dtype == torch.float16 for weight in model.parameters())


def _control(model: nn.Module, calm: CalmBatch) -> ControlBatch:
    """An earlier call's loss under the present weights, in fp32."""

    @torch.no_grad()
    def forward(repeat: Callable[[], Any]) -> float:
        return float(loss_of(repeat()).mean())

    assert calm.call.loss is not None
    # The function may have divided its loss by the tokens of a whole step, which would hide any rise.
    returned = float(calm.call.loss.float().mean())
    factor = calm.loss / returned if returned else 1.0
    return ControlBatch(calm.step, calm.loss, factor * run_isolated(model, calm.call, True, forward))


def _poisoned_rows(model: nn.Module, bad_weights: list[str]) -> PoisonedRows | None:
    if len(bad_weights) != 1:
        return None
    weight = model.get_parameter(bad_weights[0])
    owners = {name: each for name, each in model.named_modules() if getattr(each, "weight", None) is weight}
    embeddings = [name for name, each in owners.items() if isinstance(each, nn.Embedding)]
    if not embeddings:
        return None
    rows = sorted(rows_of(~weight.detach().isfinite()))
    if len(rows) > max(MAX_POISONED_SHARE * len(weight), 1):
        return None
    return PoisonedRows(embeddings, [Token(row, len(weight)) for row in rows], len(embeddings) < len(owners))


def _backward(model: nn.Module, loss: Tensor, upstream: Tensor | None) -> str | None:
    """The last weight whose gradient is non-finite, which is the first that the backward pass reached."""
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    if not loss.requires_grad or not weights:
        return None
    upstream = torch.full_like(loss, 1 / loss.numel()) if upstream is None else upstream.to(loss.dtype)
    gradients = _gradients(loss, list(weights.values()), upstream)
    named = zip(reversed(weights), reversed(gradients), strict=True)
    return next((name for name, gradient in named if not total_norm([gradient]).isfinite()), None)


def _gradients(loss: Tensor, stand_ins: list[Tensor], upstream: Tensor) -> Sequence[Tensor | None]:
    """The gradients of the stand-in weights.

    Reentrant checkpointing allows only a whole backward pass, which must not reach a user's tensor.
    """
    nodes = list(graph_nodes(loss.grad_fn))
    reentrant = any(node.name() == "CheckpointFunctionBackward" for node in nodes)
    leaves = {id(node.variable) for node in nodes if hasattr(node, "variable")}
    if reentrant and leaves <= set(map(id, stand_ins)):
        loss.backward(upstream)
        return [stand_in.grad for stand_in in stand_ins]
    return torch.autograd.grad(loss, stand_ins, upstream, allow_unused=True)


def total_norm(gradients: Iterable[Tensor | None]) -> Tensor:
    """The 2-norm of all the gradients, summed in fp32 at least, without waiting for the device."""
    groups: dict[tuple, list[Tensor]] = defaultdict(list)
    for gradient in gradients:
        if gradient is not None:
            dense = gradient.coalesce().values() if gradient.is_sparse else gradient
            groups[dense.device, dense.dtype].append(dense)
    norms = [
        torch.stack(torch._foreach_norm(group, 2, torch.promote_types(dtype, torch.float32)))
        for (_, dtype), group in groups.items()
    ]
    if not norms:
        return torch.zeros(())
    return torch.linalg.vector_norm(torch.cat([part.to(norms[0].device).float() for part in norms]))
