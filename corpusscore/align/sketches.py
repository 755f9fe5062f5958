"""Eight-byte sketches of lines, and a scorer for how much two of them look like translations.

The first byte of a sketch codes the line's log length, as in Gale and Church's aligner. Each other bit is a
feature: a kind of punctuation, a hashed number or a hashed name. A translation tends to keep the features.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.text.characters import DENSE, DIGIT, INVISIBLE, LETTER, SPACE, UPPER, characters
from corpusscore.text.ragged import Ragged

Sketches = NDArray[np.uint8]  # [lines, SKETCH_BYTES]
Evidence = NDArray[np.float32]  # log likelihood ratios
Doubles = NDArray[np.float64]

SKETCH_BYTES = 8
LENGTH_BYTE, PUNCTUATION_BYTE, FIRST_NUMBER_BYTE, FIRST_NAME_BYTE = 0, 1, 2, 4
NUMBER_BITS, NAME_BITS = 16, 32
# Steps of 4%, well below the spread of length ratios, which reach 40,000 characters in one byte.
STEPS_PER_NAT = 24
# A Han character says about as much as three letters.
DENSE_LENGTH = 3
# Inflection and spelling leave the beginning of a name alone.
NAME_LETTERS = 3

_PUNCTUATION = ("?？؟¿", "!！¡", ":：", ",，、،", '"“”„«»「」', "(（[", "%％٪$€£", "/@&#=<{_")
_BIT_OF_PUNCTUATION = np.zeros(0x10000, np.uint8)
for _bit, _signs in enumerate(_PUNCTUATION):
    _BIT_OF_PUNCTUATION[[ord(sign) for sign in _signs]] = 1 << _bit

LENGTH_OF_CODE = np.concatenate([[0.0], np.exp(np.arange(255) / STEPS_PER_NAT)])

# The evidence where there is no such target line. Finite, so that sums of it stay numbers.
IMPOSSIBLE = -1e4
# Length ratios have heavy tails: Student's t with this many degrees of freedom.
DEGREES_OF_FREEDOM = 5
MAX_LENGTH_EVIDENCE = 3.5
BOTH_BLANK, ONE_BLANK = 2.0, -8.0
# What is assumed before any pair is known, and how many pairs that assumption is worth.
ASSUMED_VARIANCE, ASSUMED_VARIANCE_PER_CHARACTER, MIN_UNRELATED_VARIANCE = 0.02, 0.6, 0.1
ASSUMED_FEATURES_KEPT, ASSUMED_NAMES_KEPT = 0.7, 0.4
ASSUMED_PAIRS = 100
LINES_SAMPLED = 20_000

_LOG_LENGTHS = np.log(np.maximum(LENGTH_OF_CODE, 1))
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)
_BIT_STATES = np.stack([1 - _BITS, _BITS], axis=2)  # [byte value, bit, off or on]


def sketch_lines(texts: Ragged) -> Sketches:
    """The sketch of each text."""
    sketches = np.zeros((texts.row_count, SKETCH_BYTES), np.uint8)
    lengths = _set_features(*texts, *characters(), _BIT_OF_PUNCTUATION, sketches)
    sketches[:, LENGTH_BYTE] = _length_codes(lengths)
    return sketches


def join_with_next(sketches: Sketches) -> Sketches:
    """The sketch of each line with the next one appended. The last line has no next, and is left out."""
    both = sketches[:-1] | sketches[1:]
    lengths = LENGTH_OF_CODE[sketches[:, LENGTH_BYTE]]
    both[:, LENGTH_BYTE] = _length_codes(lengths[:-1] + lengths[1:])
    return both


def is_blank(sketches: Sketches) -> NDArray[np.bool_]:
    return sketches[:, LENGTH_BYTE] == 0


@dataclass(frozen=True)
class SketchScorer:
    """The evidence that two sketches are of partners, as a sum of one table entry for each byte."""

    tables: Evidence  # [byte of the sketch, its value in the source, its value in the target]

    def score_band(self, sources: Sketches, targets: Sketches, offsets: NDArray[np.int64]) -> Evidence:
        """The evidence [i, k] for `sources[i]` and `targets[i + offsets[k]]`."""
        evidence = np.empty((len(sources), len(offsets)), np.float32)
        _look_up(self.tables, sources.view(np.uint64)[:, 0], targets.view(np.uint64)[:, 0], offsets, evidence)
        return evidence


def initial_sketch_scorer(sources: Sketches, targets: Sketches) -> SketchScorer:
    """A first scorer that needs no pairs, only each side's own statistics."""
    sources, targets = _even_sample(sources), _even_sample(targets)
    source_lengths, target_lengths = (_LOG_LENGTHS[side[:, LENGTH_BYTE]] for side in (sources, targets))
    ratio = np.median(target_lengths) - np.median(source_lengths)
    variances = ASSUMED_VARIANCE + ASSUMED_VARIANCE_PER_CHARACTER / np.exp(_LOG_LENGTHS)
    partners = _log_density(_LOG_LENGTHS + ratio, variances)
    unrelated = _log_density(
        np.full(256, np.median(target_lengths)),
        variances + max(target_lengths.var(), MIN_UNRELATED_VARIANCE),
    )
    return _tabulate(partners - unrelated, *_assumed_features(sources, targets))


