"""The summary recommends the encoder where it knows the languages and there is noise for it to find."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from corpusscore.findings import Finding
from corpusscore.hardware import Hardware
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.rank import encoder_advice as advising
from corpusscore.store.folder import RunFolder
from corpusscore.views.summary import summarise
from tests.support.runs import partition_of


@pytest.fixture
def advice(tmp_path, sample_corpus, monkeypatch):
    def advise(suffixes, copies=1, cores=1):
        monkeypatch.setattr(advising, "available_cores", lambda: cores)
        paths = [tmp_path / f"corpus.{suffix}" for suffix in suffixes]
        for path, side in zip(paths, sample_corpus, strict=True):
            path.write_bytes(Path(side).read_bytes() * copies)
        corpus = open_corpus(paths, InputOptions(), tmp_path / "spool")
        return advising.encoder_advice([partition_of(corpus, tmp_path / f"{copies}-{cores}")], Hardware())

    return advise


@pytest.mark.parametrize(
    ("suffixes", "known"), [(("en", "nb"), "Norwegian Bokmål"), (("src", "tgt"), "German")]
)
def test_languages_are_those_declared_or_else_those_read(advice, suffixes, known):
    assert f"It knows English and {known}," in advice(suffixes)


def test_there_is_no_advice_for_a_language_that_the_encoder_lacks(advice):
    assert advice(("en", "ps")) == ""


def test_the_time_follows_the_corpus_and_the_cores(advice):
    one, four = (int(re.search(r"about (\d+) min", advice(("en", "de"), 8, cores))[1]) for cores in (1, 4))
    assert one / four == pytest.approx(4, rel=0.3)


@pytest.mark.parametrize(
    ("left", "kinds", "advised"),
    [(0.1, [], True), (0.03, [], False), (0.0, ["too_small"], True), (0.1, ["one_language"], False)],
)
def test_it_is_given_only_where_it_is_likely_to_help(sample_run, left, kinds, advised):
    manifest = RunFolder(sample_run).manifest
    findings, noise = tuple(Finding(kind, "") for kind in kinds), replace(manifest.noise_left, share=left)
    said = repr(summarise(replace(manifest, noise_left=noise, findings=findings)))
    assert ("--encoder" in said) == advised
