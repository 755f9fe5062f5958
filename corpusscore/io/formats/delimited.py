"""TSV, CSV and `|||` lines: their separator and quoting, and their rows."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import Self

import numpy as np

from corpusscore.errors import InputError
from corpusscore.io.chunk import UNNUMBERED, Chunk
from corpusscore.io.columns import Table, find_table, usual_width
from corpusscore.io.files import InputFile
from corpusscore.io.formats.dialect import QUOTED_CELL, SPACED_BARS, Dialect, Line, Record
from corpusscore.io.formats.quoting import has_quoted_cells
from corpusscore.io.headers import find_header
from corpusscore.io.languages import language_suffix
from corpusscore.io.lines import Lines, TextFile, changed_while_read
from corpusscore.io.options import (
    MAX_RECORD_BYTES,
    InputOptions,
    Resolved,
)
from corpusscore.io.reader import BATCH_ROWS, Keep, LineReader
from corpusscore.reasons import Fault

_FORMATS = {"\t": ("tsv", "TSV"), ",": ("csv", "CSV"), "|||": ("bars", "||| lines")}

# Prose is full of commas, so they separate columns only if this share of the rows has the same number of
# them. Less will do in a file named .csv. Otherwise a few rows prove nothing.
_REGULAR = 0.9
_REGULAR_IN_CSV = 0.5
_ENOUGH_ROWS = 3
_JUDGED_LINES = 500


class DelimitedReader(LineReader):
    """A text table, with a pair in each row."""

    def __init__(self, text: TextFile, dialect: Dialect, table: Table, skipped_lines: int) -> None:
        self.text, self.dialect, self.table, self.skipped_lines = text, dialect, table, skipped_lines
        self._further_lines: dict[int, int] | None = None  # of the rows that span several, by index

        separator = self.dialect.separator.strip(" ")
        format, summary = _FORMATS.get(separator, ("csv", f'CSV separated by "{separator}"'))
        if format == "tsv" and self.dialect.quoted:
            format, summary = "quoted tsv", "TSV with CSV's quoting"
        self.layout = self.table.layout(format, f"{summary} in {text.form.encoding.upper()}", text.findings)

    @classmethod
    def detect(
        cls, text: TextFile, sample: Sequence[str], options: InputOptions, inherited: Sequence[str]
    ) -> Self:
        """The reader for the dialect and the header that the first lines show."""
        dialect = find_dialect(text, sample, options)
        if options.quoting:
            dialect = replace(dialect, quoted=options.quoting == "csv")
        records = list(dialect.records((line, None) for line in sample))
        hints = 1 if _stated_separator(sample) else 0
        table = find_table([cells for cells, _, _ in records], options, text.file, inherited, hints)
        return cls(text, dialect, table, sum(spanned for _, _, spanned in records[: table.first_row]))

    @classmethod
    def restore(cls, text: TextFile, resolved: Resolved) -> Self:
        return cls(text, Dialect(**resolved["dialect"]), Table.restore(resolved), resolved["skipped_lines"])

    def describe(self) -> Resolved:
        return {
            "reader": "delimited",
            **self.text.form.describe(),
            "dialect": asdict(self.dialect),
            "skipped_lines": self.skipped_lines,
            **self.table.describe(),
        }

    @property
    def shape(self) -> Hashable:
        columns = self.table.columns
        return self.text.form, self.dialect, self.table.names, columns.source, columns.target

    def rows(self) -> Iterator[Chunk]:
        if self.dialect.quoted:
            yield from self._quoted_rows()
            return
        for lines in self._blocks():
            yield from split_rows(lines, self.dialect, self.table)

    def locate(self, index: int) -> str:
        return super().locate(index + sum(more for at, more in self._spanning().items() if at < index))

    def kept_lines(self, keep: Keep) -> Keep:
        further = self._spanning()
        if max(further, default=-1) >= len(keep):
            raise changed_while_read(self.text.name)
        rows = np.repeat(np.fromiter(further, np.int64), np.fromiter(further.values(), np.int64))
        return np.insert(keep, rows, keep[rows])

    def _spanning(self) -> dict[int, int]:
        if self.dialect.quoted and self._further_lines is None:
            self.count()
        return self._further_lines or {}

    def _blocks(self) -> Iterator[Lines]:
        skip = self.skipped_lines
        for lines in self.text.blocks():
            yield lines.after(skip) if skip else lines
            skip = max(skip - len(lines.texts), 0)

    def _quoted_rows(self) -> Iterator[Chunk]:
        widths = range(self.table.min_width, len(self.table.names) + 1)
        records = self.dialect.records(_each_line(self._blocks()), widths)
        further: dict[int, int] = {}
        done = 0
        while batch := _next_batch(records):
            further.update(
                {done + at: spanned - 1 for at, (_, _, spanned) in enumerate(batch) if spanned > 1}
            )
            faults = {at: fault for at, (_, fault, _) in enumerate(batch) if fault}
            yield _gather([cells for cells, _, _ in batch], faults, self.dialect, self.table)
            done += len(batch)
        self._further_lines = further


def split_rows(lines: Lines, dialect: Dialect, table: Table) -> Iterator[Chunk]:
    """The pairs of lines in which a quote is text."""
    separator, width = dialect.separator, len(table.names)
    for start in range(0, len(lines.texts), BATCH_ROWS):
        texts = lines.texts[start : start + BATCH_ROWS]
        faults = {at - start: fault for at, fault in lines.faults.items() if 0 <= at - start < BATCH_ROWS}
        if len(separator) == 1:
            yield _gather([text.split(separator, width) for text in texts], faults, dialect, table)
        else:
            yield _gather(list(map(dialect.split, texts)), faults, dialect, table)


def find_dialect(text: TextFile, sample: Sequence[str], options: InputOptions) -> Dialect:
    file, lines = text.file, [line for line in sample if line.strip(" ")]
    if not lines:
        return Dialect("\t", quoted=False)
    if stated := _stated_separator(sample):
        return Dialect(stated, quoted=True)
    tabs, bars = (sum(mark in line for line in lines) for mark in ("\t", "|||"))
    is_csv = file.suffix == ".csv"
    mostly = 2 * max(tabs, bars) >= len(lines)
    if not mostly or (is_csv and "\t" not in lines[0] and "|||" not in lines[0]):
        named_tsv = file.suffix == ".tsv" and tabs > 0
        if dialect := _punctuated(sample[:_JUDGED_LINES], options, file, need_header=mostly or named_tsv):
            return dialect
    if bars > tabs:
        spaced = sum(" ||| " in f" {line} " for line in lines)
        return Dialect(SPACED_BARS if 2 * spaced >= bars else "|||", quoted=False)
    if tabs:
        return Dialect("\t", not options.quoting and has_quoted_cells(text, sample, options))
    raise InputError(
        f"{file.name} does not hold two sides: no tab, |||, comma, semicolon or bar splits its lines into "
        "columns. If it is one side of a corpus, give the other as a second file."
        + ("" if is_csv else " If it is CSV, name it .csv or give it a header.")
    )


def _gather(rows: list[list[str]], faults: dict[int, Fault], dialect: Dialect, table: Table) -> Chunk:
    width = len(table.names)
    for at in [at for at, row in enumerate(rows) if len(row) != width]:
        row = rows[at]
        if not any(map(str.strip, row)):
            row = []
        elif not table.min_width <= len(row) < width:
            faults.setdefault(at, Fault.MALFORMED)
        # Cells too many stay in sight, in the last one.
        rows[at] = [
            *row[: width - 1],
            dialect.separator.join(row[width - 1 :]),
            *[""] * (width - 1 - len(row)),
        ]
    columns = table.columns
    meta: dict[str, list[str | None]] = {name: [row[at] for row in rows] for name, at in columns.meta.items()}
    return Chunk(
        UNNUMBERED, [row[columns.source] for row in rows], [row[columns.target] for row in rows], faults, meta
    )


def _each_line(blocks: Iterable[Lines]) -> Iterator[Line]:
    for lines in blocks:
        yield from lines.with_faults()


def _next_batch(records: Iterator[Record]) -> list[Record]:
    batch, size = [], 0
    for record in islice(records, BATCH_ROWS):
        batch.append(record)
        size += sum(map(len, record[0]))
        if size > MAX_RECORD_BYTES:
            break
    return batch


def _stated_separator(sample: Sequence[str]) -> str | None:
    """The separator that a first line such as sep=; states, as Excel allows."""
    stated = re.fullmatch(r'"?sep=([^"\w])"?', sample[0]) if sample else None
    return stated[1] if stated else None


def _punctuated(
    lines: Sequence[str], options: InputOptions, file: InputFile, need_header: bool
) -> Dialect | None:
    """The comma, semicolon or bar that gives a header, or else the most regular rows."""
    is_csv = file.suffix == ".csv"
    ranked = []
    for separator in ";|,":
        rows = Dialect(separator, quoted=options.quoting != "none").rows(lines)
        header = find_header(rows, options, file.first_name).row
        headed = header is not None and len(rows[header]) >= 2
        body = [row for row in rows[header or 0 :] if any(map(str.strip, row))]
        width = usual_width(body)
        regular = sum(len(row) == width for row in body) / max(len(body), 1)
        later_cells = [cell for row in body for cell in row[1:] if cell]
        # In prose a space follows.
        tight = 2 * sum(not cell.startswith(" ") for cell in later_cells) >= len(later_cells)
        if is_csv:
            plausible = regular >= (_REGULAR_IN_CSV if tight else _REGULAR)
        else:
            one_side = language_suffix(file.first_name) is not None
            enough = len(body) >= _ENOUGH_ROWS or separator == "|"
            plausible = regular >= _REGULAR and enough and (tight or separator == "|") and not one_side
        if headed or (plausible and not need_header):
            ranked.append(((headed, tight, regular), separator))
    if not ranked:
        return None
    separator = max(ranked, key=lambda entry: entry[0])[1]
    return Dialect(separator, quoted=True, padded=_is_padded(separator, lines))


def _is_padded(separator: str, lines: Sequence[str]) -> bool:
    """Whether a space follows every separator that starts a cell without quotes."""
    unquoted = QUOTED_CELL.sub("", "\n".join(lines))
    mark = re.escape(separator)
    return f"{separator} " in unquoted and not re.search(rf"{mark}[^\s{mark}]", unquoted)
