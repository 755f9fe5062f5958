"""Rank the scored shards, with the rows that an update keeps, and join them into the table.

Only a few numbers a pair are ever held at once.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusscore import run_files
from corpusscore.guards.duplicates import add_duplicate_faults, members_by_key
from corpusscore.io.shards import bytes_table, read_table
from corpusscore.progress import progress
from corpusscore.rank.reason_lists import has_reason, with_reason
from corpusscore.rank.verdicts import Verdicts
from corpusscore.reasons import faults_behind
from corpusscore.store.folder import RunFolder
from corpusscore.store.merging import KeptRows
from corpusscore.store.table import (
    LEADING_COLUMNS,
    NOTABLE_COLUMNS,
    TABLE_GROUP_ROWS,
    TOKEN_COLUMNS,
    TOKEN_GROUP_ROWS,
    GroupWriter,
    TableCounts,
    TopPairs,
    in_spread,
    numbered,
    ranks_of,
    with_columns,
)
from corpusscore.text.hashing import is_among

# Mixed language pairs are put in order at least so many lines at a time.
MERGED_ROWS = 1000
# A pair's evidence moves this little with the batch that it is scored in, even at half precision.
ROUNDING = 0.05

_OVERLAP, _REPEAT = "test_overlap", "duplicate"


def write_table(folder: RunFolder, parts: Mapping[int, Path], kept: KeptRows | None = None) -> TableCounts:
    """Write the table and the token losses into the folder's stage, and complete any keys that are there.

    `parts` has the file of each scored shard, by its first line.
    """
    numbering, known = folder.numbering, kept.pairs if kept else 0
    evidence, notable, schema = _gather(folder, parts, kept)
    assert not np.isnan(evidence[known:]).any(), "the parts must give every pair its evidence"
    suspicion = repeats = None
    if (folder.stage / run_files.KEYS).exists():
        suspicion, repeats = _compare_copies(folder, parts, kept, evidence, run_files.CORPUS in schema.names)
    ranks, counts = ranks_of(evidence, suspicion), TableCounts()
    with (
        GroupWriter(folder.stage / run_files.TABLE, TABLE_GROUP_ROWS) as table,
        GroupWriter(folder.stage / run_files.TOKENS, TOKEN_GROUP_ROWS) as tokens,
        progress("Ranking", numbering.pairs) as advance,
    ):
        for rows in kept.tokens() if kept else ():
            tokens.write(rows)
        for rows in chain(kept.rows() if kept else (), _in_input_order(parts, numbering.last)):
            lines = rows["line"].to_numpy()
            own, reasons = numbering.indices(lines), rows["reasons"]
            if own[0] >= known:
                wanted = in_spread(lines, numbering.pairs - known) | is_among(lines, notable)
                tokens.write(rows.select(["line", *TOKEN_COLUMNS]).filter(wanted))
            elif kept and kept.overlaps[own].any():
                wanted = kept.overlaps[own] | has_reason(reasons, _OVERLAP)
                reasons = with_reason(reasons, _OVERLAP, wanted, leads=True)
            if repeats is not None:
                reasons = with_reason(reasons, _REPEAT, repeats[own])
            verdicts = Verdicts(evidence[own], [])
            ranked = {"score": verdicts.score, "rank": ranks[own], "flagged": verdicts.flagged}
            rows = with_columns(_conformed(rows, schema), ranked | {"reasons": reasons})
            table.write(rows)
            counts.add(rows)
            advance(len(rows))
    return counts


def _gather(
    folder: RunFolder, parts: Mapping[int, Path], kept: KeptRows | None
) -> tuple[np.ndarray, np.ndarray, pa.Schema]:
    """The evidence of the parts' pairs, the notable among their lines, and the columns of the table."""
    evidence, top_pairs = np.full(folder.manifest.pairs, np.nan, np.float32), TopPairs()
    schema = next(kept.rows()).schema if kept and kept.pairs else pa.schema([("rank", pa.int64())])
    for line in sorted(parts):
        rows, own = _peek(parts[line], NOTABLE_COLUMNS)
        evidence[folder.numbering.indices(rows["line"])] = rows["evidence"].to_numpy()
        top_pairs = top_pairs.joined(rows)
        schema = pa.unify_schemas([schema, own])  # the models of two language pairs may differ in signals
    labels = (name for name in run_files.LABELS if name in schema.names)
    names = dict.fromkeys([*LEADING_COLUMNS, *labels, *schema.names])
    fields = [schema.field(name) for name in names if name not in ("evidence", *TOKEN_COLUMNS)]
    return evidence, np.sort(top_pairs.rows["line"] if top_pairs.rows else []), pa.schema(fields)


