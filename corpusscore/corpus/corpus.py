"""A corpus that can be read any number of times, in chunks of bounded size."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.formats.aligned import AlignedReader, UnequalLines
from corpusscore.corpus.inputs import Inputs
from corpusscore.corpus.limits import MAX_SIDE_CHARACTERS, MIB
from corpusscore.corpus.lines import TextFile
from corpusscore.corpus.options import InputOptions
from corpusscore.corpus.reader import Reader, Rows
from corpusscore.findings import Finding
from corpusscore.reasons import Fault

__all__ = ["Corpus", "UnequalLines"]

# 50,000 pairs of news fit. It ends a chunk early only where the lines are pages.
CHUNK_CHARACTERS = 16 * MIB


class Corpus:
    def __init__(self, reader: Reader, inputs: Inputs, options: InputOptions) -> None:
        self.reader, self.inputs, self.options = reader, inputs, options
        self.source_lang, self.target_lang = reader.layout.languages
        self.meta_names: tuple[str, ...] = reader.layout.meta_names
        self.findings: tuple[Finding, ...] = reader.layout.findings

    @property
    def name(self) -> str:
        if self.inputs.folder:
            return self.inputs.folder.name
        files = self.inputs.files
        return " and ".join(each.file.name if each.copied else Path(each.file.name).name for each in files)

    @property
    def paths(self) -> tuple[Path, ...]:
        """What opens this corpus again: its folder, its files, or the copies made of them."""
        return (
            (self.inputs.folder,)
            if self.inputs.folder
            else tuple(each.file.path for each in self.inputs.files)
        )

    @property
    def sides(self) -> tuple[TextFile, TextFile] | None:
        """The two files of a line-aligned corpus."""
        return self.reader.sides if isinstance(self.reader, AlignedReader) else None

    def chunks(self, size: int) -> Iterator[Chunk]:
        """Every pair, `size` at a time, or fewer where lines are huge. Over-long sides are cut and marked."""
        held, line, characters = Rows(), 1, 0
        unequal = None
        try:
            for rows in self.rows():
                characters += cut_to_limit(rows)
                held.extend(rows)
                start = 0
                while len(held) - start >= size or characters > CHUNK_CHARACTERS:
                    part = held.part(start, start + size)
                    if characters > CHUNK_CHARACTERS:
                        part = part.part(0, _fitting(part))
                    characters -= _characters(part)
                    yield as_chunk(part, line)
                    start, line = start + len(part), line + len(part)
                held = held.part(start, len(held)) if start else held
        except UnequalLines as error:
            unequal = error
        if len(held):
            yield as_chunk(held, line)
        if unequal:
            raise unequal

    def rows(self) -> Iterator[Rows]:
        """Every pair with its text uncut, for export."""
        self.check_unchanged()
        yield from self.reader.rows()
        self.check_unchanged()

    def check_unchanged(self) -> None:
        for each in self.inputs.files:
            each.check_unchanged()

    def locate(self, line: int) -> str:
        """Where the pair with this number from 1 stands in its file, such as "train.en:12"."""
        return self.reader.locate(line - 1)

    def describe(self) -> dict[str, Any]:
        """As JSON, what `reopen_corpus` needs and what was chosen. Only "path" values depend on place."""
        layout = self.reader.layout
        return {
            "files": [dict(entry) for entry in self._described_files],
            "folder": {"path": str(self.inputs.folder)} if self.inputs.folder else None,
            "options": asdict(self.options),
            "format": layout.format,
            "sides": list(layout.sides),
            "source_lang": self.source_lang,
            "target_lang": self.target_lang,
        }

    @cached_property
    def _described_files(self) -> list[dict[str, Any]]:
        return [each.describe() for each in self.inputs.files]


def as_chunk(rows: Rows, first_line: int) -> Chunk:
    return Chunk(first_line, rows.sources, rows.targets, rows.faults, rows.meta)


def cut_to_limit(rows: Rows) -> int:
    """Cut every over-long text in place, and return the characters that are left."""
    for texts in (rows.sources, rows.targets):
        if max(map(len, texts), default=0) > MAX_SIDE_CHARACTERS:
            for at in [at for at, text in enumerate(texts) if len(text) > MAX_SIDE_CHARACTERS]:
                texts[at] = texts[at][:MAX_SIDE_CHARACTERS]
                rows.faults[at] = rows.faults.get(at, Fault.TOO_LONG) | Fault.TOO_LONG
    for values in rows.meta.values():
        if max(map(len, filter(None, values)), default=0) > MAX_SIDE_CHARACTERS:
            values[:] = [value and value[:MAX_SIDE_CHARACTERS] for value in values]
    return _characters(rows)


def _characters(rows: Rows) -> int:
    return sum(sum(map(len, filter(None, texts))) for texts in rows.columns)


def _fitting(rows: Rows) -> int:
    """How many of the first rows make a chunk."""
    sizes = np.sum([[len(text or "") for text in texts] for texts in rows.columns], axis=0)
    return max(int(np.searchsorted(np.cumsum(sizes), CHUNK_CHARACTERS, side="right")), 1)
