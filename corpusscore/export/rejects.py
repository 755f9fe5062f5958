"""The pairs that an export dropped, with their reasons. Their text is as the table has it."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from corpusscore.errors import UsageError
from corpusscore.export.selection import Choice, Choices, batches_beside, is_kept
from corpusscore.io.conversion import json_lines
from corpusscore.io.files import format_suffix
from corpusscore.io.formats.parquet import write_tables
from corpusscore.io.formulas import Formulas
from corpusscore.io.outputs import open_outputs
from corpusscore.io.separators import LINE_SEPARATORS
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import counted

_DROPPED_BY = {
    Choice.DROPPED_BY_DECISION: "decision",
    Choice.DROPPED_BY_REASON: "reason",
    Choice.DROPPED_BY_STATUS: "status",
    Choice.DROPPED_BY_CUT: "cut",
    Choice.DROPPED_AS_REPEAT: "repeat",
    Choice.DROPPED_BY_FORMAT: "format",
    Choice.DROPPED_BY_LENGTH: "word_limits",
}

_COLUMNS = ["line", "score", "reasons", "source", "target"]
_SEPARATORS = re.compile(f"[\t{LINE_SEPARATORS}]")

_Writer = Callable[[Iterable[pa.RecordBatch], pa.Schema, IO[bytes]], list[str]]


def write_rejects(folder: RunFolder, choices: Choices, path: Path) -> list[str]:
    """Write the dropped pairs in the format that `path` names, and return notes for the user."""
    columns = [*_COLUMNS, *folder.shown_columns]
    schema = pa.schema(map(folder.schema.field, columns)).insert(1, pa.field("dropped_by", pa.string()))
    with open_outputs([path]) as (sink,):
        return rejects_writer(path)(_dropped_rows(folder, columns, choices), schema, sink)


def rejects_writer(path: Path) -> _Writer:
    """The writer for the format that `path` names. Raises for any other name."""
    writers = {".tsv": _write_tsv, ".jsonl": _write_jsonl, ".parquet": _write_parquet}
    suffix = format_suffix(path.name)
    if suffix not in writers or (suffix == ".parquet" and path.suffix.lower() != suffix):
        raise UsageError(
            f"--rejects {path}: the name must end in .tsv, .jsonl or .parquet, or as in .tsv.gz."
        )
    return writers[suffix]


def _dropped_rows(folder: RunFolder, columns: list[str], choices: Choices) -> Iterator[pa.RecordBatch]:
    names = pa.array([_DROPPED_BY.get(choice) for choice in Choice])
    for batch, own in batches_beside(folder, columns, choices):
        yield batch.select(columns).add_column(1, "dropped_by", names.take(own)).filter(~is_kept(own))


def _write_tsv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, sink: IO[bytes]) -> list[str]:
    """Write a table for people, which a spreadsheet shows as text."""
    changed, formulas = 0, Formulas(escape=True)
    with formulas.watching(sink, "tsv") as table:
        table.write(("\t".join(_SEPARATORS.sub(" ", name) for name in schema.names) + "\n").encode())
        for batch in batches:
            rows = []
            for line, by, score, reasons, *texts in zip(*batch.to_pydict().values(), strict=True):
                cells = [text and _SEPARATORS.sub(" ", text) for text in texts]
                changed += cells != texts
                rows.append(
                    [str(line), by, f"{score:.4f}", ",".join(reasons), *(cell or "" for cell in cells)]
                )
            table.write("".join("\t".join(row) + "\n" for row in rows).encode())
    notes = [f"In {counted(changed, 'reject')}, tabs or line ends became spaces."] if changed else []
    if formulas.cells:
        notes.append(f"In the rejects, an apostrophe guards {counted(formulas.cells, 'formula-like cell')}.")
    return [f"{' '.join(notes)} A .jsonl file keeps the text as it is."] if notes else []


def _write_jsonl(batches: Iterable[pa.RecordBatch], schema: pa.Schema, sink: IO[bytes]) -> list[str]:
    sink.writelines(json_lines(batch.to_pylist()) for batch in batches)
    return []


def _write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, sink: IO[bytes]) -> list[str]:
    write_tables((pa.Table.from_batches([batch]) for batch in batches), schema, sink)
    return []
