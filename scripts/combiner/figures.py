"""How well some weights do on one set, by the product's own verdicts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve, roc_auc_score

from combiner.measuring import View
from combiner.sets import UNKNOWN, read_lines
from corpusscore.rank.combiner import Odds
from corpusscore.rank.network import Weights
from corpusscore.rank.stored import MIN_PAIRS
from corpusscore.rank.verdicts import Verdicts, decide
from corpusscore.reasons import SCORED, UNSCORABLE
from planting import CLEAN


def verdicts_of(view: View, odds: Odds, weights: Weights) -> Verdicts:
    """A small part of a planted set is judged like any other, since its figures are what sets the floor."""
    offset = np.float32(odds.offset(weights, view.sampled))
    pairs = tuple(zip(*(view.corpus.pairs[row] for row in view.rows), strict=True))
    status = np.where(view.faults & UNSCORABLE.value, "empty", SCORED).astype(object)
    guards_only = len(view.sampled) < MIN_PAIRS and not view.encoded and view.corpus.by_people
    return decide(
        odds.log_odds + offset, pairs, view.faults, status, np.zeros(len(status), bool), guards_only
    )


def pair_figures(view: View, odds: Odds, weights: Weights) -> dict[str, float]:
    verdicts, labels, known = verdicts_of(view, odds, weights), view.labels, view.known
    good, flagged = labels == CLEAN, verdicts.flagged
    bad, kept = known & ~good, known & ~flagged
    found = {"good_flagged": flagged[good].mean()}
    if bad.any():
        precision, recall, _ = precision_recall_curve(bad[known], verdicts.score[known])
        found |= {
            "ap": average_precision_score(bad[known], verdicts.score[known]),
            "auc": roc_auc_score(bad[known], verdicts.score[known]),
            "f1": f1_score(bad[known], flagged[known]),
            "best_f1": (2 * precision * recall / (precision + recall + 1e-9)).max(),
            "noise_kept": bad[kept].mean(),
        }
    found["estimate"] = verdicts.score[kept].mean()
    if view.encoded and bad.any():
        found["cosine_auc"] = roc_auc_score(
            bad[known], -np.nan_to_num(view.measured.signals["similarity"][known])
        )
    if (bad & flagged).any() and not view.corpus.by_people:
        right = [
            verdicts.reasons[at][0]
            in (["shifted"] if labels[at] == "shifted" else view.corpus.allowed(view.rows[at]))
            for at in np.flatnonzero(bad & flagged)
        ]
        found["first_reason"] = np.mean(right)
    if (translated := labels == f"{UNKNOWN}:MT").any():
        found["machine_translated_flagged"] = flagged[translated].mean()
    return {name: float(value) for name, value in found.items()}


def word_auc(view: View, odds: Odds, labels: Path) -> float:
    """On REFreSD's pairs that differ somewhat: the tokens that two or three people marked, against none.

    The labels are of tokenised text, so tokens and words are matched by their characters without spaces.
    """
    rows = {_spaceless(view.corpus.pairs[row]): at for at, row in enumerate(view.rows)}
    marks, scores = [], []
    for _, grade, *sides in (line.split("\t") for line in read_lines(labels)[1:]):
        if grade != "some_meaning_difference" or (at := rows.get(_spaceless(sides[:2]))) is None:
            continue
        for number, words in enumerate((view.measured.source, view.measured.target)):
            sizes = words.select([at]).sizes.astype(int)
            by_character = np.repeat(odds.words[number].row(at), sizes)
            ends = np.cumsum([len(token) for token in sides[number].split()])
            scores += [part.mean() if len(part) else 0 for part in np.split(by_character, ends[:-1])]
            marks += map(int, sides[2 + number].split())
    judged = np.array(marks) != 1
    return float(roc_auc_score(np.array(marks)[judged] > 1, np.array(scores)[judged]))


def _spaceless(pair: Sequence[str]) -> str:
    return "".join("".join(pair).split())