def _peek(part: Path, columns: Sequence[str]) -> tuple[pa.Table, pa.Schema]:
    """A few of a part's columns, and its whole schema. The rest is neither read nor, as yet, checked."""
    with pa.memory_map(str(part)) as file:
        content = file.read_buffer()
        return bytes_table(content, columns), pa.ipc.open_stream(content).schema


def _compare_copies(
    folder: RunFolder,
    parts: Mapping[int, Path],
    kept: KeptRows | None,
    evidence: np.ndarray,
    is_labelled: bool,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Settle the `evidence` of copies, and of the kept rows, and store it with the keys.

    Returns the flagged share of each pair's corpus, by which the cleanest corpus's copy ranks best. For an
    update it also says which pairs are repeats, since a first copy may be an old one, or have gone.
    """
    keys, known = folder.keys(), kept.pairs if kept else 0
    evidence[:known] = keys["evidence"][:known]
    corpus_of, fit_of = np.zeros(len(keys), np.uint32), np.zeros(len(keys), np.uint16)
    if is_labelled:
        columns, corpora = ["line", *run_files.LABELS], dict[str, int]()
        added = (_peek(path, columns)[0] for path in parts.values())
        for rows in chain(kept.rows(columns) if kept else (), added):
            own = folder.numbering.indices(rows["line"])
            corpus_of[own], fit_of[own] = numbered(rows[run_files.CORPUS], corpora), folder.fits_of(rows)[0]
        _level(keys["exact"], evidence, known)
    keys["evidence"] = evidence
    (folder.stage / run_files.KEYS).write_bytes(keys.data)
    repeats = None
    if known:
        faults = keys["faults"] & ~np.uint32(faults_behind(_REPEAT))
        keys["exact"] += fit_of
        keys["near"] += fit_of
        add_duplicate_faults(faults, keys["exact"], keys["near"])
        repeats = faults & faults_behind(_REPEAT) != 0
    del keys
    shares = np.bincount(corpus_of, evidence >= 0) / np.bincount(corpus_of)
    return shares.astype(np.float32)[corpus_of] if is_labelled else None, repeats


def _level(keys: np.ndarray, evidence: np.ndarray, known: int) -> None:
    """Give each pair after the `known` the evidence of its first copy, where only rounding parts them."""
    for members in members_by_key(keys, lambda block: np.isfinite(evidence[block])):
        is_first = np.append(True, np.diff(keys[members]) != 0)[: len(members)]
        own, first = evidence[members], evidence[members[is_first]][is_first.cumsum(dtype=np.int32) - 1]
        is_alike = (abs(own - first) < ROUNDING) & ((own >= 0) == (first >= 0)) & (members >= known)
        evidence[members[is_alike]] = first[is_alike]


def _in_input_order(parts: Mapping[int, Path], last: int) -> Iterator[pa.Table]:
    """The rows of all the parts. Those of mixed language pairs wait until all earlier lines are read."""
    held: list[pa.Table] = []
    start = min(parts, default=0)
    for first, following in pairwise([*sorted(parts), last + 1]):
        held.append(read_table(parts[first]))
        if following <= min(last, start + MERGED_ROWS):
            continue
        cuts = [(rows, int(np.searchsorted(rows["line"], following))) for rows in held]
        joined = pa.concat_tables([rows[:cut] for rows, cut in cuts], promote_options="default")
        yield joined.sort_by("line") if len(held) > 1 else joined
        held, start = [rows[cut:] for rows, cut in cuts if cut < len(rows)], following


def _conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The rows with just these columns. One that they lack is null."""
    names = set(rows.column_names)
    columns = [rows[each.name] if each.name in names else pa.nulls(len(rows), each.type) for each in schema]
    return pa.table(columns, schema=schema)
