"""The coarse path: the offset between the sides through the whole corpus, from sketches alone.

Viterbi's algorithm follows a narrow set of offsets, block by block, and looks far afield only when that set
stops explaining the lines. Time is therefore linear, and small where the files are in step.

A glossary that is learnt from shifted files is worthless, so this comes first and says what to learn from.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.glossary import MIN_PAIRS, Glossary, fit_glossary, words_of
from corpusscore.align.sides import SOURCE, TARGET, LineRange, Sides, SideTexts
from corpusscore.align.sketches import (
    FIRST_NAME_BYTE,
    FIRST_NUMBER_BYTE,
    IMPOSSIBLE,
    LENGTH_BYTE,
    LENGTH_OF_CODE,
    Evidence,
    Sketches,
    SketchScorer,
    fit_sketch_scorer,
    initial_sketch_scorer,
    is_blank,
)
from corpusscore.compiled import compiled
from corpusscore.parallel import ordered_map

# Blocks grow while all goes well, and shrink again where the offset is lost.
SHORT_BLOCK, LONG_BLOCK = 128, 2048
NEAR_LINES = 16
# Twice the longest jump that is promised, as two jumps may fall close together.
FAR_LINES = 2048
# Among thousands of offsets, chance alone reaches about 12 nats.
FAR_EVIDENCE = 18.0
# A block is searched afar if the best path fails to gain so many nats within so many lines.
MIN_GAIN, MAX_LINES_WITHOUT_GAIN = 8.0, 32
# Unrelated text would be searched afar in every block, so searches are rationed. One is earned for every so
# many lines, and so many can be saved up.
LINES_PER_SEARCH, MAX_SEARCHES = 1024, 32
# A corpus has bad pairs of its own, so no single pair says more than this against an offset, nor, since
# lines recur, more than that for one.
MIN_EVIDENCE, MAX_EVIDENCE = -3.0, 6.0
# Settles ties, as in a corpus that repeats itself, for the pairing that the files already have.
ZERO_OFFSET_BONUS = 0.02
# The offset of the state in which lines match nothing.
_UNALIGNED = np.iinfo(np.int32).max
_NEAR_OFFSETS, _FAR_OFFSETS = np.arange(-NEAR_LINES, NEAR_LINES + 1), np.arange(-FAR_LINES, FAR_LINES + 1)

# The sample is made of segments of this many lines.
SAMPLE_SEGMENT_LINES = 24
# The path may misplace a change of offset by a few lines.
CLEARANCE_LINES = 3
# A lexicon's cost is the sum of source length × target length. This much takes under a second.
MAX_SAMPLE_PAIRS, MAX_SAMPLE_COST = 40_000, 1.2e8

# The cost of a change of offset, in nats: for a path to rely on, and for one that raises every suspicion.
CAUTIOUS_SWITCH_COST, EAGER_SWITCH_COST = 8.0, 2.0
# Below this mean evidence for a pair, the path is too often wrong.
MIN_MEAN_EVIDENCE = 0.6
MIN_SCORER_PAIRS = 200
# A corpus of several references repeats each source up to this many times.
MAX_RUN = 16


@dataclass(frozen=True)
class Segment:
    """Source lines `start` to `stop` (from 0, `stop` excluded) that seem to share one offset."""

    start: int
    stop: int
    offset: int
    unaligned: bool = False  # nothing matches these lines, and the offset means nothing

    def __len__(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class AlignedSample:
    """Short segments from all along the path, which supply the pairs that the scorers learn from."""

    segments: list[Segment]

    @property
    def ranges(self) -> list[tuple[LineRange, LineRange]]:
        return [
            ((segment.start, segment.stop), (segment.start + segment.offset, segment.stop + segment.offset))
            for segment in self.segments
        ]

    def lines(self) -> NDArray[np.int64]:
        """The line numbers, as [source or target, pair]."""
        pairs = [(at, at + each.offset) for each in self.segments for at in range(each.start, each.stop)]
        return np.array(pairs, np.int64).reshape(-1, 2).T

    def distinct(self, texts: Iterable[SideTexts]) -> dict[tuple[str, str], list[int]]:
        """The two line numbers of each distinct pair, given the text of `ranges`.

        A repeat would make a word's translation look firm. Of consecutive pairs that share a side, the middle
        one stands for all: it is right even if they are a line out of step.
        """
        pairs = (pair for block in texts for pair in zip(*block, strict=True))
        numbered = list(zip(pairs, self.lines().T.tolist(), strict=True))
        for side in (SOURCE, TARGET):
            runs = (list(run) for _, run in groupby(numbered, key=lambda entry: entry[0][side]))
            numbered = [run[len(run) // 2] for run in runs]
        return dict(numbered)


@dataclass(frozen=True)
class CoarsePath:
    """Segments that cover every source line, with the sketches and the scorer that found them."""

    sides: Sides
    sketch_scorer: SketchScorer
    segments: list[Segment]
    sample: AlignedSample


def find_coarse_path(sides: Sides, workers: int, switch_cost: float = CAUTIOUS_SWITCH_COST) -> CoarsePath:
    """The coarse path between two sides, neither of which may be empty.

    A lower `switch_cost`, in nats, gives more and shorter segments.
    """
    scorer, sample, evidence = _refit(sides, initial_sketch_scorer(sides.sources, sides.targets))
    if evidence < MIN_MEAN_EVIDENCE:
        # Lengths say nothing in a corpus that is sorted by them, so some words are sketched too.
        pairs = sample.distinct(sides.excerpts(sample.ranges))
        if len(pairs) >= MIN_PAIRS:
            sides = _sketch_words(sides, fit_glossary(*map(words_of, zip(*pairs, strict=True))), workers)
            if fitted := _fit_to_sample(sides, sample):
                scorer = fitted[0]
            scorer, sample, _ = _refit(sides, scorer)
    segments = _find_segments(sides.sources, sides.targets, scorer, switch_cost)
    if switch_cost == CAUTIOUS_SWITCH_COST:
        sample = _draw_sample(sides, segments)
    return CoarsePath(sides, scorer, segments, sample)


def _refit(sides: Sides, scorer: SketchScorer) -> tuple[SketchScorer, AlignedSample, float]:
    """A better scorer, the sample that taught it, and the mean evidence that it finds in a pair."""
    sample = _draw_sample(sides, _find_segments(sides.sources, sides.targets, scorer, CAUTIOUS_SWITCH_COST))
    scorer, evidence = _fit_to_sample(sides, sample) or (scorer, np.inf)
    return scorer, sample, evidence


def _fit_to_sample(sides: Sides, sample: AlignedSample) -> tuple[SketchScorer, float] | None:
    """A scorer and its mean evidence in a pair, or None if the sample is too small."""
    source_lines, target_lines = sample.lines()
    # A neighbour that translates the same source again is a partner too, so repeats are stepped over.
    step = max(_usual_run(sides.sources[source_lines]), _usual_run(sides.targets[target_lines]))
    nearby = (target_lines + step * np.resize([1, -1, 2, -2], len(target_lines))) % len(sides.targets)
    sketches = sides.sources[source_lines], sides.targets[target_lines], sides.targets[nearby]
    usable = ~np.any([is_blank(side) for side in sketches], axis=0)
    if usable.sum() < MIN_SCORER_PAIRS:
        return None
    sources, partners, neighbours = (side[usable] for side in sketches)
    scorer = fit_sketch_scorer(sources, partners, neighbours)
    evidence = scorer.score_band(sources, partners, np.zeros(1, np.int64))[:, 0]
    return scorer, float(np.clip(evidence, -3, 3).mean())


def _usual_run(sketches: Sketches) -> int:
    """How many times running the median line stands, apart from blank lines and long runs of boilerplate."""
    changes = np.flatnonzero((sketches[1:] != sketches[:-1]).any(axis=1)) + 1
    runs = np.diff(changes, prepend=0, append=len(sketches))
    runs = runs[(runs <= MAX_RUN) & ~is_blank(sketches[np.cumsum(runs) - 1])] if len(sketches) else runs[:0]
    return int(np.median(np.repeat(runs, runs))) if len(runs) else 1


def _draw_sample(sides: Sides, segments: Sequence[Segment]) -> AlignedSample:
    """Evenly spread pieces of the aligned segments, as many as a glossary can afford."""
    starts = [
        (start, segment)
        for segment in segments
        if not segment.unaligned and len(segment) >= SAMPLE_SEGMENT_LINES
        for start in range(
            segment.start + CLEARANCE_LINES, segment.stop - CLEARANCE_LINES, SAMPLE_SEGMENT_LINES
        )
    ]
    source, target = (
        LENGTH_OF_CODE[side[:: 1 + len(side) // 10_000, LENGTH_BYTE]]
        for side in (sides.sources, sides.targets)
    )
    cost = np.sqrt(np.mean(source**2) * np.mean(target**2)) + 1
    max_segments = int(min(MAX_SAMPLE_PAIRS, MAX_SAMPLE_COST / cost)) // SAMPLE_SEGMENT_LINES + 1
    chosen = (
        starts[index] for index in np.linspace(0, len(starts) - 1, min(max_segments, len(starts)), dtype=int)
    )
    return AlignedSample(
        [
            Segment(start, min(start + SAMPLE_SEGMENT_LINES, segment.stop - CLEARANCE_LINES), segment.offset)
            for start, segment in chosen
        ]
    )


def _sketch_words(sides: Sides, glossary: Glossary, workers: int) -> Sides:
    """Sketches in which a word and its translation set the same feature, in the place of names."""
    sketches = sides.sources.copy(), sides.targets.copy()
    bits = [
        np.where(classes >= 0, 1 << (8 * FIRST_NUMBER_BYTE + classes % 47), 0).astype("<i8")
        for classes in glossary.classes
    ]

    def sketch(block: SideTexts) -> list[Sketches]:
        sketched = []
        for texts, of_side in zip(block, bits, strict=True):
            words = words_of(texts)
            of_words = np.append(of_side[words.keys % len(of_side)], 0)
            of_lines = np.bitwise_or.reduceat(of_words, words.starts)[:-1] * (np.diff(words.starts) > 0)
            sketched.append(of_lines.view(np.uint8).reshape(-1, 8))
        return sketched

    done = [0, 0]
    for sketched in ordered_map(sketch, sides.blocks(), workers):
        for side, part in enumerate(sketched):
            lines = sketches[side][done[side] : done[side] + len(part)]
            lines[:, FIRST_NAME_BYTE:] = 0
            lines |= part[: len(lines)]
            done[side] += len(part)
    return replace(sides, sources=sketches[0], targets=sketches[1])


def _find_segments(
    sources: Sketches, targets: Sketches, scorer: SketchScorer, switch_cost: float
) -> list[Segment]:
    """The best path under `scorer`, by Viterbi's algorithm over blocks of lines."""
    # Where each line stands several times running, so does every chance likeness.
    run = max(_usual_run(side[:MAX_SAMPLE_PAIRS]) for side in (sources, targets))
    search = _Viterbi(run * switch_cost)
    ends = np.array([0, len(targets) - len(sources)])
    start, size, centre, searches = 0, SHORT_BLOCK, 0, float(MAX_SEARCHES)
    while start < len(sources):
        block = sources[start : start + size]
        offsets = np.union1d(centre + _NEAR_OFFSETS, ends)
        frontier = search.attempt(start, offsets, scorer.score_band(block, targets, start + offsets))
        lost = frontier.lines_without_gain >= MAX_LINES_WITHOUT_GAIN
        if lost and size > SHORT_BLOCK:
            size = SHORT_BLOCK
            continue
        if lost and searches >= 1:
            searches -= 1
            far = np.concatenate([centre + _FAR_OFFSETS, *(end + _NEAR_OFFSETS for end in ends)])
            peaks = _peaks(scorer.score_band(block, targets, start + far))
            best = np.argpartition(-peaks, 4)[:4]
            offsets = np.union1d(offsets, far[best[peaks[best] >= run * FAR_EVIDENCE]])
            frontier = search.attempt(start, offsets, scorer.score_band(block, targets, start + offsets))
        search.accept(frontier)
        centre = frontier.leading_offset if frontier.leading_offset != _UNALIGNED else centre
        searches = min(searches + size / LINES_PER_SEARCH, MAX_SEARCHES)
        start, size = start + size, SHORT_BLOCK if lost else min(2 * size, LONG_BLOCK)
    return search.segments(len(sources))


