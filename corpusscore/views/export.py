"""What an export kept and dropped."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TextIO

from corpusscore.export.counts import CUT, DECISION, FORMAT, REPEAT, WORD_LIMITS, ExportResult, Outcome
from corpusscore.export.selection import TEST_OVERLAP
from corpusscore.reasons import REASONS
from corpusscore.text.display import counted, printable, share
from corpusscore.views.document import Section, count_table, table
from corpusscore.views.printer import Document, print_sections
from corpusscore.views.summary import FAULTS_NAMED

MEANINGS = {
    **REASONS,
    TEST_OVERLAP: f"{REASONS[TEST_OVERLAP]}; no cut keeps these, but --keep {TEST_OVERLAP} does",
    CUT: "not flagged, but over your cut",
    WORD_LIMITS: "too few words or too many for your limits",
    REPEAT: "repeats a better-ranked pair",
    FORMAT: "the output cannot hold it: a line separator, half a PO entry or no pair",
    DECISION: "your own decision",
}


class ExportSummary(Document):
    """The counts of an export.

    Attributes:
        pairs, kept, dropped: Numbers of pairs.
        by_reason: Each dropped pair once, under its first reason or else under "cut", "word_limits",
            "repeat", "format" or "decision".
        by_length: For each band of lengths in words, the pairs dropped and all its pairs.
        by_corpus, by_languages: The pairs kept of each corpus, and of each language pair.
    """

    def __init__(self, result: ExportResult) -> None:
        notes = Section(lines=list(map(printable, result.notes)))
        super().__init__(_headline(result), *_sections(result), notes)
        counts = result.counts
        self.pairs, self.kept, self.dropped = counts.pairs, counts.kept, counts.pairs - counts.kept
        self.by_reason, self.by_length = dict(counts.by_reason), dict(counts.by_length)
        self.by_corpus = {name: each.kept for name, each in counts.by_corpus.items()}
        self.by_languages = {name: each.kept for name, each in counts.by_languages.items()}


def print_export(result: ExportResult, file: TextIO | None = None) -> None:
    """Print what was kept, and what was dropped by reason and by length."""
    print_sections(_headline(result), _sections(result), file)


def listed_causes(by_reason: Mapping[str, int], most: int | None = None) -> str:
    return ", ".join(f"{cause} {pairs:,}" for cause, pairs in islice(by_reason.items(), most))


def _headline(result: ExportResult) -> str:
    pairs, kept = result.counts.pairs, result.counts.kept
    keep, drop = ("Kept", "dropped") if result.files else ("Would keep", "drop")
    dropped = f"{pairs - kept:,} ({share(pairs - kept, pairs)})"
    return f"{keep} {kept:,} of {counted(pairs, 'pair')}, and {drop} {dropped}"


def _sections(result: ExportResult) -> Iterator[Section]:
    counts = result.counts
    lines = [f"{counts.words['source']:,} source words and {counts.words['target']:,} target words stay."]
    if counts.overruled:
        lines.append(f"On your word, that includes {counted(counts.overruled, 'flagged pair')}.")
    if counts.test_pairs:
        lines.append(f"It holds {counted(counts.test_pairs, 'pair')} with a test sentence.")
    yield Section(lines=[*lines, *(f"Warning: {printable(doubt)}" for doubt in counts.doubts)])
    if counts.kept < counts.pairs:
        causes = [(name, pairs, MEANINGS.get(name, "")) for name, pairs in counts.by_reason.items()]
        yield count_table("Dropped, by reason", causes, counts.pairs)
        bands = ((f"{band} words", *sizes) for band, sizes in counts.by_length.items())
        rows = [(band, gone, share(gone, among), f"of {among:,}") for band, gone, among in bands if among]
        yield table("Dropped, by length", rows)
    for group, outcomes in (("corpus", counts.by_corpus), ("language pair", counts.by_languages)):
        if len(outcomes) > 1:
            largest = sorted(outcomes.items(), key=lambda item: -item[1].pairs)
            yield table(f"Kept, by {group}", [_row(*each) for each in largest], rest=", which --card lists")
    if result.files:
        yield Section(lines=["", printable("Wrote " + ", ".join(map(str, result.files)))])


def _row(name: str, outcome: Outcome) -> tuple[str, int, str, str]:
    causes = listed_causes(outcome.by_reason, FAULTS_NAMED)
    return name, outcome.kept, f"of {outcome.pairs:,}", causes and f"dropped most: {causes}"
