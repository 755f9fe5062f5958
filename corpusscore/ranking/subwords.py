"""Subwords for the second lexicon. They see into compounds, affixes and scripts without spaces."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from corpusscore.model.encoded import Sequences
from corpusscore.model.vocabulary import learn_vocabulary

# A piece should be seen often enough to learn its translation, so the vocabulary grows with the text.
PIECES_PER_ROOT_CHARACTER = 6
FEWEST_PIECES, MOST_PIECES = 1000, 16000


class Pieces(NamedTuple):
    keys: NDArray[np.uint32]
    starts: NDArray[np.int64]


class Subwords:
    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)

    @classmethod
    def fit(cls, sources: Sequence[str], targets: Sequence[str]) -> Self:
        texts = [text for pair in zip(sources, targets, strict=True) for text in pair]
        size = PIECES_PER_ROOT_CHARACTER * sum(map(len, texts)) ** 0.5
        return cls(learn_vocabulary(texts, int(np.clip(size, FEWEST_PIECES, MOST_PIECES))))

    def split(self, texts: Sequence[str]) -> Pieces:
        pieces = Sequences.of(self._processor.encode(list(texts), num_threads=1))
        return Pieces(pieces.ids.astype(np.uint32), pieces.starts)
