"""An encoder-decoder's tokenizer: text to subword ids, between its language tags and control tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

from corpusscore.errors import ModelError
from corpusscore.io.prompt import SOURCE
from corpusscore.model.encoded import Encoded
from corpusscore.model.pieces import encodable
from corpusscore.model.pretrained.segmenters import Segmenter
from corpusscore.text.ragged import Ragged


@dataclass(frozen=True)
class Side:
    """How one side becomes ids: `head`, then the pieces of its text, then `tail`."""

    segmenter: Segmenter
    embeddings: int
    head: Sequence[int] = ()
    tail: Sequence[int] = ()

    def encode(self, *parts: str | Sequence[str]) -> Ragged:
        """The ids of the `texts`, if the model has an embedding for each. Raises ModelError."""
        ids = self.segmenter.encode(self.texts(*parts)).framed(self.head, self.tail)
        if ids.values.max(initial=0) >= self.embeddings:
            raise ModelError(
                f"The tokenizer gives the id {ids.values.max():,}, but the model has only "
                f"{self.embeddings:,} embeddings. Use the tokenizer files that the model was trained with."
            )
        return ids

    def texts(self, *parts: str | Sequence[str]) -> list[str]:
        """Each row's text. A part is wording that all rows have, or a list of sentences, as one must be."""
        columns = (repeat(self.segmenter.wording(part)) if isinstance(part, str) else part for part in parts)
        return list(map(encodable, map("".join, zip(*columns, strict=False))))

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self.segmenter.spellings.get(id_, "<unk>") for id_ in ids]


@dataclass
class CheckpointTokenizer:
    """The `Tokenizer` of two sides. Without a `head`, the target's first token starts the decoder."""

    source: Side
    target: Side
    prefix: str  # joined to each source as text, as it was in training
    positions: int | None = None  # the most ids that the model can read in a row
    blank: int = 0  # the id that stands for no source, if nothing is put around one

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        before, _, after = self.prefix.partition(SOURCE)
        # Every length counts an end token, also for OpenNMT, whose sources have none.
        prefixes = max(len(self.target.head), 1), len(self._frame) - 1
        sides = self.source.encode(before, sources, after), self.target.encode(targets)
        return Encoded(*sides, *prefixes, self.positions)

    def without_source(self, encoded: Encoded) -> Encoded:
        return replace(encoded, source=Ragged.repeated(self._frame or [self.blank], len(encoded)))

    def token_ends(self, targets: Sequence[str]) -> Ragged:
        unscored, ends = 0 if self.target.head else 1, self.target.segmenter.ends
        return Ragged.of([[*ends(text), len(text)][unscored:] for text in self.target.texts(targets)])

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        return self.target.pieces(ids)

    @cached_property
    def _frame(self) -> list[int]:
        """The ids of a source without text."""
        return self.source.encode(self.prefix.replace(SOURCE, "").rstrip(), [""]).values.tolist()
