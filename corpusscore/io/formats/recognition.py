"""Tell a file's format from its content, and open the reader for it."""

import re
from collections.abc import Sequence
from contextlib import suppress

from corpusscore.errors import UsageError
from corpusscore.io.files import InputFile, NoCorpus, opened_zip
from corpusscore.io.formats import po
from corpusscore.io.formats.aligned import AlignedReader, UnequalLines
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.json_array import JsonArrayReader
from corpusscore.io.formats.jsonl import JsonLinesReader, json_format
from corpusscore.io.formats.tmx import TmxReader
from corpusscore.io.formats.wmt import WmtReader
from corpusscore.io.formats.xliff import XliffReader
from corpusscore.io.formats.xml_units import root_of
from corpusscore.io.lines import TextFile, open_text
from corpusscore.io.reader import Reader
from corpusscore.io.reading import Reading

_PARQUET = re.compile(rb"PAR1[\x00-\x08\x15-\x1f]")
_OTHER_XML = re.compile(r"\s*(<\?xml\s[^\t]*?\?>[ \r]*(\n|<[^\t]*$)|<!DOCTYPE html[^\t\n]*\n)", re.IGNORECASE)


def container_of(file: InputFile) -> str | None:
    """The format of a file that is no text: zip, xlsx or parquet."""
    if (magic := file.magic()).startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with opened_zip(file) as archive:
            return "xlsx" if "xl/workbook.xml" in archive.namelist() else "zip"
    return "parquet" if _PARQUET.match(magic) else None


def format_of(text: TextFile) -> str:
    """One of tmx, xliff, wmt, xml (any other), po, json, jsonl and delimited."""
    if root := root_of(start := text.start()):
        return root
    if _OTHER_XML.match(start[:1000]):
        return "xml"
    if po.START.match(start):
        return "po"
    return (re.search(r"[\[{]", start) and json_format(text)) or "delimited"


def open_file(file: InputFile, reading: Reading, inherited: Sequence[str] = ()) -> Reader:
    """The reader of one file that holds both sides. `inherited` names the columns of an earlier part."""
    reader: Reader
    if (container := container_of(file)) == "xlsx":
        from corpusscore.io.formats.xlsx import open_workbook

        reader = open_workbook(file, reading)
    elif container == "parquet":
        from corpusscore.io.formats.parquet import ParquetReader

        reader = ParquetReader(file, reading)
    else:
        text = open_text(file, reading)
        if (format := reading.choose("reader", lambda: format_of(text))) == "delimited":
            reader = DelimitedReader(text, reading, inherited)
        elif format in ("json", "jsonl"):
            reader = (JsonArrayReader if format == "json" else JsonLinesReader)(text, reading)
        elif format == "xml":
            raise NoCorpus(f"{file.name} is XML or HTML, but neither TMX nor XLIFF, nor a test set of WMT.")
        else:
            _refuse_columns(
                reading, f"{file.name} has no columns. Choose with --source-lang and --target-lang."
            )
            kind = {"tmx": TmxReader, "xliff": XliffReader, "po": po.PoReader}.get(format)
            return kind(text, reading) if kind else WmtReader([text], reading)  # type: ignore[abstract]
    reader.read_language_columns(file.name)
    reader.read_prompts(file.name)
    return reader


def open_sides(source: InputFile, target: InputFile, reading: Reading) -> Reader:
    """The reader of a file for each side."""
    _refuse_columns(reading, "--source-column and --target-column are for one table, not for two files.")
    texts = open_text(source, reading.within("source")), open_text(target, reading.within("target"))
    if "wmt" in (root_of(text.start()) for text in texts):
        return WmtReader(texts, reading)
    reader = AlignedReader(*texts, reading)
    with suppress(UnequalLines):  # whatever reads the pairs explains that
        reader.read_prompts(source.name)
    return reader


def _refuse_columns(reading: Reading, message: str) -> None:
    if reading.options.source_column is not None or reading.options.target_column is not None:
        raise UsageError(message)
