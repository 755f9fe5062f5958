"""Documents that are a series of units, as TMX, XLIFF, PO and a JSON array are.

Each unit is cut out of the text and parsed alone, so a broken one costs only itself, and an export can copy
the rest exactly.
"""

from abc import abstractmethod
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import IO, NamedTuple

from corpusscore.io.chunk import Chunk
from corpusscore.io.lines import TextFile, changed_while_read
from corpusscore.io.reader import Keep, Reader, Row, batched


class Unit(NamedTuple):
    """A translation unit, a catalogue's entry or an array's element, as the file has it."""

    text: str
    line: int = 0
    context: Mapping[str, str] = {}  # the attributes of the XML elements around it, and of their header


class UnitReader(Reader):
    """A document whose units each give any number of pairs."""

    text: TextFile

    @abstractmethod
    def pieces(self) -> Iterator[str | Unit]:
        """The whole text in order: the units, and what lies between them."""

    def rows_of(self, unit: Unit) -> Sequence[Row]:
        """The pairs of a unit. A reader that parses many at once has its own `rows` and `pairs_in`."""
        raise NotImplementedError

    def pairs_in(self, unit: Unit) -> int:
        return len(self.rows_of(unit))

    def units(self) -> Iterator[Unit]:
        return (piece for piece in self.pieces() if isinstance(piece, Unit))

    def rows(self) -> Iterator[Chunk]:
        return batched((row for unit in self.units() for row in self.rows_of(unit)), self.layout.meta_names)

    @cached_property
    def lines(self) -> "array[int]":
        """The line of each pair's unit."""
        return array("q", (unit.line for unit in self.units() for _ in range(self.pairs_in(unit))))

    def locate(self, index: int) -> str:
        return f"{self.text.name}:{self.lines[index]}"

    def count(self) -> int:
        return len(self.lines)

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        self.copy_edited(keep, sink, lambda _, unit: unit)

    def copy_edited(self, keep: Keep, sink: IO[bytes], edit: Callable[[int, str], str]) -> None:
        """Write the file without the units that have a dropped pair, and the white space before each.

        `edit` takes the number from 1 of a kept unit's last pair, and its text, and gives what to write.
        """
        sink.write(self.text.form.bom)
        done, before = 0, ""
        for piece in self.pieces():
            if isinstance(piece, str):
                written, before = before, piece
            else:
                first, done = done, done + self.pairs_in(piece)
                if all(keep[first:done]):
                    written, before = before + edit(done, piece.text), ""
                else:
                    written, before = before.rstrip(" \t\r\n"), ""
            sink.write(self.text.encoded(written))
        sink.write(self.text.encoded(before))
        if done != len(keep):
            raise changed_while_read(self.text.name)
