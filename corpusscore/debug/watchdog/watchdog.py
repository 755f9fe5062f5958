"""The Watchdog, a flight recorder for a PyTorch training loop."""

import math
import os
from collections import Counter
from collections.abc import Callable
from functools import partial, reduce
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from torch import nn

from corpusscore.arguments import checking_keywords, whole_number
from corpusscore.debug.watchdog.calls import Call
from corpusscore.debug.watchdog.corpus_text import CorpusText
from corpusscore.debug.watchdog.dataset_rows import DatasetRows
from corpusscore.debug.watchdog.evidence import Evidence
from corpusscore.debug.watchdog.highest import MAX_KEPT, HighestLosses
from corpusscore.debug.watchdog.history import History, Step
from corpusscore.debug.watchdog.incident import (
    HIGHEST_SAVED,
    Incident,
    Tripped,
    bare_incident,
    explain_incident,
    save_incident,
)
from corpusscore.debug.watchdog.listing import Samples, list_highest, list_step
from corpusscore.debug.watchdog.log import Log, logger
from corpusscore.debug.watchdog.origins import Origins
from corpusscore.debug.watchdog.ranks import DEEPSPEED, refuse_deepspeed
from corpusscore.debug.watchdog.recorder import Recorder
from corpusscore.debug.watchdog.replay import replay_step
from corpusscore.errors import UsageError

Result = TypeVar("Result")

# A run that skips this many steps in a row has stopped learning, and must not look as if it had not.
MAX_SKIPS = 100
# A fault that lasts is examined this many times, and then at each doubling, so that it fills no disk or log.
ALWAYS_EXAMINED = 4

NOT_SKIPPED = "There were no gradients to remove, so the step may already have been taken."
ONE_RANK = (
    "The watchdog lists only the samples of rank {rank}. For those of all {count}, ask on every rank with "
    "all_ranks=True."
)