def fit_sketch_scorer(sources: Sketches, partners: Sketches, neighbours: Sketches) -> SketchScorer:
    """A scorer learnt from source lines, their partners, and a neighbour of each partner. None is blank."""
    lengths = _fit_lengths(sources, partners) - _fit_lengths(sources, neighbours)
    related, unrelated = (
        (_count_features(sources, targets) + ASSUMED_PAIRS * assumed) / (len(sources) + ASSUMED_PAIRS)
        for targets, assumed in zip((partners, neighbours), _assumed_features(sources, partners), strict=True)
    )
    return _tabulate(lengths, related, unrelated)


def _length_codes(lengths: Doubles) -> NDArray[np.uint8]:
    codes = np.minimum(1 + np.rint(np.log(np.maximum(lengths, 1)) * STEPS_PER_NAT), 255)
    return np.where(lengths > 0, codes, 0).astype(np.uint8)


@compiled()
def _set_features(
    codes: NDArray[np.uint32],
    starts: NDArray[np.int64],
    classes: NDArray[np.uint16],
    folded: NDArray[np.uint32],
    bit_of_punctuation: NDArray[np.uint8],
    sketches: Sketches,
) -> Doubles:
    """Set the features in `sketches`, and return each line's visible length."""
    lengths = np.zeros(len(sketches))
    for line in range(len(sketches)):
        length = previous = name = letters = number = 0
        end = starts[line + 1]
        for position in range(starts[line], end):
            code = codes[position]
            kind = classes[code]
            if not kind & (SPACE | INVISIBLE):
                length += DENSE_LENGTH if kind & DENSE else 1
            if kind & LETTER:
                if kind & UPPER and not previous & UPPER:
                    name, letters = folded[code], 1
                elif 0 < letters < NAME_LETTERS:
                    name, letters = name * 131 + folded[code], letters + 1
                    if letters == NAME_LETTERS:
                        bit = (name * 40503 >> 9) % NAME_BITS
                        sketches[line, FIRST_NAME_BYTE + bit // 8] |= 1 << bit % 8
            else:
                letters = 0
                if kind & DIGIT:
                    number = (number * 131 + folded[code]) & 0xFFFFFF
                    if position + 1 == end or not classes[codes[position + 1]] & DIGIT:
                        bit = (number * 40503 >> 9) % NUMBER_BITS
                        sketches[line, FIRST_NUMBER_BYTE + bit // 8] |= 1 << bit % 8
                        number = 0
                elif code < len(bit_of_punctuation):
                    sketches[line, PUNCTUATION_BYTE] |= bit_of_punctuation[code]
            previous = kind
        lengths[line] = length
    return lengths


def _even_sample(sketches: Sketches) -> Sketches:
    sample = sketches[:: 1 + len(sketches) // LINES_SAMPLED]
    return sample if is_blank(sample).all() else sample[~is_blank(sample)]


def _log_density(means: Doubles, variances: Doubles) -> Doubles:
    """The log density [source code, target code] of the target's length, given its mean and variance."""
    squares = (_LOG_LENGTHS - means[:, None]) ** 2 / variances[:, None]
    return (
        -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squares / DEGREES_OF_FREEDOM)
        - np.log(variances)[:, None] / 2
    )


def _fit_lengths(sources: Sketches, targets: Sketches) -> Doubles:
    """Regress the target's log length on the source's, with a variance that falls with length."""
    codes = sources[:, LENGTH_BYTE]
    lengths = _LOG_LENGTHS[targets[:, LENGTH_BYTE]]
    weights = np.ones(len(codes))
    for _ in range(6):
        means = _fit_line(_LOG_LENGTHS, codes, lengths, weights)
        squares = (lengths - means[codes]) ** 2
        variances = _fit_line(np.exp(-_LOG_LENGTHS / 2), codes, weights * squares, np.ones(len(codes)))
        variances = np.maximum(variances, (weights * squares).mean() / 2) + ASSUMED_VARIANCE / 10
        weights = (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + squares / variances[codes])
    return _log_density(means, variances)


def _fit_line(inputs: Doubles, codes: NDArray[np.uint8], values: Doubles, weights: Doubles) -> Doubles:
    """The weighted least-squares line through (`inputs[codes]`, `values`), at every code."""
    centred = inputs - np.average(inputs[codes], weights=weights)
    slope = (weights * centred[codes] * values).sum() / ((weights * centred[codes] ** 2).sum() + 1e-3)
    return np.average(values, weights=weights) + slope * centred


def _features(sketches: Sketches) -> NDArray[np.uint8]:
    return np.unpackbits(sketches[:, LENGTH_BYTE + 1 :], axis=1)


def _joint_table(total: float, source: Doubles, target: Doubles, both: Doubles) -> Doubles:
    """The table [feature, off or on in the source, off or on in the target] with these margins."""
    cells = [total - source - target + both, target - both, source - both, both]
    return np.stack(cells, axis=1).reshape(-1, 2, 2)


def _count_features(sources: Sketches, targets: Sketches) -> Doubles:
    counts = (_features(side).sum(axis=0, dtype=np.float64) for side in (sources, targets, sources & targets))
    return _joint_table(len(sources), *counts)


def _assumed_features(sources: Sketches, targets: Sketches) -> tuple[Doubles, Doubles]:
    """Each feature's joint distribution among partners, and among unrelated lines."""
    source, target = ((_features(side).sum(axis=0) + 0.5) / (len(side) + 10) for side in (sources, targets))
    kept = np.full(len(source), ASSUMED_FEATURES_KEPT)
    kept[8 * (FIRST_NAME_BYTE - 1) :] = ASSUMED_NAMES_KEPT
    both = kept * np.minimum(source, target) + (1 - kept) * source * target
    return _joint_table(1, source, target, both), _joint_table(1, source, target, source * target)


def _tabulate(lengths: Doubles, related: Doubles, unrelated: Doubles) -> SketchScorer:
    tables = np.empty((SKETCH_BYTES, 256, 256), np.float32)
    tables[LENGTH_BYTE] = np.minimum(lengths, MAX_LENGTH_EVIDENCE)
    tables[LENGTH_BYTE, 0, :] = tables[LENGTH_BYTE, :, 0] = ONE_BLANK
    tables[LENGTH_BYTE, 0, 0] = BOTH_BLANK
    ratios = np.log(related / unrelated).reshape(-1, 8, 2, 2)
    for table, of_byte in zip(tables[LENGTH_BYTE + 1 :], ratios, strict=True):
        by_source = np.einsum("vbs,bst->vbt", _BIT_STATES, of_byte)
        table[:] = by_source.reshape(256, -1) @ _BIT_STATES.reshape(256, -1).T
    return SketchScorer(tables)


@compiled()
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
