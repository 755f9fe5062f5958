"""Whole commands on a pool of processes, which a small corpus gets only here."""

import os
import signal

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import corpusscore
from corpusscore.commands import scoring
from corpusscore.executors import pool
from tests.support import converted
from tests.support.auto_checkpoints import auto_checkpoint
from tests.support.checkpoints import SOURCES, TARGETS, shared_checkpoint
from tests.support.runs import score, table_of, watch_parts


@pytest.fixture
def in_a_pool(monkeypatch):
    """A function that gives the pool's processes."""
    monkeypatch.setattr(pool, "PAIRS_A_WORKER", 1)
    monkeypatch.setattr(scoring, "SHARD_PAIRS", 250)
    before = set(psutil.Process().children())
    yield lambda: list(set(psutil.Process().children()) - before)
    assert set(psutil.Process().children()) <= before


def watch_libraries(monkeypatch, workers):
    """Return a set that gathers the files that the workers have mapped, whenever a shard is scored."""
    paths = set()
    watch_parts(
        monkeypatch, then=lambda _: paths.update(each.path for one in workers() for each in one.memory_maps())
    )
    return paths


def assert_same_but_for_rounding(found, wanted):
    assert found.schema == wanted.schema
    for name in set(found.column_names) - {"rank"}:
        if found[name].type in ("float", "double"):
            np.testing.assert_allclose(found[name].to_numpy(), wanted[name].to_numpy(), atol=2e-3)
        elif name == "pieces":
            both = (pa.Table.from_struct_array(pc.list_flatten(each[name])) for each in (found, wanted))
            assert_same_but_for_rounding(*both)
        else:
            assert found[name].equals(wanted[name]), name


def test_check_finds_the_same(sample_corpus, in_a_pool):
    pooled, alone = (corpusscore.check(*sample_corpus, workers=workers, progress=False) for workers in (2, 1))
    assert pooled.counts == alone.counts and pooled.findings == alone.findings


def test_workers_with_their_own_models_give_the_table_even_if_one_dies(
    sample_corpus, sample_model, sample_run, in_a_pool, tmp_path, monkeypatch, capsys
):
    stored = watch_parts(
        monkeypatch, then=lambda stored: len(stored) == 2 and os.kill(in_a_pool()[0].pid, signal.SIGKILL)
    )
    assert score(*sample_corpus, "-o", tmp_path / "run", "--model", sample_model, "--workers", 2) == 0
    assert sorted(stored) == list(range(1, 2500, 250)) and "A worker died" in capsys.readouterr().err
    assert_same_but_for_rounding(table_of(tmp_path / "run"), table_of(sample_run))


def test_beside_a_card_the_workers_import_no_torch(
    sample_corpus, sample_model, sample_run, in_a_pool, tmp_path, monkeypatch
):
    monkeypatch.setattr(scoring, "_is_on_a_card", lambda scorer: True)
    libraries = watch_libraries(monkeypatch, in_a_pool)
    assert score(*sample_corpus, "-o", tmp_path / "run", "--model", sample_model, "--workers", 2) == 0
    assert any("pyarrow" in path for path in libraries) and not any("libtorch" in path for path in libraries)
    assert_same_but_for_rounding(table_of(tmp_path / "run"), table_of(sample_run))


@pytest.mark.parametrize("family", ["marian", "m2m100", "t5", "converted", "mbart"])
def test_beside_a_card_every_kind_of_checkpoint_scores(
    family, in_a_pool, tmp_path_factory, tmp_path, monkeypatch
):
    sides, options = (SOURCES, TARGETS), {"source_lang": "en", "target_lang": "de"}
    if family == "converted":
        model = converted.save_spec(converted.random_spec(), tmp_path / "model")
        sides, options = (converted.SOURCES, converted.TARGETS), {"tokenizer": "none"}
    else:
        model = (auto_checkpoint if family == "mbart" else shared_checkpoint)(tmp_path_factory, family)
    options |= {"model": model, "device": "cpu", "precision": "fp32", "progress": False}
    monkeypatch.setattr(scoring, "_is_on_a_card", lambda scorer: True)
    libraries = watch_libraries(monkeypatch, in_a_pool)
    pooled = table_of(corpusscore.score(*sides, out=tmp_path / "pooled", workers=2, **options).path)
    assert libraries and not any("libtorch" in path for path in libraries)
    assert_same_but_for_rounding(
        pooled, table_of(corpusscore.score(*sides, out=tmp_path / "alone", workers=1, **options).path)
    )
