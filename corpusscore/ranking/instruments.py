"""The three things that measure a pair: counts, translation models and, if asked for, a sentence encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpusscore.errors import UsageError
from corpusscore.hardware import Hardware
from corpusscore.model.loading import load_translator
from corpusscore.model.reference import is_reference, load_reference
from corpusscore.ranking.encoder import Encoder, above_chance
from corpusscore.ranking.losses import ModelMeasures, Models
from corpusscore.ranking.spans import Columns
from corpusscore.ranking.statistics import Pairs, Statistics
from corpusscore.ranking.stored import Origin
from corpusscore.settings import Settings


@dataclass(frozen=True)
class Instruments:
    statistics: Statistics
    models: Models
    encoder: Encoder | None
    encoder_chance: float
    workers: int

    def measure(
        self, pairs: Pairs, faults: NDArray[np.uint32] | None = None, originals: Pairs | None = None
    ) -> tuple[Columns, ModelMeasures]:
        """Every signal, NaN for the pairs without a loss. `originals` is as for `Statistics.measure`."""
        by_models = self.models.measure(*pairs, faults)
        rows = np.flatnonzero(by_models.scores.scored).tolist()
        scored = take(pairs, rows)
        measured = self.statistics.measure(*scored, self.workers, originals and take(originals, rows))
        return by_models.columns | spread_out(
            measured | self.similarity(scored), rows, len(pairs[0])
        ), by_models

    def similarity(self, pairs: Pairs) -> Columns:
        if self.encoder is None:
            return {}
        return {"similarity": above_chance(self.encoder.similarities(*pairs), self.encoder_chance)}


def take(pairs: Pairs, rows: Sequence[int]) -> Pairs:
    return [pairs[0][row] for row in rows], [pairs[1][row] for row in rows]


def spread_out(columns: Columns, rows: Sequence[int], pairs: int) -> Columns:
    """Columns of `pairs` values each, from the values of some `rows`."""
    whole = {name: np.full(pairs, np.nan, np.float32) for name in columns}
    places = np.asarray(rows, np.int64)
    for name, values in columns.items():
        whole[name][places] = values
    return whole


def load_models(folder: Path, origin: Origin, settings: Settings, hardware: Hardware) -> Models:
    """The reference model in `folder`, or else the models that the settings name."""
    reverse = None
    if is_reference(folder):
        if settings.reverse_model:
            raise UsageError(
                "--reverse-model goes with a pretrained --model. This one knows both directions."
            )
        forward = load_reference(folder)
    else:
        assert settings.model is not None
        source, target = origin.source_lang, origin.target_lang
        forward = load_translator(
            settings.model, source_lang=source, target_lang=target, source_prefix=settings.source_prefix
        )
        if settings.reverse_model:
            reverse = load_translator(
                settings.reverse_model, source_lang=target, target_lang=source, turned=True
            )
    return Models.of(forward, reverse, settings.max_length or forward.max_length, hardware)
