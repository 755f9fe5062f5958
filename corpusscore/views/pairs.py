"""Rows of the table, made ready for any view."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.errors import UsageError
from corpusscore.io.language_pairs import UNSTATED
from corpusscore.review.explaining import explainer_of
from corpusscore.run_files import (
    CORPUS,
    LABELS,
    LOCATION,
    META_PREFIX,
    PIECES,
    SIDES,
    SOURCE_LANG,
    TARGET_LANG,
)
from corpusscore.store.decisions import content_hashes, decisions_to_show
from corpusscore.store.folder import LANGUAGES, RunFolder
from corpusscore.store.groups import FILE_COLUMN
from corpusscore.text.display import ELLIPSIS, printable
from corpusscore.views.shading import SHADINGS, WORD_SCALE, ShadedText, loss_marks, loss_scale, word_marks
from corpusscore.views.words import scored_words

# Longer than nearly every sentence, and short enough that one runaway line does not fill the screen.
SIDE_CHARACTERS = 700
WHOLE_TEXT = sys.maxsize
META_CHARACTERS = 120

Piece = Mapping[str, Any]


def count_over(folder: RunFolder, threshold: float) -> int:
    """Rank follows score, so this is also the rank of the last pair that `--max-score` drops."""
    return sum(int((batch["score"].to_numpy() > threshold).sum()) for batch in folder.batches(["score"]))


def worst_first(folder: RunFolder) -> NDArray[np.uint32]:
    """Every pair's index, in the order of rank."""
    indices = np.empty(folder.manifest.pairs, np.uint32)
    for batch in folder.batches(["line", "rank"]):
        indices[batch["rank"].to_numpy() - 1] = folder.numbering.indices(batch["line"])
    return indices


@dataclass(frozen=True)
class ShownPair:
    line: int
    score: float
    flagged: bool
    reasons: tuple[str, ...]
    source: ShadedText
    target: ShadedText
    meta: Mapping[str, str]
    place: str  # which piece is most at fault, in a record that was judged by its pieces
    decision: bool | None  # the user's own: whether to keep it


class PairViewer:
    """The maker of one run's shown pairs, which shades them all on one scale."""

    def __init__(self, folder: RunFolder, shade: str = "words") -> None:
        if shade not in SHADINGS:
            raise UsageError(f"shade must be words or loss, not {shade!r}.")
        self.folder = folder
        self.scale = WORD_SCALE if shade == "words" else loss_scale(folder)
        self.explainer = explainer_of(folder)

    def at(self, lines: Iterable[int], characters: int = SIDE_CHARACTERS) -> list[ShownPair]:
        return self.of(self.folder.rows(lines), characters)

    def of(self, rows: pa.Table, characters: int = SIDE_CHARACTERS) -> list[ShownPair]:
        """A side shows at most so many characters: its first, or those around the piece most at fault."""
        keeps = {pair: decision.keep for pair, decision in decisions_to_show(self.folder).items()}
        rows = self.folder.with_tokens(rows)
        if self.scale is WORD_SCALE:
            marks = list(map(word_marks, scored_words(rows, self.explainer)))
        else:
            marks = [loss_marks(rows, side, self.scale) for side in SIDES]
        meta = {printable(name): column.to_pylist() for name, column in meta_columns(rows).items()}
        shown, hashes = [], content_hashes(rows).tolist()
        for at, row in enumerate(plain_rows(rows)):
            faults, sides = pieces_at_fault(row), []
            for side, own in zip(SIDES, marks, strict=True):
                spans = [(*span_of(piece, side), piece["score"]) for piece in faults.values()]
                sides.append(own.shaded(at, row[side], characters, spans))
            said = {name: printable(values[at]) for name, values in meta.items() if values[at]}
            place = next(iter(faults), "") + (f", and {len(faults) - 1} more" if len(faults) > 1 else "")
            standing = row["line"], row["score"], row["flagged"], tuple(row["reasons"])
            shown.append(ShownPair(*standing, sides[0], sides[1], said, place, keeps.get(hashes[at])))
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
    meta = {
        name.removeprefix(META_PREFIX): rows[name]
        for name in rows.column_names
        if name.startswith(META_PREFIX)
    }
    if CORPUS in rows.column_names:
        tags = [rows[side].fill_null("") for side in (SOURCE_LANG, TARGET_LANG)]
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
