"""The cause of an alarm, from the evidence: the data, the precision or the code, and where."""

import math
from collections.abc import Iterable, Sized

from corpusscore.debug.tracing import FP16_LIMIT
from corpusscore.debug.watchdog.evidence import Evidence
from corpusscore.debug.watchdog.history import StepSample
from corpusscore.debug.watchdog.replay import Replay
from corpusscore.debug.watchdog.suspects import (
    culprits,
    earlier_culprits,
    outliers,
    squared_norms,
    unsettled_steps,
    with_reason,
)
from corpusscore.debug.wording import format_number, listed

# A spike after this many unsettled steps is their consequence.
MIN_BUILD_UP_STEPS = 2

STEADY_TRAINING = "Lower the learning rate or lengthen the warm-up, and clip the gradients."
WHY_NO_LABELS = "Its target may be empty, or its prompt may fill the length limit. Filter after tokenising."
KEEP_FP32 = "Keep the weights and the optimiser in fp32, and use autocast: Adam's epsilon is 0 in fp16."
GO_BACK = "Resume from a checkpoint before step {step:,}"
STILL_SOUND = "The batch of step {step:,} is still sound on these weights."
# In a sentence, it stands for the blamed samples until their lines are known.
BLAMED = "{blamed}"


class Verdict:
    """A cause ("data", "precision", "code" or "unknown"), its sentences and the samples that it blames.

    It is `conclusive` where the replay shows who is at fault, or clears the data. No lesser suspects are then
    listed, so that nobody drops good pairs for it.
    """

    futile: str | None = None  # why dropping the blamed samples would not help

    def __init__(
        self, cause: str, why: str, *more: str, blamed: Iterable[StepSample] = (), conclusive: bool = False
    ) -> None:
        opening = "The cause is unknown" if cause == "unknown" else f"It is the {cause}"
        self.cause, self.sentences = cause, [f"{opening}: {why}.", *more]
        self.blamed, self.conclusive = list(blamed), conclusive


def attribute(evidence: Evidence) -> Verdict:
    """The first cause that fits the evidence.

    The order matters. Damaged weights explain anything, and a masking fault often shows in fp16 alone.
    """
    if evidence.weights_are_damaged:
        return _earlier_damage(evidence)
    if evidence.failed:
        known = _poisoned_embedding(evidence) or _empty_side(evidence.failed) or _no_labels(evidence)
        return known or _masking(evidence.failed) or _overflow(evidence) or _bad_in_fp32(evidence)
    if evidence.trigger.endswith("spike"):
        return _spike(evidence)
    return _no_labels(evidence) or _not_reproduced(evidence)


def _earlier_damage(evidence: Evidence) -> Verdict:
    """The cause when the weights were bad before this step."""
    damage = f"The weights were already non-finite, in {listed(evidence.bad_weights)}."
    if control := evidence.control:
        then, now = format_number(control.then), format_number(control.now)
        change = f"had a loss of {then}, and now has {now} in fp32"
        damage = f"The weights are already damaged: the batch of step {control.step:,} {change}."
    for step in unsettled_steps(evidence.steps)[:1]:
        if step.cause in ("code", "precision") and not math.isfinite(step.gradient):
            why = f"this follows from the incident of step {step.number:,}"
            return Verdict(step.cause, why, damage, GO_BACK.format(step=step.number) + ".", conclusive=True)
    if evidence.trains_fp16 and not earlier_culprits(evidence.steps):
        return Verdict("precision", "the weights are fp16", damage, KEEP_FP32, conclusive=True)
    if len(evidence.steps) == 1:
        advice = "Check the checkpoint that was loaded, or the initialisation."
        return Verdict("code", "the model was broken before training", damage, advice)
    return _earlier_steps(evidence, damage)


def _earlier_steps(evidence: Evidence, damage: str) -> Verdict:
    """The cause when earlier steps did the harm: a few samples of one, or the updates as a whole."""
    if blamed := earlier_culprits(evidence.steps):
        why = f"the damage began at step {blamed[0].step:,}, with {BLAMED}"
        advice = GO_BACK.format(step=blamed[0].step) + ", and clip the gradients."
        return Verdict("data", why, damage, advice, blamed=blamed)
    onset = (unsettled_steps(evidence.steps) or evidence.steps[-1:])[0].number - 1
    why = f"the updates went wrong from about step {onset:,}, and no sample led them"
    return Verdict("code", why, damage, GO_BACK.format(step=onset) + ".", STEADY_TRAINING)


