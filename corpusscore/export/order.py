"""The order in which pairs compete for a budget: by rank or by a column, the uninformative last."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.progress import progress
from corpusscore.reasons import UNJUDGED
from corpusscore.run_files import SIDES
from corpusscore.store import repeats
from corpusscore.store.folder import RunFolder
from corpusscore.store.user_scores import input_column, numbers_in
from corpusscore.text.ragged import Floats, sums
from corpusscore.text.words import CAPITALISED, Words, split_words

# A word counts as translated if it is of letters, and the other side does not spell it alike. A pair is fully
# informative with so many a side, if on each they are also this share of all its words, numbers and marks.
FULL_WORDS, FULL_SHARE = 8, 0.5

Order = NDArray[np.uint32]  # the index of every pair, the best first


def best_first(folder: RunFolder, by: str | None) -> Order:
    """The pairs by rank, or `by` a column: its highest first, or after a minus sign its lowest.

    Pairs without a number there follow by rank, and unjudged records come last.
    """
    pairs = folder.manifest.pairs
    order = np.empty(pairs, np.uint32)
    start = 0
    for batch in folder.batches(["rank"]):
        order[pairs - batch["rank"].to_numpy()] = np.arange(start, start := start + len(batch))
    if by is not None:
        column = input_column(folder, by.removeprefix("-"), "--by")
        parts = [numbers_in(batch, column, "--by") for batch in folder.batches(["line", "status", column])]
        order = _sorted(order, np.concatenate(parts) * (1 if by.startswith("-") else -1))
    if UNJUDGED in folder.manifest.statuses:
        order = _sorted(order, folder.column("status") == UNJUDGED)
    return order


def informative_first(folder: RunFolder, order: Order, competing: NDArray[np.bool_]) -> Order:
    """The order with each competing pair no higher than its information allows, and the flagged ones last.

    One with half of the full information is not in the better half. A copy, a code or a pair with the
    template of a better one has none.
    """
    passing = competing & ~folder.column("flagged")
    information, start = np.zeros(len(order), np.float32), 0
    with progress("Finding copies and codes", len(order)) as advance:
        for batch in folder.batches(SIDES):
            own = slice(start, start + len(batch))
            information[own][passing[own]] = _information(batch.filter(passing[own]))
            start += len(batch)
            advance(len(batch))
    claims = np.where(passing, repeats.ORDINARY, repeats.OUT).astype(np.uint8)
    information[repeats.find_repeats(folder, ["template"], claims, order)] = 0
    first = order[passing[order]]
    places = np.maximum(np.linspace(0, 1, len(first), endpoint=False), 1 - information[first])
    return np.concatenate([first[np.argsort(places, kind="stable")], order[~passing[order]]])


def _sorted(order: Order, keys: np.ndarray) -> Order:
    return order[np.argsort(keys[order], kind="stable")]


def _information(rows: pa.RecordBatch) -> Floats:
    """How much each pair shows of translation, from 0 to 1."""
    sides = [split_words(rows[side].to_pylist()) for side in SIDES]
    spellings = [_spellings(words) for words in sides]
    translated = np.array(
        [
            sums((words.shapes <= CAPITALISED) & ~np.isin(own, other), words.starts)
            for words, own, other in zip(sides, spellings, spellings[::-1], strict=True)
        ]
    )
    shares = translated / np.maximum([words.stems.lengths for words in sides], 1)
    return np.minimum(translated.mean(axis=0) / FULL_WORDS, shares.min(axis=0) / FULL_SHARE).clip(max=1)


def _spellings(words: Words) -> NDArray[np.int64]:
    """A key for each word, equal for one spelling within one pair, whatever its capital."""
    rows = np.repeat(np.arange(words.stems.row_count), words.stems.lengths)
    return rows << 32 | (words.forms - words.shapes)
