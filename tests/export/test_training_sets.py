"""`--unique`, `--best` and `--balance`, against their rules as worked out one pair at a time."""

import json
import shlex
from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusscore
from corpusscore.errors import UsageError
from corpusscore.export.criteria import REPEATS, Criteria
from corpusscore.export.quotas import share_out
from corpusscore.export.selection import is_kept, select
from corpusscore.guards import duplicates
from tests.support.made_runs import THRESHOLD, Pair, make_run
from tests.support.runs import command

pytestmark = pytest.mark.usefixtures("in_order_of_rank")

VERBS = ("rains", "snows", "freezes", "thaws", "storms")
TOWNS = ("Ulm", "Bonn", "Kiel", "Jena")


def made_pairs():
    """Pairs with many repeats of each kind. `meta` has what makes them so, and groups of unequal size."""
    chance = Random(0)
    for _ in range(150):
        verb, town, ending = (
            chance.choice(VERBS),
            chance.choice(TOWNS),
            chance.choice(["heute", "oft", "nie"]),
        )
        other, score = chance.choice(VERBS[:3]), chance.random() ** 2
        meta = {
            "site": chance.choices("abcd", [12, 5, 2, 1])[0],
            "source": f"{verb} {town}",
            "target": f"{other} {town} {ending}",
            "pair": f"{verb} {other} {town} {ending}",
            "template": f"{verb} {other} {ending}",
        }
        reasons = ("misaligned",) * (score >= THRESHOLD) + ("decoration",) * (chance.random() < 0.1)
        source = f"Today it {verb} in {town}{chance.choice(['.', ' !', ''])}"
        yield Pair(source, f"es {other} in {town} {ending}", score, reasons, meta=meta)


PAIRS = list(made_pairs())
BEST_FIRST = sorted(range(len(PAIRS)), key=lambda row: PAIRS[row].score)
CUTS = st.fixed_dictionaries(
    {
        "max_score": st.none() | st.floats(0, 1),
        "drop": st.sampled_from([(), ("decoration",)]),
        "drop_lines": st.sets(st.integers(1, len(PAIRS)), max_size=9),
        "unique": st.sets(st.sampled_from(REPEATS), max_size=3).map(tuple),
    }
)
SEEDED = settings(max_examples=60, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("sets"), PAIRS, group_rows=64)


def kept_rows(folder, **criteria):
    """Best first."""
    kept = is_kept(select(folder, Criteria.from_keywords(criteria)))
    return [row for row in BEST_FIRST if kept[row]]


def left_by(max_score, drop, drop_lines, unique):
    left = []
    for row in BEST_FIRST:
        pair = PAIRS[row]
        passes = pair.score < THRESHOLD if max_score is None else pair.score <= max_score
        repeats = any(pair.meta[kind] == PAIRS[other].meta[kind] for kind in unique for other in left)
        if passes and not repeats and row + 1 not in drop_lines and not {*drop} & {*pair.reasons}:
            left.append(row)
    return left


@SEEDED
@given(CUTS, st.none() | st.integers(0, 160))
def test_best_is_exactly_the_best_that_are_left_and_no_repeat_survives(folder, cut, best):
    kept, left = kept_rows(folder, **cut, best=best), left_by(**cut)
    assert kept == left[:best]
    for kind in cut["unique"]:
        assert len({PAIRS[row].meta[kind] for row in kept}) == len(kept)


@SEEDED
@given(CUTS, st.integers(0, 120), st.sampled_from([0, 0.3, 0.5, 1]))
def test_the_balance_is_met_with_the_best_of_each_group(folder, cut, best, power):
    kept, left = kept_rows(folder, **cut, best=best, balance=power, balance_by="site"), left_by(**cut)
    assert len(kept) == min(best, len(left))
    sizes, taken = (Counter(PAIRS[row].meta["site"] for row in rows) for rows in (left, kept))
    for site, size in sizes.items():
        own = [row for row in left if PAIRS[row].meta["site"] == site]
        assert [row for row in kept if row in own] == own[: taken[site]]
        # A group with pairs to spare is no more than a pair behind any other, for its weight.
        for other in sizes if taken[site] < size else ():
            assert (taken[site] + 1) / size**power >= (taken[other] - 1) / sizes[other] ** power


