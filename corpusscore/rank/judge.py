"""From a chunk of pairs and their losses to their signals, scores and reasons. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.io.chunk import Chunk, Pairs
from corpusscore.rank.combiner import Odds, combine
from corpusscore.rank.cut import corpus_offset
from corpusscore.rank.lesson import Lesson
from corpusscore.rank.network import shipped_weights
from corpusscore.rank.norms import Baseline, groups_of
from corpusscore.rank.signals.catalogue import SIGNALS, Columns
from corpusscore.rank.signals.losses import ModelLosses, list_column
from corpusscore.rank.signals.matches import Matches
from corpusscore.rank.signals.statistics import Statistics
from corpusscore.rank.stored import Fitted
from corpusscore.rank.verdicts import Verdicts, decide, name_foreign_sides
from corpusscore.run_files import SIDES
from corpusscore.text.ragged import Ragged


@dataclass(frozen=True)
class ScoredChunk:
    """All that is known of a chunk's pairs but their ranks."""

    losses: ModelLosses
    signals: Columns
    baselines: dict[str, Baseline]
    odds: Odds
    verdicts: Verdicts
    untaught: Verdicts  # before the `lessons`, which were learnt on whole records
    lessons: tuple[Lesson, ...]

    def offset(self, pairs: int) -> float:
        """The offset for the corpus of which these are a sample, under a fit on so many `pairs`."""
        return corpus_offset(shipped_weights().cut, self.odds.unaided[self.losses.scores.scored], pairs)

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
        rows = np.flatnonzero(wanted & self.losses.scores.scored)
        for side, scores in zip(SIDES, self.odds.words, strict=True):
            rounded = Ragged(scores.values.round(3), scores.starts).select(rows)
            table = table.append_column(f"{side}_words", list_column(rounded, rows, len(wanted)))
        return table


@dataclass(frozen=True)
class Judge:
    """All of a scorer but its models. A pair's result depends on no other pair of its chunk."""

    fitted: Fitted
    statistics: Statistics
    lessons: tuple[Lesson, ...] = ()  # what marks have taught the model's folder
    workers: int = 1

    def judge(
        self,
        chunk: Chunk,
        faults: NDArray[np.uint32],
        losses: ModelLosses,
        matches: Matches | None,
        originals: Pairs | None = None,
    ) -> ScoredChunk:
        """Score pairs that have these `faults` from the guards, `losses` from the models and `matches`.

        If the pairs are damaged copies of others, `originals` has those, whose counts are then left out.
        """
        scores = losses.scores
        # A pair without a loss may be of any size, and gets no signals.
        pairs = _blanked(chunk.sources, scores.scored), _blanked(chunk.targets, scores.scored)
        measured = losses.added_to(self.statistics.measure(*pairs, self.workers, originals))
        if matches:
            measured = matches.added_to(measured, self.fitted.metadata.encoder_chance)
        groups = groups_of(chunk, self.fitted.metadata.group_by)
        baselines = self.fitted.baselines(pairs, measured.signals["length"], groups)
        odds = combine(shipped_weights(), measured, baselines)
        log_odds = odds.log_odds + np.float32(self.fitted.metadata.offset)
        name_foreign_sides(log_odds, pairs, self.fitted.metadata.read_as, measured.signals, baselines)
        untaught = verdicts = decide(
            log_odds, pairs, faults, scores.status, scores.overflow, self.fitted.is_too_small
        )
        signals = {
            name: np.where(scores.scored, values, np.float32(np.nan))
            for name, values in (measured.signals | odds.signals).items()
        }
        for lesson in self.lessons:
            verdicts = lesson.corrected(verdicts, signals, faults)
        return ScoredChunk(losses, signals, baselines, odds, verdicts, untaught, self.lessons)


def _blanked(texts: Sequence[str], kept: NDArray[np.bool_]) -> list[str]:
    return [text if is_kept else "" for text, is_kept in zip(texts, kept.tolist(), strict=True)]