class Watchdog:
    """Catches a failing training step before the optimiser takes it, and says what is at fault.

    ::

        watchdog = corpusscore.Watchdog(model, scaler=scaler)
        for batch in loader:
            loss = watchdog.watch(compute_loss, batch, lines=batch["line"])  # was: compute_loss(batch)
            scaler.scale(loss).backward()
            watchdog.check()
            scaler.step(optimizer)
            ...

    It trips on a non-finite loss or gradient, a loss of exactly zero, a collapsed loss scale, or a spike. It
    then replays the step, and names the data, the precision or the code. It never changes a healthy run, and
    logs its own failures without raising them. In a distributed run every rank needs one.

    Args:
        model: The module being trained, with or without its DistributedDataParallel wrapper.
        scaler: The GradScaler, if there is one. Without it, the scaler's normal overflows trip the watchdog.
        on_trip: "raise" a CorpusScoreError that has the `incident`, "warn" and take the step all the same,
            or warn and "skip" it. Skipping needs no change to the loop, and raises after 100 steps in a row.
        folder: Where incidents are written, or None for nowhere. It is made at the first.
        history: How many steps' lines and losses are kept.
        loss_spike: Trip on a loss this many times the highest recent ones. `math.inf` switches that off.
        gradient_spike: The same for the gradient norm.
        first_step: The number of the next step, for a run that resumes.
        corpus: What the model is trained on, so that samples are shown with their text: a run or its folder,
            a path, the paths of two sides as a tuple, a DataFrame or a Dataset.

    Attributes:
        incidents: Every incident so far, in order.
    """

    @checking_keywords
    def __init__(
        self,
        model: nn.Module,
        *,
        scaler: Any = None,
        on_trip: Literal["raise", "warn", "skip"] = "raise",
        folder: str | os.PathLike[str] | None = "incidents",
        history: int = 300,
        loss_spike: float = 2.0,
        gradient_spike: float = 10.0,
        first_step: int = 1,
        corpus: Any = None,
    ) -> None:
        if not isinstance(model, nn.Module):
            raise UsageError(f"the watchdog needs a torch.nn.Module, and was given a {type(model).__name__}")
        if scaler is not None and not hasattr(scaler, "get_scale"):
            raise UsageError(f"scaler must be a GradScaler, and is a {type(scaler).__name__}")
        if on_trip not in ("raise", "warn", "skip"):
            raise UsageError(f"on_trip is {on_trip!r}: it must be 'raise', 'warn' or 'skip'")
        if not all(isinstance(factor, Real) and float(factor) > 1 for factor in (loss_spike, gradient_spike)):
            raise UsageError("loss_spike and gradient_spike must be above 1; math.inf switches one off")
        refuse_deepspeed(model)
        self.incidents: list[Incident] = []
        self._on_trip, self._log = on_trip, Log()
        self._folder = None if folder is None else Path(folder)
        self._corpus = None if corpus is None else CorpusText(corpus)
        self._new_history = partial(History, whole_number("history", history), loss_spike, gradient_spike)
        self._start(model, scaler, whole_number("first_step", first_step, minimum=0) - 1)

    @classmethod
    def for_trainer(cls, trainer: Any, **options: Any) -> Self:
        """Add a watchdog to a Hugging Face Trainer, as a callback. Call it before `trainer.train()`.

        Give it `corpus`, in which each sample is then found by its text, however the dataset was shuffled,
        filtered or mapped. Or keep the lines in a column named `line`. The options are those of the
        constructor. The scaler and the step number are the Trainer's, and incidents go under its
        `output_dir`.
        """
        from corpusscore.debug.watchdog.trainer import WatchdogCallback

        if not hasattr(trainer, "add_callback"):
            raise UsageError(
                f"for_trainer needs a transformers.Trainer, and was given a {type(trainer).__name__}"
            )
        if trainer.is_deepspeed_enabled:
            raise UsageError(DEEPSPEED)
        options.setdefault("folder", Path(trainer.args.output_dir) / "incidents")
        watchdog = cls(trainer.model, **options)
        trainer.add_callback(WatchdogCallback(trainer, watchdog._start, watchdog.check, watchdog._log))
        return watchdog

    def watch(
        self, function: Callable[..., Result], /, *args: Any, lines: Any = None, **kwargs: Any
    ) -> Result:
        """Return `function(*args, **kwargs)`, and record it. Call it once for each micro-batch.

        The function runs the model and returns the loss: one number, one per sample or one per token, alone,
        first in a tuple, or under the name `loss`. It may be the model itself. A replay calls it again, so
        give it the batch as arguments, and leave the backward pass and any logging outside it.

        `lines` are the samples' line numbers in the corpus, from 1. Other ids work too, but `export` cannot
        drop them.
        """
        return self._recorder.run(function, args, kwargs, lines)

    def check(self) -> Incident | None:
        """Judge the step. Call it after the last backward pass, before clipping and the optimiser's step.

        Returns None for a sound step, and otherwise the latest incident.
        """
        alarming, incident = False, None
        with self._log.catching("check the step"):
            alarming, incident = self._judge_step()
        if not alarming:
            self._skips = 0
            return None
        if incident is not None:
            self.incidents.append(incident)
        if self._on_trip != "warn":
            self._history.steps[-1].applied = False
        outcome = "Training goes on."
        if self._on_trip == "skip":
            self._skips += 1
            outcome = "The step could not be skipped."
            with self._log.catching("skip the step"):
                outcome = "The step is skipped." if self._recorder.void_step() else NOT_SKIPPED
        if self._on_trip == "raise":
            raise Tripped(self.incidents[-1])
        if self._skips >= MAX_SKIPS:
            raise Tripped(self.incidents[-1], f"The watchdog has skipped {MAX_SKIPS} steps in a row.")
        if incident is not None:
            logger.warning("%s\n%s", incident, outcome)
        return self.incidents[-1]

    @checking_keywords
    def samples(self, step: int | None = None, *, all_ranks: bool = False) -> Samples:
        """The samples of one of the last `history` steps, by default the latest, the highest loss first.

        In a distributed run they are this rank's. With `all_ranks` each rank must ask, and gets them all.
        """
        steps = {each.number: each for each in self._history.steps}
        number = self._recorder.steps_done if step is None else whole_number("step", step)
        if number not in steps:
            kept = f"steps {min(steps):,} to {max(steps):,}" if steps else "no step yet"
            raise UsageError(
                f"there is no record of step {number:,}: the watchdog has {kept}. See `history`."
            )
        answer = partial(list_step, self._recorder.origins, steps[number])
        return self._ask(steps[number].samples, answer, all_ranks)

    @checking_keywords
    def highest_losses(self, n: int = 20, *, all_ranks: bool = False) -> Samples:
        """The `n` samples of the whole training whose losses were highest, for what was usual at the time.

        `n` is 1,000 at most. `all_ranks` is as in `samples`.
        """
        if whole_number("n", n) > MAX_KEPT:
            raise UsageError(f"n is {n:,}, and the watchdog keeps the highest {MAX_KEPT:,} losses.")
        return self._ask(self._highest.top(n), partial(list_highest, self._recorder.origins, n), all_ranks)

    def _start(
        self, model: nn.Module, scaler: Any, steps_done: int, rows: DatasetRows | None = None
    ) -> Recorder:
        """Begin a training run, and forget any earlier one. `rows` are a Trainer's."""
        origins = Origins(self._corpus, self._log, rows)
        self._recorder = Recorder(model, scaler, steps_done, origins, self._log)
        self._history, self._highest = self._new_history(), HighestLosses()
        self._calm: Call | None = None  # a micro-batch of the latest calm step
        self._streak: Counter[str] = Counter()  # of each trigger, since the last sound step
        self._skips = 0
        self._losses_are_own = True  # false while the latest incident blames the weights or the code
        return self._recorder

    def _judge_step(self) -> tuple[bool, Incident | None]:
        """Whether the step is alarming, and its incident unless the same fault was lately examined."""
        step, calls = self._recorder.finish_step()
        trigger, incident = self._history.add(step), None
        if trigger is None:
            self._accept(step, calls)
        else:
            self._streak[trigger] += 1
            if self._streak[trigger] <= ALWAYS_EXAMINED or self._streak[trigger].bit_count() == 1:
                incident = self._examine(trigger, step, calls)
        with self._log.catching("keep the highest losses"):
            # A sample may have a neighbour's NaN.
            blamed = set(incident.suspects if incident else ())
            own = [each for each in step.samples if math.isfinite(each.loss or 0) or each in blamed]
            self._highest.add(step, own if self._losses_are_own else [])
        return trigger is not None, incident

    def _accept(self, step: Step, calls: list[Call]) -> None:
        """Keep from a step without an alarm what a later incident may need."""
        if step.applied:
            self._streak.clear()
        if step.is_calm:
            self._losses_are_own = True
            usable = (call for call in calls if call.holds_its_batch and call.mean_loss is not None)
            self._calm = next(usable, self._calm)
        with self._log.catching("name a sample without labels"):
            self._recorder.warn_of_unlabelled(calls)
        if self._history.deserves_replay(step):
            with self._log.catching("replay a step with a large gradient"):
                replay_step(self._recorder.model, calls, step.scale)

    def _examine(self, trigger: str, step: Step, calls: list[Call]) -> Incident:
        """The incident of the last step, which the first rank works out and sends to the others."""
        evidence = Evidence(trigger, list(self._history.steps), self._highest.top(HIGHEST_SAVED))
        evidence.collect(self._recorder.model, calls, self._calm, self._log)

        def explained(parts: list[Evidence]) -> tuple[Incident, bool]:
            incident, whole = bare_incident(trigger, step), evidence
            with self._log.catching("explain the incident"):
                whole = reduce(Evidence.joined, parts)
                incident = explain_incident(incident, whole, self._recorder.origins)
                if self._folder is not None:
                    with self._log.catching("write the incident"):
                        incident = save_incident(incident, whole, self._recorder.origins, self._folder)
            return incident, whole.weights_are_damaged

        incident, damaged = self._recorder.ranks.on_first(explained, evidence)
        step.cause = incident.cause
        self._losses_are_own = not damaged and incident.cause != "code"
        return incident

    def _ask(self, own: list, answer: Callable[[list], Samples], all_ranks: bool) -> Samples:
        """The answer to a user's question, from this rank's records or from those of all."""
        ranks = self._recorder.ranks
        samples = ranks.on_first(lambda parts: answer([*chain(*parts)]), own) if all_ranks else answer(own)
        if ranks.count > 1 and not all_ranks:
            self._log.warn_once(ONE_RANK.format(rank=ranks.rank, count=ranks.count))
        if samples.doubt:  # for a program that takes the lines unread
            self._log.warn_once(samples.doubt)
        return samples
