"""The link scorer, which weighs the sketches and the words of lines together."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.glossary import Glossary, Items, fit_glossary
from corpusscore.align.sides import Side, Sides
from corpusscore.align.sketches import (
    IMPOSSIBLE,
    Doubles,
    Evidence,
    Integers,
    Sketches,
    SketchScorer,
    is_blank,
    join_with_next,
)
from corpusscore.text.ragged import Ragged
from corpusscore.text.words import MARK, PLAIN, split_words

# Both kinds of evidence count some things twice, and neighbours share words and punctuation too.
SKETCH_WEIGHT, WORD_WEIGHT, BIAS = 0.75, 0.45, -1.5
# Where they share more, the bias falls until this share of so many neighbours has evidence against it.
NEIGHBOURS_REFUSED, NEIGHBOURS_TRIED = 0.8, 500
# The share of breaks in a split line that look like the middle of a sentence.
MID_SENTENCE = 0.5
# A stray heading or page number has one loose end too, so one alone counts for no more than this.
MAX_FOR_ONE_LOOSE_END = 2.0


class Lines(NamedTuple):
    """Some lines of one side."""

    sketches: Sketches
    stems: Ragged
    loose: NDArray[np.bool_]  # [line, 2]: whether it ends without punctuation, and begins in lower case
    hashes: Integers  # which are equal where the texts are

    @staticmethod
    def of(side: Side, lines: Integers) -> "Lines":
        texts = side.texts(lines)
        words = split_words(texts)
        shapes = np.append(words.shapes, MARK)
        loose = np.column_stack([shapes[words.starts[1:] - 1] != MARK, shapes[words.starts[:-1]] == PLAIN])
        return Lines(side.sketches[lines], words.stems, loose, np.fromiter(map(hash, texts), np.int64))

    def select(self, rows: Integers) -> "Lines":
        return Lines(self.sketches[rows], self.stems.select(rows), self.loose[rows], self.hashes[rows])

    def items(self, span: int) -> tuple[Sketches, Items]:
        """Each line alone, or with a `span` of 2 joined with the next."""
        keys, starts = self.stems
        ends = starts.take(np.arange(len(self.hashes)) + span, mode="clip")
        return self.sketches if span == 1 else join_with_next(self.sketches), Items(keys, starts[:-1], ends)


@dataclass(frozen=True)
class LinkScorer:
    """The evidence for links between lines."""

    sketch_scorer: SketchScorer
    glossary: Glossary
    loose_shares: tuple[Doubles, ...]  # for each side, the share of lines with each of `Lines.loose`
    bias: float = 0.0

    @classmethod
    def fit(cls, sides: Sides, sketch_scorer: SketchScorer, sample: Integers) -> Self:
        """Learn from a sample of pairs, which may be empty."""
        both = distinct_pairs(sides, sample)
        shares = tuple((lines.loose.sum(axis=0) + 1) / (len(lines.loose) + 3) for lines in both)
        scorer = cls(sketch_scorer, fit_glossary(*(lines.stems for lines in both)), shares)
        rows = np.arange(1, len(both[0].hashes), 1 + len(both[0].hashes) // NEIGHBOURS_TRIED)
        neighbours = scorer.score_band(both[0].select(rows - 1), both[1].select(rows), np.arange(1))
        return replace(
            scorer, bias=min(BIAS, -float(np.quantile(np.append(neighbours, 0), NEIGHBOURS_REFUSED)))
        )

    def score_band(
        self, sources: Lines, targets: Lines, offsets: Integers, shape: tuple[int, int] = (1, 1)
    ) -> Evidence:
        """The evidence [i, k] for a link of `shape` from source i and target i + offsets[k]."""
        (source, source_words), (target, target_words) = sources.items(shape[0]), targets.items(shape[1])
        of_sketches = self.sketch_scorer.score_band(source, target, offsets)
        of_words = self.glossary.score_band(source_words, target_words, offsets)
        evidence = SKETCH_WEIGHT * of_sketches + WORD_WEIGHT * of_words + self.bias
        if shape[0] == 2:
            evidence += self._score_breaks(sources, 0)[:, None]
        if shape[1] == 2:
            evidence += self._score_breaks(targets, 1).take(
                np.add.outer(range(len(source)), offsets), mode="clip"
            )
        return np.where(of_sketches > IMPOSSIBLE, evidence, of_sketches)

    def _score_breaks(self, lines: Lines, side: int) -> Doubles:
        """The evidence that each line is continued by the next. A blank or a repeat is no half of one."""
        ratios = 1 - MID_SENTENCE + MID_SENTENCE * lines.loose / self.loose_shares[side]
        both, blank = ratios[:-1, 0] * ratios[1:, 1], is_blank(lines.sketches)
        capped = np.where(
            lines.loose[:-1, 0] & lines.loose[1:, 1], both, both.clip(max=MAX_FOR_ONE_LOOSE_END)
        )
        is_whole = blank[:-1] | blank[1:] | (lines.hashes[:-1] == lines.hashes[1:])
        return np.append(np.where(is_whole, IMPOSSIBLE, np.log(capped)), IMPOSSIBLE)


def distinct_pairs(sides: Sides, sample: Integers) -> list[Lines]:
    """The sources and the targets of a sample without repeats, which would make a translation look firm.

    Of consecutive pairs that share a side, the middle one stands for all: it is right even if they are a line
    out of step.
    """
    both, kept = list(map(Lines.of, sides, sample)), np.arange(sample.shape[1])
    for lines in both:
        firsts = np.flatnonzero(np.diff(lines.hashes[kept], prepend=-1, append=-1))  # no hash is -1
        kept = kept[(firsts[:-1] + firsts[1:]) // 2]
    kept = kept[np.sort(np.unique(both[0].hashes[kept] * 31 + both[1].hashes[kept], return_index=True)[1])]
    return [lines.select(kept) for lines in both]
