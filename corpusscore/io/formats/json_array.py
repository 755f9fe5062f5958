"""One JSON array with a pair in each element, walked in bounded memory."""

import json
import re
from collections.abc import Iterator
from typing import IO

from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.files import NoCorpus
from corpusscore.io.formats.jsonl import DECODER, JsonRows
from corpusscore.io.formats.units import Unit, UnitReader
from corpusscore.io.lines import Line, TextFile
from corpusscore.io.options import MAX_RECORD_BYTES, MIB
from corpusscore.io.reader import Keep
from corpusscore.io.reading import Reading
from corpusscore.reasons import Fault
from corpusscore.text.display import SURROGATE

_OPENING = re.compile(r"(\s*+\[)\s*+(?=[^\]])")
_BETWEEN = re.compile(r"()\s*+,\s*+(?=.)", re.DOTALL)
_CLOSING = re.compile(r"\s*+\]\s*+")
_EMPTY = re.compile(r"\s*+\[\s*+\]\s*+")


class JsonArrayReader(UnitReader):
    """A JSON file that is one array of objects or arrays. A unit is an element with the comma before it."""

    def __init__(self, text: TextFile, reading: Reading) -> None:
        self.text, self.reading = text, reading
        if not next(self.units(), None):
            raise NoCorpus(f"{text.name} holds no pairs: its array is empty.")
        self.json = JsonRows(self._elements, reading, text.file)
        self.layout = self.json.table.layout("json", f"a JSON array in {text.form.encoding.upper()}")

    def rows(self) -> Iterator[Chunk]:
        return self.json.chunks(self._elements())

    def pairs_in(self, unit: Unit) -> int:
        return 1

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        first = keep.argmax() + 1  # which now has no element before it
        self.copy_edited(
            keep, sink, lambda pair, unit: unit.replace(",", "", 1) if pair == first > 1 else unit
        )

    def pieces(self) -> Iterator[str | Unit]:
        name, held, at, line, gap = self.text.name, "", 0, 1, _OPENING
        for block in self.text.decoded():
            held, at = held[at:] + block, 0
            while before := gap.match(held, at):
                try:
                    end = DECODER.raw_decode(held, before.end())[1]
                except (ValueError, RecursionError):
                    break
                if held[end : end + 1] in ("", *".eE"):  # a number may go on in the next block
                    break
                if gap is _OPENING:
                    yield before[1]
                yield Unit(held[before.end(1) : end], line + before[0].count("\n"))
                line, at, gap = line + held.count("\n", at, end), end, _BETWEEN
            if len(held) - at > MAX_RECORD_BYTES:
                raise InputError(
                    f"{name}:{line}: the next element is broken, or over {MAX_RECORD_BYTES // MIB} MiB."
                )
        if not (_CLOSING if gap is _BETWEEN else _EMPTY).fullmatch(held, at):
            raise _broken(name, line, "[0" + held[at:] if gap is _BETWEEN else held)
        yield held[at:]

    def _elements(self) -> Iterator[Line]:
        texts = (SURROGATE.subn("\ufffd", unit.text.lstrip().lstrip(",").lstrip()) for unit in self.units())
        return ((text, Fault.UNDECODABLE if bad_bytes else None) for text, bad_bytes in texts)


def _broken(name: str, line: int, rest: str) -> InputError:
    """The error for the rest of an array, which starts at `line`."""
    cause = "it is nested too deep, or holds a number that is too long"
    try:
        DECODER.decode(rest)
    except json.JSONDecodeError as error:
        line, cause = line + error.lineno - 1, error.msg.lower().removesuffix(" starting at")
    except (ValueError, RecursionError):
        pass
    return InputError(f"{name}:{line}: the JSON array is broken or cut short: {cause}.")
