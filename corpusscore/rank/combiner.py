"""The combiner: from a pair's measurements to a score for each word, and the odds of each kind of noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from corpusscore.rank.cut import corpus_offset
from corpusscore.rank.network import Ensemble, Weights, as_features
from corpusscore.rank.norms import Baseline
from corpusscore.rank.signals.catalogue import SIGNALS, Columns
from corpusscore.rank.signals.measurements import Measurements
from corpusscore.rank.signals.texts import SIDES
from corpusscore.rank.unmatched import sides_of, unmatched_signals, with_encoder, word_log_odds, word_scores
from corpusscore.text.ragged import Floats, Ragged

# The pairs' network has one output for each, the log of its odds against a good pair.
KINDS = ("misaligned", "untranslated", "wrong_language", "swapped", "length", "garbled")
# The odds of noise for a pair of which one side is wholly unmatched, whatever the network says.
ODDS_OF_UNMATCHED = 1.8
# An encoder's floor gives even odds to a pair that falls this far short of the usual similarity, and its
# log odds rise so steeply with the shortfall.
EVEN_SHORTFALL, SHORTFALL_SLOPE = 0.8, 6.5
# An encoder clears most doubtful good pairs, so the cut can be stricter by so much.
ENCODER_OFFSET = 0.5
# Features of the encoder's network that say how its signals stand in the corpus at large.
_FORMS_OF_ENCODER = ("value", "z", "usual")
_ALL = slice(None)


@dataclass(frozen=True)
class Odds:
    """The combiner's output for some pairs."""

    log_odds: Floats  # [pairs, kinds], in a corpus with an ordinary share of noise
    words: tuple[Ragged, Ragged]  # the scores of the source's words, and of the target's
    signals: Columns  # those that rest on the words' scores
    before_encoder: Floats | None = None  # the log odds that an encoder corrected

    def offset(self, weights: Weights, rows: np.ndarray | slice = _ALL) -> float:
        """What to add to the log odds in the corpus of which these rows are a sample."""
        if self.before_encoder is None:
            return corpus_offset(self.log_odds[rows], weights.cut_gains)
        return corpus_offset(self.before_encoder[rows], weights.cut_gains, ENCODER_OFFSET)


def combine(weights: Weights, measured: Measurements, baselines: Mapping[str, Baseline]) -> Odds:
    """Score the words, then the pairs. If an encoder has measured them too, it then corrects both."""
    sides = sides_of(measured)
    by_word = [word_log_odds(weights.words, side, measured.signals, baselines) for side in sides]
    words, signals = scores_and_signals(measured, by_word)
    log_odds = pair_log_odds(weights.pairs, measured.signals | signals, baselines)
    if "similarity" not in measured.signals or "similarity" not in baselines:
        return Odds(log_odds, words, signals)
    network = weights.words_with_encoder
    by_word = [with_encoder(network, *each, baselines) for each in zip(sides, by_word, strict=True)]
    words, signals = scores_and_signals(measured, by_word)
    corrected = _corrected(weights.pairs_with_encoder, measured.signals | signals, baselines, log_odds)
    is_encoded = np.isfinite(measured.signals["similarity"])[:, None]
    return Odds(np.where(is_encoded, corrected, log_odds), words, signals, log_odds)


def pair_log_odds(network: Ensemble, signals: Columns, baselines: Mapping[str, Baseline]) -> Floats:
    """The network's odds, raised by those of the unmatched and the repeated words. [pairs, kinds].

    The network separates the kinds of noise that it was fitted on. The words' scores rank the other pairs.
    """
    log_odds = both_ways(network, pair_features(signals, baselines))
    unmatched = np.maximum(signals["source_unmatched"], signals["target_unmatched"])
    by_words = np.log(ODDS_OF_UNMATCHED * unmatched.clip(min=1e-3)) + signals["repeat_mismatch"]
    return _raised(log_odds, by_words)


def _corrected(
    network: Ensemble, signals: Columns, baselines: Mapping[str, Baseline], log_odds: Floats
) -> Floats:
    """The odds with an encoder. Its cosines order the pairs that the network takes for good."""
    similarity = signals["similarity"]
    worst = np.fmin(*(signals.get(f"{side}_worst_match", similarity) for side in SIDES))
    shortfall = (
        baselines["similarity"].centre - (similarity + np.where(np.isnan(worst), similarity, worst)) / 2
    )
    corrected = log_odds + both_ways(network, encoder_features(signals, baselines, log_odds))
    return _raised(corrected, SHORTFALL_SLOPE * (np.nan_to_num(shortfall) - EVEN_SHORTFALL))


