"""A lesson: the correction that a user's marks make to each pair's evidence, and its file in a model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from corpusscore.checksums import read_sealed, write_sealed
from corpusscore.errors import DamagedFile, ModelError
from corpusscore.rank.reason_lists import Reasons, has_reason, relabelled
from corpusscore.rank.signals.catalogue import SIGNALS, Columns
from corpusscore.rank.verdicts import MAX_EVIDENCE, Verdicts
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.run_files import LESSONS
from corpusscore.text.ragged import Floats

# No mark on another pair lowers the evidence of a pair with one of these.
CERTAIN = (
    UNSCORABLE
    | Fault.SHIFTED
    | Fault.TEST_OVERLAP
    | Fault.NON_LINGUISTIC
    | Fault.COPIED
    | Fault.MOJIBAKE
    | Fault.ILL_FORMED
    | Fault.REPETITION
)
# A pair that is flagged with one of these stays so, until marks on pairs with that same reason overrule it.
HELD_REASONS = (
    *("untranslated", "wrong_language", "swapped", "garbled"),
    *("placeholders", "numbers", "address", "markup", "chatter"),
)
HELD_EVIDENCE = 0.05
# Beyond these log odds, more evidence says little more, and a lesson's slope leaves it as it is.
SLOPE_REACH = 6.0
# An input is held in one byte: so many steps to a spread, and so many spreads at most.
STEPS, MAX_SPREADS = 32, 3
# Weights on this grid make every sum exact in float32, so a pair's evidence is the same in any batch.
_WEIGHT_GRID = 2.0**-16
_BLOCK_ROWS = 2048
# In a run's signature: the lessons that its model had when it scored the run.
LESSONS_HASH = "lessons_hash"


class Scale(NamedTuple):
    """What is usual for one input of a lesson."""

    centre: float
    spread: float


# That of an input which is 0 or 1.
INDICATOR = Scale(0.0, 1.0)


@dataclass(frozen=True)
class Features:
    """All that a lesson reads of some pairs."""

    evidence: Floats  # before the lesson
    steps: NDArray[np.int8]  # [pairs, inputs]; 0 is usual, or not measured
    held: NDArray[np.uint16]  # a bit for each of HELD_REASONS that flags the pair
    certain: NDArray[np.bool_]

    @classmethod
    def measure(
        cls,
        scales: Mapping[str, Scale],
        inputs: Columns,
        evidence: Floats,
        reasons: Reasons,
        certain: NDArray[np.bool_],
    ) -> Self:
        """`inputs` are those of `signal_inputs`, and any others that have a scale."""
        held, inputs = np.zeros(len(evidence), np.uint16), dict(inputs)
        for bit, reason in enumerate(HELD_REASONS):
            flags = has_reason(reasons, reason) & (evidence >= 0)
            inputs[reason_input(reason)] = flags.astype(np.float32)
            held[flags] |= 1 << bit
        steps = np.zeros((len(evidence), len(scales)), np.int8)
        for at, (name, (centre, spread)) in enumerate(scales.items()):
            if name in inputs:
                spreads = ((inputs[name] - centre) / spread).clip(-MAX_SPREADS, MAX_SPREADS)
                steps[:, at] = np.where(np.isfinite(inputs[name]), np.rint(spreads * STEPS), 0)
        return cls(evidence, steps, held, certain)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def select(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, each.name)[rows] for each in fields(self)))

    def __len__(self) -> int:
        return len(self.evidence)


def signal_inputs(signals: Mapping[str, np.ndarray]) -> Columns:
    """The signals in forms that do not change when the sides do: one input for a signal and its mirror."""
    inputs: Columns = {}
    for name, signal in SIGNALS.items():
        both = [each for each in SIGNALS if each in (name, signal.mirror) and each in signals]
        if both[:1] == [name]:
            values = np.array([signals[each] for each in both], np.float32).mean(axis=0)
            inputs["+".join(both)] = np.abs(values) if signal.signed else values
    return inputs


def reason_input(reason: str) -> str:
    return f"reason:{reason}"


@dataclass(frozen=True)
class Lesson:
    """New evidence is a slope on the old, an offset, and a weight for each input."""

    scales: Mapping[str, Scale]
    weights: Sequence[float]  # for a spread of each input, in the order of `scales`
    slope: float
    offset: float
    lean: float  # the part of the offset that sets the cut. Without it, evidence is the log odds of a drop.
    overruled: Sequence[str]  # those of HELD_REASONS that no longer hold a flag

    def evidence(self, features: Features) -> Floats:
        """Each pair's evidence with the lesson. It is flagged from 0 up."""
        holding = sum(1 << bit for bit, reason in enumerate(HELD_REASONS) if reason not in self.overruled)
        evidence = self.own_evidence(features)
        held = np.flatnonzero(features.held & holding)
        evidence[held] = np.maximum(evidence[held], HELD_EVIDENCE / (1 + np.exp(-evidence[held])))
        return np.maximum(evidence, features.evidence, out=evidence, where=features.certain)

    def own_evidence(self, features: Features) -> Floats:
        """What the marks alone make of each pair, whatever the guards hold."""
        weights = (np.rint(np.array(self.weights) / STEPS / _WEIGHT_GRID) * _WEIGHT_GRID).astype(np.float32)
        evidence = np.empty(len(features), np.float32)
        for start in range(0, len(features), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            evidence[block] = features.steps[block].astype(np.float32) @ weights
        evidence += features.evidence.clip(-SLOPE_REACH, SLOPE_REACH) * np.float32(self.slope - 1)
        evidence += features.evidence + np.float32(self.offset)
        return evidence.clip(-MAX_EVIDENCE, MAX_EVIDENCE, out=evidence)

    def corrected(self, verdicts: Verdicts, signals: Columns, faults: NDArray[np.uint32]) -> Verdicts:
        """The verdicts on pairs that have just been scored, with the lesson."""
        reasons = pa.array(verdicts.reasons, pa.list_(pa.string()))
        certain = (faults & CERTAIN.value != 0) | (verdicts.evidence > MAX_EVIDENCE)
        features = Features.measure(self.scales, signal_inputs(signals), verdicts.evidence, reasons, certain)
        evidence = self.evidence(features)
        return Verdicts(evidence, relabelled(reasons, verdicts.flagged, evidence >= 0).to_pylist())

    def settled(self, values: Mapping[str, float]) -> Self:
        """The lesson for pairs in which these indicators always have these values."""
        weights = dict(zip(self.scales, self.weights, strict=True))
        offset = self.offset + sum(weights.pop(name) * value for name, value in values.items())
        scales = {name: self.scales[name] for name in weights}
        return replace(self, scales=scales, weights=tuple(weights.values()), offset=offset)

    def to_json(self) -> dict[str, Any]:
        return dict(json.loads(json.dumps(asdict(self))))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        scales = {name: Scale(*scale) for name, scale in stored["scales"].items()}
        slope, offset, lean = (stored[name] for name in ("slope", "offset", "lean"))
        return cls(scales, tuple(stored["weights"]), slope, offset, lean, tuple(stored["overruled"]))


def load_lessons(model: Path) -> tuple[Lesson, ...]:
    """What a model folder has been taught, in the order in which it applies."""
    path = model / LESSONS
    try:
        return tuple(map(Lesson.from_json, read_sealed(path)["lessons"])) if path.exists() else ()
    except DamagedFile as error:
        raise ModelError(f"{error} Learn again, or delete it to use the model without the marks.") from None


def save_lessons(model: Path, lessons: Sequence[Lesson]) -> None:
    if lessons:
        write_sealed(model / LESSONS, {"lessons": [lesson.to_json() for lesson in lessons]})
    else:
        (model / LESSONS).unlink(missing_ok=True)


def lessons_hash(lessons: Sequence[Lesson]) -> str | None:
    """By this a run knows the lessons that it was scored under. None if there are none."""
    stored = json.dumps([lesson.to_json() for lesson in lessons])
    return xxh3_128_hexdigest(stored.encode()) if lessons else None
