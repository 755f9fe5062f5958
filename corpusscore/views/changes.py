"""What differs between two exports, on a terminal and in a notebook."""

from functools import cached_property
from io import StringIO
from typing import Any, TextIO

import pandas as pd
from rich.text import Text

from corpusscore.export.changes import KEPT, Changes, Export
from corpusscore.run_files import LOCATION
from corpusscore.text.display import counted, printable, shortened
from corpusscore.views.comparison import NAME_CHARACTERS, ROWS_SHOWN, Comparison
from corpusscore.views.printer import Printer
from corpusscore.views.rendering import render

TEXT_CHARACTERS = 300


class ChangesSummary:
    """What differs between two exports. Print it, or leave it as a cell's result.

    Attributes:
        added, removed, now_kept, now_dropped: Numbers of pairs. The last two are of the pairs in both runs.
        moved: The pairs in both runs whose `line` differs.
        by_corpus, by_reason: Tables of counts.
        crossed: A table of the pairs that only one export keeps, with the verdicts `before` and `after`.
    """

    def __init__(self, changes: Changes, top: int) -> None:
        self._changes, self._top = changes, top
        self.by_corpus, self.by_reason = changes.by_corpus(), changes.by_reason()
        totals = self.by_corpus[["added", "removed", "now_kept", "now_dropped"]].sum()
        self.added, self.removed, self.now_kept, self.now_dropped = totals.tolist()
        self.moved = changes.count_moved()

    @cached_property
    def crossed(self) -> pd.DataFrame:
        return self._changes.with_text(self._changes.crossed())

    def print(self, file: TextIO | None = None) -> None:
        printer = Printer(file)
        for sentence in self._sentences():
            printer.line(sentence)
        for table in self._tables():
            table.print(printer)
        for title, pairs in self._examples():
            printer.heading(title)
            for about, source, target in pairs:
                printer.line(Text(about, "dim"), "  ")
                printer.line(source, "    ")
                printer.line(target, "    ")

    def __repr__(self) -> str:
        text = StringIO()
        self.print(text)
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        parts = {"sentences": self._sentences(), "tables": self._tables(), "examples": self._examples()}
        return render("notebook_changes.html", **parts)

    def _sentences(self) -> list[str]:
        changes = self._changes
        sentences = [f"Before: {_described(changes.before)}", f"After: {_described(changes.after)}"]
        if self.added or self.removed:
            sentences.append(f"Added: {counted(self.added, 'pair')}. Removed: {self.removed:,}.")
        sentences.append(
            f"Of the {counted(len(changes.new), 'pair')} in both, now kept: {self.now_kept:,}, "
            f"and now dropped: {self.now_dropped:,}."
        )
        if self.moved:
            sentences.append(
                f"The line of {counted(self.moved, 'pair')} has changed, so a --keep-lines or --drop-lines "
                "file of one run does not fit the other."
            )
        return sentences

    def _tables(self) -> list[Comparison]:
        corpora = [_table("By corpus", self.by_corpus)] if len(self.by_corpus) > 1 else []
        return corpora + ([_table("By reason", self.by_reason)] if len(self.by_reason) else [])

    def _examples(self) -> list[tuple[str, list[tuple[str, str, str]]]]:
        """For each way of crossing, pairs that are spread evenly from the highest score to the lowest."""
        crossed, lists = self._changes.crossed().sort_values("score", ascending=False, kind="stable"), []
        for title, column in (("Now dropped", "before"), ("Now kept", "after")):
            rows = crossed[crossed[column] == KEPT]
            if size := min(self._top, len(rows)):
                shown = rows.iloc[[(2 * at + 1) * len(rows) // (2 * size) for at in range(size)]]
                pairs = list(map(_example, self._changes.with_text(shown).itertuples()))
                lists.append((f"{title}: {size:,} of {len(rows):,}", pairs))
        return lists


def _described(export: Export) -> str:
    name = shortened(" ".join(map(str, [export.folder.path, *export.criteria.as_words()])), TEXT_CHARACTERS)
    return f"{printable(name)} keeps {export.kept.sum():,} of {len(export.kept):,}."


def _table(title: str, counts: pd.DataFrame) -> Comparison:
    header = ("", *(name.replace("_", " ") for name in counts), "")
    rows = tuple(
        (printable(shortened(name, NAME_CHARACTERS)), *map("{:,}".format, numbers), "")
        for name, *numbers in counts.head(ROWS_SHOWN).itertuples()
    )
    return Comparison(title, header, frozenset(range(1, len(header))), rows, len(counts) - len(rows))


def _example(row: Any) -> tuple[str, str, str]:
    line = f"line {row.line}" + f" (was {row.line_before})" * (row.line != row.line_before)
    line += f" at {printable(row.location)}" if isinstance(getattr(row, LOCATION, None), str) else ""
    scores = " to ".join(dict.fromkeys(f"{score:.2f}" for score in (row.score_before, row.score)))
    source, target = (printable(shortened(text, TEXT_CHARACTERS)) for text in (row.source, row.target))
    why = row.after if row.before == KEPT else f"was {row.before}"
    return f"{line}, score {scores}, {why}", source, target
