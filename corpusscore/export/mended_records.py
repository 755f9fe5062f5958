"""Put a mended or moved side into a record, in each format that can be edited. All else stays as written."""

import html
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial, reduce
from itertools import chain
from typing import Any

from corpusscore.guards.mending import Change
from corpusscore.io.chunk import EXCHANGE_BREAK
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.jsonl import JsonLinesReader
from corpusscore.io.formats.tmx import TmxReader
from corpusscore.io.formats.units import Unit
from corpusscore.io.records.prompts import Prompts
from corpusscore.io.records.shapes import exchanges_of
from corpusscore.io.separators import JSON_STRING
from corpusscore.reasons import Fault
from corpusscore.run_files import SIDES

_JSON_VALUE = re.compile(rf"{JSON_STRING.pattern}(?P<key>\s*+:)?")
_QUOTED_CELL = r' *"(?:[^"]|"")*+" *'
_SEGMENT = re.compile(r"<(?:[\w.-]+:)?seg(?:\s[^<>]*)?(?<!/)>(.*?)</(?:[\w.-]+:)?seg\s*>", re.DOTALL)
_TAG = re.compile(r"(<[^<>]*>)")

# Takes a record without its line end, and returns it with one change made, or None if it cannot be.
Edit = Callable[[str, Change], str | None]


def edit_line(line: str, change: Change) -> str | None:
    """The text with the change made where it last stands, since a prompt's wording comes first."""
    start = line.rfind(change.before)
    return line[:start] + change.after + line[start + len(change.before) :] if start >= 0 else None


def edit_row(reader: DelimitedReader, row: str, change: Change) -> str | None:
    """The row with the side's cell mended, and every further column that repeats that cell."""
    cells, own, other = _cells(reader, row), *_columns(reader, SIDES.index(change.side))
    if (mended := edit_line(_text_of(reader, cells[own]), change)) is None:
        return None
    mended = _written_as(reader, mended, cells[own])
    return reader.dialect.separator.join(
        mended if at == own or (cell == cells[own] and at != other) else cell for at, cell in enumerate(cells)
    )


def move_cells(reader: DelimitedReader, row: str, side: int, donors: Sequence[str]) -> str:
    """The row with one side's cell taken from other rows: from one, two that are joined, or none."""
    cells, (own, _) = _cells(reader, row), _columns(reader, side)
    moved = [_cells(reader, donor)[own] for donor in donors]
    text = " ".join(_text_of(reader, cell) for cell in moved)
    cells[own] = moved[0] if len(moved) == 1 else _written_as(reader, text, cells[own])
    return reader.dialect.separator.join(cells)


def _columns(reader: DelimitedReader, side: int) -> tuple[int, int]:
    """The column of this side, and that of the other."""
    table = reader.table
    return (table.target, table.source) if side else (table.source, table.target)


def _cells(reader: DelimitedReader, row: str) -> list[str]:
    """The cells as written, with one for each side. Cells too many belong to the last, as in reading."""
    separator, last = reader.dialect.separator, len(reader.table.names) - 1
    quoted = f"{_QUOTED_CELL}|" if reader.dialect.quoted else ""
    cells = re.findall(rf"({quoted}.*?){re.escape(separator)}", row + separator, re.DOTALL)
    cells += [""] * (max(_columns(reader, 0)) + 1 - len(cells))
    return [*cells[:last], separator.join(cells[last:])] if cells[last:] else cells


def _is_quoted(reader: DelimitedReader, cell: str) -> bool:
    return reader.dialect.quoted and bool(re.fullmatch(_QUOTED_CELL, cell))


def _text_of(reader: DelimitedReader, cell: str) -> str:
    return cell.strip(" ")[1:-1].replace('""', '"') if _is_quoted(reader, cell) else cell


def _written_as(reader: DelimitedReader, text: str, old_cell: str) -> str:
    needs_quotes = reader.dialect.quoted and any(
        sign in text for sign in ('"', "\n", reader.dialect.separator)
    )
    return '"' + text.replace('"', '""') + '"' if needs_quotes or _is_quoted(reader, old_cell) else text


def json_editor(reader: JsonLinesReader) -> Edit:
    # A copy of the prompts, since the reader's own are in the middle of a pass.
    return partial(_edit_json, reader, reader.prompts and replace(reader.prompts))


def _edit_json(reader: JsonLinesReader, prompts: Prompts | None, line: str, change: Change) -> str | None:
    """The line with the side's string mended, and its copies. Keys, numbers and spacing stay as written.

    That string is the one whose change the reader sees, on this side alone.
    """
    escapes, side = "\\u" in line and line.isascii(), SIDES.index(change.side)

    def reading(record: str) -> tuple[str, str, bool]:
        chunks = reader.json.chunks([(record, None)])
        (chunk,) = prompts.pairs(chunks, again=False) if prompts else chunks
        (own,), (other,) = (chunk.targets, chunk.sources) if side else (chunk.sources, chunk.targets)
        return own.strip(), other, Fault.UNJUDGED in chunk.faults.get(0, Fault(0))

    def edited() -> Iterator[str]:
        values = [found for found in _JSON_VALUE.finditer(line) if not found["key"]]
        if EXCHANGE_BREAK in change.before:
            yield _with_exchanges(line, change, escapes)
        for found in values:
            if change.before not in (text := _value(found)):
                continue
            copies = [each for each in values if text and _value(each) == text]
            for mended in (edit_line(text, change), text.replace(change.before, change.after), change.after):
                yield from (_with_text(line, chosen, mended, escapes) for chosen in (copies, [found]))
            # Beside no sentence, an instruction would be read as the side.
            yield from (_with_text(line, [found, each], "", escapes) for each in values if not change.after)

    other = reading(line)[1]
    # A chat's two sides may share a text, which is then mended on both.
    is_chat = EXCHANGE_BREAK in change.before
    for record in chain(edited(), [line]):
        own, others, is_unjudged = reading(record)
        if own == change.after.strip() and (is_chat or others == other) and not is_unjudged:
            return record
    return None


def _with_text(line: str, strings: Sequence[re.Match[str]], text: str | None, escapes: bool) -> str:
    """The line with this text in place of each of these strings."""
    for start, end in sorted({found.span() for found in strings}, reverse=True):
        line = line[:start] + json.dumps(text, ensure_ascii=escapes) + line[end:]
    return line


def _with_exchanges(line: str, change: Change, escapes: bool) -> str:
    """The line of a chat, with the text of each exchange mended wherever it stands."""
    exchanges = [each for each in exchanges_of(change.before, change.after) if each[0] != each[1]]

    def mended(found: re.Match[str]) -> str:
        text = "" if found["key"] else _value(found)
        edited = reduce(lambda text, each: text.replace(*each), exchanges, text)
        return found[0] if edited == text else json.dumps(edited, ensure_ascii=escapes)

    return _JSON_VALUE.sub(mended, line)


def _value(found: re.Match[str]) -> str:
    return str(json.loads(found[0], strict=False))


def edit_unit(reader: TmxReader, unit: str, change: Change) -> str | None:
    """The TMX unit with the side's segment mended between its inline codes, or failing that as plain text."""
    encoding = reader.text.form.encoding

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
    return next((each for each in edited() if reader.rows_of(Unit(each))[0][side] == change.after), None)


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
