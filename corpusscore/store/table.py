"""The table's columns and counts, the pairs that keep their token losses, and the writer of both files."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusscore.rank.verdicts import STATUS_EVIDENCE
from corpusscore.reasons import SCORED
from corpusscore.text.ragged import Floats

TOKEN_COLUMNS = [
    "source_ends",
    "source_losses",
    "target_ends",
    "target_losses",
    "source_words",
    "target_words",
]
# What makes a pair notable.
NOTABLE_COLUMNS = ["line", "status", "evidence", "flagged", "reasons"]

# A corpus of up to this many pairs keeps them all, and a larger one an even spread of about this many.
SPREAD = 100_000
# More than the report and `show` list at each of these places.
WORST = 3_000
WORST_OF_EACH_REASON = 200
EACH_SIDE_OF_THE_CUT = 500

# The table's first columns. The signals follow, and then what else the input said.
LEADING_COLUMNS = (
    *("line", "source", "target", "status", "loss", "loss_sum", "source_tokens", "target_tokens"),
    *("nonfinite", "score", "rank", "flagged", "reasons"),
)
# Small, since a view reads a whole group to shade one pair.
TOKEN_GROUP_ROWS = 4096
# Fewer would swell the table's footer, which every view reads.
TABLE_GROUP_ROWS = 8192
_STRONGEST = max(STATUS_EVIDENCE.values())


def in_spread(lines: np.ndarray, pairs: int) -> np.ndarray:
    """Which of these lines are among the evenly spread pairs that keep their token losses."""
    stride = -(-pairs // SPREAD)
    return (lines - 1) % stride == 0


@dataclass(frozen=True)
class TopPairs:
    """The notable pairs among those seen so far: the worst, and those at the cut.

    A pair that is notable in the whole corpus is notable in any part of it. So a shard may drop the token
    losses of every pair that these outdo, whichever shards those came from.
    """

    rows: pa.Table | None = None

    def admits(self, rows: pa.Table) -> np.ndarray:
        """For each of `rows`, whether it would be among the top pairs."""
        return _notable(self._beside(rows))[: len(rows)]

    def joined(self, rows: pa.Table) -> "TopPairs":
        candidates = self._beside(rows)
        return TopPairs(candidates.filter(_notable(candidates)).combine_chunks())

    def _beside(self, rows: pa.Table) -> pa.Table:
        rows = rows.select(NOTABLE_COLUMNS)
        return rows if self.rows is None else pa.concat_tables([rows, self.rows])


def _notable(rows: pa.Table) -> np.ndarray:
    worst_first = np.lexsort((rows["line"].to_numpy(), -rows["evidence"].to_numpy()))
    rows = rows.take(worst_first)
    scored = pc.equal(rows["status"], SCORED).to_numpy()
    flagged = rows["flagged"].to_numpy()
    chosen = [
        np.flatnonzero(scored)[:WORST],
        np.flatnonzero(scored & flagged)[-EACH_SIDE_OF_THE_CUT:],
        np.flatnonzero(scored & ~flagged)[:EACH_SIDE_OF_THE_CUT],
    ]
    reasons = rows["reasons"].combine_chunks()
    names, owners = pc.list_flatten(reasons), pc.list_parent_indices(reasons)
    for name in names.unique():
        carriers = owners.filter(pc.equal(names, name)).to_numpy()
        chosen.append(carriers[scored[carriers]][:WORST_OF_EACH_REASON])
    keep = np.zeros(len(rows), bool)
    keep[worst_first[np.concatenate(chosen)]] = True
    return keep


@dataclass
class TableCounts:
    """How many pairs have each reason and each status."""

    reasons: Counter[str] = field(default_factory=Counter)
    first_reasons: Counter[str] = field(default_factory=Counter)  # of flagged pairs
    statuses: Counter[str] = field(default_factory=Counter)

    def add(self, rows: pa.Table) -> None:
        self.reasons.update(value_counts(pc.list_flatten(rows["reasons"])))
        self.first_reasons.update(value_counts(pc.list_element(rows["reasons"].filter(rows["flagged"]), 0)))
        self.statuses.update(value_counts(rows["status"]))

    def for_manifest(self) -> dict[str, Any]:
        return {
            "flagged": self.first_reasons.total(),
            "counts": dict(self.reasons.most_common()),
            "first_reasons": dict(self.first_reasons.most_common()),
            "statuses": dict(self.statuses.most_common()),
        }


def evidence_of(rows: pa.Table | pa.RecordBatch) -> Floats:
    """The log odds behind each row's score."""
    scores = rows["score"].to_numpy()
    with np.errstate(divide="ignore"):
        return (np.log(scores) - np.log1p(-scores)).clip(-_STRONGEST, _STRONGEST).astype(np.float32)


