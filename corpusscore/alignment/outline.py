"""The rough alignment of two sides, from their sketches.

A lexicon that is learnt from shifted files is worthless, so this comes first and says what to learn from.
"""

from dataclasses import dataclass, replace

import numpy as np

from corpusscore.alignment.glossary import LEAST_PAIRS, Glossary, fit_glossary, words_of
from corpusscore.alignment.guide import Leg, find_guide
from corpusscore.alignment.sample import Sample, draw_sample
from corpusscore.alignment.sides import Block, Sides
from corpusscore.alignment.sketches import FIRST_NAME_BYTE, FIRST_NUMBER_BYTE, Sketches, is_blank
from corpusscore.alignment.surface import Surface, assume_surface, fit_surface
from corpusscore.parallel import ordered_map

# The cost of a change of offset, in nats: for a guide to rely on, and for one that raises every suspicion.
CAUTIOUS, SUSPICIOUS = 8.0, 2.0
# Below this mean evidence for a pair, the guide is too often wrong.
TELLING_EVIDENCE = 0.6
LEAST_SURFACE_PAIRS = 200


@dataclass(frozen=True)
class Outline:
    sides: Sides
    surface: Surface
    guide: list[Leg]
    sample: Sample


def outline(sides: Sides, workers: int, switch_cost: float = CAUTIOUS) -> Outline:
    """Neither side may be empty."""
    surface, sample, evidence = _learn(sides, assume_surface(sides.sources, sides.targets))
    if evidence < TELLING_EVIDENCE:
        # Lengths say nothing in a corpus that is sorted by them. What little is known must teach some words.
        pairs = sample.distinct(sides.excerpts(sample.spans))
        if len(pairs) >= LEAST_PAIRS:
            sides = _with_words(sides, fit_glossary(*map(words_of, zip(*pairs, strict=True))), workers)
            surface, sample, _ = _learn(sides, (_fit(sides, sample) or (surface,))[0])
    guide = find_guide(sides.sources, sides.targets, surface, switch_cost)
    return Outline(sides, surface, guide, draw_sample(sides, guide) if switch_cost == CAUTIOUS else sample)


def _learn(sides: Sides, surface: Surface) -> tuple[Surface, Sample, float]:
    """A better surface, the sample that taught it, and the mean evidence that it finds in a pair."""
    sample = draw_sample(sides, find_guide(sides.sources, sides.targets, surface, CAUTIOUS))
    surface, evidence = _fit(sides, sample) or (surface, np.inf)
    return surface, sample, evidence


def _fit(sides: Sides, sample: Sample) -> tuple[Surface, float] | None:
    source_lines, target_lines = sample.lines()
    nearby = target_lines + np.resize([1, -1, 2, -2], len(target_lines))
    sketches = sides.sources[source_lines], sides.targets[target_lines], sides.targets[nearby]
    usable = ~np.any([is_blank(side) for side in sketches], axis=0)
    if usable.sum() < LEAST_SURFACE_PAIRS:
        return None
    sources, partners, neighbours = (side[usable] for side in sketches)
    surface = fit_surface(sources, partners, neighbours)
    return surface, float(np.clip(surface.of_pairs(sources, partners), -3, 3).mean())


def _with_words(sides: Sides, glossary: Glossary, workers: int) -> Sides:
    """Sketches in which a word and its translation set the same mark, in the place of names."""
    sketches = sides.sources.copy(), sides.targets.copy()
    marks = [
        np.where(classes >= 0, 1 << (8 * FIRST_NUMBER_BYTE + classes % 47), 0).astype("<i8")
        for classes in glossary.classes
    ]

    def mark(block: Block) -> list[Sketches]:
        marked = []
        for texts, of_side in zip(block, marks, strict=True):
            words = words_of(texts)
            of_words = np.append(of_side[words.keys % len(of_side)], 0)
            of_lines = np.bitwise_or.reduceat(of_words, words.starts)[:-1] * (np.diff(words.starts) > 0)
            marked.append(of_lines.view(np.uint8).reshape(-1, 8))
        return marked

    done = [0, 0]
    for marked in ordered_map(mark, sides.blocks(), workers):
        for side, part in enumerate(marked):
            lines = sketches[side][done[side] : done[side] + len(part)]
            lines[:, FIRST_NAME_BYTE:] = 0
            lines |= part[: len(lines)]
            done[side] += len(part)
    return replace(sides, sources=sketches[0], targets=sketches[1])
