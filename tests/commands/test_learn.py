"""`learn`, `to_review` and `estimate`, on runs with chosen scores and on real ones."""

import io
import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import corpusscore
from corpusscore import CorpusScoreError
from corpusscore.review import review as review_module
from corpusscore.store import replacement
from tests.support.made_runs import Pair, learnable_pairs, make_run, review_by_truth
from tests.support.runs import command, listing, manifest_of, sample_lines, score, table_of, write_sides

FORMATS = Path(__file__).resolve().parents[1] / "formats"
PAIRS = learnable_pairs(1200)
SENTENCE = "the dog runs across the field"


def run_of(base, pairs=PAIRS):
    return corpusscore.load(make_run(base, pairs, group_rows=250).path)


@pytest.fixture
def run(tmp_path):
    return run_of(tmp_path)


@pytest.fixture
def real_run(tmp_path, sample_run):
    return corpusscore.load(shutil.copytree(sample_run, tmp_path / "run"))


def unmarked_f1(run):
    marked = pd.read_csv(run.path / "decisions.tsv", sep="\t").line
    rest = run.table[~run.table.line.isin(marked)]
    return f1_score(rest.meta_bad == "1", rest.flagged)


def drop_the_short(run):
    """Marks that the first ranking has no notion of."""
    passed = run.table[~run.table.flagged].sort_values("length")
    run.mark(passed.head(30), keep=False)
    run.mark(passed.tail(300).iloc[::10], keep=True)


def test_marks_improve_the_flags_of_other_pairs_and_a_users_score_improves_them_more(run):
    review_by_truth(run, 100)
    first = unmarked_f1(run)
    summary = run.learn()
    learnt = unmarked_f1(run)
    assert learnt > first + 0.25
    assert (summary.marks, summary.flagged) == (100, run.table.flagged.sum())
    assert "lower in qe" in repr(run.learn(use="qe"))
    assert unmarked_f1(run) > learnt + 0.1
    assert "qe is no longer weighed" in repr(run.learn())
    assert unmarked_f1(run) == learnt


def test_the_table_the_manifest_the_views_and_the_export_agree(run, tmp_path):
    first = run.table
    review_by_truth(run, 60)
    run.learn()
    table, manifest = run.table, manifest_of(run.path)
    by_rank = table.sort_values("rank")
    assert by_rank["rank"].tolist() == list(range(1, len(PAIRS) + 1))
    assert by_rank.score.is_monotonic_decreasing
    assert table.flagged.equals(table.score >= 0.5)
    assert table.reasons.map(bool).equals(table.flagged)
    assert (table.reasons[table.flagged & ~first.flagged].str[0] == "learnt").all()
    assert table.first_score.equals(first.score)
    assert manifest["flagged"] == table.flagged.sum() == sum(manifest["first_reasons"].values())
    outliers = pd.read_csv(run.path / "outliers.tsv", sep="\t")
    assert (
        outliers.line.tolist()
        == by_rank.line[by_rank.flagged].tolist()
        == run.worst(len(outliers)).line.tolist()
    )
    assert "learnt from 60 marks" in repr(run)
    assert "learnt from 60 marks" in (run.path / "report.html").read_text()
    run.export(tmp_path / "out.tsv", card=tmp_path / "card.md")
    assert "corpusscore learn" in (tmp_path / "card.md").read_text()
    decided = pd.read_csv(run.path / "decisions.tsv", sep="\t").set_index("line").decision
    kept = (table.line.map(decided) == "keep") | ~(table.flagged | table.line.isin(decided.index))
    assert run.kept().line.tolist() == table.line[kept].tolist()


def test_undo_restores_every_file_but_the_decisions(real_run):
    before, first = listing(real_run.path), table_of(real_run.path)
    drop_the_short(real_run)
    real_run.learn()
    real_run.learn()
    assert command("learn", real_run.path, "--undo") == 0
    after = listing(real_run.path)
    assert set(after) - set(before) == {"decisions.tsv", ".decisions.tsv.lock"}
    changed = {name for name in before if before[name] != after[name]}
    # Parquet renames the items of a list, so the table's footer may differ.
    assert changed - {"scores.parquet"} == {"report.html", "run.json"}
    assert table_of(real_run.path).equals(first)
    old, new = (json.loads(files["run.json"]) for files in (before, after))
    assert {key for key in old if old[key] != new[key]} == {"checksums", "seal"}


def test_certain_faults_and_test_overlap_are_not_learnt_away(tmp_path):
    own = {"signals": PAIRS[0].signals}
    faulty = [
        *(Pair(f"{SENTENCE} {n}", f"{SENTENCE} {n}", 0.88, ("untranslated",), **own) for n in range(20)),
        *(Pair(f"test {n}", "Test", 0.95, ("test_overlap",), **own) for n in range(20)),
        *(Pair(f"late {n}", "spät", 0.92, ("shifted",), **own) for n in range(20)),
        *(Pair(f"none {n}", "", 1.0, ("empty",), None, **own) for n in range(20)),
    ]
    run = run_of(
        tmp_path, [*faulty, *(replace(pair, score=0.9, reasons=("misaligned",)) for pair in PAIRS[:200])]
    )
    assert not {"test_overlap", "empty"} & set(run.to_review(300).reasons.explode())
    run.mark([*range(1, 81, 2), *range(81, 181)], keep=True)
    run.learn()
    assert run.table.flagged.tolist() == [True] * 80 + [False] * 200
    assert run.table.reasons[:80].tolist() == [list(pair.reasons) for pair in faulty]


