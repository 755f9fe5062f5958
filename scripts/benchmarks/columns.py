"""The proof that a faster run still fills every column that the manual promises."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

# The manual names some signals once for both sides or both directions.
_PREFIXES = ("", "reverse_", "source_", "target_")
# What the manual says, in a heading or a row, of columns that a plain run lacks.
_OPTIONAL = re.compile(r"encoder|\bOnly\b|\*")


def documented_columns(checkout: Path) -> Iterator[str]:
    """The names in the manual's tables of columns, less those that need an option."""
    for page in ("run-folder.md", "signals.md"):
        heading, of_columns = "", False
        for line in (checkout / "docs" / page).read_text(encoding="utf-8").splitlines():
            heading = line if line.startswith("#") else heading
            of_columns = line.startswith("| Column |") or (of_columns and line.startswith("|"))
            if of_columns and not _OPTIONAL.search(heading + line):
                yield from re.findall(r"`(\w+)`", line.split("|")[1])


def unfilled_columns(run: Path, checkout: Path) -> list[str]:
    """The documented columns that the run's table lacks, or in which a scored pair has no value."""
    file, documented = pq.ParquetFile(run / "scores.parquet"), set(documented_columns(checkout))
    names = set(file.schema_arrow.names)
    if not documented:
        raise SystemExit(f"The manual in {checkout} has no table of columns.")
    unfilled = {
        name for name in documented if name not in names and not {f"source_{name}", f"target_{name}"} <= names
    }
    wanted = names & {prefix + name for prefix in _PREFIXES for name in documented}
    for batch in file.iter_batches(8192, columns=sorted(wanted)):
        scored = batch.filter(pc.equal(batch["status"].cast(pa.string()), "scored"))
        unfilled |= {name for name in wanted if pc.any(scored[name].is_null(nan_is_null=True)).as_py()}
    return sorted(unfilled)


def verify_columns(run: Path, checkout: Path) -> None:
    if unfilled := unfilled_columns(run, checkout):
        raise SystemExit(f"These documented columns are not filled: {', '.join(unfilled)}")
