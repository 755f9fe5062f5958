"""One JSON array with a pair in each element, walked in bounded memory."""

import json
import re
from array import array
from collections.abc import Iterator
from typing import IO

from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.files import NoCorpus
from corpusscore.io.formats.jsonl import DECODER, JsonRows
from corpusscore.io.lines import SURROGATE, Line, TextFile, changed_while_read
from corpusscore.io.options import MAX_RECORD_BYTES, MIB
from corpusscore.io.reader import Keep, Reader
from corpusscore.io.reading import Reading
from corpusscore.reasons import Fault

_OPENING = re.compile(r"\s*+\[\s*+(?=[^\]])")
_BETWEEN = re.compile(r"\s*+,\s*+(?=.)", re.DOTALL)
_CLOSING = re.compile(r"\s*+\]\s*+")
_EMPTY = re.compile(r"\s*+\[\s*+\]\s*+")


class JsonArrayReader(Reader):
    """A JSON file that is one array of objects, or of arrays."""

    def __init__(self, text: TextFile, reading: Reading) -> None:
        self.text, self.reading, self._lines = text, reading, array("q")
        if not next(self._elements(), None):
            raise NoCorpus(f"{text.name} holds no pairs: its array is empty.")
        self.json = JsonRows(self._elements, reading, text.file)
        self.layout = self.json.table.layout("json", f"a JSON array in {text.form.encoding.upper()}")

    def rows(self) -> Iterator[Chunk]:
        return self.json.chunks(self._elements())

    def _elements(self) -> Iterator[Line]:
        texts = (SURROGATE.subn("\ufffd", element) for _, element, _ in _pieces(self.text) if element)
        return ((text, Fault.UNDECODABLE if bad_bytes else None) for text, bad_bytes in texts)

    def locate(self, index: int) -> str:
        if not self._lines:
            self._lines.extend(line for _, element, line in _pieces(self.text) if element)
        return f"{self.text.name}:{self._lines[index]}"

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        """Write the array without the dropped elements and their commas."""
        sink.write(self.text.form.bom)
        index, any_kept = 0, False
        for before, element, _ in _pieces(self.text):
            if index == 0 or not element:
                sink.write(self.text.encoded(before))
            if element and index < len(keep) and keep[index]:
                sink.write(self.text.encoded(before + element if any_kept else element))
                any_kept = True
            index += bool(element)
        if index != len(keep):
            raise changed_while_read(self.text.name)


def _pieces(text: TextFile) -> Iterator[tuple[str, str, int]]:
    """What stands before each element, the element and its line; at last the array's end, with no element."""
    held, at, line, gap = "", 0, 1, _OPENING
    for block in text.decoded():
        held, at = held[at:] + block, 0
        while before := gap.match(held, at):
            try:
                end = DECODER.raw_decode(held, before.end())[1]
            except (ValueError, RecursionError):
                break
            if held[end : end + 1] in ("", *".eE"):  # a number may go on in the next block
                break
            line += before[0].count("\n")
            yield before[0], held[before.end() : end], line
            line += held.count("\n", before.end(), end)
            at, gap = end, _BETWEEN
        if len(held) - at > MAX_RECORD_BYTES:
            raise InputError(
                f"{text.name}:{line}: the next element is broken, or over {MAX_RECORD_BYTES // MIB} MiB."
            )
    if not (_CLOSING if gap is _BETWEEN else _EMPTY).fullmatch(held, at):
        raise _broken(text.name, line, "[0" + held[at:] if gap is _BETWEEN else held)
    yield held[at:], "", line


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
