"""The table that `diagnose` leaves in a run. No torch, since `show` reads it."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corpusscore.atomic import replacing

FILE_NAME = "diagnosis.parquet"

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
    """Save `table` in the run. Rows of other lines that an earlier diagnosis left there stay."""
    path = run_path / FILE_NAME
    if path.is_file() and pq.read_schema(path).equals(SCHEMA):
        earlier = pq.read_table(path, filters=[("line", "not in", table["line"].to_pylist())])
        table = pa.concat_tables([earlier, table])
    with replacing(path) as (temporary,):
        pq.write_table(table.sort_by("line"), temporary)
    return path


def diagnosis_sentences(run_path: Path, line: int) -> list[str]:
    """What `diagnose` said of a pair, or nothing if it has not examined it."""
    path = run_path / FILE_NAME
    if not path.is_file():
        return []
    rows = pq.read_table(path, columns=["model", "explanation"], filters=[("line", "=", line)]).to_pylist()
    return [f"Examined with {rows[0]['model']}.", *rows[0]["explanation"]] if rows else []
