"""Parquet, with the sides in flat columns or within structs, maps or JSON."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.files import InputFile
from corpusscore.io.formats.parquet_size import check_expansion, rows_in_batch
from corpusscore.io.formats.typed_rows import ObjectBatch, as_cells, find_typed_table, typed_chunk
from corpusscore.io.lines import changed_while_read
from corpusscore.io.options import MIB
from corpusscore.io.reader import Keep, Reader, batches_of
from corpusscore.io.reading import Reading
from corpusscore.io.records.shapes import CHAT
from corpusscore.io.table import Table, distinct

_ROW_GROUP_BYTES = 32 * MIB
_JSON = "extension<arrow.json>"


class ParquetFile:
    """A Parquet file as tables of bounded size. If `limited`, one that expands past the limit is refused."""

    def __init__(self, file: InputFile, *, limited: bool) -> None:
        self.file, self._limited = file, limited
        with self._opened() as parquet:
            self.schema, self._count = parquet.schema_arrow, parquet.metadata.num_rows
            self.batch_rows = rows_in_batch(file, parquet, limited=limited)

    def tables(self) -> Iterator[pa.Table]:
        with self._opened() as parquet:
            size = 0
            for batch in parquet.iter_batches(self.batch_rows, use_threads=False):
                size += batch.nbytes
                if self._limited:
                    check_expansion(self.file, size)
                yield pa.Table.from_batches([batch])

    def columns_in(self, table: pa.Table) -> dict[str, list[Any]]:
        """The values by column, as the same rows would have them in JSON Lines."""
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        columns = {}
        for name, column in zip(distinct(enumerate(table.column_names)), table.columns, strict=True):
            columns[name] = values = self._values(name, column)
            if _has_objects(column.type):
                inner = ObjectBatch({name: _as_json(value, column.type)} for value in values)
                columns |= {name: inner[name], **inner}
        return columns

    def _values(self, name: str, column: pa.ChunkedArray) -> list[Any]:
        try:
            try:
                return list(column.to_pylist())
            except UnicodeError:  # Parquet's writers do not all check their strings
                return list(column.cast(pa.large_binary()).to_pylist())
            except (ValueError, OverflowError):  # a time that Python cannot hold
                return list(column.cast(pa.string()).to_pylist())
        except (pa.ArrowException, KeyError) as error:  # pytz raises KeyError for an unknown zone
            raise InputError(
                f"Column {name!r} of {self.file.name} holds a value that cannot be read as text ({error}). "
                "Save the file without that column."
            ) from None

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

    def __init__(self, file: InputFile, reading: Reading) -> None:
        super().__init__(file, limited=not (reading.is_stored or file.from_memory))  # known to be harmless

        def batches() -> Iterator[dict[str, list[Any]]]:
            return map(self.columns_in, self.tables() if self._count else [self.schema.empty_table()])

        keys_vary = any(map(_has_objects, self.schema.types))
        self.table = reading.settle(
            Table, lambda: find_typed_table(batches, reading.options, file, keys_vary=keys_vary)
        )
        self.reading, self.layout = reading, self.table.layout("parquet", "Parquet")

    def rows(self) -> Iterator[Chunk]:
        sides = {self.table.names[self.table.source], self.table.names[self.table.target]}
        for table in self.tables():
            columns = self.columns_in(table)
            chunk = typed_chunk(columns, len(table), self.table)
            if self.table.records == CHAT:
                turns = zip(*(columns.get(name, [None] * len(table)) for name in sides), strict=True)
                chunk = replace(chunk, rest=[cell or "" for cell in as_cells(list(turns), {})])
            yield chunk

    def locate(self, index: int) -> str:
        return f"{self.file.name}, row {index + 1}"

    def count(self) -> int:
        return int(self._count)

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        copy_parquet([self], [keep], sink)

    def kept_tables(self, keep: Keep) -> Iterator[pa.Table]:
        if len(keep) != self._count:
            raise changed_while_read(self.file.name)
        done = 0
        for table in self.tables():
            yield _kept_rows(table, keep[done : done + len(table)])
            done += len(table)


def every_row(file: InputFile) -> Iterator[tuple[Any, ...]]:
    """The values in each row of a file, which need not have two sides."""
    parquet = ParquetFile(file, limited=True)
    for table in parquet.tables():
        yield from zip(*(as_cells(values, {}) for values in parquet.columns_in(table).values()), strict=True)


def copy_parquet(readers: Sequence[ParquetReader], keeps: Sequence[Keep], sink: IO[bytes]) -> None:
    """Write the kept rows of files that have one schema."""
    tables = (
        table for reader, keep in zip(readers, keeps, strict=True) for table in reader.kept_tables(keep)
    )
    write_tables(tables, readers[0].schema, sink)


def write_tables(tables: Iterator[pa.Table], schema: pa.Schema, sink: IO[bytes]) -> None:
    """Write tables as one Parquet file, gathered into row groups of a useful size."""
    with pq.ParquetWriter(sink, schema, compression="zstd") as writer:
        for held in batches_of(tables, lambda table: table.nbytes, _ROW_GROUP_BYTES):
            writer.write_table(pa.concat_tables(held))


def _kept_rows(table: pa.Table, keep: Keep) -> pa.Table:
    try:
        return table.filter(pa.array(keep))
    except pa.ArrowNotImplementedError:  # string views cannot be filtered, but any type can be sliced
        runs = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2).tolist()
        return pa.concat_tables([table[:0], *(table[start:stop] for start, stop in runs)]).combine_chunks()


def _has_objects(kind: pa.DataType) -> bool:
    """Whether a type holds keys that only its values tell: in JSON, or in a map."""
    return _JSON in str(kind) or "map<" in str(kind)


def _as_json(value: Any, kind: pa.DataType) -> Any:
    """The value with its JSON parsed, and with an object for each map."""
    if value is None:
        return None
    if str(kind) == _JSON:
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    elif pa.types.is_map(kind):
        return {str(key): _as_json(each, kind.item_type) for key, each in value}
    elif pa.types.is_struct(kind):
        return {field.name: _as_json(value[field.name], field.type) for field in kind}
    elif isinstance(value, list):
        return [_as_json(each, kind.value_type) for each in value]
    return value
