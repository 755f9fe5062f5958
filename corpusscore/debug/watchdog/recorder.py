"""The recording behind the Watchdog: each step's calls, the ranks' agreement on it, and its examination."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from corpusscore.debug.watchdog.calls import Call
from corpusscore.debug.watchdog.causes import KEEP_FP32, WHY_NO_LABELS, Alarm
from corpusscore.debug.watchdog.corpus_text import CorpusText
from corpusscore.debug.watchdog.dataset_rows import DatasetRows
from corpusscore.debug.watchdog.highest import HighestLosses
from corpusscore.debug.watchdog.history import History, MicroBatch, Step, Suspect
from corpusscore.debug.watchdog.incident import (
    Incident,
    bare_incident,
    explain_incident,
    save_incident,
    with_lines,
)
from corpusscore.debug.watchdog.listing import Samples, list_highest
from corpusscore.debug.watchdog.origins import PACKED, Origins
from corpusscore.debug.watchdog.ranks import Ranks, refuse_deepspeed
from corpusscore.debug.watchdog.replay import CalmBatch, FailureLog, Replayer, total_norm, trains_fp16
from corpusscore.debug.watchdog.samples import (
    BatchAxis,
    count_samples,
    loss_of,
    sample_losses,
    sequence_lengths,
)

# Bounds the batches held by a loop that never calls `check`.
MAX_MICRO_BATCHES = 1024
# A fault that lasts is examined this many times, and then at each doubling, so that it fills no disk or log.
ALWAYS_EXAMINED = 4
# An incident's folder lists this many of the highest losses, since the process may end with it.
HIGHEST_SAVED = 100
# A step is worse than guessing only if so many samples are. One or two may be odd by themselves.
MIN_GUESSING_SAMPLES = 3

NO_LOSS = "The watchdog sees only gradients: no loss came through watch()."
NO_GRADIENTS = (
    "The watchdog found no gradients. Call check() after backward(), and before the optimiser's step."
)
NO_LABELS = (
    f"Every label of {{name}} is masked, so it teaches nothing, and there may be more. {WHY_NO_LABELS}"
)
FP16_WEIGHTS = (
    f"The model trains fp16 weights, which diverge unless the optimiser has a copy in fp32. {KEEP_FP32}"
)
ONE_RANK = (
    "The watchdog lists only the samples of rank {rank}. For those of all {count}, ask on every rank with "
    "all_ranks=True."
)


class Recorder:
    """The recorder of steps, which agrees on each with the other ranks and examines the alarming ones.

    None of its methods raises for a failure of its own. Only DeepSpeed is refused.
    """

    def __init__(
        self, new_history: Callable[[], History], folder: Path | None, corpus: CorpusText | None
    ) -> None:
        self.folder, self.failures = folder, FailureLog()
        self._new_history, self._corpus = new_history, corpus

    def start(self, model: nn.Module, scaler: Any, steps_done: int, rows: DatasetRows | None = None) -> None:
        """Begin a training run, and forget any earlier one. `rows` are a Trainer's."""
        self.model, self.scaler, self.steps_done = model, scaler, steps_done
        self.history, self.highest = self._new_history(), HighestLosses()
        self.origins = Origins(self._corpus, self.failures, rows)
        self._has_run = False
        self._losses_are_own = True  # false while the latest incident blames the weights or the code
        self._batch_axis = BatchAxis()
        self._ranks: Ranks | None = None  # made at the first step, when the process group surely exists
        self._pending: deque[tuple[Call, MicroBatch]] = deque(maxlen=MAX_MICRO_BATCHES)
        self._calm: CalmBatch | None = None
        self._streak: Counter[str] = Counter()  # of each trigger, since the last sound step
        tables = (each.num_embeddings for each in model.modules() if isinstance(each, nn.Embedding))
        self._guessing_loss = math.log(max(tables, default=math.inf))

    @property
    def device(self) -> torch.device:
        return next((weight.device for weight in self.model.parameters()), torch.device("cpu"))

    @property
    def ranks(self) -> Ranks:
        self._ranks = self._ranks or Ranks(self.model, self.device)
        return self._ranks

    def run(
        self, function: Callable, args: tuple, kwargs: dict, lines: Any, dataset_rows: list | None = None
    ) -> Any:
        """Call the watched function, and record the call as a micro-batch of this step."""
        if not torch.is_grad_enabled():  # validation
            return function(*args, **kwargs)
        if not self._has_run:  # an engine may have been made after the watchdog
            refuse_deepspeed(self.model, (function, *args, *kwargs.values()))
            self._has_run = True
            if trains_fp16(self.model):
                self.failures.warn_once("fp16", FP16_WEIGHTS)
        call = None
        with self.failures.catching("keep the batch"):
            call = Call.before(function, args, kwargs, self.device)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            with self.failures.catching("name the lines of the batch that failed"):
                if (batch := self._micro_batch(lines, dataset_rows)) is not None:
                    error.add_note(self._note_on(batch))
            raise
        with self.failures.catching("read the loss"):
            if call is not None:
                self._record(call, result, lines, dataset_rows)
        return result

    def _micro_batch(self, lines: Any, dataset_rows: list[int] | None) -> MicroBatch | None:
        """A micro-batch of these samples, as yet without losses. None if nothing says which they are."""
        if lines is None:
            return None
        kept = lines.detach().flatten().clone() if isinstance(lines, Tensor) else list(lines)
        if dataset_rows is not None:
            kept = list(map(self.origins.line_at_sight, dataset_rows, kept))
        return MicroBatch(len(kept), kept, None, dataset_rows=dataset_rows)

    def _note_on(self, batch: MicroBatch) -> str:
        step = Step(self.steps_done + 1, None, False, math.nan, None, [batch])
        self.origins.look_up(step.samples(0))
        samples = [Suspect.of(self.origins.with_line(each), "") for each in step.samples(0)]
        if all(each.line is not None for each in samples):
            named = "lines " + ", ".join(str(each.line) for each in samples)
        else:
            named = ", ".join(each.name for each in samples)
        note = f"corpusscore: this was step {step.number:,}, with {named}."
        return f"{note} {doubt}" if (doubt := self.origins.doubt(samples)) else note

    def _record(self, call: Call, result: Any, lines: Any, dataset_rows: list[int] | None) -> None:
        loss, batch = loss_of(result), None
        call.follow(loss)
        with self.failures.catching("read the lines"):
            batch = self._micro_batch(lines, dataset_rows)
        lengths = sequence_lengths(call)
        batch = batch or MicroBatch(len(lengths) if lengths else count_samples(call, loss), None, None)
        call.samples = batch.size
        positions = call.tensor("position_ids")
        if lengths and len(lengths) == batch.size and positions is not None and len(positions) == 1:
            call.lengths = lengths
        elif lengths and len(lengths) > batch.size:
            self.origins.packed = True
            self.failures.warn_once("packed", PACKED)
        self._pending.append((call, batch))
        with self.failures.catching("tell the samples' losses apart"):
            batch.losses, batch.labelled = sample_losses(call, result, self._batch_axis)

    def finish_step(self) -> tuple[bool, Incident | None]:
        """Whether the step is alarming, and its incident unless the same fault was lately examined."""
        self.steps_done += 1
        calls, batches = [call for call, _ in self._pending], [batch for _, batch in self._pending]
        self._pending.clear()
        step, losses = self._agreed_step(calls, batches)
        trigger, incident = self.history.add(step), None
        with self.failures.catching("read the lines"):
            self.origins.notice_zero(line for batch in batches for line in batch.columns()[0])
        if trigger is None:
            self._accept(step, calls, losses)
        else:
            self._streak[trigger] += 1
            times = self._streak[trigger]
            if times <= ALWAYS_EXAMINED or times.bit_count() == 1:
                incident = self._examine(trigger, calls)
        if incident is None:
            with self.failures.catching("keep the highest losses"):
                self._keep_losses(step, [])
        return trigger is not None, incident

    def ask(self, own: list, answer: Callable[[list], Samples], all_ranks: bool) -> Samples:
        """The answer to a user's question, from this rank's records or from those of all."""
        ranks = self.ranks
        if ranks.count > 1 and not all_ranks:
            self.failures.warn_once("rank", ONE_RANK.format(rank=ranks.rank, count=ranks.count))
        if all_ranks:
            records = [record for part in ranks.gathered(own) for record in part]
            samples = ranks.from_first(answer(records) if ranks.rank == 0 else None)
        else:
            samples = answer(own)
        if samples.doubt:  # for a program that takes the lines unread
            self.failures.warn_once(samples.doubt, samples.doubt)
        return samples

    def _keep_losses(self, step: Step, blamed: list[Suspect]) -> None:
        """Offer a step's samples for the highest losses, but none that suffered for another's fault."""
        samples = step.samples(self.ranks.rank)
        places = {(each.step, each.rank, each.row) for each in blamed}
        candidates = [
            each
            for each in samples
            if each.loss is not None and (math.isfinite(each.loss) or each[:3] in places)
        ]
        self.highest.add(samples, candidates if self._losses_are_own else [])

    def _agreed_step(self, calls: list[Call], batches: list[MicroBatch]) -> tuple[Step, dict[int, float]]:
        """The step as all ranks measured it, and the loss of each of this rank's micro-batches that has one.

        A rank that could not measure adds nothing, but still takes part.
        """
        scale, gradients, guessing = None, [], 0
        losses: dict[int, float] = {}
        with self.failures.catching("measure the gradient"):
            scale = _loss_scale(self.scaler)
            divisor = scale if scale and _still_scaled(self.scaler) else 1.0
            present = [weight.grad for weight in self.model.parameters() if weight.grad is not None]
            if not present:
                self.failures.warn_once("gradient", NO_GRADIENTS)
            gradients = [total_norm(present).item() / divisor]
        with self.failures.catching("measure the loss"):
            if calls:
                measures = torch.stack(list(map(_micro_batch_loss, calls, batches))).tolist()
                for batch in batches:
                    batch.to_host()
                    if batch.losses is not None and batch.labelled is not None:  # means of a cross-entropy
                        guessing += int((batch.losses > self._guessing_loss).sum())
                # Without labels a sum is 0, which is no fault unless the whole step is so.
                losses = {at: each for at, each in enumerate(measures) if each or batches[at].has_labels}
        values = list(losses.values())
        own = [len(gradients), sum(gradients), len(values), sum(values), values.count(0.0), len(calls)]
        measured, gradient, count, loss, zeros, watched, worse = self.ranks.summed([*own, guessing])
        if not watched:
            self.failures.warn_once("loss", NO_LOSS)
        mean_loss = loss / count if count else 0.0 if watched else None
        is_zero = zeros > 0 or (watched > 0 and not count)
        step = Step(self.steps_done, mean_loss, is_zero, gradient / max(measured, 1), scale, batches)
        step.worse_than_guessing = worse >= MIN_GUESSING_SAMPLES and (mean_loss or 0) > self._guessing_loss
        return step, losses

    def _accept(self, step: Step, calls: list[Call], losses: dict[int, float]) -> None:
        """Keep from a step without an alarm what a later incident may need."""
        if step.applied:
            self._streak.clear()
        if step.is_calm:
            self._losses_are_own = True
            for index, loss in islice(losses.items(), 1):
                if calls[index].holds_its_batch:
                    self._calm = CalmBatch(step.number, calls[index], loss)
        with self.failures.catching("name a sample without labels"):
            if not self.failures.has_warned("labels") and (unlabelled := step.unlabelled(self.ranks.rank)):
                self.origins.look_up(unlabelled[:1])
                name = self.origins.with_line(unlabelled[0]).name
                self.failures.warn_once("labels", NO_LABELS.format(name=name))
        if self.history.deserves_replay(step):
            with self.failures.catching("replay a step with a large gradient"):
                Replayer(self.model, self._batch_axis, self.failures).replay_step(step, calls)

    def _examine(self, trigger: str, calls: list[Call]) -> Incident:
        """The incident of the last step, which the first rank works out and sends to the others."""
        ranks, step = self.ranks, self.history.steps[-1]
        replayer = Replayer(self.model, self._batch_axis, self.failures)
        report = replayer.collect(self.history, calls, self._calm, ranks.rank)
        with self.failures.catching("list the highest losses"):
            report.highest = self.highest.top(HIGHEST_SAVED)
        reports = ranks.gathered(report)
        incident, damaged = bare_incident(trigger, step), False
        if ranks.rank == 0:
            with self.failures.catching("explain the incident"):
                alarm = with_lines(Alarm.of(trigger, list(self.history.steps), reports), self.origins)
                incident, damaged = explain_incident(alarm, self.origins), alarm.weights_are_damaged
                if self.folder is not None:
                    with self.failures.catching("write the incident"):
                        losses = [each for report in reports for each in report.highest]
                        highest = list_highest(self.origins, HIGHEST_SAVED, losses)
                        incident = save_incident(incident, alarm.timeline, highest, self.folder)
        incident, damaged = ranks.from_first((incident, damaged))
        step.cause = incident.cause
        self._losses_are_own = not damaged and incident.cause != "code"
        with self.failures.catching("keep the highest losses"):
            self._keep_losses(step, incident.suspects)
        return incident


