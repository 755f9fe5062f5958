"""A truncated, zeroed or flipped file in a run gives the right result, or is named in a message."""

import json
import os
import shutil
from pathlib import Path
from random import Random

import pyarrow.parquet as pq
import pytest

import corpusscore
from corpusscore.checksums import SEAL
from corpusscore.commands import score as steps
from corpusscore.progress import showing_progress
from corpusscore.rank.scorer import load_scorer
from corpusscore.store import integrity
from corpusscore.store.folder import RunFolder
from tests.support.runs import (
    DAMAGES,
    ON_THE_CPU,
    command,
    damage,
    listing,
    manifest_of,
    sample_lines,
    score,
    small_corpus,
    table_of,
    watch_parts,
)

PAIRS = 60


@pytest.fixture(scope="module")
def rescore(sample_corpus, tiny_config):
    """Scores lists, so that the run holds a copy of its input too."""
    sides = [
        [line.decode(errors="replace").strip() for line in side]
        for side in sample_lines(sample_corpus, PAIRS)
    ]
    options = {"config": tiny_config, "device": "cpu", "precision": "fp32"}
    return lambda out, **more: corpusscore.score(*sides, out=out, **options, **more)


@pytest.fixture(scope="module")
def intact(tmp_path_factory, rescore):
    """A run with every file that a run can have."""
    path = tmp_path_factory.mktemp("intact") / "run"
    run = rescore(path)
    for line in run.kept().line[:5]:
        run.mark(line, keep=False)
    assert command("diagnose", path, "--line", 1, *ON_THE_CPU) == 0
    return path


@pytest.fixture
def run(intact, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(intact, "run")
    return Path("run")


def outcome(capsys, *words):
    """A command's status and result, and all that it said."""
    status = command(*words)
    printed = capsys.readouterr()
    return (status, printed.out), printed.out + printed.err


def test_damage_anywhere_gives_the_right_result_or_names_the_file(run, capsys):
    uses = [("export", run, "-"), ("show", run, "--line", 1)]
    right = [outcome(capsys, *words)[0] for words in uses]
    assert [status for status, _ in right] == [0, 0]
    random, noticed = Random(0), set()
    for name, content in sorted(listing(run).items()):
        for kind in DAMAGES if content else ():
            damage(run / name, kind, random)
            for words, expected in zip(uses, right, strict=True):
                result, said = outcome(capsys, *words)
                if result != expected:
                    assert result[0] in (0, 2) and f"run/{name}" in said, (name, kind, words, said)
                    noticed.add(name)
            (run / name).write_bytes(content)
    assert noticed >= {"run.json", "scores.parquet", "tokens.parquet", "decisions.tsv", "diagnosis.parquet"}


@pytest.mark.parametrize("kind", DAMAGES)
def test_a_damaged_file_of_a_model_is_refused_by_name(run, sample_corpus, tmp_path, kind, capsys):
    corpus, random = small_corpus(tmp_path, sample_corpus, 3), Random(1)
    for name, content in sorted(listing(run / "model").items()):
        damage(run / "model" / name, kind, random)
        assert score(*corpus, "-o", "other", "--model", run / "model") == 2
        assert f"model/{name}" in capsys.readouterr().err
        (run / "model" / name).write_bytes(content)


def test_a_file_of_any_name_in_a_model_has_a_checksum(rescore, tmp_path, monkeypatch):
    fit_scorer = steps.fit_scorer

    def fit_more(*arguments):
        (arguments[-1] / "novel.bin").write_bytes(b"as written")
        return fit_scorer(*arguments)

    monkeypatch.setattr(steps, "fit_scorer", fit_more)
    model = rescore(tmp_path / "run").path / "model"
    (model / "novel.bin").write_bytes(b"as wrItten")
    with pytest.raises(corpusscore.CorpusScoreError, match=r"novel\.bin"):
        rescore(None, model=model)


def test_a_large_table_is_checked_as_it_is_read_and_whole_for_an_export(run, monkeypatch):
    right, hashed, verify_file = table_of(run), [], integrity.verify_file
    monkeypatch.setattr(integrity, "HASHED_WHOLE_BYTES", 0)
    monkeypatch.setattr(integrity, "verify_file", lambda *given: hashed.append(verify_file(*given)))
    corpusscore.load(run).worst(3)
    assert not hashed

    path, random = run / "scores.parquet", Random(2)
    content = path.read_bytes()
    for _ in range(200):
        damage(path, "flipped", random)
        try:
            assert RunFolder(run).rows(range(1, PAIRS + 1)).equals(right)
        except corpusscore.CorpusScoreError as error:
            assert "scores.parquet" in str(error)
        with pytest.raises(corpusscore.CorpusScoreError, match=r"scores\.parquet"):
            corpusscore.load(run).export(dry_run=True)
        path.write_bytes(content)


@pytest.mark.parametrize("hashed_whole", [0, integrity.HASHED_WHOLE_BYTES])
def test_a_table_that_is_replaced_is_noticed(run, monkeypatch, hashed_whole):
    monkeypatch.setattr(integrity, "HASHED_WHOLE_BYTES", hashed_whole)
    opened, table = RunFolder(run), table_of(run)
    opened.rows([1])
    for folder, other in ((opened, table.sort_by("rank")), (RunFolder(run), table[1:])):
        pq.write_table(other, run / "scores.parquet", write_page_checksum=True)
        with pytest.raises(corpusscore.CorpusScoreError, match=r"scores\.parquet"):
            folder.rows([1])


def test_every_flipped_bit_of_a_decisions_line_end_is_noticed(run):
    path = run / "decisions.tsv"
    content = path.read_bytes()
    for at in (content.index(b"\n"), content.index(b"\n", 100)):
        for bit in range(8):
            path.write_bytes(content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :])
            with pytest.raises(corpusscore.CorpusScoreError, match=r"decisions\.tsv:"):
                corpusscore.load(run).kept()


