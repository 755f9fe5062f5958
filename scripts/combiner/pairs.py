"""Fit the networks that judge pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch

from combiner.kinds import PARTIAL
from combiner.measuring import View
from combiner.network import BATCH, Blur, Examples, Plan, train_network
from corpusscore.rank import combiner, unmatched
from corpusscore.rank.network import Ensemble, as_features
from corpusscore.rank.signals.catalogue import SIGNALS, Columns

PLAN = Plan(widths=(64, 32), members=3, steps=2500, learning_rate=0.004, weight_decay=0.2)
STAND_IN_PLAN = replace(PLAN, members=1)
ENCODER_PLAN = Plan(widths=(12,), members=2, steps=1200, learning_rate=0.006, weight_decay=0.5)
# What is much the same for a whole corpus gets more noise, or the network would learn which corpus is which.
INPUT_NOISE, CORPUS_NOISE = 0.12, 0.25
# How often the other direction is hidden, as it is with a pretrained model.
ONE_DIRECTION = 0.15
# A set's weight is the root of its size, up to this size. Real noise is scarce, so it counts for more.
FULL_SIZE = 4000
REAL_WEIGHT = 2.0
# Planted partial errors look like free translations. With all of them, gross noise would rank less surely.
PARTIAL_SHARE = 0.35
# The networks give the odds for a corpus with this share of noise.
ORDINARY_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Scored:
    """A view whose words are scored."""

    view: View
    by_word: list[np.ndarray]
    signals: Columns

    @cached_property
    def features(self) -> Columns:
        return combiner.pair_features(self.signals, self.view.baselines)

    def log_odds(self, pairs: Ensemble) -> np.ndarray:
        return combiner.pair_log_odds(pairs, self.signals, self.view.baselines)


@cache
def with_words(view: View, words: Ensemble) -> Scored:
    measured, baselines = view.measured, view.baselines
    by_word = [
        unmatched.word_log_odds(words, side, measured.signals, baselines)
        for side in unmatched.sides_of(measured)
    ]
    signals = measured.signals | combiner.scores_and_signals(measured, by_word)[1]
    return Scored(view, by_word, signals)


def fit_pairs(sets: Sequence[Scored], plan: Plan = PLAN) -> Ensemble:
    return _fit_plain(
        tuple(each for each in sets if not (each.view.encoded or each.view.corpus.needs_encoder)), plan
    )


@cache
def _fit_plain(sets: tuple[Scored, ...], plan: Plan) -> Ensemble:
    inputs = list(sets[0].features)
    examples = [_examples(each.view, as_features(each.features, inputs), 0) for each in sets]
    return train_network(inputs, examples, plan, _Variation(inputs))


def fit_pairs_with_encoder(sets: Sequence[Scored], words_with_encoder: Ensemble, pairs: Ensemble) -> Ensemble:
    examples, inputs = [], []
    for each in (each for each in sets if each.view.encoded):
        measured, baselines = each.view.measured, each.view.baselines
        sides = zip(unmatched.sides_of(measured), each.by_word, strict=True)
        by_word = [unmatched.with_encoder(words_with_encoder, *side, baselines) for side in sides]
        log_odds = each.log_odds(pairs)
        signals = measured.signals | combiner.scores_and_signals(measured, by_word)[1]
        named = combiner.encoder_features(signals, baselines, log_odds)
        inputs = list(named)
        examples.append(_examples(each.view, as_features(named, inputs), log_odds))
    return train_network(inputs, examples, ENCODER_PLAN, _Variation(inputs))


def _weight(view: View) -> float:
    return (
        view.share * min(view.known.sum(), FULL_SIZE) ** 0.5 * (REAL_WEIGHT if view.corpus.by_people else 1)
    )


def _examples(view: View, features: np.ndarray, log_odds: np.ndarray | float) -> Examples:
    """The labelled pairs. The set's share of noise is given, so that the network learns what holds in any."""
    is_partial = np.isin(np.char.partition(view.labels, ":")[:, 2], PARTIAL)
    is_drawn = view.encoded | (np.random.default_rng(0).random(len(is_partial)) < PARTIAL_SHARE)
    rows = np.flatnonzero(view.known & (~is_partial | is_drawn))
    allowed = view.allowed[rows]
    share = 1 - allowed[:, 0].mean()
    prior = np.log(share / (1 - share)) - np.log(ORDINARY_SHARE / (1 - ORDINARY_SHARE))
    known = np.broadcast_to(log_odds + prior, (len(features), len(combiner.KINDS)))[rows].astype(np.float32)
    return Examples(features[rows], allowed, _weight(view), known)


class _Variation:
    """Blurs a batch, hides the other direction from some pairs, and exchanges the sides of half of them."""

    def __init__(self, inputs: Sequence[str]) -> None:
        names, forms = zip(*(name.split(".") for name in inputs), strict=True)
        self._blur = Blur(
            [
                {"trust": CORPUS_NOISE, "usual": CORPUS_NOISE, "known": 0}.get(form, INPUT_NOISE)
                for form in forms
            ]
        )
        self._one_direction = torch.tensor(
            [name not in SIGNALS or SIGNALS[name].group != "reverse" for name in names]
        )
        self._order, self._signs = map(torch.from_numpy, combiner.mirror_of(inputs))

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        hidden = int(BATCH * ONE_DIRECTION / 2)
        batch[:hidden] *= self._one_direction
        batch[-hidden:] *= self._one_direction
        batch = self._blur(batch)
        batch[BATCH // 2 :] = batch[BATCH // 2 :, self._order] * self._signs
        return batch
