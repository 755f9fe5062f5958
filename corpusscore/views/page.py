"""What the script of the report, and of the live view, is told of a run and of its pairs."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from hashlib import sha256
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from corpusscore.rank.estimate import BAD, GOOD, UNDECIDED, count_codes
from corpusscore.reasons import REASONS
from corpusscore.review.review import Marks, Review
from corpusscore.run_files import PIECES, SIDES
from corpusscore.store.decisions import EXCERPT_CHARACTERS, WORD_OF_KEEP, hash_text
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import command_line
from corpusscore.text.ragged import Ragged
from corpusscore.views.explanation import NEIGHBOURS, explain_rows
from corpusscore.views.overview import CUTS, SCORE_STEPS, Overview
from corpusscore.views.pairs import SIDE_CHARACTERS, PairViewer, meta_columns, shortened_column
from corpusscore.views.search import ALIKE
from corpusscore.views.shading import WORD_SCALE, ShadedSpans, loss_marks, loss_scale, word_marks
from corpusscore.views.words import scored_words, stored_lists

# The scripts that both pages are built from. Each page adds its own after them.
SCRIPTS = ("elements.js", "decisions.js", "charts.js", "pairs.js", "lists.js", "keys.js", "cut.js")
META_COLUMNS = 6
COPIES_NAMED = 3
# A page holds a side up to here, which is some thirty pages of print.
PAGE_CHARACTERS = 100_000

# Past the slider's end: the pairs that only a decision keeps, and those that not even that does.
_NEVER_KEPT, _BARRED = SCORE_STEPS + 1, SCORE_STEPS + 2

Record = dict[str, Any]


class Detail(Enum):
    """How much a page has of some pairs. Each level costs several times the one before."""

    TEXT = auto()  # with the stored scores of its words
    FLAGGED = auto()  # also why the flagged are flagged, and their tokens' losses
    ALL = auto()  # also every pair's losses, and its words' scores from the lexicons if none are stored


@dataclass(frozen=True)
class Fates:
    """What each cut does with each pair, before any decision."""

    kept_from: NDArray[np.uint8]  # the first position of the slider that keeps the pair
    flagged: NDArray[np.bool_]

    @classmethod
    def of(cls, scores: NDArray[np.float64], flagged: NDArray[np.bool_], review: Review) -> Self:
        # Far quicker than a search among the cuts. The comparison mends the rounding of the product.
        kept_from = np.rint(scores * SCORE_STEPS).astype(np.uint8)
        kept_from += scores > CUTS[kept_from]
        kept_from[review.unfit] = _NEVER_KEPT
        kept_from[review.unjudged], kept_from[review.in_test_set] = 0, _BARRED
        return cls(kept_from, flagged)

    def over(self, step: int | None) -> NDArray[np.bool_]:
        """The pairs that the cut at this position of the slider drops, or with None the default cut."""
        return self.flagged if step is None else self.kept_from > step

    def kept(self, step: int | None, marks: Marks) -> NDArray[np.bool_]:
        """The pairs that an export with this cut keeps."""
        return marks.kept(self.over(step)) & (self.kept_from != _BARRED)

    def counts(self, verdicts: NDArray[np.uint8]) -> Record:
        """The histogram, and the pairs that the default cut and each other one drops with these decisions."""
        codes = (self.kept_from * np.uint8(2) + self.flagged) * np.uint16(3) + verdicts
        sizes = count_codes(codes, (_BARRED + 1) * 6).reshape(-1, 2, 3)
        undecided = sizes[:, :, UNDECIDED]
        always = int(sizes[:, :, BAD].sum() + sizes[_BARRED, :, GOOD].sum())
        bars = np.add.reduceat(sizes.sum(2), [0, *range(2, SCORE_STEPS + 1)])
        return {
            "histogram": bars.T.tolist(),
            "droppedByDefault": int(undecided[:, 1].sum()) + always,
            "dropped": (undecided.sum() - undecided.sum(1).cumsum()[:_NEVER_KEPT] + always).tolist(),
        }


def run_record(folder: RunFolder, overview: Overview, ranking: np.ndarray) -> Record:
    """What holds for a run under any decisions. A saved cut goes with its place and this `ranking`."""
    manifest, described = folder.manifest, folder.manifest.signature["input"]
    corpus = described.get("listed_in") or described["folder"] or described  # a folder's content may grow
    return {
        # Under this key the browser remembers decisions, so a new run of the same input finds them again.
        "key": sha256(ascii(corpus).encode()).hexdigest()[:16],
        "folder": xxh3_64_hexdigest(bytes(folder.table_path)),
        "ranking": xxh3_64_hexdigest(ranking.data),
        "pairs": manifest.pairs,
        "gaps": manifest.gaps,
        "lastLine": folder.numbering.last,
        "threshold": manifest.threshold,
        "meanings": REASONS,
        "neighbours": NEIGHBOURS,
        "alike": ALIKE,
        "excerpt": EXCERPT_CHARACTERS,
        "shownAtFirst": SIDE_CHARACTERS,
        "showCommand": command_line("show", folder.path),
        "stretch": overview.stretch,
        "meanScores": overview.mean_scores.round(3).tolist(),
        "shifts": overview.shifts,
    }


def decided_record(marks: Marks, hashes: Iterable[int]) -> Record:
    """The run's last word on each of these pairs that has had one, and its time."""
    own = {pair: marks.decisions[pair] for pair in marks.decisions.keys() & hashes}
    return {hash_text(pair): [WORD_OF_KEEP[each.keep], each.time] for pair, each in own.items()}


