"""What a run may do to a folder that is not empty."""

import json
import shutil
import subprocess
import sys

import pytest

from corpusscore import run_files
from tests.support.runs import (
    command,
    listing,
    manifest_of,
    score,
    small_corpus,
    table_of,
    watch_parts,
    write_sides,
)

HOLD_THE_LOCK = """
import pathlib, sys
from corpusscore.store.ownership import locked_folder
with locked_folder(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def finished(sample_run, tmp_path):
    return shutil.copytree(sample_run, tmp_path / "run")


@pytest.fixture
def score_small(tmp_path, sample_corpus, sample_model):
    corpus = small_corpus(tmp_path, sample_corpus)
    return lambda *options: score(*corpus, "-o", tmp_path / "run", "--model", sample_model, *options)


def test_the_same_command_on_a_finished_run_changes_nothing(finished, sample_corpus, tiny_config, capsys):
    before = listing(finished)
    assert score(*sample_corpus, "-o", finished, "--config", tiny_config) == 0
    assert "already finished" in capsys.readouterr().err
    assert listing(finished) == before


def test_another_run_needs_overwrite(finished, score_small, capsys):
    before = listing(finished)
    assert score_small() == 2
    assert "Add --overwrite" in capsys.readouterr().err
    assert listing(finished) == before


def test_overwrite_deletes_only_what_corpusscore_wrote(finished, score_small):
    mine = {"notes.txt": b"mine", "decisions.tsv": b"", "model/notes.txt": b"mine", "input/a.en": b"mine"}
    for name, content in {**mine, "diagnosis.parquet": b"stale"}.items():
        (finished / name).parent.mkdir(exist_ok=True)
        (finished / name).write_bytes(content)
    assert score_small("--overwrite") == 0
    files = listing(finished)
    assert mine.items() <= files.items()
    assert files.keys() - mine.keys() == {
        "run.json",
        "scores.parquet",
        "tokens.parquet",
        "outliers.tsv",
        "report.html",
    }
    assert len(table_of(finished)) == 40


def test_a_list_of_files_that_points_outside_is_not_followed(finished, score_small, tmp_path):
    precious = tmp_path / "precious"
    precious.write_text("mine")
    files = [str(precious), "../precious", "model/../../precious"]
    (finished / "run.json").write_text(json.dumps({**manifest_of(finished), "files": files}))
    assert score_small("--overwrite") == 0
    assert precious.exists()


def test_overwrite_spares_the_model_that_the_new_run_uses(finished, score_small):
    model = listing(finished / "model")
    assert score_small("--model", finished / "model", "--overwrite") == 0
    assert listing(finished / "model") == model


def test_overwrite_keeps_the_old_run_if_the_new_input_or_model_is_bad(finished, score_small, tmp_path):
    before = listing(finished)
    assert score_small("--model", tmp_path / "misspelt", "--overwrite") == 2
    assert score(*write_sides(tmp_path, b"One\nTwo\n", b"Eins\n"), "-o", finished, "--overwrite") == 2
    assert listing(finished) == before


def test_the_old_run_stays_whole_until_the_new_one_is(finished, score_small, monkeypatch):
    before = listing(finished)
    with monkeypatch.context() as patch:
        watch_parts(patch, stop_after=0)
        assert score_small("--overwrite") == 130
    assert before.items() <= listing(finished).items() and command("show", finished) == 0
    assert score_small("--overwrite") == 0 and len(table_of(finished)) == 40
    assert not (finished / "model").exists()


def test_a_file_of_the_run_cannot_be_its_input(finished, capsys):
    columns = ("--source-column", "source", "--target-column", "target")
    assert score(finished / "outliers.tsv", *columns, "-o", finished, "--overwrite") == 2
    assert "is an input, and this run would replace it" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["report.html", "run.json", "model/weights.bin", "unfinished/draft.txt"])
def test_someone_elses_file_is_never_replaced(tmp_path, sample_corpus, name, capsys):
    run = tmp_path / "run"
    (run / name).parent.mkdir(parents=True)
    (run / name).write_text("{}")
    assert score(*sample_corpus, "-o", run, "--overwrite") == 2
    assert "not written by corpusscore" in capsys.readouterr().err
    assert listing(run) == {name: b"{}"}


def test_a_failed_start_leaves_nothing_in_the_way(score_small, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "config.json").write_text("{}")
    assert score_small("--model", tmp_path / "broken") == 2
    assert not (tmp_path / "run").exists()


def test_a_model_whose_files_changed_is_refused(
    score_small, sample_corpus, sample_model, tiny_config, tmp_path, capsys
):
    model = shutil.copytree(sample_model, tmp_path / "model")
    assert score_small() == 0
    assert score_small("--model", model) == 0
    corpus = small_corpus(tmp_path, sample_corpus)
    assert command("train", *corpus, "-o", model, "--config", tiny_config, "--overwrite") == 0
    assert score_small("--model", model) == 2
    assert "the model's files have changed" in capsys.readouterr().err


def test_a_live_process_holds_the_lock_and_a_dead_one_does_not(score_small, tmp_path, capsys):
    words = [sys.executable, "-c", HOLD_THE_LOCK, tmp_path / "run"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert score_small("--overwrite") == 2
        assert "another process is writing" in capsys.readouterr().err
        holder.kill()
    assert (tmp_path / "run" / run_files.LOCK).exists()
    assert score_small() == 0


def test_overwrite_keeps_links_and_modes(finished, score_small, tmp_path):
    published = (finished / "report.html").rename(tmp_path / "published.html")
    (finished / "report.html").symlink_to(published)
    private = [finished / "scores.parquet", finished / "run.json", published]
    for path in private:
        path.chmod(0o600)
    assert score_small("--overwrite") == 0
    assert (finished / "report.html").is_symlink()
    assert "corpus.en" in published.read_text()
    assert [path.stat().st_mode & 0o777 for path in private] == [0o600] * 3


def test_training_again_keeps_links_and_modes(sample_corpus, sample_model, tiny_config, tmp_path):
    model = shutil.copytree(sample_model, tmp_path / "model")
    weights = (model / "reference.safetensors").rename(tmp_path / "weights")
    (model / "reference.safetensors").symlink_to(weights)
    (model / "reference.spm").chmod(0o600)
    corpus = small_corpus(tmp_path, sample_corpus)
    assert command("train", *corpus, "-o", model, "--config", tiny_config, "--overwrite") == 0
    assert (model / "reference.safetensors").is_symlink()
    assert weights.read_bytes() != (sample_model / "reference.safetensors").read_bytes()
    assert (model / "reference.spm").stat().st_mode & 0o777 == 0o600
