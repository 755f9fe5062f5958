"""A corpus that can be read any number of times."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import xxhash

from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.lines import TextFile
from corpusscore.errors import InputError
from corpusscore.findings import Finding
from corpusscore.reasons import Fault


class UnequalLines(InputError):
    def __init__(self, message: str, source_lines: int, target_lines: int) -> None:
        super().__init__(message)
        self.source_lines, self.target_lines = source_lines, target_lines


@dataclass(frozen=True)
class Corpus:
    paths: tuple[Path, ...]
    source_lang: str | None = None
    target_lang: str | None = None
    meta_names: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    header: int = 0

    @property
    def name(self) -> str:
        return " and ".join(path.name for path in self.paths)

    @property
    def sides(self) -> tuple[TextFile, TextFile] | None:
        return (TextFile(self.paths[0]), TextFile(self.paths[1])) if len(self.paths) == 2 else None

    def _rows(self) -> Iterator[list[str]]:
        if not self.sides:
            yield from (
                text.split("\t") for text in islice(TextFile(self.paths[0]).texts(), self.header, None)
            )
            return
        for row in zip_longest(*(side.texts() for side in self.sides)):
            if None in row:
                return
            yield list(row)

    def chunks(self, size: int) -> Iterator[Chunk]:
        rows, line, width = self._rows(), 1, 2 + len(self.meta_names)
        while part := list(islice(rows, size)):
            faults = {index: Fault.MALFORMED for index, row in enumerate(part) if len(row) != width}
            faults |= {index: Fault.UNDECODABLE for index, row in enumerate(part) if "\ufffd" in "".join(row)}
            columns = [[row[at] if at < len(row) else "" for row in part] for at in range(width)]
            yield Chunk(
                line, columns[0], columns[1], faults, dict(zip(self.meta_names, columns[2:], strict=True))
            )
            line += len(part)
        if self.sides:
            counts = [sum(1 for _ in side.raw_lines()) for side in self.sides]
            if counts[0] != counts[1]:
                raise UnequalLines(f"{self.name} have {counts[0]:,} and {counts[1]:,} lines.", *counts)

    def locate(self, line: int) -> str:
        return f"{self.paths[0].name}:{line + self.header}"

    def describe(self) -> dict[str, Any]:
        files = [
            {"path": str(p.resolve()), "hash": xxhash.xxh3_128_hexdigest(p.read_bytes())} for p in self.paths
        ]
        return {"files": files, "options": {"source_lang": self.source_lang, "target_lang": self.target_lang}}