def _raised(log_odds: Floats, floor: np.ndarray) -> Floats:
    """Each pair's odds of noise with those of `floor` added, in the same shares by kind."""
    return log_odds + np.logaddexp(0, floor - np.logaddexp.reduce(log_odds, axis=1))[:, None]


def scores_and_signals(
    measured: Measurements, by_word: list[Floats]
) -> tuple[tuple[Ragged, Ragged], Columns]:
    """The words' scores and the signals that rest on them, from the log odds of each side's words."""
    source, target = sides_of(measured)
    words = word_scores(source.words, by_word[0]), word_scores(target.words, by_word[1])
    return words, unmatched_signals(source, words[0]) | unmatched_signals(target, words[1])


def pair_features(signals: Columns, baselines: Mapping[str, Baseline]) -> Columns:
    """The inputs of the pairs' network, as `signal.form`. None rests on a language or a model's scale."""
    features: Columns = {}
    for name, signal in SIGNALS.items():
        if signal.group != "encoder":
            forms = {
                "z": signal.group != "words",
                "value": signal.absolute,
                "share": signal.anchored,
                "trust": signal.anchored,
                "known": name in ("loss", "reverse_loss"),
            }
            features |= _in_forms(name, [form for form, used in forms.items() if used], signals, baselines)
    return features


def encoder_features(signals: Columns, baselines: Mapping[str, Baseline], log_odds: Floats) -> Columns:
    """The inputs of the network that corrects the odds by an encoder's signals."""
    features: Columns = {f"{kind}.odds": np.divide(log_odds[:, at], 4) for at, kind in enumerate(KINDS)}
    for name, signal in SIGNALS.items():
        if signal.group == "encoder":
            features |= _in_forms(name, _FORMS_OF_ENCODER, signals, baselines)
        elif signal.group == "words" or name in ("length", "overlap"):
            features |= _in_forms(name, ["value"], signals, baselines)
        elif name.endswith("_familiarity"):
            features |= _in_forms(name, ["usual"], signals, baselines)
    return features


def both_ways(network: Ensemble, named: Columns) -> Floats:
    """The mean of the network's answers with the sides as they are and exchanged, so that none is special."""
    features = as_features(named, network.inputs)
    order, signs = mirror_of(network.inputs)
    return (network(features) + network(features[:, order] * signs)) / 2


def mirror_of(inputs: Sequence[str]) -> tuple[np.ndarray, Floats]:
    """The order and the signs for which `features[:, order] * signs` has the pair's sides exchanged."""
    order, signs = [], []
    for feature in inputs:
        name, _, form = feature.partition(".")
        signal = None if form == "odds" else SIGNALS[name]
        order.append(inputs.index(f"{signal.mirror}.{form}" if signal and signal.mirror else feature))
        signs.append(-1 if signal and signal.signed else 1)
    return np.array(order), np.array(signs, np.float32)


def _in_forms(
    name: str, forms: Sequence[str], signals: Columns, baselines: Mapping[str, Baseline]
) -> Columns:
    """One signal in these forms, each through arcsinh. All are NaN where it was not measured."""
    missing = np.full(len(signals["length"]), np.nan, np.float32)
    values = signals.get(name, missing)
    centre, spread = baselines.get(name, (missing, missing))
    if name not in baselines and SIGNALS[name].group != "words":
        values = missing
    measured = np.where(np.isfinite(values), np.float32(1), missing)
    unit = 6 * SIGNALS[name].min_spread
    ways = {
        "z": lambda: (values - centre) / (1.5 * spread),  # against pairs of like length
        "value": lambda: values / unit,
        "usual": lambda: measured * centre / unit,
        "share": lambda: values / np.maximum(centre, spread) - 1,  # of the usual value
        "trust": lambda: measured * centre / (2 * spread),  # how far the usual value stands above chance
        "known": lambda: measured,
    }
    return {f"{name}.{form}": np.arcsinh(ways[form]()) for form in forms}
