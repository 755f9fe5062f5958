"""The ranking as a run sees it: measure a chunk, decide on it, and review a corpus."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.corpus.chunk import Chunk
from corpusscore.errors import UsageError
from corpusscore.hardware import Hardware
from corpusscore.model.reference import is_reference
from corpusscore.model.translator import Translator
from corpusscore.ranking.combiner import shipped_combiner
from corpusscore.ranking.deciding import Measured, decide
from corpusscore.ranking.encoder import Encoder
from corpusscore.ranking.groups import groups_of
from corpusscore.ranking.instruments import Instruments, load_models
from corpusscore.ranking.losses import Direction, ModelMeasures, Models, within_limit
from corpusscore.ranking.review import Review, review_corpus
from corpusscore.ranking.sample import Sample
from corpusscore.ranking.signals import SIGNALS
from corpusscore.ranking.statistics import Statistics
from corpusscore.ranking.stored import DESCRIPTION_FILE, Fitted, reading
from corpusscore.ranking.verdicts import THRESHOLD
from corpusscore.reasons import SCORED
from corpusscore.scoring.verify import verify_hardware
from corpusscore.settings import Settings

CHECKED_SAMPLE = 200


@dataclass(frozen=True)
class Measures:
    table: pa.Table
    _chunk: Chunk
    _models: Models
    _by_models: ModelMeasures

    def tokens(self, wanted: NDArray[np.bool_]) -> pa.Table:
        """Where each token ends and its loss, for both sides of the `wanted` pairs. Null for the others."""
        by_models, models = self._by_models, self._models
        source = _token_columns(models.reverse, by_models.reverse, self._chunk.sources, wanted)
        target = _token_columns(models.forward, by_models.forward, self._chunk.targets, wanted)
        return pa.table([*source, *target], ["source_ends", "source_losses", "target_ends", "target_losses"])


@dataclass
class Judge:
    fitted: Fitted
    instruments: Instruments
    threshold: float = field(default=THRESHOLD, init=False)
    _hardware_difference: float | None = field(default=None, init=False)

    def measure(self, chunk: Chunk, faults: NDArray[np.uint32]) -> Measures:
        signals, by_models = self.instruments.measure((chunk.sources, chunk.targets), faults)
        scores = by_models.scores
        del signals["loss"]  # the scorer's own is in double precision
        names = [name for name in ("dual_cross_entropy", *SIGNALS) if name in signals]
        table = {
            "status": pa.array(scores.status, pa.string()),
            "loss": pa.array(scores.loss, from_pandas=True),
            "loss_sum": pa.array(scores.loss_sum, from_pandas=True),
            "source_tokens": scores.source_tokens,
            "target_tokens": scores.target_tokens,
            "nonfinite": scores.nonfinite,
            **{name: pa.array(signals[name], mask=np.isnan(signals[name])) for name in names},
        }
        return Measures(pa.table(table), chunk, self.instruments.models, by_models)

    def decide(self, chunk: Chunk, table: pa.Table, faults: NDArray[np.uint32]) -> pa.Table:
        status = table["status"].to_numpy()
        measured = Measured(
            pairs=(chunk.sources, chunk.targets),
            groups=groups_of(chunk, self.fitted.origin.group_by),
            columns={
                name: table[name].to_numpy().astype(np.float32)
                for name in table.column_names
                if name in SIGNALS
            },
            faults=faults,
            status=status,
            overflow=table["nonfinite"].to_numpy() & (status == SCORED),
        )
        verdicts = decide(self.fitted, shipped_combiner(), measured)
        reasons = pa.array(verdicts.reasons, pa.list_(pa.string()))
        return pa.table(
            {
                "score": verdicts.score,
                "flagged": verdicts.flagged,
                "reasons": reasons,
                "evidence": verdicts.evidence,
            }
        )

    def review(self, sample: Sample) -> Review:
        """Check the hardware, and say what the ranking is worth on the corpus that `sample` is from."""
        models = self.instruments.models
        encoded = models.forward.tokenizer.encode(
            sample.sources[:CHECKED_SAMPLE], sample.targets[:CHECKED_SAMPLE]
        )
        fit = within_limit(encoded, models.max_length)
        self._hardware_difference = verify_hardware(models.engine, encoded.select(fit))
        review = review_corpus(self.fitted, self.instruments, sample)
        # A resumed run skips the review, and must still put the same pairs into each batch.
        models.engine.forget()
        models.reverse_engine.forget()
        return review

    def signature(self) -> dict[str, Any]:
        models = self.instruments.models
        signature = {"model_hash": models.forward.model_hash, "tokenizer_hash": models.forward.tokenizer_hash}
        if models.reverse and models.reverse is not models.forward.reverse:
            signature["reverse_model_hash"] = models.reverse.model_hash
        return {**signature, "hardware_check": self._hardware_difference}


def is_judge(folder: Path) -> bool:
    """Whether the folder holds a reference model with its counts and norms, as `train` writes it."""
    return is_reference(folder) and (folder / DESCRIPTION_FILE).is_file()


def load_judge(folder: Path, settings: Settings, hardware: Hardware) -> Judge:
    fitted = Fitted.load(folder)
    origin = fitted.origin
    if settings.encoder not in (None, origin.encoder):
        raise UsageError(
            f"The model in {folder} has no norms for the encoder {settings.encoder}. "
            "Give --encoder to `corpusscore train`, and the model will use it from then on."
        )
    with reading(folder):
        statistics = Statistics.load(folder)
    models = load_models(folder, origin, settings, hardware)
    encoder = Encoder(origin.encoder, hardware) if origin.encoder else None
    return Judge(fitted, Instruments(statistics, models, encoder, origin.encoder_chance, hardware.workers))


def _token_columns(
    translator: Translator | None, direction: Direction | None, texts: list[str], wanted: NDArray[np.bool_]
) -> tuple[pa.Array, pa.Array]:
    ends: list[np.ndarray | None] = [None] * len(texts)
    losses = ends.copy()
    if translator and direction:
        places = np.flatnonzero(wanted[direction.rows]).tolist()
        rows = direction.rows[places].tolist()
        offsets = translator.tokenizer.token_ends([texts[row] for row in rows])
        for number, (place, row) in enumerate(zip(places, rows, strict=True)):
            ends[row], losses[row] = offsets[number], direction.losses[place]
    return pa.array(ends, pa.list_(pa.int32())), pa.array(losses, pa.list_(pa.float32()))
