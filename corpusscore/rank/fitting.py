"""Fit the model, the counts and the norms on a sample."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.language_id import usual_language
from corpusscore.hardware import Hardware
from corpusscore.io.chunk import Pairs
from corpusscore.model.sentence_cache import caching_sentences
from corpusscore.model.training import train_reference
from corpusscore.parallel import thread_pool
from corpusscore.progress import progress, say
from corpusscore.rank.combiner import combine
from corpusscore.rank.cut import corpus_offset
from corpusscore.rank.models import load_models
from corpusscore.rank.network import shipped_weights
from corpusscore.rank.norms import GROUP_PAIRS, Norms, members
from corpusscore.rank.sample import Sample, without_swapped
from corpusscore.rank.scorer import NoiseScorer
from corpusscore.rank.signals.catalogue import Columns, scatter
from corpusscore.rank.signals.encoder import Encoder
from corpusscore.rank.signals.measurements import Measurements
from corpusscore.rank.signals.statistics import Statistics
from corpusscore.rank.signals.texts import wording_keys
from corpusscore.rank.stored import Fitted, Metadata
from corpusscore.recipe import recipe_for
from corpusscore.settings import Settings
from corpusscore.text.display import counted
from corpusscore.text.hashing import is_among

# How many pairs the norms are measured on, by what a measurement costs. Each group gets a share of that.
TEXT_NORM_PAIRS = 8000
REFERENCE_NORM_PAIRS = 2500
PRETRAINED_NORM_PAIRS = 700
# Pairs that a checkpoint measures between two reports of progress. Fewer would fill its batches badly.
STEP_PAIRS = 175
GROUP_SHARE = 0.25
MAX_GROUPS = 40
# How many pairs of another corpus show its share of noise, by what scoring them costs.
CUT_PAIRS, COSTLY_CUT_PAIRS = 1000, 200

Measure = Callable[[Pairs], Measurements]


@caching_sentences()
def fit_scorer(
    sample: Sample, settings: Settings, hardware: Hardware, folder: Path, untrusted: Sample | None = None
) -> NoiseScorer:
    """Fit a scorer on the sample, and write what `load_scorer` reads.

    If the sample is of a trusted corpus, the cut follows `untrusted`, a sample of the corpus to be scored.
    What can fail on a wrong name is loaded before the slow steps.
    """
    sample = without_swapped(sample, hardware.workers)
    pairs, languages = len(sample), (sample.source_lang, sample.target_lang)
    if not pairs:
        # Pairs that are unfit to learn from still get a loss, so there has to be a model.
        sample = Sample(["a"], ["b"], [0])
    encoder = Encoder(settings.encoder, hardware) if settings.encoder else None
    models = load_models(folder, *languages, settings, hardware) if settings.model else None
    # The counts and the encoder need no model, so they work while it trains.
    with thread_pool(2) as submit:
        counting = submit(lambda pairs: Statistics.fit(pairs[0], pairs[1], hardware.workers), sample.pairs)
        if hardware.workers == 1:
            counting.result()
        encoding = submit(partial(_encoded_for_norms, encoder), sample) if encoder else None
        if encoding and hardware.workers == 1:
            encoding.result()
        trained = np.zeros(0, np.uint64) if models else train_model(sample, settings, hardware, folder)
        say("Learning the corpus's words and norms.")
        models, statistics = models or load_models(folder, *languages, settings, hardware), counting.result()
        by_encoder = encoding and encoding.result()
    statistics.save(folder)

    def by_model(part: Pairs) -> Measurements:
        return models.measure(*part).added_to(Measurements.of_bare_words(part))

    measures: list[tuple[Measure, int]] = [
        (lambda part: statistics.measure(*part, hardware.workers), TEXT_NORM_PAIRS),
        (partial(_in_steps, by_model), PRETRAINED_NORM_PAIRS)
        if settings.model
        else (by_model, REFERENCE_NORM_PAIRS),
    ]
    if by_encoder:
        measures.append((lambda part: by_encoder, PRETRAINED_NORM_PAIRS))
    norms, first = fit_norms(sample, measures, trained)
    metadata = Metadata(
        pairs, *languages, settings.group_by, settings.encoder, encoder.chance if encoder else {}
    )
    scorer = NoiseScorer(
        Fitted(metadata, norms, trained), statistics, (), hardware.workers, models=models, encoder=encoder
    )

    offset = _own_offset(scorer.fitted, sample, first) if untrusted is None else offset_for(scorer, untrusted)
    read_as = tuple(map(usual_language, sample.pairs))
    fitted = Fitted(replace(metadata, offset=offset, read_as=read_as), norms, trained)
    fitted.save(folder)
    return replace(scorer, fitted=fitted)


def _encoded_for_norms(encoder: Encoder, sample: Sample) -> Measurements:
    """Calibrate the encoder, and measure the pairs that `fit_norms` asks of it."""
    encoder.calibrate(*sample.pairs)
    pairs = sample.select(_norm_rows(sample, PRETRAINED_NORM_PAIRS)).pairs
    return encoder.measure(pairs, Measurements.of_bare_words(pairs))


def _in_steps(measure: Measure, pairs: Pairs) -> Measurements:
    """The measurements, with progress: a large model on a CPU takes minutes over them."""
    parts = []
    with progress("Measuring the model's norms", len(pairs[0])) as advance:
        for start in range(0, len(pairs[0]), STEP_PAIRS):
            parts.append(
                measure((pairs[0][start : start + STEP_PAIRS], pairs[1][start : start + STEP_PAIRS]))
            )
            advance(len(parts[-1]))
    return Measurements.concatenate(parts)


def offset_for(scorer: NoiseScorer, sample: Sample) -> float:
    """The offset that suits the corpus of this sample, whichever corpus the scorer was fitted on."""
    scored = scorer.score_sample(sample.first(COSTLY_CUT_PAIRS if scorer.is_costly else CUT_PAIRS))
    return scored.offset(scorer.fitted.metadata.pairs)


def _own_offset(fitted: Fitted, sample: Sample, measured: Measurements) -> float:
    """The same for the sample that was fitted on, whose first pairs are `measured` already."""
    first, weights = sample.first(len(measured)), shipped_weights()
    baselines = fitted.baselines(first.pairs, measured.signals["length"], first.groups)
    return corpus_offset(weights.cut, combine(weights, measured, baselines).unaided, fitted.metadata.pairs)


def train_model(sample: Sample, settings: Settings, hardware: Hardware, folder: Path) -> NDArray[np.uint64]:
    """Train the reference model, and return the sorted wording keys of the pairs that it saw.

    The sample's first pairs are held out. They show how much kinder the model is to the rest, and they make
    the self-test's probes.
    """
    recipe = recipe_for(settings.preset, hardware.device_type).overridden(settings.recipe)
    held_out = min(max(len(sample) // 20, 60), len(sample) // 5, 600)
    part = sample.select(range(held_out, len(sample))).within(recipe.characters)
    say(f"Training the reference model on {counted(len(part), 'pair')}.")
    train_reference(part.sources, part.targets, part.lines, recipe, settings.seed, hardware, folder)
    return np.sort(wording_keys(*part.pairs))


def fit_norms(
    sample: Sample, measures: list[tuple[Measure, int]], trained: NDArray[np.uint64]
) -> tuple[Norms, Measurements]:
    """The norms of every signal, and all the measurements of the sample's first pairs.

    Each measure is taken on so many pairs, and the first on the most.
    """
    rows = _norm_rows(sample, measures[0][1])
    part = sample.select(rows)
    seen_by_all = range(min(len(sample), *(size for _, size in measures)))
    columns: Columns = {}
    fair: dict[str, NDArray[np.bool_]] = {}
    firsts = []
    for measure, size in measures:
        chosen = np.searchsorted(rows, _norm_rows(sample, size)).tolist()
        measured = measure(part.select(chosen).pairs)
        columns |= scatter(measured.signals, chosen, len(part))
        fair |= dict.fromkeys(measured.signals, np.asarray(rows) < size)
        firsts.append(measured.select(seen_by_all))
    norms = Norms.fit(columns, is_among(wording_keys(*part.pairs), trained), part.groups, fair)
    return norms, reduce(Measurements.joined, firsts)


def _norm_rows(sample: Sample, size: int) -> list[int]:
    """The first `size` rows, and the first rows of each large group."""
    rows = set(range(min(size, len(sample))))
    for group in sorted(members(sample.groups).values(), key=len, reverse=True)[:MAX_GROUPS]:
        if len(group) >= GROUP_PAIRS:
            rows.update(group[: max(int(size * GROUP_SHARE), GROUP_PAIRS + 20)])
    return sorted(rows)
