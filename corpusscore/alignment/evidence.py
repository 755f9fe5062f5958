"""Weigh sketches and words together, with weights that are learnt from the corpus at hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.alignment.glossary import Glossary, fit_glossary
from corpusscore.alignment.sketches import Sketches, joined, sketch_lines
from corpusscore.alignment.surface import IMPOSSIBLE, Evidence, Floats, Surface
from corpusscore.alignment.words import MARK, PLAIN, Words, split_words

# The beginning of a longer line says enough.
MOST_CHARACTERS = 1200
# Fewer pairs teach no word.
LEAST_PAIRS = 40
# One sample block in this many is kept from the glossary, to show how it does on lines that it has not seen.
HELD_OUT_EVERY = 5
MOST_HELD_OUT_BLOCKS = 100
# For the surface, the words and a constant. Both kinds of evidence count some things twice.
ASSUMED_WEIGHTS = (0.8, 0.4, 0.0)
WEIGHT_PRECISIONS = (25.0, 100.0, 2.0)
# Bounds on the share of pairs that are in step and yet no translations.
LEAST_NOISE, MOST_NOISE = 0.02, 0.5
# The share of breaks in a split line that look like the middle of a sentence.
MID_SENTENCE = 0.5


class Lines(NamedTuple):
    """Consecutive lines of one side."""

    sketches: Sketches
    words: Words

    @classmethod
    def of(cls, texts: Sequence[str], sketches: Sketches | None = None) -> Self:
        words = split_words([text[:MOST_CHARACTERS] for text in texts])
        return cls(sketch_lines(texts) if sketches is None else sketches, words)

    def loose_ends(self) -> NDArray[np.bool_]:
        """[2, lines]: which lines end without punctuation, and which begin with a word in lower case."""
        shapes, starts = np.append(self.words.shapes, MARK), self.words.starts
        return np.stack([shapes[starts[1:] - 1] != MARK, shapes[starts[:-1]] == PLAIN])


@dataclass(frozen=True)
class Scales:
    surface: Surface
    glossary: Glossary | None = None
    weights: tuple[float, ...] = ASSUMED_WEIGHTS
    noise: float = LEAST_NOISE
    # For each side, the share of lines with each of `Lines.loose_ends`.
    loose_shares: tuple[tuple[float, ...], ...] = ((0.3, 0.3), (0.3, 0.3))

    def of_band(
        self, sources: Lines, targets: Lines, offsets: range, spans: tuple[int, int] = (1, 1)
    ) -> Evidence:
        """Cell [i, k] is for `spans[0]` source lines from i, and `spans[1]` target lines from i + offsets[k]."""
        surface, words = self.parts(sources, targets, offsets, spans)
        weighed = self.weights[0] * surface + self.weights[1] * words + self.weights[2]
        return np.where(surface > IMPOSSIBLE, weighed, surface)

    def parts(
        self, sources: Lines, targets: Lines, offsets: range, spans: tuple[int, int] = (1, 1)
    ) -> tuple[Evidence, Evidence]:
        source, target = (
            lines.sketches if span == 1 else joined(lines.sketches)
            for lines, span in zip((sources, targets), spans, strict=True)
        )
        surface = self.surface.of_band(source, target, np.arange(offsets.start, offsets.stop))
        if self.glossary is None:
            return surface, np.zeros_like(surface)
        return surface, self.glossary.of_band(sources.words, targets.words, offsets, spans)

    def of_breaks(self, lines: Lines, side: int) -> Evidence:
        """For each line but the last, the evidence in its own side that the next line continues it."""
        shares = np.array(self.loose_shares[side])[:, None]
        ratios = 1 - MID_SENTENCE + MID_SENTENCE * lines.loose_ends() / shares
        return np.log(ratios[0, :-1] * ratios[1, 1:]).astype(np.float32)


def fit_scales(surface: Surface, blocks: Sequence[Sequence[tuple[str, str]]]) -> Scales:
    """`blocks` are runs of consecutive pairs that are believed to be in step."""
    held_out = set(
        range(HELD_OUT_EVERY - 1, len(blocks), max(HELD_OUT_EVERY, len(blocks) // MOST_HELD_OUT_BLOCKS))
    )
    unseen = dict.fromkeys(pair for index in sorted(held_out) for pair in blocks[index])
    seen = dict.fromkeys(pair for block in blocks for pair in block if pair not in unseen)
    if len(seen) < LEAST_PAIRS:
        # A corpus that repeats a few pairs has none left to hold out.
        seen, unseen = seen | unseen, {}
    if len(seen) < LEAST_PAIRS:
        return Scales(surface)
    sources, targets = (Lines.of(texts) for texts in zip(*seen, strict=True))
    shares = tuple(
        tuple((side.loose_ends().sum(axis=1) + 1) / (len(seen) + 3)) for side in (sources, targets)
    )
    scales = Scales(surface, fit_glossary(sources.words, targets.words), loose_shares=shares)
    if len(unseen) < LEAST_PAIRS:
        return scales
    sources, targets = (Lines.of(texts) for texts in zip(*unseen, strict=True))
    surfaces, words = scales.parts(sources, targets, range(-1, 2))
    weights, noise = _fit_weights(
        np.stack([surfaces, words, np.ones_like(words)], axis=2)[1:-1].astype(float)
    )
    return replace(scales, weights=weights, noise=noise)


def _fit_weights(features: Floats) -> tuple[tuple[float, ...], float]:
    """Logistic regression of partners against neighbours, where some of the partners are noise.

    `features` is [line, the target before its partner, the partner or the target after it, feature].
    """
    is_partner = np.array([0.0, 1.0, 0.0])
    counts = np.array([0.5, 1.0, 0.5])
    assumed, precisions = np.array(ASSUMED_WEIGHTS), np.diag(WEIGHT_PRECISIONS)
    weights, noise = assumed.copy(), 0.1
    for _ in range(20):
        related = (1 - noise) * np.exp(np.clip(features @ weights, -30, 30))
        odds = noise + related
        slopes = features * (related / odds)[:, :, None]
        chances = odds / (1 + odds)
        gradient = np.einsum("lc,lcf->f", counts * (is_partner - chances), slopes)
        curvature = np.einsum("lc,lcf,lcg->fg", counts * chances * (1 - chances), slopes, slopes)
        weights += np.linalg.solve(curvature + precisions, gradient - precisions @ (weights - assumed)) / 2
        noise = float(np.clip(np.mean(noise / odds[:, 1]), LEAST_NOISE, MOST_NOISE))
    return tuple(weights.tolist()), noise
