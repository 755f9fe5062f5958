"""Long records: their pieces are judged as ordinary pairs, then folded into the record's row. No torch."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.align.glossary import glossary_of
from corpusscore.align.piece_path import USUAL_LENGTH, Integers
from corpusscore.align.pieces import ASSUMED_SPREAD, Aligner, Pieces, is_chat, rows_to_divide
from corpusscore.guards.survey import Guards
from corpusscore.io.chunk import Chunk, Pairs
from corpusscore.rank.folding import as_lone_pairs, fold_verdicts, joined_tokens, lists, total_losses
from corpusscore.rank.judge import ScoredChunk
from corpusscore.rank.signals.statistics import Statistics
from corpusscore.rank.stored import Fitted
from corpusscore.reasons import SCORED, UNSCORABLE, Fault
from corpusscore.run_files import PIECES, SIDES
from corpusscore.text.ragged import lengths_of
from corpusscore.text.sentences import sentence_starts

PIECE_FIELDS = ["source_start", "source_end", "target_start", "target_end", "score", "at_fault", "reasons"]
# What stands for the side that an omission lacks, so that the other side has a loss and signals.
NOTHING = "…"
# A short pair may have a sentence to spare if its length ratio is so many spreads from the usual one.
UNEVEN_SPREADS = 2.5
_OF_VERDICTS = ("evidence", "score", "flagged", "reasons")
# It keeps a divided record from the models, as any unscorable fault would, and never leaves its division.
_WITHHELD = np.uint32(Fault.MALFORMED)


@dataclass(frozen=True)
class Divider:
    """What divides the records for a judge. Its aligner is cut from the judge's lexicon when first needed."""

    fitted: Fitted
    statistics: Statistics
    gives_whole: bool  # whether a record's loss is that of its whole text, where that fits the model
    needs_whole: bool  # whether it is too long otherwise

    def divide(self, chunk: Chunk, faults: NDArray[np.uint32], guards: Guards) -> "Division":
        """The division of records that have these faults. The `guards` are for their pieces."""
        pairs, is_usable = (chunk.sources, chunk.targets), faults & UNSCORABLE.value == 0
        is_long = np.zeros(len(chunk), bool)
        is_long[rows_to_divide(*pairs)] = True
        rows = np.flatnonzero(is_usable & (is_long | self._has_spare_sentence(pairs, is_usable & ~is_long)))
        if not len(rows):
            return Division(faults)
        pieces = self._aligner.divide(pairs, rows.tolist())
        is_link = pieces.has_text.all(axis=1)
        is_of_use = np.isin(pieces.rows, pieces.rows[is_link]) & np.isin(pieces.rows, pieces.rows[~is_link])
        pieces = pieces.select(is_long[pieces.rows] | is_of_use)
        if not len(pieces.rows):
            return Division(faults)
        faults = faults.copy()
        for row in np.intersect1d(pieces.rows, np.flatnonzero(is_long)).tolist():
            if not self.gives_whole or is_chat(chunk.sources[row], chunk.targets[row]):
                faults[row] |= _WITHHELD
        of_pieces = guards.on_pairs(Chunk(1, *pieces.texts(pairs))).faults * pieces.has_text.all(axis=1)
        return Division(
            np.append(faults, of_pieces), pieces, is_long, self.needs_whole, self.fitted.is_too_small
        )

    def _has_spare_sentence(self, pairs: Pairs, wanted: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which pairs have a side that is too long, and has more sentences. Their pieces may save them."""
        norm, sizes = self.fitted.norms.overall["length_ratio"], np.log1p([*map(lengths_of, pairs)])
        centres, spreads = (np.interp(sizes.mean(axis=0), norm.lengths, each) for each in norm[1:])
        excess = (sizes[1] - sizes[0] - centres) / spreads
        found = wanted & (np.abs(excess) > UNEVEN_SPREADS)
        for row in np.flatnonzero(found).tolist():
            source, target = (len(sentence_starts(side[row])) for side in pairs)
            found[row] = (target - source) * excess[row] > 0
        return found

    @cached_property
    def _aligner(self) -> Aligner:
        norm, statistics = self.fitted.norms.overall["length_ratio"], self.statistics
        ratio, spread = (float(np.interp(np.log(USUAL_LENGTH), norm.lengths, each)) for each in norm[1:])
        glossary = glossary_of(statistics.subword_lexicon)
        return Aligner(glossary, ratio, max(spread, ASSUMED_SPREAD), statistics.subwords.split)


@dataclass(frozen=True)
class Division:
    """The pairs that are judged for a chunk: its records, and then the pieces of those that are divided."""

    faults: NDArray[np.uint32]  # of those pairs
    pieces: Pieces | None = None
    # For each record, whether its row follows from its pieces. A short one's are only listed.
    is_long: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    needs_whole: bool = False
    guards_only: bool = False

    def pairs(self, chunk: Chunk) -> Chunk:
        if self.pieces is None:
            return chunk
        records, rows = (chunk.sources, chunk.targets), [*range(len(chunk)), *self.pieces.rows.tolist()]
        sources, targets = (
            [*own, *(text or NOTHING for text in texts)]
            for own, texts in zip(records, self.pieces.texts(records), strict=True)
        )
        meta, labels = (
            {name: [values[row] for row in rows] for name, values in columns.items()}
            for columns in (chunk.meta, chunk.labels)
        )
        return Chunk(chunk.first_line, sources, targets, meta=meta, labels=labels)

    def table(self, scored: ScoredChunk, turned: NDArray[np.bool_] | None = None) -> pa.Table:
        """As `ScoredChunk.table`, with a row for each record. A long one has its worst piece's signals.

        The pieces of `turned` records are listed with their sides exchanged.
        """
        judged, size = scored.table(), len(self.is_long)
        if (pieces := self.pieces) is None:
            return judged
        divided, firsts, owners = np.unique(pieces.rows, return_index=True, return_inverse=True)
        alone = as_lone_pairs(pieces, scored.untaught, self.guards_only)
        faults = self.faults[divided] & ~_WITHHELD
        verdicts, at_fault = fold_verdicts(pieces, alone, faults)
        worst = size + np.lexsort((-alone.evidence, ~at_fault, pieces.rows))[firsts]
        totals = total_losses(judged[size:], pieces, firsts)
        for lesson in scored.lessons:
            signals = {name: totals.get(name, values[worst]) for name, values in scored.signals.items()}
            verdicts = lesson.corrected(verdicts, signals, faults)
        folded = totals | {name: getattr(verdicts, name) for name in _OF_VERDICTS}

        # A model that was given the whole record has the last word on its loss, and on whether it has one.
        status, is_short = scored.losses.scores.status[divided], ~self.is_long[divided]
        is_whole = (self.faults[divided] & _WITHHELD == 0) & ((status != "too_long") | self.needs_whole)
        stands = is_short | (is_whole & (status != SCORED))
        rows = {}
        for name, own in zip(judged.column_names, judged.take(divided).columns, strict=True):
            other = (
                pa.array(folded[name], from_pandas=True).cast(own.type)
                if name in folded
                else judged[name].take(worst)
            )
            rows[name] = pc.if_else(stands | (is_whole & (name in totals)), own, other)

        is_spare = ~pieces.has_text.all(axis=1) & scored.verdicts.flagged[pieces.rows] & is_short[owners]
        spans = pieces.spans.astype(np.int32)
        if turned is not None:
            spans = np.where(turned[pieces.rows, None, None], spans[:, ::-1], spans)
        at_fault = np.where(stands[owners], is_spare, at_fault)
        reasons = pa.array(alone.reasons, pa.list_(pa.string()))
        listed = pa.StructArray.from_arrays(
            [*spans.reshape(-1, 4).T, alone.score, at_fault, reasons], PIECE_FIELDS
        )
        rows[PIECES] = lists(listed, np.append(firsts, len(spans)))
        return _replaced(
            judged[:size].append_column(PIECES, pa.nulls(size, rows[PIECES].type)), divided, rows
        )

    def token_table(self, chunk: Chunk, scored: ScoredChunk, wanted: NDArray[np.bool_]) -> pa.Table:
        """As `ScoredChunk.token_table`, for the `wanted` records."""
        if self.pieces is None:
            return scored.token_table(chunk, wanted)
        size, rows = len(chunk), self.pieces.rows
        is_kept = (wanted & self.is_long)[rows] & ~np.isin(rows, rows[~scored.losses.scores.scored[size:]])
        tokens = scored.token_table(self.pairs(chunk), np.append(wanted, is_kept))
        divided, owners = np.unique(rows[is_kept], return_inverse=True)
        pieces = self.pieces.select(is_kept)
        columns: dict[str, pa.Array] = {}
        for at, (side, texts) in enumerate(zip(SIDES, (chunk.sources, chunk.targets), strict=True)):
            filled, records = pieces.has_text[:, at], [texts[row] for row in divided.tolist()]
            own = tokens.take(size + np.flatnonzero(is_kept)[filled])
            columns |= joined_tokens(own, side, owners[filled], pieces.spans[filled, at, 0], records)
            for name in (f"{side}_ends", f"{side}_losses"):
                columns[name] = pc.coalesce(tokens[name].take(divided), columns[name])
        return _replaced(tokens[:size], divided, columns)


def _replaced(table: pa.Table, places: Integers, columns: dict[str, pa.Array]) -> pa.Table:
    """The table with other rows in these places."""
    order = np.arange(len(table))
    order[places] = len(table) + np.arange(len(places))
    return pa.concat_tables([table, pa.table(columns, schema=table.schema)]).take(order)
