"""The files of `check --fix`: the mended pairs, and a log of each change."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import IO

import numpy as np

from corpusscore.errors import InputError, UsageError
from corpusscore.export.mended_records import edit_json, edit_line, edit_row, edit_unit, edit_value
from corpusscore.guards.mending import SIDES, Change, MendedCorpus
from corpusscore.io.corpus import Corpus
from corpusscore.io.files import without_compression_suffix
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.jsonl import JsonLinesReader
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.formats.tmx import TmxReader
from corpusscore.io.formulas import Formulas
from corpusscore.io.lines import TextFile, runs_of_lines
from corpusscore.io.options import MAX_RECORD_BYTES, MIB
from corpusscore.io.outputs import check_outputs, is_stream, open_outputs
from corpusscore.io.reader import Keep
from corpusscore.io.records.prompts import Prompts
from corpusscore.io.writing import Written, copying, copying_sides, kept_chunks, write_chunks
from corpusscore.text.display import spreadsheet_cell

# The formats that can be written from text alone.
_CONVERTED = ("lines", "tsv", "quoted tsv", "csv", "jsonl", "parquet", "tmx")

# Takes a record without its line end, and returns it with one change made, or None if it cannot be.
Edit = Callable[[str, Change], str | None]


def log_path(outputs: Sequence[Path]) -> Path | None:
    """Where the log goes: beside the first output, unless that is a stream."""
    if is_stream(outputs[0]):
        return None
    return outputs[0].with_name(f"{Path(without_compression_suffix(outputs[0].name)).stem}.fixes.tsv")


def check_mendable(corpus: Corpus, outputs: Sequence[Path]) -> None:
    """Refuse, before any work is done, an output that can only be a copy of the input's bytes."""
    format = check_outputs(corpus, outputs)
    readers = [corpus.reader, *(part.reader for part in corpus.parts())]
    has_records = any(reader.prompts and not reader.prompts.is_plain for reader in readers)
    is_anew = format == "parquet" or not _is_edited_in_place(corpus, format)
    if has_records and is_anew and format == corpus.reader.layout.format:
        raise UsageError(
            "--fix can put sentences back into records only in one file of JSON Lines, TSV or CSV."
        )
    if format not in _CONVERTED and not _is_edited_in_place(corpus, format):
        raise UsageError(
            f"--fix cannot write {outputs[0]} in the input's own format. "
            "Give two paths, or one that ends in .tsv, .csv, .jsonl, .parquet or .tmx."
        )


def write_log(corpus: MendedCorpus, keep: Keep, sink: IO[bytes]) -> None:
    sink.write(b"line\tside\tfixes\twritten\tbefore\tafter\n")
    for change in corpus.changes():
        written = "yes" if keep[change.line - 1] else "no"
        texts = map(spreadsheet_cell, (change.before, change.after))
        sink.write(
            "\t".join([str(change.line), change.side, ",".join(change.fixes), written, *texts]).encode()
            + b"\n"
        )


def write_mended(
    corpus: MendedCorpus, keep: Keep, outputs: Sequence[Path], *, escape_formulas: bool = False
) -> Written:
    """Write the kept pairs. In the input's own format, all but the mended text stays as it is."""
    format, reader = check_outputs(corpus, outputs), corpus.reader
    if not _is_edited_in_place(corpus, format):
        written = write_chunks(
            corpus, kept_chunks(corpus.as_written(), keep), outputs, escape_formulas=escape_formulas
        )
        if format != reader.layout.format:
            return written
        note = "The parts were joined and written anew, with the columns that the table shows."
        return Written(written.pairs, (*written.notes, note))
    pairs = np.arange(1, len(keep) + 1, dtype=np.min_scalar_type(len(keep)))
    formulas = Formulas(escape_formulas)
    notes: list[str] = []
    with open_outputs(outputs) as sinks:
        if isinstance(reader, TmxReader):
            changes, edit = _ChangesByPair(corpus), partial(edit_unit, reader)
            reader.xml.copy(keep, sinks[0], lambda pair, unit: _made(unit, changes.of(pair), edit))
        elif format == "parquet":
            _copy_edited_rows(corpus, keep, sinks[0])
        elif corpus.sides:
            with copying_sides(corpus.sides, sinks, notes) as watched:
                for name, side, sink in zip(SIDES, corpus.sides, watched, strict=True):
                    _copy_edited(side, pairs, keep, _ChangesByPair(corpus, name), edit_line, sink)
        else:
            assert isinstance(reader, DelimitedReader | JsonLinesReader)
            if isinstance(reader, DelimitedReader):
                edit = partial(edit_row, reader)
            else:
                # A copy, since the reader's own are in the middle of a pass.
                prompts = reader.prompts and Prompts.restore(reader.prompts.describe())
                edit = partial(edit_json, reader, prompts)
            owners = np.concatenate([np.zeros(reader.skipped_lines, pairs.dtype), reader.kept_lines(pairs)])
            with copying(reader, sinks[0], formulas, notes) as sink:
                _copy_edited(reader.text, owners, keep, _ChangesByPair(corpus), edit, sink)
        corpus.check_unchanged()
    return Written(int(keep.sum()), (*notes, *formulas.notes()))


