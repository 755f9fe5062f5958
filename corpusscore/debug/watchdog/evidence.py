"""What each rank finds out about an alarming step, as plain data to send to the first rank."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import torch
from torch import nn

from corpusscore.debug.watchdog.calls import Call, rows_of
from corpusscore.debug.watchdog.highest import HighLoss
from corpusscore.debug.watchdog.history import UNSETTLED_LOSS, Step
from corpusscore.debug.watchdog.log import Log
from corpusscore.debug.watchdog.losses import loss_of
from corpusscore.debug.watchdog.replay import Replay, Token, replay, replay_step

# A loss must also rise by this much to show damage. Below it, a ratio is noise in a model that has converged.
MIN_RISE = 0.2
# An embedding with more than this share of its rows non-finite is damaged as a whole.
MAX_POISONED_SHARE = 0.1


class Control(NamedTuple):
    """The latest calm batch, tried again on the present weights. It tells a bad batch from bad weights."""

    step: int
    then: float
    now: float

    @property
    def shows_damage(self) -> bool:
        return not self.now - self.then <= max((UNSETTLED_LOSS - 1) * abs(self.then), MIN_RISE)


class PoisonedRows(NamedTuple):
    """A few non-finite rows of an embedding, in a model whose other weights are all finite."""

    modules: list[str]  # several may share it
    tokens: list[Token]
    is_output_layer: bool  # whether that shares them


@dataclass
class Evidence:
    """What is known of an alarming step, on one rank or on all."""

    trigger: str
    steps: list[Step]  # which end with the alarming one
    highest: list[HighLoss]
    replays: list[Replay] = field(default_factory=list)
    control: Control | None = None
    bad_weights: list[str] = field(default_factory=list)
    poisoned: PoisonedRows | None = None  # in place of `bad_weights`
    trains_fp16: bool = False
    failures: list[str] = field(default_factory=list)  # of the watchdog's own

    @property
    def failed(self) -> list[Replay]:
        """The micro-batches that went bad in the replay. Those that do so in fp32 too come first."""
        return sorted((each for each in self.replays if each.stage), key=lambda each: not each.fp32.stage)

    @property
    def weights_are_damaged(self) -> bool:
        return bool(self.bad_weights or (self.control and self.control.shows_damage))

    def collect(self, model: nn.Module, calls: list[Call], calm: Call | None, log: Log) -> None:
        """Replay the step and examine the weights. If either fails, the other still stands."""
        scale = self.steps[-1].scale
        with log.catching("replay the step", self.failures):
            # Every micro-batch, failed or not: a loss function may itself talk to the other ranks.
            replays = replay_step(model, calls, scale)
            for call, found in replays.items():
                found.widened = None if found.precision == "fp32" else replay(model, call, scale, fp32=True)
            self.replays = list(replays.values())
        with log.catching("examine the weights", self.failures):
            bad = [name for name, weight in model.named_parameters() if not weight.detach().isfinite().all()]
            self.poisoned = _poisoned_rows(model, bad[0]) if len(bad) == 1 else None
            self.bad_weights, self.trains_fp16 = [] if self.poisoned else bad, trains_fp16(model)
            if calm and not self.bad_weights:
                self.control = _control(model, calm)

    def joined(self, other: Self) -> Self:
        """This evidence with that of another rank."""
        controls = filter(None, (self.control, other.control))
        steps = zip(self.steps, other.steps, strict=True)
        return replace(
            self,
            steps=[replace(own, samples=own.samples + theirs.samples) for own, theirs in steps],
            highest=self.highest + other.highest,
            replays=self.replays + other.replays,
            control=max(controls, key=lambda control: control.shows_damage, default=None),
            bad_weights=self.bad_weights or other.bad_weights,
            failures=list(dict.fromkeys(self.failures + other.failures)),
        )


def trains_fp16(model: nn.Module) -> bool:
    """Whether any weight that is trained is held in fp16."""
    return any(weight.requires_grad and weight.dtype == torch.float16 for weight in model.parameters())


def _control(model: nn.Module, calm: Call) -> Control:
    """An earlier call's loss under the present weights, in fp32."""
    with calm.isolated(model, fp32=True) as repeat, torch.no_grad():
        now = float(loss_of(repeat()).mean())
    # The function may have divided its loss by the tokens of a whole step, which would hide any rise.
    then, returned = calm.mean_loss or 0.0, float(calm.loss.float().mean())
    return Control(calm.samples[0].step, then, now * then / returned if returned else now)


def _poisoned_rows(model: nn.Module, bad_weight: str) -> PoisonedRows | None:
    weight = model.get_parameter(bad_weight)
    owners = {name: each for name, each in model.named_modules() if getattr(each, "weight", None) is weight}
    embeddings = [name for name, each in owners.items() if isinstance(each, nn.Embedding)]
    rows = rows_of(~weight.detach().isfinite()) if embeddings else []
    if not rows or len(rows) > max(MAX_POISONED_SHARE * len(weight), 1):
        return None
    return PoisonedRows(embeddings, [Token(row, len(weight)) for row in rows], len(embeddings) < len(owners))
