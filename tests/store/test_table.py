"""Ranking and joining, on made-up parts."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusscore.checksums import write_checked
from corpusscore.errors import UsageError
from corpusscore.io.shards import table_bytes
from corpusscore.store import groups, ranking
from corpusscore.store import table as table_module
from corpusscore.store.folder import NO_VALUE, RunFolder
from corpusscore.store.manifest import Group, Manifest
from corpusscore.store.table import LEADING_COLUMNS, ranks_of

PAIRS, PART = 600, 70


def made_up_rows(pairs=PAIRS):
    random = np.random.default_rng(0)
    evidence = random.normal(size=pairs).round(1).astype(np.float32)  # with many ties
    evidence -= np.float32(1.05)
    flagged = evidence >= 0
    lines = np.arange(1, pairs + 1)
    rows = {name: np.zeros(pairs) for name in LEADING_COLUMNS if name != "rank"}
    rows |= {
        "line": lines,
        "status": ["scored"] * pairs,
        "target_tokens": [None if line == 500 else int(line) for line in lines],
        "evidence": evidence,
        "flagged": flagged,
        "reasons": [
            ["length" if line % 7 else "numbers"] * int(flag) + ["duplicate"] * int(line % 50 == 0)
            for line, flag in zip(lines, flagged, strict=True)
        ],
        "meta_url": [
            f"https://user@WWW.site{line % 3}.example:80/{line}" if line > 9 else None for line in lines
        ],
        "meta_confidence": [f"0.{line}" for line in lines],
        "meta_domain": ["law" if line % 4 else f"rare {line}" for line in lines],
    }
    return pa.table(rows | {name: [[int(line)] for line in lines] for name in table_module.TOKEN_COLUMNS})


@pytest.fixture
def rows(monkeypatch):
    for name, value in {
        "SPREAD": 20,
        "WORST": 15,
        "WORST_OF_EACH_REASON": 4,
        "EACH_SIDE_OF_THE_CUT": 3,
    }.items():
        monkeypatch.setattr(table_module, name, value)
    return made_up_rows()


@pytest.fixture
def folder(rows, tmp_path, monkeypatch):
    """The parts are those of three language pairs, whose rows are mixed."""
    monkeypatch.setattr(ranking, "MERGED_ROWS", 50)
    parts, owners = {}, np.random.default_rng(0).choice(3, PAIRS, p=[0.8, 0.19, 0.01])
    for own in (rows.filter(owners == owner) for owner in range(3)):
        for part in (own.slice(start, PART) for start in range(0, len(own), PART)):
            line = part["line"][0].as_py()
            parts[line] = tmp_path / f"part-{line}"
            write_checked(parts[line], table_bytes(part))
    folder = RunFolder(tmp_path, Manifest("made up", PAIRS))
    return folder.staged(**ranking.write_table(folder, parts).for_manifest())


def worst_first(rows, reason=None):
    listed = [row for row in rows.to_pylist() if reason is None or reason in row["reasons"]]
    return [row["line"] for row in sorted(listed, key=lambda row: (-row["evidence"], row["line"]))]


def test_ranks_follow_the_evidence_and_then_the_line():
    assert ranks_of(np.array([0, np.inf, 2, 0, -np.inf, 2], np.float32)).tolist() == [4, 1, 2, 5, 6, 3]


@pytest.mark.parametrize("pairs", [255, 256, 65_535, 65_536])
def test_the_last_rank_fits_its_type(pairs):
    assert ranks_of(np.zeros(pairs, np.float32)).tolist() == list(range(1, pairs + 1))


def test_the_table_is_in_input_order_and_ranked_as_a_whole(rows, folder):
    table = pq.read_table(folder.table_path)
    assert table.column_names == [*LEADING_COLUMNS, "meta_url", "meta_confidence", "meta_domain"]
    assert table["line"].to_pylist() == list(range(1, PAIRS + 1))
    assert table.sort_by("rank")["line"].to_pylist() == worst_first(rows)


def test_the_counts(rows, folder):
    manifest = folder.manifest
    assert manifest.flagged == sum(rows["flagged"].to_pylist())
    assert manifest.counts["duplicate"] == PAIRS // 50
    assert set(manifest.first_reasons) == {"length", "numbers"}


@pytest.mark.parametrize(
    ("n", "reason"), [(0, None), (5, None), (9999, None), (3, "length"), (99, "numbers")]
)
def test_the_worst_lines(rows, folder, n, reason):
    assert folder.worst_lines(n, reason).tolist() == worst_first(rows, reason)[:n]


def test_rows_come_in_the_order_asked_for(folder):
    lines = [600, 1, 71, 70, 600]
    assert folder.rows(lines, ["line"])["line"].to_pylist() == lines
    assert folder.rows([]).schema == folder.schema
    with pytest.raises(UsageError, match="no line 601: the run has lines 1 to 600"):
        folder.rows([601, 10**30])


def test_a_null_in_a_later_group_reads_as_nan(folder):
    expected = [np.nan if line == 500 else line for line in range(1, PAIRS + 1)]
    np.testing.assert_array_equal(folder.column("target_tokens"), expected)


def test_token_losses_are_kept_where_people_look(rows, folder):
    order, cut = worst_first(rows), folder.manifest.flagged
    wanted = {*order[:15], *order[cut - 3 : cut + 3], *range(1, PAIRS + 1, 30)}
    for reason in ("length", "numbers", "duplicate"):
        wanted.update(worst_first(rows, reason)[:4])
    assert folder.token_lines.tolist() == sorted(wanted)
    found = folder.with_tokens(folder.rows(range(PAIRS, 0, -1)))["target_ends"].to_pylist()
    assert found == [[line] if line in wanted else None for line in range(PAIRS, 0, -1)]


def test_a_chunk_drops_no_token_losses_that_the_whole_keeps(rows):
    leaders, admitted = table_module.TopPairs(), np.zeros(PAIRS, bool)
    for start in np.random.default_rng(0).permutation(range(0, PAIRS, PART)):
        part = rows.slice(start, PART)
        admitted[start : start + PART] = leaders.admits(part)
        leaders = leaders.joined(part)
    wanted = table_module.TopPairs().admits(rows)
    assert sorted(leaders.rows["line"].to_pylist()) == (np.flatnonzero(wanted) + 1).tolist()
    assert admitted[wanted].all()
    assert admitted.sum() < PAIRS / 4


def group(rows, name, belongs):
    flags = [row["flagged"] for row in rows.to_pylist() if belongs(row["line"])]
    return Group(name, len(flags), sum(flags))


def test_a_column_of_urls_is_counted_by_host_unasked(rows, folder):
    (hosts,) = groups.count_groups(folder, None)
    assert (hosts.column, hosts.by_host, hosts.other_pairs, len(hosts.groups)) == ("url", True, 0, 4)
    assert group(rows, "site1.example", lambda line: line > 9 and line % 3 == 1) in hosts.groups
    assert hosts.groups[-1] == group(rows, NO_VALUE, lambda line: line <= 9)


def test_large_groups_are_exact_among_more_than_can_be_tracked(rows, folder, monkeypatch):
    monkeypatch.setattr(groups, "TRACKED_GROUPS", 10)
    monkeypatch.setattr(groups, "LISTED_GROUPS", 1)
    domains = groups.count_groups(folder, "domain")[0]
    assert domains.groups == (group(rows, "law", lambda line: line % 4),)
    assert domains.other_pairs == PAIRS // 4