def _is_edited_in_place(corpus: Corpus, format: str) -> bool:
    if corpus.sides:
        return format == "lines"
    is_one_file = not isinstance(corpus.reader, PartsReader)
    return is_one_file and format == corpus.reader.layout.format and format in (*_CONVERTED, "bars")


class _ChangesByPair:
    """A corpus's changes, or those of one side, to be asked for in input order."""

    def __init__(self, corpus: MendedCorpus, side: str | None = None) -> None:
        changes = (change for change in corpus.changes() if side in (None, change.side))
        self._groups = groupby(changes, attrgetter("line"))
        self._line, self._own = 0, iter(list[Change]())

    def of(self, pair: int) -> list[Change]:
        while self._line < pair:
            self._line, self._own = next(self._groups, (sys.maxsize, iter(())))
        return list(self._own) if self._line == pair else []


def _copy_edited_rows(corpus: MendedCorpus, keep: Keep, sink: IO[bytes]) -> None:
    """Copy a Parquet file's kept rows with their changes, in its own schema."""
    import pyarrow as pa

    from corpusscore.io.formats.parquet import ParquetReader, write_tables

    reader, changes, pairs = (
        corpus.reader,
        _ChangesByPair(corpus.as_written()),
        iter(np.flatnonzero(keep) + 1),
    )
    assert isinstance(reader, ParquetReader)

    def edited_column(column: pa.Array, own: dict[int, list[Change]]) -> pa.Array:
        pieces, done = [], 0
        for row, each in own.items():
            with suppress(ValueError, OverflowError):  # bad bytes or a far-off time, and so no side
                if (mended := reduce(edit_value, each, value := column[row].as_py())) != value:
                    pieces += [column[done:row], pa.array([mended], column.type)]
                    done = row + 1
        return pa.concat_arrays([*pieces, column[done:]])

    def edited(table: pa.Table) -> pa.Table:
        own = {row: each for row in range(len(table)) if (each := changes.of(int(next(pairs))))}
        for at, field in enumerate(table.schema if own else ()):
            if not pa.types.is_primitive(field.type):
                table = table.set_column(at, field, edited_column(table.column(at).combine_chunks(), own))
        return table

    write_tables(map(edited, reader.kept_tables(keep)), reader.schema, sink)


def _copy_edited(
    text: TextFile, owners: Iterable[int], keep: Keep, changes: _ChangesByPair, edit: Edit, sink: IO[bytes]
) -> None:
    """Copy a file's kept records with their changes. `owners` has each line's pair, or 0 for the header."""
    sink.write(text.form.bom)
    for pair, lines in groupby(zip(owners, _raw_lines(text), strict=False), itemgetter(0)):
        if pair and not keep[pair - 1]:
            continue
        raws = [raw for _, raw in lines]
        if None in raws:
            limit = f"{MAX_RECORD_BYTES // MIB} MiB"
            raise InputError(f"Pair {pair} of {text.name} is over {limit}. Leave out --fix to keep it.")
        record = b"".join(filter(None, raws))
        sink.write(_edited(text, record, own, edit) if (own := changes.of(pair)) else record)


def _raw_lines(text: TextFile) -> Iterator[bytes | None]:
    """Each line with its end, or None for one that is too long to hold."""
    for data, whole in runs_of_lines(text.form.content(text.file.blocks()), text.form):
        yield from text.form.split(data) if whole else [None]


def _edited(text: TextFile, raw: bytes, changes: Sequence[Change], edit: Edit) -> bytes:
    whole = raw.decode(text.form.encoding)
    record = whole.removesuffix(text.form.line_end).removesuffix("\r")
    try:
        return (_made(record, changes, edit) + whole[len(record) :]).encode(text.form.encoding)
    except UnicodeError as error:
        raise InputError(
            f"The mended pair {changes[0].line} has a character that {text.form.encoding}, the encoding of "
            f"{text.name}, cannot hold. Give --to another format, which is written in UTF-8."
        ) from error


def _made(record: str, changes: Sequence[Change], edit: Edit) -> str:
    for change in changes:
        if (edited := edit(record, change)) is None:
            raise InputError(
                f"The mended {change.side} of pair {change.line} cannot be put back. Give another format."
            )
        record = edited
    return record
