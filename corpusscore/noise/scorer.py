"""The noise scorer: from a chunk of pairs to their losses, signals, scores and reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.corpus.chunk import Chunk
from corpusscore.errors import UsageError
from corpusscore.guards.pairs import guard_chunk
from corpusscore.hardware import Hardware
from corpusscore.model.reference import is_reference
from corpusscore.noise.combiner import Odds, combine
from corpusscore.noise.lesson import LESSONS_HASH, Lesson, lessons_hash, load_lessons
from corpusscore.noise.models import Models, load_models
from corpusscore.noise.network import shipped_weights
from corpusscore.noise.norms import Baseline, groups_of
from corpusscore.noise.sample import Sample
from corpusscore.noise.signals.catalogue import SIGNALS, Columns
from corpusscore.noise.signals.encoder import Encoder
from corpusscore.noise.signals.losses import ModelLosses
from corpusscore.noise.signals.statistics import Statistics
from corpusscore.noise.signals.texts import SIDES, Pairs
from corpusscore.noise.stored import DESCRIPTION_FILE, Fitted, reading
from corpusscore.noise.verdicts import Verdicts, decide
from corpusscore.settings import Settings
from corpusscore.text.ragged import starts_of


@dataclass(frozen=True)
class ScoredChunk:
    """All that is known of a chunk's pairs but their ranks."""

    losses: ModelLosses
    signals: Columns
    baselines: dict[str, Baseline]
    odds: Odds
    verdicts: Verdicts

    def table(self) -> pa.Table:
        """The scorer's columns of a run's table, and `evidence`, by which the pairs are ranked."""
        scores, verdicts = self.losses.scores, self.verdicts
        names = [name for name in ("dual_cross_entropy", *SIGNALS) if name in self.signals and name != "loss"]
        return pa.table(
            {
                "status": pa.array(scores.status, pa.string()),
                "loss": pa.array(scores.loss, from_pandas=True),
                "loss_sum": pa.array(scores.loss_sum, from_pandas=True),
                "source_tokens": scores.source_tokens,
                "target_tokens": scores.target_tokens,
                "nonfinite": scores.nonfinite,
                **{name: pa.array(self.signals[name], from_pandas=True) for name in names},
                "score": verdicts.score,
                "flagged": verdicts.flagged,
                "reasons": pa.array(verdicts.reasons, pa.list_(pa.string())),
                "evidence": verdicts.evidence,
            }
        )

    def token_table(self, chunk: Chunk, wanted: NDArray[np.bool_]) -> pa.Table:
        """The token losses and the words' scores of the `wanted` pairs. Null for the others."""
        table = self.losses.token_table(chunk.sources, chunk.targets, wanted)
        wanted = wanted & self.losses.scores.scored
        for side, scores in zip(SIDES, self.odds.words, strict=True):
            starts = pa.array(starts_of(scores.lengths * wanted), pa.int32())
            values = scores.values[np.repeat(wanted, scores.lengths)].round(3)
            table = table.append_column(
                f"{side}_words", pa.ListArray.from_arrays(starts, values, mask=pa.array(~wanted))
            )
        return table


@dataclass(frozen=True)
class NoiseScorer:
    """What `fitting.fit_scorer` learnt, loaded. A pair's result depends on no other pair of its chunk."""

    fitted: Fitted
    statistics: Statistics
    models: Models
    encoder: Encoder | None
    workers: int
    lessons: tuple[Lesson, ...] = ()  # what marks have taught the model's folder

    def score_chunk(
        self, chunk: Chunk, faults: NDArray[np.uint32], originals: Pairs | None = None
    ) -> ScoredChunk:
        """Score pairs that have passed the guards with these `faults`.

        If the pairs are damaged copies of others, `originals` has those, so that they cannot vouch for them.
        """
        losses = self.models.measure(chunk.sources, chunk.targets, faults)
        scores = losses.scores
        # A pair without a loss may be of any size, and gets no signals.
        pairs = _blanked(chunk.sources, scores.scored), _blanked(chunk.targets, scores.scored)
        measured = losses.added_to(self.statistics.measure(*pairs, self.workers, originals))
        if self.encoder:
            measured = self.encoder.measure(pairs, measured)
        groups = groups_of(chunk, self.fitted.metadata.group_by)
        baselines = self.fitted.baselines(pairs, measured.signals["length"], groups)
        odds = combine(shipped_weights(), measured, baselines)
        log_odds = odds.log_odds + np.float32(self.fitted.metadata.offset)
        verdicts = decide(log_odds, pairs, faults, scores.status, scores.overflow, self.fitted.is_too_small)
        signals = {
            name: np.where(scores.scored, values, np.float32(np.nan))
            for name, values in (measured.signals | odds.signals).items()
        }
        for lesson in self.lessons:
            verdicts = lesson.corrected(verdicts, signals, faults)
        return ScoredChunk(losses, signals, baselines, odds, verdicts)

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
        return {**hashes, "reverse_model_hash": reverse.model_hash} if reverse else hashes


def _blanked(texts: Sequence[str], kept: NDArray[np.bool_]) -> list[str]:
    return [text if is_kept else "" for text, is_kept in zip(texts, kept.tolist(), strict=True)]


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
    models = load_models(folder, metadata.source_lang, metadata.target_lang, settings, hardware)
    encoder = Encoder(metadata.encoder, hardware, metadata.encoder_chance) if metadata.encoder else None
    return NoiseScorer(fitted, statistics, models, encoder, hardware.workers, load_lessons(folder))
