"""A batch as a model reads it: real tokens end to end for our Transformer, and padded for transformers'."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from corpusscore.model.encoded import Encoded, Prompted
from corpusscore.text.ragged import Ragged


@dataclass(frozen=True)
class PackedSide:
    """The input of the encoder or of the decoder, without padding. Every tensor is int64.

    The device works out the indices, and the host knows their sizes, so a forward pass never waits.
    """

    ids: Tensor  # [tokens]
    positions: Tensor  # [tokens], from 0 in each sentence
    owners: Tensor  # [tokens]: the pair of each token
    starts: Tensor  # [pairs + 1]: where each sentence begins, then the total
    longest: int

    @classmethod
    def of(cls, rows: Ragged, device: torch.device | str) -> Self:
        """The rows on `device`, by one copy, which on a GPU does not block."""
        lengths = rows.lengths
        assert rows.row_count and lengths.min() > 0, "attention over nothing would give a finite loss"
        sent = torch.from_numpy(np.concatenate([rows.starts, rows.values], dtype=np.int32))
        if torch.device(device).type == "cuda":
            sent = sent.pin_memory()
        starts, ids = sent.to(device, non_blocking=True).long().split([len(rows.starts), len(rows.values)])
        return cls(ids, *_places(starts, len(ids)), starts, int(lengths.max()))

    @property
    def pairs(self) -> int:
        return len(self.starts) - 1

    @property
    def needs_padding(self) -> bool:
        return len(self.ids) < self.pairs * self.longest

    @cached_property
    def lengths(self) -> Tensor:
        return self.starts.diff()

    @cached_property
    def slot_tokens(self) -> Tensor:
        """[pairs * longest]: the token in each padded slot.

        A spare slot repeats its own sentence's last token, because a NaN passes through attention even when
        masked, and must not reach another pair.
        """
        slots = self.starts[:-1, None] + torch.arange(self.longest, device=self.ids.device)
        return slots.minimum(self.starts[1:, None] - 1).flatten()

    @cached_property
    def token_slots(self) -> Tensor:
        """[tokens]: the padded slot of each token."""
        return self.positions.add(self.owners, alpha=self.longest)

    def trimmed(self, head: int = 0, tail: int = 0) -> tuple[Self, Tensor]:
        """The side less each sentence's first `head` and last `tail` tokens, and which tokens are left."""
        cut = head + tail
        starts = self.starts.sub(torch.arange(len(self.starts), device=self.ids.device), alpha=cut)
        positions, owners = _places(starts, len(self.ids) - cut * self.pairs)
        left = torch.arange(head, head + len(owners), device=self.ids.device).add_(owners, alpha=cut)
        return type(self)(self.ids.index_select(0, left), positions, owners, starts, self.longest - cut), left

    def pad(self, packed: Tensor) -> Tensor:
        """The packed [tokens, width] as [pairs, longest, width]."""
        slots = packed.index_select(0, self.slot_tokens) if self.needs_padding else packed
        return slots.unflatten(0, (self.pairs, self.longest))

    def pack(self, padded: Tensor) -> Tensor:
        """The padded [pairs, longest, ...] as [tokens, width]."""
        slots = padded.reshape(self.pairs * self.longest, -1)
        return slots.index_select(0, self.token_slots) if self.needs_padding else slots


@dataclass(frozen=True)
class Batch:
    """The tensors of one forward pass."""

    source: PackedSide
    target: PackedSide  # each target less its last id
    labels: Tensor  # int64 [scored]: the scored ids, pair after pair
    scored: Tensor | None  # int64 [scored]: the token of `target` that predicts each label, unless all do

    @classmethod
    def of(cls, encoded: Encoded, device: torch.device | str = "cpu") -> Self:
        whole = PackedSide.of(encoded.target, device)
        target, tokens = whole.trimmed(tail=1)
        scored = None
        if encoded.target_prefix > 1:
            scored = target.trimmed(head=encoded.target_prefix - 1)[1]
            tokens = tokens.index_select(0, scored)
        return cls(
            PackedSide.of(encoded.source, device), target, whole.ids[1:].index_select(0, tokens), scored
        )


@dataclass(frozen=True)
class PaddedBatch:
    """The tensors of one forward pass of a model of transformers. Every tensor is int64.

    Padding repeats a sentence's last token, as in a `PackedSide`, so a broken pad embedding harms no pair.
    """

    inputs: Tensor  # [pairs, longest]: of the decoder
    labels: Tensor  # [scored]: the scored ids, pair after pair
    scored: Tensor  # [scored]: the slot of `inputs`, counted row by row, from which each is predicted
    source: Tensor | None = None  # [pairs, longest]: of the encoder, if there is one
    source_mask: Tensor | None = None  # 1 for a real token

    @classmethod
    def of(cls, encoded: Encoded, device: torch.device | str = "cpu", skip: int = 0) -> Self:
        """The pairs on `device`, less the first `skip` ids of each prompt."""
        decoded = encoded.joined() if isinstance(encoded, Prompted) else encoded.target
        inputs, _ = PackedSide.of(decoded, device).trimmed(head=skip, tail=1)
        labels = PackedSide.of(encoded.target.trimmed(head=encoded.target_prefix), device)
        unscored = inputs.lengths - labels.lengths
        scored = labels.positions + unscored[labels.owners] + labels.owners * inputs.longest
        if isinstance(encoded, Prompted):
            return cls(inputs.pad(inputs.ids), labels.ids, scored)
        source = PackedSide.of(encoded.source, device)
        mask = torch.arange(source.longest, device=device) < source.lengths[:, None]
        return cls(inputs.pad(inputs.ids), labels.ids, scored, source.pad(source.ids), mask.long())

    def scored_of(self, padded: Tensor) -> Tensor:
        """Of [pairs, longest, width], the [scored, width] from which the labels are predicted."""
        return padded.flatten(0, 1).index_select(0, self.scored)


def _places(starts: Tensor, tokens: int) -> tuple[Tensor, Tensor]:
    """Each token's position in its sentence, and its pair."""
    owners = torch.repeat_interleave(starts.diff(), output_size=tokens)
    return torch.arange(tokens, device=starts.device).sub_(starts.index_select(0, owners)), owners
