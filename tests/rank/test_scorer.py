"""Whole runs, judged by what they flag."""

import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import corpusscore
from corpusscore.model.inference.matching import EncoderReplica
from corpusscore.rank.damage import PAIR_PROBES
from scripts.planting import CLEAN, plant
from tests.support.checkpoints import shared_checkpoint
from tests.support.runs import manifest_of
from tests.support.sample import good_pairs, in_han, planted_reasons

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
QUIETLY = {"device": "cpu", "precision": "fp32", "progress": False}


@pytest.fixture
def score(tmp_path, tiny_config):
    """Gives the table, and the findings by kind."""

    def run(*corpus, **options):
        options = options if "model" in options else {"config": tiny_config, **options}
        table = corpusscore.score(*corpus, out=tmp_path / "run", overwrite=True, **QUIETLY, **options).table
        return table, {finding["kind"]: finding for finding in manifest_of(tmp_path / "run")["findings"]}

    return run


def test_the_samples_faults_are_flagged_for_the_right_reasons(sample_run):
    table = corpusscore.load(sample_run).table.set_index("line")
    faults = {
        line: reason
        for line, reason in planted_reasons().items()
        if reason not in ("duplicate", "control_characters")
    }
    caught = table.loc[list(faults)].query("flagged")
    assert len(caught) >= 0.95 * len(faults)
    assert np.mean([reasons[0] == faults[line] for line, reasons in caught.reasons.items()]) >= 0.9
    assert table.drop(list(faults)).flagged.mean() < 0.005
    assert (table.flagged == (table.score >= 0.5)).all()


def test_the_self_test_covers_gross_faults_and_subtle_ones(sample_run):
    self_test = manifest_of(sample_run)["self_test"]
    assert self_test.keys() == PAIR_PROBES.keys()
    assert min(self_test[kind] for kind in ("misaligned", "truncated", "clause_untranslated")) > 0.8
    assert self_test["clause_added"] > 0.5


def test_noise_on_the_source_side_in_a_script_without_spaces(score):
    english, german = good_pairs()
    planted = plant(english, [in_han(text) for text in german], 0.12, seed=0)
    table, _ = score(planted.targets, planted.sources)
    bad = np.array(planted.kinds) != CLEAN
    assert table.flagged[bad].mean() > 0.85
    assert table.flagged[~bad].mean() < 0.02


def test_under_a_trained_model_a_score_does_not_depend_on_company(score, sample_run, sample_model):
    whole = corpusscore.load(sample_run).table.query("status == 'scored'").iloc[:1300:40][::-1]
    few, findings = score(list(whole.source), list(whole.target), model=sample_model)
    np.testing.assert_allclose(few.score, whole.score, atol=1e-4)
    assert "too_small" not in findings


def test_short_good_pairs_are_kept(score, sample_model):
    pairs = [("Save", "Speichern"), ("Taxi", "Taxi"), ("OK", "OK"), ("Zentrix Pro 5", "Zentrix Pro 5")]
    table, _ = score(*map(list, zip(*pairs, strict=True)), model=sample_model)
    assert not table.flagged.any()


def test_a_corpus_that_is_mostly_noise_says_so_and_is_judged_by_trusted_data(score):
    sources, targets = good_pairs()
    noisy = sources[:700], [targets[row if row % 5 == 0 else (7 * row + 3) % 700] for row in range(700)]
    bad = np.array([text != good for text, good in zip(noisy[1], targets, strict=False)])
    assert "--trusted" in score(*noisy)[1]["too_noisy"]["message"]
    table, _ = score(*noisy, trusted=(sources[700:], targets[700:]))
    assert (table.flagged == bad).mean() > 0.97


def test_a_small_corpus_is_flagged_by_the_guards_alone(score):
    sources, targets = (side[:60] for side in good_pairs())
    targets[3], targets[5] = targets[40], " "
    table, findings = score(sources, targets)
    assert "--trusted" in findings["too_small"]["message"]
    assert table.line[table.flagged].tolist() == [6]


