"""How much two sketches look like a line and its translation.

Evidence, here and throughout the package, is a log likelihood ratio in nats: partners against mere
neighbours. Neighbours are the right comparison, because in a sorted corpus they are alike too.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from corpusscore.alignment.sketches import (
    FIRST_NAME_BYTE,
    LENGTH_BYTE,
    LENGTH_OF_CODE,
    SKETCH_BYTES,
    Sketches,
    is_blank,
)

Evidence = NDArray[np.float32]
Floats = NDArray[np.float64]

# The evidence where there is no such target line. Finite, so that sums of it stay numbers.
IMPOSSIBLE = -1e4
# Length ratios have heavy tails: Student's t with this many degrees of freedom.
FREEDOM = 5
MOST_LENGTH_EVIDENCE = 3.5
BOTH_BLANK, ONE_BLANK = 2.0, -8.0
# What is assumed before any pair is known, and how many pairs that assumption is worth.
ASSUMED_VARIANCE, ASSUMED_VARIANCE_PER_CHARACTER, LEAST_UNRELATED_VARIANCE = 0.02, 0.6, 0.1
ASSUMED_MARKS_KEPT, ASSUMED_NAMES_KEPT = 0.7, 0.4
ASSUMED_PAIRS = 100
LINES_SAMPLED = 20_000

_LOG_LENGTHS = np.log(np.maximum(LENGTH_OF_CODE, 1))
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)
_BIT_STATES = np.stack([1 - _BITS, _BITS], axis=2)  # [byte value, bit, off or on]


@dataclass(frozen=True)
class Surface:
    tables: Evidence  # [byte of the sketch, its value in the source, its value in the target]

    def of_pairs(self, sources: Sketches, targets: Sketches) -> Evidence:
        return self.of_band(sources, targets, np.zeros(1, np.int64))[:, 0]

    def of_band(self, sources: Sketches, targets: Sketches, offsets: NDArray[np.int64]) -> Evidence:
        """Cell [i, k] is for `sources[i]` and `targets[i + offsets[k]]`."""
        evidence = np.empty((len(sources), len(offsets)), np.float32)
        _look_up(self.tables, sources.view(np.uint64)[:, 0], targets.view(np.uint64)[:, 0], offsets, evidence)
        return evidence


def assume_surface(sources: Sketches, targets: Sketches) -> Surface:
    """A first model that needs no pairs, only each side's own statistics."""
    sources, targets = _spread(sources), _spread(targets)
    source_lengths, target_lengths = (_LOG_LENGTHS[side[:, LENGTH_BYTE]] for side in (sources, targets))
    ratio = np.median(target_lengths) - np.median(source_lengths)
    variances = ASSUMED_VARIANCE + ASSUMED_VARIANCE_PER_CHARACTER / np.exp(_LOG_LENGTHS)
    partners = _log_density(_LOG_LENGTHS + ratio, variances)
    unrelated = _log_density(
        np.full(256, np.median(target_lengths)),
        variances + max(target_lengths.var(), LEAST_UNRELATED_VARIANCE),
    )
    return _tabulate(partners - unrelated, *_assumed_marks(sources, targets))


def fit_surface(sources: Sketches, partners: Sketches, neighbours: Sketches) -> Surface:
    """Learn from source lines, their partners, and a neighbour of each partner. None is blank."""
    lengths = _fit_lengths(sources, partners) - _fit_lengths(sources, neighbours)
    related, unrelated = (
        (_count_marks(sources, targets) + ASSUMED_PAIRS * assumed) / (len(sources) + ASSUMED_PAIRS)
        for targets, assumed in zip((partners, neighbours), _assumed_marks(sources, partners), strict=True)
    )
    return _tabulate(lengths, related, unrelated)


