"""Where samples come from: their lines in the corpus, their text, and how sure the watchdog is of them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from numbers import Integral

import numpy as np

from corpusscore.debug.watchdog.corpus_text import CorpusText, LineFinder, Pair
from corpusscore.debug.watchdog.dataset_rows import DatasetRows
from corpusscore.debug.watchdog.history import SampleRecord, Suspect
from corpusscore.debug.watchdog.replay import FailureLog
from corpusscore.errors import CorpusScoreError
from corpusscore.progress import showing_progress

# This many rows, from all over the dataset, join the first search. They show its templates.
WITNESS_ROWS = 200
# Bounds the memory of the rows that have been found. They are forgotten all at once.
MAX_ROWS_REMEMBERED = 200_000

REMEDY = "Give the watchdog corpus=, or keep the lines, from 1, in a column named `line`."
NO_LINES = "The watchdog cannot tell the samples' lines: give watch() lines=."
STREAMED = "The watchdog cannot tell the lines of a stream. Keep them, from 1, in a column named `line`."
PACKED = (
    "The watchdog cannot tell the lines of a packed dataset, whose rows hold several samples each. "
    "Train without packing to find them: padding-free batches are fine."
)
ORDER_LOST = (
    f"The watchdog cannot tell the lines, since the dataset may have lost the corpus's order. {REMEDY}"
)
BY_PLACE = (
    "The watchdog cannot check these lines. They count the rows as the dataset was first given them, and are "
    f"wrong if any had been moved or left out by then. {REMEDY}"
)
UNREADABLE = (
    "The watchdog cannot check the samples against the corpus, since the rows have no text. "
    "Give the Trainer its tokenizer as processing_class."
)
NOT_FOUND = (
    "The watchdog cannot tell the lines: no one pair of the corpus has these samples' text. "
    "If the text was changed before training, keep the lines, from 1, in a column named `line`."
)
ZERO_LINE = "The watchdog was given a line 0. Lines count from 1: add 1, and it can offer them for export."
REPEATED = (
    "The watchdog cannot check these lines: the column `line` repeats numbers, as it would if several "
    "corpora had each been numbered from 1. Give the watchdog corpus=."
)
# Lines that come with one of these are not the corpus's.
MISNUMBERED = (ZERO_LINE, REPEATED)


class Origins:
    """The lines and the text of samples.

    A Trainer's sample is known by its text in the corpus that was given, or else by its own `line`, by its
    place if that can be followed back, or by its text in what `load_dataset` read.
    """

    def __init__(self, corpus: CorpusText | None, failures: FailureLog, rows: DatasetRows | None) -> None:
        self._corpus, self._failures, self._rows = corpus, failures, rows
        self._found: dict[int, list[int]] = {}  # the lines that have a row's text
        self._by_place = False  # whether any line has been taken from a row's place
        self.packed = self._from_zero = False
        if rows is not None and rows.line_column is not None:
            self._from_zero = 0 in rows.line_column

    def line_at_sight(self, dataset_row: int | None, own: int | None) -> int | None:
        """A Trainer's sample's line, if it takes no search."""
        rows = self._rows
        if own is not None or rows is None or dataset_row is None or (self._corpus and rows.has_text):
            return own
        place = rows.place(dataset_row)
        self._by_place |= place is not None
        return None if place is None else place + 1

    def notice_zero(self, lines: Iterable[object]) -> None:
        """Warn of lines that count from 0."""
        self._from_zero = self._from_zero or any(isinstance(line, int) and not line for line in lines)
        if self._from_zero:
            self._failures.warn_once("zero", ZERO_LINE)

    def look_up(self, samples: Iterable[SampleRecord]) -> None:
        """Search the corpus for these samples, so that `with_line` knows them."""
        with self._failures.catching("look for the samples in the corpus"):
            wanted = {
                each.dataset_row
                for each in samples
                if each.dataset_row is not None and (self._corpus or each.line is None)
            }
            if self._rows is None or self.packed or wanted <= self._found.keys() or self._finder is None:
                return
            if len(self._found) > MAX_ROWS_REMEMBERED:
                self._found.clear()
            if not self._found:
                wanted |= set(np.linspace(0, len(self._rows.dataset) - 1, WITNESS_ROWS, dtype=int).tolist())
            new = sorted(wanted - self._found.keys())
            self._found |= zip(new, self._finder.find([self._rows.fields(row) for row in new]), strict=True)

    def with_line(self, sample: SampleRecord) -> SampleRecord:
        """The sample with its line, as far as that is known by now."""
        if self._rows is None or sample.dataset_row is None:
            return sample
        if lines := self._lines_by_text(sample):
            return sample._replace(line=sample.line if sample.line in lines else lines[0])
        return sample._replace(line=None) if self.packed and self._by_place else sample

    def with_text(self, suspects: Sequence[Suspect]) -> list[Suspect]:
        """The suspects with their text, and with the other lines that have the same."""
        with self._failures.catching("read the samples' text"):
            numbers = {each.line for each in suspects if isinstance(each.line, Integral)}
            pairs = self._corpus.pairs(numbers) if self._corpus else {}  # type: ignore[arg-type]
            return [self._with_text(each, pairs) for each in suspects]
        return list(suspects)

    def doubt(self, suspects: Sequence[Suspect]) -> str | None:
        """Why these samples have no lines, or why their lines may be wrong."""
        named = [each for each in suspects if each.line is not None]
        if not named:
            return self._why_no_lines() if suspects else None
        if self._corpus and all(map(self._lines_by_text, named)):
            return None
        if self._by_place or (not self._corpus and any(map(self._lines_by_text, named))):
            return UNREADABLE if self._corpus else BY_PLACE
        if self._from_zero:
            return ZERO_LINE
        column = None if self._rows is None else self._rows.line_column
        return REPEATED if column is not None and len(np.unique(column)) < len(column) else None

    def piece(self, id_: int, table_rows: int) -> str | None:
        """How the Trainer's tokenizer spells a row of an embedding table, if the table is of its tokens."""
        with self._failures.catching("spell a token"):
            tokenizer = None if self._rows is None else self._rows.tokenizer
            if tokenizer is not None and id_ < len(tokenizer) <= table_rows:
                return tokenizer.convert_ids_to_tokens(id_)
        return None

    def _why_no_lines(self) -> str:
        if self._rows is None:
            return NO_LINES
        if self.packed or self._rows.is_stream:
            return PACKED if self.packed else STREAMED
        if self._corpus is None:
            return ORDER_LOST
        return NOT_FOUND if self._rows.has_text else UNREADABLE

    def _lines_by_text(self, sample: SampleRecord | Suspect) -> list[int]:
        return [] if sample.dataset_row is None else self._found.get(sample.dataset_row, [])

    def _with_text(self, suspect: Suspect, pairs: dict[int, Pair]) -> Suspect:
        lines = self._lines_by_text(suspect)
        sides: tuple[str | None, str | None] = pairs.get(suspect.line, (None, None))
        # Unless the corpus is known to have the sample, its text could be another pair's.
        if self._rows is not None and suspect.dataset_row is not None and not (self._corpus and lines):
            sides = self._rows.sides(suspect.dataset_row) if self._rows.has_text else sides
        copies = tuple(line for line in lines if line != suspect.line)
        return replace(suspect, source=sides[0], target=sides[1], copies=copies)

    @cached_property
    def _finder(self) -> LineFinder | None:
        rows, corpus = self._rows, self._corpus
        if rows is None or not rows.has_text:
            return None
        if corpus is None and (loaded := rows.as_loaded()) is not None:
            # The user never called it a corpus, and its columns may make none.
            with suppress(CorpusScoreError), showing_progress(False):
                corpus = CorpusText(loaded)
        return None if corpus is None else LineFinder(corpus, rows.as_tokenised)