def _poisoned_embedding(evidence: Evidence) -> Verdict | None:
    """The cause when a few rows of an embedding are non-finite, and no other weight is."""
    if evidence.poisoned is None:
        return None
    modules, tokens, is_output_layer = evidence.poisoned
    rows = f"row{'s' * (len(tokens) > 1)} {listed([token.id for token in tokens])} of {modules[0]}"
    mend = "Load a sound checkpoint, or set the row to the mean of the others."
    reading = [each for each in evidence.failed if each.module in modules and not each.only_padding]
    readers = _union(each.first_bad_outputs for each in reading)
    blamed = with_reason(readers, f"it reads a non-finite row of {modules[0]}")
    if is_output_layer:
        why = f"the weights are non-finite in {rows}, and in no other place"
        shared = "The output layer shares that embedding, so every sample fails, with that token or without."
        verdict = Verdict("code", why, shared, mend, blamed=blamed, conclusive=True)
        verdict.futile = "Dropping them would not help."
        return verdict
    if all(each.only_padding for each in evidence.failed):
        why = f"the weights are non-finite in {rows}, which the padding reads"
        return Verdict("code", why, mend, conclusive=True)
    why = f"{BLAMED}. The weights are non-finite in {rows}, and in no other place"
    advice = f"Every sample with that token will fail. {mend}"
    return Verdict("data", why, advice, blamed=blamed, conclusive=True) if blamed else None


def _no_labels(evidence: Evidence) -> Verdict | None:
    """The cause when the loss was taken over no labels, which gives 0 or NaN."""
    found = [(each, each.at_fault) for each in evidence.failed]
    found = found or [(each, set(each.samples)) for each in evidence.replays]
    if not found or evidence.trigger not in ("zero_loss", "nonfinite_loss"):
        return None
    if any(each.stage == "forward" or not samples or samples - each.unlabelled for each, samples in found):
        return None
    blamed = with_reason(_union(samples for _, samples in found), "its labels are all masked")
    if evidence.control is None and len(blamed) == len(evidence.steps[-1].samples) > 1:
        advice = "Check how the prompts are masked, and the length limit."
        return Verdict("code", "every label of every sample is masked", advice, conclusive=True)
    why = f"every label of {BLAMED} is masked"
    return Verdict("data", why, WHY_NO_LABELS, blamed=blamed, conclusive=True)


def _empty_side(failed: list[Replay]) -> Verdict | None:
    """The data, if the samples at fault have a side that is all padding."""
    if not failed[0].at_fault or not failed[0].at_fault <= failed[0].empty:
        return None
    empty = _union(each.at_fault & each.empty for each in failed)
    return Verdict(
        "data",
        f"a side of {BLAMED} reaches the model as nothing but padding",
        f"Values first go bad {_where_bad(failed[0])}.",
        "The text may be empty, or lost to the vocabulary or the length limit. Filter after tokenising.",
        blamed=with_reason(empty, "a side is nothing but padding"),
        conclusive=True,
    )


def _masking(failed: list[Replay]) -> Verdict | None:
    """The code, if values go bad only at padded positions."""
    if not all(each.only_padding for each in failed):
        return None
    hidden = f"fp32 hides it, since a large negative mask becomes -inf in {failed[0].precision}."
    return Verdict(
        "code",
        f"values first go bad {_where_bad(failed[0])}, and only at padded positions",
        "The data is not at fault. This is what an attention row does when all of its keys are masked, as "
        "with left padding under a causal mask.",
        *([] if failed[0].fp32.stage else [hidden]),
        "Pad on the right, or let every position attend to itself.",
        conclusive=True,
    )


