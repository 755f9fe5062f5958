"""The files of `check --fix`: the mended pairs, and a log of each change."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import IO

import numpy as np

from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.files import without_compression_suffix
from corpusscore.corpus.formats.delimited import DelimitedReader
from corpusscore.corpus.formats.jsonl import JsonLinesReader
from corpusscore.corpus.formulas import Formulas
from corpusscore.corpus.lines import TextFile, runs_of_lines
from corpusscore.corpus.options import MAX_RECORD_BYTES, MIB
from corpusscore.corpus.outputs import check_outputs, is_stream, open_outputs
from corpusscore.corpus.reader import Keep
from corpusscore.corpus.records.prompts import Prompts
from corpusscore.corpus.separators import JSON_STRING
from corpusscore.corpus.writing import Written, copying, copying_sides, kept_chunks, write_chunks
from corpusscore.errors import InputError, UsageError
from corpusscore.guards.mending import Change, MendedCorpus
from corpusscore.text.display import spreadsheet_cell

SIDES = ("source", "target")
# The formats that can be written from text alone.
_CONVERTED = ("lines", "tsv", "quoted tsv", "csv", "jsonl", "parquet", "tmx")

_JSON_VALUE = re.compile(rf"{JSON_STRING.pattern}(?P<key>\s*+:)?")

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
    if corpus.reader.prompts and format == corpus.reader.layout.format == "parquet":
        raise UsageError("--fix cannot put sentences back into records in Parquet. Save them as JSON Lines.")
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
    """Write the kept pairs. In the input's own text format, all but the mended text keeps its bytes."""
    format, reader = check_outputs(corpus, outputs), corpus.reader
    if not _is_edited_in_place(corpus, format):
        written = write_chunks(corpus, kept_chunks(corpus, keep), outputs, escape_formulas=escape_formulas)
        if format != reader.layout.format:
            return written
        note = "The file was written anew from the mended text, with the columns that the table shows."
        return Written(written.pairs, (*written.notes, note))
    pairs = np.arange(1, len(keep) + 1, dtype=np.min_scalar_type(len(keep)))
    formulas = Formulas(escape_formulas)
    notes: list[str] = []
    with open_outputs(outputs) as sinks:
        if corpus.sides:
            with copying_sides(corpus.sides, sinks, notes) as watched:
                for name, side, sink in zip(SIDES, corpus.sides, watched, strict=True):
                    changes = (change for change in corpus.changes() if change.side == name)
                    _copy_edited(side, pairs, keep, changes, _edit_line, sink)
        else:
            assert isinstance(reader, DelimitedReader | JsonLinesReader)
            if isinstance(reader, DelimitedReader):
                edit = partial(_edit_row, reader)
            else:
                # A copy, since the reader's own are in the middle of a pass.
                prompts = reader.prompts and Prompts.restore(reader.prompts.describe())
                edit = partial(_edit_json, reader, prompts)
            owners = np.concatenate([np.zeros(reader.skipped_lines, pairs.dtype), reader.kept_lines(pairs)])
            with copying(reader, sinks[0], formulas, notes) as sink:
                _copy_edited(reader.text, owners, keep, corpus.changes(), edit, sink)
        corpus.check_unchanged()
    return Written(int(keep.sum()), (*notes, *formulas.notes()))


def _is_edited_in_place(corpus: Corpus, format: str) -> bool:
    if corpus.sides:
        return format == "lines"
    return format == corpus.reader.layout.format and type(corpus.reader) in (DelimitedReader, JsonLinesReader)


def _copy_edited(
    text: TextFile, owners: Iterable[int], keep: Keep, changes: Iterator[Change], edit: Edit, sink: IO[bytes]
) -> None:
    """Copy a file's kept records with their changes. `owners` has each line's pair, or 0 for the header."""
    form = text.form
    by_pair = groupby(changes, attrgetter("line"))
    changed, own_changes = next(by_pair, (None, iter(())))
    sink.write(form.mark)
    for pair, lines in groupby(zip(owners, _raw_lines(text), strict=False), itemgetter(0)):
        raws = [raw for _, raw in lines]
        is_kept = pair == 0 or keep[pair - 1]
        if is_kept and None in raws:
            limit = f"{MAX_RECORD_BYTES // MIB} MiB"
            raise InputError(f"Pair {pair} of {text.name} is over {limit}. Leave out --fix to keep it.")
        record = b"".join(filter(None, raws))
        if pair == changed:
            if is_kept:
                record = _edited(text, record, own_changes, edit)
            changed, own_changes = next(by_pair, (None, iter(())))
        if is_kept:
            sink.write(record)