def _spread(sketches: Sketches) -> Sketches:
    sample = sketches[:: 1 + len(sketches) // LINES_SAMPLED]
    return sample if is_blank(sample).all() else sample[~is_blank(sample)]


def _log_density(means: Floats, variances: Floats) -> Floats:
    """[source code, target code], given the target's log length as a function of the source's code."""
    squares = (_LOG_LENGTHS - means[:, None]) ** 2 / variances[:, None]
    return -(FREEDOM + 1) / 2 * np.log1p(squares / FREEDOM) - np.log(variances)[:, None] / 2


def _fit_lengths(sources: Sketches, targets: Sketches) -> Floats:
    """Regress the target's log length on the source's, with a variance that falls with length."""
    codes = sources[:, LENGTH_BYTE]
    lengths = _LOG_LENGTHS[targets[:, LENGTH_BYTE]]
    weights = np.ones(len(codes))
    for _ in range(6):
        means = _fit_line(_LOG_LENGTHS, codes, lengths, weights)
        squares = (lengths - means[codes]) ** 2
        variances = _fit_line(np.exp(-_LOG_LENGTHS / 2), codes, weights * squares, np.ones(len(codes)))
        variances = np.maximum(variances, (weights * squares).mean() / 2) + ASSUMED_VARIANCE / 10
        weights = (FREEDOM + 1) / (FREEDOM + squares / variances[codes])
    return _log_density(means, variances)


def _fit_line(inputs: Floats, codes: NDArray[np.uint8], values: Floats, weights: Floats) -> Floats:
    """The weighted least-squares line through (`inputs[codes]`, `values`), at every code."""
    centred = inputs - np.average(inputs[codes], weights=weights)
    slope = (weights * centred[codes] * values).sum() / ((weights * centred[codes] ** 2).sum() + 1e-3)
    return np.average(values, weights=weights) + slope * centred


def _marks(sketches: Sketches) -> NDArray[np.uint8]:
    return np.unpackbits(sketches[:, LENGTH_BYTE + 1 :], axis=1)


def _joint(total: float, source: Floats, target: Floats, both: Floats) -> Floats:
    """[mark, off or on in the source, off or on in the target]."""
    cells = [total - source - target + both, target - both, source - both, both]
    return np.stack(cells, axis=1).reshape(-1, 2, 2)


def _count_marks(sources: Sketches, targets: Sketches) -> Floats:
    counts = (_marks(side).sum(axis=0, dtype=np.float64) for side in (sources, targets, sources & targets))
    return _joint(len(sources), *counts)


def _assumed_marks(sources: Sketches, targets: Sketches) -> tuple[Floats, Floats]:
    """Each mark's joint distribution among partners, and among unrelated lines."""
    source, target = ((_marks(side).sum(axis=0) + 0.5) / (len(side) + 10) for side in (sources, targets))
    kept = np.full(len(source), ASSUMED_MARKS_KEPT)
    kept[8 * (FIRST_NAME_BYTE - 1) :] = ASSUMED_NAMES_KEPT
    both = kept * np.minimum(source, target) + (1 - kept) * source * target
    return _joint(1, source, target, both), _joint(1, source, target, source * target)


def _tabulate(lengths: Floats, related_marks: Floats, unrelated_marks: Floats) -> Surface:
    tables = np.empty((SKETCH_BYTES, 256, 256), np.float32)
    tables[LENGTH_BYTE] = np.minimum(lengths, MOST_LENGTH_EVIDENCE)
    tables[LENGTH_BYTE, 0, :] = tables[LENGTH_BYTE, :, 0] = ONE_BLANK
    tables[LENGTH_BYTE, 0, 0] = BOTH_BLANK
    ratios = np.log(related_marks / unrelated_marks).reshape(-1, 8, 2, 2)
    for table, of_byte in zip(tables[LENGTH_BYTE + 1 :], ratios, strict=True):
        by_source = np.einsum("vbs,bst->vbt", _BIT_STATES, of_byte)
        table[:] = by_source.reshape(256, -1) @ _BIT_STATES.reshape(256, -1).T
    return Surface(tables)


@njit(cache=True, nogil=True)
def _look_up(
    tables: Evidence,
    sources: NDArray[np.uint64],
    targets: NDArray[np.uint64],
    offsets: NDArray[np.int64],
    evidence: Evidence,
) -> None:
    for row in range(len(sources)):
        source = np.int64(sources[row])
        for column in range(len(offsets)):
            line = row + offsets[column]
            total = np.float32(IMPOSSIBLE)
            if 0 <= line < len(targets):
                target = np.int64(targets[line])
                total = np.float32(0)
                for byte in range(SKETCH_BYTES):
                    total += tables[byte, source >> 8 * byte & 255, target >> 8 * byte & 255]
            evidence[row, column] = total
