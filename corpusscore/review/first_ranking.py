"""The table's rows as `score` ranked them, and the table that a lesson makes of them.

A learnt table keeps the first ranking in columns of its own. So one file holds both, and undoing is exact.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusscore.progress import progress
from corpusscore.rank.reason_lists import relabelled
from corpusscore.rank.verdicts import THRESHOLD, Verdicts
from corpusscore.store.folder import RunFolder
from corpusscore.store.table import GroupWriter, TableCounts, ranks_of, with_columns
from corpusscore.text.ragged import Floats

# The column that keeps each of these while a lesson applies.
FIRST_COLUMNS = {name: f"first_{name}" for name in ("score", "rank", "reasons")}


def first_batches(folder: RunFolder, columns: Sequence[str]) -> Iterator[pa.Table]:
    """These columns of the first ranking, a piece at a time. `flagged` needs `score` beside it."""
    for batch in folder.batches(_stored_names(folder, columns)):
        yield _as_first(pa.Table.from_batches([batch]), columns)


def first_rows(folder: RunFolder, lines: np.ndarray, columns: Sequence[str]) -> pa.Table:
    return _as_first(folder.rows(lines, _stored_names(folder, columns)), columns)


def first_columns(folder: RunFolder) -> list[str]:
    """The columns that `score` wrote."""
    return [name for name in folder.schema.names if name not in FIRST_COLUMNS.values()]


def reranked(rows: pa.Table, evidence: Floats, ranks: np.ndarray) -> pa.Table:
    """Rows of the first ranking, with the verdicts that follow from this evidence."""
    verdicts = Verdicts(evidence, [])
    reasons = relabelled(rows["reasons"], rows["flagged"].to_numpy(), verdicts.flagged)
    ranked = {"score": verdicts.score, "rank": ranks, "flagged": verdicts.flagged, "reasons": reasons}
    return with_columns(rows, ranked)


def rewrite_table(folder: RunFolder, evidence: Floats | None, path: Path) -> TableCounts:
    """Write the table to `path`, ranked by this evidence, or with None as it first was."""
    counts = TableCounts()
    if evidence is not None:
        first_ranks = np.concatenate([rows["rank"].to_numpy() for rows in first_batches(folder, ["rank"])])
        ranks = ranks_of(evidence, -first_ranks)
    with GroupWriter(path, group_rows=1) as file, progress("Ranking", folder.manifest.pairs) as advance:
        for first in first_batches(folder, first_columns(folder)):
            rows, own = first, folder.numbering.indices(first["line"])
            if evidence is not None:
                rows = reranked(first, evidence[own], ranks[own])
                for name, kept_as in FIRST_COLUMNS.items():
                    rows = rows.append_column(kept_as, first[name])
            file.write(rows)
            counts.add(rows)
            advance(len(rows))
    return counts


def _stored_names(folder: RunFolder, columns: Sequence[str]) -> list[str]:
    return [FIRST_COLUMNS.get(name, name) for name in columns] if folder.manifest.learnt else list(columns)


def _as_first(rows: pa.Table, columns: Sequence[str]) -> pa.Table:
    rows = rows.rename_columns(list(columns))
    if "flagged" in columns:
        rows = with_columns(rows, {"flagged": rows["score"].to_numpy() >= THRESHOLD})
    return rows
