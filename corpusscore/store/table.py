"""Rank the scored parts and join them into the table. Only a few numbers a pair are ever held at once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusscore import run_files
from corpusscore.atomic import replacing
from corpusscore.checksums import read_checked
from corpusscore.io.shards import bytes_table, read_table
from corpusscore.progress import progress
from corpusscore.rank.verdicts import STATUS_EVIDENCE, Verdicts
from corpusscore.reasons import SCORED
from corpusscore.store.duplicate_ranks import level_copies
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
# Mixed language pairs are put in order at least so many lines at a time.
MERGED_ROWS = 1000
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
        self.reasons.update(_counts(pc.list_flatten(rows["reasons"])))
        self.first_reasons.update(_counts(pc.list_element(rows["reasons"].filter(rows["flagged"]), 0)))
        self.statuses.update(_counts(rows["status"]))

    def for_manifest(self) -> dict[str, Any]:
        return {
            "flagged": self.first_reasons.total(),
            "counts": dict(self.reasons.most_common()),
            "first_reasons": dict(self.first_reasons.most_common()),
            "statuses": dict(self.statuses.most_common()),
        }


def write_table(parts: Mapping[int, Path], pairs: int, run: Path) -> TableCounts:
    """Write the table and the token losses. `parts` has the file of each scored shard, by its first line."""
    paths = [parts[line] for line in sorted(parts)]
    first = min(parts)  # 1, unless they are added to a run
    evidence, notable_lines, schema = _gather(paths, first, pairs)
    suspicion = level_copies(paths, first, evidence) if run_files.CORPUS in schema.names else None
    ranks = ranks_of(evidence, suspicion)
    counts = TableCounts()
    with ExitStack() as stack:
        table_path, tokens_path = stack.enter_context(
            replacing(run / run_files.TABLE, run / run_files.TOKENS)
        )
        table_file = stack.enter_context(GroupWriter(table_path, TABLE_GROUP_ROWS))
        tokens_file = stack.enter_context(GroupWriter(tokens_path, TOKEN_GROUP_ROWS))
        advance = stack.enter_context(progress("Ranking", pairs))
        for part in _in_input_order(parts, schema, first + pairs - 1):
            lines = part["line"].to_numpy()
            table_file.write(_table_rows(part, ranks[lines - first], evidence[lines - first]))
            kept = in_spread(lines, pairs) | np.isin(lines, notable_lines)
            tokens_file.write(part.select(["line", *TOKEN_COLUMNS]).filter(kept))
            counts.add(part)
            advance(len(part))
    return counts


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


def _gather(parts: Sequence[Path], first: int, pairs: int) -> tuple[np.ndarray, np.ndarray, pa.Schema]:
    """Each pair's evidence, the lines that keep their token losses for being notable, and all the columns."""
    evidence = np.full(pairs, np.nan, np.float32)
    top_pairs, schema = TopPairs(), pa.schema([])
    for content in map(read_checked, parts):
        rows = bytes_table(content, NOTABLE_COLUMNS)
        evidence[rows["line"].to_numpy() - first] = rows["evidence"].to_numpy()
        top_pairs = top_pairs.joined(rows)
        # The models of different language pairs may not have the same signals.
        schema = pa.unify_schemas([schema, pa.ipc.open_stream(content).schema])
    assert top_pairs.rows is not None and not np.isnan(evidence).any(), (
        "the parts must give every pair its evidence"
    )
    return evidence, top_pairs.rows["line"].to_numpy(), schema


def _in_input_order(parts: Mapping[int, Path], schema: pa.Schema, last: int) -> Iterator[pa.Table]:
    """The rows of all the parts. Those of mixed language pairs wait until all earlier lines are read."""
    held: list[pa.Table] = []
    start = min(parts)
    for first, following in pairwise([*sorted(parts), last + 1]):
        held.append(read_table(parts[first]))
        if following <= min(last, start + MERGED_ROWS):
            continue
        cuts = [(rows, int(np.searchsorted(rows["line"], following))) for rows in held]
        ready = [schema.empty_table(), *(rows[:cut] for rows, cut in cuts)]
        joined = pa.concat_tables(ready, promote_options="default")
        yield joined.sort_by("line") if len(held) > 1 else joined
        held, start = [rows[cut:] for rows, cut in cuts if cut < len(rows)], following


def _table_rows(part: pa.Table, ranks: np.ndarray, evidence: np.ndarray) -> pa.Table:
    part = part.drop_columns("score").append_column("score", pa.array(Verdicts(evidence, []).score))
    part = part.append_column("rank", pa.array(ranks, pa.int64())).drop_columns(["evidence", *TOKEN_COLUMNS])
    labels = [name for name in run_files.LABELS if name in part.column_names]
    return part.select(list(dict.fromkeys([*LEADING_COLUMNS, *labels, *part.column_names])))


def with_columns(rows: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """The rows with other values in these columns, of the types that they had."""
    for name, values in columns.items():
        field = rows.schema.field(name)
        rows = rows.set_column(rows.column_names.index(name), field, pa.array(values).cast(field.type))
    return rows


def _counts(names: pa.ChunkedArray) -> dict[str, int]:
    return {each["values"]: each["counts"] for each in pc.value_counts(names).to_pylist()}


class GroupWriter:
    """A Parquet writer with the first rows' schema, in groups of at least `group_rows`."""

    def __init__(self, path: Path, group_rows: int) -> None:
        self.path, self.group_rows = path, group_rows
        self.writer: pq.ParquetWriter | None = None
        self.waiting: list[pa.Table] = []

    def __enter__(self) -> "GroupWriter":
        return self

    def __exit__(self, error_type: type | None, *error: object) -> None:
        try:
            if self.waiting and error_type is None:
                self._flush()
        finally:
            if self.writer is not None:
                self.writer.close()

    def write(self, rows: pa.Table) -> None:
        self.waiting.append(rows)
        if sum(map(len, self.waiting)) >= self.group_rows:
            self._flush()

    def _flush(self) -> None:
        rows, self.waiting = pa.concat_tables(self.waiting), []
        if self.writer is None:
            # Text and floats seldom repeat, and statistics for all columns would swell the footer.
            self.writer = pq.ParquetWriter(
                self.path,
                rows.schema,
                compression="zstd",
                use_dictionary=["status"],
                write_statistics=["line", "rank", "score"],
                write_page_checksum=True,
            )
        self.writer.write_table(rows)
