"""Fit the weights that ship, or measure them on sources that were left out of the fit.

    python scripts/fit_combiner.py DATA --cache FOLDER             # writes corpusscore/rank/combiner.json
    python scripts/fit_combiner.py DATA --cache FOLDER --figures   # prints the figures of docs/figures.md

docs/development.md says what DATA holds. The first run trains a model on every set, and keeps the
measurements in the cache. After changing a signal or a recipe, delete the cache's files of that kind.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from combiner import pairs, words
from combiner.ablation import ablated_views
from combiner.calibration import fit_gains
from combiner.damaged import damaged_sets
from combiner.figures import pair_figures, word_auc
from combiner.measuring import Bench, View
from combiner.sets import given_sets
from corpusscore.hardware import resolve_hardware, torch_settings
from corpusscore.progress import showing_progress
from corpusscore.rank.combiner import combine
from corpusscore.rank.network import WEIGHTS_FILE, Ensemble, Weights

CREDIT = (
    "Fitted in part on labels by ParaCrawl's human evaluators, the annotator of Barbu's WMT 2018 entry, "
    "the annotators of REFreSD, TMCleaner and Guerreiro and others (2022), and the raters of MLQE-PE. "
    "docs/figures.md lists every source."
)
# Each fit leaves out one of these sets of sources, which are then measured. HalOmi and MQM are in no fit.
_CLEAN_TEXT = (
    {"captions", "tatoeba", "kde4", "pontoon", "bible"},
    {"news", "ntrex", "mixed", "tico19"},
)
FOLDS = [
    {"paracrawl"},
    {"mlqe"},
    {"guerreiro", "halomi", "mqm"},
    {"raw"},
    {"refresd"},
    {"tmcleaner"},
    *_CLEAN_TEXT,
    *({f"paracrawl.en-{language}"} for language in ("cs", "de", "fi", "fr")),
]


def views_of(bench: Bench) -> Iterator[View]:
    corpus = bench.corpus
    if corpus.name.startswith(("labelled/", "planted/", "damaged/")):
        yield bench.view(None)
    yield from map(bench.view, corpus.presets)
    if corpus.encoder:
        yield bench.view(corpus.presets[-1], encoded=True)


def fit_without(families: set[str], views: Sequence[View]) -> Weights:
    used = [view for view in views if view.corpus.fitted_on and not view.corpus.families & families]
    by_word, by_word_with_encoder = _fit_words(tuple(view for view in used if view.corpus.originals))
    scored = [pairs.with_words(view, by_word) for view in used]
    by_pair = pairs.fit_pairs(scored)
    by_pair_with_encoder = pairs.fit_pairs_with_encoder(scored, by_word_with_encoder, by_pair)
    of_cut = [
        pairs.with_words(view, by_word)
        for view in views
        if view.preset and view.corpus.sets_the_cut and not view.corpus.families & families
        if not view.encoded
    ]
    gains = fit_gains(
        {each.view: each.log_odds(_stranger_to(each.view, scored) or by_pair) for each in of_cut}
    )
    return Weights(by_word, by_word_with_encoder, by_pair, by_pair_with_encoder, gains)


def _stranger_to(view: View, scored: Sequence[pairs.Scored]) -> Ensemble | None:
    """For real noise, a network that has not met its source, as the shipped one has not met a user's."""
    if not view.corpus.by_people:
        return None
    others = [each for each in scored if not each.view.corpus.families & view.corpus.families]
    return pairs.fit_pairs(others, pairs.STAND_IN_PLAN)


@cache
def _fit_words(views: tuple[View, ...]) -> tuple[Ensemble, Ensemble]:
    network = words.fit_words(views)
    return network, words.fit_words_with_encoder(views, network)


def print_figures(data: Path, views: Sequence[View], ablated: Sequence[View]) -> None:
    for left_out in FOLDS:
        weights = fit_without(left_out, views)
        print(f"without {', '.join(sorted(left_out))}")
        for view in (*views, *ablated):
            if view.corpus.families & left_out and view.corpus.originals is None:
                odds = combine(weights, view.measured, view.baselines)
                found = pair_figures(view, odds, weights)
                if "refresd" in view.corpus.families:
                    found["word_auc"] = word_auc(view, odds, data / "words/refresd.en-fr.tsv")
                values = " ".join(f"{name}={value:.4f}" for name, value in found.items())
                print(f"  {view.corpus.name:32}{view.setup:17}{values}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--figures", action="store_true")
    arguments = parser.parse_args()
    hardware, given = resolve_hardware("cpu", "fp32"), given_sets(arguments.data)
    with showing_progress(False):
        sets = [*given, *damaged_sets(arguments.data, given)]
        benches = [Bench(corpus, arguments.cache, hardware) for corpus in sets]
        views = [view for bench in benches for view in views_of(bench)]
        ablated = [view for bench in benches if arguments.figures for view in ablated_views(bench)]
    with torch_settings(threads=1):
        if arguments.figures:
            print_figures(arguments.data, views, ablated)
        else:
            fit_without(set(), views).save(WEIGHTS_FILE, CREDIT)


if __name__ == "__main__":
    main()
