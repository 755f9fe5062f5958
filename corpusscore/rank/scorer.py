"""The noise scorer: from a chunk of pairs to their losses, signals, scores and reasons."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.errors import UsageError
from corpusscore.guards.pairs import guard_chunk
from corpusscore.guards.survey import Guards
from corpusscore.hardware import Hardware
from corpusscore.io.chunk import Chunk, Pairs
from corpusscore.model.reference import is_reference
from corpusscore.rank.judge import Judge, ScoredChunk
from corpusscore.rank.lesson import LESSONS_HASH, lessons_hash, load_lessons
from corpusscore.rank.models import Models, load_models
from corpusscore.rank.records import Divider
from corpusscore.rank.sample import Sample
from corpusscore.rank.signals.encoder import Encoder
from corpusscore.rank.signals.statistics import Statistics
from corpusscore.rank.stored import DESCRIPTION_FILE, Fitted, reading
from corpusscore.settings import Settings


@dataclass(frozen=True, kw_only=True)
class NoiseScorer(Judge):
    """What `fitting.fit_scorer` learnt, loaded: a judge with its models."""

    models: Models
    encoder: Encoder | None

    def score_chunk(
        self, chunk: Chunk, faults: NDArray[np.uint32], originals: Pairs | None = None
    ) -> ScoredChunk:
        """Run the models on the pairs, and `judge` them."""
        losses = self.models.measure(chunk.sources, chunk.targets, faults)
        matches = (
            self.encoder.match((chunk.sources, chunk.targets), losses.scores.rows) if self.encoder else None
        )
        return self.judge(chunk, faults, losses, matches, originals)

    def score_records(
        self, chunk: Chunk, faults: NDArray[np.uint32], guards: Guards | None = None
    ) -> pa.Table:
        """The scorer's columns of a run's table. A long record is judged by its pieces."""
        division = self.divider.divide(chunk, faults, guards or Guards())
        return division.table(self.score_chunk(division.pairs(chunk), division.faults))

    @cached_property
    def divider(self) -> Divider:
        return Divider(self.fitted, self.statistics, not self.models.is_reference, self.models.limits_records)

    def score_sample(self, sample: Sample, originals: Pairs | None = None) -> ScoredChunk:
        """Guard and score the pairs of a sample."""
        column = self.fitted.metadata.group_by
        chunk = Chunk(1, *sample.pairs, meta={column: sample.groups} if column and sample.groups else {})
        return self.score_chunk(chunk, guard_chunk(chunk), originals)

    @property
    def is_costly(self) -> bool:
        """Whether a pretrained model or an encoder makes each pair about a hundred times as slow."""
        return self.encoder is not None or self.models.forward.reverse is None

    def hashes(self) -> dict[str, Any]:
        """The hashes of the models' files, by which a resumed run and a cluster's workers know them again."""
        forward, reverse = self.models.forward, self.models.separate_reverse
        hashes = {
            "model_hash": forward.model_hash,
            "tokenizer_hash": forward.tokenizer_hash,
            LESSONS_HASH: lessons_hash(self.lessons),
        }
        if self.encoder:
            hashes["encoder_hash"] = self.encoder.engine.files_hash
        return {**hashes, "reverse_model_hash": reverse.model_hash} if reverse else hashes


def is_trained_model(folder: Path) -> bool:
    """Whether the folder holds a reference model with its counts and norms, as `train` writes it."""
    return is_reference(folder) and (folder / DESCRIPTION_FILE).is_file()


def load_scorer(folder: Path, settings: Settings, hardware: Hardware) -> NoiseScorer:
    """The scorer that was fitted into `folder`. The settings name any pretrained model."""
    fitted = Fitted.load(folder)
    metadata = fitted.metadata
    if settings.encoder not in (None, metadata.encoder):
        raise UsageError(
            f"The model in {folder} has no norms for the encoder {settings.encoder}. "
            "Give --encoder to `corpusscore train`, and the model will use it from then on."
        )
    with reading(folder):
        statistics = Statistics.load(folder)
    return with_models(Judge(fitted, statistics, load_lessons(folder)), folder, settings, hardware)


def with_models(judge: Judge, folder: Path, settings: Settings, hardware: Hardware) -> NoiseScorer:
    """The judge with its encoder, and with the models in `folder` or else those that the settings name."""
    metadata = judge.fitted.metadata
    models = load_models(folder, metadata.source_lang, metadata.target_lang, settings, hardware)
    encoder = Encoder(metadata.encoder, hardware) if metadata.encoder else None
    return NoiseScorer(
        judge.fitted, judge.statistics, judge.lessons, hardware.workers, models=models, encoder=encoder
    )
