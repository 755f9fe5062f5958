"""Fit the gains that place the cut in a corpus."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from combiner.measuring import View
from corpusscore.rank.cut import OFFSET_LIMITS, offset_features
from corpusscore.reasons import FLAGGING
from planting import CLEAN

_OFFSETS = np.linspace(*OFFSET_LIMITS, 60)
# A pair this near the cut counts in part on both sides, so that F1 changes smoothly with the offset.
_SOFTNESS = 0.15
# Against the F1 of a small or damaged set: that of a whole one, and the share flagged of a clean one.
PUBLISHED_WEIGHT, CLEAN_WEIGHT = 6.0, 8.0


class _Set:
    """What each offset is worth on one view's labelled pairs."""

    def __init__(self, view: View, log_odds: np.ndarray) -> None:
        self.traits, bad = offset_features(log_odds[view.sampled]), view.labels[view.known] != CLEAN
        evidence = np.where(view.faults & FLAGGING.value, np.inf, np.logaddexp.reduce(log_odds, axis=1))
        flagged = expit((evidence[view.known] + _OFFSETS[:, None]) / _SOFTNESS)
        f1 = 2 * (flagged @ bad) / (flagged.sum(axis=1) + bad.sum())
        weight = PUBLISHED_WEIGHT if view.corpus.is_whole else 1.0
        self._worth = weight * f1 if bad.any() else -CLEAN_WEIGHT * flagged.mean(axis=1)

    def worth(self, gains: np.ndarray) -> float:
        return float(np.interp(self.traits @ gains, _OFFSETS, self._worth))


def fit_gains(log_odds: Mapping[View, np.ndarray]) -> list[float]:
    """The gains with the best mean F1 that spare clean corpora."""
    sets = [_Set(*each) for each in log_odds.items()]
    # The search is over traits with a mean of 0, which do not pull on the constant.
    centring = np.eye(len(sets[0].traits))
    centring[-1, :-1] = -np.mean([each.traits[:-1] for each in sets], axis=0)
    search = minimize(lambda free: -sum(each.worth(centring @ free) for each in sets), [1, 0, 0, 0])
    return (centring @ search.x).round(4).tolist()
