import gc
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest

import corpusscore
from corpusscore.commands.job import open_trusted
from corpusscore.commands.options import ScoreOptions
from corpusscore.rank.signals.catalogue import SIGNALS
from corpusscore.reasons import REASONS
from corpusscore.store.folder import RunFolder
from corpusscore.store.table import LEADING_COLUMNS
from tests.support.checkpoints import overflowing_checkpoint
from tests.support.runs import (
    ON_THE_CPU,
    command,
    listing,
    manifest_of,
    sample_lines,
    score,
    small_corpus,
    table_of,
)

QUIETLY = {"device": "cpu", "precision": "fp32", "progress": False}


def sample_tsv(sample_corpus, count):
    return [
        source.rstrip(b"\n") + b"\t" + target
        for source, target in zip(*sample_lines(sample_corpus, count), strict=True)
    ]


def test_the_table_keeps_its_contract(sample_run, sample_corpus):
    table = pd.read_parquet(sample_run / "scores.parquet")
    assert tuple(table.columns[: len(LEADING_COLUMNS)]) == LEADING_COLUMNS
    assert set(table.columns[len(LEADING_COLUMNS) :]) <= {*SIGNALS, "dual_cross_entropy", "pieces"}
    assert table["line"].tolist() == sorted(table["rank"]) == list(range(1, 2501))
    assert table["target"].tolist() == [
        line.decode(errors="replace")[:-1] for line in sample_lines(sample_corpus)[1]
    ]
    scored = table["status"] == "scored"
    assert (table["loss"].notna() == scored).all()
    np.testing.assert_allclose(
        (table["loss"] * table["target_tokens"])[scored], table["loss_sum"][scored], rtol=1e-5
    )
    assert table["score"].between(0, 1).all()
    assert table.sort_values("rank")["score"].is_monotonic_decreasing
    assert table["flagged"][~scored].all()
    assert table["reasons"][table["flagged"]].map(len).min() >= 1
    assert set(table["reasons"].explode().dropna()) <= set(REASONS)


def test_the_manifest_signs_and_counts_the_run(sample_run, sample_corpus):
    manifest, table = manifest_of(sample_run), table_of(sample_run).to_pandas()
    assert (manifest["format_version"], manifest["pairs"]) == (3, 2500)
    assert manifest["flagged"] == table["flagged"].sum()
    assert manifest["counts"] == table["reasons"].explode().value_counts().to_dict()
    assert "shift" in {finding["kind"] for finding in manifest["findings"]}
    signature = manifest["signature"]
    assert (signature["precision"], signature["device"]) == ("fp32", "cpu")
    assert signature["package_version"] == corpusscore.__version__
    assert signature["model_hash"] and signature["tokenizer_hash"]
    assert all(path in str(signature["input"]) for path in sample_corpus)
    assert list(manifest["seconds"]) == ["survey", "sample", "fit", "review", "score", "rank", "views"]
    assert {*manifest["files"], "run.json"} == listing(sample_run).keys()


def test_a_model_from_train_gives_the_table_of_a_run_that_trains(
    sample_run, sample_corpus, tiny_config, tmp_path
):
    assert (
        command("train", *sample_corpus, "-o", tmp_path / "model", "--config", tiny_config, *ON_THE_CPU) == 0
    )
    assert score(*sample_corpus, "-o", tmp_path / "run", "--model", tmp_path / "model") == 0
    assert not (tmp_path / "run" / "model").exists()
    assert table_of(tmp_path / "run").equals(table_of(sample_run))
    assert RunFolder(tmp_path / "run").fitted_folder == tmp_path / "model"


def test_train_replaces_only_a_model_and_only_when_told(sample_corpus, tiny_config, tmp_path):
    corpus, model = small_corpus(tmp_path, sample_corpus), tmp_path / "model"
    with pytest.raises(corpusscore.CorpusScoreError, match="not a model"):
        corpusscore.train(*corpus, out=tmp_path, overwrite=True)
    assert corpusscore.train(*corpus, out=model, config=tiny_config, **QUIETLY) == model
    (model / "notes.txt").write_text("mine")
    before = listing(model)
    with pytest.raises(corpusscore.CorpusScoreError, match="--overwrite"):
        corpusscore.train(*corpus, out=model, config=tiny_config, seed=1, **QUIETLY)
    corpusscore.train(*corpus, out=model, config=tiny_config, seed=1, overwrite=True, **QUIETLY)
    assert listing(model).keys() == before.keys()
    assert listing(model) != before


def test_a_trusted_corpus_is_what_gets_fitted(sample_run, sample_corpus, tiny_config, tmp_path):
    corpus = small_corpus(tmp_path, sample_corpus, 300)
    run = corpusscore.score(*corpus, trusted=sample_corpus, config=tiny_config, **QUIETLY)
    whole = table_of(sample_run).slice(0, 300).to_pandas()
    np.testing.assert_allclose(run.table["loss"], whole["loss"], atol=1e-4)
    assert run.table["flagged"].tolist() == whole["flagged"].tolist()


