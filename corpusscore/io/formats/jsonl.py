"""JSON Lines, and the rows that JSON's objects and arrays make."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from corpusscore.io.chunk import Chunk
from corpusscore.io.files import InputFile, NoCorpus
from corpusscore.io.formats.typed_rows import ObjectBatch, find_typed_table, typed_chunk
from corpusscore.io.lines import Line, TextFile
from corpusscore.io.reader import LineReader, batches_of
from corpusscore.io.reading import Reading
from corpusscore.io.records.shapes import CHAT
from corpusscore.io.table import Table
from corpusscore.reasons import Fault

# Not strict, since a raw tab in a string can mean only one thing.
DECODER = json.JSONDecoder(strict=False)

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_DOCUMENT = re.compile(r'\s*(\[\s*)*\{\s*"[^"\t]*"\s*:|\s*\[\s*\[\s*"')
# Not ["Yes", "Ja"], which is a row of JSON Lines even if it is broken.
_ARRAY = re.compile(r'\[(?:\s*(?:[{\]]|\[\s*"|null)| *\n)')


class JsonRows:
    """The pair and the other columns in each record's JSON. `records` gives them all, to find the keys."""

    def __init__(self, records: Callable[[], Iterable[Line]], reading: Reading, file: InputFile) -> None:
        def batches() -> Iterator[ObjectBatch]:
            for batch in batches_of(records(), lambda record: len(record[0])):
                yield ObjectBatch(filter(None, (row_in(text) for text, _ in batch)))

        self.table = reading.settle(Table, lambda: find_typed_table(batches, reading.options, file))

    def chunks(self, records: Iterable[Line]) -> Iterator[Chunk]:
        """The rows of these records, each with what the file's reader found wrong with it."""
        table = self.table
        sides = {table.names[table.source], table.names[table.target]}
        needed = set() if table.translations or table.records == CHAT else sides
        for own in batches_of(records, lambda record: len(record[0])):
            rows = [row_in(text) for text, _ in own]
            batch = ObjectBatch(row or {} for row in rows)
            chunk = typed_chunk(batch, len(rows), table)
            for at, ((text, fault), row) in enumerate(zip(own, batch.rows, strict=True)):
                if rows[at] is None:
                    chunk.sources[at] = text if text.strip() else ""
                    fault = fault or (Fault.MALFORMED if text.strip() else None)
                    for cells in chunk.labels.values():
                        cells[at] = None
                elif not needed <= row.keys():  # an instruction stands in for a missing input
                    has_prompt = table.records and row.get("instruction") and table.names[table.target] in row
                    fault = fault or (None if has_prompt else Fault.MALFORMED)
                if fault:
                    chunk.faults[at] = fault
            yield replace(chunk, rest=[text for text, _ in own])


class JsonLinesReader(LineReader):
    """A pair in each line's object."""

    def __init__(self, text: TextFile, reading: Reading) -> None:
        self.text, self.reading = text, reading
        self.json = JsonRows(text.lines, reading, text.file)
        self.layout = self.json.table.layout("jsonl", f"JSON Lines in {text.form.encoding.upper()}")

    def rows(self) -> Iterator[Chunk]:
        return self.json.chunks(self.text.lines())


def json_format(text: TextFile) -> str | None:
    """The format: jsonl, json for one array, or None. Raises for other JSON, which would pass for CSV."""
    lines = [line for line in text.sample()[:200] if line.strip()]
    rows = [row_in(line) is not None for line in lines]
    start = "\n".join(lines[:20]).lstrip()
    named = text.file.suffix in _SUFFIXES
    untabbed = 2 * sum("\t" in line.strip() for line in lines) < len(lines)
    is_document = untabbed and (_DOCUMENT.match(start) or (named and start[0] in "[{"))
    if is_document and _ARRAY.match(start) and not rows[0]:
        return "json"
    if any(rows) and (2 * sum(rows) >= len(rows) or (named and (rows[0] or not is_document))):
        return "jsonl"
    if is_document or (named and untabbed and re.search(r'[\[{]\s*"', start)):
        raise NoCorpus(
            f"{text.name} is not JSON Lines, which has one whole object on each line, nor an array. Remove "
            "any comment before the first record, convert indented objects with: jq -c . or take an array "
            "out of one with: jq .KEY"
        )
    return None


def holds_objects(lines: Sequence[str]) -> bool:
    """Whether most of the first lines of a stream are JSON objects."""
    filled = [line for line in lines[:200] if line.strip()]
    return 2 * sum(line.lstrip()[0] == "{" and row_in(line) is not None for line in filled) > len(filled)


def row_in(text: str) -> dict[str, Any] | None:
    """The object in a record, or None if it holds no row. The values of an array are numbered from 1."""
    try:
        value = DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, list) and len(value) >= 2 and not {list, dict} & {*map(type, value)}:
        return {str(number): item for number, item in enumerate(value, 1)}
    return value if isinstance(value, dict) else None
