"""From measured signals to verdicts. It runs no model, and each pair's verdict depends on that pair alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corpusscore.ranking.combiner import KINDS, Combiner
from corpusscore.ranking.features import features_of
from corpusscore.ranking.norms import Groups, Usual
from corpusscore.ranking.spans import Columns, Floats
from corpusscore.ranking.statistics import Pairs, is_among
from corpusscore.ranking.stored import Fitted
from corpusscore.ranking.texts import wording_keys
from corpusscore.ranking.verdicts import Verdicts, give_verdicts

# Fitted on fewer pairs than this, the signals flag too many good pairs to be acted on.
FEWEST_PAIRS = 500
# Text this short has no language to speak of, and a name is rightly the same on both sides.
BRIEF_WORDS, BRIEF_CHARACTERS = 2, 24
NAME_WORDS, NAME_CHARACTERS = 4, 40

_ABOUT_LANGUAGE = [KINDS.index(kind) for kind in ("untranslated", "wrong_language", "swapped")]


@dataclass(frozen=True)
class Measured:
    """Pairs with all that a verdict needs."""

    pairs: Pairs
    groups: Groups | None
    columns: Columns
    faults: NDArray[np.uint32]
    status: NDArray[np.object_]
    overflow: NDArray[np.bool_]


def usual_values(fitted: Fitted, pairs: Pairs, lengths: Floats, groups: Groups | None) -> dict[str, Usual]:
    return fitted.norms.usual(lengths, is_among(wording_keys(*pairs), fitted.trained), groups)


def decide(fitted: Fitted, combiner: Combiner, measured: Measured) -> Verdicts:
    usual = usual_values(fitted, measured.pairs, measured.columns["length"], measured.groups)
    log_odds = combiner.log_odds(features_of(measured.columns, usual))
    abstain = np.full(len(log_odds), fitted.origin.pairs < FEWEST_PAIRS)
    for row, (source, target) in enumerate(zip(*measured.pairs, strict=True)):
        longest = max(len(source), len(target))
        if longest <= NAME_CHARACTERS:
            words = max(len(source.split()), len(target.split()))
            abstain[row] |= words <= NAME_WORDS and source.casefold().split() == target.casefold().split()
            if words <= BRIEF_WORDS and longest <= BRIEF_CHARACTERS:
                log_odds[row, _ABOUT_LANGUAGE] = -np.inf
    return give_verdicts(log_odds, measured.faults, measured.status, measured.overflow, abstain)
