"""Signals from a translation model: its loss, what the other side saves, and where the sentence ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.model.encoded import Encoded, Tokenizer
from corpusscore.model.inference.losses import Losses
from corpusscore.model.inference.pairs import PairScores, TokenisedPairs, prepare_pairs
from corpusscore.model.tokenizer import ReferenceTokenizer
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.rank.signals.measurements import Measurements
from corpusscore.text.ragged import Ragged, best_stretches, means, places, starts_of, sums

# The share of a side, at its end, that `tail_contrast` covers.
TAIL = 1 / 3


@dataclass(frozen=True)
class SideLosses:
    """The token losses of one side, for the pairs in `rows`."""

    tokenizer: Tokenizer
    rows: NDArray[np.int64]
    conditional: Losses  # given the other side
    unconditional: Losses  # given nothing
    encoded: Encoded

    def signals(self, pairs: int) -> Columns:
        losses, starts = self.conditional.token_losses, self.conditional.starts
        with np.errstate(invalid="ignore"):
            saved = self.unconditional.token_losses - losses
        in_tail = places(starts) > 1 - TAIL
        measured = {
            "loss": means(losses, starts),
            "contrast": means(saved, starts),
            "tail_contrast": sums(np.where(in_tail, saved, 0), starts) / np.maximum(sums(in_tail, starts), 1),
            "contrast_gap": best_stretches(-saved, starts),
            "end_loss": losses[starts[1:] - 1],
        }
        finite = np.isfinite(measured["contrast"]) & np.isfinite(self.conditional.sums)
        columns = {name: np.full(pairs, np.nan, np.float32) for name in measured}
        for name, values in measured.items():
            columns[name][self.rows[finite]] = values[finite]
        return columns


@dataclass(frozen=True)
class ModelLosses:
    """What the models make of some pairs. `source` is None without a model of the reverse direction."""

    scores: PairScores
    signals: Columns
    source: SideLosses | None
    target: SideLosses

    def added_to(self, measured: Measurements) -> Measurements:
        """The measurements of the same pairs, with the models' signals."""
        return measured.with_more({**self.signals, "loss": self.scores.loss.astype(np.float32)}, {}, {})

    def token_table(self, sources: Sequence[str], targets: Sequence[str], wanted: np.ndarray) -> pa.Table:
        """Where each token ends and its loss, for both sides of the `wanted` pairs. Null for the others."""
        columns = *_token_columns(self.source, sources, wanted), *_token_columns(self.target, targets, wanted)
        return pa.table(columns, ["source_ends", "source_losses", "target_ends", "target_losses"])


@dataclass(frozen=True)
class Passes:
    """Some pairs, tokenised for each forward pass that the signals need."""

    pairs: TokenisedPairs
    forward: tuple[Encoded, Encoded]  # with the sources, and without
    reverse: tuple[Encoded, ...]  # the same from target to source, if there is such a model
    reverse_rows: NDArray[np.int64]  # the pairs that it can take


@dataclass(frozen=True)
class Tokenizers:
    """The steps before and after the models, which need no weights and no torch."""

    forward: Tokenizer
    reverse: Tokenizer | None
    max_length: int
    reverse_max_length: int
    is_one_model: bool  # whether both directions are the reference model's

    def passes(
        self, sources: Sequence[str], targets: Sequence[str], faults: NDArray[np.uint32] | None = None
    ) -> Passes:
        pairs = prepare_pairs(self.forward, sources, targets, self.max_length, faults)
        forward, rows = (pairs.encoded, self.forward.without_source(pairs.encoded)), pairs.rows
        if self.reverse is None:
            return Passes(pairs, forward, (), rows)
        if self.is_one_model and isinstance(self.forward, ReferenceTokenizer):
            encoded = self.forward.swap_sides(pairs.encoded)
        else:
            encoded = self.reverse.encode([targets[row] for row in rows], [sources[row] for row in rows])
            fit = _within_limit(encoded, self.reverse_max_length)
            rows, encoded = rows[fit], encoded.select(fit)
        return Passes(pairs, forward, (encoded, self.reverse.without_source(encoded)), rows)

    def measured(self, passes: Passes, losses: Sequence[Losses]) -> ModelLosses:
        """The signals, given the losses of the forward passes and then of the reverse ones."""
        scores = passes.pairs.scores(losses[0])
        target = SideLosses(self.forward, scores.rows, losses[0], losses[1], scores.encoded)
        signals = target.signals(len(scores.status))
        if self.reverse is None:
            return ModelLosses(scores, signals, None, target)

        source = SideLosses(self.reverse, passes.reverse_rows, losses[2], losses[3], passes.reverse[0])
        signals |= {f"reverse_{name}": values for name, values in source.signals(len(scores.status)).items()}
        signals["dual_cross_entropy"] = dual_cross_entropy(signals["loss"], signals["reverse_loss"])
        return ModelLosses(scores, signals, source, target)


def dual_cross_entropy(forward: np.ndarray, reverse: np.ndarray) -> np.ndarray:
    """The mean of the two directions' losses, plus their difference."""
    return np.abs(forward - reverse) + (forward + reverse) / 2


def _within_limit(encoded: Encoded, max_length: int) -> NDArray[np.int64]:
    """The rows in which neither side is empty or too long."""
    has_text = np.minimum(encoded.source_tokens, encoded.target_tokens) > 1
    return np.flatnonzero(has_text & ~encoded.longer_than(max_length))


def list_column(lists: Ragged, rows: NDArray[np.int64], size: int) -> pa.Array:
    """A column of `size` rows, with these lists in the ascending `rows` and null elsewhere."""
    lengths, is_null = np.zeros(size, np.int64), np.ones(size, bool)
    lengths[rows], is_null[rows] = lists.lengths, False
    return pa.ListArray.from_arrays(starts_of(lengths).astype(np.int32), lists.values, mask=pa.array(is_null))


def _token_columns(
    side: SideLosses | None, texts: Sequence[str], wanted: NDArray[np.bool_]
) -> list[pa.Array]:
    if not side or not wanted[side.rows].any():
        return [pa.nulls(len(texts), pa.list_(kind)) for kind in (pa.int32(), pa.float32())]
    chosen = np.flatnonzero(wanted[side.rows])
    rows, losses = (
        side.rows[chosen],
        Ragged(side.conditional.token_losses, side.conditional.starts).select(chosen),
    )
    ends = side.tokenizer.token_ends([texts[row] for row in rows.tolist()])
    # A prompt's last token can take in the target's first, or the reverse, so the two are aligned at the end.
    ends = ends.framed(head=[0] * int((losses.lengths - ends.lengths).max()))
    return [
        list_column(each, rows, len(texts)) for each in (ends.trimmed(ends.lengths - losses.lengths), losses)
    ]
