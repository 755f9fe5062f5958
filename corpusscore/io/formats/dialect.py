"""A table's dialect: how its lines are split into cells, with or without CSV's quoting."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corpusscore.io.options import MAX_COLUMNS, MAX_LINES_IN_CELL, MAX_RECORD_BYTES
from corpusscore.reasons import Fault

Line = tuple[str, Fault | None]
# The cells, what is wrong with them, and the number of lines that they span.
Record = tuple[list[str], Fault | None, int]

SPACED_BARS = " ||| "

# No real row has more cells with line breaks. Without an end, each line of such a run would scan the rest.
_SPANNING_CELLS = 16

_OPENING = re.compile(r' *"')
_UP_TO_QUOTE = re.compile(r'(?:[^"]++|"")*+')

QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')


@dataclass(frozen=True)
class Dialect:
    """How a line is split into cells."""

    separator: str
    quoted: bool
    padded: bool = False  # spaces around a cell are not text

    def split(self, line: str) -> list[str]:
        """The cells, with quotes as text. Bars need no space at either end of the line."""
        if self.separator == SPACED_BARS:
            if line.startswith("|||"):
                line = f" {line}"
            if line.endswith("|||"):
                line = f"{line} "
        cells = line.split(self.separator, MAX_COLUMNS)
        return [cell.strip(" ") for cell in cells] if self.padded else cells

    def records(self, lines: Iterable[Line], widths: range = range(1, MAX_COLUMNS)) -> Iterator[Record]:
        rest = iter(lines)
        ahead: deque[Line] = deque()
        while line := ahead.popleft() if ahead else next(rest, None):
            text, fault = line
            if not self.quoted or '"' not in text or fault == Fault.TOO_LONG:
                yield self.split(text), fault, 1
                continue
            cells, spanned = self._parse(text, _looking_ahead(ahead, rest))
            if cells is None or (spanned > 1 and len(cells) not in widths):
                cells = self.split(text)
                yield cells, fault or (None if _quotes_are_text(cells) else Fault.MALFORMED), 1
                continue
            for _ in range(spanned - 1):
                fault = ahead.popleft()[1] or fault
            yield cells, fault, spanned

    def rows(self, lines: Iterable[str]) -> list[list[str]]:
        return [cells for cells, _, _ in self.records((line, None) for line in lines)]

    def _parse(self, text: str, following: Iterator[str]) -> tuple[list[str] | None, int]:
        cells: list[str] = []
        at, spanned, spanning_cells = 0, 1, 0
        while len(cells) < MAX_COLUMNS and spanning_cells <= _SPANNING_CELLS:
            if opening := _OPENING.match(text, at):
                pieces, at = [], opening.end()
                while (end := _end_of_quoted(text, at)) == len(text):
                    pieces.append(text[at:])
                    if (line := next(following, None)) is None:
                        return None, spanned
                    text, at, spanned = line, 0, spanned + 1
                cells.append("\n".join([*pieces, text[at:end]]).replace('""', '"'))
                spanning_cells += bool(pieces)
                end += 1
                while self.padded and text.startswith(" ", end):
                    end += 1
                if not text.startswith(self.separator, end):
                    return (None if text[end:].strip(" ") else cells), spanned
            else:
                end = text.find(self.separator, at)
                cell = text[at:] if end < 0 else text[at:end]
                cells.append(cell.strip(" ") if self.padded else cell)
                if end < 0:
                    return cells, spanned
            at = end + len(self.separator)
        return None, spanned


def _end_of_quoted(text: str, start: int) -> int:
    match = _UP_TO_QUOTE.match(text, start)
    assert match
    return match.end()


def _looking_ahead(ahead: deque[Line], rest: Iterator[Line]) -> Iterator[str]:
    """The next lines, which stay in `ahead` until the caller claims them."""
    size = 0
    for index in range(MAX_LINES_IN_CELL):
        if index == len(ahead):
            if (line := next(rest, None)) is None:
                return
            ahead.append(line)
        text, fault = ahead[index]
        size += len(text)
        if size > MAX_RECORD_BYTES or fault == Fault.TOO_LONG:
            return
        yield text


def _quotes_are_text(cells: list[str]) -> bool:
    """Whether the quotes pair up, as in `"Go," he said`, from a writer that knows no quoting."""
    return all(cell.count('"') % 2 == 0 and '\\"' not in cell for cell in cells)
