"""Texts and pieces to ids in bulk, with no Python for each text or token."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat

import numpy as np
import sentencepiece

from corpusscore.compiled import compiled
from corpusscore.text.characters import pack
from corpusscore.text.hashing import Keys, extended, slots_of, tabulate
from corpusscore.text.ragged import Ragged, lengths_of, starts_of

# No more words are remembered once they have so many ids. The first that come are mostly the commonest.
KNOWN_IDS = 1_000_000
# Remembering rebuilds the table, which is worth it only if it grows by this share.
MIN_GROWTH = 0.02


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


class WordEncoder:
    """The encoder of a model none of whose pieces reaches over a space: it takes each distinct word once.

    Threads can share it.
    """

    def __init__(self, processor: sentencepiece.SentencePieceProcessor) -> None:
        self._processor = processor
        self._remember(np.zeros(0, np.uint64), Ragged.of([]))

    def __call__(self, texts: Sequence[str]) -> Ragged:
        """Each text's ids, as int32."""
        keys, spans, starts = _spaced_words(pack(texts))
        known_keys, known, table, rows_by_slot = self._known
        slots = slots_of(table, keys)
        rows, missing = rows_by_slot[slots].astype(np.int64), np.flatnonzero(table[slots] == 0)
        if len(missing):
            new_keys, firsts, places = np.unique(keys[missing], return_index=True, return_inverse=True)
            text = encodable("".join(texts))
            words = [text[first:end] for first, end in zip(*spans[missing[firsts]].T.tolist(), strict=True)]
            rows[missing] = len(known_keys) + places
            has_room = len(known.values) + len(known_keys) < KNOWN_IDS
            known = Ragged.concatenate([known, encode_batch(self._processor, words, threads=1)])
            if has_room and len(words) > MIN_GROWTH * len(known_keys):
                self._remember(np.concatenate([known_keys, new_keys]), known)
        ids = known.select(rows)
        return Ragged(ids.values, ids.starts[starts])

    def _remember(self, keys: Keys, ids: Ragged) -> None:
        self._known = keys, ids, *tabulate(keys, np.arange(len(keys), dtype=np.float32))


@compiled()
def _spaced_words(texts: Ragged) -> tuple[Keys, np.ndarray, np.ndarray]:
    """The hash and the span of what lies between spaces, and where each text's words begin among those."""
    most, starts, count = len(texts.values) // 2 + len(texts.starts), np.zeros_like(texts.starts), 0
    keys, spans = np.empty(most, np.uint64), np.empty((most, 2), np.int64)
    for text in range(len(starts) - 1):
        at, end = texts.starts[text], texts.starts[text + 1]
        while at < end:
            key, first = np.uint64(1), at
            while at < end and texts.values[at] != ord(" "):
                key, at = extended(key, np.uint64(texts.values[at])), at + 1
            keys[count], spans[count, 0], spans[count, 1] = key, first, at
            count, at = count + (at > first), at + 1
        starts[text + 1] = count
    return keys[:count], spans[:count], starts


def encodable(text: str) -> str:
    """The text with a question mark for each lone surrogate, on which SentencePiece fails."""
    return text.encode("utf-8", "replace").decode("utf-8")
