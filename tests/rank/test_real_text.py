"""The shipped weights on text that people wrote and labelled, so that a bad refit cannot pass.

The floors stand a little under what the weights reach. HalOmi, the French Europarl and the labels of words
are in no fit.
"""

import lzma
from importlib.metadata import distribution
from itertools import cycle
from random import Random

import numpy as np
import polib
import pytest
from sklearn.metrics import roc_auc_score

import corpusscore
from corpusscore.rank.damage import DAMAGES, damaged


@pytest.fixture
def score(tiny_config):
    def run(sources, targets):
        options = {"config": tiny_config, "device": "cpu", "precision": "fp32", "progress": False}
        return corpusscore.score(list(sources), list(targets), **options)

    return run


def columns_of(path):
    return list(
        zip(*(line.split("\t") for line in path.read_bytes().decode().split("\n")[1:-1]), strict=True)
    )


@pytest.mark.parametrize(("name", "auc"), [("es-en", 0.89), ("en-es", 0.87)])
def test_labelled_noise_ranks_first(score, shared_data, name, auc):
    sources, targets, _, bad, *_ = columns_of(shared_data / f"labelled/halomi-scored.{name}.tsv")
    table, bad = score(sources, targets).table, np.array(bad)
    table, bad = table[bad != ""], bad[bad != ""] == "1"
    assert roc_auc_score(bad, table.score) > auc


def test_the_words_that_people_marked_score_highest(score, shared_data):
    _, grades, sources, targets, *marks = columns_of(shared_data / "words/refresd.en-fr.tsv")
    lines = [line for line, grade in enumerate(grades, 1) if grade == "some_meaning_difference"]
    words, texts = score(sources, targets).words(lines), {"source": sources, "target": targets}
    marks = dict(zip(texts, marks, strict=True))
    votes = np.array(
        [
            int(marks[side][line - 1].split()[texts[side][line - 1][:start].count(" ")])
            for line, side, start in zip(words.line, words.side, words.start, strict=True)
        ]
    )
    assert roc_auc_score(votes[votes != 1] > 1, words.unmatched[votes != 1]) > 0.81


def test_damaged_messages_rank_first_among_real_translations(score):
    """Django's translators wrote this text, so the test needs no data folder. Its Polish is in no fit."""
    messages = {}
    for path in sorted(distribution("django").locate_file("django").rglob("locale/pl/LC_MESSAGES/*.po")):
        messages |= {entry.msgid: entry.msgstr for entry in polib.pofile(str(path)) if entry.msgstr}
    pairs = [(" ".join(one.split()), " ".join(other.split())) for one, other in messages.items()]
    long, chance = [row for row, pair in enumerate(pairs) if len(pair[0].split()) >= 7], Random(0)
    bad = np.zeros(len(pairs), bool)
    for row, kind in zip(chance.sample(long, 60), cycle(["misaligned", "truncated", "clause_added"])):
        pair = damaged(DAMAGES[kind], pairs[row], pairs[chance.choice(long)], 1, chance)
        bad[row], pairs[row] = pair != pairs[row], pair
    table = score(*zip(*pairs, strict=True)).table
    assert roc_auc_score(bad[long], table.score[long]) > 0.93
    assert table.flagged[bad].mean() > 0.6 and table.flagged[~bad].mean() < 0.03


def test_a_clean_corpus_is_left_alone(score, shared_data):
    paths = (shared_data / f"clean/europarl.{code}.xz" for code in ("en", "fr"))
    sides = (lzma.decompress(path.read_bytes()).decode().split("\n")[:2000] for path in paths)
    assert score(*sides).table.flagged.mean() < 0.03