def test_the_manifest_may_be_laid_out_anew_and_added_to_but_not_changed(run):
    stored = manifest_of(run)
    (run / "run.json").write_text(json.dumps({**stored, "note": "mine"}, sort_keys=True))
    assert len(corpusscore.load(run)) == PAIRS
    (run / "run.json").write_text(json.dumps({**stored, "name": "mine"}))
    with pytest.raises(corpusscore.CorpusScoreError, match=rf"run\.json is damaged.*{SEAL}"):
        corpusscore.load(run)
    del stored[SEAL]
    (run / "run.json").write_text(json.dumps({**stored, "name": "mine"}))
    assert "mine" in repr(corpusscore.load(run))


def test_the_same_command_does_not_call_a_damaged_run_finished(run, rescore, capsys):
    for name in ("report.html", "model/reference.safetensors"):
        damage(run / name, "flipped", Random(0))
        rescore(run)
        assert f"{name} is damaged" in capsys.readouterr().err
    damage(run / "tokens.parquet", "flipped", Random(0))
    with pytest.raises(corpusscore.CorpusScoreError, match=r"tokens\.parquet.*--overwrite"):
        rescore(run)


@pytest.mark.parametrize("loss", ["cut manifest", "no manifest", "all zeroed"])
def test_overwrite_always_recovers(run, intact, rescore, loss):
    if loss == "no manifest":
        (run / "run.json").unlink()
    elif loss == "cut manifest":
        os.truncate(run / "run.json", 300)
    else:
        for name in [*manifest_of(run)["files"], "run.json"]:
            damage(run / name, "zeroed", Random(0))
    (run / "model" / "notes.txt").write_text("mine")
    with pytest.raises(corpusscore.CorpusScoreError, match=r"run\.json.*--overwrite"):
        rescore(run)
    assert len(rescore(run, overwrite=True).kept()) == len(corpusscore.load(intact).kept())
    assert table_of(run).equals(table_of(intact))
    assert listing(run).keys() ^ listing(intact).keys() == {"model/notes.txt", "diagnosis.parquet"}


@pytest.fixture(scope="module")
def unfinished(tmp_path_factory, rescore):
    """A run that was stopped once its only shard was stored."""

    def interrupt(*arguments):
        raise KeyboardInterrupt

    path = tmp_path_factory.mktemp("unfinished") / "run"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt), showing_progress(False):
        patch.setattr(steps, "write_table", interrupt)
        rescore(path)
    return path


@pytest.mark.parametrize("seed", range(2))
def test_damaged_work_is_done_again(unfinished, intact, rescore, tmp_path, seed, monkeypatch, capsys):
    fits, random = [], Random(seed)

    def fit_as_before(sample, settings, hardware, folder):
        fits.append(shutil.copytree(unfinished / "unfinished/model", folder, dirs_exist_ok=True))
        return load_scorer(folder, settings, hardware)

    monkeypatch.setattr(steps, "fit_scorer", fit_as_before)
    scored = watch_parts(monkeypatch)
    names = sorted(listing(unfinished))
    one_of_the_model = random.choice([name for name in names if "model/" in name])
    for number, name in enumerate([one_of_the_model, *(name for name in names if "model/" not in name)]):
        run = shutil.copytree(unfinished, tmp_path / str(number))
        kind = "flipped" if seed and not name.endswith(".json") else random.choice(DAMAGES[:-1])
        damage(run / name, kind, random)
        if listing(run) == listing(unfinished):  # zeros were written over zeros
            damage(run / name, "flipped", random)
        del fits[:], scored[:]
        rescore(run)
        assert table_of(run).equals(table_of(intact)), (name, kind)
        assert manifest_of(run)["files"] == manifest_of(intact)["files"], (name, kind)
        starts_again = "model/" in name or name.endswith(("plan.json", "tested.json"))
        assert (bool(fits), bool(scored)) == (starts_again, starts_again or "scored/" in name), (name, kind)
        costs_nothing = "input/" in name or name.endswith("seconds.json")
        assert name in capsys.readouterr().err or costs_nothing, (name, kind)
        assert not RunFolder(run).damaged_files() and command("export", run, "-") == 0
