"""The table that `diagnose` leaves in a run. No torch, since `show` reads it."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusscore import run_files
from corpusscore.atomic import replacing, updating
from corpusscore.errors import DamagedFile

SCHEMA = pa.schema(
    [
        ("line", pa.int64()),
        ("status", pa.string()),
        ("cause", pa.string()),
        ("precision", pa.string()),
        ("first_module", pa.string()),
        ("fp32_clean", pa.bool_()),
        ("loss", pa.float64()),
        ("grad_norm", pa.float64()),
        ("grad_nonfinite", pa.bool_()),
        ("max_loss_scale", pa.float64()),
        ("peak_activation", pa.float64()),
        ("peak_module", pa.string()),
        ("model", pa.string()),
        ("explanation", pa.list_(pa.string())),
    ]
)


def store_diagnosis(run_path: Path, table: pa.Table) -> Path:
    """Save `table` in the run. Other lines' rows from the same model and precision stay."""
    path = run_path / run_files.DIAGNOSIS
    with updating(path):
        if len(table) and path.is_file():
            with suppress(DamagedFile):  # which is replaced
                same = [pc.field(name) == table[name][0] for name in ("model", "precision")]
                other_lines = ~pc.field("line").isin(table["line"].combine_chunks())
                table = pa.concat_tables([_read(path, same[0] & same[1] & other_lines), table])
        with replacing(path) as (temporary,):
            # It is written after `run.json`, which therefore has no checksum of it.
            pq.write_table(table.sort_by("line"), temporary, write_page_checksum=True)
    return path


def diagnosis_sentences(run_path: Path, line: int) -> list[str]:
    """What `diagnose` said of a pair, or nothing if it has not examined it."""
    try:
        rows = _read(run_path / run_files.DIAGNOSIS, pc.field("line") == line).to_pylist()
    except FileNotFoundError:
        return []
    except DamagedFile as error:
        return [str(error)]
    return [f"Examined with {rows[0]['model']}.", *rows[0]["explanation"]] if rows else []


def _read(path: Path, rows: pc.Expression) -> pa.Table:
    content = pa.BufferReader(path.read_bytes())
    with suppress(OSError, ValueError, pa.ArrowException):
        file = pq.ParquetFile(content, page_checksum_verification=True)
        if len(table := file.read()) == file.metadata.num_rows and table.schema == SCHEMA:
            return table.filter(rows)
    raise DamagedFile(f"{path} is damaged. `corpusscore diagnose` writes it anew.")
