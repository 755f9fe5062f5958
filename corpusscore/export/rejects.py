"""The pairs that an export dropped, with their reasons. Their text is as the table has it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from corpusscore.errors import UsageError
from corpusscore.export.selection import DROPPED_BY, Choices, batches_beside, is_kept
from corpusscore.io.conversion import json_lines
from corpusscore.io.files import format_suffix
from corpusscore.io.formats.parquet import write_tables
from corpusscore.io.outputs import open_outputs
from corpusscore.io.separators import LINE_SEPARATORS
from corpusscore.io.sinks import Guard, Notes
from corpusscore.store.folder import RunFolder

_SEPARATORS = re.compile(f"[\t{LINE_SEPARATORS}]")
_REMEDY = "A .jsonl file keeps the text as it is."


def write_rejects(folder: RunFolder, choices: Choices, path: Path, notes: Notes) -> None:
    """Write the dropped pairs in the format that `path` names."""
    columns = ["line", "score", "reasons", "source", "target", *folder.shown_columns]
    schema = pa.schema(map(folder.schema.field, columns)).insert(1, pa.field("dropped_by", pa.string()))
    tables = (
        pa.table(batch)
        .select(columns)
        .add_column(1, "dropped_by", pa.array(DROPPED_BY).take(own))
        .filter(~is_kept(own))
        for batch, own in batches_beside(folder, columns, choices)
    )
    with open_outputs([path]) as (sink,):
        if (suffix := rejects_suffix(path)) == ".parquet":
            write_tables(tables, schema, sink)
        elif suffix == ".jsonl":
            sink.writelines(json_lines(table.to_pylist()).encode() for table in tables)
        else:
            with Guard(sink, escaped := Notes(), delimiter="\t", escape_formulas=True).opened() as guarded:
                guarded.writelines(map(str.encode, _tsv_lines(tables, schema.names, notes)))
            for note in escaped:
                notes.add(f"In the rejects: {note} {_REMEDY}")


def rejects_suffix(path: Path) -> str:
    """The suffix that says the format. Raises for a name that says none."""
    suffix = format_suffix(path.name)
    if suffix not in (".tsv", ".jsonl") and path.suffix.lower() != ".parquet":
        raise UsageError(
            f"--rejects {path}: the name must end in .tsv, .jsonl or .parquet, or as in .tsv.gz."
        )
    return suffix


def _tsv_lines(tables: Iterable[pa.Table], names: list[str], notes: Notes) -> Iterator[str]:
    yield "\t".join(_SEPARATORS.sub(" ", name) for name in names) + "\n"
    for table in tables:
        for line, by, score, reasons, *texts in zip(*table.to_pydict().values(), strict=True):
            cells = [text and _SEPARATORS.sub(" ", text) for text in texts]
            notes.add(f"In {{}}, tabs or line ends became spaces. {_REMEDY}", "reject", cells != texts)
            yield (
                "\t".join([str(line), by, f"{score:.4f}", ",".join(reasons), *(cell or "" for cell in cells)])
                + "\n"
            )
