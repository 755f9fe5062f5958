"""The unit in which pairs travel."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from corpusscore.reasons import Fault


@dataclass(frozen=True)
class Chunk:
    """Consecutive pairs. The text is valid Unicode, without line end or byte order mark."""

    first_line: int  # the first pair's number, from 1
    sources: list[str]
    targets: list[str]
    # What only the reader can know, by index in the chunk: UNDECODABLE, MALFORMED or TOO_LONG.
    faults: Mapping[int, Fault] = field(default_factory=dict)
    # Other columns, named without the table's `meta_` prefix. Every chunk of a corpus has the same names.
    meta: Mapping[str, list[str | None]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.sources)
