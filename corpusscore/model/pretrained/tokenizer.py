"""An encoder-decoder's tokenizer: text to subword ids, between its language tags and control tokens."""

import json
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from operator import attrgetter
from typing import Any, Protocol

import numpy as np
import sentencepiece
import tokenizers
from tokenizers import pre_tokenizers

from corpusscore.errors import ModelError
from corpusscore.io.prompt import SOURCE
from corpusscore.model.encoded import Encoded
from corpusscore.model.pieces import encode_batch, looked_up
from corpusscore.parallel import available_cores
from corpusscore.text.ragged import Ragged, lengths_of, starts_of

CONTROL_TOKENS = frozenset({"<s>", "</s>", "<pad>", "<unk>"})


class Segmenter(Protocol):
    """Text to the ids of its subword pieces. It adds no control token."""

    ids: Mapping[str, int]  # of every token, the control tokens and tags among them

    def encode(self, texts: Sequence[str]) -> Ragged: ...

    def ends(self, text: str) -> list[int]:
        """The character offset at which each piece ends."""
        ...


@dataclass(frozen=True)
class Side:
    """How one side becomes ids: `head`, then the pieces of the text within `prefix`, then `tail`."""

    segmenter: Segmenter
    embeddings: int
    head: tuple[int, ...]
    tail: tuple[int, ...]
    prefix: str = ""  # joined to each sentence as text, as it was in training

    def encode(self, texts: Sequence[str]) -> Ragged:
        before, _, after = self.prefix.partition(SOURCE)
        ids = self.segmenter.encode([before + text + after for text in texts])
        return within_embeddings(ids.framed(self.head, self.tail), self.embeddings)


@dataclass
class CheckpointTokenizer:
    """The `Tokenizer` of two sides. Without a `head`, the target's first token starts the decoder."""

    source: Side
    target: Side
    positions: int | None = None  # the most ids that the model can read in a row
    blank: int = 0  # the id that stands for no source, if nothing is put around one

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        # Every length counts an end token, also for OpenNMT, whose sources have none.
        prefixes = max(len(self.target.head), 1), len(self._frame) - 1
        return Encoded(self.source.encode(sources), self.target.encode(targets), *prefixes, self.positions)

    def without_source(self, encoded: Encoded) -> Encoded:
        return replace(encoded, source=Ragged.repeated(self._frame or [self.blank], len(encoded)))

    def token_ends(self, targets: Sequence[str]) -> Ragged:
        unscored = 0 if self.target.head else 1
        return Ragged.of([[*self.target.segmenter.ends(text), len(text)][unscored:] for text in targets])

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._spellings.get(id_, "<unk>") for id_ in ids]

    @cached_property
    def _spellings(self) -> dict[int, str]:
        return {id_: piece for piece, id_ in self.target.segmenter.ids.items()}

    @cached_property
    def _frame(self) -> list[int]:
        """The ids of a source without text."""
        wording = self.source.prefix.replace(SOURCE, "").rstrip()
        return replace(self.source, prefix="").encode([wording]).values.tolist()


def within_embeddings(ids: Ragged, embeddings: int) -> Ragged:
    """The ids, if the model has an embedding for each. Raises ModelError."""
    if ids.values.max(initial=0) >= embeddings:
        raise ModelError(
            f"The tokenizer gives the id {ids.values.max():,}, but the model has only {embeddings:,} "
            "embeddings. Use the tokenizer files that the model was trained with."
        )
    return ids


