"""The samples that may be behind an alarm, by their gradients and losses in the steps up to it.

Each function's `steps` have the samples of every rank, and end with the step that tripped.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from statistics import median

from corpusscore.debug.watchdog.history import UNSETTLED_GRADIENT, UNSETTLED_LOSS, Step, StepSample
from corpusscore.debug.wording import format_number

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


def with_reason(samples: Iterable[StepSample], reason: str) -> list[StepSample]:
    """Copies of the samples, in the order in which they were trained on."""
    return [replace(sample, reason=reason) for sample in sorted(samples)]


def unsettled_steps(steps: list[Step]) -> list[Step]:
    """The unsettled steps that changed the weights and led up to the last one, in order."""
    found, calm = [], 0
    for step in reversed(steps[:-1]):
        if step.applied:
            calm = calm + 1 if step.is_calm else 0
            if calm == CALM_GAP:
                break
            if not step.is_calm:
                found.append(step)
    return found[::-1]


def earlier_culprits(steps: list[Step]) -> list[StepSample]:
    """The culprits of the first damaging gradient of the onset, or else of its largest."""
    onset = _onset(steps)
    # A modest gradient is to blame only if the model went wrong straight after it.
    able = [step for step in onset if step.gradient_ratio >= DAMAGING_GRADIENT or step in onset[-CALM_GAP:]]
    if owned := [(step, owners) for step in able if (owners := culprits(step, steps))]:
        return max(owned, key=lambda pair: min(pair[0].gradient_ratio, DAMAGING_GRADIENT))[1]
    # Without a replay, a few losses that lifted a whole step's mean are the next best evidence.
    unseen = [step for step in onset[:1] if not squared_norms(step) and not step.is_usual(step.loss)]
    return outliers(unseen, steps)


def culprits(step: Step, steps: list[Step]) -> list[StepSample]:
    """The owners of a sudden large gradient, which would have been ordinary without them.

    When training grows unstable by itself some sample always has the largest gradient, and is innocent.
    """
    owners, squares = _gradient_owners(step), list(squared_norms(step).values())
    if not owners or squares[0] == math.inf:
        return owners
    before = [each.gradient_ratio for each in steps if each.applied and each.number < step.number]
    sudden = step.gradient_ratio >= UNSETTLED_GRADIENT * median(before[-CALM_GAP:] or [1.0])
    rest = step.gradient_ratio * math.sqrt(sum(squares[len(owners) :]) / sum(squares))
    ordinary = rest < max(UNSETTLED_GRADIENT, step.gradient_ratio / DAMAGING_GRADIENT)
    return owners if sudden and ordinary else []


def lesser_suspects(steps: list[Step]) -> list[StepSample]:
    """Owners of large gradients, then outlying losses, from the steps before the model went wrong."""
    end = (_onset(steps) or unsettled_steps(steps)[:1] or steps)[-1].number
    sound = [step for step in steps if step.number <= end and (step.applied or step is steps[-1])]
    large = sorted((step for step in sound if not step.is_calm), key=lambda step: -step.gradient_ratio)
    return [owner for step in large for owner in _gradient_owners(step)] + outliers(sound, steps)


def outliers(chosen: list[Step], steps: list[Step]) -> list[StepSample]:
    """The samples of the chosen steps whose loss stood out. Recent steps and large gradients go first."""
    middles = {step: median(losses) for step in steps if (losses := step.finite_losses)}
    spread = [abs(loss - middle) for step, middle in middles.items() for loss in step.finite_losses]
    deviation = MAD_TO_DEVIATION * median(spread or [0.0])
    weighed = []
    for step in filter(middles.__contains__, chosen if deviation else []):
        middle = middles[step]
        weight = max(step.gradient_ratio, 1.0) * 0.5 ** ((steps[-1].number - step.number) / HALF_LIFE)
        bar = middle + max(OUTLYING_DEVIATIONS * deviation, (UNSETTLED_LOSS - 1) * abs(middle))
        for each in step.samples:
            if each.loss is not None and each.loss > bar:
                own, usual = format_number(each.loss), format_number(middle)
                reason = f"its loss was {own}, and the step's median {usual}"
                weighed.append((weight * (middle - each.loss), replace(each, reason=reason)))
    return [sample for _, sample in sorted(weighed)]


def squared_norms(step: Step) -> dict[StepSample, float]:
    """The squared gradient norm of each sample that was replayed, the largest first."""
    measured = [(each, each.squared_norm) for each in step.samples if each.squared_norm is not None]
    return dict(sorted(measured, key=lambda pair: -pair[1]))


def _onset(steps: list[Step]) -> list[Step]:
    """The first of the unsettled steps, while the model was still sound for most samples."""

    def is_mostly_sound(step: Step) -> bool:
        return not step.finite_losses or step.is_usual(median(step.finite_losses))

    return list(takewhile(is_mostly_sound, unsettled_steps(steps)))


def _gradient_owners(step: Step) -> list[StepSample]:
    """The few samples that made most of a step's gradient, if a few did."""
    squares = squared_norms(step)
    total = sum(squares.values())
    if total == math.inf:
        owners = [each for each in squares if squares[each] == math.inf]
        few = len(owners) <= max(len(squares) // 2, 1)
        return with_reason(owners, "its gradient was non-finite") if few else []
    bar = max(DOMINANT_FACTOR * median(list(squares.values())[1:] or [0.0]), total / 20)
    shares = {each: square / total for each, square in squares.items() if square > bar}
    if sum(shares.values()) < DOMINANT_SHARE:
        return []
    size = f"a gradient {format_number(step.gradient_ratio)} times the usual size"
    return [replace(each, reason=f"it made {share:.0%} of {size}") for each, share in shares.items()]
