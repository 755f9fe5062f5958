"""All the text of a test set's files, whatever their shape, and of the JSON or XML within a record."""

import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any

from corpusscore.errors import InputError
from corpusscore.io.files import InputFile, opened_zip
from corpusscore.io.formats.dialect import Dialect, find_dialect
from corpusscore.io.formats.downloads import is_training_name, may_be_hidden_data, sorted_out
from corpusscore.io.formats.inline_codes import read_sides
from corpusscore.io.formats.jsonl import DECODER
from corpusscore.io.formats.po import PoReader
from corpusscore.io.formats.recognition import container_of, format_of
from corpusscore.io.formats.wmt_segments import segments_in
from corpusscore.io.formats.xml_units import parse_unit, salvaged_text, xml_pieces
from corpusscore.io.headers import find_header
from corpusscore.io.inputs import find_inputs
from corpusscore.io.lines import TextFile, open_text
from corpusscore.io.options import INLINE_CODES, InputOptions
from corpusscore.io.reading import Reading
from corpusscore.io.records.shapes import holds_turns
from corpusscore.progress import say
from corpusscore.text.display import shortened

Record = Sequence[str]  # the texts of one line, row, unit or JSON value

_INLINE = "[abiuw]|em|strong|span|bpt|ept|ph|hi|it|ut|sub"
_BLOCK_TAG = re.compile(rf"\s*<(?:!\[CDATA\[|(?!/?(?:{_INLINE})\b)[^<>]*>)\s*|\]\]>")
_JSON = re.compile(r'\s*[\[{][\s\[{]*"')
_SPACE = re.compile(r"\s*")


def files_at(path: Path, spool: Path) -> list[InputFile]:
    """The file at `path`, or those of a folder that are neither paperwork nor training data by name."""
    found = find_inputs([path], spool)
    if not path.is_dir():
        return [each.file for each in found.files]
    files = {each.part or "": [each.file] for each in found.files}
    files |= {name: files_at(path / name, spool) for name in found.skipped if may_be_hidden_data(name)}
    return [
        file for name in _test_names([*{*files, *found.skipped}], str(path), files) for file in files[name]
    ]


def records_of(file: InputFile, encoding: str | None) -> Iterator[Record]:
    """Every record of a file, which needs no source and target."""
    format = container_of(file)
    if format == "zip":
        with opened_zip(file) as archive:
            names = [each.filename for each in archive.infolist() if not each.is_dir()]
        for name in _test_names(names, file.name, {*names}):
            yield from records_of(file.inside(name), encoding)
    elif format == "xlsx":
        from corpusscore.io.formats.xlsx import every_row

        yield from every_row(file)
    elif format == "parquet":
        from corpusscore.io.formats.parquet import every_row as every_parquet_row

        yield from map(strings_in, every_parquet_row(file))
    else:
        yield from _text_records(open_text(file, Reading(InputOptions(encoding=encoding))))


def _text_records(text: TextFile) -> Iterator[Record]:
    try:
        format = format_of(text)
    except InputError:
        if not _JSON.match(text.start()):
            raise
        format = "json"
    if format == "wmt":
        return ([segment.text] for segment in segments_in(text))
    if format == "po":
        chunks = PoReader(text, Reading(InputOptions())).rows()
        return (pair for chunk in chunks for pair in zip(chunk.sources, chunk.targets, strict=True))
    if format in ("tmx", "xliff"):
        return _units(text)
    if format == "xml":
        return ([each] for each in texts_in_xml(text.whole()))
    return _json_records(text.whole()) if format in ("json", "jsonl") else map(strings_in, _rows(text))


def strings_in(value: Any) -> list[str]:
    """Every string in a value, or in the JSON that its strings hold, but for the keys that are names."""
    values, strings = [value], []
    for each in values:
        if isinstance(each, str):
            if each[:1] in "[{" and _JSON.match(each):
                with suppress(ValueError, RecursionError):
                    values.append(DECODER.decode(each))
                    continue
            strings.append(each)
        elif isinstance(each, dict):
            values += chain(filterfalse(str.isidentifier, each), each.values())
        elif isinstance(each, list | tuple):
            values += each
        elif isinstance(each, bytes):
            values.append(each.decode(errors="replace"))
    return strings


def texts_in_xml(xml: str) -> list[str]:
    """The text of each element, with its inline tags and its character references."""
    return list(filter(None, _BLOCK_TAG.split(xml)))


def _test_names(names: Sequence[str], where: str, readable: Container[str]) -> list[str]:
    data, unread = sorted_out(names)
    data = [name for name in (*data, *filter(may_be_hidden_data, unread)) if name in readable]
    tests = dict.fromkeys([name for name in data if not is_training_name(name)] or data)
    if skipped := [name for name in dict.fromkeys((*data, *unread)) if name not in tests]:
        say(f"Not read in {where}, being no test set by name: {shortened(', '.join(skipped), 200)}.")
    return list(tests)


def _units(text: TextFile) -> Iterator[Record]:
    """Each unit's segments, with and without their inline codes: the corpus may have them either way."""
    ways = [InputOptions(inline_codes=codes) for codes in INLINE_CODES]
    for unit in (each for each in xml_pieces(text, "tu|trans-unit|unit") if not isinstance(each, str)):
        if (tree := parse_unit(unit, text.name)[0]) is None:
            yield [salvaged_text(unit)]
        else:
            sides = [each for each in tree.iter() if each.tag in ("seg", "source", "target")]
            sides += [each for each in tree.iter("mrk") if each.get("mtype") == "seg"]
            yield [each for options in ways for each in read_sides(tree, sides, options)[0]]


def _json_records(text: str) -> Iterator[Record]:
    """The values of JSON or JSON Lines. A line that is broken counts by what lies between its quotes."""
    values: list[Any] = []
    at = 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, at = DECODER.raw_decode(text, at)
        except (ValueError, RecursionError):
            end = text.find("\n", at) + 1 or len(text)
            value, at = re.split(r'(?<!\\)"', text[at:end]), end
        values.append(value)
    if len(values) == 1:  # a document, whose records are in its lists
        inner = (
            [*filterfalse(str.isidentifier, values[0]), *values[0].values()]
            if isinstance(values[0], dict)
            else values
        )
        if not any(holds_turns([each]) for each in inner):
            values = [item for each in inner for item in (each if isinstance(each, list) else [each])]
    return map(strings_in, values)


def _rows(text: TextFile) -> list[list[str]]:
    """The cells of a table under its header, or else the lines."""
    lines, options = (line for line, _ in text.lines()), InputOptions()
    try:
        rows = find_dialect(text, text.sample(), options).rows(lines)
    except InputError:
        return Dialect("\t", quoted=text.file.suffix == ".csv").rows(lines)
    header, is_header = find_header(rows, options, text.file.first_name)
    return rows[header + 1 :] if header is not None and is_header else rows
