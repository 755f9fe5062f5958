"""What a release stored opens whole. tests/formats has a folder for each format version: never remake one."""

import hashlib
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import corpusscore
from corpusscore.align.pieces import rows_to_divide
from corpusscore.upgrade import FORMAT_VERSION
from tests.support.runs import command, manifest_of
from tests.support.sample import good_pairs

FORMATS = Path(__file__).with_name("formats")
VERSIONS = sorted(path for path in FORMATS.iterdir() if path.is_dir())
# The start of the SHA-256 of what release 0.2.0 exports from each run as JSON Lines.
RELEASED_EXPORTS = {
    "1/run": "9ab492872d7df0a3",
    "2/run": "ae13ef51ae50f386",
    "2/learnt": "8e0f1fcb3088f934",
    "2/records": "9a8b4eb9889e5fdb",
}
# Allows for float32 sums that another CPU takes in another order.
ROUNDING = 1e-4


def signals_with_norms(model):
    return list(json.loads((model / "judge.json").read_bytes())["norms"]["overall"])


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
    ("model", "expected"),
    [("run/model", "run/scores.parquet"), ("model", "under-model.parquet"), ("model", "signals.parquet")],
)
def test_a_stored_model_gives_every_signal_that_its_norms_rest_on(stored, model, expected):
    """A signal that changed would be compared with norms that were measured on its old values.

    signals.parquet has pairs of many scripts and faults, and pairs that the model counted or trained on. Its
    column `kind` says which. Long pairs are divided now, so their rows have the signals of a piece.
    """
    then = pd.read_parquet(stored / expected).dropna(subset="loss")
    then = then.drop(then.index[rows_to_divide(list(then.source), list(then.target))])
    options = {"device": "cpu", "precision": "fp32", "progress": False}
    now = corpusscore.score(list(then.source), list(then.target), model=stored / model, **options).table
    changed = {}
    for signal in signals_with_norms(stored / model):
        same = np.isclose(now[signal], then[signal], rtol=ROUNDING, atol=ROUNDING)
        if not same.all():
            changed[signal] = then.index[~same].tolist()
    assert changed == {}


def test_a_stored_model_filters_noise_from_translations(stored, monkeypatch, capsysbinary):
    good = list(zip(*good_pairs(), strict=True))[-100:]
    crossed = [(source, good[row - 7][1]) for row, (source, _) in enumerate(good)]

    def passed(pairs):
        lines = "".join(f"{source}\t{target}\n" for source, target in pairs).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines)))
        assert command("filter", "--model", stored / "model", "--device", "cpu") == 0
        return capsysbinary.readouterr().out.count(b"\n")

    assert passed(good) > 90 and passed(crossed) < 30


@pytest.mark.parametrize(("name", "digest"), RELEASED_EXPORTS.items())
def test_an_export_has_the_bytes_that_the_release_gave(name, digest, tmp_path):
    corpusscore.load(FORMATS / name).export(tmp_path / "kept.jsonl")
    assert hashlib.sha256((tmp_path / "kept.jsonl").read_bytes()).hexdigest().startswith(digest)


def test_a_stored_run_learns_and_then_has_the_present_format(stored, tmp_path):
    run = corpusscore.load(stored / "run")
    run.mark(run.to_review(12), keep=False)
    first = run.table.flagged.sum()
    run.export(tmp_path / "before.tsv")
    run.learn()
    assert run.table.flagged.sum() > first
    assert manifest_of(run.path)["format_version"] == FORMAT_VERSION
    run = corpusscore.load(run.path)
    assert "learnt from" in repr(run) and "rank" in str(run.explain(2))
    run.learn(undo=True)
    run.export(tmp_path / "after.tsv")
    assert (tmp_path / "after.tsv").read_bytes() == (tmp_path / "before.tsv").read_bytes()


def test_a_model_that_has_lost_its_checksums_opens_with_one_warning(stored, caplog):
    (stored / "model/checksums.json").unlink(missing_ok=True)
    had_any = json.loads((stored / "model/judge.json").read_bytes())["format_version"] > 1
    corpusscore.score(["A goat."], ["Eine Ziege."], model=stored / "model", device="cpu", progress=False)
    assert caplog.text.count("has no checksums.json") == had_any


@pytest.mark.parametrize(
    ("change", "said"),
    [({"format_version": FORMAT_VERSION + 1}, "Upgrade"), ({"format_version": FORMAT_VERSION}, "damaged")],
)
def test_keys_are_asked_for_by_version(tmp_path, change, said):
    """What format 1 lacks is missing from a folder that claims a later format."""
    stored = shutil.copytree(VERSIONS[0], tmp_path / "stored")
    for path in (stored / "run/run.json", stored / "model/judge.json"):
        path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(corpusscore.CorpusScoreError, match=said):
        corpusscore.load(stored / "run")
    with pytest.raises(corpusscore.CorpusScoreError, match=said):
        corpusscore.score(["A goat."], ["Eine Ziege."], model=stored / "model", device="cpu")


def test_a_stored_run_of_two_language_pairs_keeps_what_it_has_learnt(tmp_path):
    path = shutil.copytree(VERSIONS[1] / "learnt", tmp_path / "run")
    written, run = pd.read_parquet(path / "scores.parquet"), corpusscore.load(path)
    assert "learnt from 12 marks and from qe" in repr(run)
    assert run.table.score.equals(written.score)
    assert run.estimate().pairs["corpus"] == len(written)

    own = written[written.target_lang == "de"]
    options = {"model": path / "model/en-de", "device": "cpu", "progress": False}
    assert "learnt" in set(
        corpusscore.score(list(own.source), list(own.target), **options).table.reasons.explode()
    )
    run.learn(undo=True)
    assert run.table.score.equals(written.first_score)
    assert not list(path.rglob("learnt.json"))


@pytest.mark.parametrize("name", ["2/records", "3/records", "3/prefixed"])
def test_a_stored_run_with_wording_finds_the_same_sentences(name, tmp_path):
    run = corpusscore.load(FORMATS / name)
    run.export(tmp_path / "kept.en", tmp_path / "kept.de", max_score=1)
    sentences = run.table.source[run.table.status != "unjudged"]
    prefix = "translate English to German: " if "prefixed" in name else ""
    assert (tmp_path / "kept.en").read_text().splitlines() == [prefix + each for each in sentences]


def test_every_format_so_far_is_stored():
    assert [int(path.name) for path in VERSIONS] == list(range(1, FORMAT_VERSION + 1))
