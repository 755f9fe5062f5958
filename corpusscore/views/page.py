"""What the script of the report, and of the live view, is told of a run and of its pairs."""

import math
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.rank.estimate import BAD, UNDECIDED, count_codes
from corpusscore.reasons import REASONS
from corpusscore.review.review import Review
from corpusscore.store.decisions import WORD_OF_KEEP, hash_text
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import command_line
from corpusscore.views.explanation import NEIGHBOURS, explain_rows
from corpusscore.views.overview import SCORE_STEPS, Overview
from corpusscore.views.pairs import SIDE_CHARACTERS, PairViewer, ShownPair
from corpusscore.views.shading import ShadedText

# The scripts that both pages are built from. Each page adds its own after them.
SCRIPTS = ("elements.js", "charts.js", "pairs.js", "lists.js", "cut.js")
META_COLUMNS = 6
COPIES_NAMED = 3

_NEVER_KEPT = SCORE_STEPS + 1
_CUTS = np.arange(SCORE_STEPS + 1) / SCORE_STEPS

Record = dict[str, Any]


@dataclass(frozen=True)
class Fates:
    """What each cut does with each pair, before any decision."""

    kept_from: NDArray[np.uint8]  # the first position of the slider that keeps the pair
    flagged: NDArray[np.bool_]

    @classmethod
    def of(cls, scores: NDArray[np.float64], flagged: NDArray[np.bool_], unfit: NDArray[np.bool_]) -> Self:
        # Far quicker than a search among the cuts. The comparison mends the rounding of the product.
        nearest = np.rint(scores * SCORE_STEPS).astype(np.uint8)
        return cls(np.where(unfit, np.uint8(_NEVER_KEPT), nearest + (scores > _CUTS[nearest])), flagged)

    def over(self, step: int | None) -> NDArray[np.bool_]:
        """The pairs that the cut at this position of the slider drops, or with None the default cut."""
        return self.flagged if step is None else self.kept_from > step

    def counts(self, verdicts: NDArray[np.uint8]) -> Record:
        """The histogram, and the pairs that the default cut and each other one drops with these decisions."""
        codes = (self.kept_from * np.uint8(2) + self.flagged) * np.uint16(3) + verdicts
        sizes = count_codes(codes, (_NEVER_KEPT + 1) * 6).reshape(-1, 2, 3)
        undecided, by_decision = sizes[:, :, UNDECIDED], int(sizes[:, :, BAD].sum())
        bars = np.add.reduceat(sizes.sum(2), [0, *range(2, SCORE_STEPS + 1)])
        return {
            "histogram": bars.T.tolist(),
            "droppedByDefault": int(undecided[:, 1].sum()) + by_decision,
            "dropped": (undecided.sum() - undecided.sum(1).cumsum()[:-1] + by_decision).tolist(),
        }


def run_record(folder: RunFolder, overview: Overview) -> Record:
    """What holds for a run under any decisions."""
    manifest = folder.manifest
    return {
        # Under this key the browser remembers decisions, so a new run of the same input finds them again.
        "key": sha256(ascii(manifest.signature["input"]).encode()).hexdigest()[:16],
        "pairs": manifest.pairs,
        "threshold": manifest.threshold,
        "meanings": REASONS,
        "neighbours": NEIGHBOURS,
        "showCommand": command_line("show", folder.path, "--line"),
        "stretch": overview.stretch,
        "meanScores": overview.mean_scores.round(3).tolist(),
        "shifts": overview.shifts,
    }


class PairRecords:
    """The maker of the records of one run's pairs, each with both shadings."""

    def __init__(self, folder: RunFolder, review: Review) -> None:
        self._viewers = PairViewer(folder), PairViewer(folder, "loss")
        self._index = review.index
        self.scales = [viewer.scale for viewer in self._viewers]

    def of(self, rows: pa.Table, fates: Fates, characters: int = SIDE_CHARACTERS) -> list[Record]:
        by_words, by_loss = self._viewers
        pairs, losses = by_words.of(rows, characters), by_loss.shaded_sides(rows, characters)
        why = explain_rows(by_words, rows.filter(rows["flagged"]))
        indices, owners = self._index.find(np.array([pair.content_hash for pair in pairs], np.uint64))
        copies = np.split(indices, np.flatnonzero(np.diff(owners)) + 1)
        return [
            _record(pair, sides, why.get(pair.line, []), own, fates)
            for pair, sides, own in zip(pairs, losses, copies, strict=False)
        ]


def _record(
    pair: ShownPair, losses: tuple[ShadedText, ShadedText], why: list[str], copies: np.ndarray, fates: Fates
) -> Record:
    """Keys with nothing to say are left out."""
    rare = {
        "flagged": pair.flagged,
        "reasons": pair.reasons,
        "meta": list(pair.meta.items())[:META_COLUMNS],
        "why": why,
        "decision": pair.decision is not None and WORD_OF_KEEP[pair.decision],
        "shortened": not pair.is_whole,
        "copies": len(copies) > 1 and _copies(pair.line, copies, fates),
    }
    return {
        "line": pair.line,
        "rank": pair.rank,
        "score": round(pair.score, 3),
        "loss": None if pair.loss is None else round(pair.loss, 2),
        "from": int(fates.kept_from[pair.line - 1]),
        "hash": hash_text(pair.content_hash),
        "sides": [_side(pair.source, losses[0]), _side(pair.target, losses[1])],
        **{key: value for key, value in rare.items() if value},
    }


def _copies(line: int, indices: np.ndarray, fates: Fates) -> Record:
    """A few other lines with the pair's text, and how many of all its copies have each `from` and flag."""
    sizes = np.bincount(fates.kept_from[indices] * np.uint8(2) + fates.flagged[indices])
    others = [each for each in (indices[: COPIES_NAMED + 1] + 1).tolist() if each != line]
    kinds = [[*divmod(code, 2), int(sizes[code])] for code in np.flatnonzero(sizes).tolist()]
    return {"lines": others[:COPIES_NAMED], "count": len(indices), "fates": kinds}


def _side(by_words: ShadedText, by_loss: ShadedText) -> list[Any]:
    """The direction and the text, then the marks of each shading."""
    return [by_words.direction, by_words.plain, _marks(by_words, digits=2), _marks(by_loss, digits=1)]


def _marks(side: ShadedText, digits: int) -> list[float | None]:
    """For each shaded piece in turn: the characters before it, its own, its shade and its value.

    The end token has no characters.
    """
    marks: list[float | None] = []
    before = 0
    for text, shade, value in [*side.pieces, *([side.end._replace(text="")] if side.end else [])]:
        if shade:
            marks += [
                before,
                len(text),
                shade,
                round(value, digits) if value is not None and math.isfinite(value) else None,
            ]
        before = 0 if shade else before + len(text)
    return marks
