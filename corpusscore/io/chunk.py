"""A chunk: the batch of consecutive pairs that readers make and every later step takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from corpusscore.io.options import MAX_SIDE_CHARACTERS
from corpusscore.reasons import Fault

# The `first_line` of a reader's chunks. A reader may be one part of many, so the corpus numbers them.
UNNUMBERED = 0
# It parts the texts within an entry of `Chunk.rest`.
TEXT_SEPARATOR = "\x1e"
# It parts the exchanges of a chat within a side, which has as many of them as the other side.
EXCHANGE_BREAK = "\n␞\n"

Pairs = tuple[Sequence[str], Sequence[str]]  # the sources, and the targets


@dataclass(frozen=True)
class Chunk:
    """Consecutive pairs. The text is valid Unicode, without line end or byte order mark."""

    first_line: int  # the first pair's number, from 1
    sources: list[str]
    targets: list[str]
    # What only the reader can know, by index in the chunk: UNDECODABLE, MALFORMED, TOO_LONG, or
    # PLACEHOLDERS for a lost inline code.
    faults: dict[int, Fault] = field(default_factory=dict)
    # Other columns, named without the table's `meta_` prefix. Every chunk of a corpus has the same names.
    meta: dict[str, list[str | None]] = field(default_factory=dict)
    # Each pair's languages and corpus, by the names in `run_files.LABELS`, where the input has several.
    labels: dict[str, list[str | None]] = field(default_factory=dict)
    # What else each pair's record holds, as text, JSON or XML: turns, languages, plural forms. It is searched
    # for test sentences only. The list is empty where the sides and the columns are all there is.
    rest: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def columns(self) -> list[Sequence[str | None]]:
        return [self.sources, self.targets, *self.meta.values(), *filter(None, [self.rest])]

    def cut_to_limit(self) -> Self:
        """Cut each over-long text in place, and put all of it into `rest`. Such a side is TOO_LONG."""
        columns: list[list[Any]] = [self.sources, self.targets, *self.meta.values()]
        for at, cells in enumerate(columns):
            if max(map(len, filter(None, cells)), default=0) <= MAX_SIDE_CHARACTERS:
                continue
            self.rest.extend([""] * (len(self) - len(self.rest)))
            for row, cell in enumerate(cells):
                if cell and len(cell) > MAX_SIDE_CHARACTERS:
                    self.rest[row] += TEXT_SEPARATOR + cell
                    cells[row] = cell[:MAX_SIDE_CHARACTERS]
                    if at < 2:
                        self.faults[row] = self.faults.get(row, Fault.TOO_LONG) | Fault.TOO_LONG
        return self
