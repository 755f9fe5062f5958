import numpy as np
import pandas as pd
import pytest
import torch

import corpusscore
from corpusscore.model.inference import stream
from tests.support.checkpoints import (
    OPTIONS,
    SOURCES,
    TARGETS,
    edited_copy,
    overflowing_checkpoint,
    shared_checkpoint,
)


@pytest.fixture
def model(tmp_path_factory):
    return shared_checkpoint(tmp_path_factory, "mt5")


def test_every_pair_gets_a_row_and_only_scored_ones_a_loss(model):
    cases = [
        ("Hi", "Hallo", "scored"),
        (None, "Hallo", "empty"),
        ("Hi", float("nan"), "empty"),
        ("\u200b ", "Hallo", "empty"),
        ("▁", "Hallo", "empty"),
        ("Hi", "\ud83d", "undecodable"),
        ("Hi " * 40, "Hallo", "too_long"),
        ("Hi", "x" * 1_000_001, "too_long"),
        ("Hi\tthere\n", "Hallo\0", "scored"),
    ]
    sources, targets, statuses = zip(*cases, strict=True)
    table = corpusscore.Scorer(model, source_prefix="in: ", max_length=30).score(
        sources, targets, per_token=True
    )
    assert tuple(table.status) == statuses
    scored = table[table.status == "scored"]
    assert table.drop(scored.index)[["loss", "loss_sum", "token_losses"]].isna().all(axis=None)
    np.testing.assert_allclose(scored.loss * scored.target_tokens, scored.loss_sum)
    np.testing.assert_allclose(scored.token_losses.map(np.mean).astype(float), scored.loss, rtol=1e-6)
    assert not table.nonfinite.any()


def test_the_limit_counts_the_end_token_and_not_the_prefix(model):
    tokens = corpusscore.Scorer(model).score(SOURCES[1:2], ["a"]).source_tokens[0]
    for limit, status in ((int(tokens), "scored"), (int(tokens) - 1, "too_long")):
        table = corpusscore.Scorer(model, source_prefix="the cat: ", max_length=limit).score(
            SOURCES[1:2], ["a"]
        )
        assert (table.status[0], table.source_tokens[0]) == (status, tokens)


def test_chunks_keep_the_order_and_a_series_its_index(model, monkeypatch):
    whole = corpusscore.Scorer(model, precision="fp32").score(SOURCES, TARGETS)
    monkeypatch.setattr(stream, "MIN_CHUNK_PAIRS", 2)
    sources = pd.Series(SOURCES, index=list("fedcba"))
    table = corpusscore.Scorer(model, precision="fp32", batch_tokens=1).score(sources, iter(TARGETS))
    pd.testing.assert_frame_equal(table, whole.set_axis(sources.index), atol=1e-4)


def test_no_pairs_give_the_same_columns(model):
    scorer = corpusscore.Scorer(model)
    assert scorer.score([], []).dtypes.equals(scorer.score(["a"], ["b"]).dtypes)


@pytest.mark.parametrize(("sources", "targets"), [("Hi", "Hallo"), (["a", "b"], ["c"]), ([["a"]], ["b"])])
def test_what_is_not_two_like_lists_is_refused(model, sources, targets):
    with pytest.raises(corpusscore.CorpusScoreError):
        corpusscore.Scorer(model).score(sources, targets)


def test_a_nan_embedding_is_named_and_fails_only_its_pairs(model, tmp_path, capsys):
    unknown = 2  # which only the pair with Chinese has

    def poison(tensors):
        tensors["shared.weight"][unknown, 5] = torch.nan

    scorer = corpusscore.Scorer(edited_copy(model, tmp_path / "nan", poison))
    assert [finding.tensors for finding in scorer.findings] == [["shared.weight"]]
    assert "in row 2" in capsys.readouterr().err
    table = scorer.score(SOURCES[:5], TARGETS[:5])
    assert table.status.tolist() == ["scored"] * 4 + ["nonfinite"]
    assert table.nonfinite.equals(table.loss.isna())


@pytest.fixture
def loud(tmp_path_factory):
    return overflowing_checkpoint(tmp_path_factory)


def test_a_few_pairs_that_overflow_get_the_loss_of_fp32(loud):
    scorer = corpusscore.Scorer(loud, precision="fp16")
    table, exact = (
        each.score(SOURCES, TARGETS) for each in (scorer, corpusscore.Scorer(loud, precision="fp32"))
    )
    assert table.nonfinite.all() and scorer.precision == "fp16"
    pd.testing.assert_frame_equal(table.assign(nonfinite=False), exact, atol=1e-4)
    assert [finding.kind for finding in scorer.findings] == ["model_overflow"]


@pytest.mark.parametrize(("calls", "copies"), [(1, 4), (4, 1)], ids=["one call", "small calls"])
def test_a_model_that_always_overflows_leaves_fp16_and_says_so_once(loud, capsys, calls, copies):
    scorer = corpusscore.Scorer(loud, precision="fp16")
    *_, table = [scorer.score(SOURCES * copies, TARGETS * copies) for _ in range(calls)]
    assert capsys.readouterr().err.count(f"moved to {scorer.precision}") == 1
    wanted = corpusscore.Scorer(loud, precision=scorer.precision).score(SOURCES * copies, TARGETS * copies)
    pd.testing.assert_frame_equal(table, wanted)
    assert [(finding.kind, finding.precision) for finding in scorer.findings] == [
        ("model_overflow", scorer.precision)
    ]


def test_a_reference_model_takes_no_prefix(sample_model):
    assert corpusscore.Scorer(sample_model).score(SOURCES[:2], TARGETS[:2]).loss.gt(0).all()
    with pytest.raises(corpusscore.CorpusScoreError, match="reference model"):
        corpusscore.Scorer(sample_model, source_prefix="translate: ")


@pytest.mark.parametrize("family", ["marian", "m2m100", "nllb", "t5"])
def test_targets_in_an_unknown_script_get_a_finding(tmp_path_factory, family):
    scorer = corpusscore.Scorer(shared_checkpoint(tmp_path_factory, family), **OPTIONS[family])
    scorer.score(SOURCES[:1] * 30, ["das Haus"] * 29 + ["ทางออก"])
    assert not scorer.findings
    scorer.score(SOURCES[:1], ["ทางออก"])
    (finding,) = scorer.findings
    assert (finding.kind, finding.pairs, finding.unreadable) == ("unknown_script", 31, 2)
