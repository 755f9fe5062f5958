"""Long records: their pieces are judged as ordinary pairs, then folded into the record's row. No torch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.align.glossary import glossary_of
from corpusscore.align.lexicon import Lexicon
from corpusscore.align.piece_path import USUAL_LENGTH, Integers
from corpusscore.align.pieces import ASSUMED_SPREAD, Aligner, Pieces, is_chat, rows_to_divide
from corpusscore.guards.pairs import guard_chunk
from corpusscore.io.chunk import Chunk
from corpusscore.rank.fault_weights import DETAILS
from corpusscore.rank.judge import ScoredChunk
from corpusscore.rank.signals.texts import SIDES
from corpusscore.rank.stored import Fitted
from corpusscore.rank.verdicts import MAX_EVIDENCE, Verdicts, give_verdicts
from corpusscore.reasons import OMISSION, SCORED, UNSCORABLE, Fault
from corpusscore.run_files import PIECES
from corpusscore.text.ragged import Floats, starts_of
from corpusscore.text.words import split_words

PIECE_FIELDS = ["source_start", "source_end", "target_start", "target_end", "score", "at_fault", "reasons"]
# What stands for the side that an omission lacks, so that the other side has a loss and signals.
NOTHING = "…"
# An omission's evidence, from the aligner's margin.
OMISSION_EVIDENCE, OF_MARGIN = 1.5, 1.0
# Among sound neighbours a piece is likelier to be sound than a lone pair is, by these log odds.
IN_CONTEXT = 0.5


@dataclass(frozen=True)
class Divider:
    """What divides the records for a judge. Its aligner is cut from the judge's lexicon when first needed."""

    fitted: Fitted
    lexicon: Lexicon  # of stems
    gives_whole: bool  # whether a record's loss is that of its whole text, where that fits the model
    needs_whole: bool  # whether it is too long otherwise

    def divide(self, chunk: Chunk, faults: NDArray[np.uint32]) -> "Division":
        """The division of records that have these faults."""
        pairs = chunk.sources, chunk.targets
        rows = [row for row in rows_to_divide(*pairs) if not faults[row] & UNSCORABLE.value]
        if not rows:
            return Division(faults)
        pieces = self._aligner.divide(pairs, rows)
        of_pieces = guard_chunk(Chunk(1, *pieces.texts(pairs))) * pieces.has_text.all(axis=1)
        withheld = np.zeros(len(chunk), np.uint32)
        withheld[
            [
                row
                for row in set(pieces.rows.tolist())
                if not self.gives_whole or is_chat(pairs[0][row], pairs[1][row])
            ]
        ] = _WITHHELD
        return Division(
            np.concatenate([faults | withheld, of_pieces]), pieces, self.needs_whole, self.fitted.is_too_small
        )

    @cached_property
    def _aligner(self) -> Aligner:
        norm = self.fitted.norms.overall["length_ratio"]
        ratio, spread = (
            float(np.interp(np.log(USUAL_LENGTH), norm.lengths, values))
            for values in (norm.centres, norm.spreads)
        )
        return Aligner(glossary_of(self.lexicon), ratio, max(spread, ASSUMED_SPREAD))


# Any fault that keeps a pair from the models would do.
_WITHHELD = Fault.MALFORMED.value


