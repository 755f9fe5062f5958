"""The combiner: from a pair's measurements to a score for each word, and the odds of each kind of noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from corpusscore.rank.logistic import sigmoid
from corpusscore.rank.network import Perceptron, Weights, as_features
from corpusscore.rank.norms import Baseline
from corpusscore.rank.signals.catalogue import SIGNALS, Columns
from corpusscore.rank.signals.measurements import Measurements
from corpusscore.rank.unmatched import (
    match_shortfall,
    sides_of,
    unmatched_signals,
    word_log_odds,
    word_scores,
)
from corpusscore.run_files import SIDES
from corpusscore.text.ragged import Floats, Ragged, sums

# The kinds' network has one output for each, the log of its odds against a good pair.
KINDS = ("misaligned", "untranslated", "wrong_language", "swapped", "length", "garbled")
_OF_MEANING = np.isin(KINDS, ("misaligned", "length"))
# Under these log odds, that network sees no fault: its odds of meaning level off, those of form fade, and
# the divergence alone orders the pairs.
UNREMARKABLE, DIVERGENCE_WEIGHT = -3.0, 0.4
# What is added to the share of unmatched words, and to the count of grave ones, before their logs are taken.
POOLED = {"unmatched": 0.01, "grave": 0.02}
# The log odds that a whole cosine under the usual one adds: to a pair, and to a word.
SIMILARITY_WEIGHT, MATCH_WEIGHT = 7.0, 8.0
# It clears an ordinary pair by these log odds. A higher cosine than usual counts only up to this much, since
# an encoder is blind to wrong numbers and to untranslated text.
CLEARED, LARGEST_SURPLUS = 0.5, 0.03
# The usual similarity where an encoder knows both languages. Below it, the encoder counts for less.
FULL_SIMILARITY = 0.8
# The log odds that it adds if the other side saves a model nothing. A model begins to count when its usual
# saving is the first of these numbers of spreads, and counts fully from the second.
CONTRAST_WEIGHT, TRUSTED_SPREADS = 4.0, (2.0, 3.5)
# An earlier release's model lacks some norms. What rests on them counts as not measured.
_NO_NORM = Baseline(*np.full((2, 1), np.nan, np.float32))


@dataclass(frozen=True)
class Odds:
    """The combiner's output for some pairs."""

    log_odds: Floats  # [pairs, kinds], before the corpus's offset
    unaided: Floats  # the same without a second opinion, from which the offset is read
    words: tuple[Ragged, Ragged]  # the scores of the source's words, and of the target's
    signals: Columns  # those that rest on the words' scores


def combine(weights: Weights, measured: Measurements, baselines: Mapping[str, Baseline]) -> Odds:
    """Score the words, then the pairs. An encoder or a good model adds its opinion of the meaning."""
    sides = sides_of(measured)
    by_word = [word_log_odds(weights.words, side, measured.signals, baselines) for side in sides]
    words, signals = scores_and_signals(measured, by_word)
    kinds = both_ways(weights.kinds, pair_features(measured.signals | signals, baselines))
    meaning = np.logaddexp.reduce(kinds[:, _OF_MEANING], axis=1, keepdims=True)
    kinds += np.where(
        _OF_MEANING, np.logaddexp(0, UNREMARKABLE - meaning), -np.logaddexp(0, UNREMARKABLE - kinds)
    )
    surface = surface_divergence(measured.signals, baselines)

    def with_divergence() -> Floats:
        divergence = weights.divergence(pooled_words(measured, by_word) | surface)
        return kinds + DIVERGENCE_WEIGHT * divergence * _OF_MEANING

    log_odds = unaided = with_divergence()
    opinion = _by_contrast(measured.signals, baselines)
    if "similarity" in measured.signals and (usual := baselines.get("similarity")):
        trust = (usual.centre / FULL_SIMILARITY).clip(0, 1)
        shortfall = (usual.centre - measured.signals["similarity"]).clip(min=-LARGEST_SURPLUS)
        opinion += trust * np.nan_to_num(SIMILARITY_WEIGHT * shortfall - CLEARED)
        for side, own in zip(sides, by_word, strict=True):
            own += match_shortfall(side, baselines, MATCH_WEIGHT * trust)[:, None]
        (words, signals), log_odds = scores_and_signals(measured, by_word), with_divergence()
    return Odds(log_odds + opinion[:, None] * _OF_MEANING, unaided, words, signals)


