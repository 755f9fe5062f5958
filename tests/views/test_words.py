import re

import numpy as np
import pytest

import corpusscore
from corpusscore.store.folder import RunFolder
from corpusscore.views.words import ScoredWords
from tests.support.sample import good_pairs, in_han

QUIETLY = {"device": "cpu", "precision": "fp32", "progress": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory, sample_model):
    """Good pairs, of which the first twenty have a further clause in the source, and then an empty one."""
    sources, targets = (side[:60] for side in good_pairs())
    others = good_pairs()[0][500:520]
    sources[:20] = [f"{text} {other}" for text, other in zip(sources, others, strict=False)]
    folder = tmp_path_factory.mktemp("words") / "run"
    return corpusscore.score([*sources, ""], [*targets, "Leer"], model=sample_model, out=folder, **QUIETLY)


def added_and_other(run):
    words = run.words(range(1, 21))
    lengths = dict(enumerate(map(len, good_pairs()[0][:20]), 1))
    added = (words.side == "source") & (words.start > words.line.map(lengths))
    return words.unmatched[added], words.unmatched[~added]


def test_a_clause_on_one_side_is_what_scores_high(run):
    added, other = added_and_other(run)
    assert added.mean() > 0.7 and other.mean() < 0.15


def test_each_word_is_its_stretch_of_the_tables_text(run):
    words, table = run.words(run.table), run.table.set_index("line")
    assert list(words) == ["line", "side", "start", "end", "text", "unmatched"]
    assert words.unmatched.between(0, 1).all()
    assert all(
        table.at[word.line, word.side][word.start : word.end] == word.text for word in words.itertuples()
    )
    assert "".join(run.words(30).text) == "".join((table.source[30] + table.target[30]).split())
    assert run.words(61).empty and run.words([]).empty
    assert run.words([5, 2]).line.unique().tolist() == [5, 2]


def test_words_that_are_not_stored_come_from_the_lexicons(run, monkeypatch):
    monkeypatch.setattr(RunFolder, "with_tokens", lambda folder, rows: rows)
    added, other = added_and_other(corpusscore.load(run.path))
    assert added.mean() > 0.7 and other.mean() < 0.15


def test_a_run_of_format_1_has_words_too(request):
    old = corpusscore.load(request.config.rootpath / "tests/formats/1/run")
    assert set(old.words(old.worst(30)).side) == {"source", "target"}


def test_explain_quotes_the_words_and_names_no_signal(run):
    why = str(run.explain(1)).partition("\nWhy\n")[2].partition("\n\n")[0]
    quoted = why.partition("“")[2].partition("”")[0]
    assert re.search("[Tt]he target (seems to have|has) nothing for", why)
    assert len(quoted.split()) >= 3 and quoted.rstrip("…") in run.table.source[0]
    assert "_" not in why


def test_text_without_spaces_has_a_word_for_each_character(sample_model):
    text = in_han(good_pairs()[1][0])
    words = corpusscore.score(good_pairs()[0][:1], [text], model=sample_model, **QUIETLY).words(1)
    assert words.text[words.side == "target"].tolist() == list(text.replace(" ", ""))


def test_a_stretch_bridges_doubtful_words_and_ends_on_no_mark():
    scores = np.array([0.1, 0.9, 0.4, 0.8, 0.9, 0.1, 0.4, 0.9, 0.1])
    words = ScoredWords(np.array([0, 7, 9]), None, np.arange(9) == 4, scores, None)
    assert np.transpose(words.stretches()).tolist() == [[1, 4], [7, 8]]
