"""The link scorer, which weighs sketches and words together, with weights learnt from the corpus at hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.coarse_path import SAMPLE_SEGMENT_LINES
from corpusscore.align.glossary import MIN_PAIRS, Glossary, fit_glossary, words_of
from corpusscore.align.sides import Sides
from corpusscore.align.sketches import (
    IMPOSSIBLE,
    Doubles,
    Evidence,
    Sketches,
    SketchScorer,
    join_with_next,
)
from corpusscore.text.words import MARK, PLAIN, Words

# One sample segment in this many is kept from the glossary, to show how it does on unseen lines.
HELD_OUT_EVERY = 5
MAX_HELD_OUT_PAIRS = 3000
# For the sketches, the words and a constant. Both kinds of evidence count some things twice.
ASSUMED_WEIGHTS = (0.7, 0.3, -0.5)
WEIGHT_PRECISIONS = (25.0, 100.0, 2.0)
# Bounds on the share of pairs that are in step and yet no translations.
MIN_NOISE, MAX_NOISE = 0.02, 0.5
# The share of breaks in a split line that look like the middle of a sentence.
MID_SENTENCE = 0.5
# A stray heading or page number has one loose end too, so one alone counts for no more than this.
MAX_FOR_ONE_LOOSE_END = 2.0


class LineFeatures(NamedTuple):
    """The sketches and the words of consecutive lines of one side."""

    sketches: Sketches
    words: Words

    def loose_ends(self) -> NDArray[np.bool_]:
        """Which lines end without punctuation, and which begin with a word in lower case, as [2, lines]."""
        shapes, starts = np.append(self.words.shapes, MARK), self.words.starts
        return np.stack([shapes[starts[1:] - 1] != MARK, shapes[starts[:-1]] == PLAIN])


@dataclass(frozen=True)
class LinkScorer:
    """The evidence for links between lines. Without a glossary it rests on the sketches alone."""

    sketch_scorer: SketchScorer
    glossary: Glossary | None = None
    weights: tuple[float, ...] = ASSUMED_WEIGHTS
    noise: float = MIN_NOISE
    # For each side, the share of lines with each of `LineFeatures.loose_ends`.
    loose_shares: tuple[tuple[float, ...], ...] = ((0.3, 0.3), (0.3, 0.3))

    def score_band(
        self, sources: LineFeatures, targets: LineFeatures, offsets: range, shape: tuple[int, int] = (1, 1)
    ) -> Evidence:
        """The evidence [i, k] for a link of `shape` from source i and target i + offsets[k]."""
        of_sketches, of_words = self.parts(sources, targets, offsets, shape)
        weighed = self.weights[0] * of_sketches + self.weights[1] * of_words + self.weights[2]
        return np.where(of_sketches > IMPOSSIBLE, weighed, of_sketches)

    def parts(
        self, sources: LineFeatures, targets: LineFeatures, offsets: range, shape: tuple[int, int] = (1, 1)
    ) -> tuple[Evidence, Evidence]:
        """The sketches' part and the words' part of `score_band`, before they are weighed."""
        source, target = (
            lines.sketches if span == 1 else join_with_next(lines.sketches)
            for lines, span in zip((sources, targets), shape, strict=True)
        )
        of_sketches = self.sketch_scorer.score_band(source, target, np.arange(offsets.start, offsets.stop))
        if self.glossary is None:
            return of_sketches, np.zeros_like(of_sketches)
        return of_sketches, self.glossary.score_band(sources.words, targets.words, offsets, shape)

    def score_breaks(self, lines: LineFeatures, side: int) -> Evidence:
        """For each line but the last, the evidence in its own side that the next line continues it."""
        shares = np.array(self.loose_shares[side])[:, None]
        loose = lines.loose_ends()
        ratios = 1 - MID_SENTENCE + MID_SENTENCE * loose / shares
        both = ratios[0, :-1] * ratios[1, 1:]
        capped = np.where(loose[0, :-1] & loose[1, 1:], both, np.minimum(both, MAX_FOR_ONE_LOOSE_END))
        return np.log(capped).astype(np.float32)


def fit_link_scorer(
    sides: Sides, sketch_scorer: SketchScorer, pairs: Mapping[tuple[str, str], Sequence[int]]
) -> LinkScorer:
    """A link scorer learnt from a sample, as far as its size allows.

    `pairs` gives the source and target line of each pair in the sample, in the corpus's order.
    """
    every = max(HELD_OUT_EVERY, len(pairs) // MAX_HELD_OUT_PAIRS)
    seen: list[tuple[str, str]] = []
    unseen: list[tuple[str, str]] = []
    for index, pair in enumerate(pairs):
        (unseen if index // SAMPLE_SEGMENT_LINES % every == every - 1 else seen).append(pair)
    if len(seen) < MIN_PAIRS:
        return LinkScorer(sketch_scorer)

    def lines_of(chosen: Sequence[tuple[str, str]]) -> list[LineFeatures]:
        return [
            LineFeatures(
                sketches[[pairs[pair][side] for pair in chosen]], words_of([pair[side] for pair in chosen])
            )
            for side, sketches in enumerate((sides.sources, sides.targets))
        ]

    sources, targets = lines_of(seen)
    shares = tuple(
        tuple((side.loose_ends().sum(axis=1) + 1) / (len(seen) + 3)) for side in (sources, targets)
    )
    scorer = LinkScorer(sketch_scorer, fit_glossary(sources.words, targets.words), loose_shares=shares)
    if len(unseen) < MIN_PAIRS:
        return scorer
    sources, targets = lines_of(unseen)
    of_sketches, of_words = scorer.parts(sources, targets, range(-1, 2))
    weights, noise = _fit_weights(np.stack([of_sketches, of_words, np.ones_like(of_words)], axis=2)[1:-1])
    return replace(scorer, weights=weights, noise=noise)


def _fit_weights(features: Evidence) -> tuple[tuple[float, ...], float]:
    """The weights and the share of noise, by logistic regression of partners against neighbours.

    `features` is [line, the target before its partner, the partner or the target after it, feature].
    """
    is_partner, counts = np.array([0.0, 1.0, 0.0]), np.array([0.5, 1.0, 0.5])
    assumed, precisions = np.array(ASSUMED_WEIGHTS), np.diag(WEIGHT_PRECISIONS)
    weights, noise = assumed, 0.1

    def odds_at(weights: Doubles) -> Doubles:
        return noise + (1 - noise) * np.exp(np.clip(features @ weights, -200, 200))

    def cost(weights: Doubles) -> float:
        odds, change = odds_at(weights), weights - assumed
        return (
            counts * (np.log1p(odds) - is_partner * np.log(odds))
        ).sum() + change @ precisions @ change / 2

    for _ in range(12):
        odds = odds_at(weights)
        gradients = (features * (1 - noise / odds)[:, :, None]).reshape(-1, len(weights))
        chances = odds / (1 + odds)
        gradient = (counts * (is_partner - chances)).ravel() @ gradients - precisions @ (weights - assumed)
        curvature = gradients.T * (counts * chances * (1 - chances)).ravel() @ gradients + precisions
        step = np.linalg.solve(curvature, gradient)
        # The classes are nearly separable, where a whole Newton step can overshoot wildly.
        weights = min((weights + size * step for size in (1, 0.3, 0.1, 0.01, 0)), key=cost)
        noise = float(np.clip(np.mean(noise / odds_at(weights)[:, 1]), MIN_NOISE, MAX_NOISE))
    return tuple(weights.tolist()), noise
