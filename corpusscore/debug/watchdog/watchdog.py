"""The Watchdog, a flight recorder for a PyTorch training loop."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from torch import nn

from corpusscore.arguments import checking_keywords, whole_number
from corpusscore.debug.watchdog.corpus_text import CorpusText
from corpusscore.debug.watchdog.highest import MAX_KEPT
from corpusscore.debug.watchdog.history import History
from corpusscore.debug.watchdog.incident import (
    Incident,
    Tripped,
)
from corpusscore.debug.watchdog.listing import Samples, list_highest, list_step
from corpusscore.debug.watchdog.ranks import refuse_deepspeed
from corpusscore.debug.watchdog.recorder import Recorder, void_step
from corpusscore.debug.watchdog.replay import logger
from corpusscore.errors import UsageError

Result = TypeVar("Result")

# A run that skips this many steps in a row has stopped learning, and must not look as if it had not.
MAX_SKIPS = 100

NOT_SKIPPED = "There were no gradients to remove, so the step may already have been taken."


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
        if not isinstance(history, int) or history < 1:
            raise UsageError(f"history is {history!r}: it must be a number of steps, 1 or more")
        if not (loss_spike > 1 and gradient_spike > 1):
            raise UsageError("loss_spike and gradient_spike must be above 1; math.inf switches one off")
        refuse_deepspeed(model)
        self.incidents: list[Incident] = []
        self._on_trip = on_trip
        self._skips = 0
        new_history = partial(History, history, loss_spike, gradient_spike)
        self._recorder = Recorder(
            new_history,
            None if folder is None else Path(folder),
            None if corpus is None else CorpusText(corpus),
        )
        self._recorder.start(model, scaler, first_step - 1)

    @classmethod
    def for_trainer(cls, trainer: Any, **options: Any) -> Self:
        """Add a watchdog to a Hugging Face Trainer, as a callback. Call it before `trainer.train()`.

        Give it `corpus`, in which each sample is then found by its text, however the dataset was shuffled,
        filtered or mapped. Or keep the lines in a column named `line`. The options are those of the
        constructor. The scaler and the step number are the Trainer's, and incidents go under its
        `output_dir`.
        """
        from corpusscore.debug.watchdog.trainer import WatchdogCallback, refuse_trainer

        if not hasattr(trainer, "add_callback"):
            raise UsageError(
                f"for_trainer needs a transformers.Trainer, and was given a {type(trainer).__name__}"
            )
        refuse_trainer(trainer)
        options.setdefault("folder", Path(trainer.args.output_dir) / "incidents")
        watchdog = cls(trainer.model, **options)
        recorder = watchdog._recorder
        callback = WatchdogCallback(
            trainer,
            start=recorder.start,
            run=recorder.run,
            check=watchdog.check,
            failures=recorder.failures,
        )
        trainer.add_callback(callback)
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
        recorder, alarming, incident = self._recorder, False, None
        with recorder.failures.catching("check the step"):
            alarming, incident = recorder.finish_step()
        if not alarming:
            self._skips = 0
            return None
        if incident is not None:
            self.incidents.append(incident)
        if self._on_trip != "warn":
            recorder.history.steps[-1].applied = False
        outcome = "Training goes on."
        if self._on_trip == "skip":
            self._skips += 1
            outcome = "The step could not be skipped."
            with recorder.failures.catching("skip the step"):
                voided = void_step(recorder.model.parameters(), recorder.scaler)
                outcome = "The step is skipped." if voided else NOT_SKIPPED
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
        recorder = self._recorder
        steps = {each.number: each for each in recorder.history.steps}
        number = recorder.steps_done if step is None else whole_number("step", step)
        if number not in steps:
            kept = f"steps {min(steps):,} to {max(steps):,}" if steps else "no step yet"
            raise UsageError(
                f"there is no record of step {number:,}: the watchdog has {kept}. See `history`."
            )
        found = steps[number]
        return recorder.ask(
            found.samples(recorder.ranks.rank), partial(list_step, recorder.origins, found), all_ranks
        )

    @checking_keywords
    def highest_losses(self, n: int = 20, *, all_ranks: bool = False) -> Samples:
        """The `n` samples of the whole training whose losses were highest, for what was usual at the time.

        `n` is 1,000 at most. `all_ranks` is as in `samples`.
        """
        if whole_number("n", n) > MAX_KEPT:
            raise UsageError(f"n is {n:,}, and the watchdog keeps the highest {MAX_KEPT:,} losses.")
        recorder = self._recorder
        return recorder.ask(recorder.highest.top(n), partial(list_highest, recorder.origins, n), all_ranks)
