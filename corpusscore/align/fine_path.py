"""The fine path: the exact links between lines, found window by window along the coarse path."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.coarse_path import MIN_EVIDENCE, CoarsePath, Segment
from corpusscore.align.glossary import words_of
from corpusscore.align.lattice import (
    JOIN,
    LINK_SHAPES,
    ONE_TO_ONE,
    Lattice,
    Weights,
    link_probabilities,
    skip_weights,
)
from corpusscore.align.link_scorer import LineFeatures, LinkScorer, fit_link_scorer
from corpusscore.align.sides import SOURCE, TARGET, LineRange, Sides, SideTexts
from corpusscore.align.sketches import IMPOSSIBLE, Evidence, is_blank
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress

# The source lines that one window decides.
CORE_LINES = 256
# Lines on either side of the core, which only give it context.
MARGIN_LINES = 24
# Offsets tried beyond those that the coarse path names.
SLACK_LINES = 12
# The two sides of a longer jump are aligned apart, so that a window stays narrow.
MAX_JUMP_IN_WINDOW = 48
# How far each side of such a jump is followed into the lines between them.
OVERRUN_LINES = 1100

# A window needs no lattice if no run of its pairs has this much evidence against it. Two bad pairs have less.
MAX_DOUBT = 7.0
# A link supports its offset if it has this much evidence, and this much more than the pairing as it stands.
MIN_SUPPORTING_EVIDENCE, MIN_SUPPORTING_LEAD = 1.0, 2.0
# Keeps products of weights within the range of a float.
MAX_LINK_EVIDENCE = 120.0

# Windows of this many lines in all are read along with the sample, which saves a pass over the corpus.
MAX_LINES_HELD = 100_000

# The least probability of a link. A finding takes each line's likeliest partner. In a repair, a wrong pair
# does more harm than a missing one.
LIKELIER_THAN_NOT, SURE = 0.5, 0.9
# Sound corpora have places where a few sentences are cut or ordered differently. Those are bad pairs, for
# the ranking to find. A shift is a departure with at least this many supporting links.
MIN_SUPPORT = 4
# But where there is a slip in every so many lines, two that cancel at once are only to be expected.
LINES_PER_FREQUENT_SLIP, MIN_FREQUENT_SLIPS = 200, 5
# So few doubtful pairs between links at one offset are a corpus's ordinary noise, and still in step.
MAX_BRIDGE = 20


@dataclass(frozen=True)
class Stretch:
    """A run of links at one offset, from source line `start` (from 0) and target line `start + offset`."""

    start: int
    offset: int
    links: int
    support: int  # how many of the links speak clearly for this offset
    shape: tuple[int, int] = (1, 1)  # the source and target lines in a link; a join is a stretch of its own

    @property
    def stop(self) -> int:
        return self.start + self.links * self.shape[SOURCE]

    @property
    def target_start(self) -> int:
        return self.start + self.offset

    @property
    def target_stop(self) -> int:
        return self.target_start + self.links * self.shape[TARGET]

    @property
    def is_join(self) -> bool:
        return self.shape != (1, 1)

    @property
    def is_firm(self) -> bool:
        return self.support >= MIN_SUPPORT


@dataclass(frozen=True)
class _Window:
    """The lines and the offsets that one lattice covers."""

    core: LineRange  # the source lines that this window decides
    sources: LineRange
    targets: LineRange
    offsets: range
    steady: int | None  # the offset, if it is the same before and after the window

    @property
    def ranges(self) -> tuple[LineRange, LineRange]:
        return self.sources, self.targets


def find_fine_path(
    coarse: CoarsePath, wanted: Iterable[LineRange], min_probability: float, workers: int
) -> list[Stretch]:
    """The settled stretches among the `wanted` source lines, of links above `min_probability`."""
    sides, windows = coarse.sides, _plan_windows(coarse.sides, coarse.segments, wanted)
    found: list[Stretch] = []
    if windows:
        sample_texts, texts = _read_texts(coarse, windows)
        scorer = fit_link_scorer(sides, coarse.sketch_scorer, coarse.sample.distinct(sample_texts))

        def match(job: tuple[_Window, SideTexts]) -> list[Stretch]:
            return _match_window(sides, scorer, *job, min_probability)

        with progress("Aligning", sum(w.core[1] - w.core[0] for w in windows), "lines") as advance:
            jobs = zip(windows, texts, strict=True)
            for window, stretches in zip(windows, ordered_map(match, jobs, workers), strict=True):
                found += stretches
                advance(window.core[1] - window.core[0])
    return settle(found, len(sides.sources), len(sides.targets))


def _read_texts(
    coarse: CoarsePath, windows: Sequence[_Window]
) -> tuple[Iterator[SideTexts], Iterator[SideTexts]]:
    """The text of the sample's segments, and that of the windows."""
    sample_ranges, window_ranges = coarse.sample.ranges, [window.ranges for window in windows]
    if sum(stop - start for (start, stop), _ in window_ranges) > MAX_LINES_HELD:
        return coarse.sides.excerpts(sample_ranges), coarse.sides.excerpts(window_ranges)
    ranges = sorted({*sample_ranges, *window_ranges})
    texts = dict(zip(ranges, coarse.sides.excerpts(ranges), strict=True))
    return (texts[each] for each in sample_ranges), (texts[each] for each in window_ranges)


