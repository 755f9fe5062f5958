"""The cause of an alarm, from the ranks' reports: the data, the precision or the code, and where."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from corpusscore.debug.diagnosis.tracing import FP16_LIMIT
from corpusscore.debug.diagnosis.wording import format_number, listed
from corpusscore.debug.watchdog.history import SampleRecord, Step, Suspect, Timeline
from corpusscore.debug.watchdog.replay import ControlBatch, RankReport, Replay, ReplayedBatch

# A spike after this many unsettled steps is their consequence.
MIN_BUILD_UP_STEPS = 2

STEADY_TRAINING = "Lower the learning rate or lengthen the warm-up, and clip the gradients."
WHY_NO_LABELS = "Its target may be empty, or its prompt may fill the length limit. Filter after tokenising."
KEEP_FP32 = "Keep the weights and the optimiser in fp32, and use autocast: Adam's epsilon is 0 in fp16."
GO_BACK = "Resume from a checkpoint before step {step:,}"


@dataclass(frozen=True)
class Attribution:
    """A cause, the sentences that explain it, and the samples that it blames."""

    cause: str  # "data", "precision", "code", or "unknown"
    sentences: list[str]
    blamed: list[Suspect] = field(default_factory=list)
    # Whether others may be to blame too. False where the replay shows who is, or clears the data, so that
    # nobody drops good pairs for it.
    data_in_doubt: bool = True
    futile: str | None = None  # why dropping the blamed samples would not help


@dataclass(frozen=True)
class Alarm:
    """An alarming step: what triggered it, the steps before it, and every rank's report on it."""

    trigger: str
    timeline: Timeline
    reports: Sequence[RankReport]

    @property
    def replays(self) -> list[ReplayedBatch]:
        return [replayed for each in self.reports for replayed in each.replays]

    @property
    def failed(self) -> list[ReplayedBatch]:
        """The micro-batches that went bad in the replay. Those that do so in fp32 too come first."""
        failed = [replayed for replayed in self.replays if replayed.own.stage]
        return sorted(failed, key=lambda replayed: replayed.fp32.stage is None)

    @property
    def control(self) -> ControlBatch | None:
        """The worst of the ranks' controls."""
        controls = [each.control for each in self.reports if each.control]
        return max(controls, key=lambda control: control.shows_damage, default=None)

    @property
    def batch(self) -> list[SampleRecord]:
        return self.timeline.samples[self.timeline.last.number]

    @property
    def weights_are_damaged(self) -> bool:
        return any(each.bad_weights for each in self.reports) or bool(
            self.control and self.control.shows_damage
        )

    @classmethod
    def of(cls, trigger: str, steps: Sequence[Step], reports: Sequence[RankReport]) -> Self:
        samples = (sample for report in reports for sample in report.samples)
        return cls(trigger, Timeline(steps, samples), reports)

    def with_samples(self, change: Callable[[SampleRecord], SampleRecord]) -> Self:
        """The same alarm, with every sample changed."""
        reports = [
            replace(
                report,
                samples=list(map(change, report.samples)),
                replays=[replace(each, samples=list(map(change, each.samples))) for each in report.replays],
            )
            for report in self.reports
        ]
        return self.of(self.trigger, self.timeline.steps, reports)


def attribute(alarm: Alarm) -> Attribution:
    """The first cause that fits an alarm.

    The order matters. Damaged weights explain anything, and a masking fault often shows in fp16 alone.
    """
    if alarm.weights_are_damaged:
        return _earlier_damage(alarm)
    if alarm.failed:
        known = _poisoned_embedding(alarm) or _empty_side(alarm) or _no_labels(alarm)
        return known or _masking(alarm) or _overflow(alarm) or _bad_in_fp32(alarm)
    if alarm.trigger.endswith("spike"):
        return _spike(alarm)
    return _no_labels(alarm) or _not_reproduced(alarm)


def _earlier_damage(alarm: Alarm) -> Attribution:
    """The cause when the weights were bad before this step."""
    first, control = alarm.reports[0], alarm.control
    if control is None:
        damage = f"The weights were already non-finite, in {listed(first.bad_weights or ['another rank'])}."
    else:
        change = (
            f"had a loss of {format_number(control.then)}, and now has {format_number(control.now)} in fp32"
        )
        damage = f"The weights are already damaged: the batch of step {control.step:,} {change}."
    for step in alarm.timeline.unsettled_steps()[:1]:
        if step.cause in ("code", "precision") and not math.isfinite(step.gradient):
            who = f"It is the {step.cause}: this follows from the incident of step {step.number:,}."
            return Attribution(step.cause, [who, damage, GO_BACK.format(step=step.number) + "."], [], False)
    if first.trains_fp16 and not alarm.timeline.earlier_culprits():
        who = "It is the precision: the weights are fp16."
        return Attribution("precision", [who, damage, KEEP_FP32], [], False)
    if len(alarm.timeline.steps) == 1:
        advice = "Check the checkpoint that was loaded, or the initialisation."
        return Attribution("code", ["It is the code: the model was broken before training.", damage, advice])
    return _blame_earlier_steps(alarm, damage)


