"""Fit the weights that ship, and print their figures on sources that were left out of the fit.

    python scripts/fit_combiner.py DATA --cache FOLDER [--encoder sentence-transformers/LaBSE]

It writes corpusscore/rank/combiner.json. docs/development.md says what DATA holds. The cache keeps each set's
measurements and each fit's networks: after changing a signal or a fit, delete those.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from combiner.calibration import fit_cut
from combiner.damaged import damaged_sets
from combiner.figures import figures_of
from combiner.measuring import View, encoded, kept, view_of
from combiner.pairs import fit_kinds
from combiner.sets import NON_COMMERCIAL, given_sets
from combiner.words import fit_words
from corpusscore.hardware import torch_settings
from corpusscore.progress import showing_progress
from corpusscore.rank.combiner import combine
from corpusscore.rank.network import WEIGHTS_FILE, Perceptron, Weights

CREDIT = (
    "Fitted in part on labels by ParaCrawl's human evaluators, the annotator of Barbu's WMT 2018 entry, "
    "the annotators of REFreSD, TMCleaner and Guerreiro and others (2022), and the raters of MLQE-PE. "
    "docs/figures.md lists every source."
)
# Each fit leaves out one of these sets of sources, which are then measured. HalOmi and MQM are in no fit.
FOLDS = [
    {"paracrawl"},
    {"mlqe", "captions", "tatoeba", "kde4", "pontoon", "bible"},
    {"guerreiro", "halomi", "mqm"},
    {"raw", "news", "ntrex", "mixed", "tico19"},
    {"refresd"},
    {"tmcleaner"},
]


def fit_without(families: set[str], views: Sequence[View], marks: Path, cache: Path) -> Weights:
    """The networks, without a cut."""

    def fit() -> Weights:
        used = [view for view in views if view.corpus.fitted_on and not view.corpus.families & families]
        words, divergence = fit_words(used, marks)
        return Weights(words, divergence, fit_kinds(used, words), Perceptron([], []))

    return kept(cache / "weights" / f"{'-'.join(['without', *sorted(families)])}.pickle", fit)


def fit_and_measure(views: Sequence[View], marks: Path, cache: Path, encoder: str | None) -> Weights:
    """The cut is fitted on each set's odds under networks that never met it, as they never met a user's."""
    folds = [(fold, fit_without(fold, views, marks, cache)) for fold in FOLDS]
    odds = {
        view: combine(weights, view.measured, view.baselines)
        for fold, weights in folds
        for view in views
        if view.corpus.families <= fold
    }

    def cut_without(families: set[str]) -> Perceptron:
        """No score shows MLQE's faults, so it would only teach the cut to flag clean corpora."""
        unused = {*families, *NON_COMMERCIAL, "mlqe"}
        return fit_cut(
            {view: own.log_odds for view, own in odds.items() if not view.corpus.families & unused}
        )

    for fold, weights in folds:
        figures = partial(figures_of, cut=cut_without(fold), marks=marks)
        for view in (view for view in odds if view.corpus.families <= fold and not view.corpus.originals):
            found = {"": figures(view, odds[view])}
            if encoder and view.corpus.by_people:
                part = encoded(view, encoder, cache)
                bare = {name: usual for name, usual in part.baselines.items() if name != "similarity"}
                for title, baselines in (("part", bare), ("encoder", part.baselines)):
                    found[title] = figures(part, combine(weights, part.measured, baselines))
            for title, own in found.items():
                values = " ".join(f"{name}={value:.4f}" for name, value in own.items())
                print(f"{view.corpus.name:30}{title:8}{values}", flush=True)
    return replace(fit_without(set(), views, marks, cache), cut=cut_without(set()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--encoder", help="also measure the labelled sets with this encoder")
    arguments = parser.parse_args()
    given, marks = given_sets(arguments.data), arguments.data / "words/refresd.en-fr.tsv"
    with showing_progress(False), torch_settings(threads=1):
        views = [
            view_of(corpus, arguments.cache) for corpus in (*given, *damaged_sets(arguments.data, given))
        ]
        fit_and_measure(views, marks, arguments.cache, arguments.encoder).save(WEIGHTS_FILE, CREDIT)


if __name__ == "__main__":
    main()
