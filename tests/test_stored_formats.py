"""What a release stored opens whole. tests/formats has a folder for each format version: never remake one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import corpusscore
from tests.support.runs import command

VERSIONS = sorted(path for path in Path(__file__).with_name("formats").iterdir() if path.is_dir())


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_stored_run_opens_whole(stored, tmp_path, capsys):
    manifest = json.loads((stored / "run/run.json").read_bytes())
    written = pd.read_parquet(stored / "run/scores.parquet")
    run = corpusscore.load(stored / "run")
    pd.testing.assert_frame_equal(run.table.drop(columns="reasons"), written.drop(columns="reasons"))
    assert [finding.kind for finding in run.findings] == [finding["kind"] for finding in manifest["findings"]]
    assert run.worst(3).line.tolist() == written.nsmallest(3, "rank").line.tolist()
    assert "rank" in str(run.explain(1))
    assert run.plot().axes

    assert command("show", stored / "run", "--line", 2) == 0
    assert written.source[1] in capsys.readouterr().out
    assert command("diagnose", stored / "run", "--line", 1, "--device", "cpu") == 0

    # The stored decisions drop line 1, which is not flagged.
    run.export(tmp_path / "kept.en", tmp_path / "kept.de")
    kept = written.target[~written.flagged & (written.line != 1)]
    assert (tmp_path / "kept.de").read_text().splitlines() == kept.tolist()


@pytest.mark.parametrize(
    ("model", "expected"), [("run/model", "run/scores.parquet"), ("model", "under-model.parquet")]
)
def test_a_stored_model_gives_the_losses_and_signals_that_it_gave(stored, model, expected):
    then = pd.read_parquet(stored / expected).query("status == 'scored'")
    pairs = list(then.source), list(then.target)
    now = corpusscore.score(
        *pairs, model=stored / model, device="cpu", precision="fp32", progress=False
    ).table
    for column in (
        "loss",
        "reverse_loss",
        "contrast",
        "target_lexicon",
        "source_subword_lexicon",
        "target_fluency",
    ):
        np.testing.assert_allclose(now[column], then[column], atol=1e-3, err_msg=column)


def test_a_stored_model_still_tells_noise_from_translations(stored):
    good = pd.read_parquet(stored / "under-model.parquet").query("not flagged")
    sources, targets = list(good.source), list(good.target)
    crossed = targets[len(targets) // 2 :: -1][: len(targets) // 2]
    options = {"model": stored / "model", "device": "cpu", "progress": False}
    assert corpusscore.score(sources, targets, **options).table.flagged.mean() < 0.1
    assert corpusscore.score(sources[-len(crossed) :], crossed, **options).table.flagged.mean() > 0.7
