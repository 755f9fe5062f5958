import gc
import pickle
import subprocess
import sys

import pandas as pd
import pytest

import corpusscore
from corpusscore.commands.load import Run
from tests.support.made_runs import THRESHOLD, make_run, varied_pairs

PAIRS = varied_pairs(60)
KEPT = [pair.score < THRESHOLD for pair in PAIRS]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("api"), PAIRS)


@pytest.fixture
def run(folder):
    return corpusscore.load(folder.path)


def test_the_table_is_the_parquet_file_with_reasons_as_lists(run):
    stored = pd.read_parquet(run.path / "scores.parquet")
    pd.testing.assert_frame_equal(run.table.drop(columns="reasons"), stored.drop(columns="reasons"))
    assert run.table.reasons.tolist() == [list(pair.reasons) for pair in PAIRS]
    assert list(run.table) == list(stored)
    assert len(run) == len(PAIRS)


def test_worst_follows_rank(run):
    by_rank = run.table.sort_values("rank")
    assert run.worst(9).line.tolist() == by_rank.line[:9].tolist()
    of_reason = by_rank[by_rank.reasons.map(lambda reasons: "length" in reasons)]
    assert run.worst(1000, reason="length").line.tolist() == of_reason.line.tolist()
    assert set(run.worst(0)) == set(run.worst(reason="swapped")) == set(run.table)


@pytest.mark.parametrize("threshold", [None, 0, 0.2, 1])
def test_near_gives_both_sides_of_the_cut(run, threshold):
    by_rank = run.table.sort_values("rank")
    over = by_rank.flagged if threshold is None else by_rank.score > threshold
    assert run.near(threshold, 3).line.tolist() == [*by_rank.line[over][-3:], *by_rank.line[~over][:3]]


def test_a_frame_gets_its_own_rows_back(folder):
    frame = pd.DataFrame(
        {
            "en": pd.array([pair.source for pair in PAIRS], "string"),
            "kind": pd.Categorical(["a", "b"] * 30),
            "count": pd.array([1, None, 3] * 20, "Int8"),
        },
        index=pd.Index(["x", "y", "z"] * 20, name="repeated"),
    )
    given = frame.copy()
    run = Run(folder, [given])
    given.index = given.index.str.upper()
    del given["count"]
    pd.testing.assert_frame_equal(run.kept(), frame[KEPT])
    pd.testing.assert_frame_equal(run.dropped(), frame[[not kept for kept in KEPT]])


def test_a_scored_frame_shows_its_other_columns_and_comes_back(sample_run, sample_model, tmp_path):
    good = corpusscore.load(sample_run).kept().nlargest(5, "rank")
    frame = pd.DataFrame({"en": [*good.source, "Alone."], "de": [*good.target, None], "id": range(70, 76)})
    frame.index = pd.date_range("2020", periods=6)
    run = corpusscore.score(frame, model=sample_model, progress=False)
    pd.testing.assert_frame_equal(run.kept(), frame[:5])
    pd.testing.assert_frame_equal(run.dropped(), frame[5:])
    assert run.worst(1).meta_id.tolist() == ["75"]
    assert "meta_id" in (run.path / "outliers.tsv").read_text()
    run.export(tmp_path / "clean.parquet")
    assert pd.read_parquet(tmp_path / "clean.parquet").iloc[:, 0].tolist() == good.source.tolist()


def test_a_dataset_gets_its_own_rows_back(folder):
    import datasets

    run = Run(folder, [datasets.Dataset.from_dict({"place": range(len(PAIRS))})])
    assert list(run.kept()["place"]) == [place for place, kept in enumerate(KEPT) if kept]


def test_files_get_rows_of_the_table_back(run):
    both = pd.concat([run.kept(keep_fraction=0.3), run.dropped(keep_fraction=0.3)]).sort_index()
    pd.testing.assert_frame_equal(both, run.table, check_index_type=False)
    assert len(run.kept(keep_fraction=0.3)) == 18


def test_export_agrees_with_kept(run, tmp_path):
    options = {"max_loss": 4, "keep": "empty", "drop_lines": run.worst(1).line}
    summary = run.export(tmp_path / "a.en", str(tmp_path / "a.de"), **options)
    assert (tmp_path / "a.en").read_text().splitlines() == run.kept(**options).source.tolist()
    assert summary.dropped == len(run.dropped(**options)) == sum(summary.by_reason.values())
    assert f"Kept {summary.kept} of 60 pairs" in repr(summary)


def test_worst_behaves_as_a_data_frame(run):
    worst = run.worst(5)
    assert isinstance(worst, pd.DataFrame)
    assert pickle.loads(pickle.dumps(worst)).equals(worst)
    assert pd.concat([worst, run.near()]).groupby("flagged").size().sum() == 25


@pytest.mark.parametrize(
    "call",
    [
        lambda run: run.worst(-1),
        lambda run: run.worst("misaligned"),
        lambda run: run.worst(reason="bad"),
        lambda run: run.near(50),
        lambda run: run.explain(0),
        lambda run: run.explain(line=61),
        lambda run: run.export(),
        lambda run: corpusscore.load(run.path.parent),
    ],
)
def test_mistakes_raise_our_own_error(run, call):
    with pytest.raises(corpusscore.CorpusScoreError):
        call(run)


def test_no_view_imports_torch_or_reads_the_whole_table(sample_run, tmp_path):
    program = """
import sys, corpusscore
from corpusscore.store.folder import RunFolder
from corpusscore.views.report import write_views
from pathlib import Path

batches = RunFolder.batches
def some_columns(self, columns=None):
    assert columns and len(columns) < len(self.schema) / 2
    return batches(self, columns)
RunFolder.batches = some_columns

run, out = corpusscore.load(sys.argv[1]), Path(sys.argv[2])
repr(run), run.worst()._repr_html_(), run.near(), run.explain(5), run.export(out / "clean.tsv")
write_views(RunFolder(run.path), out / "outliers.tsv", out / "report.html")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, sample_run, tmp_path], check=True)


def test_a_run_without_out_outlives_its_pickle_and_goes_with_its_last_holder(sample_model):
    run = corpusscore.score(["A dog."], ["Ein Hund."], model=sample_model, device="cpu", progress=False)
    path, pickled = run.path, pickle.dumps(run)
    del run
    gc.collect()
    assert list(pickle.loads(pickled).table.target) == ["Ein Hund."]
    gc.collect()
    assert not path.exists()
