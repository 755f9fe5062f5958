"""Rows of the table, made ready for any view."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.errors import UsageError
from corpusscore.io.language_pairs import UNSTATED
from corpusscore.rank.explaining import SIGNALS_READ
from corpusscore.rank.signals.catalogue import SIGNALS
from corpusscore.review.explaining import RunExplainer
from corpusscore.run_files import CORPUS, LABELS, LOCATION, META_PREFIX, PIECES, SIDES
from corpusscore.store.decisions import content_hashes, decisions_to_show
from corpusscore.store.folder import LANGUAGES, RunFolder
from corpusscore.store.groups import FILE_COLUMN
from corpusscore.text.display import ELLIPSIS, printable
from corpusscore.views.document import Example
from corpusscore.views.shading import SHADINGS, WORD_SCALE, loss_marks, loss_scale, word_marks
from corpusscore.views.words import scored_words

# Longer than nearly every sentence, and short enough that one runaway line does not fill the screen.
SIDE_CHARACTERS = 700
WHOLE_TEXT = sys.maxsize
META_CHARACTERS = 120
DECIDED = {True: "(you keep it)", False: "(you drop it)", None: ""}

Piece = Mapping[str, Any]


def worst_first(folder: RunFolder) -> NDArray[np.uint32]:
    """Every pair's index, in the order of rank."""
    indices = np.empty(folder.manifest.pairs, np.uint32)
    indices[folder.column("rank") - 1] = np.arange(len(indices), dtype=np.uint32)
    return indices


def worst_of_each_reason(folder: RunFolder, count: int) -> dict[str, NDArray[np.int64]]:
    """By reason, the first places in `worst_first` of the pairs that have it."""
    worst: dict[str, NDArray[np.int64]] = {}
    for batch in folder.batches(["rank", "reasons"]):
        places = batch["rank"].take(pc.list_parent_indices(batch["reasons"])).to_numpy() - 1
        reasons = pc.list_flatten(batch["reasons"]).dictionary_encode()
        for code, reason in enumerate(reasons.dictionary.to_pylist()):
            own = places[reasons.indices.to_numpy() == code]
            worst[reason] = np.sort(np.append(worst.get(reason, own[:0]), own))[:count]
    return worst


def read_columns(folder: RunFolder) -> list[str]:
    """The columns that showing and explaining a pair take. Most signals are not among them."""
    unread = SIGNALS.keys() - {"loss", *SIGNALS_READ}
    return [name for name in folder.schema.names if name not in unread]


class PairViewer:
    """The maker of one run's examples, which shades them all on one scale."""

    def __init__(self, folder: RunFolder, shade: str = "words") -> None:
        if shade not in SHADINGS:
            raise UsageError(f"shade must be words or loss, not {shade!r}.")
        self.folder = folder
        self.scale = WORD_SCALE if shade == "words" else loss_scale(folder)
        self.explainer = RunExplainer(folder)

    def at(
        self, lines: Iterable[int], characters: int = SIDE_CHARACTERS, only_stored: bool = False
    ) -> list[Example]:
        """A side shows at most so many characters: its first, or those around the piece most at fault."""
        keeps = {pair: decision.keep for pair, decision in decisions_to_show(self.folder).items()}
        rows = self.folder.with_tokens(self.folder.rows(lines, read_columns(self.folder)))
        if self.scale is WORD_SCALE:
            marks = list(map(word_marks, scored_words(rows, None if only_stored else self.explainer)))
        else:
            marks = [loss_marks(rows, side, self.scale) for side in SIDES]
        meta = {name: column.to_pylist() for name, column in meta_columns(rows).items()}
        shown, hashes = [], content_hashes(rows).tolist()
        for at, row in enumerate(plain_rows(rows)):
            faults, sides = pieces_at_fault(row), {}
            for side, own in zip(SIDES, marks, strict=True):
                spans = [(*span_of(piece, side), piece["score"]) for piece in faults.values()]
                sides[side] = own.shaded(at, row[side], characters, spans)
            place = next(iter(faults), "") + (f", and {len(faults) - 1} more" if len(faults) > 1 else "")
            remark = f"{place}  {DECIDED[keeps.get(hashes[at])]}".strip()
            said = {name: printable(values[at]) for name, values in meta.items() if values[at]}
            standing = ", ".join(row["reasons"]), row["flagged"], f"score {row['score']:.2f}"
            shown.append(Example(f"line {row['line']}", sides, *standing, remark, said))
        return shown


def plain_rows(rows: pa.Table) -> list[dict[str, Any]]:
    """The rows without their signals and tokens, which would take long to convert."""
    wanted = "line", "score", "flagged", "reasons", *SIDES, PIECES
    return list(rows.select([name for name in wanted if name in rows.column_names]).to_pylist())


def pieces_at_fault(row: Mapping[str, Any]) -> dict[str, Piece]:
    """The pieces for which a record is flagged, worst first, each under its name."""
    pieces = row.get(PIECES) or []
    named = [
        (f"piece {at:,} of {len(pieces):,}", each) for at, each in enumerate(pieces, 1) if each["at_fault"]
    ]
    return dict(sorted(named, key=lambda item: -item[1]["score"]))


def span_of(piece: Piece, side: str) -> tuple[int, int]:
    return piece[f"{side}_start"], piece[f"{side}_end"]


def meta_columns(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    """What else the input says of the pairs. Corpus and languages stand for the columns that gave them."""
    names = (name for name in rows.column_names if name.startswith(META_PREFIX))
    meta = {printable(name.removeprefix(META_PREFIX)): rows[name] for name in names}
    if CORPUS in rows.column_names:
        tags = [rows[f"{side}_lang"].fill_null("") for side in SIDES]
        languages = pc.binary_join_element_wise(
            *(pc.if_else(pc.equal(tag, ""), UNSTATED, tag) for tag in tags), "-"
        )
        others = {name: column for name, column in meta.items() if name not in (FILE_COLUMN, *LABELS)}
        meta = {CORPUS: rows[CORPUS], LANGUAGES: languages, **others}
    meta = {name: shortened_column(column, META_CHARACTERS) for name, column in meta.items()}
    if LOCATION in rows.column_names:
        meta = {LOCATION: rows[LOCATION], **{name: meta[name] for name in meta if name != FILE_COLUMN}}
    return meta


def shortened_column(texts: pa.Array | pa.ChunkedArray, limit: int) -> pa.Array | pa.ChunkedArray:
    """Each value as text, as `shortened` gives it."""
    texts = texts.cast(pa.string())
    if (pc.max(pc.binary_length(texts)).as_py() or 0) <= limit:
        return texts
    is_long = pc.greater(pc.utf8_length(texts), limit)
    return pc.if_else(is_long, pc.utf8_replace_slice(texts, limit - 1, 2**31, ELLIPSIS), texts)