def test_trusted_data_cannot_refit_a_model_from_train(sample_corpus, sample_model, tmp_path, capsys):
    assert (
        score(*sample_corpus, "-o", tmp_path / "run", "--model", sample_model, "--trusted", *sample_corpus)
        == 2
    )
    assert "nothing to fit" in capsys.readouterr().err


def test_a_test_set_flags_its_sentences(sample_corpus, sample_model, tmp_path):
    (tmp_path / "test.en").write_bytes(sample_lines(sample_corpus)[0][4])
    corpus = small_corpus(tmp_path, sample_corpus)
    table = corpusscore.score(*corpus, against=tmp_path / "test.en", model=sample_model, **QUIETLY).table
    assert table["line"][table["reasons"].map(lambda reasons: "test_overlap" in reasons)].tolist() == [5]


def test_a_changed_folder_of_test_sets_is_noticed(sample_corpus, sample_model, tmp_path, capsys):
    (tmp_path / "tests").mkdir()
    words = (*small_corpus(tmp_path, sample_corpus), "-o", tmp_path / "run", "--model", sample_model)
    for text, status in (("The car\tDas Auto\n", 0), ("The cat\tDie Katze\n", 2)):
        (tmp_path / "tests" / "test.tsv").write_text(text)
        assert score(*words, "--against", tmp_path / "tests") == status
    assert "the test set of --against has changed" in capsys.readouterr().err


def test_trusted_data_need_not_have_the_columns_of_the_corpus(tmp_path):
    (tmp_path / "clean.tsv").write_text("The car\tDas Auto\n")
    job = ScoreOptions.from_keywords(
        {"source": "a.tsv", "source_column": "en", "target_column": "de", "trusted": tmp_path / "clean.tsv"}
    )
    assert next(open_trusted(job, tmp_path / "spool").chunks(1)).targets == ["Das Auto"]


def test_groups_and_hosts_get_their_flagged_share(sample_corpus, tiny_config, tmp_path):
    rows = [
        b"%s\thttps://%s.example/%d\t%s" % (b"law" if n % 3 else b"news", b"a" if n < 200 else b"b", n, line)
        for n, line in enumerate(sample_tsv(sample_corpus, 600))
    ]
    path, run = tmp_path / "corpus.tsv.gz", tmp_path / "run"
    path.write_bytes(gzip.compress(b"domain\turl\tsource\ttarget\n" + b"".join(rows)))
    assert score(path, "-o", run, "--config", tiny_config, "--group-by", "domain") == 0
    table, (domains, hosts) = table_of(run).to_pandas(), RunFolder(run).manifest.groups
    flagged = table.groupby("meta_domain")["flagged"].sum()
    assert [(g.name, g.pairs, g.flagged) for g in domains.groups] == [
        ("law", 400, flagged["law"]),
        ("news", 200, flagged["news"]),
    ]
    assert [(group.name, group.pairs) for group in hosts.groups] == [("b.example", 400), ("a.example", 200)]


def test_standard_input_is_kept_and_a_refused_run_does_not_replace_it(
    sample_corpus, sample_model, tmp_path, monkeypatch
):
    lines, run = sample_tsv(sample_corpus, 30), tmp_path / "run"
    for given, status in ((lines, 0), (lines, 0), (lines[1:], 2)):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"".join(given))))
        assert score("-", "-o", run, "--model", sample_model) == status
    assert command("export", run, tmp_path / "clean.tsv", "--keep-fraction", 1) == 0
    assert (tmp_path / "clean.tsv").read_bytes() == b"".join(lines)


def test_a_run_without_a_folder_cleans_up_after_itself(sample_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    run = corpusscore.score(["The car", ""], ["Das Auto", "Leer"], model=sample_model, **QUIETLY)
    assert run.table["status"].tolist() == ["scored", "empty"]
    assert capsys.readouterr() == ("", "")
    assert list(tmp_path.iterdir())
    del run
    gc.collect()
    with pytest.raises(corpusscore.CorpusScoreError):
        corpusscore.score(["One"], ["Eins", "Zwei"], model=sample_model, **QUIETLY)
    assert not list(tmp_path.iterdir())


@pytest.mark.cuda
def test_every_gpu_together_gives_the_losses_of_the_cpu(sample_run, sample_corpus, sample_model):
    import torch

    devices = ",".join(f"cuda:{number}" for number in range(torch.cuda.device_count()))
    run = corpusscore.score(*sample_corpus, model=sample_model, device=devices, precision="fp32")
    np.testing.assert_allclose(run.table["loss"], table_of(sample_run)["loss"].to_numpy(), atol=1e-3)


def test_a_model_that_overflows_fp16_moves_and_says_so(sample_corpus, tmp_path_factory):
    sides = [[line.decode().strip() for line in side] for side in sample_lines(sample_corpus, 30)]
    model = overflowing_checkpoint(tmp_path_factory)
    run = corpusscore.score(*sides, model=model, **{**QUIETLY, "precision": "fp16"})
    (finding,) = (each for each in run.findings if each.kind == "model_overflow")
    assert "Scoring moved to" in finding.message
    assert run.table.loss.notna().sum() > 20 and not run.table.nonfinite.any()