@dataclass(frozen=True)
class _Frontier:
    """The states of the search after a block: one for each offset, and last the unaligned one."""

    offsets: NDArray[np.int64]
    scores: NDArray[np.float64]
    entries: NDArray[np.int64]  # the line at which the best path into each state entered it
    leaders: NDArray[np.int64]  # a row for each change of the best path: line, offset, entry
    lines_without_gain: int

    @property
    def leading_offset(self) -> int:
        return int(self.offsets[self.scores.argmax()])


class _Viterbi:
    """The search so far. A state is entered only from the best path, so the leaders are all the history."""

    def __init__(self, switch_cost: float) -> None:
        self.switch_cost = switch_cost
        no_leaders = np.zeros((0, 3), np.int64)
        self.frontier = _Frontier(
            np.array([0, _UNALIGNED]), np.array([0, -switch_cost]), np.zeros(2, int), no_leaders, 0
        )
        self.history = [np.zeros((1, 3), np.int32)]

    def attempt(self, start: int, offsets: NDArray[np.int64], evidence: Evidence) -> _Frontier:
        """The frontier after one more block. Nothing changes until it is accepted."""
        before = self.frontier
        offsets = np.append(offsets, _UNALIGNED)
        places = np.searchsorted(before.offsets, offsets)
        scores = np.where(before.offsets[places] == offsets, before.scores[places], -np.inf)
        entries = before.entries[places]
        leaders = np.empty((len(evidence), 3), np.int64)
        changes, unaligned = _advance(evidence, start, offsets, scores, entries, self.switch_cost, leaders)
        return _Frontier(offsets, scores, entries, leaders[:changes], unaligned)

    def accept(self, frontier: _Frontier) -> None:
        self.frontier = frontier
        self.history.append(frontier.leaders.astype(np.int32))

    def segments(self, lines: int) -> list[Segment]:
        """The best path, traced back from the last of `lines`."""
        history, segments = np.concatenate(self.history), []
        changes = np.ascontiguousarray(history[:, 0])
        while lines > 0:
            _, offset, entry = history[changes.searchsorted(np.int32(lines)) - 1].tolist()
            segments.append(
                Segment(entry, lines, 0 if offset == _UNALIGNED else offset, offset == _UNALIGNED)
            )
            lines = entry
        return segments[::-1]