def _plan_windows(sides: Sides, segments: Sequence[Segment], wanted: Iterable[LineRange]) -> list[_Window]:
    """Windows whose cores cover the `wanted` source lines, as far as the segments give an offset to try."""
    ranges = _merged(wanted)
    stops = [stop for _, stop in ranges]
    windows = []
    for (first, last), group in _groups_between_jumps(sides, segments):
        for start, stop in ranges[bisect_right(stops, first) : bisect_left(stops, last) + 1]:
            start, stop = max(start, first), min(stop, last)
            windows += [
                _window(sides, group, (line, min(line + CORE_LINES, stop)))
                for line in range(start, stop, CORE_LINES)
            ]
    return sorted(
        (window for window in windows if window.targets[0] < window.targets[1]), key=lambda w: w.core
    )


def _merged(ranges: Iterable[LineRange]) -> list[LineRange]:
    merged: list[LineRange] = []
    for start, stop in sorted(ranges):
        if merged and start <= merged[-1][1] + MARGIN_LINES:
            merged[-1] = merged[-1][0], max(merged[-1][1], stop)
        else:
            merged.append((start, stop))
    return merged


def _groups_between_jumps(
    sides: Sides, segments: Sequence[Segment]
) -> Iterator[tuple[LineRange, list[Segment]]]:
    """Groups of segments with no long jump among them, and the source lines that each may account for."""
    lines = len(sides.sources)
    # Whatever the coarse path says, the files may begin and end together.
    segments = [
        Segment(0, 0, 0),
        *(segment for segment in segments if not segment.unaligned),
        Segment(lines, lines, sides.last_offset),
    ]
    jumps = [
        at + 1
        for at, (one, next_) in enumerate(pairwise(segments))
        if abs(one.offset - next_.offset) > MAX_JUMP_IN_WINDOW
    ]
    for first, last in pairwise([0, *jumps, len(segments)]):
        start = max(segments[max(first - 1, 0)].stop, segments[first].start - OVERRUN_LINES)
        stop = min(segments[min(last, len(segments) - 1)].start, segments[last - 1].stop + OVERRUN_LINES)
        start, stop = min(start, segments[first].start), max(stop, segments[last - 1].stop)
        yield (max(start - 2 * MARGIN_LINES, 0), min(stop + 2 * MARGIN_LINES, lines)), segments[first:last]


def _window(sides: Sides, segments: Sequence[Segment], core: LineRange) -> _Window:
    start, stop = max(core[0] - MARGIN_LINES, 0), min(core[1] + MARGIN_LINES, len(sides.sources))
    # From the last segment that begins before the window to the first that ends after it.
    first = max(bisect_left(segments, start, key=lambda segment: segment.start) - 1, 0)
    near = segments[first : bisect_right(segments, stop, key=lambda segment: segment.stop) + 1]
    lowest, highest = min(segment.offset for segment in near), max(segment.offset for segment in near)
    offsets = range(lowest - SLACK_LINES, highest + SLACK_LINES + 1)
    targets = max(start + offsets.start, 0), min(stop + offsets.stop, len(sides.targets))
    steady = near[0].offset if near[0].offset == near[-1].offset else None
    return _Window(core, (start, stop), targets, offsets, steady)