def test_a_model_of_other_languages_is_named(score, sample_model):
    sources, targets = (side[:60] for side in good_pairs())
    assert (
        score(sources, [in_han(text) for text in targets], model=sample_model)[1]["model_languages"]["side"]
        == "target"
    )
    assert (
        "fr" in score(sources, targets, model=sample_model, target_lang="fr")[1]["model_languages"]["message"]
    )
    assert "model_languages" not in score(sources, targets, model=sample_model, target_lang="de-AT")[1]


def test_a_minority_is_found_until_its_group_is_declared(score):
    sources, targets = good_pairs()
    minor = np.arange(len(sources)) % 4 == 0
    mixed = [in_han(text) if flag else text for text, flag in zip(targets, minor, strict=True)]
    urls = [f"https://{'han' if flag else 'www.latin'}.example/{row}" for row, flag in enumerate(minor)]
    frame = pd.DataFrame({"source": sources, "target": mixed, "url": urls})
    assert score(frame)[1]["minority"]["side"] == "target"
    table, findings = score(frame, group_by="url")
    assert "minority" not in findings
    assert table.flagged[minor].mean() < 0.03


def test_pretrained_models_feed_the_ranking_in_one_direction_or_both(score, tmp_path_factory):
    model = shared_checkpoint(tmp_path_factory, "marian")
    pairs = [side[:30] for side in good_pairs()]
    one, _ = score(*pairs, model=model)
    both, _ = score(*pairs, model=model, reverse_model=model)
    assert one.contrast.notna().any()
    assert "reverse_loss" not in one
    rows = both.dropna(subset="reverse_loss")
    assert len(rows)
    expected = (rows.loss - rows.reverse_loss).abs() + (rows.loss + rows.reverse_loss) / 2
    np.testing.assert_allclose(rows.dual_cross_entropy, expected, rtol=1e-5)


def test_an_encoder_gives_a_small_corpus_a_cut_and_reads_each_sentence_once(score, monkeypatch):
    read, encode = Counter(), EncoderReplica.encode
    monkeypatch.setattr(
        EncoderReplica, "encode", lambda self, ids, keys: read.update(keys.tolist()) or encode(self, ids)
    )
    sources, targets = (side[:44] for side in good_pairs())
    table, findings = score(sources, targets[:40] + targets[:39:-1], encoder=ENCODER)
    assert table.similarity[:40].min() > table.similarity[40:].max()
    assert table.target_match[:40].mean() > table.target_match[40:].mean() + 0.2
    assert table.flagged[40:].all() and table.flagged[:40].sum() <= 2
    assert "too_small" not in findings
    assert set(read.values()) == {1}


def test_a_stored_cut_holds_and_a_better_one_is_suggested(score, sample_model):
    sources, targets = (side[:300] for side in good_pairs())
    clean, _ = score(sources[:150], targets[:150], model=sample_model)
    partly = [
        " ".join(text.split()[:-3] + targets[row].split()[-3:]) for row, text in enumerate(targets[150:])
    ]
    noisy, findings = score(sources, targets[:150] + partly, model=sample_model)
    np.testing.assert_allclose(noisy.score[:150], clean.score, atol=1e-4)
    assert findings["better_cut"]["max_score"] < 0.4


def test_a_corpus_in_one_language_is_told_that_the_cut_does_not_apply(score):
    sources = good_pairs()[0][:700]
    _, findings = score(sources, [f"{text.rstrip('.!?')}, they say." for text in sources])
    assert "does not apply" in findings["one_language"]["message"]


def test_wrong_encoders_and_damaged_models_get_messages(score, sample_model, tmp_path):
    pairs = [side[:5] for side in good_pairs()]
    (tmp_path / "empty").mkdir()
    with pytest.raises(corpusscore.CorpusScoreError, match="cannot load the encoder"):
        score(*pairs, encoder=tmp_path / "empty")
    with pytest.raises(corpusscore.CorpusScoreError, match="no norms for the encoder"):
        score(*pairs, model=sample_model, encoder=ENCODER)
    model = shutil.copytree(sample_model, tmp_path / "model")
    (model / "statistics.safetensors").write_bytes(b"cut")
    with pytest.raises(corpusscore.CorpusScoreError, match="damaged or incomplete"):
        score(*pairs, model=model)
