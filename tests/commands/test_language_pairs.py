"""Whole runs on several corpora and language pairs."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import corpusscore
from corpusscore.errors import UsageError
from corpusscore.rank.signals.catalogue import SIGNALS
from corpusscore.store import ranking
from tests.support.reading import lines_of
from tests.support.runs import command, manifest_of, score, table_of, watch_parts
from tests.support.sample import good_pairs, in_han

SIZE, SHARED = 700, 30
HEADER = ("src_lang", "tgt_lang", "src", "tgt")
ENGLISH, GERMAN = good_pairs()
HAN = [in_han(text) for text in GERMAN[:SIZE]]


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """A clean corpus, a crawl that repeats some of it, and a table of both directions and other pairs."""
    folder = tmp_path_factory.mktemp("many") / "downloads"
    folder.mkdir()
    for language, side in (("en", ENGLISH), ("de", GERMAN)):
        (folder / f"clean.{language}").write_text(lines_of(zip(side[:SIZE])))
    crawl = [
        *zip(GERMAN[:SHARED], ENGLISH[:SHARED], strict=True),
        *zip(GERMAN[900:930], ENGLISH[1500::9], strict=False),
    ]
    (folder / "crawl.de-en.tsv").write_text(lines_of(crawl))
    rows = [("en", "qaa", *pair) for pair in zip(ENGLISH, HAN, strict=False)]
    rows[5::7] = [("qaa", "en", target, source) for _, _, source, target in rows[5::7]]
    rows[3:3] = [("de", "en", GERMAN[0], ENGLISH[0]), ("en", "fr", "Good morning to you.", "Bonjour à vous.")]
    (folder / "table.tsv").write_text(lines_of([HEADER, *rows]))
    return folder


@pytest.fixture(scope="module")
def many(downloads, tiny_config):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "MERGED_ROWS", 2)
        assert score(downloads, "-o", downloads.with_name("run"), "--config", tiny_config) == 0
    return corpusscore.load(downloads.with_name("run"))


def test_a_language_pair_scores_as_it_does_alone_whichever_way_round(many, tiny_config):
    options = {"config": tiny_config, "device": "cpu", "precision": "fp32", "progress": False}
    alone = corpusscore.score(ENGLISH[:SIZE], HAN, source_lang="en", target_lang="qaa", **options).table
    own = many.table[(many.table.source_lang == "qaa") | (many.table.target_lang == "qaa")].reset_index()
    np.testing.assert_allclose(own.score, alone.score, atol=1e-4)
    assert own.reasons.tolist() == alone.reasons.tolist()
    turned = own.source_lang == "qaa"
    assert turned.sum() == 100 and own.source[turned].tolist() == HAN[5::7]
    np.testing.assert_allclose(own.loss, alone.loss.where(~turned, alone.reverse_loss), rtol=1e-4)
    assert own.target_tokens[turned].tolist() == alone.source_tokens[turned].tolist()


def test_a_turned_pair_mirrors_its_copy_and_is_no_repeat_of_it(many):
    table = many.table
    forward, (_, backward) = table.iloc[0], next(table[table.source_lang == "de"].iterrows())
    assert (backward.source, backward.corpus, backward.reasons) == (GERMAN[0], "table", [])
    for name in SIGNALS.keys() & set(table):
        sign = -1 if SIGNALS[name].signed else 1
        assert backward[name] == pytest.approx(sign * forward[SIGNALS[name].mirror or name], abs=1e-3)
    words = many.words([forward.line, backward.line]).groupby(["line", "side"]).unmatched
    np.testing.assert_allclose(
        words.get_group((1, "source")), words.get_group((backward.line, "target")), atol=0.01
    )
    assert backward.line in many.kept(unique="pair").line.values


def test_the_table_is_in_input_order_and_its_ranks_follow_its_scores(many):
    table = many.table
    assert table.line.tolist() == list(range(1, 2 * SIZE + 63))
    assert table.source[: SIZE + 3].tolist() == ENGLISH[:SIZE] + ENGLISH[:3]
    assert table.sort_values("rank").score.is_monotonic_decreasing


def test_the_clean_corpus_keeps_its_copy_and_the_corpora_are_compared(many):
    kept = many.kept(unique="pair", max_score=1)
    assert set(kept[kept.target.isin(GERMAN[:SHARED])].corpus) == {"clean"}
    corpora = many.corpora
    assert corpora.pairs.to_dict() == {"clean": SIZE, "crawl.de-en": 60, "table": SIZE + 2}
    assert corpora.shared_with["crawl.de-en"] == {"clean": SHARED} and corpora.shared["table"] == 0
    assert corpora.flagged.sum() == many.table.flagged.sum()
    for view in (repr(many), many._repr_html_(), (many.path / "report.html").read_text()):
        assert "mostly with" in view and "50.0%" in view


def test_a_language_pair_that_is_too_small_says_so(many):
    (finding,) = (each for each in many.findings if each.kind == "too_small")
    assert finding.language_pairs == {"en-fr": 1} and "en-fr (1 pair)" in finding.message
    assert "too small" in repr(many)


def test_the_closing_hints_work_and_languages_are_balanced(many, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert command("show", many.path) == 0
    for hint in capsys.readouterr().out.splitlines()[-2:]:
        assert command(*shlex.split(hint.partition("corpusscore ")[2])) == 0
    assert (tmp_path / "clean/clean.de").exists()
    rows = pd.read_json(tmp_path / "training.jsonl", lines=True)
    assert not rows.duplicated(["source", "target"]).any() and {"source_lang", "corpus"} <= set(rows)
    assert many.export(best=201, balance=0, dry_run=True).by_languages == {
        "en-de": 100,
        "en-qaa": 100,
        "en-fr": 1,
    }


def test_words_that_were_not_stored_come_from_the_pairs_own_lexicon(many, monkeypatch):
    lines = many.table[many.table.corpus == "table"].line[:9].tolist()
    stored = many.words(lines)
    monkeypatch.setattr(type(many._folder), "with_tokens", lambda self, rows: rows)
    fresh = corpusscore.load(many.path).words(lines)
    assert fresh.text.tolist() == stored.text.tolist() and fresh.unmatched.median() < 0.2
    assert "Line" in repr(many.explain(lines[7]))


def test_a_stopped_run_goes_on_without_scoring_anything_twice(
    many, downloads, tiny_config, tmp_path, monkeypatch
):
    words = (downloads, "-o", tmp_path / "run", "--config", tiny_config)
    with monkeypatch.context() as patch:
        watch_parts(patch, stop_after=1)
        assert score(*words) == 130
    stored = watch_parts(monkeypatch)
    assert score(*words) == 0
    assert len(stored) == 2  # the two other language pairs
    assert table_of(tmp_path / "run").equals(table_of(many.path))
    assert not [path for path in (tmp_path / "run").iterdir() if "unfinished" in path.name]


def test_a_folder_of_models_serves_each_pair_here_and_on_a_cluster(many, downloads, tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    models = shutil.copytree(many.path / "model", tmp_path / "models")
    shutil.rmtree(models / "en-fr")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1, "threads_per_worker": 1}
    options = {
        "model": models,
        "preset": "fast",
        "device": "cpu",
        "precision": "fp32",
        "out": tmp_path / "run",
    }
    with distributed.LocalCluster(**local) as cluster:
        run = corpusscore.score(downloads, scheduler=cluster.scheduler_address, **options)
    known = run.table.target_lang != "fr"
    np.testing.assert_allclose(run.table.score[known], many.table.score[known], atol=1e-4)
    assert "own_fit" in {finding.kind for finding in run.findings}
    assert len(corpusscore.score(downloads, **options)) and "already finished" in capsys.readouterr().err
    with pytest.raises(UsageError, match="has models of en-de, en-qaa, and not of en-it"):
        corpusscore.score(["a"], ["b"], source_lang="en", target_lang="it", model=models)


def test_marks_on_one_language_pair_move_it_most_and_each_model_follows(many, downloads, tmp_path):
    run = corpusscore.load(shutil.copytree(many.path, tmp_path / "run"))
    first = run.table[~run.table.flagged]
    is_han = (first.source_lang == "qaa") | (first.target_lang == "qaa")
    run.mark(first[is_han].iloc[::25], keep=False)
    run.mark(first[~is_han].iloc[::25], keep=True)
    run.learn()
    flagged = run.table.flagged[first.index]
    assert flagged[is_han].mean() > 0.8 > 0.2 > flagged[~is_han].mean()
    tallies = {each["name"]: each["flagged"] for each in manifest_of(run.path)["language_pairs"]}
    assert tallies["en-qaa"] >= flagged[is_han].sum()

    assert score(downloads, "-o", tmp_path / "later", "--model", run.path / "model") == 0
    later = corpusscore.load(tmp_path / "later").table.flagged[first.index]
    assert (later == flagged).mean() > 0.9


def test_train_makes_a_model_for_each_language_pair_of_a_list(tiny_config, tmp_path):
    for tag in ("de", "nl"):
        (tmp_path / f"a.en-{tag}.tsv").write_text(lines_of(zip(ENGLISH[:20], GERMAN, strict=False)))
    (tmp_path / "list.yaml").write_text(tiny_config.read_text() + "corpora: [a.en-de.tsv, a.en-nl.tsv]\n")
    assert (
        command("train", "--config", tmp_path / "list.yaml", "-o", tmp_path / "model", "--device", "cpu") == 0
    )
    assert json.loads((tmp_path / "model/en-nl/judge.json").read_text())["origin"]["target_lang"] == "nl"
    assert command("filter", "--model", tmp_path / "model") == 2


def test_diagnose_takes_the_model_of_the_lines_language_pair(many, tmp_path):
    run = shutil.copytree(many.path, tmp_path / "run")
    row = many.table[many.table.target_lang == "qaa"].iloc[0]
    assert command("diagnose", run, "--line", row.line, "--device", "cpu") == 0
    assert pd.read_parquet(run / "diagnosis.parquet").loss[0] == pytest.approx(row.loss, abs=1e-3)
    assert command("diagnose", run, "--line", row.line, "--line", 1) == 2
    assert [fit["fitted"] for fit in manifest_of(run)["fits"]] == [
        "model/en-de",
        "model/en-qaa",
        "model/en-fr",
    ]