class PairColumns:
    """The maker of what a page has of some pairs: a list for each field, as `pairsOf` reads them."""

    def __init__(self, folder: RunFolder, review: Review) -> None:
        self._viewer, self._index = PairViewer(folder), review.index
        self._numbering = folder.numbering
        self.scales = [WORD_SCALE, loss_scale(folder)]

    def of(self, rows: pa.Table, fates: Fates, marks: Marks, detail: Detail = Detail.ALL) -> Record:
        """The rows come with their tokens."""
        indices = self._numbering.indices(rows["line"])
        hashes, flagged = self._index.hashes[indices], np.asarray(rows["flagged"])
        scored = np.asarray(pc.is_valid(rows["loss"]))
        lacks_words = (scored & (stored_lists(rows, "source_words").lengths == 0)).any()
        words = scored_words(rows, self._viewer.explainer if detail is Detail.ALL and lacks_words else None)
        explained = flagged & (detail is not Detail.TEXT)
        with_losses = explained | (detail is Detail.ALL)
        why, detailed = [], rows.filter(with_losses)
        if explained.any():
            why = explain_rows(
                self._viewer, rows.filter(explained), [side.select(explained) for side in words]
            )
        losses = [loss_marks(detailed, side, self.scales[1]) for side in SIDES]
        lengths = np.maximum(*(pc.utf8_length(rows[side]).to_numpy() for side in SIDES))
        return {
            "each": {
                **standings(rows, indices, fates),
                "hash": hashes.astype(">u8").tobytes().hex(" ", 8).split(),
                **{side: shortened_column(rows[side], PAGE_CHARACTERS).to_pylist() for side in SIDES},
                **({"rank": rows["rank"].to_numpy().tolist()} if "rank" in rows.column_names else {}),
            },
            "meta": {
                name: each.to_pylist() for name, each in list(meta_columns(rows).items())[:META_COLUMNS]
            },
            "why": why,
            "words": [_spans(word_marks(side), np.arange(len(rows)), len(rows)) for side in words],
            "loss": [_spans(side, with_losses, len(rows)) for side in losses],
            "pieces": _pieces(rows),
            "shortened": np.flatnonzero(lengths > PAGE_CHARACTERS).tolist(),
            "brief": np.flatnonzero((scored & ~words[0].known) | (flagged & ~explained)).tolist(),
            "copies": self._copies(np.unique(hashes), fates),
            "decided": decided_record(marks, hashes.tolist()),
        }

    def _copies(self, hashes: NDArray[np.uint64], fates: Fates) -> Record:
        """By hash, the first lines of a pair with copies, and how many have each `from` and flag."""
        indices, owners = self._index.find(hashes)
        copies = Ragged(indices, owners.searchsorted(np.arange(len(hashes) + 1)))
        found = {}
        for at in np.flatnonzero(copies.lengths > 1).tolist():
            own = copies.row(at)
            sizes = np.bincount(fates.kept_from[own] * np.uint8(2) + fates.flagged[own])
            found[hash_text(int(hashes[at]))] = {
                "lines": self._numbering.lines(own[: COPIES_NAMED + 1]).tolist(),
                "fates": [[*divmod(code, 2), int(sizes[code])] for code in sizes.nonzero()[0].tolist()],
            }
        return found


def standings(rows: pa.Table, indices: NDArray[np.int64], fates: Fates) -> Record:
    """The fields of these pairs that learning changes."""
    return {
        "line": rows["line"].to_numpy().tolist(),
        "score": rows["score"].to_numpy().round(2).tolist(),
        "from": fates.kept_from[indices].tolist(),
        "flagged": fates.flagged[indices].astype(int).tolist(),
        "reasons": pc.binary_join(rows["reasons"], " ").to_pylist(),
    }


def _spans(side: ShadedSpans, rows: np.ndarray, count: int) -> list[list[int]]:
    """How many spans each of `count` rows has, then each span's gap from the last, length and shade."""
    sizes, (first, end) = np.zeros(count, np.int64), side.spans.T
    sizes[rows] = np.diff(side.starts)
    before = np.where(Ragged(first, side.starts).positions > 0, np.roll(end, 1), 0)
    return [each.tolist() for each in (sizes, first - before, end - first, side.shades)]


def _pieces(rows: pa.Table) -> list[list[Any]] | None:
    """How many pieces each row has, then each piece's offsets, its reasons if at fault, and its score."""
    if PIECES not in rows.column_names:
        return None
    pieces = pc.list_flatten(rows[PIECES]).combine_chunks()
    spans = [
        pieces.field(f"{side}_{edge}").to_numpy().tolist() for side in SIDES for edge in ("start", "end")
    ]
    faults = pc.if_else(pieces.field("at_fault"), pc.binary_join(pieces.field("reasons"), ", "), None)
    sizes = pc.list_value_length(rows[PIECES]).fill_null(0)
    return [sizes.to_pylist(), *spans, faults.to_pylist(), pieces.field("score").to_numpy().round(2).tolist()]
