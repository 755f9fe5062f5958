"""The summary recommends the encoder where it knows the languages and there is noise for it to find."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from corpusscore.findings import Finding
from corpusscore.hardware import Hardware
from corpusscore.rank import encoder_advice as advising
from corpusscore.store.folder import RunFolder
from corpusscore.views.summary import summarise


@pytest.fixture
def advice(sample_corpus, monkeypatch):
    def advise(tags, copies=1, cores=1):
        monkeypatch.setattr(advising, "available_cores", lambda: cores)
        sides = [Path(side).read_text(errors="replace").split("\n") for side in sample_corpus]
        sampled = [[side[row] for row in advising.sampled_rows(2500)] for side in sides]
        return advising.encoder_advice([tags], sampled, 2500 * copies, Hardware())

    return advise


@pytest.mark.parametrize(("tags", "known"), [(("en", "nb"), "Norwegian Bokmål"), ((None, None), "German")])
def test_languages_are_those_declared_or_else_those_read(advice, tags, known):
    assert f"It knows English and {known}," in advice(tags)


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
