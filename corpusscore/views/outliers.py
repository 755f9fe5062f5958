"""`outliers.tsv`: the flagged pairs, worst first, for people and spreadsheets."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from corpusscore.atomic import TEMPORARY_PREFIX, replacing
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import shortened, spreadsheet_cell

# The flagged pairs may not fit in memory, so they are dealt into files of this many ranks, each sorted alone.
RANKS_PER_FILE = 100_000
# A spreadsheet's cell holds 32,767 characters, and nobody reads a tenth of that in one.
CELL_CHARACTERS = 4000

_COLUMNS = ["rank", "line", "score", "reasons", "loss", "source", "target"]


def write_outliers(folder: RunFolder, path: Path) -> None:
    """Write the run's flagged pairs to `path`, sorted by rank in bounded memory."""
    columns = [*_COLUMNS, *folder.other_columns]
    with (
        replacing(path) as (temporary,),
        TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=path.parent) as scratch,
        temporary.open("wb") as file,
    ):
        # Excel takes a file for UTF-8 only if it has the byte order mark.
        file.write(("\t".join(map(spreadsheet_cell, columns)) + "\n").encode("utf-8-sig"))
        for batch in folder.batches([*columns, "flagged"]):
            _deal(batch.filter(batch["flagged"]).select(columns).sort_by("rank"), Path(scratch))
        for part in sorted(Path(scratch).iterdir()):
            with part.open("rb") as rows:
                file.writelines(sorted(rows, key=_rank_of))
            part.unlink()


def _deal(batch: pa.RecordBatch, scratch: Path) -> None:
    """Append each row, as text, to the scratch file for its range of ranks."""
    for part, rows in groupby(_rows(batch), key=lambda row: _rank_of(row) // RANKS_PER_FILE):
        with (scratch / f"{part:09d}").open("ab") as file:
            file.writelines(rows)


def _rows(batch: pa.RecordBatch) -> Iterator[bytes]:
    for rank, line, score, reasons, loss, *texts in zip(*batch.to_pydict().values(), strict=True):
        known = f"{rank}\t{line}\t{score:.4f}\t{', '.join(reasons)}\t{'' if loss is None else f'{loss:.3f}'}"
        cells = (spreadsheet_cell(shortened(text or "", CELL_CHARACTERS)) for text in texts)
        yield ("\t".join([known, *cells]) + "\n").encode()


def _rank_of(row: bytes) -> int:
    return int(row[: row.index(b"\t")])
