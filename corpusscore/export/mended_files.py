"""The files of `check --fix`: the mended pairs, and a log of each change."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import chain, count, groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from corpusscore.errors import InputError, UsageError
from corpusscore.export.mended_records import Edit, edit_line, edit_row, edit_unit, edit_value, json_editor
from corpusscore.guards.mending import Change, MendedCorpus
from corpusscore.io.corpus import Corpus
from corpusscore.io.files import without_compression_suffix
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.jsonl import JsonLinesReader
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.formats.tmx import TmxReader
from corpusscore.io.lines import TextFile
from corpusscore.io.options import MAX_RECORD_BYTES, MIB
from corpusscore.io.outputs import CONVERTED, is_stream
from corpusscore.io.reader import Keep, LineReader
from corpusscore.io.writing import Output, kept_chunks
from corpusscore.run_files import SIDES
from corpusscore.text.display import spreadsheet_cell

# The kind of the findings on what `score --mend` did, and the key of its copy in a run's signature.
MENDED = "mended"


class Record(NamedTuple):
    """The line or the lines of one pair in a file."""

    pair: int  # from 1, or 0 for all that comes before the first pair
    content: bytes
    end: bytes


def log_path(outputs: Sequence[Path]) -> Path | None:
    """Where the log goes: beside the first output, unless that is a stream."""
    if is_stream(outputs[0]):
        return None
    return outputs[0].with_name(f"{Path(without_compression_suffix(outputs[0].name)).stem}.fixes.tsv")


def check_mendable(output: Output) -> None:
    """Refuse, before any work is done, an output that can only be a copy of the input's bytes."""
    is_edited = output.is_own_format and can_edit(output.corpus)
    if has_records(output.corpus) and output.is_own_format and (output.format == "parquet" or not is_edited):
        raise UsageError(
            "--fix can put sentences back into records only in one file of JSON Lines, TSV or CSV."
        )
    if output.format not in CONVERTED and not is_edited:
        raise UsageError(
            f"--fix cannot write {output.paths[0]} in the input's own format. "
            "Give two paths, or one that ends in .tsv, .csv, .jsonl, .parquet or .tmx."
        )


def has_records(corpus: Corpus) -> bool:
    """Whether some sentences stand in prompts or chats, which a conversion would leave behind."""
    readers = [corpus.reader, *(part.reader for part in corpus.parts())]
    return any(reader.prompts and not reader.prompts.is_plain for reader in readers)


def write_log(corpus: MendedCorpus, keep: Keep, sink: IO[bytes]) -> None:
    sink.write(b"line\tside\tfixes\twritten\tbefore\tafter\n")
    for change in corpus.changes():
        cells = [
            str(change.line),
            change.side,
            ",".join(change.fixes),
            "yes" if keep[change.line - 1] else "no",
        ]
        cells += map(spreadsheet_cell, (change.before, change.after))
        sink.write("\t".join(cells).encode() + b"\n")


def write_mended(corpus: MendedCorpus, keep: Keep, output: Output) -> None:
    """Write the kept pairs. In the input's own format, all but the mended text stays as it is."""
    if output.is_own_format and can_edit(corpus):
        with output.copying() as sinks:
            copy_mended(corpus, keep, sinks)
        return
    output.convert(kept_chunks(corpus.as_written(), keep))
    if output.is_own_format:
        output.notes.add("The parts were joined and written anew, with the columns that the table shows.")


def copy_mended(corpus: MendedCorpus, keep: Keep, sinks: Sequence[IO[bytes]]) -> None:
    """Copy the kept pairs with their changes to `guarded` sinks, if `can_edit`."""
    reader, changes = corpus.reader, _ChangesByPair(corpus)
    if isinstance(reader, TmxReader):
        edit = partial(edit_unit, reader)
        reader.copy_edited(keep, sinks[0], lambda pair, unit: with_changes(unit, changes.of(pair), edit))
    elif corpus.sides:
        for name, side, sink in zip(SIDES, corpus.sides, sinks, strict=True):
            _copy_edited(side, records(side), keep, _ChangesByPair(corpus, name), edit_line, sink)
    elif isinstance(reader, DelimitedReader | JsonLinesReader):
        own = partial(edit_row, reader) if isinstance(reader, DelimitedReader) else json_editor(reader)
        _copy_edited(reader.text, records_of(reader, len(keep)), keep, changes, own, sinks[0])
    else:
        _copy_edited_rows(corpus, keep, sinks[0])


def can_edit(corpus: Corpus) -> bool:
    """Whether a side can be changed in the corpus's own format."""
    is_one_file = not isinstance(corpus.reader, PartsReader)
    return bool(corpus.sides) or (is_one_file and corpus.reader.layout.format in (*CONVERTED, "bars"))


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

    reader, changes = corpus.reader, _ChangesByPair(corpus.as_written())
    pairs = iter(np.flatnonzero(keep) + 1)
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


def records(text: TextFile, pairs: Iterable[int] | None = None) -> Iterator[Record]:
    """A file's records. `pairs` has the pair of each line, where that is not the line's own number."""
    form, carriage_return = text.form, "\r".encode(text.form.encoding)

    def lines() -> Iterator[bytes]:
        for data, whole in text.runs():
            if not whole:
                raise InputError(f"{text.name} has a line of over {MAX_RECORD_BYTES // MIB} MiB to rewrite.")
            yield from form.split(data)

    for pair, own in groupby(zip(count(1) if pairs is None else pairs, lines(), strict=False), itemgetter(0)):
        raw = b"".join(line for _, line in own)
        content = raw.removesuffix(form.newline).removesuffix(carriage_return)
        yield Record(int(pair), content, raw[len(content) :])


def records_of(reader: LineReader, pairs: int) -> Iterator[Record]:
    """The header, if there is one, and the record of each pair."""
    numbers: np.ndarray = np.arange(1, pairs + 1, dtype=np.min_scalar_type(pairs))
    return records(reader.text, chain([0] * reader.skipped_lines, reader.kept_lines(numbers)))


def _copy_edited(
    text: TextFile, own: Iterable[Record], keep: Keep, changes: _ChangesByPair, edit: Edit, sink: IO[bytes]
) -> None:
    sink.write(text.form.bom)
    encoding = text.form.encoding
    for pair, content, end in own:
        if pair and not keep[pair - 1]:
            continue
        try:
            if made := changes.of(pair):
                content = with_changes(content.decode(encoding), made, edit).encode(encoding)
        except UnicodeError as error:
            raise InputError(
                f"The mended pair {pair} has a character that {encoding}, the encoding of {text.name}, "
                "cannot hold. Write it in another format, which is in UTF-8."
            ) from error
        sink.write(content + end)


def with_changes(record: str, changes: Sequence[Change], edit: Edit) -> str:
    for change in changes:
        if (edited := edit(record, change)) is None:
            raise InputError(
                f"The new {change.side} of pair {change.line} cannot be put into its record. "
                "Write it in another format."
            )
        record = edited
    return record