def ranks_of(evidence: np.ndarray, suspicion: np.ndarray | None = None) -> np.ndarray:
    """Each pair's rank: 1 for the strongest evidence. Of equals, the more suspect and then the earlier."""
    worst_first = (
        np.argsort(-evidence, kind="stable") if suspicion is None else np.lexsort((-suspicion, -evidence))
    )
    kind = np.min_scalar_type(len(evidence))
    ranks = np.empty(len(evidence), kind)
    ranks[worst_first] = np.arange(1, len(evidence) + 1, dtype=kind)
    return ranks


def numbered(names: pa.Array | pa.ChunkedArray, numbers: dict[Any, int]) -> np.ndarray:
    """The number of each name. `numbers` gains the new ones, in the order in which they come."""
    distinct = names.unique()
    own = [numbers.setdefault(name, len(numbers)) for name in distinct.to_pylist()]
    return np.array(own, np.uint32)[np.asarray(pc.index_in(names, distinct))]


def with_columns(rows: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """The rows with other values in these columns, of the types that they had."""
    for name, values in columns.items():
        field = rows.schema.field(name)
        values = values if isinstance(values, pa.ChunkedArray) else pa.array(values)
        rows = rows.set_column(rows.schema.get_field_index(name), field, values.cast(field.type))
    return rows


def value_counts(names: pa.Array | pa.ChunkedArray) -> dict[str, int]:
    return {each["values"]: each["counts"] for each in pc.value_counts(names).to_pylist()}


class GroupWriter:
    """A Parquet writer with the first rows' schema, in groups of at least `group_rows`.

    A thread encodes each group while the caller prepares the next.
    """

    def __init__(self, path: Path, group_rows: int) -> None:
        self.path, self.group_rows = path, group_rows
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._thread = ThreadPoolExecutor(1)
        self._written = self._thread.submit(lambda: None)

    def __enter__(self) -> "GroupWriter":
        return self

    def __exit__(self, error_type: type | None, *error: object) -> None:
        with ExitStack() as ending:  # which runs its steps last to first
            ending.callback(lambda: self._writer and self._writer.close())
            ending.callback(self._thread.shutdown)
            if error_type is None:
                self._flush()
                self._written.result()

    def write(self, rows: pa.Table) -> None:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= self.group_rows:
            self._flush()

    def _flush(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = pa.concat_tables(self._waiting), []
        self._written.result()
        self._writer = self._writer or _parquet_writer(self.path, rows.schema)
        self._written = self._thread.submit(self._writer.write_table, rows)


def _parquet_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # To compress the signals would save a fifth of the table, and make it twice as slow to read.
    codecs = {
        each.name + ".list.element" * pa.types.is_list(each.type): "none"
        if pa.types.is_floating(each.type)
        else "zstd"
        for each in schema
    }
    # Text and floats seldom repeat, and statistics for all columns would swell the footer.
    return pq.ParquetWriter(
        path,
        schema,
        compression=codecs,
        use_dictionary=["status"],
        write_statistics=["line", "rank", "score"],
        write_page_checksum=True,
    )
