"""Texts and pieces to ids in bulk, with no Python for each text or token."""

from collections.abc import Mapping, Sequence, Sized
from itertools import chain, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sentencepiece

from corpusscore.text.ragged import Ragged, starts_of

# So many words are remembered, at about 170 bytes each. The first that come are mostly the commonest.
KNOWN_WORDS = 200_000
# A longer run without a space is a sentence, which will not come again.
MAX_KNOWN_CHARACTERS = 40


def encode_batch(
    processor: sentencepiece.SentencePieceProcessor, texts: Sequence[str], threads: int
) -> Ragged:
    """Each text's ids, as int32, from one call that runs on SentencePiece's own threads."""
    rows = processor.encode(list(texts), return_type="numpy", num_threads=threads)
    return Ragged(np.frombuffer(b"".join(rows), np.int32), starts_of(lengths_of(rows)))


def looked_up(rows: Sequence[Sequence[str]], ids: Mapping[str, int], unknown: int) -> Ragged:
    """The id of each piece, as int32."""
    starts = starts_of(lengths_of(rows))
    return Ragged(np.fromiter(map(ids.get, chain.from_iterable(rows), repeat(unknown)), np.int32), starts)


def lengths_of(rows: Sequence[Sized]) -> np.ndarray:
    return np.fromiter(map(len, rows), np.int64, len(rows))


class WordEncoder:
    """The encoder of a model none of whose pieces reaches over a space: it takes each distinct word once.

    Threads can share it.
    """

    def __init__(self, processor: sentencepiece.SentencePieceProcessor) -> None:
        self._processor = processor
        self._known: dict[str, bytes] = {}

    def __call__(self, texts: Sequence[str]) -> Ragged:
        """Each text's ids, as int32."""
        try:
            column = pa.array(texts, pa.large_string())
        except UnicodeError:
            column = pa.array(map(encodable, texts), pa.large_string())
        sentences = pc.split_pattern(column, " ")
        words = sentences.values.dictionary_encode()
        ids = self._of_words(words.dictionary.to_numpy(False).tolist()).select(words.indices.to_numpy())
        return Ragged(ids.values, ids.starts[sentences.offsets.to_numpy()])

    def _of_words(self, words: list[str]) -> Ragged:
        found = list(map(self._known.get, words))
        missing = [at for at, ids in enumerate(found) if ids is None]
        new = encode_batch(self._processor, [words[at] for at in missing], threads=1)
        encoded, ends = new.values.tobytes(), (new.starts * new.values.itemsize).tolist()
        for number, at in enumerate(missing):
            ids = found[at] = encoded[ends[number] : ends[number + 1]]
            if len(self._known) < KNOWN_WORDS and len(words[at]) <= MAX_KNOWN_CHARACTERS:
                self._known[words[at]] = ids
        known = [ids or b"" for ids in found]
        lengths = lengths_of(known) // new.values.itemsize
        return Ragged(np.frombuffer(b"".join(known), np.int32), starts_of(lengths))


def encodable(text: str) -> str:
    """The text with a question mark for each lone surrogate, on which SentencePiece fails."""
    return text.encode("utf-8", "replace").decode("utf-8")
