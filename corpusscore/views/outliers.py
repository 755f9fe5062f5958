"""`outliers.tsv`: the flagged pairs, worst first, for people and spreadsheets."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusscore.atomic import TEMPORARY_PREFIX, replacing
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import spreadsheet_cell
from corpusscore.views.pairs import shortened_column

# The flagged pairs may not fit in memory, so they are dealt into files of this many ranks, each sorted alone.
RANKS_PER_FILE = 100_000
# A spreadsheet's cell holds 32,767 characters, and nobody reads a tenth of that in one.
CELL_CHARACTERS = 4000

_MAY_NEED_ESCAPES = r"^[^\pL\pN]|[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]"
_COLUMNS = ["rank", "line", "score", "reasons", "loss", "source", "target"]


def write_outliers(folder: RunFolder, path: Path) -> None:
    """Write the run's flagged pairs to `path`, sorted by rank in bounded memory."""
    columns = [*_COLUMNS, *folder.shown_columns]
    with (
        replacing(path) as (temporary,),
        TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=path.parent) as scratch,
        temporary.open("wb") as file,
    ):
        # Excel takes a file for UTF-8 only if it has the byte order mark.
        file.write(("\t".join(map(spreadsheet_cell, columns)) + "\n").encode("utf-8-sig"))
        for batch in folder.batches([*columns, "flagged"]):
            _deal(batch.filter(batch["flagged"]).select(columns), Path(scratch))
        for part in sorted(Path(scratch).iterdir()):
            with part.open("rb") as rows:
                file.writelines(sorted(rows, key=_rank_of))
            part.unlink()


def _deal(batch: pa.RecordBatch, scratch: Path) -> None:
    """Append each row, as text, to the scratch file for its range of ranks."""
    rows, parts = _rows(batch), batch["rank"].to_numpy() // RANKS_PER_FILE
    for part in np.unique(parts).tolist():
        with (scratch / f"{part:09d}").open("ab") as file:
            file.writelines(rows.filter(parts == part).to_pylist())


def _rows(batch: pa.RecordBatch) -> pa.Array:
    rank, line, score, reasons, loss, *texts = batch.columns
    cells = [
        *(each.cast(pa.string()) for each in (rank, line)),
        pa.array(map("{:.4f}".format, score.to_numpy().tolist()), pa.string()),
        pc.binary_join(reasons, ", "),
        pa.array([None if each is None else f"{each:.3f}" for each in loss.to_pylist()], pa.string()),
        *(_cells(shortened_column(each, CELL_CHARACTERS)) for each in texts),
    ]
    rows = pc.binary_join_element_wise(*cells, "\t", null_handling="replace")
    return pc.binary_join_element_wise(rows, "", "\n").cast(pa.binary())


def _cells(texts: pa.Array) -> pa.Array:
    odd = pc.match_substring_regex(texts, _MAY_NEED_ESCAPES).fill_null(False)
    escaped = pa.array(map(spreadsheet_cell, texts.filter(odd).to_pylist()), texts.type)
    return pc.replace_with_mask(texts, odd, escaped)


def _rank_of(row: bytes) -> int:
    return int(row[: row.index(b"\t")])
