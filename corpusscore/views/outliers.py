"""`outliers.tsv`: the flagged pairs, worst first, for people and spreadsheets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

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

_COLUMNS = ["rank", "line", "score", "reasons", "loss", "source", "target"]


@contextmanager
def writing_outliers(folder: RunFolder, path: Path) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """A function to give each batch of the table. The file is written when the block ends."""
    columns = [*_COLUMNS, *folder.shown_columns]
    with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=path.parent) as scratch:
        yield partial(_deal, Path(scratch), columns)
        with replacing(path) as (temporary,), temporary.open("wb") as file:
            # Excel takes a file for UTF-8 only if it has the byte order mark.
            file.write(("\t".join(map(spreadsheet_cell, columns)) + "\n").encode("utf-8-sig"))
            for part in sorted(Path(scratch).iterdir()):
                with part.open("rb") as rows:
                    file.writelines(sorted(rows, key=lambda row: int(row[: row.index(b"\t")])))
                part.unlink()


def _deal(scratch: Path, columns: list[str], batch: pa.RecordBatch) -> None:
    """Append each flagged row, as text, to the scratch file for its range of ranks."""
    rank, line, score, reasons, loss, *texts = batch.select(columns).filter(batch["flagged"]).columns
    texts = [shortened_column(each, CELL_CHARACTERS).fill_null("") for each in texts]
    cells = [
        *(each.cast(pa.string()).to_pylist() for each in (rank, line)),
        map("{:.4f}".format, score.to_pylist()),
        pc.binary_join(reasons, ", ").to_pylist(),
        ("" if each is None else f"{each:.3f}" for each in loss.to_pylist()),
        *(map(spreadsheet_cell, each.to_numpy(zero_copy_only=False)) for each in texts),
    ]
    rows = sorted(zip(rank.to_pylist(), map("\t".join, zip(*cells, strict=True)), strict=True))
    for part, own in groupby(rows, lambda row: row[0] // RANKS_PER_FILE):
        with (scratch / f"{part:09d}").open("ab") as file:
            file.write("".join(f"{text}\n" for _, text in own).encode())
