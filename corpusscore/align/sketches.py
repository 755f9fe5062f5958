"""Eight-byte sketches of lines, and a scorer for how much two of them look like translations.

The first byte of a sketch codes the line's log length, as in Gale and Church's aligner. Each other bit is a
feature: a kind of punctuation, a hashed number or a hashed name. A translation tends to keep the features.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.text.characters import DENSE, DIGIT, INVISIBLE, LETTER, SPACE, UPPER, characters
from corpusscore.text.ragged import Ragged

Sketches = NDArray[np.uint8]  # [lines, SKETCH_BYTES]
Evidence = NDArray[np.float32]  # log likelihood ratios
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]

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
LINES_SAMPLED = 10_000
# Counts are smoothed over so many steps of the source's length, and so many of the length ratio.
LENGTH_BLUR, RATIO_BLUR = 8.0, 1.5
# A corpus of several references repeats each source up to this many times.
MAX_RUN = 16

_CODES = np.arange(256)
_LOG_LENGTHS = np.log(np.maximum(LENGTH_OF_CODE, 1))
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)
_BIT_STATES = np.stack([1 - _BITS, _BITS], axis=2)  # [byte value, bit, off or on]


def sketch_lines(texts: Ragged) -> Sketches:
    """The sketch of each text."""
    features, lengths = _features_and_lengths(*texts, *characters(), _BIT_OF_PUNCTUATION)
    sketches = features.astype("<i8").view(np.uint8).reshape(-1, SKETCH_BYTES)
    sketches[:, LENGTH_BYTE] = _length_codes(lengths)
    return sketches


def join_with_next(sketches: Sketches) -> Sketches:
    """The sketch of each line with the next one appended, or for the last line the first."""
    both, lengths = sketches | np.roll(sketches, -1, 0), LENGTH_OF_CODE[sketches[:, LENGTH_BYTE]]
    both[:, LENGTH_BYTE] = _length_codes(lengths + np.roll(lengths, -1))
    return both


def usual_run(sketches: Sketches) -> int:
    """How many times running the median line stands, apart from blank lines and long runs of boilerplate."""
    lasts = np.flatnonzero(np.append(np.diff(sketches.view(np.uint64)[:, 0]), 1)[: len(sketches)])
    runs = np.diff(lasts, prepend=-1)
    runs = runs[(runs <= MAX_RUN) & ~is_blank(sketches[lasts])]
    return int(np.median(np.repeat(runs, runs))) if len(runs) else 1


def is_blank(sketches: Sketches) -> NDArray[np.bool_]:
    return sketches[:, LENGTH_BYTE] == 0


@dataclass(frozen=True)
class SketchScorer:
    """The evidence that two sketches are of partners, as a sum of one table entry for each byte."""

    tables: Evidence  # [byte of the sketch, its value in the source, its value in the target]
    mean_evidence: float = np.inf  # in the pairs that it was fitted on

    def score_band(self, sources: Sketches, targets: Sketches, offsets: Integers) -> Evidence:
        """The evidence [i, k] for `sources[i]` and `targets[i + offsets[k]]`."""
        evidence = np.empty((len(sources), len(offsets)), np.float32)
        _look_up(self.tables, sources.view(np.uint64)[:, 0], targets.view(np.uint64)[:, 0], offsets, evidence)
        return evidence


def fit_sketch_scorer(sources: Sketches, targets: Sketches, sample: Integers) -> SketchScorer:
    """A scorer that tells the pairs of lines in `sample` from their neighbours.

    Their counts are added to a prior from each side's own statistics, so the sample may be small or empty.
    """
    # A neighbour that translates the same source again is a partner too, so repeats are stepped over.
    step = max(usual_run(sources[sample[0]]), usual_run(targets[sample[1]]))
    nearby = (sample[1] + step * np.resize([1, -1, 2, -2], sample.shape[1])) % len(targets)
    triples = np.stack([sources[sample[0]], targets[sample[1]], targets[nearby]])
    given, *others = triples.compress(triples[:, :, LENGTH_BYTE].all(axis=0), axis=1)  # none is blank
    sources, targets = _even_sample(sources), _even_sample(targets)

    def evidence(count: Callable[[Sketches, Sketches], Doubles], priors: tuple[Doubles, Doubles]) -> Doubles:
        related, unrelated = (
            count(given, other) + ASSUMED_PAIRS * prior for other, prior in zip(others, priors, strict=True)
        )
        return np.log(related / unrelated)

    tables = np.empty((SKETCH_BYTES, 256, 256), np.float32)
    tables[LENGTH_BYTE] = evidence(_count_lengths, _assumed_lengths(sources, targets)).clip(
        max=MAX_LENGTH_EVIDENCE
    )
    tables[LENGTH_BYTE, 0, :] = tables[LENGTH_BYTE, :, 0] = ONE_BLANK
    tables[LENGTH_BYTE, 0, 0] = BOTH_BLANK
    of_features = evidence(_count_features, _assumed_features(sources, targets)).reshape(-1, 8, 2, 2)
    by_source = np.einsum("vbs,nbst->nvbt", _BIT_STATES, of_features).reshape(-1, 256, 16)
    tables[LENGTH_BYTE + 1 :] = by_source @ _BIT_STATES.reshape(256, 16).T
    found = SketchScorer(tables).score_band(given, others[0], np.arange(1)).clip(-3, 3)
    return SketchScorer(tables, float(found.mean()) if len(found) >= ASSUMED_PAIRS else np.inf)


def _length_codes(lengths: Doubles) -> NDArray[np.uint8]:
    codes = np.minimum(1 + np.rint(np.log(np.maximum(lengths, 1)) * STEPS_PER_NAT), 255)
    return np.where(lengths > 0, codes, 0).astype(np.uint8)


@compiled()
def _features_and_lengths(
    codes: NDArray[np.uint32],
    starts: Integers,
    classes: NDArray[np.uint16],
    folded: NDArray[np.uint32],
    bit_of_punctuation: NDArray[np.uint8],
) -> tuple[Integers, Doubles]:
    """Each line's features, as the bits of one number, and its visible length."""
    features, lengths = np.zeros(len(starts) - 1, np.int64), np.zeros(len(starts) - 1)
    for line in range(len(features)):
        text = codes[starts[line] : starts[line + 1]]
        bits = length = previous = np.int64(0)
        # Branches are kept for rare events: one on each letter would be mispredicted in every word.
        for at in range(len(text)):
            kind = np.int64(classes[text[at]])
            length += (kind & (SPACE | INVISIBLE) == 0) + (DENSE_LENGTH - 1) * (kind & DENSE > 0)
            bits |= np.int64(bit_of_punctuation[min(text[at], np.uint32(0xFFFF))]) << 8 * PUNCTUATION_BYTE
            if kind & ~previous & (UPPER | DIGIT):
                key, end, last = 0, at, len(text) if kind & DIGIT else min(at + NAME_LETTERS, len(text))
                while end < last and classes[text[end]] & kind & (LETTER | DIGIT):
                    key, end = (key * 131 + folded[text[end]]) & 0xFFFFFF, end + 1
                if kind & DIGIT:
                    bits |= 1 << 8 * FIRST_NUMBER_BYTE + (key * 40503 >> 9) % NUMBER_BITS
                elif end == at + NAME_LETTERS:
                    bits |= 1 << 8 * FIRST_NAME_BYTE + (key * 40503 >> 9) % NAME_BITS
            previous = kind
        features[line], lengths[line] = bits, length
    return features, lengths


