"""A checkpoint's tokenizer: its pieces, with the family's tags and control tokens around them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from corpusscore.errors import ModelError
from corpusscore.model.encoded import Encoded, Sequences
from corpusscore.model.pretrained.pieces import Pieces


@dataclass(frozen=True)
class Frame:
    """One side's input is `head`, the pieces of its text, and `end`."""

    pieces: Pieces
    head: tuple[int, ...]
    end: int
    vocabulary: int  # the rows of the embedding table

    def encode(self, texts: Sequence[str]) -> Sequences:
        encoded = self.pieces.encode(texts).framed(self.head, [self.end])
        if len(texts) and encoded.ids.max() >= self.vocabulary:
            raise ModelError(
                f"The tokenizer gives the id {encoded.ids.max():,}, but the model has only "
                f"{self.vocabulary:,} embeddings. Use the tokenizer files that the model was trained with."
            )
        return encoded


@dataclass(frozen=True)
class CheckpointTokenizer:
    source: Frame
    target: Frame
    source_prefix: str  # joined to each source as text, as it was in training

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        source = self.source.encode([self.source_prefix + text for text in sources])
        return Encoded(source, self.target.encode(targets), len(self.target.head), len(self._no_source) - 1)

    def without_source(self, encoded: Encoded) -> Encoded:
        return replace(encoded, source=Sequences.repeated(self._no_source, len(encoded)))

    def token_ends(self, targets: Sequence[str]) -> Sequences:
        return Sequences.of([[*self.target.pieces.ends(text), len(text)] for text in targets])

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        return [self.target.pieces.spell(id_) for id_ in ids]

    @cached_property
    def _no_source(self) -> list[int]:
        return list(self.source.encode([self.source_prefix.rstrip()]).ids)