def _blame_earlier_steps(alarm: Alarm, damage: str) -> Attribution:
    """The cause when earlier steps did the harm: a few samples of one, or the updates as a whole."""
    if blamed := alarm.timeline.earlier_culprits():
        step = blamed[0].step
        who = f"It is the data: the damage began at step {step:,}, with {_names(blamed)}."
        return Attribution(
            "data", [who, damage, GO_BACK.format(step=step) + ", and clip the gradients."], blamed
        )
    unsettled_steps = alarm.timeline.unsettled_steps()
    onset = (unsettled_steps[0] if unsettled_steps else alarm.timeline.last).number - 1
    who = f"It is the code: the updates went wrong from about step {onset:,}, and no sample led them."
    return Attribution("code", [who, damage, GO_BACK.format(step=onset) + ".", STEADY_TRAINING])


def _poisoned_embedding(alarm: Alarm) -> Attribution | None:
    """The cause when a few rows of an embedding are non-finite, and no other weight is."""
    poisoned = alarm.reports[0].poisoned
    if poisoned is None:
        return None
    ids = [token.id for token in poisoned.tokens]
    rows = f"row{'s' * (len(ids) > 1)} {listed(ids)} of {poisoned.modules[0]}"
    mend = "Load a sound checkpoint, or set the row to the mean of the others."
    reading = [
        sample
        for each in alarm.failed
        if each.own.module in poisoned.modules and not each.own.only_padding
        for sample in each.named(each.own.first_bad_outputs)
    ]
    blamed = [Suspect.of(sample, f"it reads a non-finite row of {poisoned.modules[0]}") for sample in reading]
    if poisoned.is_output_layer:
        who = f"It is the code: the weights are non-finite in {rows}, and in no other place."
        shared = "The output layer shares that embedding, so every sample fails, with that token or without."
        return Attribution("code", [who, shared, mend], blamed, False, "Dropping them would not help.")
    if all(each.own.only_padding for each in alarm.failed):
        who = f"It is the code: the weights are non-finite in {rows}, which the padding reads."
        return Attribution("code", [who, mend], data_in_doubt=False)
    if not blamed:
        return None
    who = f"It is the data: {_names(blamed)}. The weights are non-finite in {rows}, and in no other place."
    return Attribution("data", [who, f"Every sample with that token will fail. {mend}"], blamed, False)


def _no_labels(alarm: Alarm) -> Attribution | None:
    """The cause when the loss was taken over no labels, which gives 0 or NaN."""
    if alarm.failed:
        found = [(each, each.own.at_fault) for each in alarm.failed]
    else:
        found = [(each, set(range(len(each.samples)))) for each in alarm.replays]
    if not found or alarm.trigger not in ("zero_loss", "nonfinite_loss"):
        return None
    if any(each.own.stage == "forward" or not rows or rows - each.own.unlabelled for each, rows in found):
        return None
    blamed = [
        Suspect.of(sample, "its labels are all masked") for each, rows in found for sample in each.named(rows)
    ]
    if alarm.control is None and len(blamed) == len(alarm.batch) > 1:
        who = "It is the code: every label of every sample is masked."
        return Attribution(
            "code", [who, "Check how the prompts are masked, and the length limit."], [], False
        )
    who = f"It is the data: every label of {_names(blamed)} is masked."
    return Attribution("data", [who, WHY_NO_LABELS], blamed, False)


def _empty_side(alarm: Alarm) -> Attribution | None:
    """The data, if the samples at fault have a side that is all padding."""
    first = alarm.failed[0]
    if not first.own.at_fault or not first.own.at_fault <= first.own.empty:
        return None
    empty = [sample for each in alarm.failed for sample in each.named(each.own.at_fault & each.own.empty)]
    blamed = [Suspect.of(sample, "a side is nothing but padding") for sample in empty]
    return Attribution(
        "data",
        [
            f"It is the data: a side of {_names(blamed)} reaches the model as nothing but padding.",
            f"Values first go bad {_where_bad(first.own)}.",
            "The text may be empty, or lost to the vocabulary or the length limit. Filter after tokenising.",
        ],
        blamed,
        data_in_doubt=False,
    )


def _masking(alarm: Alarm) -> Attribution | None:
    """The code, if values go bad only at padded positions."""
    first = alarm.failed[0]
    if not all(each.own.only_padding for each in alarm.failed):
        return None
    sentences = [
        f"It is the code: values first go bad {_where_bad(first.own)}, and only at padded positions.",
        "The data is not at fault. This is what an attention row does when all of its keys are masked, as "
        "with left padding under a causal mask.",
    ]
    if first.fp32.stage is None:
        sentences.append(f"fp32 hides it, since a large negative mask becomes -inf in {first.own.precision}.")
    sentences.append("Pad on the right, or let every position attend to itself.")
    return Attribution("code", sentences, data_in_doubt=False)