def _overflow(evidence: Evidence) -> Verdict | None:
    """The precision, if fp32 is clean."""
    first = evidence.failed[0]
    if first.fp32.stage:
        return None
    if first.precision != "fp16":
        more = ["Run that part in fp32."]
    elif first.stage == "backward" and evidence.steps[-1].scale is None:
        more = ["If the loop has a GradScaler this may be normal: give it to the Watchdog as scaler=."]
    elif first.stage == "backward":
        more = ["Train in bf16, which needs no loss scale, or run that part alone in fp32."]
    else:
        more = ["No loss scale can help. Train in bf16, or run that part in fp32 and try again."]
        if (peak := first.fp32.peaks.get(first.module or "", 0.0)) > FP16_LIMIT:
            more.insert(0, f"Values there reach {format_number(peak)}, and fp16 ends at {FP16_LIMIT:,.0f}.")
    at_fault = _union(each.bad_outputs or each.at_fault for each in evidence.failed)
    reason = f"it overflows in {first.precision}, and is finite in fp32"
    few = with_reason(at_fault, reason) if _are_few(at_fault, evidence) else []
    earlier = earlier_culprits(evidence.steps)
    why = f"{first.precision} overflows {_where_bad(first)}, and fp32 is clean"
    return Verdict("precision", why, *more, blamed=earlier + few, conclusive=not earlier)


def _bad_in_fp32(evidence: Evidence) -> Verdict:
    """The cause when values go bad even in fp32."""
    first = evidence.failed[0]
    where = _where_bad(first.fp32) + (", in fp32 too" if first.widened else "")
    at_fault = _union(each.fp32.at_fault for each in evidence.failed)
    if at_fault and _are_few(at_fault, evidence):
        blamed = with_reason(at_fault, f"it goes bad {where}")
        return Verdict("data", f"{BLAMED}. Values first go bad {where}", blamed=blamed, conclusive=True)
    if evidence.control is None:
        return Verdict("code", f"values go bad {where}, and no sample is singled out", conclusive=True)
    batch = at_fault or _union(each.samples for each in evidence.failed)
    blamed = with_reason(batch, f"its batch goes bad {where}")
    sound = STILL_SOUND.format(step=evidence.control.step)
    return Verdict("data", f"this batch goes bad {where}", sound, blamed=blamed, conclusive=True)


def _spike(evidence: Evidence) -> Verdict:
    """The cause of a spike in which every value is finite."""
    steps, last = evidence.steps, evidence.steps[-1]
    blamed, unsettled = culprits(last, steps), len(unsettled_steps(steps))
    if not blamed and unsettled >= MIN_BUILD_UP_STEPS:
        return _earlier_steps(evidence, f"The {unsettled} steps before this one were already unsettled.")
    if not blamed and evidence.trigger == "loss_spike":
        blamed = outliers([last], steps)
    if blamed:
        return Verdict("data", BLAMED, blamed=blamed, conclusive=True)
    if evidence.trigger == "loss_spike" and evidence.control:
        return Verdict(
            "data",
            "the whole batch is unlike those before it",
            STILL_SOUND.format(step=evidence.control.step),
            "Look for a stretch of shifted or foreign lines, and shuffle the corpus.",
            blamed=with_reason(last.samples, "its whole batch stands out"),
        )
    if not squared_norms(last):
        return Verdict("unknown", "the gradient could not be divided among the samples")
    return Verdict("code", "training is unstable, and no sample stands out", STEADY_TRAINING)


def _not_reproduced(evidence: Evidence) -> Verdict:
    """The cause, if any can be told, when no replay went bad."""
    if not evidence.replays:
        return Verdict("unknown", "the step was not replayed")
    if evidence.trigger == "zero_loss":
        why = "every module's output is finite, so the loss function itself gives 0"
        return Verdict("code", why, "Check that the labels are not all masked.", conclusive=True)
    advice = (
        "Look at what happens outside it: other terms of the loss, gradients left from an earlier step, or "
        "faulty hardware."
    )
    return Verdict("unknown", "the watched function is clean when replayed, forward and backward", advice)


def _union(groups: Iterable[Iterable[StepSample]]) -> set[StepSample]:
    return {sample for group in groups for sample in group}


def _are_few(samples: Sized, evidence: Evidence) -> bool:
    return len(samples) <= len(evidence.steps[-1].samples) // 2


def _where_bad(replay: Replay) -> str:
    if replay.stage == "backward":
        return f"in the backward pass, in the gradient of {replay.module}"
    return "in the loss, after the last module" if replay.stage == "loss" else f"in {replay.module}"
