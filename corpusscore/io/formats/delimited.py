"""Text tables: TSV, CSV, and lines with `|||` or another mark between their sides."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict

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
        # For each line that goes on with a row, that row's index. It is known after one pass.
        self._continued: list[int] | None = None if self.dialect.quoted else []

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
        continued, done = [], 0
        for batch in batches_of(records, lambda record: sum(map(len, record[0]))):
            rows, faults, spans = zip(*batch, strict=True)
            continued += [at for at, lines in enumerate(spans, done) if lines > 1 for _ in range(lines - 1)]
            found = {at: fault for at, fault in enumerate(faults) if fault}
            yield _gather(list(rows), found, self.dialect, self.table)
            done += len(batch)
        self._continued = continued

    def locate(self, index: int) -> str:
        return super().locate(index + bisect_left(self._continued_rows(), index))

    def kept_lines(self, keep: Keep) -> Keep:
        rows = np.array(self._continued_rows(), np.int64)
        if rows.max(initial=-1) >= len(keep):
            raise changed_while_read(self.text.name)
        return np.insert(keep, rows, keep[rows])

    def _continued_rows(self) -> list[int]:
        if self._continued is None:
            self.count()
        return self._continued or []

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
