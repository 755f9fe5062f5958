"""What an export kept and dropped, on a terminal and in Python."""

from collections.abc import Mapping
from io import StringIO
from itertools import islice
from typing import TextIO

from rich.text import Text

from corpusscore.export.counts import CUT, DECISION, FORMAT, REPEAT, WORD_LIMITS, ExportResult, Outcome
from corpusscore.export.selection import TEST_OVERLAP
from corpusscore.reasons import REASONS
from corpusscore.text.display import counted, printable, share, shortened
from corpusscore.views.comparison import FAULTS_NAMED, NAME_CHARACTERS, ROWS_SHOWN
from corpusscore.views.printer import Printer
from corpusscore.views.summary import Count
from corpusscore.views.terminal import count_rows

MEANINGS = {
    **REASONS,
    TEST_OVERLAP: f"{REASONS[TEST_OVERLAP]}; no cut keeps these, but --keep {TEST_OVERLAP} does",
    CUT: "not flagged, but over your cut",
    WORD_LIMITS: "too few words or too many for your limits",
    REPEAT: "repeats a better-ranked pair",
    FORMAT: "the output cannot hold it: a line separator, half a PO entry or no pair",
    DECISION: "your own decision",
}


class ExportSummary:
    """The counts of an export.

    Attributes:
        pairs, kept, dropped: Numbers of pairs.
        by_reason: Each dropped pair once, under its first reason or else under "cut", "word_limits",
            "repeat", "format" or "decision".
        by_length: For each band of lengths in words, the pairs dropped and all its pairs.
        by_corpus, by_languages: The pairs kept of each corpus, and of each language pair.
    """

    def __init__(self, result: ExportResult) -> None:
        self._result = result
        counts = result.counts
        self.pairs, self.kept, self.dropped = counts.pairs, counts.kept, counts.pairs - counts.kept
        self.by_reason, self.by_length = dict(counts.by_reason), dict(counts.by_length)
        self.by_corpus = {name: each.kept for name, each in counts.by_corpus.items()}
        self.by_languages = {name: each.kept for name, each in counts.by_languages.items()}

    def __repr__(self) -> str:
        text = StringIO()
        print_export(self._result, text)
        return "\n".join([text.getvalue().rstrip(), *map(printable, self._result.notes)])


def print_export(result: ExportResult, file: TextIO | None = None) -> None:
    """Print what was kept, and what was dropped by reason and by length."""
    printer, counts = Printer(file), result.counts
    dropped = counts.pairs - counts.kept
    keep, drop = ("Kept", "dropped") if result.files else ("Would keep", "drop")
    kept = f"{counts.kept:,} of {counted(counts.pairs, 'pair')}"
    printer.line(Text(f"{keep} {kept}, and {drop} {dropped:,} ({share(dropped, counts.pairs)})", "bold"))
    printer.line(f"{counts.words['source']:,} source words and {counts.words['target']:,} target words stay.")
    if counts.overruled:
        printer.line(f"On your word, that includes {counted(counts.overruled, 'flagged pair')}.")
    if counts.test_pairs:
        printer.line(f"It holds {counted(counts.test_pairs, 'pair')} with a test sentence.")
    for doubt in counts.doubts:
        printer.line(Text.assemble(("Warning: ", "bold yellow"), printable(doubt)))
    if dropped:
        printer.heading("Dropped, by reason")
        reasons = counts.by_reason.items()
        printer.table(count_rows(Count(name, n, counts.pairs, MEANINGS.get(name, "")) for name, n in reasons))
        printer.heading("Dropped, by length")
        printer.table(
            [
                [f"{band} words", f"{gone:,}", share(gone, among), f"of {among:,}"]
                for band, (gone, among) in counts.by_length.items()
                if among
            ]
        )
    for title, outcomes in (
        ("Kept, by corpus", counts.by_corpus),
        ("Kept, by language pair", counts.by_languages),
    ):
        if len(outcomes) > 1:
            printer.heading(title)
            _print_outcomes(printer, outcomes)
    if result.files:
        printer.line()
        printer.unbroken(printable("Wrote " + ", ".join(map(str, result.files))))


def listed_causes(by_reason: Mapping[str, int], most: int | None = None) -> str:
    return ", ".join(f"{cause} {pairs:,}" for cause, pairs in islice(by_reason.items(), most))


def _print_outcomes(printer: Printer, outcomes: Mapping[str, Outcome]) -> None:
    largest = sorted(outcomes.items(), key=lambda item: -item[1].pairs)[:ROWS_SHOWN]
    printer.table(
        [
            [
                printable(shortened(name, NAME_CHARACTERS)),
                f"{each.kept:,}",
                f"of {each.pairs:,}",
                f"dropped most: {listed_causes(each.by_reason, FAULTS_NAMED)}" if each.by_reason else "",
            ]
            for name, each in largest
        ]
    )
    if more := len(outcomes) - len(largest):
        printer.line(Text(f"and {more:,} more, which --card lists", "dim"), "  ")
