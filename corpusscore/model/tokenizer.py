"""The reference model's tokenizer. A target starts with a tag that names the direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import sentencepiece

from corpusscore.model.encoded import Encoded, Sequences
from corpusscore.model.vocabulary import BACKWARD, BLANK, END, FORWARD, encodable
from corpusscore.parallel import available_cores

# Starting a thread costs about as much as encoding a few sentences.
TEXTS_PER_THREAD = 256


@dataclass(frozen=True)
class ReferenceTokenizer:
    processor: sentencepiece.SentencePieceProcessor
    tag: int = FORWARD

    @classmethod
    def from_bytes(cls, model: bytes) -> Self:
        return cls(sentencepiece.SentencePieceProcessor(model_proto=model))

    def __len__(self) -> int:
        return self.processor.get_piece_size()

    @property
    def reverse(self) -> Self:
        return replace(self, tag=BACKWARD if self.tag == FORWARD else FORWARD)

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        return Encoded(
            self._pieces(sources).framed((), [END]), self._pieces(targets).framed([self.tag], [END]), 1
        )

    def turned(self, encoded: Encoded) -> Encoded:
        """What `reverse.encode(targets, sources)` gives, without encoding the text again."""
        return Encoded(encoded.target.trimmed(head=1), encoded.source.framed([self.reverse.tag]), 1)

    def without_source(self, encoded: Encoded) -> Encoded:
        return replace(encoded, source=Sequences.repeated([BLANK], len(encoded)))

    def token_ends(self, targets: Sequence[str]) -> Sequences:
        ends = []
        for text in targets:
            spans = self.processor.encode(encodable(text), return_type="offset_mapping")["offsets"]
            ends.append([*(end for _, end in spans), len(text)])
        return Sequences.of(ends)

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        return [self.processor.id_to_piece(int(piece)) for piece in ids]

    def _pieces(self, texts: Sequence[str]) -> Sequences:
        threads = min(available_cores(), 1 + len(texts) // TEXTS_PER_THREAD)
        try:
            return Sequences.of(self.processor.encode(list(texts), num_threads=threads))
        except (TypeError, RuntimeError, UnicodeError):
            return Sequences.of(self.processor.encode(list(map(encodable, texts)), num_threads=threads))
