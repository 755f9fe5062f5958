"""Pairs as token ids, in flat arrays, and what every tokenizer must offer. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from corpusscore.text.ragged import Ragged

# Tokens on each side, unless the model has a lower limit of its own or the user sets another.
DEFAULT_MAX_LENGTH = 512


@dataclass(frozen=True)
class Encoded:
    """Pairs as one model reads them.

    A source is the whole encoder input: `source_prefix` ids of tag or prompt, the text, the end token.
    A target is the whole decoder sequence: `target_prefix` ids of start token and tags, which are never
    scored, then the text and the end token, which are.
    """

    source: Ragged
    target: Ragged
    target_prefix: int
    source_prefix: int = 0
    positions: int | None = None  # the most ids that the model can read in a row, if it has a limit

    def __len__(self) -> int:
        return self.source.row_count

    @property
    def source_tokens(self) -> np.ndarray:
        """The tokens of each source's text, and its end token. 1 means that the text encoded to nothing."""
        return self.source.lengths - self.source_prefix

    @property
    def target_tokens(self) -> np.ndarray:
        """The scored tokens of each target. 1 means that the text encoded to nothing."""
        return self.target.lengths - self.target_prefix

    @property
    def result_lengths(self) -> np.ndarray:
        """How many numbers the engine gives for each pair."""
        return self.target_tokens

    @property
    def stack_lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """The work that each pair gives the encoder and the decoder, in tokens."""
        return self.source.lengths, self.target.lengths

    def longer_than(self, max_length: int) -> np.ndarray:
        """bool [pairs]: whether a side has more tokens than this, or the model has too few positions."""
        too_long = np.maximum(self.source_tokens, self.target_tokens) > max_length
        return too_long if self.positions is None else too_long | (self._positions_used > self.positions)

    def select(self, indices: np.ndarray | Sequence[int]) -> Self:
        return replace(self, source=self.source.select(indices), target=self.target.select(indices))

    @property
    def _positions_used(self) -> np.ndarray:
        return np.maximum(self.source.lengths, self.target.lengths - 1)


@dataclass(frozen=True, kw_only=True)
class Prompted(Encoded):
    """Pairs as a decoder-only model reads them. A source is the whole prompt, and its target follows it."""

    sentence_tokens: np.ndarray  # of each source by itself, and 1 more, as if it had an end token
    merged: np.ndarray  # how many last ids each prompt lost, to tokens that reach into its target
    shared: int  # so many ids begin every prompt, and the model may read them once for all

    @property
    def source_tokens(self) -> np.ndarray:
        return self.sentence_tokens

    @property
    def shared_ids(self) -> tuple[int, ...]:
        return tuple(self.source.values[: self.shared].tolist())

    @property
    def stack_lengths(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(self), np.int64), self._positions_used - self.shared

    def select(self, indices: np.ndarray | Sequence[int]) -> Self:
        rows = np.asarray(indices, np.int64)
        picked = super().select(rows)
        return replace(picked, sentence_tokens=self.sentence_tokens[rows], merged=self.merged[rows])

    def joined(self) -> Ragged:
        """Each prompt with its target after it."""
        rows = np.arange(2 * len(self)).reshape(2, -1).T.ravel()
        both = Ragged.concatenate([self.source, self.target]).select(rows)
        return Ragged(both.values, both.starts[::2])

    @property
    def _positions_used(self) -> np.ndarray:
        return self.source.lengths + self.target.lengths - 1


class Tokenizer(Protocol):
    """Text to ids, for one direction. It never cuts a sentence, and reads `</s>` in a sentence as text."""

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded: ...

    def without_source(self, encoded: Encoded) -> Encoded:
        """The same targets, after a source that says nothing. The source contrast is measured against it."""
        ...

    def token_ends(self, targets: Sequence[str]) -> Ragged:
        """The character offset at which each scored token ends. The end token's is the text's length."""
        ...

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        """The vocabulary's own spelling of each target id."""
        ...
