"""Fit the weights that place the cut in a corpus."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from combiner.figures import verdicts_of
from combiner.measuring import View
from corpusscore.rank.combiner import KINDS
from corpusscore.rank.cut import OFFSET_LIMITS, offset_features
from corpusscore.rank.fitting import REFERENCE_NORM_PAIRS
from corpusscore.rank.network import Perceptron, as_features
from corpusscore.rank.stored import MIN_PAIRS

_OFFSETS = np.linspace(*OFFSET_LIMITS, 60)
# A pair this near the cut counts in part on both sides, so that F1 changes smoothly with the offset.
_SOFTNESS = 0.1
# For each kind of set: the worth of its F1, and the cost of the good pairs that are flagged above a share.
_STAKES = {
    "labelled": (8, 0, 0),
    "planted": (1.5, 0, 0),
    "damaged": (0.5, 0, 0),
    "clean": (0, 15, 0.01),
    "small": (0.2, 4, 0.04),
}


def fit_cut(log_odds: Mapping[View, np.ndarray]) -> Perceptron:
    """The weights with the best F1 that spare clean corpora and small ones."""
    log_odds = {view: odds for view, odds in log_odds.items() if len(view.sampled) >= MIN_PAIRS}
    named = [
        offset_features(odds[view.sampled[:REFERENCE_NORM_PAIRS]], len(view.corpus.pairs))
        for view, odds in log_odds.items()
    ]
    features = np.concatenate([as_features(each, list(each)) for each in named])
    worths, centre = [_worth(*each) for each in log_odds.items()], features.mean(axis=0)

    def cost(free: np.ndarray) -> float:
        offsets = (features - centre) @ free[:-1] + free[-1]
        worth = sum(np.interp(offset, _OFFSETS, own) for offset, own in zip(offsets, worths, strict=True))
        return 0.02 * free[:-1] @ free[:-1] - worth

    *gains, level = minimize(cost, [2, -1, -1, 0], method="Powell").x
    return Perceptron(list(named[0]), [(np.float32(gains)[:, None], np.float32([level - centre @ gains]))])


def _worth(view: View, log_odds: np.ndarray) -> np.ndarray:
    """What each offset is worth on one view's labelled pairs."""
    always, ever = _fixed_flags(view)
    evidence = np.where(always, np.inf, np.where(ever, np.logaddexp.reduce(log_odds, axis=1), -np.inf))
    flagged, bad = expit((evidence[view.known] + _OFFSETS[:, None]) / _SOFTNESS), view.bad[view.known]
    f1, wrongly = (
        2 * (flagged @ bad) / (flagged.sum(axis=1) + bad.sum() + 1e-9),
        flagged[:, ~bad].mean(axis=1),
    )
    of_f1, of_flags, allowed = _STAKES[view.corpus.name.partition("/")[0]]
    return of_f1 * f1 - of_flags * (wrongly - allowed).clip(min=0)


@cache
def _fixed_flags(view: View) -> list[np.ndarray]:
    """The flags under the lowest odds, which are the guards', and under the highest, which spare names."""
    shape = len(view.rows), len(KINDS)
    return [verdicts_of(view, np.full(shape, odds, np.float32)).flagged for odds in (-20, 20)]
