"""Fit a lesson to a user's marks: a logistic correction, with the first ranking as its prior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from corpusscore.rank.lesson import HELD_REASONS, SLOPE_REACH, STEPS, Features, Lesson, Scale
from corpusscore.rank.logistic import fit_logistic, sigmoid
from corpusscore.text.ragged import Floats

# How far each term is expected to move before any mark is seen, as a standard deviation in log odds.
OFFSET_PRIOR, SLOPE_PRIOR, SIGNAL_PRIOR = 1.0, 0.5, 0.18
# For a reason, a corpus, a language pair or a score of the user's. There are few, and each is there for a
# cause.
NAMED_PRIOR = 0.7
# Marks may flatten the first ranking, and never turn it round: people often mark only what it got wrong.
LEAST_SLOPE = 0.2
# The share of marks that are taken to be slips, so that one of them far from the cut bends nothing.
SLIPS = 0.08
# The best F1 lies at a chance of half that F1. Where the signals know little, that would drop everything.
LEAST_CHANCE = 0.2
# F1 is flat around its best, and slips push a fit towards flagging, so the chance above that counts this
# often.
CAUTION = 1.4
# The cut goes from even odds to the best F1 over the first so many marks.
LEAN_MARKS = 60
# A reason stops holding its flag once this many of its pairs are kept, and more than are dropped.
OVERRULING_KEEPS = 3
FOLDS = 5


def scale_of(values: np.ndarray) -> Scale | None:
    """An input's median, and its spread less its far tails. None if its values say nothing."""
    values = values[np.isfinite(values)].astype(np.float64)
    if not len(values) or values.min() == values.max():
        return None
    spread = values.clip(*np.quantile(values, [0.01, 0.99])).std() or values.std()
    return Scale(float(f"{np.median(values):.6g}"), float(f"{spread:.6g}"))


def fit_lesson(
    scales: Mapping[str, Scale], marked: Features, bad: NDArray[np.bool_], pool: Features, counts: Floats
) -> Lesson:
    """The lesson of the marked pairs. Each pair of `pool` stands for so many `counts` of the corpus."""
    lesson, covariance = _fit(scales, marked, bad)
    trust = min(int((~marked.certain).sum()) / LEAN_MARKS, 1)
    return _leaning(lesson, trust * _best_lean(lesson, covariance, pool, counts))


def flags_when_left_out(
    scales: Mapping[str, Scale], marked: Features, bad: NDArray[np.bool_], rows: np.ndarray, lean: float
) -> NDArray[np.bool_]:
    """For these rows of the marked pairs, the flag under a lesson that has not seen their marks."""
    flags = np.zeros(len(marked), bool)
    for fold in np.array_split(np.unique(rows), FOLDS):
        others = np.isin(np.arange(len(marked)), fold, invert=True)
        lesson = _leaning(_fit(scales, marked.select(others), bad[others])[0], lean)
        flags[fold] = lesson.evidence(marked.select(fold)) >= 0
    return flags[rows]


def _fit(scales: Mapping[str, Scale], marked: Features, bad: NDArray[np.bool_]) -> tuple[Lesson, np.ndarray]:
    """A lesson that flags from even odds, and the covariance of its `_terms`."""
    marked, bad = marked.select(~marked.certain), bad[~marked.certain]
    priors = np.array([OFFSET_PRIOR, SLOPE_PRIOR, *map(_prior, scales)])
    terms, means = _terms(marked), np.zeros(len(priors))
    found, covariance = fit_logistic(terms, marked.evidence, bad, means, priors, SLIPS)
    if found[1] < LEAST_SLOPE - 1:
        means[1], priors[1] = LEAST_SLOPE - 1, 1e-3
        found, covariance = fit_logistic(terms, marked.evidence, bad, means, priors, SLIPS)
    offset, slope, *weights = (found + np.eye(len(found))[1]).round(4).tolist()
    return Lesson(scales, tuple(weights), slope, offset, 0.0, _overruled(marked, bad)), covariance


def _leaning(lesson: Lesson, lean: float) -> Lesson:
    return replace(lesson, offset=round(lesson.offset + lean, 4), lean=round(lean, 4))


def _prior(name: str) -> float:
    return NAMED_PRIOR if ":" in name else SIGNAL_PRIOR


def _terms(features: Features) -> np.ndarray:
    """[pairs, 2 + inputs]: what the offset, the change of slope and each weight multiply."""
    evidence = features.evidence.clip(-SLOPE_REACH, SLOPE_REACH)
    return np.column_stack([np.ones_like(evidence), evidence, features.steps / np.float32(STEPS)])


def _overruled(marked: Features, bad: NDArray[np.bool_]) -> tuple[str, ...]:
    verdicts = ((reason, bad[marked.held & (1 << bit) != 0]) for bit, reason in enumerate(HELD_REASONS))
    return tuple(reason for reason, own in verdicts if (~own).sum() >= max(OVERRULING_KEEPS, own.sum() + 1))


def _best_lean(lesson: Lesson, covariance: np.ndarray, pool: Features, counts: Floats) -> float:
    """What to add to the log odds, so that flagging from 0 has the best F1 that the marks let one expect."""
    terms = _terms(pool)
    doubt = np.einsum("ij,ij->i", terms @ covariance.astype(np.float32), terms)
    chances = sigmoid(lesson.own_evidence(pool) / np.sqrt(1 + np.pi * doubt / 8))
    worst_first = np.argsort(-chances)
    caught, flagged = (chances * counts)[worst_first].cumsum(), counts[worst_first].cumsum()
    half_f1 = (caught / (flagged + caught[-1:])).max(initial=LEAST_CHANCE)
    chance = min(LEAST_CHANCE + CAUTION * (half_f1 - LEAST_CHANCE), 0.5)
    return float(np.log((1 - chance) / chance))
