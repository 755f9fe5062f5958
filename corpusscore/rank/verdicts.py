"""From the combiner's odds and the guards' faults to one score, a flag and reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.language_id import CHARACTERS_READ
from corpusscore.io.chunk import Pairs
from corpusscore.io.identifier import NO_LANGUAGE, likelihoods
from corpusscore.rank.combiner import KINDS
from corpusscore.rank.fault_weights import DETAILS, GUARD_EVIDENCE
from corpusscore.rank.norms import Baseline
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.reasons import SCORED, UNJUDGED, Fault, reasons_of
from corpusscore.run_files import SIDES
from corpusscore.text.ragged import Floats

# Evidence is the log of the odds that a pair is noise, so a pair is flagged from 0 up.
THRESHOLD = 0.5
# Pairs without a loss come first, led by those that break a model. No other pair reaches these.
MAX_EVIDENCE = 30.0
STATUS_EVIDENCE = {"nonfinite": 45, "undecodable": 44, "malformed": 43, "empty": 42, "too_long": 41}
# What a guard's fault adds to the signals' own evidence, beside setting a floor under it.
CORROBORATION = 1.0
# A second kind of noise is named if it is at least this likely, against the first.
SECOND_REASON = 0.4
# Text this short has no language to speak of, and a name is rightly the same on both sides.
BRIEF_WORDS, BRIEF_CHARACTERS = 2, 24
NAME_WORDS, NAME_CHARACTERS = 4, 40
_ABOUT_LANGUAGE = [KINDS.index(kind) for kind in ("untranslated", "wrong_language", "swapped")]
_GARBLED, _FOREIGN = KINDS.index("garbled"), KINDS.index("wrong_language")
# Shuffled words stay within so many spreads of the usual spelling. Scrambled ones read as no sure language.
STRANGE_SPREADS, SURE_LANGUAGE = 4.0, 0.9
# A kind whose log odds are this far below the cut, or below another's, is never named.
_FAR_BEHIND = 3.0


@dataclass(frozen=True)
class Verdicts:
    """Each pair's score, flag and reasons."""

    evidence: Floats
    reasons: list[list[str]]

    @property
    def score(self) -> NDArray[np.float64]:
        return 1 / (1 + np.exp(-self.evidence.astype(np.float64)))

    @property
    def flagged(self) -> NDArray[np.bool_]:
        return self.evidence >= 0


def decide(
    log_odds: Floats,
    pairs: Pairs,
    faults: NDArray[np.uint32],
    status: NDArray[np.object_],
    overflow: NDArray[np.bool_],
    guards_only: bool,
) -> Verdicts:
    """The verdicts on these pairs, with allowance for names and very short text. It overwrites `log_odds`."""
    abstain = np.full(len(log_odds), guards_only)
    for row, (source, target) in enumerate(zip(*pairs, strict=True)):
        longest = max(len(source), len(target))
        if longest <= NAME_CHARACTERS:
            words = max(len(source.split()), len(target.split()))
            abstain[row] |= words <= NAME_WORDS and source.casefold().split() == target.casefold().split()
            if words <= BRIEF_WORDS and longest <= BRIEF_CHARACTERS:
                log_odds[row, _ABOUT_LANGUAGE] = -np.inf
    return give_verdicts(log_odds, faults, status, overflow, abstain)


def name_foreign_sides(
    log_odds: Floats,
    pairs: Pairs,
    read_as: Sequence[str],
    signals: Columns,
    baselines: Mapping[str, Baseline],
) -> None:
    """Move the odds of `garbled` to `wrong_language` where a strangely spelt side reads as another language.

    To the signals, letters that the corpus does not use look scrambled. The identifier tells the two apart.
    """
    own, likeliest = log_odds[:, _GARBLED], log_odds.max(axis=1, initial=0)
    for side, texts, language in zip(SIDES, pairs, read_as, strict=False):
        if usual := baselines.get(f"{side}_spelling"):
            is_strange = signals[f"{side}_spelling"] > usual.centre + STRANGE_SPREADS * usual.spread
            for row in np.flatnonzero(is_strange & (own > likeliest - _FAR_BEHIND)).tolist():
                chances = likelihoods(texts[row][:CHARACTERS_READ])
                read = {each for each, chance in chances.items() if chance >= SURE_LANGUAGE}
                if read - {language, NO_LANGUAGE} and len(texts[row]) > BRIEF_CHARACTERS:
                    log_odds[row, _FOREIGN] = np.logaddexp(log_odds[row, _FOREIGN], own[row])
                    own[row] = -np.inf


def give_verdicts(
    log_odds: Floats,
    faults: NDArray[np.uint32],
    status: NDArray[np.object_],
    overflow: NDArray[np.bool_],
    abstain: NDArray[np.bool_],
) -> Verdicts:
    """Join the odds and the faults. Where `abstain` is set, the odds order a pair, and cannot flag it."""
    own = np.logaddexp.reduce(log_odds, axis=1).clip(-MAX_EVIDENCE, MAX_EVIDENCE)
    own = np.where(abstain, -np.logaddexp(0.1, -own), own)
    own[status == UNJUDGED] = -MAX_EVIDENCE  # no cut drops it, and no estimate counts it as noise
    is_faulty = faults & sum(fault.value for fault in GUARD_EVIDENCE) != 0
    evidence = np.minimum(own + CORROBORATION * is_faulty, MAX_EVIDENCE)
    for fault, worth in GUARD_EVIDENCE.items():
        rows = faults & fault.value != 0
        evidence[rows] = np.logaddexp(evidence[rows], worth)
    for name, worth in STATUS_EVIDENCE.items():
        evidence[status == name] = worth

    reasons: list[list[str]] = [[] for _ in evidence]
    for row in np.flatnonzero((evidence >= 0) | (faults != 0) | overflow).tolist():
        suspected = _likely_kinds(log_odds[row]) if own[row] >= 0 and status[row] == SCORED else []
        reasons[row] = _in_order(status[row], int(faults[row]), suspected)
        if overflow[row]:
            reasons[row].append("overflow")
    return Verdicts(evidence.astype(np.float32), reasons)


def _likely_kinds(log_odds: Floats) -> list[str]:
    first, second = np.argsort(-log_odds, kind="stable")[:2]
    close = log_odds[second] - log_odds[first] >= np.log(SECOND_REASON)
    return [KINDS[first], KINDS[second]] if close else [KINDS[first]]


def _in_order(status: str, faults: int, suspected: list[str]) -> list[str]:
    found = reasons_of(faults)
    certain = [reason for reason in found if reason not in DETAILS]
    if faults & (Fault.SHIFTED | Fault.COPIED | Fault.CHATTER):
        suspected = []  # these explain all that the signals see
    first = [] if status == SCORED else [status]
    return list(dict.fromkeys([*first, *certain, *suspected, *found]))