def _by_contrast(signals: Columns, baselines: Mapping[str, Baseline]) -> Floats:
    """The opinion of the translation models: the mean over the directions that were measured."""
    names = [name for name in ("contrast", "reverse_contrast") if name in signals and name in baselines]
    opinion = np.zeros_like(signals["length"])
    for name in names:
        centre, spread = baselines[name]
        trust = np.interp(centre / spread, TRUSTED_SPREADS, (0, CONTRAST_WEIGHT / len(names)))
        opinion += trust * np.nan_to_num((centre - signals[name]) / np.maximum(centre, spread)).clip(
            -0.5, 1.5
        )
    return opinion


def pooled_words(measured: Measurements, by_word: Sequence[Floats]) -> Columns:
    """The divergence's inputs from the log odds of each side's words."""
    sides = [
        Ragged(sigmoid(own), side.words.starts) for side, own in zip(sides_of(measured), by_word, strict=True)
    ]
    words = np.maximum(sides[0].lengths + sides[1].lengths, 1)
    totals = {
        "unmatched": sum(sums(scores[:, 0], starts) for scores, starts in sides) / words,
        "grave": sum(sums(scores[:, 1] ** 2, starts) for scores, starts in sides),
    }
    return {name: np.log(totals[name] + least) for name, least in POOLED.items()}


def surface_divergence(signals: Columns, baselines: Mapping[str, Baseline]) -> Columns:
    """Its other inputs: how suspect each signal is, on the side where it is more so."""

    def suspicion(name: str) -> Floats:
        centre, spread = baselines.get(name, _NO_NORM)
        return np.arcsinh(SIGNALS[name].suspicion((signals[name] - centre) / spread))

    return {
        **{name: suspicion(name) for name in ("number_conflict", "length_ratio", "repeat_mismatch")},
        "borrowing": np.maximum(*(suspicion(f"{side}_borrowing") for side in SIDES)).clip(min=0),
        "subword_gap": np.add(*(suspicion(f"{side}_subword_gap") for side in SIDES)) / 2,
    }


def scores_and_signals(
    measured: Measurements, by_word: list[Floats]
) -> tuple[tuple[Ragged, Ragged], Columns]:
    """The words' scores and the signals that rest on them, from the log odds of each side's words."""
    source, target = sides_of(measured)
    words = word_scores(source.words, by_word[0]), word_scores(target.words, by_word[1])
    return words, unmatched_signals(source, words[0]) | unmatched_signals(target, words[1])


def pair_features(signals: Columns, baselines: Mapping[str, Baseline]) -> Columns:
    """The inputs of the kinds' network, as `signal.form`. None rests on a language or a model."""
    features: dict[str, np.ndarray] = {}
    for name, signal in SIGNALS.items():
        if signal.group in ("text", "words") and signal.absolute:
            features[f"{name}.value"] = signals[name] / (6 * signal.min_spread)
        if signal.group == "text":
            centre, spread = baselines.get(name, _NO_NORM)
            features[f"{name}.z"] = (signals[name] - centre) / (1.5 * spread)
            if signal.anchored:
                features[f"{name}.share"] = signals[name] / np.maximum(centre, spread) - 1
                features[f"{name}.trust"] = np.full_like(signals[name], centre / (2 * spread))
    return {name: np.arcsinh(values) for name, values in features.items()}


def both_ways(network: Perceptron, named: Columns) -> Floats:
    """The mean of the network's answers with the sides as they are and exchanged, so that none is special."""
    features = as_features(named, network.inputs)
    order, signs = mirror_of(network.inputs)
    return (network.on(features) + network.on(features[:, order] * signs)) / 2


def mirror_of(inputs: Sequence[str]) -> tuple[np.ndarray, Floats]:
    """The order and the signs for which `features[:, order] * signs` has the pair's sides exchanged."""
    order, signs = [], []
    for feature in inputs:
        name, _, form = feature.partition(".")
        signal = SIGNALS[name]
        order.append(inputs.index(f"{signal.mirror}.{form}" if signal.mirror else feature))
        signs.append(-1 if signal.signed else 1)
    return np.array(order), np.array(signs, np.float32)
