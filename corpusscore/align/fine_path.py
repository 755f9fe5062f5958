"""The fine path: the exact links between lines, found window by window along the coarse path."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.coarse_path import MIN_EVIDENCE, CoarsePath
from corpusscore.align.lattice import (
    LEAVE_UNALIGNED,
    LINK_SHAPES,
    ONE_TO_ONE,
    Lattice,
    Weights,
    link_probabilities,
    skip_weights,
)
from corpusscore.align.link_scorer import Lines, LinkScorer
from corpusscore.align.sides import SOURCE, TARGET, Sides, runs_of, true_runs
from corpusscore.align.sketches import IMPOSSIBLE, Evidence, Integers, is_blank
from corpusscore.align.stretches import Stretch, settle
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

# A window needs no lattice if no run of its pairs has this much evidence against it. Two bad pairs have less.
MAX_DOUBT = 7.0
# A link supports its offset if it has this much evidence, and this much more than the pairing as it stands.
MIN_SUPPORTING_EVIDENCE, MIN_SUPPORTING_LEAD = 1.0, 2.0
# Keeps products of weights within the range of a float.
MAX_LINK_EVIDENCE = 120.0
# The chance of a link with two lines on one side.
JOIN = 3e-4
# The share of the pairs that are in step, and yet no translations.
NOISE = 0.04

# The least probability of a link. A finding takes each line's likeliest partner. In a repair, a wrong pair
# does more harm than a missing one.
LIKELIER_THAN_NOT, SURE = 0.5, 0.9


@dataclass(frozen=True)
class _Window:
    """The lines and the offsets that one lattice covers."""

    core: range  # the source lines that this window decides
    sources: range
    targets: range
    offsets: range
    steady: int | None  # the offset, if it is the same before and after the window


def find_fine_path(
    coarse: CoarsePath, wanted: NDArray[np.bool_], min_probability: float, workers: int
) -> list[Stretch]:
    """The settled stretches among the `wanted` source lines, of links above `min_probability`."""
    windows, found = [each for each in _windows(coarse, wanted) if each.targets], []
    if windows:
        scorer = LinkScorer.fit(coarse.sides, coarse.scorer, coarse.sample)
        match = partial(_match_window, coarse.sides, scorer, min_probability)
        with progress("Aligning", sum(len(window.core) for window in windows), "lines") as advance:
            for window, stretches in zip(windows, ordered_map(match, windows, workers), strict=True):
                found += stretches
                advance(len(window.core))
    return settle(found, *map(len, coarse.sides))


def _windows(coarse: CoarsePath, wanted: NDArray[np.bool_]) -> Iterator[_Window]:
    """Windows over the `wanted` lines. Those between the two sides of a long jump get one for each side."""
    source_lines, target_lines = map(len, coarse.sides)
    # Whatever the coarse path says, the files may begin and end together.
    last = source_lines, source_lines, coarse.sides.last_offset
    starts, stops, offsets = np.column_stack([(0, 0, 0), coarse.segments, last])
    for group in runs_of(np.cumsum(np.abs(np.diff(offsets, prepend=0)) > MAX_JUMP_IN_WINDOW)):
        begin = max(stops[max(group.start - 1, 0)] - 2 * MARGIN_LINES, 0)
        end = starts[min(group.stop, len(starts) - 1)] + 2 * MARGIN_LINES
        for lines in (range(begin, end)[run] for run in true_runs(wanted[begin:end])):
            for core in (lines[at : at + CORE_LINES] for at in range(0, len(lines), CORE_LINES)):
                start, stop = max(core.start - MARGIN_LINES, 0), min(core.stop + MARGIN_LINES, source_lines)
                # From the last segment that begins before the window to the first that ends after it.
                first = max(np.searchsorted(starts[group], start) - 1, 0)
                near = offsets[group][first : np.searchsorted(stops[group], stop, "right") + 1].tolist()
                band = range(min(near) - SLACK_LINES, max(near) + SLACK_LINES + 1)
                targets = range(max(start + band.start, 0), min(stop + band.stop, target_lines))
                yield _Window(
                    core, range(start, stop), targets, band, near[0] if near[0] == near[-1] else None
                )


def _match_window(sides: Sides, scorer: LinkScorer, min_probability: float, window: _Window) -> list[Stretch]:
    """The links of the window's core that are above `min_probability`, which is at least a half."""
    sources, targets = map(Lines.of, sides, map(np.array, (window.sources, window.targets)))
    # Turns an offset between the files into one between the window's own lines.
    local = window.sources.start - window.targets.start
    if window.steady is not None:
        steady = scorer.score_band(sources, targets, np.array([window.steady + local]))[:, 0]
        if _worst_run(steady) < MAX_DOUBT:
            core = steady[window.core.start - window.sources.start :][: len(window.core)]
            support = int((core > MIN_SUPPORTING_EVIDENCE).sum())
            return [Stretch(window.core.start, window.steady, len(core), support)]

    offsets = np.array(window.offsets)
    evidence = np.stack(
        [scorer.score_band(sources, targets, offsets + local, shape) for shape in LINK_SHAPES]
    )
    probabilities = link_probabilities(_lattice(sides, window, evidence))
    # [side, source line, column]: the line of each side, in the window, with which a link begins.
    lines = np.indices(evidence.shape[1:])
    lines[TARGET] = (lines[SOURCE] + offsets + local).clip(0, len(window.targets) - 1)
    hashes = np.stack([sources.hashes[lines[SOURCE]], targets.hashes[lines[TARGET]]])
    _pool_repeats(probabilities[ONE_TO_ONE], offsets, lines, hashes)
    rows, kinds, columns = np.nonzero(probabilities.transpose(1, 0, 2) > min_probability)
    chosen, moved = evidence[kinds, rows, columns], offsets[columns] != 0
    supporting = chosen > MIN_SUPPORTING_EVIDENCE
    if 0 in window.offsets:
        supporting &= ~moved | (chosen > evidence[ONE_TO_ONE, rows, -offsets[0]] + MIN_SUPPORTING_LEAD)
    # A link with the source or the target of the one before says nothing new.
    own = np.flatnonzero(supporting & moved)
    supporting[own[1:]] = np.diff(hashes[:, rows[own], columns[own]]).all(axis=0)
    links = np.stack([rows + window.sources.start, offsets[columns], kinds, supporting])
    return _stretches(*links[:, (window.core.start <= links[0]) & (links[0] < window.core.stop)])


