"""What differs between two exports."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, TextIO

import pandas as pd

from corpusscore.export.changes import KEPT, Changes, Export
from corpusscore.run_files import LOCATION
from corpusscore.text.display import counted, printable, shortened
from corpusscore.views.document import Example, Section, table, unshaded
from corpusscore.views.printer import Document, print_document

TEXT_CHARACTERS = 300


class ChangesSummary(Document):
    """What differs between two exports. Print it, or leave it as a cell's result.

    Attributes:
        added, removed, now_kept, now_dropped: Numbers of pairs. The last two are of the pairs in both runs.
        moved: The pairs in both runs whose `line` differs.
        by_corpus, by_reason: Tables of counts.
        crossed: A table of the pairs that only one export keeps, with the verdicts `before` and `after`.
    """

    def __init__(self, changes: Changes, top: int) -> None:
        self._changes = changes
        self.by_corpus, self.by_reason = changes.by_corpus(), changes.by_reason()
        totals = self.by_corpus[["added", "removed", "now_kept", "now_dropped"]].sum()
        self.added, self.removed, self.now_kept, self.now_dropped = totals.tolist()
        self.moved = changes.count_moved()
        super().__init__(
            "",
            Section(lines=list(self._sentences())),
            _table("By corpus", self.by_corpus) if len(self.by_corpus) > 1 else Section(),
            _table("By reason", self.by_reason),
            *_examples(changes, top),
        )

    @cached_property
    def crossed(self) -> pd.DataFrame:
        return self._changes.with_text(self._changes.crossed())

    def print(self, file: TextIO | None = None) -> None:
        print_document(self, file)

    def _sentences(self) -> Iterator[str]:
        yield f"Before: {_described(self._changes.before)}"
        yield f"After: {_described(self._changes.after)}"
        if self.added or self.removed:
            yield f"Added: {counted(self.added, 'pair')}. Removed: {self.removed:,}."
        yield (
            f"Of the {counted(len(self._changes.new), 'pair')} in both, now kept: {self.now_kept:,}, "
            f"and now dropped: {self.now_dropped:,}."
        )
        if self.moved:
            yield (
                f"The line of {counted(self.moved, 'pair')} has changed, so a --keep-lines or --drop-lines "
                "file of one run does not fit the other."
            )


def _described(export: Export) -> str:
    name = shortened(" ".join(map(str, [export.folder.path, *export.criteria.as_words()])), TEXT_CHARACTERS)
    return f"{printable(name)} keeps {export.kept.sum():,} of {len(export.kept):,}."


def _table(title: str, counts: pd.DataFrame) -> Section:
    return table(title, list(counts.itertuples()), ["", *(name.replace("_", " ") for name in counts)])


def _examples(changes: Changes, top: int) -> Iterator[Section]:
    """For each way of crossing, pairs that are spread evenly from the highest score to the lowest."""
    crossed = changes.crossed().sort_values("score", ascending=False, kind="stable")
    for title, column in (("Now dropped", "before"), ("Now kept", "after")):
        rows = crossed[crossed[column] == KEPT]
        if size := min(top, len(rows)):
            shown = changes.with_text(
                rows.iloc[[(2 * at + 1) * len(rows) // (2 * size) for at in range(size)]]
            )
            yield Section(
                f"{title}: {size:,} of {len(rows):,}", examples=[*map(_example, shown.itertuples())]
            )


def _example(row: Any) -> Example:
    line = f"line {row.line}" + f" (was {row.line_before})" * (row.line != row.line_before)
    line += f" at {printable(row.location)}" if isinstance(getattr(row, LOCATION, None), str) else ""
    scores = " to ".join(dict.fromkeys(f"{score:.2f}" for score in (row.score_before, row.score)))
    sides, goes = unshaded(TEXT_CHARACTERS, source=row.source, target=row.target), row.before == KEPT
    return Example(line, sides, row.after if goes else f"was {row.before}", goes, f"score {scores}")