def _even_sample(sketches: Sketches) -> Sketches:
    sample = sketches[:: 1 + len(sketches) // LINES_SAMPLED]
    return sample if is_blank(sample).all() else sample[~is_blank(sample)]


def _blur(steps: float) -> Doubles:
    """The matrix that spreads a count over the codes near it, which wrap round."""
    weights = np.exp(-((((_CODES[:, None] - _CODES + 128) % 256 - 128) / steps) ** 2) / 2)
    return weights / weights.sum(axis=0)


def _count_lengths(sources: Sketches, targets: Sketches) -> Doubles:
    """The smoothed counts [source code, target code]."""
    counts = np.zeros((256, 256))
    np.add.at(counts, (sources[:, LENGTH_BYTE], targets[:, LENGTH_BYTE] - sources[:, LENGTH_BYTE]), 1)
    return (_blur(LENGTH_BLUR) @ counts @ _blur(RATIO_BLUR))[_CODES[:, None], _CODES - _CODES[:, None]]


def _assumed_lengths(sources: Sketches, targets: Sketches) -> tuple[Doubles, Doubles]:
    """The joint distribution of the length codes among partners, and among unrelated lines."""
    source, target = (_LOG_LENGTHS[side[:, LENGTH_BYTE]] for side in (sources, targets))
    shares = (
        _blur(LENGTH_BLUR)
        @ (np.bincount(sources[:, LENGTH_BYTE], minlength=256) + 0.1)
        / (len(source) + 25.6)
    )

    def joint(means: Doubles, variances: Doubles) -> Doubles:
        squares = (_LOG_LENGTHS - means[:, None]) ** 2 / variances[:, None]
        densities = (1 + squares / DEGREES_OF_FREEDOM) ** (-(DEGREES_OF_FREEDOM + 1) / 2)
        return densities * (shares / densities.sum(axis=1))[:, None]

    variances = ASSUMED_VARIANCE + ASSUMED_VARIANCE_PER_CHARACTER / np.exp(_LOG_LENGTHS)
    related = joint(_LOG_LENGTHS + np.median(target) - np.median(source), variances)
    return related, joint(
        np.full(256, np.median(target)), variances + max(target.var(), MIN_UNRELATED_VARIANCE)
    )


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


@compiled()
def _look_up(
    tables: Evidence,
    sources: NDArray[np.uint64],
    targets: NDArray[np.uint64],
    offsets: Integers,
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
