"""A run seen by its sentences: a row for each piece, among which an export chooses as among pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.export.criteria import Criteria
from corpusscore.export.selection import (
    TEST_OVERLAP,
    Choice,
    Choices,
    batches_beside,
    decided,
    is_kept,
    select,
)
from corpusscore.io.chunk import UNNUMBERED, Chunk
from corpusscore.rank.reason_lists import has_reason
from corpusscore.rank.verdicts import THRESHOLD
from corpusscore.reasons import UNJUDGED
from corpusscore.run_files import META_PREFIX, PIECES, SIDES
from corpusscore.store.folder import RunFolder

# What is found of a whole record, and speaks against each of its pieces.
_OF_THE_WHOLE = (TEST_OVERLAP, "shifted", "learnt")
_VERDICT = ("score", "flagged", "reasons")


class Sentences(RunFolder):
    """Each piece has its own text and verdict, and the rest of its record's row, `line` included.

    A pair that was judged whole is its own only piece.
    """

    def __init__(self, records: RunFolder) -> None:
        super().__init__(records.table_path.parent, records.manifest)
        self.path, self.records = records.path, records
        scores = self._joined("score")
        self._ranks = np.empty(len(scores), np.int64)
        self._ranks[np.lexsort((self._joined("rank"), -scores))] = np.arange(1, len(scores) + 1)
        self.manifest = replace(records.manifest, pairs=len(scores))

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in self._pieces(columns or self.schema.names):
            if "rank" in batch.schema.names:
                batch = _with(batch, rank=pa.array(self._ranks[start : start + len(batch)]))
            start += len(batch)
            yield batch

    def select(self, criteria: Criteria) -> Choices:
        """The choice for each piece. Neither a budget nor a decision on its record lets a flagged one in."""
        owners = self.records.numbering.indices(self.column("line"))
        word = decided(self.records, criteria)[owners]
        is_piece = np.bincount(owners)[owners] > 1
        word[is_piece & (word == Choice.KEPT_BY_DECISION) & self.column("flagged")] = Choice.KEPT
        limit = float(np.nextafter(THRESHOLD, 0)) if criteria.max_score is None else criteria.max_score
        return select(self, replace(criteria, max_score=limit, keep_lines=None), self._unwritable(), word)

    def _unwritable(self) -> NDArray[np.bool_]:
        """True for each row that is no pair."""
        found = np.zeros(self.manifest.pairs, bool)
        for batch, own in batches_beside(self, ["status", *SIDES], found):
            own[:] = pc.equal(batch["status"], UNJUDGED)
            for side in SIDES:
                own |= np.asarray(pc.equal(batch[side], ""))
        return found

    def chunks(self, choices: Choices) -> Iterator[Chunk]:
        """The kept pieces, with their records' other columns."""
        for batch, own in batches_beside(self, [*SIDES, *self.other_columns], choices):
            cells = batch.filter(is_kept(own)).to_pydict()
            meta = {
                name.removeprefix(META_PREFIX): cells[name] for name in cells if name.startswith(META_PREFIX)
            }
            labels = {name: cells[name] for name in self.label_columns}
            yield Chunk(UNNUMBERED, cells["source"], cells["target"], meta=meta, labels=labels)

    def _joined(self, name: str) -> np.ndarray:
        return np.concatenate([batch[name].to_numpy() for batch in self._pieces([name])])

    def _pieces(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if PIECES not in self.schema.names:
            return self.records.batches(columns)
        read = list(dict.fromkeys([*columns, *_VERDICT, PIECES]))
        return (_divided(batch).select(columns) for batch in self.records.batches(read))


def _divided(records: pa.RecordBatch) -> pa.RecordBatch:
    """A row for each piece, in order."""
    counts = np.asarray(pc.list_value_length(records[PIECES]).fill_null(0))
    pieces, owners = records[PIECES].flatten(), np.repeat(np.arange(len(records)), counts)
    spans = {side: [pieces.field(f"{side}_{edge}").to_numpy() for edge in ("start", "end")] for side in SIDES}
    is_pair = np.all([start < end for start, end in spans.values()], axis=0)
    scores = pieces.field("score").to_numpy()
    is_good = is_pair & (scores < THRESHOLD)
    # Where most pieces are bad, the rest pass by chance. Where none shows the fault, any may have it.
    good, pairs = (np.bincount(owners, each, len(records)) for each in (is_good, is_pair))
    is_spoilt = has_reason(records["reasons"], *_OF_THE_WHOLE) | (2 * good < pairs)
    is_spoilt |= good == counts
    shows = np.bincount(owners, has_reason(pieces.field("reasons"), "untranslated"), len(records)) > 0
    is_spoilt |= has_reason(records["reasons"], "untranslated") & ~shows
    inherits = (is_spoilt & np.asarray(records["flagged"]))[owners]
    inherits &= is_good | has_reason(records["reasons"], TEST_OVERLAP)[owners]
    others = records.drop_columns([PIECES, *(side for side in SIDES if side in records.schema.names)])
    own = others.take(owners)
    own = _with(
        own,
        score=pa.array(np.where(inherits, own["score"], np.where(is_pair, scores, 1))),
        flagged=pa.array(inherits | ~is_good),
        reasons=pc.if_else(inherits, own["reasons"], pieces.field("reasons").cast(own["reasons"].type)),
    )
    for side in set(SIDES).intersection(records.schema.names):
        texts, places = records[side].to_pylist(), (each.tolist() for each in (owners, *spans[side]))
        cut = [texts[owner][start:end] for owner, start, end in zip(*places, strict=True)]
        own = own.append_column(side, pa.array(cut, records[side].type))
    whole = records.select(own.schema.names).filter(counts == 0)
    order = np.argsort(np.append(np.flatnonzero(counts == 0), owners), kind="stable")
    return pa.concat_batches([whole, own.cast(whole.schema)]).take(order)


def _with(batch: pa.RecordBatch, **columns: pa.Array) -> pa.RecordBatch:
    return pa.record_batch({name: columns.get(name, batch[name]) for name in batch.schema.names})
