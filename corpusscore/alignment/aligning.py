"""Align two sides: first by sketches, then by words, then line by line.

A lexicon that is learnt from shifted files is worthless, so the sketches go first and say which pairs it
may learn from.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from corpusscore.alignment.evidence import fit_scales
from corpusscore.alignment.guide import Leg, find_guide
from corpusscore.alignment.matching import match_window
from corpusscore.alignment.sides import Block, Sides, Span
from corpusscore.alignment.sketches import LENGTH_BYTE, LENGTH_OF_CODE, is_blank
from corpusscore.alignment.stretches import Stretch, settle
from corpusscore.alignment.surface import Surface, assume_surface, fit_surface
from corpusscore.alignment.windows import Window, plan_windows
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress

# The cost of a change of offset, in nats: for a guide to rely on, and for one that raises every suspicion.
CAUTIOUS, SUSPICIOUS = 8.0, 4.0
# Below this mean evidence for a pair, sketches miss short shifts. A corpus that is sorted by length is so.
TELLING_EVIDENCE = 0.6
# The sample is made of blocks of consecutive pairs, and keeps this far from the guide's uncertain turns.
SAMPLE_BLOCK_LINES, CLEARANCE_LINES = 24, 3
LEAST_SURFACE_PAIRS = 200
# The lexicon's cost is the sum of source length × target length. This much takes about a second.
MOST_SAMPLE_PAIRS, MOST_SAMPLE_COST = 40_000, 1.2e8
# Windows of this many lines in all are read along with the sample, which saves a pass over the corpus.
MOST_LINES_HELD = 120_000


@dataclass(frozen=True)
class Outline:
    """What the sketches alone say."""

    surface: Surface
    guide: list[Leg]
    sample: list[Leg]
    telling: bool  # whether every shift can be expected to show in the guide


def outline(sides: Sides, switch_cost: float = CAUTIOUS) -> Outline:
    surface, telling = assume_surface(sides.sources, sides.targets), False
    # The second round is for sketches that say little, where the first guide is poor.
    for _ in range(2):
        sample = _sample(sides, find_guide(sides.sources, sides.targets, surface, CAUTIOUS))
        surface, telling = _refit(sides, sample) or (surface, False)
        if telling:
            break
    guide = find_guide(sides.sources, sides.targets, surface, switch_cost if telling else CAUTIOUS)
    return Outline(surface, guide, _sample(sides, guide), telling)


def align(
    sides: Sides, rough: Outline, wanted: Iterable[Span], certainty: float, workers: int
) -> list[Stretch]:
    """The settled stretches among the `wanted` source lines, of links whose probability is above `certainty`."""
    windows = plan_windows(sides, rough.guide, wanted)
    found: list[Stretch] = []
    if windows:
        sample, texts = _read(sides, rough.sample, windows)
        scales = fit_scales(rough.surface, [list(zip(*block, strict=True)) for block in sample])

        def match(job: tuple[Window, Block]) -> list[Stretch]:
            return match_window(sides, scales, *job, certainty)

        with progress("Aligning", sum(w.core[1] - w.core[0] for w in windows), "lines") as advance:
            jobs = zip(windows, texts, strict=True)
            for window, stretches in zip(windows, ordered_map(match, jobs, workers), strict=True):
                found += stretches
                advance(window.core[1] - window.core[0])
    return settle(found, len(sides.sources), len(sides.targets))


def _sample(sides: Sides, guide: Sequence[Leg]) -> list[Leg]:
    """Blocks from all over the corpus that the guide believes to be in step."""
    blocks = [
        Leg(start, min(start + SAMPLE_BLOCK_LINES, leg.stop - CLEARANCE_LINES), leg.offset)
        for leg in guide
        if not leg.adrift and len(leg) >= SAMPLE_BLOCK_LINES
        for start in range(leg.start + CLEARANCE_LINES, leg.stop - CLEARANCE_LINES, SAMPLE_BLOCK_LINES)
    ]
    source, target = (
        LENGTH_OF_CODE[side[:: 1 + len(side) // 10_000, LENGTH_BYTE]]
        for side in (sides.sources, sides.targets)
    )
    cost = np.sqrt(np.mean(source**2) * np.mean(target**2)) + 1
    most = int(min(MOST_SAMPLE_PAIRS, MOST_SAMPLE_COST / cost)) // SAMPLE_BLOCK_LINES + 1
    return [blocks[index] for index in np.linspace(0, len(blocks) - 1, min(most, len(blocks)), dtype=int)]


def _refit(sides: Sides, sample: Sequence[Leg]) -> tuple[Surface, bool] | None:
    """The surface as the sample shows it, and whether that is telling. None if the sample is too small."""
    lines = np.array(
        [(line, line + leg.offset) for leg in sample for line in range(leg.start, leg.stop)], int
    )
    source_lines, target_lines = lines.reshape(-1, 2).T
    nearby = target_lines + np.resize([1, -1, 2, -2], len(target_lines))
    sketches = sides.sources[source_lines], sides.targets[target_lines], sides.targets[nearby]
    usable = ~np.any([is_blank(side) for side in sketches], axis=0)
    if usable.sum() < LEAST_SURFACE_PAIRS:
        return None
    sources, partners, neighbours = (side[usable] for side in sketches)
    surface = fit_surface(sources, partners, neighbours)
    return surface, bool(np.clip(surface.of_pairs(sources, partners), -3, 3).mean() >= TELLING_EVIDENCE)


def _read(
    sides: Sides, sample: Sequence[Leg], windows: Sequence[Window]
) -> tuple[list[Block], Iterator[Block]]:
    """The text of the sample, and that of each window."""
    sample_spans = [
        ((leg.start, leg.stop), (leg.start + leg.offset, leg.stop + leg.offset)) for leg in sample
    ]
    window_spans = [window.spans for window in windows]
    if sum(stop - start for (start, stop), _ in window_spans) > MOST_LINES_HELD:
        return list(sides.excerpts(sample_spans)), sides.excerpts(window_spans)
    spans = sorted({*sample_spans, *window_spans})
    texts = dict(zip(spans, sides.excerpts(spans), strict=True))
    return [texts[span] for span in sample_spans], (texts[span] for span in window_spans)
