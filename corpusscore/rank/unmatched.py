"""A score for each word: how likely it is that the other side has nothing for it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.rank.logistic import sigmoid
from corpusscore.rank.network import Perceptron
from corpusscore.rank.norms import Baseline
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.rank.signals.measurements import Measurements, WordClues
from corpusscore.text.ragged import Floats, Ragged, Starts, best_stretches, means, places, sums

# A word's context is the mean of a clue over its neighbours, whose weight falls by this much a word.
NEAR, FAR = 0.55, 0.85
# Pairs whose words' features are held at a time.
BLOCK_PAIRS = 512
# A word is more likely unmatched than not from this score, and a stretch of such words adds up.
LIKELY = 0.5

_AS_THEY_ARE = (
    *("cover", "expected", "aligned", "run", "room"),
    *("subword_cover", "subword_expected", "subword_aligned", "subword_run", "subword_room"),
    *("cognate", "capitalised", "number", "mark"),
)
_IN_CONTEXT = (
    *("evidence", "shortfall", "expected", "aligned", "cognate"),
    *("subword_evidence", "subword_shortfall", "subword_aligned"),
)


class Side(NamedTuple):
    """One side of some pairs, with the names of its signals."""

    words: WordClues
    other: WordClues
    name: str


def sides_of(measured: Measurements) -> tuple[Side, Side]:
    source, target = measured.source, measured.target
    return Side(source, target, "source"), Side(target, source, "target")


def word_log_odds(
    network: Perceptron, side: Side, signals: Columns, baselines: Mapping[str, Baseline]
) -> Floats:
    """[words, 2]: the log odds that each word is unmatched, and that it spoils its pair."""
    of_pairs, pairs = pair_context(side, signals, baselines), len(side.words.starts) - 1
    blocks = [np.zeros((0, 2), np.float32)]
    for first in range(0, pairs, BLOCK_PAIRS):
        rows = np.arange(first, min(first + BLOCK_PAIRS, pairs))
        named = word_features(side.words.select(rows), {name: each[rows] for name, each in of_pairs.items()})
        blocks.append(network(named))
    return np.concatenate(blocks)


def pair_context(side: Side, signals: Columns, baselines: Mapping[str, Baseline]) -> Columns:
    """The features that a side's words share: their pair's lengths and evidence, and the corpus's norms."""
    unknown = Baseline(*np.full((2, len(signals["length"])), np.nan, np.float32))

    def usual(name: str) -> Baseline:
        return baselines.get(name, unknown)

    ratio = usual("length_ratio")
    excess = (signals["length_ratio"] - ratio.centre) * (1 if side.name == "target" else -1)
    return {
        "excess": 3 * excess,
        "excess_z": np.arcsinh(excess / ratio.spread) / 2,
        "words": np.log1p(np.diff(side.words.starts), dtype=np.float32) - 3,
        "usual_lexicon": usual(f"{side.name}_lexicon").centre,
        "usual_subword_lexicon": usual(f"{side.name}_subword_lexicon").centre,
        "usual_coverage": usual(f"{side.name}_coverage").centre,
        "other_evidence": means(side.other.clues["evidence"], side.other.starts),
        "other_aligned": means(side.other.clues["aligned"], side.other.starts),
    }


def word_features(words: WordClues, of_pairs: Columns) -> Columns:
    """The inputs of the words' network: each word's own clues, its neighbours', and its pair's."""
    clues, starts, lengths = words.clues, words.starts, np.diff(words.starts)
    own: dict[str, np.ndarray] = {name: clues[name] for name in _AS_THEY_ARE}
    for units in ("", "subword_"):
        expected = clues[f"{units}expected"]
        own[f"{units}evidence"] = clues[f"{units}evidence"] / 2
        own[f"{units}seen"] = clues[f"{units}seen"] / 4
        own[f"{units}shortfall"] = 3 * expected * (expected - clues[f"{units}cover"])
    own["size"] = np.log(words.sizes) / 2
    own["outer"] = np.abs(2 * places(starts) - 1)
    for name in _IN_CONTEXT:
        own |= _in_context(name, own[name], starts)
    return own | {name: np.repeat(values, lengths) for name, values in of_pairs.items()}


def match_shortfall(side: Side, baselines: Mapping[str, Baseline], weights: Floats) -> Floats:
    """How much worse than usual an encoder matches each word and its neighbours, times its pair's weight."""
    clues, starts, lengths = side.words.clues, side.words.starts, np.diff(side.words.starts)
    shortfall = np.zeros(len(side.words.spans), np.float32)
    for name in ("match", "late_match"):
        if name in clues and (usual := baselines.get(f"{side.name}_{name}")):
            shortfall += (
                _context_means(np.repeat(usual.centre, lengths) - clues[name], starts)[:2].mean(0) / 2
            )
    return shortfall * np.repeat(weights, lengths)


def word_scores(words: WordClues, log_odds: Floats) -> Ragged:
    """Each word's score from 0 to 1, with a row for each pair."""
    return Ragged(sigmoid(log_odds[:, 0]), words.starts)


def unmatched_signals(side: Side, scores: Ragged) -> Columns:
    """The signals of one side that rest on its words' scores."""
    values, starts = scores
    clues = side.words.clues
    is_word, is_name = 1 - clues["mark"], clues["capitalised"] + clues["number"]
    signals: dict[str, np.ndarray] = {
        "unmatched": sums(values * is_word, starts) / np.maximum(sums(is_word, starts), 1),
        "unmatched_stretch": best_stretches((values - LIKELY / 2) * is_word, starts),
        "unmatched_names": sums(values**2 * is_name, starts),
    }
    return {f"{side.name}_{name}": values for name, values in signals.items()}


def _in_context(name: str, values: Floats, starts: Starts) -> Columns:
    spans = f"{name}.before", f"{name}.after", f"{name}.far", f"{name}.all"
    return dict(zip(spans, _context_means(values, starts), strict=True))


@compiled(error_model="numpy")
def _context_means(values: Floats, starts: Starts) -> Floats:
    """[4, words]: the weighted means up to each word, from it on, and far around it, and the plain mean."""
    result = np.zeros((4, len(values)), np.float32)
    for row in range(len(starts) - 1):
        before = after = far_before = far_after = near = far = whole = 0.0
        length = starts[row + 1] - starts[row]
        for step in range(length):
            first, last = np.uint64(starts[row] + step), np.uint64(starts[row + 1] - 1 - step)
            one = values[first] if np.isfinite(values[first]) else 0.0
            other = values[last] if np.isfinite(values[last]) else 0.0
            before, after, near = before * NEAR + one, after * NEAR + other, near * NEAR + 1
            far_before, far_after, far = far_before * FAR + one, far_after * FAR + other, far * FAR + 1
            result[0, first], result[1, last], whole = before * (1 / near), after * (1 / near), whole + one
            result[2, first] += far_before * (0.5 / far)
            result[2, last] += far_after * (0.5 / far)
        result[3, starts[row] : starts[row + 1]] = whole / length
    return result
