"""The words of a run's pairs with their scores: stored ones, or else those that its lexicons give."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusscore.rank.explaining import Explainer
from corpusscore.rank.unmatched import LIKELY
from corpusscore.store.folder import TokenLosses
from corpusscore.text.words import MARK, split_words

# A stretch goes on over words that are only this doubtful, such as an article that the other side also has.
DOUBTFUL = 0.35


class ScoredWords(NamedTuple):
    """One side of a pair. A punctuation mark counts as a word."""

    spans: np.ndarray  # [words, 2]: character offsets
    is_mark: np.ndarray
    unmatched: np.ndarray

    def stretches(self) -> Iterator[slice]:
        """Each run of words that the other side likely has nothing for, without marks at its ends."""
        doubtful = np.diff(self.unmatched >= DOUBTFUL, prepend=False, append=False)
        for first, end in np.flatnonzero(doubtful).reshape(-1, 2).tolist():
            likely = np.flatnonzero((self.unmatched[first:end] >= LIKELY) & ~self.is_mark[first:end])
            if len(likely):
                yield slice(first + likely[0], first + likely[-1] + 1)


def scored_words(
    rows: pa.Table, stored: Mapping[int, TokenLosses], explainer: Explainer
) -> dict[int, tuple[ScoredWords, ScoredWords]]:
    """The source's and the target's words, by line, for those of the rows that have a loss.

    A folder given with --model lies outside the run. If it is gone, only the stored scores are left.
    """
    rows = rows.filter(pc.is_valid(rows["loss"]))
    lines = rows["line"].to_pylist()
    scores = {
        line: (np.array(own.source_words, np.float32), np.array(own.target_words, np.float32))
        for line in lines
        if (own := stored.get(line)) and own.source_words is not None
    }
    missing = [at for at, line in enumerate(lines) if line not in scores]
    if missing and explainer.folder.is_dir():
        source, target = explainer.word_scores(rows.take(missing))
        scores |= {lines[at]: (source.row(row), target.row(row)) for row, at in enumerate(missing)}
    # The words of a swapped pair have their translations, once the sides are back in place.
    swapped = [at for at, reasons in enumerate(rows["reasons"].to_pylist()) if "swapped" in reasons]
    if swapped and explainer.folder.is_dir():
        turned = rows.take(swapped).rename_columns({"source": "target", "target": "source"})
        target, source = explainer.word_scores(turned)
        scores |= {lines[at]: (source.row(row), target.row(row)) for row, at in enumerate(swapped)}
    sides = [split_words(rows[side].to_pylist()) for side in ("source", "target")]

    def of_side(side: int, row: int) -> ScoredWords:
        words, own = sides[side], slice(*sides[side].starts[row : row + 2])
        return ScoredWords(words.spans[own], words.shapes[own] == MARK, scores[lines[row]][side])

    return {line: (of_side(0, row), of_side(1, row)) for row, line in enumerate(lines) if line in scores}


def words_table(rows: pa.Table, words: Mapping[int, tuple[ScoredWords, ScoredWords]]) -> pa.Table:
    """A row for each word of these pairs, as `run.words` gives them."""
    types = {"line": pa.int64(), "side": pa.string(), "start": pa.int64(), "end": pa.int64()}
    schema = pa.schema({**types, "text": pa.string(), "unmatched": pa.float64()})
    found = [
        (row["line"], side, start, end, row[side][start:end], unmatched)
        for row in rows.select(["line", "source", "target"]).to_pylist()
        for side, own in zip(("source", "target"), words.get(row["line"], ()), strict=False)
        for (start, end), unmatched in zip(own.spans.tolist(), own.unmatched.tolist(), strict=True)
    ]
    return pa.table(list(zip(*found, strict=True)), schema=schema) if found else schema.empty_table()
