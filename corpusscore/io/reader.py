"""What every format's reader offers, and the parts that readers share."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.findings import Finding
from corpusscore.io.chunk import TEXT_SEPARATOR, UNNUMBERED, Chunk
from corpusscore.io.files import InputFile
from corpusscore.io.language_columns import LanguageColumns, directions_in, find_language_columns
from corpusscore.io.languages import LanguagePair
from corpusscore.io.lines import TextFile
from corpusscore.io.options import MAX_RECORD_BYTES, InputOptions, Resolved
from corpusscore.io.records.detection import read_records
from corpusscore.io.records.findings import wording_findings
from corpusscore.io.records.prompts import Prompts, Revision
from corpusscore.reasons import Fault
from corpusscore.run_files import SOURCE_LANG, TARGET_LANG
from corpusscore.text.display import shortened

# Enough rows to spread the cost of a call, and few enough to stay in the processor's cache.
BATCH_ROWS = 4_096

Keep = NDArray[np.bool_]
Row = tuple[str, str, Fault | None, Sequence[str | None]]


@dataclass(frozen=True)
class Layout:
    """What was found out about an input when it was opened."""

    format: str  # a key of `outputs.FORMATS`, where it can be written
    summary: str  # the choices made, for people
    languages: LanguagePair = (None, None)
    sides: tuple[str, ...] = ()  # what holds the source and the target: two columns, or two tags
    meta_names: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    directions: tuple[LanguagePair, ...] = ()  # in place of `languages`, where they vary by row
    corpora: tuple[str, ...] = ()  # the names of those that it is made of, where it has parts
    records: str | None = None  # TEXT or CHAT, if the sides are a prompt and its reply
    held_out: tuple[InputFile, ...] = ()  # the test sets among a folder's files


class Reader(ABC):
    """The pairs of an input in one format."""

    layout: Layout
    prompts: Prompts | None = None  # if the sentences stand within the wording of records
    _language_columns: LanguageColumns | None = None

    @abstractmethod
    def rows(self) -> Iterator[Chunk]:
        """Every pair, whole. A pair is TOO_LONG here only if its text was too long to hold."""

    @abstractmethod
    def locate(self, index: int) -> str:
        """Where the pair with this index from 0 stands in its file."""

    @abstractmethod
    def describe(self) -> Resolved:
        """Every choice made on opening, as JSON: encoding, dialect, header row, columns, languages."""

    def read_language_columns(self, name: str, options: InputOptions, resolved: Resolved | None) -> None:
        """Take the languages from any columns that name them. Unless they are `resolved`, that is a pass."""
        layout = self.layout
        if resolved:
            stored = resolved.get("language_columns")
            columns = LanguageColumns.restore(stored) if stored else None
            directions = list(map(tuple, stored["directions"])) if stored else []
        elif layout.directions or (options.source_lang and options.target_lang):
            return
        else:
            columns = find_language_columns(layout.meta_names, layout.languages, self.rows())
            directions = directions_in(self.rows(), columns, name) if columns else []
        if len(directions) > 1:
            self.layout = replace(layout, languages=(None, None), directions=tuple(directions))
            self._language_columns = columns
        elif directions and not any(layout.languages):
            self.layout, self._language_columns = replace(layout, languages=directions[0]), columns

    def read_prompts(self, name: str, options: InputOptions, resolved: Resolved | None) -> None:
        """Find any wording around the sentences, and its languages. If there is some, that takes a pass."""
        layout = self.layout
        if resolved and "prompts" in resolved:
            self.prompts = Prompts.restore(resolved["prompts"])
            directions = list(map(tuple, resolved["prompts"]["languages"]))
        elif not (resolved or options.as_written):
            if not (detected := read_records(self.rows, options, name, layout.records, layout.languages)):
                return
            self.prompts, directions = detected.prompts, detected.directions()
            layout = replace(layout, findings=(*layout.findings, *wording_findings(detected, name)))
            if len(directions) == 1:
                directions = [detected.completed(directions[0], layout.languages)]
            if not self._language_columns and (guessed := detected.guessed(directions, layout.languages)):
                layout = replace(
                    layout, summary=f"{layout.summary}; {shortened(guessed, 60)} guessed from the text"
                )
        else:
            return
        if self._language_columns or not directions:
            self.layout = layout
        elif len(directions) > 1:
            self.layout = replace(layout, languages=(None, None), directions=tuple(directions))
        else:
            self.layout = replace(layout, languages=directions[0])

    def revised(self, revise: Revision) -> Self:
        """A copy that reads its prompts in another way."""
        reader = copy(self)
        reader.prompts = self.prompts and revise(self.prompts)
        return reader

    def resolved(self) -> Resolved:
        """What `describe` gives, the columns of languages, and the wording of prompts."""
        resolved = dict(self.describe())
        directions = list(map(list, self.layout.directions or [self.layout.languages]))
        if self._language_columns:
            resolved["language_columns"] = {**self._language_columns.describe(), "directions": directions}
        if self.prompts:
            resolved["prompts"] = {**self.prompts.describe(), "languages": directions}
        return resolved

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
        return False

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        """Write the kept pairs in the input's own format."""
        raise NotImplementedError


def _with_whole_sides(chunk: Chunk) -> Chunk:
    """The chunk with its sides in its `rest`, before the wording is cut off them."""
    whole = map(TEXT_SEPARATOR.join, zip(chunk.sources, chunk.targets, strict=True))
    return replace(chunk, rest=chunk.rest or list(whole))


def with_rest(chunks: Iterable[Chunk], rests: Iterator[str]) -> Iterator[Chunk]:
    """The chunks, each pair with the next of `rests`."""
    return (replace(chunk, rest=list(islice(rests, len(chunk)))) for chunk in chunks)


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


def batched(
    rows: Iterable[Row], meta_names: Sequence[str], labels: Sequence[str] = (SOURCE_LANG, TARGET_LANG)
) -> Iterator[Chunk]:
    """Single rows gathered into chunks of bounded size. Any cells beyond the names are a row's `labels`."""
    held: list[Row] = []
    size = 0
    for row in rows:
        held.append(row)
        size += len(row[0]) + len(row[1]) + sum(map(len, filter(None, row[3])))
        if len(held) == BATCH_ROWS or size > MAX_RECORD_BYTES:
            yield _gathered(held, meta_names, labels)
            held, size = [], 0
    if held:
        yield _gathered(held, meta_names, labels)


def _gathered(rows: list[Row], meta_names: Sequence[str], labels: Sequence[str]) -> Chunk:
    sources, targets, faults, others = zip(*rows, strict=True)
    columns = [list(cells) for cells in zip(*others, strict=True)]
    return Chunk(
        UNNUMBERED,
        list(sources),
        list(targets),
        {at: fault for at, fault in enumerate(faults) if fault},
        dict(zip(meta_names, columns, strict=False)),
        dict(zip(labels, columns[len(meta_names) :], strict=False)),
    )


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

    def can_copy(self) -> bool:
        return True

    def copy(self, keep: Keep, sink: IO[bytes], *, first: bool = True, last: bool = True) -> None:
        lines = np.concatenate([np.full(self.skipped_lines, first), self.kept_lines(keep)])
        self.text.copy(lines, sink, first=first, last=last)

    def kept_lines(self, keep: Keep) -> Keep:
        """Which lines to keep, given which pairs."""
        return keep