def _raw_lines(text: TextFile) -> Iterator[bytes | None]:
    """Each line with its end, or None for one that is too long to hold."""
    for data, whole in runs_of_lines(text.form.content(text.file.blocks()), text.form):
        yield from text.form.split(data) if whole else [None]


def _edited(text: TextFile, raw: bytes, changes: Iterable[Change], edit: Edit) -> bytes:
    whole = raw.decode(text.form.encoding)
    record = whole.removesuffix(text.form.line_end).removesuffix("\r")
    end = whole[len(record) :]
    for change in changes:
        place = f"The mended {change.side} of pair {change.line}"
        if (edited := edit(record, change)) is None:
            raise InputError(f"{place} cannot be put back into {text.name}. Give --to another format.")
        record = edited
    try:
        return (record + end).encode(text.form.encoding)
    except UnicodeError as error:
        raise InputError(
            f"{place} has a character that {text.form.encoding}, the encoding of {text.name}, cannot hold. "
            "Give --to another format, which is written in UTF-8."
        ) from error


def _edit_line(line: str, change: Change) -> str | None:
    """The text with the change made where it last stands, since a prompt's wording comes first."""
    start, found, end = line.rpartition(change.before)
    return start + change.after + end if found else None


def _edit_row(reader: DelimitedReader, row: str, change: Change) -> str | None:
    """The row with the side's cell mended, and every further column that repeats that cell."""
    dialect, columns = reader.dialect, reader.table.columns
    quoted = r' *"(?:[^"]|"")*+" *|' if dialect.quoted else ""
    cells = re.findall(rf"({quoted}.*?)({re.escape(dialect.separator)}|\Z)", row, re.DOTALL)
    own = getattr(columns, change.side)
    cell = cells[own][0]
    is_quoted = dialect.quoted and re.fullmatch(quoted, cell) is not None
    whole = cell.strip(" ")[1:-1].replace('""', '"') if is_quoted else cell
    if (mended := _edit_line(whole, change)) is None:
        return None
    if is_quoted or (dialect.quoted and any(sign in change.after for sign in ('"', dialect.separator))):
        mended = '"' + mended.replace('"', '""') + '"'
    other = {columns.source, columns.target} - {own}
    return "".join(
        (mended if text == cell and at not in other else text) + end for at, (text, end) in enumerate(cells)
    )


def _edit_json(reader: JsonLinesReader, prompts: Prompts | None, line: str, change: Change) -> str | None:
    """The line with the side's string mended, and its copies. Keys, numbers and spacing stay as written.

    That string is the one whose change the reader sees.
    """
    escapes = "\\u" in line and line.isascii()

    def is_mended(record: str) -> bool:
        chunks = reader.json.chunks([(record, None)])
        (chunk,) = prompts.pairs(chunks, again=False) if prompts else chunks
        (text,) = (chunk.sources, chunk.targets)[SIDES.index(change.side)]
        return text.strip() == change.after.strip()

    def swapped(old: str, new: str) -> str:
        written = json.dumps(new, ensure_ascii=escapes)
        return _JSON_VALUE.sub(lambda found: written if _value(found) == old else found[0], line)

    strings = dict.fromkeys(map(_value, _JSON_VALUE.finditer(line)))
    edited = (
        swapped(text, mended)
        for text in filter(None, strings)
        for mended in (_edit_line(text, change), text.replace(change.before, change.after))
        if mended is not None and mended != text
    )
    # The line comes last, for a side that was mended as a copy of the other.
    return next(filter(is_mended, chain(edited, [line])), None)


def _value(found: re.Match[str]) -> str | None:
    """The text of a JSON string, or None for a key."""
    return None if found["key"] else str(json.loads(found[0], strict=False))