@SEEDED
@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=30), st.floats(0, 1), st.floats(0, 1))
def test_shares_add_up_and_fit_their_groups(sizes, fraction, power):
    total = int(fraction * sum(sizes))
    shares = share_out(total, np.array(sizes), power)
    assert shares.sum() == total and (shares >= 0).all() and (shares <= sizes).all()


@settings(SEEDED, max_examples=12)
@given(CUTS, st.integers(0, 100))
def test_kept_plus_rejected_is_the_input(folder, tmp_path_factory, cut, best):
    out = tmp_path_factory.mktemp("export")
    summary = corpusscore.load(folder.path).export(
        out / "kept.tsv", rejects=out / "rejects.jsonl", best=best, balance=0.5, balance_by="site", **cut
    )
    kept = [tuple(line.split("\t")) for line in (out / "kept.tsv").read_text().splitlines()]
    rejects = list(map(json.loads, (out / "rejects.jsonl").read_text().splitlines()))
    rejected = [(row["source"], row["target"]) for row in rejects]
    assert sorted(kept + rejected) == sorted((pair.source, pair.target) for pair in PAIRS)
    assert summary.by_reason.get("repeat", 0) == sum(row["dropped_by"] == "repeat" for row in rejects)


def test_repeats_do_not_depend_on_how_the_keys_are_sorted(folder, monkeypatch):
    whole = kept_rows(folder, unique=("source", "template"))
    monkeypatch.setattr(duplicates, "KEYS_PER_PART", 16)
    assert kept_rows(folder, unique=("source", "template")) == whole


def test_a_fraction_is_reached_in_spite_of_repeats(folder):
    assert kept_rows(folder, keep_fraction=0.5, unique=("pair",)) == left_by(1, (), (), ("pair",))[:75]


def test_a_word_budget_is_shared_equally(folder):
    kept = kept_rows(folder, word_budget=80, balance=0, balance_by="site")
    words = Counter()
    for row in kept:
        words[PAIRS[row].meta["site"]] += len(PAIRS[row].source.split())
    assert len(words) == 4 and all(20 - 6 < count <= 20 for count in words.values())


def test_lines_that_the_user_names_stay_and_count_towards_the_best(folder, capsys):
    worst = BEST_FIRST[-1]
    copies = [row for row in BEST_FIRST if PAIRS[row].meta["source"] == PAIRS[worst].meta["source"]]
    kept = kept_rows(folder, keep_lines=[worst + 1], unique=("source",), best=5)
    assert len(kept) == 5 and [row for row in kept if row in copies] == [worst] != copies
    assert (
        len(kept_rows(folder, best=999)) < 999 and "Warning: --best asks for 999" in capsys.readouterr().err
    )


def test_the_card_counts_what_went_and_its_command_repeats_the_export(folder, tmp_path):
    out, card = tmp_path / "a b.tsv", tmp_path / "card.md"
    options = ("--unique", "source", "--best", 9, "--balance", 0, "--balance-by", "site", "--card", card)
    assert command("export", folder.path, out, *options) == 0
    text, first = card.read_text(), out.read_bytes()
    assert "9 of 150 pairs were kept" in text and "| repeat |" in text and "| train.en |" in text
    out.unlink()
    card.unlink()
    assert command(*shlex.split(text.splitlines()[-1])[1:]) == 0
    assert (out.read_bytes(), card.read_text()) == (first, text)


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ({"unique": ("line",)}, "pair, source, target or template"),
        ({"best": 1.5}, "whole number"),
        ({"best": 5, "balance": 2}, "from 0 to 1"),
        ({"balance": 0}, "shares out --best"),
        ({"best": 5, "balance_by": "site"}, "needs --balance:"),
        ({"best": 5, "balance": 0}, "needs --balance-by"),
        ({"best": 5, "balance": 0, "balance_by": "host"}, "no column 'host'. Choose from languages, site"),
    ],
)
def test_senseless_options_are_refused(folder, criteria, message):
    with pytest.raises(UsageError, match=message):
        kept_rows(folder, **criteria)