def _worst_run(evidence: Evidence) -> float:
    """The most evidence against any run of consecutive pairs."""
    totals = np.append(0, np.cumsum(np.where(evidence > IMPOSSIBLE, evidence.clip(MIN_EVIDENCE), evidence)))
    return float((np.maximum.accumulate(totals) - totals).max())


def _lattice(sides: Sides, window: _Window, evidence: Evidence) -> Lattice:
    links = np.exp(np.clip(evidence, -MAX_LINK_EVIDENCE, MAX_LINK_EVIDENCE), dtype=np.float64)
    links[ONE_TO_ONE] = NOISE + (1 - NOISE) * links[ONE_TO_ONE]
    links[ONE_TO_ONE + 1 :] *= JOIN
    links[evidence < IMPOSSIBLE / 2] = 0
    rows, offsets = window.sources, np.array(window.offsets)
    passed = rows, range(rows.start + offsets[0], rows.stop + offsets[-1])
    source_skips, target_skips = (
        skip_weights(is_blank(side.sketches[np.clip(own, 0, len(side) - 1)]))
        for side, own in zip(sides, passed, strict=True)
    )
    # Where the files begin or end, so does the path. Elsewhere it may do so at any offset.
    begins, ends = (
        (offsets == offset) * 1.0
        if is_edge and offset in window.offsets
        else np.full(len(offsets), LEAVE_UNALIGNED)
        for offset, is_edge in ((0, rows.start == 0), (sides.last_offset, rows.stop == len(sides.source)))
    )
    return Lattice(links, source_skips, target_skips, begins, ends)


def _pool_repeats(probabilities: Weights, offsets: Integers, lines: Integers, hashes: Integers) -> None:
    """Give the whole probability of a repeated line's copies to one of them, since any will do."""
    for own, others in zip(lines, hashes[::-1], strict=True):
        rivals = defaultdict(list)
        for cell in map(tuple, np.argwhere((probabilities > 0.01) & (probabilities < 0.99)).tolist()):
            rivals[own[cell], others[cell]].append(cell)
        for cells in rivals.values():
            kept, *rest = sorted(cells, key=lambda cell: abs(offsets[cell[1]]))
            for cell in rest:
                probabilities[kept], probabilities[cell] = probabilities[kept] + probabilities[cell], 0


def _stretches(lines: Integers, offsets: Integers, kinds: Integers, supporting: Integers) -> list[Stretch]:
    """These links, grouped into stretches."""
    breaks = (np.diff(lines) != 1) | (np.diff(offsets) != 0) | (kinds[1:] + kinds[:-1] != ONE_TO_ONE)
    return [
        Stretch(
            int(lines[run][0]),
            int(offsets[run][0]),
            len(lines[run]),
            int(supporting[run].sum()),
            LINK_SHAPES[kinds[run][0]],
        )
        for run in runs_of(np.append(0, breaks.cumsum())[: len(lines)])
    ]
