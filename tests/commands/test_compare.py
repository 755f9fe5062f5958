"""`compare`, against a plain join of the two tables."""

from dataclasses import replace
from random import Random

import pytest

import corpusscore
from tests.support.made_runs import HOSTILE, Pair, make_run, varied_pairs
from tests.support.runs import command


def rescored(pair, chance):
    score = chance.random() ** 3
    return replace(pair, score=score, reasons=("misaligned",) * (score >= 0.5)) if pair.loss else pair


def verdicts(run, **options):
    table = run.table[["line", "source", "target"]].copy()
    table["copy"] = table.groupby(["source", "target"]).cumcount()
    return table.assign(kept=table["line"].isin(run.kept(**options)["line"]))


@pytest.mark.parametrize("seed", range(3))
def test_the_counts_and_the_crossed_pairs_are_those_of_a_join(tmp_path, seed):
    chance, pairs = Random(seed), varied_pairs(200, seed)
    later = [rescored(pair, chance) for pair in chance.sample(pairs[30:], 160)] + pairs[:5] * 2
    first, second = (
        corpusscore.load(make_run(tmp_path / name, own, 50).path)
        for name, own in (("a", pairs[10:]), ("b", later))
    )
    found = first.compare(second, after={"max_score": 0.3})
    joined = verdicts(first).merge(
        verdicts(second, max_score=0.3), "outer", on=["source", "target", "copy"], indicator="side"
    )
    both = joined[joined["side"] == "both"]
    crossed = both[both["kept_x"] != both["kept_y"]].sort_values("line_y")
    assert (found.added, found.removed) == tuple(joined["side"].value_counts()[["right_only", "left_only"]])
    assert (found.now_kept, found.now_dropped) == (crossed["kept_y"].sum(), crossed["kept_x"].sum())
    assert found.moved == (both["line_x"] != both["line_y"]).sum()
    assert found.crossed[["line_before", "line", "source"]].to_numpy().tolist() == (
        crossed[["line_x", "line_y", "source"]].to_numpy().tolist()
    )
    assert found.by_reason["dropped_after"].to_dict() == dict.fromkeys(found.by_reason.index, 0) | (
        second.export(dry_run=True, max_score=0.3).by_reason
    )
    assert "--drop-lines" in repr(found)


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path, [Pair(text, "Ziel", 0.4) for text in HOSTILE] + [Pair("good", "gut")]).path


def test_two_sets_of_options_on_one_run_and_text_stays_text(run, capsys):
    assert command("compare", run, "--after", "--max-score 0.3 --drop numbers", "--top", 9) == 0
    printed = capsys.readouterr().out
    assert f"now kept: 0, and now dropped: {len(HOSTILE)}." in printed
    assert "\x1b" not in printed and r"\x1b[31mred" in printed
    page = corpusscore.load(run).compare(before={"max_score": 0.3}, top=9)._repr_html_()
    assert "Now kept" in page and "&lt;script&gt;" in page and "<script" not in page


def test_mistakes_are_named_as_they_were_written(run, capsys):
    assert command("compare", run) == 2
    assert command("compare", run, "--after", "--max-score 3") == 2
    said = capsys.readouterr().err
    assert "nothing to compare" in said and "--max-score must be" in said
    with pytest.raises(corpusscore.CorpusScoreError, match="Did you mean 'max_score'"):
        corpusscore.load(run).compare(after={"max_scor": 0.3})