def _match_window(
    sides: Sides, scorer: LinkScorer, window: _Window, texts: SideTexts, min_probability: float
) -> list[Stretch]:
    """The links of the window's core that are above `min_probability`, which is at least a half."""
    sources = LineFeatures(sides.sources[slice(*window.sources)], words_of(texts[SOURCE]))
    targets = LineFeatures(sides.targets[slice(*window.targets)], words_of(texts[TARGET]))
    # Turns an offset between the files into one between the window's own lines.
    local = window.sources[0] - window.targets[0]

    if window.steady is not None:
        steady = scorer.score_band(sources, targets, range(window.steady + local, window.steady + local + 1))
        if _worst_run(steady[:, 0]) < MAX_DOUBT:
            rows = np.arange(len(steady))
            zeros = np.zeros_like(rows)
            supporting = steady[:, 0] > MIN_SUPPORTING_EVIDENCE
            return _stretches(window, zeros, rows, zeros + window.steady, supporting)

    band = range(window.offsets.start + local, window.offsets.stop + local)
    evidence = _link_evidence(scorer, sources, targets, texts, band)
    probabilities = link_probabilities(_lattice(sides, window, evidence, scorer.noise))
    _pool_repeats(probabilities[ONE_TO_ONE], window.offsets, band, texts)
    rows, kinds, columns = np.nonzero(probabilities.transpose(1, 0, 2) > min_probability)
    chosen, offsets = evidence[kinds, rows, columns], window.offsets.start + columns
    supporting = chosen > MIN_SUPPORTING_EVIDENCE
    if 0 in window.offsets:
        as_it_stands = evidence[ONE_TO_ONE, rows, window.offsets.index(0)]
        supporting &= (offsets == 0) | (chosen > as_it_stands + MIN_SUPPORTING_LEAD)
    supporting[
        _repeats(np.flatnonzero(supporting & (offsets != 0)), rows, rows + band.start + columns, texts)
    ] = False
    return _stretches(window, kinds, rows, offsets, supporting)


def _repeats(
    links: NDArray[np.int64], sources: NDArray[np.int64], targets: NDArray[np.int64], texts: SideTexts
) -> list[int]:
    """Those of `links` that have the source or the target of the one before, and so say nothing new."""
    return [
        link
        for before, link in pairwise(links.tolist())
        if any(
            side[lines[before]] == side[lines[link]]
            for side, lines in zip(texts, (sources, targets), strict=True)
        )
    ]


def _worst_run(evidence: Evidence) -> float:
    """The most evidence against any run of consecutive pairs."""
    if evidence.min() <= IMPOSSIBLE:
        return np.inf
    totals = np.concatenate([[0], np.cumsum(np.maximum(evidence, MIN_EVIDENCE))])
    return float((np.maximum.accumulate(totals) - totals).max())


def _link_evidence(
    scorer: LinkScorer, sources: LineFeatures, targets: LineFeatures, texts: SideTexts, band: range
) -> Evidence:
    """The evidence for every link, as [kind of link, source line, column]."""
    evidence = np.full((len(LINK_SHAPES), len(sources.sketches), len(band)), IMPOSSIBLE, np.float32)
    for of_kind, shape in zip(evidence, LINK_SHAPES, strict=True):
        cells = scorer.score_band(sources, targets, band, shape)
        if shape[SOURCE] == 2:
            cells += _break_evidence(scorer, sources, texts, SOURCE)[:, None]
        elif shape[TARGET] == 2 and len(targets.sketches) > 1:
            lines = np.arange(len(cells))[:, None] + np.arange(band.start, band.stop)
            cells += _break_evidence(scorer, targets, texts, TARGET).take(lines, mode="clip")
        of_kind[: len(cells)] = cells
    return evidence


def _break_evidence(scorer: LinkScorer, lines: LineFeatures, texts: SideTexts, side: int) -> Evidence:
    """The evidence that each line is continued by the next. A blank or a repeated line is no half of one."""
    blank = is_blank(lines.sketches)
    repeated = np.array([line == following for line, following in pairwise(texts[side])], bool)
    whole = blank[:-1] | blank[1:] | repeated
    return np.where(whole, np.float32(IMPOSSIBLE), scorer.score_breaks(lines, side))


def _lattice(sides: Sides, window: _Window, evidence: Evidence, noise: float) -> Lattice:
    """The window's lattice. A share `noise` of the pairs that are in step need not be translations."""
    links = np.exp(np.clip(evidence, -MAX_LINK_EVIDENCE, MAX_LINK_EVIDENCE), dtype=np.float64)
    links[ONE_TO_ONE] = noise + (1 - noise) * links[ONE_TO_ONE]
    links[ONE_TO_ONE + 1 :] *= JOIN
    links[evidence < IMPOSSIBLE / 2] = 0
    (start, stop), offsets = window.sources, window.offsets
    target_skips = np.zeros((stop - start + len(offsets) + 1, 2))
    first = window.targets[0] - start - offsets.start
    blank = is_blank(sides.targets[slice(*window.targets)])
    target_skips[first : first + len(blank)] = skip_weights(blank)
    source_skips = skip_weights(is_blank(sides.sources[start:stop]))
    first_column = last_column = -1
    if start == 0 and 0 in offsets:
        first_column = offsets.index(0)
    if stop == len(sides.sources) and sides.last_offset in offsets:
        last_column = offsets.index(sides.last_offset)
    return Lattice(links, source_skips, target_skips, first_column, last_column)


