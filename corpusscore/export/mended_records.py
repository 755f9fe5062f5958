"""Put a mended side back into its record, in each format that can be edited. All else stays as written.

An edit gives None if the side cannot be found.
"""

import html
import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain
from typing import Any

from corpusscore.guards.mending import SIDES, Change
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.jsonl import JsonLinesReader
from corpusscore.io.formats.tmx import TmxReader
from corpusscore.io.formats.xml_units import Unit
from corpusscore.io.records.prompts import Prompts
from corpusscore.io.separators import JSON_STRING

_JSON_VALUE = re.compile(rf"{JSON_STRING.pattern}(?P<key>\s*+:)?")
_SEGMENT = re.compile(r"<(?:[\w.-]+:)?seg(?:\s[^<>]*)?(?<!/)>(.*?)</(?:[\w.-]+:)?seg\s*>", re.DOTALL)
_TAG = re.compile(r"(<[^<>]*>)")


def edit_line(line: str, change: Change) -> str | None:
    """The text with the change made where it last stands, since a prompt's wording comes first."""
    start, found, end = line.rpartition(change.before)
    return start + change.after + end if found else None


def edit_row(reader: DelimitedReader, row: str, change: Change) -> str | None:
    """The row with the side's cell mended, and every further column that repeats that cell."""
    dialect, columns = reader.dialect, reader.table.columns
    quoted = r' *"(?:[^"]|"")*+" *|' if dialect.quoted else ""
    cells = re.findall(rf"({quoted}.*?)({re.escape(dialect.separator)}|\Z)", row, re.DOTALL)
    own = getattr(columns, change.side)
    cell = cells[own][0]
    is_quoted = dialect.quoted and re.fullmatch(quoted, cell) is not None
    whole = cell.strip(" ")[1:-1].replace('""', '"') if is_quoted else cell
    if (mended := edit_line(whole, change)) is None:
        return None
    if is_quoted or (dialect.quoted and any(sign in change.after for sign in ('"', dialect.separator))):
        mended = '"' + mended.replace('"', '""') + '"'
    other = {columns.source, columns.target} - {own}
    return "".join(
        (mended if text == cell and at not in other else text) + end for at, (text, end) in enumerate(cells)
    )


def edit_json(reader: JsonLinesReader, prompts: Prompts | None, line: str, change: Change) -> str | None:
    """The line with the side's string mended, and its copies. Keys, numbers and spacing stay as written.

    That string is the one whose change the reader sees.
    """
    escapes = "\\u" in line and line.isascii()

    def is_mended(record: str) -> bool:
        chunks = reader.json.chunks([(record, None)])
        (chunk,) = prompts.pairs(chunks, again=False) if prompts else chunks
        (text,) = (chunk.sources, chunk.targets)[SIDES.index(change.side)]
        return text.strip() == change.after.strip()

    def swapped(old: str, new: str) -> str:
        written = json.dumps(new, ensure_ascii=escapes)
        return _JSON_VALUE.sub(lambda found: written if _value(found) == old else found[0], line)

    strings = dict.fromkeys(map(_value, _JSON_VALUE.finditer(line)))
    edited = (
        swapped(text, mended)
        for text in filter(None, strings)
        for mended in (edit_line(text, change), text.replace(change.before, change.after))
        if mended is not None and mended != text
    )
    # The line comes last, for a side that was mended as a copy of the other.
    return next(filter(is_mended, chain(edited, [line])), None)


def _value(found: re.Match[str]) -> str | None:
    """The text of a JSON string, or None for a key."""
    return None if found["key"] else str(json.loads(found[0], strict=False))


def edit_unit(reader: TmxReader, unit: str, change: Change) -> str | None:
    """The TMX unit with the side's segment mended between its inline codes, or failing that as plain text."""
    encoding = reader.xml.form.encoding

    def escaped(text: str) -> str:
        return html.escape(text, quote=False).encode(encoding, "xmlcharrefreplace").decode(encoding)

    def between_codes(content: str) -> str:
        pieces, start = _TAG.split(content), 0
        places = _places_after(change) if len(pieces) > 1 else []
        for at in range(0, len(pieces), 2) if places else ():
            text = html.unescape(pieces[at])
            if text and (found := change.before.find(text, start)) >= 0:
                start = found + len(text)
                if (mended := change.after[places[found] : places[start]]) != text:
                    pieces[at] = escaped(mended)
        return "".join(pieces)

    def edited() -> Iterator[str]:
        for edit in (between_codes, lambda _: escaped(change.after)):
            for found in _SEGMENT.finditer(unit):
                yield unit[: found.start(1)] + edit(found[1]) + unit[found.end(1) :]

    side = SIDES.index(change.side)
    return next(
        (each for each in edited() if reader.row(Unit(each, 0, {}, "yes"))[side] == change.after), None
    )


def _places_after(change: Change) -> list[int]:
    """For each offset into the text before a change, the offset into the text after it."""
    matcher = SequenceMatcher(None, change.before, change.after, autojunk=False)
    places = [
        min(new_start + offset, new_end)
        for _, start, end, new_start, new_end in matcher.get_opcodes()
        for offset in range(end - start)
    ]
    return [0, *places[1:], len(change.after)]


def edit_value(value: Any, change: Change) -> Any:
    """A value of a typed table, with every copy of the side mended."""
    if isinstance(value, dict):
        return {key: edit_value(inner, change) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(edit_value(inner, change) for inner in value)
    if isinstance(value, bytes):
        return change.after.encode() if value == change.before.encode() else value
    return change.after if value == change.before else value
