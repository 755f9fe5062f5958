"""The table of an updated run: the old rows that stay, then the added ones, ranked together."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from corpusscore import run_files
from corpusscore.atomic import replacing
from corpusscore.guards.duplicates import add_duplicate_faults
from corpusscore.progress import progress
from corpusscore.rank.fault_weights import GUARD_EVIDENCE
from corpusscore.rank.reason_lists import has_reason, with_reason
from corpusscore.rank.verdicts import Verdicts
from corpusscore.reasons import SCORED, Fault, faults_behind
from corpusscore.store.folder import RunFolder
from corpusscore.store.repeats import in_direction, text_keys
from corpusscore.store.table import (
    TABLE_GROUP_ROWS,
    TOKEN_GROUP_ROWS,
    GroupWriter,
    TableCounts,
    evidence_of,
    ranks_of,
    with_columns,
)
from corpusscore.text.hashing import pair_hashes

_OVERLAP, _REPEAT = "test_overlap", "duplicate"


def write_merged(
    parts: Callable[[], Iterator[pa.Table]], merged: RunFolder, overlaps: NDArray[np.bool_]
) -> TableCounts:
    """Write the table of `merged`, from rows that `parts` gives each time that it is called.

    A row keeps its score, unless it is among the `overlaps` with a test set for the first time. Repeats are
    found anew, since a first copy may have gone.
    """
    pairs, schema, start = len(overlaps), pa.schema([]), 0
    evidence, order, keys = np.empty(pairs, np.float32), np.empty(pairs), np.empty((2, pairs), np.uint64)
    faults, overlaps = np.zeros(pairs, np.uint32), overlaps.copy()
    with progress("Finding repeats", pairs) as advance:
        for rows in parts():
            own, start = slice(start, start + len(rows)), start + len(rows)
            evidence[own], order[own], keys[:, own] = evidence_of(rows), rows["rank"], _keys(rows, merged)
            # To stand in for the faults, by which a pair counts as no first copy.
            faults[own] = np.where(rows["flagged"], Fault.SHIFTED.value, 0)
            faults[own][np.asarray(pc.not_equal(rows["status"], SCORED))] = Fault.MALFORMED.value
            overlaps[own] &= ~has_reason(rows["reasons"], _OVERLAP)
            schema = pa.unify_schemas([schema, rows.schema])
            advance(len(rows))
    add_duplicate_faults(faults, *keys)
    evidence[overlaps] = np.logaddexp(evidence[overlaps], GUARD_EVIDENCE[Fault.TEST_OVERLAP])
    ranks, counts, start = ranks_of(evidence, -order), TableCounts(), 0
    with replacing(merged.table_path) as (path,), GroupWriter(path, TABLE_GROUP_ROWS) as file:
        for rows in parts():
            own, start = slice(start, start + len(rows)), start + len(rows)
            reasons, verdicts = rows["reasons"], Verdicts(evidence[own], [])
            reasons = with_reason(
                reasons, _OVERLAP, overlaps[own] | has_reason(reasons, _OVERLAP), leads=True
            )
            reasons = with_reason(reasons, _REPEAT, faults[own] & faults_behind(_REPEAT) != 0)
            changed = {
                "score": np.where(overlaps[own], verdicts.score, rows["score"]),
                "flagged": overlaps[own] | np.asarray(rows["flagged"]),
                "rank": ranks[own],
                "reasons": reasons,
            }
            rows = pa.concat_tables(
                [schema.empty_table(), with_columns(rows, changed)], promote_options="default"
            )
            file.write(rows)
            counts.add(rows)
    return counts


def write_merged_tokens(runs: Iterable[Path], merged: RunFolder) -> None:
    """Join the token losses of these runs, less those of the lines that `merged` lacks."""
    place = merged.table_path.with_name(run_files.TOKENS)
    with replacing(place) as (path,), GroupWriter(path, TOKEN_GROUP_ROWS) as file:
        for run in runs:
            with pq.ParquetFile(run / run_files.TOKENS) as tokens:
                for batch in tokens.iter_batches(TOKEN_GROUP_ROWS, use_threads=False):
                    file.write(pa.table(batch.filter(merged.numbering.exists(batch["line"]))))


def _keys(rows: pa.Table, merged: RunFolder) -> list[NDArray[np.uint64]]:
    """Each pair's key among exact repeats, and its key among near ones."""
    exact = pair_hashes(*(pc.utf8_normalize(rows[side], "NFC").to_pylist() for side in run_files.SIDES))
    return [in_direction(keys, rows, merged) for keys in (exact, text_keys(rows, "pair"))]
