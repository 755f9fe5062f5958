"""Measure a set as a run would. The measurements are kept on disk."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from combiner.sets import UNKNOWN, Corpus
from corpusscore.guards.survey import survey
from corpusscore.hardware import Hardware
from corpusscore.io.chunk import Pairs
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.io.sharding import shard_corpus
from corpusscore.rank.fitting import TEXT_NORM_PAIRS
from corpusscore.rank.norms import Baseline, Norms
from corpusscore.rank.sample import draw_sample, without_swapped
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.rank.signals.encoder import Encoder
from corpusscore.rank.signals.measurements import Measurements
from corpusscore.rank.signals.statistics import Statistics
from corpusscore.rank.signals.texts import select_pairs
from corpusscore.settings import Settings
from planting import CLEAN

# Of a damaged or a clean set, so many pairs are looked at.
VIEWED_PAIRS = 3000
# An encoder is slow, so of a larger set than the first it gets the second number of pairs.
WHOLLY_ENCODED, ENCODED_PAIRS = 1100, 700


@dataclass(frozen=True, eq=False)
class View:
    """Some pairs of a set, measured under a fit on the whole."""

    corpus: Corpus
    rows: np.ndarray  # which of the corpus's pairs these are
    sampled: np.ndarray  # the places among them of the pairs that set the cut
    faults: np.ndarray
    measured: Measurements
    baselines: dict[str, Baseline]

    @cached_property
    def pairs(self) -> Pairs:
        return tuple(zip(*(self.corpus.pairs[row] for row in self.rows), strict=True))

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array(self.corpus.labels)[self.rows]

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.char.startswith(self.labels, UNKNOWN)

    @cached_property
    def bad(self) -> np.ndarray:
        return self.known & (self.labels != CLEAN)


def kept(path: Path, make: Callable[[], Any]) -> Any:
    """What `make` gives, which is made only if the file is not there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name("unfinished")
        unfinished.write_bytes(pickle.dumps(make()))
        unfinished.replace(path)
    return pickle.loads(path.read_bytes())


def view_of(corpus: Corpus, folder: Path) -> View:
    return View(corpus, *kept(folder / f"{corpus.name}.pickle", lambda: _measure(corpus)))


def encoded(view: View, name: str, folder: Path) -> View:
    """Some of the view's pairs, with an encoder's measurements."""

    def encode() -> tuple[np.ndarray, np.ndarray, Measurements]:
        rows = np.arange(len(view.rows))
        if len(rows) > WHOLLY_ENCODED:
            rows = np.sort(Random(0).sample(np.flatnonzero(view.known).tolist(), ENCODED_PAIRS))
        pairs, encoder = select_pairs(view.pairs, rows.tolist()), _encoder(name)
        encoder.calibrate(*pairs)
        sampled = np.flatnonzero(np.isin(rows, view.sampled))
        return rows, sampled, encoder.measure(pairs, Measurements.of_bare_words(pairs))

    rows, sampled, by_encoder = kept(folder / name.replace("/", "-") / f"{view.corpus.name}.pickle", encode)
    measured = view.measured.select(rows).joined(by_encoder)
    baselines = {
        name: Baseline(centre[rows], spread[rows]) for name, (centre, spread) in view.baselines.items()
    }
    baselines = baselines_of(measured.signals, sampled) | baselines
    return View(view.corpus, view.rows[rows], sampled, view.faults[rows], measured, baselines)


@cache
def _encoder(name: str) -> Encoder:
    return Encoder(name, Hardware())


def baselines_of(signals: Columns, sampled: np.ndarray) -> dict[str, Baseline]:
    """The baselines of all the pairs, by the norms of the sampled ones."""
    columns, every = {name: values[sampled] for name, values in signals.items()}, np.ones(len(sampled), bool)
    norms = Norms.fit(columns, ~every, None, dict.fromkeys(columns, every))
    return norms.baselines(signals["length"], np.zeros(len(signals["length"]), bool), None)


def _measure(corpus: Corpus) -> tuple[np.ndarray, np.ndarray, np.ndarray, Measurements, dict[str, Baseline]]:
    pairs: Pairs = [pair[0] for pair in corpus.pairs], [pair[1] for pair in corpus.pairs]
    source_lang, target_lang = corpus.languages or (None, None)
    with TemporaryDirectory() as spool:
        opened = open_corpus(
            pairs, InputOptions(source_lang=source_lang, target_lang=target_lang), Path(spool)
        )
        faults = survey(opened, workers=1).faults
        (partition,) = shard_corpus(opened, Path(spool))
        sample = without_swapped(draw_sample(partition, faults, Settings()))
    rows, lines = np.arange(len(faults)), np.array(sample.lines) - 1
    if corpus.name.startswith(("damaged/", "clean/")) and len(rows) > VIEWED_PAIRS:
        rows = np.sort(Random(0).sample(range(len(rows)), VIEWED_PAIRS))
    sampled = np.searchsorted(rows, lines[np.isin(lines, rows)][:TEXT_NORM_PAIRS])
    measured = Statistics.fit(*sample.pairs, 1).measure(*select_pairs(pairs, rows.tolist()), 1)
    return rows, sampled, faults[rows], measured, baselines_of(measured.signals, sampled)
