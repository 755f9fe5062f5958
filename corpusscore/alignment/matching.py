"""Align one window exactly."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from corpusscore.alignment.evidence import Lines, Scales
from corpusscore.alignment.glossary import words_of
from corpusscore.alignment.guide import LEAST_EVIDENCE
from corpusscore.alignment.lattice import (
    JOIN,
    ONE_TO_ONE,
    SPANS,
    Lattice,
    Weights,
    link_probabilities,
    skip_weights,
)
from corpusscore.alignment.sides import Block, Sides
from corpusscore.alignment.sketches import is_blank
from corpusscore.alignment.stretches import Stretch
from corpusscore.alignment.surface import IMPOSSIBLE, Evidence
from corpusscore.alignment.windows import Window

# A window needs no lattice if no run of its pairs has this much evidence against it. Two bad pairs have less.
DOUBT = 7.0
# A link supports its offset if it has this much evidence, and this much more than the pairing as it stands.
SUPPORTING, SUPPORTING_LEAD = 1.0, 2.0
# Keeps products of weights within the range of a float.
MOST_EVIDENCE = 120.0


def match_window(
    sides: Sides, scales: Scales, window: Window, texts: Block, certainty: float
) -> list[Stretch]:
    """The links of the window's core whose probability is above `certainty`, which is at least a half."""
    sources = Lines(sides.sources[slice(*window.sources)], words_of(texts[0]))
    targets = Lines(sides.targets[slice(*window.targets)], words_of(texts[1]))
    # Turns an offset between the files into one between the window's own lines.
    local = window.sources[0] - window.targets[0]

    if window.steady is not None:
        steady = scales.of_band(sources, targets, range(window.steady + local, window.steady + local + 1))
        if _worst_run(steady[:, 0]) < DOUBT:
            rows = np.arange(len(steady))
            zeros = np.zeros_like(rows)
            return _stretches(window, zeros, rows, zeros + window.steady, steady[:, 0] > SUPPORTING)

    band = range(window.offsets.start + local, window.offsets.stop + local)
    evidence = _link_evidence(scales, sources, targets, texts, band)
    probabilities = link_probabilities(_lattice(sides, window, evidence, scales.noise))
    _pool_repeats(probabilities[ONE_TO_ONE], window.offsets, band, texts)
    rows, kinds, columns = np.nonzero(probabilities.transpose(1, 0, 2) > certainty)
    chosen, offsets = evidence[kinds, rows, columns], window.offsets.start + columns
    supporting = chosen > SUPPORTING
    if 0 in window.offsets:
        as_it_stands = evidence[ONE_TO_ONE, rows, window.offsets.index(0)]
        supporting &= (offsets == 0) | (chosen > as_it_stands + SUPPORTING_LEAD)
    return _stretches(window, kinds, rows, offsets, supporting)


def _worst_run(evidence: Evidence) -> float:
    if evidence.min() <= IMPOSSIBLE:
        return np.inf
    totals = np.concatenate([[0], np.cumsum(np.maximum(evidence, LEAST_EVIDENCE))])
    return float((np.maximum.accumulate(totals) - totals).max())


def _link_evidence(scales: Scales, sources: Lines, targets: Lines, texts: Block, band: range) -> Evidence:
    """[kind of link, source line, column]."""
    evidence = np.full((len(SPANS), len(sources.sketches), len(band)), IMPOSSIBLE, np.float32)
    for of_kind, spans in zip(evidence, SPANS, strict=True):
        cells = scales.of_band(sources, targets, band, spans)
        if spans[0] == 2:
            cells += _break_evidence(scales, sources, texts, 0)[:, None]
        elif spans[1] == 2 and len(targets.sketches) > 1:
            lines = np.arange(len(cells))[:, None] + np.arange(band.start, band.stop)
            cells += _break_evidence(scales, targets, texts, 1).take(lines, mode="clip")
        of_kind[: len(cells)] = cells
    return evidence


def _break_evidence(scales: Scales, lines: Lines, texts: Block, side: int) -> Evidence:
    """Neither a blank line nor a repeated one is half of a split line."""
    blank = is_blank(lines.sketches)
    repeated = np.array([line == following for line, following in pairwise(texts[side])], bool)
    return np.where(blank[:-1] | blank[1:] | repeated, np.float32(IMPOSSIBLE), scales.of_breaks(lines, side))


def _lattice(sides: Sides, window: Window, evidence: Evidence, noise: float) -> Lattice:
    links = np.exp(np.clip(evidence, -MOST_EVIDENCE, MOST_EVIDENCE), dtype=np.float64)
    links[ONE_TO_ONE] = noise + (1 - noise) * links[ONE_TO_ONE]
    links[ONE_TO_ONE + 1 :] *= JOIN
    links[evidence < IMPOSSIBLE / 2] = 0
    (start, stop), offsets = window.sources, window.offsets
    target_skips = np.zeros((stop - start + len(offsets) + 1, 2))
    first = window.targets[0] - start - offsets.start
    blank = is_blank(sides.targets[slice(*window.targets)])
    target_skips[first : first + len(blank)] = skip_weights(blank)
    return Lattice(
        links,
        skip_weights(is_blank(sides.sources[start:stop])),
        target_skips,
        offsets.index(0) if start == 0 and 0 in offsets else -1,
        offsets.index(sides.last_offset)
        if stop == len(sides.sources) and sides.last_offset in offsets
        else -1,
    )


def _pool_repeats(probabilities: Weights, offsets: range, band: range, texts: Block) -> None:
    """Where a line is repeated, it does not matter which copy is taken: give the whole chance to one."""
    for side in range(2):
        rivals = defaultdict(list)
        for row, column in np.argwhere((probabilities > 0.01) & (probabilities < 0.99)).tolist():
            lines = row, row + band[column]
            rivals[lines[side], texts[1 - side][lines[1 - side]]].append((row, column))
        for cells in rivals.values():
            chance = sum(probabilities[cell] for cell in cells)
            for cell in cells:
                probabilities[cell] = 0
            probabilities[min(cells, key=lambda cell: abs(offsets[cell[1]]))] = chance


def _stretches(
    window: Window,
    kinds: NDArray[np.int64],
    rows: NDArray[np.int64],
    offsets: NDArray[np.int64],
    supporting: NDArray[np.bool_],
) -> list[Stretch]:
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
            SPANS[kinds[first]],
        )
        for first, last in pairwise(bounds)
    ]
