"""Measure a set as a run would. What the counts, each model and the encoder give is kept on disk."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from combiner.sets import UNKNOWN, Corpus
from corpusscore.guards.survey import survey
from corpusscore.hardware import Hardware
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.io.sharding import shard_corpus
from corpusscore.rank import fitting
from corpusscore.rank.combiner import KINDS
from corpusscore.rank.models import load_models
from corpusscore.rank.norms import Baseline
from corpusscore.rank.sample import Sample, draw_sample, without_swapped
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.rank.signals.encoder import Encoder
from corpusscore.rank.signals.measurements import Measurements
from corpusscore.rank.signals.statistics import Statistics
from corpusscore.rank.signals.texts import Pairs, select_pairs, wording_keys
from corpusscore.settings import Settings
from corpusscore.text.hashing import is_among
from planting import CLEAN

# A set's weight is shared among its views in these parts.
WITHOUT_MODEL, WITH_MODEL = 0.25, 0.75
# Changes to the default recipe, which stand where a preset's name does.
VARIANTS = {
    "wider": {"vocabulary": 3000, "width": 128, "heads": 4, "feed_forward": 384, "learning_rate": 0.035},
    "longer": {"token_budget": 1_050_000, "max_epochs": 3},
}


@dataclass(frozen=True, eq=False)
class View:
    """A set's labelled pairs and the first of its sample, measured with one model and perhaps an encoder."""

    corpus: Corpus
    preset: str | None  # None leaves out the Transformer
    encoded: bool
    rows: list[int]  # which of the corpus's pairs these are
    sampled: np.ndarray  # the places among them of the pairs that set the cut
    faults: np.ndarray
    measured: Measurements
    baselines: dict[str, Baseline]

    @property
    def setup(self) -> str:
        return (self.preset or "none") + "+encoder" * self.encoded

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([self.corpus.labels[row] for row in self.rows])

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.char.startswith(self.labels, UNKNOWN)

    @cached_property
    def allowed(self) -> np.ndarray:
        """The right answers for each pair, "good" first: bool [pairs, 1 + kinds]."""
        answers = map(self.corpus.allowed, self.rows)
        return np.array([[kind in answer for kind in (CLEAN, *KINDS)] for answer in answers])

    @property
    def share(self) -> float:
        """This view's part of its set's weight."""
        return 1.0 if self.encoded else (WITH_MODEL if self.preset else WITHOUT_MODEL) * self.corpus.weight


class Bench:
    """One set, and its measurements."""

    def __init__(self, corpus: Corpus, cache_folder: Path, hardware: Hardware) -> None:
        self.corpus, self._hardware = corpus, hardware
        self._folder = cache_folder / corpus.name.replace("/", "-")
        self._folder.mkdir(parents=True, exist_ok=True)
        pairs: Pairs = [pair[0] for pair in corpus.pairs], [pair[1] for pair in corpus.pairs]
        faults, lines = self._kept("survey", lambda: self._survey(pairs, InputOptions()))
        # The networks must do without declared languages, so those count only for the guards' verdicts.
        if corpus.languages:
            declared = InputOptions(source_lang=corpus.languages[0], target_lang=corpus.languages[1])
            faults, _ = self._kept("declared", lambda: self._survey(pairs, declared))
        self._sample = Sample(*select_pairs(pairs, [line - 1 for line in lines]), lines)
        self._first = np.array(lines[: fitting.REFERENCE_NORM_PAIRS]) - 1
        labelled = [row for row, label in enumerate(corpus.labels) if label != UNKNOWN]
        self._rows = sorted({*labelled, *self._first.tolist()})
        self._pairs, self._faults = select_pairs(pairs, self._rows), faults[self._rows]

    def view(self, preset: str | None, encoded: bool = False) -> View:
        measured, for_norms = self._kept("text", self._count)
        measures = [(self._giving(for_norms), fitting.TEXT_NORM_PAIRS)]
        trained = np.zeros(0, np.uint64)
        if preset:
            by_model, trained = self._kept(preset, lambda: self._train(preset))
            measured = measured.joined(by_model)
            measures.append((self._looking_up(by_model.signals), fitting.REFERENCE_NORM_PAIRS))
        if encoded:
            by_encoder = self._kept("encoder", self._encode)
            measured = measured.joined(by_encoder)
            measures.append((self._looking_up(by_encoder.signals), fitting.PRETRAINED_NORM_PAIRS))
        norms, _ = fitting.fit_norms(self._sample, measures, trained)
        baselines = norms.baselines(
            measured.signals["length"], is_among(wording_keys(*self._pairs), trained), None
        )
        sampled = np.searchsorted(self._rows, self._first)
        return View(self.corpus, preset, encoded, self._rows, sampled, self._faults, measured, baselines)

    def _looking_up(self, signals: Columns) -> fitting.Measure:
        places = np.searchsorted(self._rows, self._first)
        return self._giving({name: values[places] for name, values in signals.items()})

    @staticmethod
    def _giving(signals: Columns) -> fitting.Measure:
        """A measure that knows the signals of the sample's first pairs, and none of their words."""

        def measure(pairs: Pairs) -> Measurements:
            bare = Measurements.of_bare_words([[""] * len(side) for side in pairs])
            return bare.with_more({name: values[: len(bare)] for name, values in signals.items()}, {}, {})

        return measure

    def _kept(self, name: str, make: Callable[[], Any]) -> Any:
        path = self._folder / f"{name}.pickle"
        if not path.exists():
            path.with_suffix(".unfinished").write_bytes(pickle.dumps(make()))
            path.with_suffix(".unfinished").replace(path)
        return pickle.loads(path.read_bytes())

    def _survey(self, pairs: Pairs, options: InputOptions) -> tuple[np.ndarray, list[int]]:
        with TemporaryDirectory() as spool:
            corpus = open_corpus(pairs, options, Path(spool))
            faults = survey(corpus, workers=self._hardware.workers).faults
            (partition,) = shard_corpus(corpus, Path(spool))
            return faults, without_swapped(draw_sample(partition, faults, Settings())).lines

    def _count(self) -> tuple[Measurements, Columns]:
        workers = self._hardware.workers
        statistics = Statistics.fit(*self._sample.pairs, workers)
        first = (side[: fitting.TEXT_NORM_PAIRS] for side in self._sample.pairs)
        return statistics.measure(*self._pairs, workers), statistics.measure(*first, workers).signals

    def _train(self, preset: str) -> tuple[Measurements, np.ndarray]:
        settings = Settings(recipe=VARIANTS[preset]) if preset in VARIANTS else Settings(preset=preset)
        with TemporaryDirectory() as folder:
            trained = fitting.train_model(self._sample, settings, self._hardware, Path(folder))
            models = load_models(Path(folder), None, None, settings, self._hardware)
        return models.measure(*self._pairs, self._faults).added_to(
            Measurements.of_bare_words(self._pairs)
        ), trained

    def _encode(self) -> Measurements:
        encoder = _encoder(self.corpus.encoder, self._hardware)
        encoder.calibrate(*self._sample.pairs)
        return encoder.measure(self._pairs, Measurements.of_bare_words(self._pairs))


@cache
def _encoder(name: str, hardware: Hardware) -> Encoder:
    return Encoder(name, hardware)