@compiled()
def _advance(
    evidence: Evidence,
    start: int,
    offsets: NDArray[np.int64],
    scores: NDArray[np.float64],
    entries: NDArray[np.int64],
    switch_cost: float,
    leaders: NDArray[np.int64],
) -> tuple[int, int]:
    """Update `scores` and `entries`. Return the rows filled in `leaders`, and the most lines with no gain."""
    states = len(offsets)
    leader = 0
    for state in range(states):
        if scores[state] > scores[leader]:
            leader = state
    costs = np.empty(states)
    costed = -1
    changes = idle = longest_idle = 0
    record = scores[leader]
    for row in range(len(evidence)):
        if costed != leader:
            costed = leader
            for state in range(states):
                # Small slips are far commoner than large ones.
                unaligned = state == states - 1 or leader == states - 1
                distance = 4 if unaligned else abs(offsets[state] - offsets[leader])
                costs[state] = switch_cost + np.log(max(distance, 1))
        best, leader_before, entry_before = scores[leader], leader, entries[leader]
        for state in range(states):
            if best - costs[state] > scores[state]:
                scores[state], entries[state] = best - costs[state], start + row
            if state < states - 1:
                cell = evidence[row, state]
                scores[state] += cell if cell <= IMPOSSIBLE else min(max(cell, MIN_EVIDENCE), MAX_EVIDENCE)
                scores[state] += ZERO_OFFSET_BONUS if offsets[state] == 0 else 0.0
        for state in range(states):
            if scores[state] > scores[leader]:
                leader = state
        if leader != leader_before or entries[leader] != entry_before:
            leaders[changes, 0], leaders[changes, 1] = start + row, offsets[leader]
            leaders[changes, 2] = entries[leader]
            changes += 1
        idle += 1
        if scores[leader] > record + MIN_GAIN:
            record, idle = scores[leader], 0
        longest_idle = max(longest_idle, idle)
    return changes, longest_idle


def _peaks(evidence: Evidence) -> Evidence:
    """For each column, the most evidence in any run of rows."""
    running, peaks = np.zeros((2, evidence.shape[1]), np.float32)
    for row in np.clip(evidence, MIN_EVIDENCE, MAX_EVIDENCE, out=evidence):
        np.maximum(running + row, 0, out=running)
        np.maximum(peaks, running, out=peaks)
    return peaks