@dataclass(frozen=True)
class Division:
    """The pairs that are judged for a chunk: its records, and then the pieces of those that are divided."""

    faults: NDArray[np.uint32]  # of those pairs
    pieces: Pieces | None = None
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
        """As `ScoredChunk.table`, with a row for each record. A divided one has its worst piece's signals.

        The pieces of `turned` records are listed with their sides exchanged.
        """
        judged = scored.table()
        if (pieces := self.pieces) is None:
            return judged
        size = len(judged) - len(pieces.rows)
        divided, firsts = np.unique(pieces.rows, return_index=True)
        alone = _as_lone_pairs(pieces, scored.verdicts, self.guards_only)
        verdicts, at_fault = _fold(pieces, alone, self.faults[divided] & ~np.uint32(_WITHHELD))
        worst = size + np.lexsort((-alone.evidence, pieces.rows))[firsts]
        rows = _with(
            judged.take(worst),
            **_totals(judged[size:], pieces, firsts),
            **{name: getattr(verdicts, name) for name in ("evidence", "score", "flagged", "reasons")},
        )
        # A checkpoint's own word on the whole record stands, unless that is merely too long for it.
        status = scored.losses.scores.status[divided]
        stands = (self.faults[divided] & _WITHHELD == 0) & ((status != "too_long") | self.needs_whole)
        whole = judged.take(divided)
        rows = _with(
            rows,
            **{
                name: pc.if_else(
                    stands & ((status != SCORED) | (name in _OF_THE_MODEL)), whole[name], rows[name]
                )
                for name in rows.column_names
            },
        )
        spans = pieces.spans.astype(np.int32)
        if turned is not None:
            spans = np.where(turned[pieces.rows, None, None], spans[:, ::-1], spans)
        fields = [
            *spans.reshape(-1, 4).T,
            alone.score,
            at_fault,
            pa.array(alone.reasons, pa.list_(pa.string())),
        ]
        listed = _lists(pa.StructArray.from_arrays(fields, PIECE_FIELDS), np.append(firsts, len(spans)))
        others = judged[:size].append_column(PIECES, pa.nulls(size, listed.type))
        return _replaced(others, divided, rows.append_column(PIECES, listed))

    def token_table(self, chunk: Chunk, scored: ScoredChunk, wanted: NDArray[np.bool_]) -> pa.Table:
        """As `ScoredChunk.token_table`, for the `wanted` records."""
        if self.pieces is None:
            return scored.token_table(chunk, wanted)
        size, scores = len(chunk), scored.losses.scores
        tokens = scored.token_table(self.pairs(chunk), np.append(wanted, wanted[self.pieces.rows]))
        unscored = self.pieces.rows[~scores.scored[size:]]
        kept = np.flatnonzero(wanted[self.pieces.rows] & ~np.isin(self.pieces.rows, unscored))
        pieces, of_pieces = self.pieces.select(kept), tokens.take(size + kept)
        divided, owners = np.unique(pieces.rows, return_inverse=True)
        columns = {}
        for at, (side, texts) in enumerate(zip(SIDES, (chunk.sources, chunk.targets), strict=True)):
            filled = pieces.has_text[:, at]
            own, starts = of_pieces.filter(filled), pieces.spans[filled, at, 0]
            records = [texts[row] for row in divided.tolist()]
            ends, losses = _joined_tokens(
                own[f"{side}_ends"], own[f"{side}_losses"], owners[filled], starts, len(divided)
            )
            for name, joined in ((f"{side}_ends", ends), (f"{side}_losses", losses)):
                columns[name] = pc.coalesce(tokens[name].take(divided), joined)
            columns[f"{side}_words"] = _joined_words(own[f"{side}_words"], owners[filled], starts, records)
        return _replaced(
            tokens[:size], divided, pa.table(columns).select(tokens.column_names).cast(tokens.schema)
        )


_OF_THE_MODEL = (
    "loss",
    "loss_sum",
    "source_tokens",
    "target_tokens",
    "nonfinite",
    "reverse_loss",
    "dual_cross_entropy",
)


def _as_lone_pairs(pieces: Pieces, judged: Verdicts, guards_only: bool) -> Verdicts:
    """Each piece's verdict if it were a pair of the corpus. An omission's is the aligner's."""
    size = len(pieces.rows)
    evidence, reasons = judged.evidence[-size:].copy(), judged.reasons[-size:]
    for at in np.flatnonzero(~pieces.has_text.all(axis=1)).tolist():
        margin = pieces.margins[at]
        evidence[at] = 0 if guards_only else min(OMISSION_EVIDENCE + OF_MARGIN * margin, MAX_EVIDENCE)
        reasons[at] = [OMISSION]
    return Verdicts(evidence, reasons)


