"""What every format's reader offers, and the parts that readers share."""

import itertools
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import IO, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from corpusscore.io.chunk import TEXT_SEPARATOR, UNNUMBERED, Chunk
from corpusscore.io.files import InputFile
from corpusscore.io.language_columns import LanguageColumns, find_language_columns
from corpusscore.io.languages import LanguagePair
from corpusscore.io.lines import TextFile
from corpusscore.io.options import MAX_RECORD_BYTES
from corpusscore.io.reading import Reading
from corpusscore.io.records.detection import read_records
from corpusscore.io.records.findings import wording_findings
from corpusscore.io.records.prompts import Prompts, Revision
from corpusscore.reasons import Fault
from corpusscore.run_files import SOURCE_LANG, TARGET_LANG
from corpusscore.text.display import shortened

# Enough rows to spread the cost of a call, and few enough to stay in the processor's cache.
BATCH_ROWS = 4_096

Keep = NDArray[np.bool_]
Item = TypeVar("Item")


class Row(NamedTuple):
    """One pair, as a `Chunk` has it. Any `cells` beyond those of the other columns are its two languages."""

    source: str
    target: str
    fault: Fault | None
    cells: Sequence[str | None]
    rest: str = ""


@dataclass(frozen=True)
class Layout:
    """What was found out about an input when it was opened."""

    format: str  # a key of `outputs.FORMATS`, where it can be written
    summary: str  # the choices made, for people
    languages: LanguagePair = (None, None)
    sides: tuple[str, ...] = ()  # what holds the source and the target: two columns, or two tags
    meta_names: tuple[str, ...] = ()
    directions: tuple[LanguagePair, ...] = ()  # in place of `languages`, where they vary by row
    corpora: tuple[str, ...] = ()  # the names of those that it is made of, where it has parts
    records: str | None = None  # TEXT or CHAT, if the sides are a prompt and its reply
    held_out: tuple[InputFile, ...] = ()  # the test sets among a folder's files
    is_guess: bool = False  # another reading is conceivable, so this one is at fault if nearly all pairs fail


class Reader(ABC):
    """The pairs of an input in one format."""

    layout: Layout
    reading: Reading
    prompts: Prompts | None = None  # if the sentences stand within the wording of records
    _language_columns: LanguageColumns | None = None

    @abstractmethod
    def rows(self) -> Iterator[Chunk]:
        """Every pair, whole. A pair is TOO_LONG here only if its text was too long to hold."""

    @abstractmethod
    def locate(self, index: int) -> str:
        """Where the pair with this index from 0 stands in its file."""

    def locations(self) -> Iterator[str]:
        """What `locate` gives for each pair in turn, in linear time. Take no more than there are pairs."""
        return map(self.locate, itertools.count())

    def read_language_columns(self, name: str) -> None:
        """Take the languages from any columns that name them. On a first reading, that takes a pass."""
        layout, options = self.layout, self.reading.options

        def guess() -> dict[str, Any] | None:
            if layout.directions or (options.source_lang and options.target_lang):
                return None
            return find_language_columns(self.rows, layout.meta_names, layout.languages, layout.sides, name)

        if found := self.reading.choose("language_columns", guess):
            self._language_columns = LanguageColumns(found["names"], found["otherwise"])
            self._take_languages(found["directions"])

    def read_prompts(self, name: str) -> None:
        """Find any wording around the sentences, and its languages. If there is some, that takes a pass."""
        layout, reading = self.layout, self.reading

        def guess() -> dict[str, Any] | None:
            by_row = bool(self._language_columns)
            detected = read_records(
                self.rows, reading.options, name, layout.records, layout.languages, by_row=by_row
            )
            if not detected:
                return None
            reading.findings += wording_findings(detected, name)
            if len(directions := detected.directions()) == 1:
                directions = [detected.completed(directions[0], layout.languages)]
            if not by_row and (guessed := detected.guessed(directions, layout.languages)):
                self.layout = replace(
                    layout, summary=f"{layout.summary}; {shortened(guessed, 60)} guessed from the text"
                )
            return {**detected.prompts.describe(), "languages": directions}

        if not reading.options.as_written and (found := reading.choose("prompts", guess)):
            self.prompts = Prompts.restore(found)
            if not self._language_columns:
                self._take_languages(found["languages"])

    def _take_languages(self, directions: Sequence[Sequence[str | None]]) -> None:
        pairs = tuple((source, target) for source, target in directions)
        if len(pairs) > 1:
            self.layout = replace(self.layout, languages=(None, None), directions=pairs)
        elif pairs:
            self.layout = replace(self.layout, languages=pairs[0])

    def revised(self, revise: Revision) -> Self:
        """A copy that reads its prompts in another way."""
        reader = copy(self)
        reader.prompts = self.prompts and revise(self.prompts)
        return reader

    def sentences(self) -> Iterator[Chunk]:
        """The `rows`, with each prompt's sentence in its place."""
        return self.prompts.pairs(map(_with_whole_sides, self.rows())) if self.prompts else self.rows()

    def labelled_rows(self) -> Iterator[Chunk]:
        """The `sentences`, each with the labels of its languages."""
        for chunk in self.sentences():
            if not self.layout.directions:
                tags = [[tag] * len(chunk) for tag in self.layout.languages]
            elif self._language_columns:
                tags = self._language_columns.languages(chunk)
            else:
                tags = [chunk.labels[SOURCE_LANG], chunk.labels[TARGET_LANG]]
            yield replace(chunk, labels={**chunk.labels, SOURCE_LANG: tags[0], TARGET_LANG: tags[1]})

    def count(self) -> int:
        return sum(map(len, self.rows()))

    def can_copy(self) -> bool:
        """Whether `copy` can write one file in the input's own format."""
        return type(self).copy is not Reader.copy

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        """Write the kept pairs in the input's own format."""
        raise NotImplementedError


