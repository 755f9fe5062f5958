"""Fit the networks that score words, on words whose fault is known because it was planted."""

from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache

import numpy as np

from combiner.measuring import View
from combiner.network import Blur, Examples, Plan, train_network
from corpusscore.rank import unmatched
from corpusscore.rank.network import Ensemble, as_features
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.text.words import split_words
from planting import CLEAN

PLAN = Plan(widths=(48,), members=2, steps=5000, learning_rate=0.006, weight_decay=0.05)
ENCODER_PLAN = Plan(widths=(8,), members=1, steps=1500, learning_rate=0.01, weight_decay=0.3)
INPUT_NOISE, CORPUS_NOISE = 0.05, 0.2
# Of one side of one set, so many pairs are looked at. The words of a pair that is all good or all bad say
# less than those around a planted clause, so only a share of them is kept.
PAIRS, PLAIN_SHARE = 1500, 0.3
UNKNOWN, MATCHED, UNMATCHED = -1, 0, 1

_WHOLLY_WRONG = ("stranger", "neighbour", "same length", "foreign", "backwards", "junk", "other side's")
_ONLY_ADDS = ("overlong", "prefixed", "clause added", "heading")
_CHANGES = (
    "half",
    "words",
    "some words",
    "long words",
    "clause changed",
    "name",
    "truncated",
    "closed",
    "headless",
    "clause dropped",
)


def fit_words(views: Sequence[View]) -> Ensemble:
    def features(view: View, side: unmatched.Side, rows: np.ndarray) -> Columns:
        context = unmatched.pair_context(side, view.measured.signals, view.baselines)
        return unmatched.word_features(
            side.words.select(rows), {name: each[rows] for name, each in context.items()}
        )

    return _fit([view for view in views if not view.encoded], features, PLAN)


def fit_words_with_encoder(views: Sequence[View], words: Ensemble) -> Ensemble:
    def features(view: View, side: unmatched.Side, rows: np.ndarray) -> Columns:
        log_odds = unmatched.word_log_odds(words, side, view.measured.signals, view.baselines)
        usual = view.baselines[f"{side.name}_match"].centre[rows]
        chosen = side.words.with_clues({"log_odds": log_odds}).select(rows)
        return unmatched.word_match_features(chosen, chosen.clues["log_odds"], usual)

    return _fit([view for view in views if view.encoded], features, ENCODER_PLAN)


def _fit(
    views: Sequence[View], features: Callable[[View, unmatched.Side, np.ndarray], Columns], plan: Plan
) -> Ensemble:
    sets, inputs = [], []
    for view in views:
        if view.corpus.originals is None:
            continue
        rows, labels, kept = _labelled_words(view)
        for number, side in enumerate(unmatched.sides_of(view.measured)):
            named = features(view, side, rows)
            inputs, answers = list(named), labels[number][kept[number]]
            allowed = np.stack([answers == MATCHED, answers == UNMATCHED], axis=1)
            weight = view.share * len(answers) ** 0.5
            known = np.zeros((len(answers), 1), np.float32)
            sets.append(Examples(as_features(named, inputs)[kept[number]], allowed, weight, known))
    scales = [CORPUS_NOISE if name.startswith("usual") else INPUT_NOISE for name in inputs]
    return train_network(inputs, sets, plan, Blur(scales))


@cache
def _labelled_words(view: View) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """Some of the view's rows; each side's label for every word of them; and which of those to learn from."""
    chance = np.random.default_rng(0)
    rows = np.sort(chance.permutation(len(view.rows))[:PAIRS])
    labels, kept = ([], []), ([], [])
    for row in (view.rows[at] for at in rows):
        corpus = view.corpus
        found = list(_word_labels(corpus.pairs[row], corpus.originals[row], corpus.labels[row]))
        mixed = any(len(set(side.tolist())) > 1 for side in found)
        for side, own in enumerate(found):
            labels[side].append(own)
            kept[side].append((own != UNKNOWN) & (mixed | (chance.random(len(own)) < PLAIN_SHARE)))
    return rows, [np.concatenate(side) for side in labels], [np.concatenate(side) for side in kept]


def _word_labels(pair: tuple[str, str], original: tuple[str, str], label: str) -> Iterator[np.ndarray]:
    """The labels of the source's words, then of the target's. What a lost word translated is not known."""
    kind, _, way = label.partition(":")
    for text, before in zip(pair, original, strict=True):
        words = split_words([text, before])
        now, then = np.split(words.forms, words.starts[1:2])
        labels = np.full(len(now), UNKNOWN)
        if label == CLEAN or (way in _ONLY_ADDS and text == before):
            labels[:] = MATCHED
        elif way in _WHOLLY_WRONG:
            labels[:] = UNMATCHED
        elif way == "related" and text != before:
            labels[~np.isin(now, then)] = UNMATCHED
        elif way in (*_ONLY_ADDS, *_CHANGES) and text != before and kind != "untranslated":
            labels[:] = UNMATCHED
            for first, _, size in SequenceMatcher(
                None, now.tolist(), then.tolist(), False
            ).get_matching_blocks():
                labels[first : first + size] = MATCHED
        yield labels
