"""Parquet, with the sides in flat columns or in a `translation` struct or map."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusscore.errors import InputError
from corpusscore.io.chunk import UNNUMBERED, Chunk
from corpusscore.io.columns import Columns, choose_columns
from corpusscore.io.files import InputFile
from corpusscore.io.formats.parquet_size import check_expansion, rows_in_batch
from corpusscore.io.formats.translations import Translations, find_translations, restore_translations
from corpusscore.io.headers import TRANSLATION, language_of, side_of
from corpusscore.io.lines import SURROGATE, changed_while_read
from corpusscore.io.options import MAX_COLUMNS, MIB, InputOptions, Resolved
from corpusscore.io.reader import Keep, Reader, as_cell
from corpusscore.io.records.shapes import CHAT, PROBLEM, SYSTEM, exchange_in, holds_turns
from corpusscore.reasons import Fault
from corpusscore.run_files import SOURCE_LANG, TARGET_LANG

_SAMPLE_ROWS = 1_000
_ROW_GROUP_BYTES = 32 * MIB


class ParquetFile:
    """A Parquet file as tables of bounded size. If `limited`, one that expands past the limit is refused."""

    def __init__(self, file: InputFile, *, limited: bool) -> None:
        self.file, self._limited = file, limited
        with self._opened() as parquet:
            self.schema, self._count = parquet.schema_arrow, parquet.metadata.num_rows
            self.batch_rows = rows_in_batch(file, parquet, limited=limited)

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        with self._opened() as parquet:
            size = 0
            for batch in parquet.iter_batches(self.batch_rows, columns=columns, use_threads=False):
                size += batch.nbytes
                if self._limited:
                    check_expansion(self.file, size)
                yield pa.Table.from_batches([batch])

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(
                self.file.path, buffer_size=MIB, pre_buffer=False, page_checksum_verification=True
            ) as parquet:
                yield parquet
        except (pa.ArrowException, OSError, UnicodeError) as error:
            message = f"{self.file.name} is cut short or damaged: it cannot be read as Parquet ({error})."
            raise InputError(message) from None


class ParquetReader(ParquetFile, Reader):
    """A Parquet file, read and copied in batches."""

    def __init__(self, file: InputFile, options: InputOptions, resolved: Resolved | None = None) -> None:
        super().__init__(file, limited=not (resolved or file.from_memory))  # those are known to be harmless
        self._map_keys: Mapping[str, list[str]] = (
            resolved.get("map_keys", {}) if resolved else self._find_keys()
        )
        names = self._flattened(self.schema.empty_table()).column_names
        self._varying = (
            restore_translations(resolved) if resolved else find_translations(names, self._filled(), options)
        )
        if self._varying:
            self.columns = self._varying.columns(names)
        else:
            self.columns = Columns.restore(resolved) if resolved else self._choose_columns(options)
        directions = self._varying.directions if self._varying else ()
        self.layout = replace(self.columns.layout("parquet", "Parquet"), directions=directions)

    def describe(self) -> Resolved:
        maps = {"map_keys": self._map_keys} if self._map_keys else {}
        varying = self._varying.describe() if self._varying else {}
        return {"reader": "parquet", **self.columns.describe(), **maps, **varying}

    def _find_keys(self) -> dict[str, list[str]]:
        """The keys of each map whose first rows name languages or sides."""
        maps = [field.name for field in self.schema if _is_map_of_text(field.type)]
        counts: dict[str, Counter[str]] = {name: Counter() for name in maps}
        for table in self.tables(maps) if maps else ():
            for name, keys in counts.items():
                keys.update(key for entries in table[name].to_pylist() for key, _ in entries or ())
            counts = {name: keys for name, keys in counts.items() if _holds_sides(name, keys)}
            if not counts:
                break
        return {name: _commonest(keys) for name, keys in counts.items() if keys}

    def _flattened(self, table: pa.Table) -> pa.Table:
        for name, keys in self._map_keys.items():
            maps = table[name].combine_chunks()
            fields = [pc.map_lookup(maps, pa.scalar(key, maps.type.key_type), "first") for key in keys]
            table = table.set_column(
                table.column_names.index(name), name, pa.StructArray.from_arrays(fields, keys)
            )
        return _flattened(table)

    def _choose_columns(self, options: InputOptions) -> Columns:
        first = self._flattened(next(self.tables(), self.schema.empty_table()).slice(0, _SAMPLE_ROWS))
        samples = [
            [] if pa.types.is_nested(kind) else self._column(first, at)[0]
            for at, kind in enumerate(first.schema.types)
        ]
        listed = (at for at, kind in enumerate(first.schema.types) if pa.types.is_nested(kind))
        chats = [at for at in listed if holds_turns(self._values(first, at))]
        chats += [at for at, cells in enumerate(samples) if holds_turns(cells)]
        return choose_columns(first.column_names, samples, options, self.file, chats)

    def rows(self) -> Iterator[Chunk]:
        for table in map(self._flattened, self.tables()):
            meta = {name: self._column(table, at)[0] for name, at in self.columns.meta.items()}
            if self._varying:
                yield replace(self._varying_sides(table, self._varying), meta=meta)
                continue
            if self.columns.records == CHAT:
                yield replace(self._exchanges(table), meta=meta)
                continue
            faults: dict[int, Fault] = {}
            sides = []
            for at in (self.columns.source, self.columns.target):
                cells, column_faults = self._column(table, at)
                sides.append([cell or "" for cell in cells])
                faults.update(column_faults)
            yield Chunk(UNNUMBERED, sides[0], sides[1], faults, meta)

    def _exchanges(self, table: pa.Table) -> Chunk:
        sides = [self._values(table, at) for at in dict.fromkeys((self.columns.source, self.columns.target))]
        systems, prompts, replies, problems = map(list, zip(*map(exchange_in, *sides), strict=True))
        faults = {}
        for texts in (systems, prompts, replies):  # turns that are stored as JSON may hold half a character
            for at in [at for at, text in enumerate(texts) if SURROGATE.search(text)]:
                texts[at], faults[at] = SURROGATE.sub("\ufffd", texts[at]), Fault.UNDECODABLE
        labels = {SYSTEM: systems, PROBLEM: problems}
        rest = [as_cell(values) or "" for values in zip(*sides, strict=True)]
        return Chunk(UNNUMBERED, prompts, replies, faults, labels=labels, rest=rest)

    def _values(self, table: pa.Table, at: int) -> list[Any]:
        try:
            return list(table.column(at).to_pylist())
        except (pa.ArrowException, ValueError, OverflowError, KeyError):  # `_column` names the cause
            return self._column(table, at)[0]

    def _varying_sides(self, table: pa.Table, varying: Translations) -> Chunk:
        texts, faults = self._translations(table)
        rows = [varying.sides({key: text for key, text in row.items() if key in varying}) for row in texts]
        sources, targets = ([row[side] or "" for row in rows] for side in (0, 1))
        labels = {SOURCE_LANG: [row[2] for row in rows], TARGET_LANG: [row[3] for row in rows]}
        return Chunk(UNNUMBERED, sources, targets, faults, labels=labels)

    def _filled(self) -> Iterator[Sequence[str]]:
        for table in map(self._flattened, self.tables()):
            yield from map(list, self._translations(table)[0])

    def _translations(self, table: pa.Table) -> tuple[list[dict[str, str]], dict[int, Fault]]:
        """Each row's texts in the `translation` object by key, and the rows' faults."""
        texts: list[dict[str, str]] = [{} for _ in range(len(table))]
        faults: dict[int, Fault] = {}
        for at, name in enumerate(table.column_names):
            if name.startswith(TRANSLATION) and table.column(at).null_count < len(table):
                cells, column_faults = self._column(table, at)
                faults |= column_faults
                for row, cell in compress(zip(texts, cells, strict=True), cells):
                    row[name] = cell or ""
        return texts, faults

    def locate(self, index: int) -> str:
        return f"{self.file.name}, row {index + 1}"

    def count(self) -> int:
        return int(self._count)

    def can_copy(self) -> bool:
        return True

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        copy_parquet([self], [keep], sink)

    def kept_tables(self, keep: Keep) -> Iterator[pa.Table]:
        if len(keep) != self._count:
            raise changed_while_read(self.file.name)
        done = 0
        for table in self.tables():
            yield _kept_rows(table, keep[done : done + len(table)])
            done += len(table)

    def _column(self, table: pa.Table, at: int) -> tuple[list[str | None], dict[int, Fault]]:
        try:
            return _cells(table.column(at))
        except (pa.ArrowException, KeyError) as error:  # pytz raises KeyError for an unknown zone
            raise InputError(
                f"Column {table.column_names[at]!r} of {self.file.name} holds a value that cannot be read as "
                f"text ({error}). Save the file without that column."
            ) from None


def every_row(file: InputFile) -> Iterator[tuple[Any, ...]]:
    """The values in each row of a file, which need not have two sides."""
    for table in ParquetFile(file, limited=True).tables():
        yield from zip(*(_cells(column)[0] for column in _flattened(table).columns), strict=True)


def copy_parquet(readers: Sequence[ParquetReader], keeps: Sequence[Keep], sink: IO[bytes]) -> None:
    """Write the kept rows of files that have one schema."""
    tables = (
        table for reader, keep in zip(readers, keeps, strict=True) for table in reader.kept_tables(keep)
    )
    write_tables(tables, readers[0].schema, sink)


def write_tables(tables: Iterator[pa.Table], schema: pa.Schema, sink: IO[bytes]) -> None:
    """Write tables as one Parquet file, gathered into row groups of a useful size."""
    with pq.ParquetWriter(sink, schema, compression="zstd") as writer:
        held: list[pa.Table] = []
        size = 0
        for table in tables:
            held.append(table)
            size += table.nbytes
            if size > _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(held))
                held, size = [], 0
        if held:
            writer.write_table(pa.concat_tables(held))


def _kept_rows(table: pa.Table, keep: Keep) -> pa.Table:
    try:
        return table.filter(pa.array(keep))
    except pa.ArrowNotImplementedError:  # string views cannot be filtered, but any type can be sliced
        runs = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2).tolist()
        return pa.concat_tables([table[:0], *(table[start:stop] for start, stop in runs)]).combine_chunks()


def _is_map_of_text(kind: pa.DataType) -> bool:
    texts = (pa.string(), pa.large_string())
    return bool(pa.types.is_map(kind) and kind.key_type in texts and kind.item_type in texts)


def _holds_sides(name: str, keys: Counter[str]) -> bool:
    sides = sum(language_of(key) is not None or side_of(key) is not None for key in keys)
    return f"{name}." == TRANSLATION or 2 <= sides == len(keys)


def _commonest(keys: Counter[str]) -> list[str]:
    """The commonest keys, in the order in which they first occur, which may give the direction."""
    commonest = dict(keys.most_common(MAX_COLUMNS))
    return [key for key in keys if key in commonest]


def _flattened(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(column.type) for column in table.columns):
        table = table.flatten()
    return table


def _cells(column: pa.ChunkedArray) -> tuple[list[str | None], dict[int, Fault]]:
    """A column as text, and the faults that it would have as a side."""
    try:
        values: list[Any] = column.to_pylist()
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            return values, {}
    except UnicodeError:  # Parquet's writers do not all check their strings
        values = column.cast(pa.large_binary()).to_pylist()
    except (ValueError, OverflowError):  # a time that Python cannot hold
        values = column.cast(pa.string()).to_pylist()
    faults = {}
    cells = list(map(as_cell, values))
    for at, (value, cell) in enumerate(zip(values, cells, strict=True)):
        if isinstance(value, list | dict | bool):
            faults[at] = Fault.MALFORMED
        elif isinstance(value, bytes) and cell and cell.encode() != value:
            faults[at] = Fault.UNDECODABLE
    return cells, faults