def _overflow(alarm: Alarm) -> Attribution | None:
    """The precision, if fp32 is clean."""
    first = alarm.failed[0]
    own, fp32 = first.own, first.fp32
    if fp32.stage is not None:
        return None
    sentences = [f"It is the precision: {own.precision} overflows {_where_bad(own)}, and fp32 is clean."]
    peak = fp32.peaks.get(own.module or "", 0.0)
    if own.stage == "forward" and own.precision == "fp16" and peak > FP16_LIMIT:
        sentences.append(
            f"Values there reach {format_number(peak)}, and fp16 ends at {format_number(FP16_LIMIT)}."
        )
    if own.precision != "fp16":
        sentences.append("Run that part in fp32.")
    elif own.stage == "backward" and alarm.timeline.last.scale is None:
        sentences.append(
            "If the loop has a GradScaler this may be normal: give it to the Watchdog as scaler=."
        )
    elif own.stage == "backward":
        sentences.append("Train in bf16, which needs no loss scale, or run that part alone in fp32.")
    else:
        sentences.append("No loss scale can help. Train in bf16, or run that part in fp32 and try again.")
    at_fault = [
        sample for each in alarm.failed for sample in each.named(each.own.bad_outputs or each.own.at_fault)
    ]
    reason = f"it overflows in {own.precision}, and is finite in fp32"
    few = [Suspect.of(sample, reason) for sample in at_fault if _are_few(at_fault, alarm)]
    earlier = alarm.timeline.earlier_culprits()
    return Attribution("precision", sentences, earlier + few, data_in_doubt=bool(earlier))


def _bad_in_fp32(alarm: Alarm) -> Attribution:
    """The cause when values go bad even in fp32."""
    first = alarm.failed[0]
    where = f"{_where_bad(first.fp32)}" + ("" if first.own.precision == "fp32" else ", in fp32 too")
    at_fault = [sample for each in alarm.failed for sample in each.named(each.fp32.at_fault)]
    if at_fault and _are_few(at_fault, alarm):
        blamed = [Suspect.of(sample, f"it goes bad {where}") for sample in at_fault]
        return Attribution(
            "data", [f"It is the data: {_names(blamed)}. Values first go bad {where}."], blamed, False
        )
    if alarm.control is None:
        sentence = f"It is the code: values go bad {where}, and no sample is singled out."
        return Attribution("code", [sentence], data_in_doubt=False)
    batch = at_fault or [sample for each in alarm.failed for sample in each.samples]
    blamed = [Suspect.of(sample, f"its batch goes bad {where}") for sample in batch]
    sound = f"The batch of step {alarm.control.step:,} is still sound on these weights."
    return Attribution("data", [f"It is the data: this batch goes bad {where}.", sound], blamed, False)


def _spike(alarm: Alarm) -> Attribution:
    """The cause of a spike in which every value is finite."""
    timeline = alarm.timeline
    blamed = timeline.culprits(timeline.last)
    if not blamed and len(timeline.unsettled_steps()) >= MIN_BUILD_UP_STEPS:
        return _blame_earlier_steps(
            alarm, f"The {len(timeline.unsettled_steps())} steps before this one were already unsettled."
        )
    if not blamed and alarm.trigger == "loss_spike":
        blamed = timeline.outliers([timeline.last])
    if blamed:
        return Attribution("data", [f"It is the data: {_names(blamed)}."], blamed, False)
    if alarm.trigger == "loss_spike" and alarm.control is not None:
        sentences = [
            "It is the data: the whole batch is unlike those before it.",
            f"The batch of step {alarm.control.step:,} is still sound on these weights.",
            "Look for a stretch of shifted or foreign lines, and shuffle the corpus.",
        ]
        return Attribution(
            "data", sentences, [Suspect.of(each, "its whole batch stands out") for each in alarm.batch]
        )
    if not any(sample.squared_norm is not None for sample in alarm.batch):
        return Attribution(
            "unknown", ["The cause is unknown: the gradient could not be divided among the samples."]
        )
    return Attribution(
        "code", ["It is the code: training is unstable, and no sample stands out.", STEADY_TRAINING]
    )


def _not_reproduced(alarm: Alarm) -> Attribution:
    """The cause, if any can be told, when no replay went bad."""
    if not alarm.replays:
        return Attribution("unknown", ["The cause is unknown, since the step was not replayed."])
    if alarm.trigger == "zero_loss":
        sentence = "It is the code: every module's output is finite, so the loss function itself gives 0."
        return Attribution(
            "code", [sentence, "Check that the labels are not all masked."], data_in_doubt=False
        )
    sentences = [
        "The cause is unknown: the watched function is clean when replayed, forward and backward.",
        "Look at what happens outside it: other terms of the loss, gradients left from an earlier step, or "
        "faulty hardware.",
    ]
    return Attribution("unknown", sentences)


def _are_few(samples: Sequence[SampleRecord], alarm: Alarm) -> bool:
    return len(samples) <= len(alarm.batch) // 2


def _where_bad(replay: Replay) -> str:
    if replay.stage == "backward":
        return f"in the backward pass, in the gradient of {replay.module}"
    return "in the loss, after the last module" if replay.stage == "loss" else f"in {replay.module}"


def _names(suspects: Sequence[Suspect]) -> str:
    return listed([suspect.name for suspect in suspects])
