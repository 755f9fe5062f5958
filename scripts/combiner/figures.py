"""How well some weights do on one set, by the product's own verdicts."""

from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve, roc_auc_score

from combiner.measuring import View
from combiner.words import word_votes
from corpusscore.rank.combiner import Odds
from corpusscore.rank.cut import corpus_offset, estimate_noise_left, likely_range
from corpusscore.rank.fitting import REFERENCE_NORM_PAIRS
from corpusscore.rank.network import Perceptron
from corpusscore.rank.verdicts import Verdicts, decide
from corpusscore.reasons import SCORED, UNSCORABLE


def verdicts_of(view: View, log_odds: np.ndarray) -> Verdicts:
    """A set of any size is judged in full, since these figures are what sets the smallest size."""
    status = np.where(view.faults & UNSCORABLE.value, "empty", SCORED).astype(object)
    return decide(log_odds, view.pairs, view.faults, status, np.zeros(len(status), bool), False)


def figures_of(view: View, odds: Odds, cut: Perceptron, marks: Path) -> dict[str, float]:
    offset = corpus_offset(cut, odds.unaided[view.sampled[:REFERENCE_NORM_PAIRS]], len(view.corpus.pairs))
    verdicts, known, bad = verdicts_of(view, odds.log_odds + np.float32(offset)), view.known, view.bad
    scores, flagged = verdicts.score, verdicts.flagged
    low, high = likely_range(estimate_noise_left([(scores[~flagged], 0.0)]).share)
    found = {"offset": offset, "good_flagged": flagged[known & ~bad].mean()}
    found |= {"noise_kept": bad[known & ~flagged].mean(), "low": low, "high": high}
    if bad.any():
        precision, recall, _ = precision_recall_curve(bad[known], scores[known])
        found |= {
            "auc": roc_auc_score(bad[known], scores[known]),
            "ap": average_precision_score(bad[known], scores[known]),
            "caught": flagged[bad].mean(),
            "f1": f1_score(bad[known], flagged[known]),
            "best_f1": (2 * precision * recall / (precision + recall + 1e-9)).max(),
        }
    if "similarity" in view.measured.signals:
        found["cosine_auc"] = roc_auc_score(bad[known], -view.measured.signals["similarity"][known])
    if "refresd" in view.corpus.families:
        related = view.labels != "unrelated"
        found["fine_auc"] = roc_auc_score(~known[related], scores[related])
        votes, words = np.concatenate(word_votes(view, marks)), np.r_[*(side.values for side in odds.words)]
        # Within the pairs that differ somewhat: the words that two or three people marked, against none.
        judged = (
            np.r_[*(np.repeat(~known, side.lengths) for side in odds.words)] & (votes >= 0) & (votes != 1)
        )
        found["word_auc"] = roc_auc_score(votes[judged] > 1, words[judged])
    return found
