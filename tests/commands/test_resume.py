import errno
import os
import shutil
from pathlib import Path

import pytest

import corpusscore
from corpusscore.checksums import read_sealed, write_sealed
from corpusscore.commands import score as steps
from corpusscore.commands.options import HardwareRequest
from corpusscore.errors import ModelError
from corpusscore.hardware import Hardware
from corpusscore.rank.models import Models
from corpusscore.store import signature
from tests.support.runs import (
    command,
    listing,
    manifest_of,
    score,
    small_corpus,
    table_of,
    watch_parts,
)


def fail(*arguments):
    raise AssertionError("this step was done already")


@pytest.fixture(scope="module")
def stopped_once(tmp_path_factory, sample_corpus, tiny_config):
    run = tmp_path_factory.mktemp("stopped") / "run"
    with pytest.MonkeyPatch.context() as patch:
        watch_parts(patch, stop_after=1)
        assert score(*sample_corpus, "-o", run, "--config", tiny_config, "--workers", 1) == 130
    return run


@pytest.fixture
def stopped(stopped_once, tmp_path):
    """A run that Ctrl-C stopped after the first of its three shards, copied to another place."""
    return shutil.copytree(stopped_once, tmp_path / "run")


@pytest.fixture
def again(stopped, sample_corpus, tiny_config):
    def again(*options, corpus=sample_corpus):
        return score(*corpus, "-o", stopped, "--config", tiny_config, "--workers", 1, *options)

    return again


def test_an_unfinished_run_does_not_pass_for_a_finished_one(stopped, tmp_path, capsys):
    assert sorted(path.name for path in stopped.iterdir()) == ["unfinished"]
    assert command("show", stopped) == command("export", stopped, tmp_path / "clean.tsv") == 2
    assert capsys.readouterr().err.count("is not finished") == 2
    with pytest.raises(corpusscore.CorpusScoreError, match="is not finished"):
        corpusscore.load(stopped)


def test_it_goes_on_elsewhere_with_other_workers(
    stopped, again, sample_corpus, sample_run, tmp_path, monkeypatch
):
    moved = [shutil.copy(path, tmp_path) for path in sample_corpus]
    model, stored = listing(stopped / "unfinished" / "model"), watch_parts(monkeypatch)
    for step in ("survey_partition", "draw_sample", "fit_scorer"):
        monkeypatch.setattr(steps, step, fail)
    assert again("--workers", 3, "--precision", "auto", corpus=moved) == 0
    assert sorted(stored) == [1025, 2049]
    assert listing(stopped / "model") == model
    assert table_of(stopped).equals(table_of(sample_run))
    assert listing(stopped).keys() == listing(sample_run).keys()
    assert all(path in str(manifest_of(stopped)["signature"]["input"]) for path in moved)


def test_overwrite_keeps_the_work_of_the_same_run(again, monkeypatch):
    stored = watch_parts(monkeypatch, stop_after=1)
    assert again("--overwrite") == 130
    assert stored == [1025]


def test_a_part_that_a_power_cut_left_empty_is_made_again(stopped, again, monkeypatch):
    (part,) = (stopped / "unfinished" / "en-de" / "scored").iterdir()
    part.write_bytes(b"")
    stored = watch_parts(monkeypatch, stop_after=1)
    assert again() == 130
    assert stored == [1]


def test_a_full_disk_is_explained_and_survived(stopped, again, sample_run, monkeypatch, capsys):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(steps, "write_views", no_room)
        assert again() == 2
    assert "give the same command again" in capsys.readouterr().err
    assert command("show", stopped) == 2
    stored = watch_parts(monkeypatch)
    assert again() == 0
    assert stored == []
    assert table_of(stopped).equals(table_of(sample_run))


def test_a_real_write_failure_leaves_no_broken_part(stopped, again, capsys):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    parts = listing(stopped / "unfinished" / "en-de" / "scored")
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
    try:
        status = again()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert status == 2
    assert "no room to write the run" in capsys.readouterr().err
    assert listing(stopped / "unfinished" / "en-de" / "scored") == parts


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--seed", 1), "--seed was 0 and is now 1"),
        (("--preset", "default"), "--preset was 'fast' and is now 'default'"),
        (("--max-length", 30), "--max-length was not set and is now 30"),
        (("--precision", "bf16"), "--precision was fp32 and is now bf16"),
        (("--encoding", "cp1252"), "is read with other options"),
        (("--against", __file__), "it was made without --against"),
    ],
)
def test_a_changed_setting_is_refused(stopped, again, options, message, capsys):
    before = listing(stopped)
    assert again(*options) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "--overwrite" in error
    assert listing(stopped) == before


def test_a_changed_input_of_the_same_size_and_date_is_refused(again, sample_corpus, tmp_path, capsys):
    source, target = (Path(shutil.copy2(path, tmp_path)) for path in sample_corpus)
    source.write_bytes(source.read_bytes().replace(b"goats", b"boats", 1))
    shutil.copystat(sample_corpus[0], source)
    assert again(corpus=[source, target]) == 2
    assert "the corpus has changed" in capsys.readouterr().err


def test_another_version_does_not_mix_its_scores_in(again, monkeypatch, capsys):
    monkeypatch.setattr(signature, "__version__", "99.0")
    assert again() == 2
    assert "this is 99.0" in capsys.readouterr().err


def test_the_unfinished_work_of_the_last_release_is_done_again(stopped, again, sample_run, capsys):
    path = stopped / "unfinished" / "plan.json"
    write_sealed(path, {"signature": read_sealed(path)["signature"], "pairs": 2500, "chunk_pairs": 1024})
    assert again() == 0
    assert "another release's, whose work this one cannot use" in capsys.readouterr().err
    assert table_of(stopped).equals(table_of(sample_run))


def test_an_input_that_changes_during_the_run_is_noticed(
    sample_corpus, sample_model, tmp_path, monkeypatch, capsys
):
    source, target = (Path(shutil.copy(path, tmp_path)) for path in sample_corpus)
    score_shards = steps.score_shards

    def edit_and_score(*arguments):
        source.write_bytes(source.read_bytes().replace(b"goats", b"boats", 1))
        score_shards(*arguments)

    monkeypatch.setattr(steps, "score_shards", edit_and_score)
    assert score(source, target, "-o", tmp_path / "run", "--model", sample_model) == 2
    assert "changed while it was being" in capsys.readouterr().err


@pytest.mark.parametrize("remedy", [("--precision", "fp32"), ("--device", "cpu")])
def test_the_remedies_of_a_failed_hardware_check_work(
    remedy, sample_corpus, tiny_config, tmp_path, monkeypatch, capsys
):
    def resolve(request):
        """A machine whose `auto` is a card, in bf16. The CPU stands in for the card."""
        own = "fp32" if request.device == "cpu" else "bf16"
        return Hardware(precision=own if request.precision == "auto" else request.precision)

    def check_hardware(models, *pairs):
        if models.engine.hardware.precision == "bf16":
            raise ModelError("The hardware check failed.")

    monkeypatch.setattr(HardwareRequest, "resolve", resolve)
    monkeypatch.setattr(Models, "check_hardware", check_hardware)
    words = ["score", *small_corpus(tmp_path, sample_corpus), "-o", tmp_path / "run", "--config", tiny_config]
    assert command(*words) == 2
    assert "hardware check failed" in capsys.readouterr().err
    assert command(*words, *remedy) == 0
    assert "Training the reference model" in capsys.readouterr().err
    assert manifest_of(tmp_path / "run")["signature"]["precision"] == "fp32"
