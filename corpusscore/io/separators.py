"""Line separators: characters at which some readers end a line, and others do not.

Python's `open()` and Java's `readLine()` split at a lone CR, `splitlines()` at all of them, and `wc` at none.
"""

import re
from collections.abc import Iterator

import numpy as np

from corpusscore.io.lines import TextFile, TextForm

_BESIDE_CR = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"
LINE_SEPARATORS = f"\n\r{_BESIDE_CR}"
JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
JSON_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in LINE_SEPARATORS}

_SEPARATOR = re.compile(f"[{LINE_SEPARATORS}]")
# The formats whose strings can hold a separator.
_STRING_OR_SEPARATOR = {
    "jsonl": re.compile(f"{JSON_STRING.pattern}|{_SEPARATOR.pattern}"),
    "csv": re.compile(f'"[^"]*+"|{_SEPARATOR.pattern}'),
}


def has_separator(lines: bytes, form: TextForm) -> bool:
    """Whether whole lines hold a separator other than their own ends."""
    marks, raw = (
        (each.encode(form.encoding, "ignore") for each in LINE_SEPARATORS[1:]),
        np.frombuffer(lines, "u1"),
    )
    # To look for the last two bytes of each is far quicker than to decode.
    if not any(
        mark[-1] in lines and (len(mark) == 1 or ((raw[:-1] == mark[-2]) & (raw[1:] == mark[-1])).any())
        for mark in filter(None, marks)
    ):
        return False
    text = lines.decode(form.encoding, "replace")
    if form.line_end == "\n" and text.count("\r") > text.count("\r\n") + text.endswith("\r"):
        return True
    return any(character in text for character in _BESIDE_CR)


def without_separators(line: bytes, form: TextForm, format: str) -> bytes:
    """A line with a space for each separator. A JSON string escapes one, and a quoted CSV cell keeps it."""

    def in_place_of(found: re.Match[str]) -> str:
        if len(found[0]) == 1:
            return " "
        return found[0].translate(JSON_ESCAPES) if format == "jsonl" else found[0]

    whole = line.decode(form.encoding, form.lenient)
    text = whole.removesuffix(form.line_end).removesuffix("\r")
    if not _SEPARATOR.search(text):
        return line
    edited = _STRING_OR_SEPARATOR.get(format, _SEPARATOR).sub(in_place_of, text)
    return line if edited == text else (edited + whole[len(text) :]).encode(form.encoding, form.lenient)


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
    return [line if without_separators(line, form, "lines") == line else b"" for line in lines]