class SentencePieceSegmenter:
    """A `Segmenter` on a SentencePiece model, whose pieces get their numbers from `ids`.

    The `whole` tokens, patterns among them, are never split. The `hidden` ones are never found in a sentence.
    """

    def __init__(
        self,
        processor: sentencepiece.SentencePieceProcessor,
        ids: Mapping[str, int],
        whole: Sequence[str] = (),
        hidden: Container[str] = CONTROL_TOKENS,
    ) -> None:
        self.processor, self.ids, self.unknown = processor, ids, ids["<unk>"]
        self.vocabulary = {piece: id_ for piece, id_ in ids.items() if piece not in hidden}
        self.table = looked_up([pieces_of(processor)], self.vocabulary, self.unknown).values
        self.whole = re.compile(f"({'|'.join(whole)})") if whole else None

    def encode(self, texts: Sequence[str]) -> Ragged:
        if not self.whole:
            return self._without_whole(texts)
        split = list(map(self.whole.split, texts))
        parts, starts = list(chain.from_iterable(split)), starts_of(lengths_of(split))
        is_whole = Ragged(np.empty(len(parts)), starts).positions % 2 == 1
        tokens = looked_up(list(zip(compress(parts, is_whole.tolist()))), self.vocabulary, self.unknown)
        between = self._without_whole(list(compress(parts, (~is_whole).tolist())))
        ids = Ragged.concatenate([between, tokens]).select(np.argsort(np.argsort(is_whole, kind="stable")))
        return Ragged(ids.values, ids.starts[starts])

    def ends(self, text: str) -> list[int]:
        ends, start = [], 0
        for number, part in enumerate(self.whole.split(text) if self.whole else [text]):
            if number % 2:
                ends.append(start + len(part))
            else:
                spans = self.processor.encode(part, return_type="offset_mapping")["offsets"]
                ends += [start + end for _, end in spans]
            start += len(part)
        return ends

    def _without_whole(self, texts: Sequence[str]) -> Ragged:
        own = encode_batch(self.processor, texts, available_cores())
        encoded = Ragged(self.table[own.values], own.starts)
        # What is unknown to this SentencePiece model may still be in a vocabulary shared with the other side.
        unknown = np.flatnonzero(own.values == self.processor.unk_id())
        again = np.unique(np.searchsorted(own.starts, unknown, "right") - 1)
        if not len(again):
            return encoded
        some = list(map(texts.__getitem__, again.tolist()))
        pieces = self.processor.encode(some, return_type=str, num_threads=available_cores())
        rows = np.arange(len(texts))
        rows[again] = len(texts) + np.arange(len(again))
        return Ragged.concatenate([encoded, looked_up(pieces, self.vocabulary, self.unknown)]).select(rows)


class JsonSegmenter:
    """A `Segmenter` on the content of a tokenizer.json, which it changes. A special token is read as text."""

    def __init__(self, stored: dict[str, Any], *, split_at_whitespace: bool) -> None:
        special = [token for token in stored["added_tokens"] if token["special"]]
        self.special = {token["content"]: token["id"] for token in special}
        if stored["model"].get("type", "Unigram") == "Unigram":
            # Unigram would find "</s>" in a sentence. No piece that holds a space is ever found.
            for entry in stored["model"]["vocab"]:
                entry[0] = f"{entry[0]} control" if entry[0] in self.special else entry[0]
            for token in special:
                token["content"] += " control"
        bare = {**stored, "truncation": None, "padding": None, "post_processor": None}
        try:
            self.tokenizer = tokenizers.Tokenizer.from_str(json.dumps(bare))
        except Exception as error:  # tokenizers raises nothing narrower
            raise ValueError(f"tokenizer.json: {error}") from None
        self.tokenizer.encode_special_tokens = True
        if split_at_whitespace:
            steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
            self.tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        own = self.tokenizer.get_vocab()
        self.ids: Mapping[str, int] = {piece.removesuffix(" control"): id_ for piece, id_ in own.items()}
        self._table = np.arange(max(own.values(), default=0) + 1, dtype=np.int32)

    def renumber(self, ids: Mapping[str, int]) -> None:
        """Give each piece its number in another vocabulary."""
        self._table[:] = ids["<unk>"]
        self._table[list(self.ids.values())] = looked_up([list(self.ids)], ids, ids["<unk>"]).values
        self.ids = ids

    def encode(self, texts: Sequence[str]) -> Ragged:
        own = Ragged.of(list(map(attrgetter("ids"), self.tokenizer.encode_batch_fast(list(texts)))))
        return Ragged(self._table[own.values], own.starts)

    def ends(self, text: str) -> list[int]:
        return [end for _, end in self.tokenizer.encode(text).offsets]


def pieces_of(processor: sentencepiece.SentencePieceProcessor) -> list[str]:
    return list(processor.id_to_piece(list(range(processor.get_piece_size()))))
