"""Line separators: characters at which some readers end a line, and others do not.

Python's `open()` and Java's `readLine()` split at a lone CR, `splitlines()` at all of them, and `wc` at none.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from corpusscore.corpus.lines import TextFile, TextForm, runs_of_lines
from corpusscore.text.display import counted

_BESIDE_CR = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"
LINE_SEPARATORS = f"\n\r{_BESIDE_CR}"
JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')

_JSON_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in LINE_SEPARATORS}
_SPACES = dict.fromkeys(_JSON_ESCAPES, " ")
_QUOTED = re.compile(r'"[^"]*+"')


def has_separator(lines: bytes, form: TextForm, *, is_csv: bool = False) -> bool:
    """Whether whole lines hold a separator other than their own ends. CSV may have any within quotes."""
    text = lines.decode(form.encoding, "replace")
    if is_csv:
        text = _QUOTED.sub('""', text)
    if form.line_end == "\n" and "\r" in text and text.count("\r") > text.count("\r\n") + text.endswith("\r"):
        return True
    return any(character in text for character in _BESIDE_CR)


def lines_with_separators(text: TextFile, *, is_csv: bool = False) -> Iterator[int]:
    """The index of each such line. One that is too long to hold is judged by its start."""
    form, done = text.form, 0
    for data, whole in runs_of_lines(form.content(text.file.blocks()), form):
        if has_separator(data, form):
            for at, line in enumerate(form.split(data), done):
                if has_separator(line, form, is_csv=is_csv):
                    yield at
        done += len(form.ends(data)) if whole else 1


def without_separators(line: bytes, form: TextForm, *, is_json: bool) -> bytes:
    """One line with an escape for each separator in a JSON string, and a space for any other."""
    errors = form.lossless if len(form.newline) == 1 else "replace"
    whole = line.decode(form.encoding, errors)
    text = whole.removesuffix(form.line_end).removesuffix("\r")
    end = whole[len(text) :]
    if is_json:
        text = JSON_STRING.sub(lambda string: string[0].translate(_JSON_ESCAPES), text)
    return (text.translate(_SPACES) + end).encode(form.encoding, errors)


@contextmanager
def unbroken_lines(
    sink: IO[bytes], form: TextForm, notes: list[str], *, is_json: bool = False, with_lf: bool = False
) -> Iterator[IO[bytes]]:
    """A sink for copied lines, which passes them on `without_separators` and adds to `notes` if any had one.

    `with_lf` ends the lines of an old Mac file with LF.
    """
    lines = _Lines(sink, form, is_json, with_lf and form.line_end == "\r")
    yield cast(IO[bytes], lines)
    lines.pass_on(b"")
    if lines.changed and is_json:
        notes.append(f"Escaped the line separators in {counted(lines.changed, 'record')}. No value changed.")
    elif lines.changed:
        notes.append(f"Wrote a space for the line separators in {counted(lines.changed, 'line')}.")
    if lines.with_lf:
        notes.append("Ended one side's lines with LF in place of CR, as the other side's are.")


class _Lines(io.RawIOBase):
    def __init__(self, sink: IO[bytes], form: TextForm, is_json: bool, with_lf: bool) -> None:
        self._sink, self._form, self._is_json, self.with_lf = sink, form, is_json, with_lf
        self._held: list[bytes] = []
        self.changed = 0

    def write(self, data: Any) -> int:
        if end := self._form.last_end(data):
            self.pass_on(data[:end])
        self._held.append(data[end:])
        return len(data)

    def pass_on(self, rest: bytes) -> None:
        """Write what is held, with the rest of its lines."""
        form, data, self._held = self._form, b"".join([*self._held, rest]), []
        if not (self.with_lf or has_separator(data, form)):
            self._sink.write(data)
            return
        for line in form.split(data):
            if has_separator(line, form):
                line = without_separators(line, form, is_json=self._is_json)
                self.changed += 1
            if self.with_lf and line.endswith(form.newline):
                line = line.removesuffix(form.newline) + "\n".encode(form.encoding)
            self._sink.write(line)


def lines_to_pass(lines: list[bytes], form: TextForm, *, is_json: bool) -> list[bytes]:
    """A stream's lines as they may be passed on. JSON is escaped, and any other such line is empty."""
    if not has_separator(b"".join(lines), form):
        return lines
    return [
        (without_separators(line, form, is_json=True) if is_json else b"")
        if has_separator(line, form)
        else line
        for line in lines
    ]
