"""Segmenters: text to the ids of its subword pieces. No torch.

A control token such as `</s>` is a token in a prefix or a prompt, and text in a sentence. So a segmenter
knows it only under a marked spelling, which `wording` gives it and no sentence has.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, filterfalse
from operator import attrgetter
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, pre_tokenizers

from corpusscore.model.pieces import encode_batch, looked_up
from corpusscore.model.pretrained.request import MARIAN_TAG
from corpusscore.parallel import available_cores
from corpusscore.text.ragged import Ragged, lengths_of, starts_of

CONTROL_TOKENS = frozenset({"<s>", "</s>", "<pad>", "<unk>"})
# A noncharacter, which Unicode keeps for a program's own use.
MARK = "\ufdd0"


class Segmenter(ABC):
    """Text to the ids of its subword pieces. It adds no control token."""

    ids: Mapping[str, int]  # of every token, the control tokens and tags among them
    special: Collection[str] = ()  # the control tokens that a prefix or a prompt may hold

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Ragged: ...

    @abstractmethod
    def ends(self, text: str) -> list[int]:
        """The character offset at which each piece ends."""

    def wording(self, text: str) -> str:
        """A prefix or a prompt, spelt so that its control tokens are tokens."""
        return re.sub(any_of(filter(text.__contains__, self.special)), lambda token: _marked(token[0]), text)

    @cached_property
    def spellings(self) -> dict[int, str]:
        return {id_: piece for piece, id_ in self.ids.items()}


class SentencePieceSegmenter(Segmenter):
    """A SentencePiece model, whose pieces get their numbers from `ids`.

    The `words` are never split, and nor is a Marian tag with which a source begins, if `ids` has such tags.
    """

    def __init__(
        self,
        processor: SentencePieceProcessor,
        ids: Mapping[str, int],
        words: Iterable[str] = (),
        special: Collection[str] = (),
        is_source: bool = False,
    ) -> None:
        self.processor, self.ids, self.special, self.pieces = processor, ids, special, pieces_of(processor)
        hidden = CONTROL_TOKENS | set(filterfalse(MARIAN_TAG.match, special)).difference(self.pieces)
        self._findable = {piece: id_ for piece, id_ in ids.items() if piece not in hidden}
        self._findable |= {_marked(token): ids[token] for token in special}
        self._table = self._looked_up([self.pieces]).values
        tag = r"^>>\w[\w@-]*<<|" if is_source and any(map(MARIAN_TAG.fullmatch, ids)) else ""
        self._whole = re.compile(f"({tag}{any_of([*words, *map(_marked, special)])})")

    def encode(self, texts: Sequence[str]) -> Ragged:
        if not any(map(self._whole.search, texts)):
            return self._without_whole(texts)
        split = list(map(self._whole.split, texts))
        parts, starts = list(chain.from_iterable(split)), starts_of(lengths_of(split))
        is_whole = Ragged(np.empty(len(parts)), starts).positions % 2 == 1
        tokens = self._looked_up(list(zip(compress(parts, is_whole.tolist()))))
        between = self._without_whole(list(compress(parts, (~is_whole).tolist())))
        ids = Ragged.concatenate([between, tokens]).select(np.argsort(np.argsort(is_whole, kind="stable")))
        return Ragged(ids.values, ids.starts[starts])

    def ends(self, text: str) -> list[int]:
        ends, start = [], 0
        for number, part in enumerate(self._whole.split(text)):
            if number % 2:
                ends.append(start + len(part))
            else:
                spans = self.processor.encode(part, return_type="offset_mapping")["offsets"]
                ends += [start + end for _, end in spans]
            start += len(part)
        return ends

    def _without_whole(self, texts: Sequence[str]) -> Ragged:
        own = encode_batch(self.processor, texts, available_cores())
        values = self._table[own.values]
        # What is unknown to this SentencePiece model may still be in a vocabulary shared with the other side.
        again = (
            np.diff(np.searchsorted(np.flatnonzero(own.values == self.processor.unk_id()), own.starts)) > 0
        )
        some = list(compress(texts, again.tolist()))
        pieces = self.processor.encode(some, return_type=str, num_threads=available_cores())
        values[np.repeat(again, own.lengths)] = self._looked_up(pieces).values
        return Ragged(values, own.starts)

    def _looked_up(self, rows: Sequence[Sequence[str]]) -> Ragged:
        return looked_up(rows, self._findable, self.ids["<unk>"])


class JsonSegmenter(Segmenter):
    """The content of a tokenizer.json, which it changes. Any `ids` give its pieces other numbers."""

    def __init__(
        self, stored: dict[str, Any], ids: Mapping[str, int] | None = None, is_t5: bool = False
    ) -> None:
        self.special = [token["content"] for token in stored["added_tokens"] if token["special"]]
        self._tokenizer = marked_tokenizer(stored)
        if is_t5:  # as T5Tokenizer splits, whatever the file says
            steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
            self._tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        self.pieces = {piece.replace(MARK, ""): id_ for piece, id_ in self._tokenizer.get_vocab().items()}
        self.ids = ids or self.pieces
        self._table = np.arange(max(self.pieces.values(), default=0) + 1, dtype=np.int32)
        if ids:
            self._table[list(self.pieces.values())] = looked_up([list(self.pieces)], ids, ids["<unk>"]).values

    def encode(self, texts: Sequence[str]) -> Ragged:
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        own = Ragged.of(list(map(attrgetter("ids"), encodings)))
        return Ragged(self._table[own.values], own.starts)

    def ends(self, text: str) -> list[int]:
        return [end for _, end in self._tokenizer.encode(text, add_special_tokens=False).offsets]


def marked_tokenizer(stored: dict[str, Any]) -> Tokenizer:
    """A tokenizer.json, in which the special tokens are renamed. It neither pads nor cuts. Raises ValueError.

    The library's `encode_special_tokens` is lost in pickling, and a Unigram model finds them in spite of it.
    """
    names = {
        token["content"]: _marked(token["content"]) for token in stored["added_tokens"] if token["special"]
    }
    for token in stored["added_tokens"]:
        token["content"] = names.get(token["content"], token["content"])
    model = stored["model"]
    if isinstance(model["vocab"], list):
        model["vocab"] = [(names.get(piece, piece), score) for piece, score in model["vocab"]]
    else:
        model["vocab"] = {names.get(piece, piece): id_ for piece, id_ in model["vocab"].items()}
        model["unk_token"] = names.get(model.get("unk_token"), model.get("unk_token"))
    if "merges" in model:
        gone = {name for name in names if names[name] != name}
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        model["merges"] = [pair for pair in pairs if gone.isdisjoint((*pair, "".join(pair)))]
    try:
        return Tokenizer.from_str(json.dumps(stored | {"truncation": None, "padding": None}))
    except Exception as error:  # tokenizers raises nothing narrower
        raise ValueError(f"tokenizer.json: {error}") from None


def any_of(tokens: Iterable[str]) -> str:
    """A pattern for these tokens, the longest first."""
    return "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"


def pieces_of(processor: SentencePieceProcessor) -> list[str]:
    return list(processor.id_to_piece(list(range(processor.get_piece_size()))))


def _marked(token: str) -> str:
    """A token of one character, such as a line break that also ends a text, is a token everywhere."""
    return token[0] + MARK + token[1:] if len(token) > 1 else token