def _fold(pieces: Pieces, alone: Verdicts, faults: NDArray[np.uint32]) -> tuple[Verdicts, NDArray[np.bool_]]:
    """The verdict on each record, whose own guards found these faults, and which pieces are at fault.

    A record's odds are the mean of its pieces', as they are if it is no likelier to be noise for being long.
    """
    _, firsts, counts = np.unique(pieces.rows, return_index=True, return_counts=True)
    shares = alone.evidence - np.repeat(np.log(counts) + IN_CONTEXT, counts)
    shares = np.where(alone.evidence > MAX_EVIDENCE, alone.evidence, shares)
    own = np.logaddexp.reduceat(shares, firsts)
    guarded = give_verdicts(
        np.full((len(firsts), 1), -np.inf),
        faults,
        np.full(len(firsts), SCORED, object),
        np.zeros(len(firsts), bool),
        np.zeros(len(firsts), bool),
    )
    at_fault = np.repeat(own >= 0, counts) & (
        shares >= np.repeat(np.minimum(np.maximum.reduceat(shares, firsts), 0), counts)
    )
    reasons = []
    for first, count, found in zip(firsts.tolist(), counts.tolist(), guarded.reasons, strict=True):
        faulty = sorted(first + np.flatnonzero(at_fault[first : first + count]), key=lambda at: -shares[at])
        named = [*found, *(reason for at in faulty for reason in alone.reasons[at])]
        reasons.append(sorted(dict.fromkeys(named), key=DETAILS.__contains__))
    return Verdicts(np.logaddexp(own, guarded.evidence).astype(np.float32), reasons), at_fault


def _totals(judged: pa.Table, pieces: Pieces, firsts: Integers) -> dict[str, np.ndarray]:
    """The model's columns of each record, over all of its pieces."""
    totals: dict[str, np.ndarray] = {
        "nonfinite": np.logical_or.reduceat(judged["nonfinite"].to_numpy(), firsts)
    }
    for side, name, has_text in zip(SIDES, ("reverse_loss", "loss"), pieces.has_text.T, strict=True):
        tokens = judged[f"{side}_tokens"].to_numpy() * has_text
        totals[f"{side}_tokens"] = np.add.reduceat(tokens, firsts)
        if name in judged.column_names:
            summed = np.add.reduceat(judged[name].to_numpy().astype(np.float64) * tokens, firsts)
            totals[name] = summed / np.maximum(totals[f"{side}_tokens"], 1)
    totals["loss_sum"] = totals["loss"] * totals["target_tokens"]
    if "reverse_loss" in totals:
        forward, reverse = totals["loss"], totals["reverse_loss"]
        totals["dual_cross_entropy"] = np.abs(forward - reverse) + (forward + reverse) / 2
    return totals


def _joined_tokens(
    ends: pa.ChunkedArray, losses: pa.ChunkedArray, owners: Integers, starts: Integers, records: int
) -> tuple[pa.Array, pa.Array]:
    """The ends and losses of each record's tokens, from those of its pieces, which begin at `starts`."""
    of_piece = pc.list_parent_indices(ends).to_numpy()
    bounds = starts_of(np.bincount(owners[of_piece], minlength=records))
    moved = (pc.list_flatten(ends).to_numpy() + starts[of_piece]).astype(np.int32)
    return _lists(moved, bounds), _lists(pc.list_flatten(losses).to_numpy(), bounds)


def _joined_words(scores: pa.ChunkedArray, owners: Integers, starts: Integers, texts: list[str]) -> pa.Array:
    """The score of each word of these texts. What parts two exchanges is in no piece, and scores 0."""
    words, of_piece = split_words(texts), pc.list_parent_indices(scores).to_numpy()
    places = np.repeat(np.arange(len(texts)) << 32, np.diff(words.starts)) + words.spans[:, 0]
    firsts = np.searchsorted(places, (owners << 32) + starts) - np.searchsorted(
        of_piece, np.arange(len(starts))
    )
    joined: Floats = np.zeros(len(places), np.float32)
    joined[firsts[of_piece] + np.arange(len(of_piece))] = pc.list_flatten(scores).to_numpy()
    return _lists(joined, words.starts)


def _lists(values: pa.Array | np.ndarray, starts: Integers) -> pa.Array:
    """These rows as a column, with null for an empty one."""
    return pa.ListArray.from_arrays(starts.astype(np.int32), values, mask=pa.array(np.diff(starts) == 0))


def _with(rows: pa.Table, **columns: object) -> pa.Table:
    arrays = [
        pa.array(columns[field.name], from_pandas=True).cast(field.type)
        if field.name in columns
        else rows[field.name]
        for field in rows.schema
    ]
    return pa.table(arrays, schema=rows.schema)


def _replaced(table: pa.Table, places: Integers, rows: pa.Table) -> pa.Table:
    order = np.arange(len(table))
    order[places] = len(table) + np.arange(len(places))
    return pa.concat_tables([table, rows]).take(order)
