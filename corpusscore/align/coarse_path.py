"""The coarse path: the offset between the sides through the whole corpus, from sketches alone.

Viterbi's algorithm follows a narrow set of offsets, block by block, and looks far afield only when that set
stops explaining the lines. Time is therefore linear, and small where the files are in step.

A glossary that is learnt from shifted files is worthless, so this comes first and says what to learn from.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.glossary import SLOTS, fit_glossary
from corpusscore.align.link_scorer import distinct_pairs
from corpusscore.align.sides import Side, Sides, runs_of
from corpusscore.align.sketches import (
    FIRST_NAME_BYTE,
    FIRST_NUMBER_BYTE,
    IMPOSSIBLE,
    LENGTH_BYTE,
    LENGTH_OF_CODE,
    Doubles,
    Evidence,
    Integers,
    SketchScorer,
    fit_sketch_scorer,
    usual_run,
)
from corpusscore.compiled import compiled
from corpusscore.parallel import ordered_map
from corpusscore.text.ragged import starts_of
from corpusscore.text.words import split_words

# Blocks grow while all goes well, and shrink again where the offset is lost.
SHORT_BLOCK, LONG_BLOCK = 128, 2048
# The lines after a block that are searched with it.
LOOK_AHEAD = 32
# The second is twice the longest jump that is promised, as two jumps may fall close together.
NEAR_LINES, FAR_LINES = 16, 2048
# The cost of a change of offset, in nats: for a path to rely on, and for one that raises every suspicion.
CAUTIOUS_SWITCH_COST, EAGER_SWITCH_COST = 8.0, 2.0
# A change by d lines costs this times log(d) more. That is 10 nats at the farthest, where chance reaches 12.
DISTANCE_COST = 1.3
# The offset is lost if the best path fails to gain so many nats within so many lines.
MIN_GAIN, MAX_LINES_WITHOUT_GAIN = 8.0, 32
# Unrelated text would be searched afar in every block, so searches are rationed. One is earned for every so
# many lines, and so many can be saved up.
LINES_PER_SEARCH, MAX_SEARCHES = 1024, 32
# A corpus has bad pairs of its own, so no single pair says more than this against an offset, nor, since
# lines recur, more than that for one.
MIN_EVIDENCE, MAX_EVIDENCE = -3.0, 6.0
# Settles ties, as in a corpus that repeats itself, for the pairing that the files already have.
ZERO_OFFSET_BONUS = 0.02
# The offset of lines that match nothing.
UNALIGNED = np.iinfo(np.int32).max

# The sample is made of runs of this many pairs, from segments that are at least as long.
SAMPLE_RUN = 24
# The path may misplace a change of offset by a few lines.
CLEARANCE_LINES = 3
# A lexicon's cost is the sum of source length × target length. This much takes under a second.
MAX_SAMPLE_PAIRS, MAX_SAMPLE_COST = 40_000, 1.2e8
# Below this mean evidence for a pair, the path is too often wrong.
MIN_MEAN_EVIDENCE = 0.6


class Segments(NamedTuple):
    """Runs of source lines that seem to share one offset, in order. The lines between them match nothing."""

    starts: Integers
    stops: Integers
    offsets: Integers


@dataclass(frozen=True)
class CoarsePath:
    """The segments, with the sketches and the scorer that found them."""

    sides: Sides
    scorer: SketchScorer
    segments: Segments
    sample: Integers  # [side, pair]: the lines of the pairs to learn from


def find_coarse_path(sides: Sides, workers: int, eager: bool = False) -> CoarsePath:
    """The coarse path between two sides, neither of which may be empty.

    An `eager` one raises every suspicion. Words settle those more easily than a repair, so it samples fewer.
    """
    switch_cost, effort = (EAGER_SWITCH_COST, 0.4) if eager else (CAUTIOUS_SWITCH_COST, 1.0)

    def fitted(sample: Integers) -> SketchScorer:
        return fit_sketch_scorer(sides.source.sketches, sides.target.sketches, sample)

    def sampled(scorer: SketchScorer) -> Integers:
        return _draw_sample(sides, _find_segments(sides, scorer, CAUTIOUS_SWITCH_COST), effort)

    sample = sampled(fitted(np.zeros((2, 0), np.int64)))
    scorer = fitted(sample)
    if scorer.mean_evidence < MIN_MEAN_EVIDENCE:
        # Lengths say nothing in a corpus that is sorted by them, so some words are sketched too.
        classes = fit_glossary(*(lines.stems for lines in distinct_pairs(sides, sample))).classes
        sides = Sides(*(_with_words(*each, workers) for each in zip(sides, classes, strict=True)))
        sample = sampled(fitted(sample))
        scorer = fitted(sample)
    return CoarsePath(sides, scorer, _find_segments(sides, scorer, switch_cost), sample)


def _draw_sample(sides: Sides, segments: Segments, effort: float) -> Integers:
    """Evenly spread runs of the segments' pairs, as many as a glossary can afford."""
    starts, stops, offsets = np.array(segments)[:, segments.stops - segments.starts >= SAMPLE_RUN]
    firsts = starts_of(stops - starts - 2 * CLEARANCE_LINES)
    lengths = (LENGTH_OF_CODE[side.sketches[:: 1 + len(side) // 10_000, LENGTH_BYTE]] for side in sides)
    cost = np.prod([np.sqrt(np.mean(each**2)) for each in lengths]) + 1
    step = SAMPLE_RUN * max(firsts[-1] / effort / min(MAX_SAMPLE_PAIRS, MAX_SAMPLE_COST / cost), 1)
    chosen = np.add.outer(np.arange(0, firsts[-1], step).astype(np.int64), np.arange(SAMPLE_RUN))
    chosen = chosen[chosen < firsts[-1]]
    owners = np.searchsorted(firsts, chosen, "right") - 1
    lines = chosen - firsts[owners] + starts[owners] + CLEARANCE_LINES
    return np.stack([lines, lines + offsets[owners]])


def _with_words(side: Side, classes: Integers, workers: int) -> Side:
    """The side with sketches in which a word and its translation set one feature, in the place of names."""
    bits = np.where(classes >= 0, 1 << (8 * FIRST_NUMBER_BYTE + classes % 47), 0).astype("<i8")

    def features(start: int) -> Integers:
        words = split_words(side.texts(np.arange(start, min(start + LONG_BLOCK, len(side)))))
        of_words = np.append(bits[words.keys % SLOTS], 0)
        return np.bitwise_or.reduceat(of_words, words.starts)[:-1] * (np.diff(words.starts) > 0)

    sketches = side.sketches.copy()
    sketches[:, FIRST_NAME_BYTE:] = 0
    starts = range(0, len(side), LONG_BLOCK)
    for start, found in zip(starts, ordered_map(features, starts, workers), strict=True):
        sketches.view("<i8")[start : start + LONG_BLOCK, 0] |= found
    return replace(side, sketches=sketches)


def _find_segments(sides: Sides, scorer: SketchScorer, switch_cost: float) -> Segments:
    """The best path under `scorer`. A lower `switch_cost` gives more and shorter segments."""
    sources, targets = sides.source.sketches, sides.target.sketches
    # Where each line stands several times running, so does every chance likeness.
    run = max(usual_run(sources[:MAX_SAMPLE_PAIRS]), usual_run(targets[:MAX_SAMPLE_PAIRS]))
    path, ends = np.zeros(len(sources), np.int32), np.array([0, sides.last_offset])
    start, size, centre, searches = 0, SHORT_BLOCK, 0, float(MAX_SEARCHES)

    def search(reach: int, around_ends: int) -> tuple[Integers, bool]:
        """The offset of each line of the block and just after it, and whether it is lost there."""
        near_ends = np.add.outer(ends, np.arange(-around_ends, around_ends + 1)).ravel()
        offsets = np.concatenate([np.arange(centre - reach, centre + reach + 1), near_ends, [UNALIGNED]])
        distances = np.append(np.abs(offsets[:-1] - centre).clip(1), 3)
        costs = run * switch_cost + DISTANCE_COST * np.log(distances)
        evidence = scorer.score_band(sources[start : start + size + LOOK_AHEAD], targets, start + offsets)
        states, idle = _viterbi(evidence, offsets, costs, int(path[start - 1]) if start else 0)
        return offsets[states], idle >= MAX_LINES_WITHOUT_GAIN

    while start < len(sources):
        found, lost = search(NEAR_LINES, 0)
        if lost and size > SHORT_BLOCK:
            size = SHORT_BLOCK
            continue
        if lost and searches >= 1:
            found, searches = search(FAR_LINES, NEAR_LINES)[0], searches - 1
        path[start : start + size] = found[:size]
        if len(latest := np.sort(found[found != UNALIGNED][-LOOK_AHEAD:])):
            centre = int(latest[len(latest) // 2])  # the very last may be a chance likeness
        searches = min(searches + size / LINES_PER_SEARCH, MAX_SEARCHES)
        start, size = start + size, SHORT_BLOCK if lost else min(2 * size, LONG_BLOCK)
    runs = [(run.start, run.stop, path[run.start]) for run in runs_of(path) if path[run.start] != UNALIGNED]
    return Segments(*np.array(runs, np.int64).reshape(-1, 3).T)


@compiled()
def _viterbi(
    evidence: Evidence, offsets: Integers, costs: Doubles, first: int
) -> tuple[NDArray[np.int64], int]:
    """Each line's place in `offsets` on the best path from offset `first`, and the most lines without gain.

    A state is entered only from the best path so far, so the leaders and their entries are all the history.
    """
    lines, states = evidence.shape
    scores, entries = np.empty(states), np.zeros(states, np.int64)
    for state in range(states):
        scores[state] = 0.0 if offsets[state] == first else -np.inf
    path, entered = np.empty(lines, np.int64), np.empty(lines, np.int64)
    best = record = 0.0
    idle = longest_idle = 0
    for line in range(lines):
        for state in range(states):
            cell, switched = evidence[line, state], best - costs[state]
            gain = cell if cell <= IMPOSSIBLE else min(max(cell, MIN_EVIDENCE), MAX_EVIDENCE)
            gain = 0.0 if offsets[state] == UNALIGNED else gain + ZERO_OFFSET_BONUS * (offsets[state] == 0)
            entries[state] = line if switched > scores[state] else entries[state]
            scores[state] = max(scores[state], switched) + gain
        best = -np.inf
        for state in range(states):
            if scores[state] > best:
                best, path[line], entered[line] = scores[state], state, entries[state]
        record, idle = (best, 0) if best > record + MIN_GAIN else (record, idle + 1)
        longest_idle = max(longest_idle, idle)
    for line in range(lines - 2, -1, -1):
        if line >= entered[line + 1]:
            path[line], entered[line] = path[line + 1], entered[line + 1]
    return path, longest_idle
