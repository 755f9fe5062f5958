"""The pairs that an export dropped, with their reasons. Their text is as the table has it."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corpusscore.errors import UsageError
from corpusscore.run.folder import RunFolder
from corpusscore.run.layout import META_PREFIX
from corpusscore.run.selection import Verdict, Verdicts, is_kept, with_verdicts
from corpusscore.views.text import counted

DROPPED_BY = {
    Verdict.DROPPED_BY_DECISION: "decision",
    Verdict.DROPPED_BY_REASON: "reason",
    Verdict.DROPPED_BY_STATUS: "status",
    Verdict.DROPPED_BY_CUT: "cut",
}

_COLUMNS = ["line", "score", "reasons", "source", "target"]
_SEPARATORS_TO_SPACES = str.maketrans("\t\n\r", "   ")

Writer = Callable[[Iterable[pa.RecordBatch], pa.Schema, Path], list[str]]


def check_rejects_name(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"--rejects {path}: the name must end in one of {', '.join(_WRITERS)}.")


def write_rejects(folder: RunFolder, verdicts: Verdicts, path: Path) -> list[str]:
    """Returns notes for the user."""
    columns = [*_COLUMNS, *(name for name in folder.schema.names if name.startswith(META_PREFIX))]
    schema = pa.schema(map(folder.schema.field, columns)).insert(1, pa.field("dropped_by", pa.string()))
    return _WRITERS[path.suffix.lower()](_rejects(folder, columns, verdicts), schema, path)


def _rejects(folder: RunFolder, columns: list[str], verdicts: Verdicts) -> Iterator[pa.RecordBatch]:
    names = pa.array([DROPPED_BY.get(verdict) for verdict in Verdict])
    for batch, own in with_verdicts(folder, columns, verdicts):
        yield batch.select(columns).add_column(1, "dropped_by", names.take(own)).filter(~is_kept(own))


def _write_tsv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> list[str]:
    changed = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\t".join(name.translate(_SEPARATORS_TO_SPACES) for name in schema.names) + "\n")
        for batch in batches:
            for line, by, score, reasons, *texts in zip(*batch.to_pydict().values(), strict=True):
                cells = [text and text.translate(_SEPARATORS_TO_SPACES) for text in texts]
                changed += cells != texts
                row = [str(line), by, f"{score:.4f}", ",".join(reasons), *(cell or "" for cell in cells)]
                file.write("\t".join(row) + "\n")
    note = f"In {counted(changed, 'reject')}, tabs or line ends became spaces. A .jsonl file keeps them."
    return [note] if changed else []


def _write_jsonl(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> list[str]:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for batch in batches:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in batch.to_pylist())
    return []


def _write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> list[str]:
    with pq.ParquetWriter(path, schema, compression="zstd") as file:
        for batch in batches:
            file.write_batch(batch)
    return []


_WRITERS: dict[str, Writer] = {".tsv": _write_tsv, ".jsonl": _write_jsonl, ".parquet": _write_parquet}
