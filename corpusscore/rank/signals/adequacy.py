"""Signals from a lexicon: does each side say what the other says, all of it, and in the usual order?"""

import numpy as np

from corpusscore.align.coverage import (
    ALIGNED,
    EVIDENCE,
    EXPECTED,
    HALF_COVERED,
    PARTNER,
    ROOM,
    RUN,
    SEEN,
    STRENGTH,
)
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.text.ragged import Floats, Starts, best_stretches, means, places, sums
from corpusscore.text.words import CAPITALISED, NUMBER, Words

# A gap is a stretch of words with less than this share of their usual coverage.
GAP_COVERAGE = 0.55
# A word whose best link is weaker than this has no translation on the other side.
UNLINKED_STRENGTH = 0.005


def adequacy_signals(scores: Floats, starts: Starts) -> Columns:
    """One side's signals, from its word scores in `alignment.coverage`."""
    cover = scores[STRENGTH] / (scores[STRENGTH] + HALF_COVERED)
    expected, place = scores[EXPECTED], places(starts)
    found, due = cover * expected, expected**2
    all_found, all_due = sums(found, starts), sums(due, starts)
    sure = scores[STRENGTH] * cover
    drift = sums(sure * np.abs(scores[PARTNER] - place), starts)
    return {
        "lexicon": means(scores[EVIDENCE], starts),
        "coverage": (all_found + 0.2) / (all_due + 0.25),
        "familiarity": means(expected, starts),
        "gap": best_stretches(GAP_COVERAGE * due - found, starts),
        "balance": sums(found * (place - 0.5), starts) / (all_found + 0.5)
        - sums(due * (place - 0.5), starts) / (all_due + 0.5),
        "disorder": (drift + 0.02) / (sums(sure, starts) + 0.2),
    }


def adequacy_clues(scores: Floats) -> Columns:
    """What a lexicon says of each word, from its word scores in `alignment.coverage`."""
    return {
        "evidence": scores[EVIDENCE],
        "cover": scores[STRENGTH] / (scores[STRENGTH] + HALF_COVERED),
        "expected": scores[EXPECTED],
        "seen": np.log(1 + scores[SEEN]),
        "aligned": scores[ALIGNED],
        "run": np.log(1 + scores[RUN]),
        "room": np.log(1 + scores[ROOM]),
    }


def stray_share(scores: Floats, words: Words) -> Floats:
    """The share of names and numbers without a partner, damped where there are few."""
    special = (words.shapes == CAPITALISED) | (words.shapes == NUMBER)
    stray = special & (scores[STRENGTH] < UNLINKED_STRENGTH) & (scores[EVIDENCE] < 1)
    return sums(stray, words.starts) / (sums(special, words.starts) + 2)
