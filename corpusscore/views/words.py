"""The words of a run's pairs with their scores: stored ones, or else those that its lexicons give."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.rank.reason_lists import has_reason
from corpusscore.rank.unmatched import LIKELY
from corpusscore.review.explaining import RunExplainer
from corpusscore.run_files import SIDES
from corpusscore.text.ragged import Floats, Ragged, Starts, starts_of
from corpusscore.text.words import MARK, split_words

# A stretch goes on over words that are only this doubtful, such as an article that the other side also has.
DOUBTFUL = 0.35


class ScoredWords(NamedTuple):
    """One side of many pairs, end to end. A punctuation mark counts as a word."""

    starts: Starts
    spans: np.ndarray  # [words, 2]: character offsets
    is_mark: NDArray[np.bool_]
    unmatched: Floats  # NaN in a pair whose words have no scores
    known: NDArray[np.bool_]  # for each pair, whether they have

    def select(self, chosen: NDArray[np.bool_]) -> "ScoredWords":
        lengths = np.diff(self.starts)
        own = np.flatnonzero(chosen.repeat(lengths))
        words = self.spans[own], self.is_mark[own], self.unmatched[own]
        return ScoredWords(starts_of(lengths[chosen]), *words, self.known[chosen])

    def runs(self, levels: np.ndarray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The first word and the end of each run of a pair's words that share a level other than 0."""
        begins = np.ones(len(levels) + 1, bool)
        begins[1:-1] = levels[1:] != levels[:-1]
        begins[self.starts] = True
        edges = np.flatnonzero(begins)
        chosen = levels[edges[:-1]] != 0
        return edges[:-1][chosen], edges[1:][chosen]

    def stretches(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Likewise each run that the other side likely has nothing for, without marks at its ends."""
        likely = np.flatnonzero((self.unmatched >= LIKELY) & ~self.is_mark)
        first, end = likely.searchsorted(self.runs(self.unmatched >= DOUBTFUL))
        return likely[first[end > first]], likely[end[end > first] - 1] + 1


def stored_lists(rows: pa.Table, name: str) -> Ragged:
    """A column of lists of numbers. A null is an empty row, and so is each row of a missing column."""
    lists = rows[name] if name in rows.column_names else pa.nulls(len(rows), pa.list_(pa.float32()))
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    return Ragged(np.asarray(pc.list_flatten(lists)), starts_of(lengths))


def scored_words(rows: pa.Table, explainer: RunExplainer | None) -> list[ScoredWords]:
    """Both sides' words, of rows with their tokens. Without an explainer, only stored scores are known."""
    sides, scored = [], np.asarray(pc.is_valid(rows["loss"]))
    swapped = has_reason(rows["reasons"], "swapped")
    for name in SIDES:
        words, stored = split_words(rows[name].to_pylist()), stored_lists(rows, f"{name}_words")
        unmatched, known = np.full(len(words.keys), np.nan, np.float32), np.zeros(len(rows), bool)
        sides.append(ScoredWords(words.starts, words.spans, words.shapes == MARK, unmatched, known))
        own = np.flatnonzero(scored & ~swapped)
        _fill(sides[-1], own, stored.select(own))
    if explainer is None or not explainer.has_model:
        return sides
    missing = scored & ~(sides[0].known & sides[1].known)
    # The words of a swapped pair have their translations, once the sides are back in place.
    for chosen, order in ((missing & ~swapped, 1), (missing & swapped, -1)):
        if chosen.any():
            given = rows.filter(chosen).rename_columns(dict(zip(SIDES, SIDES[::order], strict=True)))
            for side, scores in zip(sides[::order], explainer.word_scores(given), strict=True):
                _fill(side, np.flatnonzero(chosen), scores)
    return sides


def _fill(side: ScoredWords, rows: NDArray[np.int64], scores: Ragged) -> None:
    """Give these rows their scores, where there is one for each word."""
    lengths, filled = np.diff(side.starts), np.zeros(len(side.known), bool)
    filled[rows] = fits = lengths[rows] == scores.lengths
    side.unmatched[filled.repeat(lengths)] = scores.values[fits.repeat(scores.lengths)]
    side.known[filled] = True


def words_table(rows: pa.Table, sides: list[ScoredWords]) -> pa.Table:
    """A row for each word of these pairs that has a score, as `run.words` gives them."""
    types = {"line": pa.int64(), "side": pa.string(), "start": pa.int64(), "end": pa.int64()}
    schema = pa.schema({**types, "text": pa.string(), "unmatched": pa.float64()})
    found = [
        (row["line"], name, start, end, row[name][start:end], unmatched)
        for at, row in enumerate(rows.select(["line", *SIDES]).to_pylist())
        for name, side in zip(SIDES, sides, strict=True)
        if side.known[at] and (own := slice(*side.starts[at : at + 2]))
        for (start, end), unmatched in zip(
            side.spans[own].tolist(), side.unmatched[own].tolist(), strict=True
        )
    ]
    return pa.table(list(zip(*found, strict=True)), schema=schema) if found else schema.empty_table()
