"""Line separators: characters at which some readers end a line, and others do not.

Python's `open()` and Java's `readLine()` split at a lone CR, `splitlines()` at all of them, and `wc` at none.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from corpusscore.io.lines import TextFile, TextForm
from corpusscore.io.options import MAX_RECORD_BYTES
from corpusscore.text.display import counted

_BESIDE_CR = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"
LINE_SEPARATORS = f"\n\r{_BESIDE_CR}"
JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')

_JSON_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in LINE_SEPARATORS}
_SEPARATOR = re.compile(f"[{LINE_SEPARATORS}]")
# The formats whose strings can hold a separator.
_STRING_OR_SEPARATOR = {
    "jsonl": re.compile(f"{JSON_STRING.pattern}|{_SEPARATOR.pattern}"),
    "csv": re.compile(f'"[^"]*+"|{_SEPARATOR.pattern}'),
}


def has_separator(lines: bytes, form: TextForm) -> bool:
    """Whether whole lines hold a separator other than their own ends."""
    text = lines.decode(form.encoding, "replace")
    if form.line_end == "\n" and "\r" in text and text.count("\r") > text.count("\r\n") + text.endswith("\r"):
        return True
    return any(character in text for character in _BESIDE_CR)


def without_separators(line: bytes, form: TextForm, format: str) -> bytes:
    """A line with a space for each separator. A JSON string escapes one, and a quoted CSV cell keeps it."""
    if not has_separator(line, form):
        return line

    def in_place_of(found: re.Match[str]) -> str:
        if len(found[0]) == 1:
            return " "
        return found[0].translate(_JSON_ESCAPES) if format == "jsonl" else found[0]

    errors = form.lossless if len(form.newline) == 1 else "replace"
    whole = line.decode(form.encoding, errors)
    text = whole.removesuffix(form.line_end).removesuffix("\r")
    edited = _STRING_OR_SEPARATOR.get(format, _SEPARATOR).sub(in_place_of, text)
    return line if edited == text else (edited + whole[len(text) :]).encode(form.encoding, errors)


def lines_with_separators(text: TextFile, format: str = "lines") -> Iterator[int]:
    """The index of each line that `without_separators` would change."""
    form, done = text.form, 0
    for data, whole in text.runs():
        for at, line in enumerate(form.split(data) if has_separator(data, form) else (), done):
            if without_separators(line, form, format) != line:
                yield at
        done += len(form.ends(data)) if whole else 1


def lines_to_pass(lines: list[bytes], form: TextForm, *, is_json: bool) -> list[bytes]:
    """A stream's lines as they may be passed on. JSON is escaped, and any other such line is empty."""
    if not has_separator(b"".join(lines), form):
        return lines
    if is_json:
        return [without_separators(line, form, "jsonl") for line in lines]
    return [b"" if has_separator(line, form) else line for line in lines]


@contextmanager
def unbroken_lines(
    sink: IO[bytes], form: TextForm, notes: list[str], format: str = "lines", *, with_lf: bool = False
) -> Iterator[IO[bytes]]:
    """A sink for copied lines, which passes them on `without_separators` and adds to `notes` if any had one.

    `with_lf` ends the lines of an old Mac file with LF.
    """
    lines = _Lines(sink, form, format, with_lf and form.line_end == "\r")
    yield cast(IO[bytes], lines)
    lines.pass_on(b"")
    if lines.changed and format == "jsonl":
        notes.append(f"Escaped the line separators in {counted(lines.changed, 'record')}. No value changed.")
    elif lines.changed:
        notes.append(f"Wrote a space for the line separators in {counted(lines.changed, 'line')}.")
    if lines.with_lf:
        notes.append("Ended one side's lines with LF in place of CR, as the other side's are.")


class _Lines(io.RawIOBase):
    def __init__(self, sink: IO[bytes], form: TextForm, format: str, with_lf: bool) -> None:
        self._sink, self._form, self._format, self.with_lf = sink, form, format, with_lf
        self._held = bytearray()
        self.changed = 0

    def write(self, data: Any) -> int:
        if end := self._form.last_end(data):
            self.pass_on(data[:end])
        self._held += data[end:]
        if len(self._held) > MAX_RECORD_BYTES:  # too long to hold, so it is written only on request
            self._sink.write(self._held)
            self._held = bytearray()
        return len(data)

    def pass_on(self, rest: bytes) -> None:
        """Write what is held, with the rest of its lines."""
        form, data, self._held = self._form, b"".join([self._held, rest]), bytearray()
        if not (self.with_lf or has_separator(data, form)):
            self._sink.write(data)
            return
        for line in form.split(data):
            written = without_separators(line, form, self._format)
            self.changed += written != line
            if self.with_lf and written.endswith(form.newline):
                written = written.removesuffix(form.newline) + "\n".encode(form.encoding)
            self._sink.write(written)
