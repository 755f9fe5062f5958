"""Rows of the table, made ready for any view."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.errors import UsageError
from corpusscore.io.language_pairs import UNSTATED
from corpusscore.rank.signals.catalogue import SIGNALS
from corpusscore.reasons import SCORED
from corpusscore.review.explaining import explainer_of
from corpusscore.run_files import CORPUS, LABELS, META_PREFIX, SOURCE_LANG, TARGET_LANG
from corpusscore.store.decisions import content_hashes, decisions_to_show
from corpusscore.store.folder import LANGUAGES, RunFolder, TokenLosses
from corpusscore.store.groups import FILE_COLUMN
from corpusscore.text.display import printable, shortened
from corpusscore.views.shading import SHADINGS, WORD_SCALE, ShadedText, loss_scale, shade_losses, shade_words
from corpusscore.views.words import ScoredWords, scored_words

# Longer than nearly every sentence, and short enough that one runaway line does not fill the screen.
SIDE_CHARACTERS = 700
WHOLE_TEXT = sys.maxsize
META_CHARACTERS = 120

_NO_TOKENS = TokenLosses(None, None, None, None)


def count_over(folder: RunFolder, threshold: float) -> int:
    """Rank follows score, so this is also the rank of the last pair that `--max-score` drops."""
    return sum(int((batch["score"].to_numpy() > threshold).sum()) for batch in folder.batches(["score"]))


def lines_around(folder: RunFolder, last_ranks: Iterable[int], each_side: int) -> NDArray[np.int64]:
    """The lines of the `each_side` pairs down to each of these ranks and of as many after it, worst first."""
    each_side = min(each_side, folder.manifest.pairs)
    wanted = np.unique(np.add.outer(np.fromiter(last_ranks, np.int64), np.arange(-each_side, each_side) + 1))
    return lines_of_ranks(folder, wanted)


def lines_of_ranks(folder: RunFolder, ascending: NDArray[np.int64]) -> NDArray[np.int64]:
    """Ranks that no pair has are passed over."""
    wanted = ascending[(ascending >= 1) & (ascending <= folder.manifest.pairs)]
    lines = np.zeros(len(wanted), np.int64)
    for batch in folder.batches(["line", "rank"]):
        ranks = batch["rank"].to_numpy()
        found = np.isin(ranks, wanted, kind="sort")
        lines[np.searchsorted(wanted, ranks[found])] = batch["line"].to_numpy()[found]
    return lines


@dataclass(frozen=True)
class ShownPair:
    line: int
    rank: int
    score: float
    loss: float | None
    scored: bool
    flagged: bool
    reasons: tuple[str, ...]
    source: ShadedText
    target: ShadedText
    meta: Mapping[str, str]
    content_hash: int
    is_whole: bool  # no side is cut short here
    decision: bool | None  # the user's own: whether to keep it


class PairViewer:
    """The maker of one run's shown pairs, which shades them all on one scale."""

    def __init__(self, folder: RunFolder, shade: str = "words") -> None:
        if shade not in SHADINGS:
            raise UsageError(f"shade must be words or loss, not {shade!r}.")
        self.folder = folder
        self.scale = WORD_SCALE if shade == "words" else loss_scale(folder)
        self.explainer = explainer_of(folder)
        self._latest_words: dict[int, tuple[ScoredWords, ScoredWords]] = {}

    def at(self, lines: Iterable[int], characters: int = SIDE_CHARACTERS) -> list[ShownPair]:
        return self.of(self.folder.rows(lines), characters)

    def of(self, rows: pa.Table, characters: int = SIDE_CHARACTERS) -> list[ShownPair]:
        keeps = {pair: decision.keep for pair, decision in decisions_to_show(self.folder).items()}
        sides = self.shaded_sides(rows, characters)
        rows = rows.drop_columns([name for name in rows.column_names if name in SIGNALS and name != "loss"])
        return [
            ShownPair(
                line=row["line"],
                rank=row["rank"],
                score=row["score"],
                loss=row["loss"],
                scored=row["status"] == SCORED,
                flagged=row["flagged"],
                reasons=tuple(row["reasons"]),
                source=source,
                target=target,
                meta=_meta(row),
                content_hash=pair,
                is_whole=max(len(row["source"]), len(row["target"])) <= characters,
                decision=keeps.get(pair),
            )
            for row, pair, (source, target) in zip(
                rows.to_pylist(), content_hashes(rows).tolist(), sides, strict=True
            )
        ]

    def words(self, rows: pa.Table) -> dict[int, tuple[ScoredWords, ScoredWords]]:
        """The scored words of these rows, by line. Pairs are explained right after they are shaded."""
        lines, latest = rows["line"].to_pylist(), self._latest_words
        if not latest.keys() >= set(lines):
            self._latest_words = latest = scored_words(rows, self.folder.token_losses(lines), self.explainer)
        return {line: latest[line] for line in lines if line in latest}

    def shaded_sides(
        self, rows: pa.Table, characters: int = SIDE_CHARACTERS
    ) -> list[tuple[ShadedText, ShadedText]]:
        """Each row's source and target, of at most so many characters."""
        texts = list(zip(*(rows[name].to_pylist() for name in ("line", "source", "target")), strict=True))
        sides = []
        if self.scale is WORD_SCALE:
            words = self.words(rows)
            for line, source, target in texts:
                of_source, of_target = words.get(line, (None, None))
                sides.append(
                    (shade_words(source, of_source, characters), shade_words(target, of_target, characters))
                )
            return sides
        tokens = self.folder.token_losses(line for line, _, _ in texts)
        for line, source, target in texts:
            own = tokens.get(line, _NO_TOKENS)
            shaded_source = shade_losses(source, own.source_ends, own.source_losses, self.scale, characters)
            shaded_target = shade_losses(target, own.target_ends, own.target_losses, self.scale, characters)
            sides.append((shaded_source, shaded_target))
        return sides


def _meta(row: Mapping[str, Any]) -> dict[str, str]:
    """What else the input says of a pair. Its corpus and languages stand for the columns that gave them."""
    meta = {
        name.removeprefix(META_PREFIX): value for name, value in row.items() if name.startswith(META_PREFIX)
    }
    if CORPUS in row:
        languages = "-".join(row[side] or UNSTATED for side in (SOURCE_LANG, TARGET_LANG))
        others = {name: value for name, value in meta.items() if name not in (FILE_COLUMN, *LABELS)}
        meta = {CORPUS: row[CORPUS], LANGUAGES: languages, **others}
    return {
        printable(name): printable(shortened(str(value), META_CHARACTERS))
        for name, value in meta.items()
        if value not in (None, "")
    }
