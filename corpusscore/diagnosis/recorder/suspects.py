"""Which samples of the recent steps may have done the damage."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import median
from typing import Any, Self

from corpusscore.diagnosis.recorder.history import UNSETTLED_GRADIENT, UNSETTLED_LOSS, Sample, Step
from corpusscore.diagnosis.wording import figure

# A few samples own a step's gradient when each has this multiple of the others' median squared norm,
DOMINANT_FACTOR = 10.0
# and together they have this share of the whole.
DOMINANT_SHARE = 0.5
# Trouble is one stretch until this many calm steps interrupt it: a damaged model can meet an easy batch.
CALM_GAP = 3
# A gradient of this multiple of the usual can do the damage alone, so a larger one after it is an effect.
DAMAGING = 10.0
# A loss stands out at this many robust standard deviations above its step's median.
OUTLYING = 3.0
MAD_TO_DEVIATION = 1.4826
# Suspicion by loss alone halves with each of this many steps since.
HALF_LIFE = 20
# Beyond those that the verdict blames, this many are listed. Few enough to read, and to drop at no cost.
LESSER_SUSPECTS = 10


@dataclass(frozen=True)
class Suspect:
    line: Any
    step: int
    rank: int
    row: int
    loss: float | None
    reason: str

    @classmethod
    def of(cls, sample: Sample, reason: str) -> Self:
        return cls(sample.line, sample.step, sample.rank, sample.row, sample.loss, reason)

    @property
    def name(self) -> str:
        return Sample(self.step, self.rank, self.row, self.line, None, None).name


class Record:
    """The steps of the history with the samples of every rank. The last step is the one that tripped."""

    def __init__(self, steps: Sequence[Step], samples: Iterable[Sample]) -> None:
        self.steps, self.last = steps, steps[-1]
        self.samples: dict[int, list[Sample]] = defaultdict(list)
        for sample in samples:
            self.samples[sample.step].append(sample)

    def trouble(self) -> list[Step]:
        """The unsettled steps that changed the weights and led up to the last one, in order."""
        found, calm = [], 0
        for step in reversed(self.steps[:-1]):
            if step.applied:
                calm = calm + 1 if step.is_calm else 0
                if calm == CALM_GAP:
                    break
                if not step.is_calm:
                    found.append(step)
        return found[::-1]

    def onset(self) -> list[Step]:
        """The start of the trouble, while the model was still sound for most samples."""
        return list(takewhile(self._mostly_sound, self.trouble()))

    def instigators(self) -> list[Suspect]:
        """The culprits of the first damaging gradient of the onset, or else of its largest."""
        onset = self.onset()
        # A modest gradient is to blame only if the model went wrong straight after it.
        able = [step for step in onset if step.surprise >= DAMAGING or step in onset[-CALM_GAP:]]
        if owned := [(step, owners) for step in able if (owners := self.culprits(step))]:
            return max(owned, key=lambda pair: min(pair[0].surprise, DAMAGING))[1]
        # Without a replay, a few losses that lifted a whole step's mean are the next best evidence.
        unseen = [step for step in onset[:1] if not self._energies(step) and not step.is_usual(step.loss)]
        return self.outliers(unseen)

    def culprits(self, step: Step) -> list[Suspect]:
        """The owners of a gradient that came out of the blue, and would have been ordinary without them.

        When training grows unstable by itself some sample always has the largest gradient, and is innocent.
        """
        owners, energies = self.gradient_owners(step), self._energies(step)
        if not owners or energies[0] == math.inf:
            return owners
        before = [each.surprise for each in self.steps if each.applied and each.number < step.number]
        sudden = step.surprise >= UNSETTLED_GRADIENT * median(before[-CALM_GAP:] or [1.0])
        rest = step.surprise * math.sqrt(sum(energies[len(owners) :]) / sum(energies))
        return owners if sudden and rest < max(UNSETTLED_GRADIENT, step.surprise / DAMAGING) else []

    def _energies(self, step: Step) -> list[float]:
        energies = (sample.energy for sample in self.samples[step.number])
        return sorted((energy for energy in energies if energy is not None), reverse=True)

    def _mostly_sound(self, step: Step) -> bool:
        losses = self._losses(step)
        return not losses or step.is_usual(median(losses))

    def gradient_owners(self, step: Step) -> list[Suspect]:
        """The few samples that made most of a step's gradient, if a few did."""
        measured = [(each.energy, each) for each in self.samples[step.number] if each.energy is not None]
        measured.sort(key=lambda pair: -pair[0])
        total = sum(energy for energy, _ in measured)
        if total == math.inf:
            owners = [sample for energy, sample in measured if energy == math.inf]
            few = len(owners) <= max(len(measured) // 2, 1)
            return [Suspect.of(sample, "its gradient was non-finite") for sample in owners if few]
        others = median([energy for energy, _ in measured[1:]] or [0.0])
        owned = [pair for pair in measured if pair[0] > DOMINANT_FACTOR * others and pair[0] > total / 20]
        if sum(energy for energy, _ in owned) < DOMINANT_SHARE * total:
            return []
        size = f"a gradient {figure(step.surprise)} times the usual size"
        return [Suspect.of(sample, f"it made {energy / total:.0%} of {size}") for energy, sample in owned]

    def lesser_suspects(self) -> list[Suspect]:
        """Owners of large gradients, then outlying losses, from the steps before the model went wrong."""
        end = (self.onset() or self.trouble()[:1] or [self.last])[-1].number
        sound = [step for step in self.steps if step.number <= end and (step.applied or step is self.last)]
        large = sorted((step for step in sound if not step.is_calm), key=lambda step: -step.surprise)
        return [owner for step in large for owner in self.gradient_owners(step)] + self.outliers(sound)

    def outliers(self, steps: Sequence[Step]) -> list[Suspect]:
        """Samples whose loss stood out from their step's, weighed by that step's gradient and nearness."""
        middles = {step.number: median(losses) for step in self.steps if (losses := self._losses(step))}
        spread = [abs(loss - middles[step.number]) for step in self.steps for loss in self._losses(step)]
        deviation = MAD_TO_DEVIATION * median(spread or [0.0])
        weighed = []
        for step in steps:
            if step.number not in middles or not deviation:
                continue
            middle = middles[step.number]
            weight = max(step.surprise, 1.0) * 0.5 ** ((self.last.number - step.number) / HALF_LIFE)
            bar = middle + max(OUTLYING * deviation, (UNSETTLED_LOSS - 1) * abs(middle))
            for sample in self.samples[step.number]:
                if sample.loss is not None and sample.loss > bar:
                    reason = f"its loss was {figure(sample.loss)}, and the step's median {figure(middle)}"
                    weighed.append((weight * (sample.loss - middle), Suspect.of(sample, reason)))
        return [suspect for _, suspect in sorted(weighed, key=lambda pair: -pair[0])]

    def _losses(self, step: Step) -> list[float]:
        losses = (sample.loss for sample in self.samples[step.number])
        return [loss for loss in losses if loss is not None and math.isfinite(loss)]


def shortlist(blamed: Sequence[Suspect], lesser: Sequence[Suspect]) -> list[Suspect]:
    """All that are blamed and the first of the rest, each line once."""
    unique: dict[object, Suspect] = {}
    for suspect in (*blamed, *lesser):
        key = (suspect.step, suspect.rank, suspect.row) if suspect.line is None else str(suspect.line)
        unique.setdefault(key, suspect)
    return list(unique.values())[: len(blamed) + LESSER_SUSPECTS]
