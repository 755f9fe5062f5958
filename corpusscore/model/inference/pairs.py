"""Text in, a status and a loss for every pair out. No torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from corpusscore.model.encoded import Encoded, Tokenizer
from corpusscore.model.inference.losses import Losses
from corpusscore.reasons import REASON_OF_FAULT, SCORED, UNSCORABLE


@dataclass(frozen=True)
class PairScores:
    """The outcome of scoring some pairs.

    The first six fields have an entry for every pair. The last three cover the pairs that reached the model.
    """

    status: np.ndarray  # objects, each a str
    loss: np.ndarray  # float64, NaN unless scored
    loss_sum: np.ndarray
    source_tokens: np.ndarray  # int32, 0 for a pair that a guard kept from the tokenizer
    target_tokens: np.ndarray
    nonfinite: np.ndarray  # bool

    rows: np.ndarray  # int64, ascending: which pairs those are
    encoded: Encoded
    losses: Losses

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.loss)

    @property
    def overflow(self) -> np.ndarray:
        return self.nonfinite & self.scored

    def scored_places(self) -> Iterator[tuple[int, int]]:
        """The row of each scored pair, and its place in `encoded` and `losses`."""
        places = np.flatnonzero(self.scored[self.rows])
        return zip(self.rows[places].tolist(), places.tolist(), strict=True)


@dataclass(frozen=True)
class TokenisedPairs:
    """Pairs that are tokenised and await the model. `encoded` holds the `rows` that are fit for it."""

    status: np.ndarray
    tokens: np.ndarray  # int32 [2, pairs]: of the source, and of the target
    rows: np.ndarray
    encoded: Encoded

    def scores(self, losses: Losses) -> PairScores:
        """The outcome, given the losses of `encoded`."""
        loss_sum, nonfinite = np.full(len(self.status), np.nan), np.zeros(len(self.status), bool)
        loss_sum[self.rows], nonfinite[self.rows] = losses.sums, losses.nonfinite
        status = np.where(nonfinite & np.isnan(loss_sum), "nonfinite", self.status)
        source, target = self.tokens
        loss = loss_sum / np.maximum(target, 1)
        return PairScores(status, loss, loss_sum, source, target, nonfinite, self.rows, self.encoded, losses)


def prepare_pairs(
    tokenizer: Tokenizer,
    sources: Sequence[str],
    targets: Sequence[str],
    max_length: int,
    faults: np.ndarray | None = None,
) -> TokenisedPairs:
    """The pairs as token ids. One that the guards' `faults` make unscorable is not even tokenised."""
    status, usable = np.array([SCORED], object).repeat(len(sources)), np.ones(len(sources), bool)
    if faults is not None:
        for fault, reason in reversed(REASON_OF_FAULT.items()):
            if fault & UNSCORABLE:
                status[faults & fault.value != 0] = reason
        usable = faults & UNSCORABLE.value == 0
    rows = np.flatnonzero(usable)
    encoded = tokenizer.encode(*(list(compress(side, usable.tolist())) for side in (sources, targets)))
    tokens = np.zeros((2, len(sources)), np.int32)
    tokens[:, rows] = encoded.source_tokens, encoded.target_tokens

    # Visible text can still encode to nothing but the end token.
    empty, too_long = tokens[:, rows].min(0) <= 1, encoded.longer_than(max_length)
    status[rows[empty]], status[rows[too_long]] = "empty", "too_long"
    fit = np.flatnonzero(~(empty | too_long))
    return TokenisedPairs(status, tokens, rows[fit], encoded.select(fit))