def _micro_batch_loss(call: Call, batch: MicroBatch) -> Tensor:
    """A micro-batch's loss as one number.

    That is the mean over its samples where they are known, which does not move with the size of the batch or
    with the user's normalisation. But a loss that is non-finite or zero stays so.
    """
    assert call.loss is not None
    own = call.loss.float().mean()
    if batch.losses is None:
        return own
    by_sample = batch.losses.nanmean().to(own.device)
    return torch.where(own.isfinite() & (own != 0) & by_sample.isfinite() & (by_sample != 0), by_sample, own)


def _loss_scale(scaler: Any) -> float | None:
    return scaler.get_scale() if scaler is not None and scaler.is_enabled() else None


def _still_scaled(scaler: Any) -> bool:
    """Whether the gradients carry a loss scale: there is one, and `unscale_` has not yet been called."""
    if scaler is None or not scaler.is_enabled():
        return False
    states = getattr(scaler, "_per_optimizer_states", {}).values()
    return not any(state["found_inf_per_device"] for state in states)


@torch.no_grad()
def void_step(parameters: Iterable[Tensor], scaler: Any) -> bool:
    """Make the coming optimiser step change neither the weights nor its state. False without gradients.

    Optimisers pass over a parameter without a gradient. A GradScaler refuses a step without any, but it skips
    one that overflowed.
    """
    scaled, found = _still_scaled(scaler), False
    for parameter in parameters:
        gradient = parameter.grad
        found |= gradient is not None
        if gradient is not None and scaled:
            (gradient._values() if gradient.is_sparse else gradient).fill_(math.inf)
        else:
            parameter.grad = None
    return found