def test_a_guards_doubtful_flag_holds_until_its_own_pairs_are_kept(tmp_path):
    numbers = [replace(pair, score=0.52, reasons=("numbers",)) for pair in PAIRS[:30]]
    run = run_of(
        tmp_path, [*numbers, *(replace(pair, score=0.6, reasons=("length",)) for pair in PAIRS[30:200])]
    )
    run.mark(range(31, 91), keep=True)
    run.learn()
    assert run.table.flagged.tolist() == [True] * 30 + [False] * 170
    run.mark([1, 2, 3], keep=True)
    assert "numbers no longer flags" in repr(run.learn())
    assert not run.table.flagged.any()
    assert run.table.reasons.tolist() == [["numbers"]] * 30 + [[]] * 170


def test_marking_only_mistakes_gets_a_warning_and_does_not_turn_the_ranking_round(run):
    table = run.table
    run.mark(table[table.flagged & (table.meta_bad == "0")], keep=True)
    run.mark(table[(table.score < 0.1) & (table.meta_bad == "1")], keep=False)
    assert "go against the first flags" in repr(run.learn())
    assert run.table.score.corr(table.score, method="spearman") > 0


def test_marks_that_no_signal_foresees_get_a_warning(run):
    run.mark(range(1, 301), keep=True)
    run.mark(range(1, 301, 4), keep=False)
    assert "many good pairs among the flagged" in repr(run.learn())


def test_offers_are_undecided_distinct_and_the_same_when_asked_again(tmp_path):
    run = run_of(tmp_path, [*PAIRS[:50], *PAIRS[:50]])
    offered = run.to_review(20)
    assert offered.line.tolist() == run.to_review(20).line.tolist()
    assert list(offered) == list(run.worst())
    run.mark(offered, keep=True)
    rest = run.to_review(1000)
    assert sorted([*offered.source, *rest.source]) == sorted(pair.source for pair in PAIRS[:50])
    run.mark(rest, keep=False)
    assert run.to_review(5).empty
    assert run.estimate()[["share", "low", "high"]].to_numpy().tolist() == [[0.6] * 3, [0] * 3, [1] * 3]


def test_the_estimate_holds_the_truth_and_narrows(run, capsys):
    guess = run.estimate()
    assert "guess from the scores" in capsys.readouterr().err
    review_by_truth(run, 200)
    run.learn()
    for options in ({}, {"max_score": 0.2}):
        found = run.estimate(**options)
        for name, rows in {
            "corpus": run.table,
            "export": run.kept(**options),
            "dropped": run.dropped(**options),
        }.items():
            assert found.pairs[name] == len(rows)
            assert found.low[name] - 0.01 < (rows.meta_bad == "1").mean() < found.high[name] + 0.01
    assert found.marks["corpus"] >= 100
    assert (found.high - found.low)["corpus"] < (guess.high - guess.low)["corpus"] / 2


def test_a_pool_smaller_than_the_corpus_teaches_as_well(run, monkeypatch):
    monkeypatch.setattr(review_module, "POOL_PAIRS", 300)
    review_by_truth(run, 100)
    run.mark(range(1, 400), keep=None)
    first = unmarked_f1(run)
    run.learn()
    assert unmarked_f1(run) > first + 0.25


def test_decisions_saved_from_the_report_teach_it_and_become_the_runs_own(run, tmp_path):
    review_by_truth(run, 30)
    run.learn()
    expected, saved = run.table, (run.path / "decisions.tsv").rename(tmp_path / "saved.tsv")
    run.learn(undo=True)
    assert command("learn", run.path, "--decisions", saved) == 0
    pd.testing.assert_frame_equal(run.table, expected)
    assert (run.path / "decisions.tsv").read_text() == saved.read_text()


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        ("0.5", ["--use", "comet"], "no column 'comet'. There are: bad, qe."),
        ("0,85", ["--use", "qe"], 'pair 7 has "0,85" there'),
        ("0.5", ["--undo", "--use", "qe"], "takes neither"),
    ],
)
def test_bad_options_are_named_and_change_nothing(tmp_path, capsys, value, options, message):
    run = run_of(tmp_path, [*PAIRS[:6], replace(PAIRS[6], meta={"bad": "0", "qe": value})])
    run.mark(1, keep=True)
    before = listing(run.path)
    assert command("learn", run.path, *options) == 2
    assert message in capsys.readouterr().err
    assert listing(run.path) == before


