"""One JSON array with a pair in each element, walked in bounded memory."""

import json
import re
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO

from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.files import InputFile
from corpusscore.io.formats.decoded_text import DecodedText
from corpusscore.io.formats.json_rows import DECODER, JsonRows
from corpusscore.io.lines import SAMPLE_LINES, SURROGATE, changed_while_read
from corpusscore.io.options import MAX_RECORD_BYTES, MIB, InputOptions, Resolved
from corpusscore.io.reader import Keep, Layout, Reader
from corpusscore.reasons import Fault

_OPENING = re.compile(r"\s*+\[\s*+(?=[^\]])")
_BETWEEN = re.compile(r"\s*+,\s*+(?=.)", re.DOTALL)
_CLOSING = re.compile(r"\s*+\]\s*+")
_EMPTY = re.compile(r"\s*+\[\s*+\]\s*+")


class JsonArrayReader(Reader):
    """A JSON file that is one array of objects, or of arrays."""

    def __init__(self, file: InputFile, options: InputOptions, resolved: Resolved | None = None) -> None:
        self.text = DecodedText(file, options.encoding, resolved)
        self._lines = array("q")
        if resolved:
            self.json = JsonRows.restore(resolved)
        elif sample := list(islice(elements(self.text), SAMPLE_LINES)):
            self.json = JsonRows.detect(sample, partial(elements, self.text), options, file)
        else:
            raise InputError(f"{file.name} holds no pairs: its array is empty.")
        summary = f"a JSON array in {self.text.form.encoding.upper()}"
        self.layout: Layout = self.json.layout("json", summary, self.text.findings)

    def describe(self) -> Resolved:
        return {"reader": "json", **self.text.form.describe(), **self.json.describe()}

    def rows(self) -> Iterator[Chunk]:
        return self.json.chunks(map(_with_fault, elements(self.text)))

    def locate(self, index: int) -> str:
        if not self._lines:
            self._lines.extend(line for _, element, line in _pieces(self.text) if element)
        return f"{self.text.file.name}:{self._lines[index]}"

    def can_copy(self) -> bool:
        return True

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
            raise changed_while_read(self.text.file.name)


def elements(text: DecodedText) -> Iterator[str]:
    """The JSON of each element."""
    return (element for _, element, _ in _pieces(text) if element)


def _with_fault(element: str) -> tuple[str, Fault | None]:
    text, undecodable = SURROGATE.subn("\ufffd", element)
    return text, Fault.UNDECODABLE if undecodable else None


def _pieces(text: DecodedText) -> Iterator[tuple[str, str, int]]:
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
                f"{text.file.name}:{line}: the next element is broken, or over {MAX_RECORD_BYTES // MIB} MiB."
            )
    if not (_CLOSING if gap is _BETWEEN else _EMPTY).fullmatch(held, at):
        raise _broken(text.file.name, line, "[0" + held[at:] if gap is _BETWEEN else held)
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
