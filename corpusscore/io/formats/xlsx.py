"""Excel workbooks, for reading only. Each sheet that holds pairs is a part."""

import datetime
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import IO, Any

import openpyxl
from openpyxl.utils.escape import unescape

from corpusscore.errors import CorpusScoreError, InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.files import InputFile, NoCorpus, opened_zip
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.lines import SAMPLE_LINES
from corpusscore.io.options import MAX_COLUMNS, MIB
from corpusscore.io.reader import Reader, Row, batched
from corpusscore.io.reading import Reading
from corpusscore.io.table import Table, find_table

_PROLOG_BYTES = 4_096
_LAST_ROW = 1_048_576  # Excel's own limit
_USUAL = {
    b"spreadsheetml/main": b"http://schemas.openxmlformats.org/spreadsheetml/2006/main",
    b"officeDocument/relationships": b"http://schemas.openxmlformats.org/officeDocument/2006/relationships",
}
_STRICT = re.compile(rb"""((?:xmlns[:\w]*|Type)=["'])http://purl\.oclc\.org/ooxml/(%b)""" % b"|".join(_USUAL))


def open_workbook(file: InputFile, reading: Reading) -> Reader:
    """The reader of a workbook's one sheet of pairs, or of its several."""
    if reading.is_stored:
        stored = reading.choices.get("parts") or {reading.choices["title"]: reading.choices}
        sheets = [SheetReader(file, title, Reading(reading.options, own)) for title, own in stored.items()]
    else:
        sheets = _find_sheets(file, reading)
    if len(sheets) > 1:
        return PartsReader({sheet.title: sheet for sheet in sheets}, "sheet", reading)
    sheets[0].reading.findings += reading.findings
    return sheets[0]


def _find_sheets(file: InputFile, reading: Reading) -> list["SheetReader"]:
    sheets, errors = [], []
    with _opened(file) as workbook:
        filled = [sheet for sheet in workbook.worksheets if any(_cells(sheet))]
        for sheet in (each for each in filled if each.sheet_state == "visible"):
            try:
                sheets.append(SheetReader(file, sheet.title, Reading(reading.options), _cells(sheet)))
            except InputError as error:
                errors.append(error)
    if not sheets:
        raise errors[0] if errors else NoCorpus(f"{file.name} holds no pairs: its visible sheets are empty.")
    # Beside a sheet with a header, one without is more likely notes than pairs.
    sheets = [sheet for sheet in sheets if sheet.table.header_row] or sheets
    for title in (each.title for each in filled if all(each.title != sheet.title for sheet in sheets)):
        cause = "it is hidden, or no table of pairs"
        reading.note("skipped", f'The sheet "{title}" of {file.name} was not read: {cause}.')
    return sheets


def every_row(file: InputFile) -> Iterator[list[str]]:
    """The rows of all the sheets, which need not hold pairs."""
    with _opened(file) as workbook:
        for sheet in workbook.worksheets:
            yield from _cells(sheet)


class SheetReader(Reader):
    """One sheet, with a pair in each row. A new reading needs its `cells`."""

    def __init__(
        self, file: InputFile, title: str, reading: Reading, cells: Iterable[list[str]] = ()
    ) -> None:
        self.file, self.reading, self.title = file, reading, reading.choose("title", lambda: title)
        self._place = f'{file.name}, sheet "{title}",'

        def guess() -> Table:
            sample = list(islice(cells, SAMPLE_LINES))
            if (width := max(map(len, sample))) < 2:
                raise NoCorpus(f"{self._place} does not hold two sides: it has only one column.")
            rows = [row + [""] * (width - len(row)) for row in sample]
            table = find_table(rows, reading, replace(file, name=self._place))
            width = max(map(len, cells), default=0)  # a column of remarks may start further down
            return replace(table, names=table.names + ("",) * (width - len(table.names)))

        self.table = reading.settle(Table, guess)
        self.layout = self.table.layout("xlsx", f'the sheet "{title}"')

    def rows(self) -> Iterator[Chunk]:
        table = self.table

        def pair(cells: list[str]) -> Row:
            cells += [""] * (len(table.names) - len(cells))
            return Row(
                cells[table.source], cells[table.target], None, [cells[at] for at in table.meta.values()]
            )

        with _opened(self.file) as workbook:
            body = islice(_cells(workbook[self.title]), table.skipped_rows, None)
            yield from batched(map(pair, body), self.layout.meta_names)

    def locate(self, index: int) -> str:
        return f"{self._place} row {self.table.skipped_rows + index + 1}"


def _cells(sheet: Any) -> Iterator[list[str]]:
    """The rows down to the last with a value. Formatting alone makes further rows in the file."""
    sheet.reset_dimensions()  # some writers state too few rows, and the rest would be lost
    blank = 0
    for values in islice(sheet.iter_rows(values_only=True), _LAST_ROW):
        row = [_text(value) for value in values[:MAX_COLUMNS]]
        while row and not row[-1]:
            row.pop()
        if row:
            yield from ([] for _ in range(blank))
            yield row
        blank = 0 if row else blank + 1


def _text(value: Any) -> str:
    if isinstance(value, str):
        if "_x" in value:  # an emoji may be escaped as its two surrogates
            return str(unescape(value)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return "" if value is None else str(value).removesuffix(".0")


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    try:
        # As a stream, since openpyxl refuses a path by its suffix.
        with _transitional(file) as stream:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about styles and extensions, which do not touch the text
                workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            yield workbook
    except CorpusScoreError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise InputError(f"{file.name} is damaged: it cannot be read as xlsx ({error}).") from None


def _transitional(file: InputFile) -> IO[bytes]:
    """The workbook, or for Strict Open XML a copy in the usual namespaces, which alone openpyxl knows."""
    with opened_zip(file) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".xml")):
            with archive.open(name) as part:
                if b"<!DOCTYPE" in part.read(_PROLOG_BYTES).replace(b"\0", b""):
                    raise InputError(f"{file.name} declares a DTD in {name}, as no spreadsheet program does.")
        with archive.open("xl/workbook.xml") as part:
            if not _STRICT.search(part.read(MIB)):
                return file.path.open("rb")
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        with zipfile.ZipFile(copy, "w") as rewritten:
            for name in archive.namelist():
                with archive.open(name) as part, rewritten.open(name, "w", force_zip64=True) as sink:
                    sink.write(_STRICT.sub(lambda found: found[1] + _USUAL[found[2]], part.read(MIB)))
                    shutil.copyfileobj(part, sink)
    return copy
