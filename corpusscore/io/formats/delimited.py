"""Text tables: TSV, CSV, and lines with `|||` or another mark between their sides."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict
from itertools import accumulate, count

import numpy as np

from corpusscore.io.chunk import UNNUMBERED, Chunk
from corpusscore.io.formats.dialect import Dialect, find_dialect, stated_separator
from corpusscore.io.lines import Lines, TextFile, changed_while_read
from corpusscore.io.options import MAX_COLUMNS
from corpusscore.io.reader import BATCH_ROWS, Keep, LineReader, batches_of
from corpusscore.io.reading import Reading
from corpusscore.io.table import Table, find_table
from corpusscore.reasons import Fault


class DelimitedReader(LineReader):
    """A text table, with a pair in each row. `inherited` names the columns of an earlier part."""

    def __init__(self, text: TextFile, reading: Reading, inherited: Sequence[str] = ()) -> None:
        self.text, self.reading, sample = text, reading, text.sample()
        self.dialect = Dialect(
            **reading.choose("dialect", lambda: asdict(find_dialect(text, sample, reading.options)))
        )
        records = list(self.dialect.records((line, None) for line in sample))
        rows, hints = [cells for cells, _, _ in records], int(bool(stated_separator(sample)))
        self.table = reading.settle(Table, lambda: find_table(rows, reading, text.file, inherited, hints))
        self.skipped_lines = sum(spanned for _, _, spanned in records[: self.table.skipped_rows])
        self._further_lines: dict[int, int] | None = None  # of the rows that span several, by index

        separator = self.dialect.separator.strip(" ")
        if separator == "\t":
            format, summary = (
                ("quoted tsv", "TSV with CSV's quoting") if self.dialect.quoted else ("tsv", "TSV")
            )
        elif separator in ",;|" or stated_separator(sample):
            format, summary = "csv", "CSV" if separator == "," else f'CSV separated by "{separator}"'
        else:
            format, summary = "bars", f"{separator} lines"
        self.layout = self.table.layout(format, f"{summary} in {text.form.encoding.upper()}")

    @property
    def shape(self) -> Hashable:
        return self.text.form, self.dialect, self.table.names, self.table.source, self.table.target

    def rows(self) -> Iterator[Chunk]:
        if not self.dialect.quoted:
            for lines in self._blocks():
                yield from split_rows(lines, self.dialect, self.table)
            return
        widths = range(self.table.min_width, len(self.table.names) + 1)
        records = self.dialect.records(
            (line for each in self._blocks() for line in each.with_faults()), widths
        )
        further: dict[int, int] = {}
        done = 0
        for batch in batches_of(records, lambda record: sum(map(len, record[0]))):
            further |= {at: spanned - 1 for at, (_, _, spanned) in enumerate(batch, done) if spanned > 1}
            faults = {at: fault for at, (_, fault, _) in enumerate(batch) if fault}
            yield _gather([cells for cells, _, _ in batch], faults, self.dialect, self.table)
            done += len(batch)
        self._further_lines = further

    def locate(self, index: int) -> str:
        return super().locate(index + sum(more for at, more in self._spanning().items() if at < index))

    def locations(self) -> Iterator[str]:
        further = self._spanning()
        return map(super().locate, accumulate((1 + further.get(at, 0) for at in count()), initial=0))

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
            yield lines[skip:] if skip else lines
            skip = max(skip - len(lines.texts), 0)


def split_rows(lines: Lines, dialect: Dialect, table: Table) -> Iterator[Chunk]:
    """The pairs of lines in which a quote is text."""
    separator, most = dialect.separator, min(len(table.names), MAX_COLUMNS - 1)
    for start in range(0, len(lines.texts), BATCH_ROWS):
        own = lines[start : start + BATCH_ROWS]
        if len(separator) == 1 and not dialect.padded:
            yield _gather([text.split(separator, most) for text in own.texts], own.faults, dialect, table)
        else:
            yield _gather(list(map(dialect.split, own.texts)), own.faults, dialect, table)


def _gather(rows: list[list[str]], faults: dict[int, Fault], dialect: Dialect, table: Table) -> Chunk:
    width = len(table.names)
    for at in [at for at, row in enumerate(rows) if len(row) != width]:
        row = rows[at]
        if not any(map(str.strip, row)):
            row = []
        elif not table.min_width <= len(row) < width:
            faults.setdefault(at, Fault.MALFORMED)
        # Cells too many stay in sight, in the last one.
        last = dialect.separator.join(row[width - 1 :])
        rows[at] = [*row[: width - 1], last, *[""] * (width - 1 - len(row))]
    meta: dict[str, list[str | None]] = {name: [row[at] for row in rows] for name, at in table.meta.items()}
    sources, targets = ([row[at] for row in rows] for at in (table.source, table.target))
    return Chunk(UNNUMBERED, sources, targets, faults, meta)