def _pool_repeats(probabilities: Weights, offsets: range, band: range, texts: SideTexts) -> None:
    """Give the whole probability of a repeated line's copies to one of them, since any will do."""
    for side, other in ((SOURCE, TARGET), (TARGET, SOURCE)):
        rivals = defaultdict(list)
        for row, column in np.argwhere((probabilities > 0.01) & (probabilities < 0.99)).tolist():
            lines = row, row + band[column]
            rivals[lines[side], texts[other][lines[other]]].append((row, column))
        for cells in rivals.values():
            chance = sum(probabilities[cell] for cell in cells)
            for cell in cells:
                probabilities[cell] = 0
            probabilities[min(cells, key=lambda cell: abs(offsets[cell[1]]))] = chance


def _stretches(
    window: _Window,
    kinds: NDArray[np.int64],
    rows: NDArray[np.int64],
    offsets: NDArray[np.int64],
    supporting: NDArray[np.bool_],
) -> list[Stretch]:
    """The links in the window's core, grouped into stretches."""
    lines = rows + window.sources[0]
    in_core = (window.core[0] <= lines) & (lines < window.core[1])
    kinds, lines, offsets, supporting = kinds[in_core], lines[in_core], offsets[in_core], supporting[in_core]
    goes_on = (np.diff(lines) == 1) & (np.diff(offsets) == 0) & (kinds[1:] + kinds[:-1] == ONE_TO_ONE)
    bounds: Sequence[int] = [0, *(np.flatnonzero(~goes_on) + 1).tolist(), len(lines)] if len(lines) else []
    return [
        Stretch(
            int(lines[first]),
            int(offsets[first]),
            last - first,
            int(supporting[first:last].sum()),
            LINK_SHAPES[kinds[first]],
        )
        for first, last in pairwise(bounds)
    ]


def settle(stretches: Sequence[Stretch], source_lines: int, target_lines: int) -> list[Stretch]:
    """The stretches less the brief departures that return to the offset they left, with gaps bridged.

    The result begins and ends with a firm stretch, which is empty if the files' ends are not paired.
    """
    first = Stretch(0, 0, 0, MIN_SUPPORT)
    last = Stretch(source_lines, target_lines - source_lines, 0, MIN_SUPPORT)
    united = bridged([first, *sorted(stretches, key=lambda stretch: stretch.start), last])
    slips = sum(one != other for one, other in pairwise(each.offset for each in united if each.is_firm))
    if slips >= max(source_lines / LINES_PER_FREQUENT_SLIP, MIN_FREQUENT_SLIPS):
        return united
    settled, brief = [first], []
    for stretch in united:
        if not stretch.is_firm:
            brief.append(stretch)
            continue
        if stretch.offset == settled[-1].offset:
            brief = [other for other in brief if other.offset == stretch.offset and not other.is_join]
        settled += [*brief, stretch]
        brief = []
    return bridged(settled)


def bridged(stretches: Iterable[Stretch]) -> list[Stretch]:
    """The stretches, with those united that follow each other closely at one offset."""
    united: list[Stretch] = []
    for stretch in stretches:
        last = united[-1] if united else None
        if (
            last
            and last.offset == stretch.offset
            and not (last.is_join or stretch.is_join)
            and stretch.start - last.stop <= MAX_BRIDGE
        ):
            links = max(stretch.stop, last.stop) - last.start
            united[-1] = replace(last, links=links, support=last.support + stretch.support)
        else:
            united.append(stretch)
    return united


def in_order(stretches: Sequence[Stretch]) -> list[Stretch]:
    """The stretches, cut so that each line is used at most once and both sides stay in order.

    Of two rivals, the shorter gives way.
    """
    kept: list[Stretch] = []
    for stretch in stretches:
        while kept and (excess := _overlap(kept[-1], stretch)) > 0 and kept[-1].links < stretch.links:
            last = kept.pop()
            if excess < last.links and not last.is_join:
                kept.append(replace(last, links=last.links - excess))
        excess = max(_overlap(kept[-1], stretch), 0) if kept else 0
        if excess == 0 or excess < stretch.links:
            kept.append(replace(stretch, start=stretch.start + excess, links=stretch.links - excess))
    return kept


def _overlap(first: Stretch, second: Stretch) -> int:
    return max(first.stop - second.start, first.target_stop - second.target_start)
