"""The recording of a step: its calls of the loss function, and its loss and gradient over all ranks."""

import math
from collections import deque
from collections.abc import Callable
from functools import cached_property
from itertools import repeat
from typing import Any

import torch
from torch import Tensor, nn

from corpusscore.debug.watchdog.calls import Call, named_tensors
from corpusscore.debug.watchdog.causes import KEEP_FP32, WHY_NO_LABELS
from corpusscore.debug.watchdog.evidence import trains_fp16
from corpusscore.debug.watchdog.history import Step, StepSample
from corpusscore.debug.watchdog.log import Log
from corpusscore.debug.watchdog.losses import loss_of, sample_losses, sequence_lengths
from corpusscore.debug.watchdog.origins import PACKED, Origins
from corpusscore.debug.watchdog.ranks import Ranks, refuse_deepspeed
from corpusscore.debug.watchdog.replay import total_norm

# Bounds the batches held by a loop that never calls `check`.
MAX_MICRO_BATCHES = 1024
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


class Recorder:
    """The recorder of one training run. It raises for DeepSpeed, and for no failure of its own."""

    def __init__(self, model: nn.Module, scaler: Any, steps_done: int, origins: Origins, log: Log) -> None:
        self.model, self.scaler, self.steps_done = model, scaler, steps_done
        self.origins, self._log = origins, log
        self._pending: deque[Call] = deque(maxlen=MAX_MICRO_BATCHES)
        self._latest: Call | None = None
        tables = (each.num_embeddings for each in model.modules() if isinstance(each, nn.Embedding))
        self._guessing_loss = math.log(max(tables, default=math.inf))

    @property
    def device(self) -> torch.device:
        return next((weight.device for weight in self.model.parameters()), torch.device("cpu"))

    @cached_property
    def ranks(self) -> Ranks:
        """Made at the first step, when the process group surely exists."""
        return Ranks(self.model, self.device)

    def run(self, function: Callable, args: tuple, kwargs: dict, lines: Any, rows: list | None = None) -> Any:
        """Call the watched function, and record that as a micro-batch. `rows` index a Trainer's dataset."""
        if not torch.is_grad_enabled():  # validation
            return function(*args, **kwargs)
        if self._latest is None:  # an engine may have been made after the watchdog
            refuse_deepspeed(self.model, (function, *args, *kwargs.values()))
            if trains_fp16(self.model):
                self._log.warn_once(FP16_WEIGHTS)
        call, time_first = None, bool(self._latest and self._latest.time_first)
        with self._log.catching("keep the batch"):
            call = self._latest = Call(function, args, kwargs, self.device, time_first=time_first)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            with self._log.catching("name the lines of the batch that failed"):
                if lines is not None:
                    error.add_note(self._note_on(_samples(self.steps_done + 1, 0, 0, _kept(lines), rows)))
            raise
        if call:
            with self._log.catching("read the loss"):
                self._record(call, result, lines, rows)
        return result

    def finish_step(self) -> tuple[Step, list[Call]]:
        """The step as all ranks measured it, and its calls. A rank that cannot measure still takes part."""
        self.steps_done += 1
        calls, samples = list(self._pending), list[StepSample]()
        self._pending.clear()
        scale, gradients, guessing = None, [], 0
        with self._log.catching("measure the gradient"):
            scale = self.scaler.get_scale() if self.scaler is not None and self.scaler.is_enabled() else None
            present = [weight.grad for weight in self.model.parameters() if weight.grad is not None]
            if not present:
                self._log.warn_once(NO_GRADIENTS)
            gradients = [total_norm(present).item() / (scale if scale and self._is_scaled else 1.0)]
        with self._log.catching("measure the loss"):
            for call in calls:
                call.samples = _samples(self.steps_done, self.ranks.rank, len(samples), call.lines, call.rows)
                samples += call.samples
                self._read_losses(call)
                if call.labelled is not None:  # the losses are means of a cross-entropy
                    guessing += sum((each.loss or 0) > self._guessing_loss for each in call.samples)
            self.origins.notice_zero(samples)
        losses = [call.mean_loss for call in calls if call.mean_loss is not None]
        own = [len(gradients), sum(gradients), len(losses), sum(losses), losses.count(0.0), len(calls)]
        measured, gradient, count, loss, zeros, watched, worse = self.ranks.summed([*own, guessing])
        if not watched:
            self._log.warn_once(NO_LOSS)
        mean = loss / count if count else 0.0 if watched else None
        is_zero = zeros > 0 or (watched > 0 and not count)
        is_worse = worse >= MIN_GUESSING_SAMPLES and (mean or 0) > self._guessing_loss
        gradient /= max(measured, 1)
        return Step(self.steps_done, samples, mean, is_zero, is_worse, gradient, scale), calls

    def warn_of_unlabelled(self, calls: list[Call]) -> None:
        """Name the run's first sample whose labels are all masked."""
        if NO_LABELS in self._log.warned:
            return
        if unlabelled := [sample for call in calls for sample in call.unmarked(call.labelled)]:
            (first,), _ = self.origins.describe([min(unlabelled)])
            self._log.warn_once(NO_LABELS.format(name=first.name), NO_LABELS)

    @torch.no_grad()
    def void_step(self) -> bool:
        """Make the coming optimiser step change neither the weights nor its state. False without gradients.

        Optimisers pass over a parameter without a gradient. A GradScaler refuses a step without any, but it
        skips one that overflowed.
        """
        gradients = [weight.grad for weight in self.model.parameters() if weight.grad is not None]
        if self._is_scaled:
            for gradient in gradients:
                (gradient._values() if gradient.is_sparse else gradient).fill_(math.inf)
        else:
            self.model.zero_grad(set_to_none=True)
        return bool(gradients)

    @property
    def _is_scaled(self) -> bool:
        """Whether the gradients carry a loss scale: there is one, and `unscale_` has not yet been called."""
        if self.scaler is None or not self.scaler.is_enabled():
            return False
        states = getattr(self.scaler, "_per_optimizer_states", {}).values()
        return not any(state["found_inf_per_device"] for state in states)

    def _record(self, call: Call, result: Any, lines: Any, rows: list | None) -> None:
        call.follow(loss_of(result))
        lengths, positions = sequence_lengths(call), call.tensor("position_ids")
        tensors = [call.loss, *(tensor for _, tensor in named_tensors((call.args, call.kwargs)))]
        call.lines = [None] * len(lengths or next((each for each in tensors if each.ndim), [None]))
        if lines is not None:
            with self._log.catching("read the lines"):
                call.lines, call.rows = _kept(lines), rows
        if lengths and len(lengths) == call.size and positions is not None and len(positions) == 1:
            call.lengths = lengths
        elif lengths and len(lengths) > call.size:
            self.origins.packed = True
            self._log.warn_once(PACKED)
        self._pending.append(call)
        with self._log.catching("tell the samples' losses apart"):
            call.losses, call.labelled = sample_losses(call, result)

    def _read_losses(self, call: Call) -> None:
        """Give each sample its loss, and the call its mean.

        That is the mean over the samples where they are known, which does not move with the size of the batch
        or with the user's normalisation. But a loss that is non-finite or zero stays so.
        """
        mean, unlabelled = call.loss.float().mean().item(), call.unmarked(call.labelled)
        if call.losses is not None:
            for sample, loss in zip(call.samples, call.losses.tolist(), strict=True):
                sample.loss = None if sample in unlabelled else loss
            by_sample = call.losses.nanmean().item()
            mean = by_sample if all(each and math.isfinite(each) for each in (mean, by_sample)) else mean
        # Without labels a sum is 0, which is no fault unless the whole step is so.
        call.mean_loss = mean if mean or len(unlabelled) < call.size else None

    def _note_on(self, samples: list[StepSample]) -> str:
        samples, doubt = self.origins.describe(samples)
        named = ", ".join(each.name for each in samples)
        if all(each.line is not None for each in samples):
            named = "lines " + ", ".join(str(each.line) for each in samples)
        return f"corpusscore: this was step {self.steps_done + 1:,}, with {named}. {doubt or ''}".rstrip()


def _kept(lines: Any) -> Tensor | list:
    """A copy of the lines, made without waiting for the device."""
    return lines.detach().flatten().clone() if isinstance(lines, Tensor) else list(lines)


def _samples(step: int, rank: int, earlier: int, lines: Tensor | list, rows: list | None) -> list[StepSample]:
    """The samples of a micro-batch, after so many `earlier` ones of its step."""
    lines = lines.tolist() if isinstance(lines, Tensor) else lines
    plain = (line.item() if hasattr(line, "item") else line for line in lines)
    numbered = enumerate(zip(plain, rows or repeat(None), strict=False), earlier + 1)
    return [StepSample(step, rank, place, line, row) for place, (line, row) in numbered]