def _with_whole_sides(chunk: Chunk) -> Chunk:
    """The chunk with its sides in its `rest`, before the wording is cut off them."""
    whole = map(TEXT_SEPARATOR.join, zip(chunk.sources, chunk.targets, strict=True))
    return replace(chunk, rest=chunk.rest or list(whole))


def as_cell(value: Any) -> str | None:
    """Any value of a typed table as text, or None where it is missing."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if isinstance(value, list | tuple | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return str(value)


def batches_of(
    items: Iterable[Item], size_of: Callable[[Item], int], most: int = MAX_RECORD_BYTES
) -> Iterator[list[Item]]:
    """The items in lists of `BATCH_ROWS`, or fewer once their sizes add up to over `most`."""
    held: list[Item] = []
    size = 0
    for item in items:
        held.append(item)
        if (size := size + size_of(item)) > most or len(held) == BATCH_ROWS:
            yield held
            held, size = [], 0
    if held:
        yield held


def batched(rows: Iterable[Row], meta_names: Sequence[str]) -> Iterator[Chunk]:
    """Single rows gathered into chunks."""
    for batch in batches_of(rows, lambda row: sum(map(len, filter(None, (*row[:2], *row.cells, row.rest))))):
        sources, targets, faults, others, rests = map(list, zip(*batch, strict=True))
        columns = [list(cells) for cells in zip(*others, strict=True)]
        meta = dict(zip(meta_names, columns, strict=False))
        labels = dict(zip((SOURCE_LANG, TARGET_LANG), columns[len(meta_names) :], strict=False))
        found = {at: fault for at, fault in enumerate(faults) if fault}
        yield Chunk(UNNUMBERED, sources, targets, found, meta, labels, rests if any(rests) else [])


class LineReader(Reader):
    """A reader of one text file, whose kept lines are copied byte for byte."""

    text: TextFile
    skipped_lines = 0  # of title and header

    @property
    def shape(self) -> Hashable:
        """A value that is equal for files whose lines can stand in one file."""
        return self.layout.format, self.text.form, self.layout.sides

    def locate(self, index: int) -> str:
        return f"{self.text.name}:{self.skipped_lines + index + 1}"

    def copy(self, keep: Keep, sink: IO[bytes], *, first: bool = True, last: bool = True) -> None:
        lines = np.concatenate([np.full(self.skipped_lines, first), self.kept_lines(keep)])
        self.text.copy(lines, sink, first=first, last=last)

    def kept_lines(self, keep: Keep) -> Keep:
        """Which lines to keep, given which pairs."""
        return keep