def test_a_missing_or_infinite_score_counts_for_nothing(tmp_path):
    same = replace(PAIRS[0], score=0.3, reasons=())
    odd = [
        replace(same, source=f"odd {value}", meta={"qe": value}) for value in ("", None, "NA", "nan", "-inf")
    ]
    run = run_of(tmp_path, [*odd, *PAIRS[:300]])
    review_by_truth(run, 40)
    run.learn(use="meta_qe")
    assert run.table.score[:5].nunique() == 1
    assert np.isfinite(run.table.score).all()


def test_without_marks_there_is_nothing_to_learn(run):
    with pytest.raises(CorpusScoreError, match="nothing to learn"):
        run.learn()
    assert "already holds" in repr(run.learn(undo=True))


@pytest.mark.parametrize("step", ["write_manifest", "copy_permissions"])
def test_a_run_that_is_stopped_while_it_learns_opens_whole(real_run, monkeypatch, step):
    drop_the_short(real_run)
    first = real_run.table.flagged.sum()
    with monkeypatch.context() as patched:
        patched.setattr(replacement, step, lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            real_run.learn()
    run = corpusscore.load(real_run.path)
    assert (run.table.flagged.sum() == first) == (step == "write_manifest")
    assert f"{run.table.flagged.sum():,} flagged" in repr(run)
    run.learn(undo=True)
    assert corpusscore.load(run.path).table.flagged.sum() == first
    assert not list(run.path.glob(".next")) + list(run.path.glob("*.edited*"))


def test_an_open_run_follows_another_processs_learning_which_needs_no_torch(real_run):
    drop_the_short(real_run)
    first = real_run.table.flagged.sum()
    code = "import sys, corpusscore; corpusscore.load(sys.argv[1]).learn(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, real_run.path], check=True)
    assert real_run.table.flagged.sum() > first
    real_run.to_review()
    assert pickle.loads(pickle.dumps(real_run)).worst(3).line.equals(real_run.worst(3).line)


def test_notes_in_the_outliers_outlive_learning(real_run, capsys):
    with (real_run.path / "outliers.tsv").open("a") as file:
        file.write("my note\n")
    drop_the_short(real_run)
    real_run.learn()
    assert (real_run.path / "outliers.edited1.tsv").read_text().endswith("my note\n")
    assert "kept as outliers.edited1.tsv" in capsys.readouterr().err


def filtered(model, run, monkeypatch):
    lines = [f"{row.source}\t{row.target}\n" for row in run.table.itertuples()]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("".join(lines).encode())))
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO()))
    assert command("filter", "--model", model, "--device", "cpu", "--precision", "fp32") == 0
    return pd.Series(lines).isin(out.buffer.getvalue().decode().splitlines(keepends=True))


def test_filter_follows_what_the_runs_model_has_learnt(real_run, monkeypatch):
    model = real_run.path / "model"
    before = filtered(model, real_run, monkeypatch)
    drop_the_short(real_run)
    real_run.learn()
    after, table = filtered(model, real_run, monkeypatch), real_run.table
    alike = ~table.reasons.map(lambda reasons: "shifted" in reasons)  # a stream has no shifts
    assert after[alike].equals(~table.flagged[alike])
    assert after.sum() < before.sum() - 30
    real_run.learn(undo=True)
    assert filtered(model, real_run, monkeypatch).equals(before)


def test_a_later_run_follows_the_model_and_changes_it_only_when_asked(
    real_run, sample_corpus, tmp_path, capsys
):
    model, later = real_run.path / "model", tmp_path / "later"
    corpus = write_sides(tmp_path, *map(b"".join, sample_lines(sample_corpus, 300)))
    drop_the_short(real_run)
    real_run.learn()
    taught = listing(model)
    assert score(*corpus, "--model", model, "-o", later) == 0
    run = corpusscore.load(later)
    assert "learnt" in set(run.table.reasons.explode())

    run.mark(run.worst(20, reason="learnt"), keep=True)
    assert "add --into-model" in repr(run.learn())
    assert listing(model) == taught
    for _ in range(2):
        run.learn(into_model=True)
        assert len(json.loads((model / "learnt.json").read_text())["lessons"]) == 2
    run.learn(undo=True, into_model=True)
    assert listing(model) == taught

    real_run.learn(undo=True)
    with pytest.raises(CorpusScoreError, match="has changed since"):
        run.learn(into_model=True)
    assert score(*corpus, "--model", model, "-o", later) == 2
    assert "the model's files have changed" in capsys.readouterr().err


def test_scoring_again_keeps_or_clears_what_was_learnt(real_run, sample_corpus, tiny_config, capsys):
    drop_the_short(real_run)
    real_run.learn()
    again = (*sample_corpus, "--config", tiny_config, "-o", real_run.path)
    assert score(*again) == 0
    assert "Warning" not in capsys.readouterr().err
    assert manifest_of(real_run.path)["learnt"]
    assert score(*again, "--overwrite") == 0
    assert manifest_of(real_run.path)["learnt"] is None
    assert not (real_run.path / "model/learnt.json").exists()
    assert (real_run.path / "decisions.tsv").exists()
