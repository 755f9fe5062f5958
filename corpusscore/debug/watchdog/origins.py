"""Where samples come from: their lines in the corpus, their text, and how sure the watchdog is of them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from numbers import Integral

import numpy as np

from corpusscore.debug.watchdog.corpus_text import CorpusText, LineFinder
from corpusscore.debug.watchdog.dataset_rows import DatasetRows
from corpusscore.debug.watchdog.history import StepSample
from corpusscore.debug.watchdog.log import Log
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

    def __init__(self, corpus: CorpusText | None, log: Log, rows: DatasetRows | None) -> None:
        self._corpus, self._log, self._rows = corpus, log, rows
        self._found: dict[int | None, list[int]] = {}  # the lines that have a row's text
        self._by_place = False  # whether any line counts the dataset's rows, and not the corpus's
        self.packed = False
        self._from_zero = rows is not None and rows.line_column is not None and 0 in rows.line_column

    def notice_zero(self, samples: list[StepSample]) -> None:
        """Warn of lines that count from 0."""
        self._from_zero = self._from_zero or any(isinstance(s.line, int) and not s.line for s in samples)
        if self._from_zero:
            self._log.warn_once(ZERO_LINE)

    def describe(self, samples: list[StepSample]) -> tuple[list[StepSample], str | None]:
        """Copies of the samples with their lines and text, and why the lines are missing or doubtful."""
        self.search(samples)
        samples, rows = list(map(self.located, samples)), self._rows
        with self._log.catching("read the samples' text"):
            numbers = {each.line for each in samples if isinstance(each.line, Integral)}
            pairs = self._corpus.pairs(numbers) if self._corpus else {}  # type: ignore[arg-type]
            for each in samples:
                each.source, each.target = pairs.get(each.line, (None, None))
                # Unless the corpus is known to have the sample, its text could be another pair's.
                if rows and each.dataset_row is not None and rows.has_text and not self._is_checked(each):
                    each.source, each.target = rows.sides(each.dataset_row)
        return samples, self._doubt([each for each in samples if each.line is not None]) if samples else None

    def search(self, samples: Iterable[StepSample]) -> None:
        """Look for these samples' text in the corpus, so that `located` knows them."""
        with self._log.catching("look for the samples in the corpus"):
            unsure = (each for each in samples if self._corpus or self.located(each).line is None)
            wanted = {each.dataset_row for each in unsure if each.dataset_row is not None}
            if self._rows is None or self.packed or wanted <= self._found.keys() or self._finder is None:
                return
            if len(self._found) > MAX_ROWS_REMEMBERED:
                self._found.clear()
            if not self._found:
                wanted |= set(np.linspace(0, len(self._rows.dataset) - 1, WITNESS_ROWS, dtype=int).tolist())
            new = sorted(wanted - self._found.keys())
            self._found |= zip(new, self._finder.find([self._rows.fields(row) for row in new]), strict=True)

    def located(self, sample: StepSample) -> StepSample:
        """A copy of the sample with its line and the copies of that, as far as they are known by now."""
        rows, line, lines = self._rows, sample.line, self._found.get(sample.dataset_row, [])
        if rows and line is None and sample.dataset_row is not None and not self.packed:
            with self._log.catching("follow a row back to its place"):
                line = None if self._corpus and rows.has_text else rows.first_place(sample.dataset_row)
            self._by_place |= bool(line or (lines and not self._corpus))
        if lines and line not in lines:
            line = lines[0]
        return replace(sample, line=line, copies=tuple(each for each in lines if each != line))

    def piece(self, id_: int, table_rows: int) -> str | None:
        """How the Trainer's tokenizer spells a row of an embedding table, if the table is of its tokens."""
        with self._log.catching("spell a token"):
            tokenizer = None if self._rows is None else self._rows.tokenizer
            if tokenizer is not None and id_ < len(tokenizer) <= table_rows:
                return tokenizer.convert_ids_to_tokens(id_)
        return None

    def _is_checked(self, sample: StepSample) -> bool:
        """Whether the sample's text was found in the corpus that the user gave."""
        return bool(self._corpus and self._found.get(sample.dataset_row))

    def _doubt(self, with_lines: list[StepSample]) -> str | None:
        if not with_lines:
            return self._why_no_lines()
        if all(map(self._is_checked, with_lines)):
            return None
        if self._by_place:
            return UNREADABLE if self._corpus else BY_PLACE
        if self._from_zero:
            return ZERO_LINE
        column = None if self._rows is None else self._rows.line_column
        return REPEATED if column is not None and len(np.unique(column)) < len(column) else None

    def _why_no_lines(self) -> str:
        if self._rows is None:
            return NO_LINES
        if self.packed or self._rows.is_stream:
            return PACKED if self.packed else STREAMED
        if self._corpus is None:
            return ORDER_LOST
        return NOT_FOUND if self._rows.has_text else UNREADABLE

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
