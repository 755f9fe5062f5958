"""A chunk: the batch of consecutive pairs that readers make and every later step takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from corpusscore.reasons import Fault

# The `first_line` of a reader's chunks. A reader may be one part of many, so the corpus numbers them.
UNNUMBERED = 0
# It parts the texts within an entry of `Chunk.rest`.
TEXT_SEPARATOR = "\x1e"
# It parts the exchanges of a chat within a side, which has as many of them as the other side.
EXCHANGE_BREAK = "\n␞\n"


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

    def add_rest(self, row: int, *texts: str) -> None:
        """Add to a pair's `rest`, in place."""
        self.rest.extend([""] * (len(self) - len(self.rest)))
        self.rest[row] = TEXT_SEPARATOR.join([self.rest[row], *texts])

    def extend(self, other: "Chunk") -> None:
        """Append the pairs that follow these, in place."""
        self.faults.update({index + len(self): fault for index, fault in other.faults.items()})
        if self.rest or other.rest:
            self.rest.extend([""] * (len(self) - len(self.rest)) + (other.rest or [""] * len(other)))
        self.sources.extend(other.sources)
        self.targets.extend(other.targets)
        for own, more in ((self.meta, other.meta), (self.labels, other.labels)):
            for name, values in more.items():
                own.setdefault(name, []).extend(values)

    def slice(self, start: int, stop: int) -> "Chunk":
        """A copy of the pairs from index `start` up to `stop`."""
        faults = {index - start: fault for index, fault in self.faults.items() if start <= index < stop}
        meta, labels = (
            {name: values[start:stop] for name, values in columns.items()}
            for columns in (self.meta, self.labels)
        )
        sides = self.sources[start:stop], self.targets[start:stop]
        return Chunk(self.first_line + start, *sides, faults, meta, labels, self.rest[start:stop])
