"""A sentence encoder's tokens, its vectors and states, and the matching of two sentences' tokens."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from corpusscore.model.batch import PackedSide
from corpusscore.model.encoded import Encoded
from corpusscore.model.sentence_cache import current_cache
from corpusscore.text.characters import SPACE, characters, pack
from corpusscore.text.hashing import Keys
from corpusscore.text.ragged import Ragged, starts_of

# Tokens are matched in two layers, at these shares of the depth. The first knows more of single words, and
# the second of what the sentence is about.
LAYERS = {"match": 2 / 3, "late_match": 1.0}
# What encoders with several prompts call the one for comparing two sentences, the most fitting first.
SYMMETRIC_PROMPTS = ("BitextMining", "STS", "text-matching")


def matched_depths(layers: int) -> list[int]:
    """After how many of an encoder's layers each of `LAYERS` is taken."""
    return [max(round(share * layers), 1) for share in LAYERS.values()]


def prompt_of(name: str, prompts: Mapping[str, str | None], default: str | None, card: str) -> str:
    """What an encoder wants before each of two sentences that are to be compared."""
    for key in (*SYMMETRIC_PROMPTS, default):
        if prompt := prompts.get(key or ""):
            return prompt
    # E5 and the models tuned from it say so only in their cards.
    return "query: " if '"query: "' in card or re.search(r"\be5-(small|base|large)(-v2)?/?$", name) else ""


def tokenise(tokenizer: Tokenizer | None, texts: Sequence[str]) -> tuple[Ragged, np.ndarray]:
    """The ids of the texts' own tokens, and the visible characters of each."""
    if tokenizer is None:  # then a text is one token
        return Ragged(np.arange(len(texts)), np.arange(len(texts) + 1)), np.ones(len(texts), np.int64)
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
    ids, packed = Ragged.of(list(map(attrgetter("ids"), encodings))), pack(texts)
    offsets = chain.from_iterable(chain.from_iterable(map(attrgetter("offsets"), encodings)))
    ends = np.fromiter(offsets, np.int64, 2 * len(ids.values))[1::2]
    firsts = np.repeat(packed.starts[:-1], ids.lengths)
    ends = np.maximum.accumulate(ends + firsts)
    visible = starts_of(characters().classes[packed.values] & SPACE == 0)
    return ids, visible[ends] - visible[np.maximum(np.concatenate([[0], ends])[:-1], firsts)]


class Sentences(NamedTuple):
    """Encoded sentences, on a device."""

    vectors: Tensor  # float32 [sentences, any], each of length 1
    states: Tensor  # float16 [tokens, LAYERS, width], each of length 1
    starts: np.ndarray  # int64 [sentences + 1]: where each one's tokens begin. It has at least one.

    @classmethod
    def of(cls, vectors: Tensor, states: Tensor, side: PackedSide, starts: np.ndarray) -> Self:
        """From the model's float32 output, and the `side` that says whose each token is."""
        # What all of a sentence's tokens share is mostly its language.
        shared = sentence_means(states.flatten(1), side) * (side.lengths[:, None] > 1)
        states = functional.normalize(states - shared[side.owners].view_as(states), dim=2, eps=1e-6)
        return cls(functional.normalize(vectors), states.half(), starts)

    def records(self) -> list[bytes]:
        """Each sentence's vector and states."""
        states = np.split(self.states.numpy(), self.starts[1:-1])
        return [one.tobytes() + own.tobytes() for one, own in zip(self.vectors.numpy(), states, strict=True)]

    @classmethod
    def from_records(cls, records: Sequence[bytes], starts: np.ndarray, vector_width: int) -> Self:
        split = 4 * vector_width
        vectors = torch.frombuffer(bytearray().join(each[:split] for each in records), dtype=torch.float32)
        states = torch.frombuffer(bytearray().join(each[split:] for each in records), dtype=torch.float16)
        return cls(vectors.view(len(records), -1), states.view(int(starts[-1]), len(LAYERS), -1), starts)


def sentence_means(states: Tensor, side: PackedSide) -> Tensor:
    """[sentences, width]: the mean of each sentence's states."""
    tokens = torch.arange(len(states), device=states.device)
    return functional.embedding_bag(tokens, states, side.starts[:-1], mode="mean")


@dataclass(frozen=True, kw_only=True)
class SentencePairs(Encoded):
    """Pairs for an encoder. A side is a sentence's own tokens: at least one, and no more than it can read."""

    keys: Keys  # [pairs, 2]: of the sides' texts
    target_prefix: int = 0

    @property
    def result_lengths(self) -> np.ndarray:
        """For each of the `LAYERS`: the pair's cosine, and the best match of each token of either side."""
        return len(LAYERS) * (1 + self.source.lengths + self.target.lengths)

    def select(self, indices: np.ndarray | Sequence[int]) -> Self:
        return replace(super().select(indices), keys=self.keys[np.asarray(indices, np.int64)])


def match(pairs: SentencePairs, encode: Callable[[Ragged, Keys], Sentences], width: int, name: str) -> Tensor:
    """float32 [results], pair after pair. `encode` is given each distinct sentence that is not in the cache.

    `width` is that of a sentence's vector, and `name` the encoder's in the cache, or "" to do without it.
    """
    keys, firsts, places = np.unique(pairs.keys.T.ravel(), return_index=True, return_inverse=True)
    ids = Ragged.concatenate([pairs.source, pairs.target]).select(firsts)
    if name and (cache := current_cache()):
        records = cache.records(name, keys, lambda rows: encode(ids.select(rows), keys[rows]).records())
        sentences = Sentences.from_records(records, ids.starts, width)
    else:
        sentences = encode(ids, keys)
    # Here a token's id is its row among the states.
    tokens, device = Ragged(np.arange(len(ids.values)), ids.starts), sentences.states.device
    source, target = (PackedSide.of(tokens.select(rows), device) for rows in np.split(places, 2))
    owners = PackedSide.of(tokens, device).owners
    one, other = (sentences.vectors[owners[side.ids[side.starts[:-1]]]] for side in (source, target))

    # Padding repeats a sentence's last token, so it changes no maximum.
    states = sentences.states if device.type == "cuda" else sentences.states.float()
    cosines = torch.einsum("pslw,ptlw->pstl", *(states[side.pad(side.ids)] for side in (source, target)))
    starts = source.starts + target.starts + torch.arange(len(pairs) + 1, device=device)
    results = one.new_empty(len(pairs) + len(source.ids) + len(target.ids), len(LAYERS))
    results[starts[:-1]] = torch.linalg.vecdot(one, other)[:, None]
    for side, axis, first in ((source, 2, starts[:-1] + 1), (target, 1, starts[1:] - target.lengths)):
        results[first[side.owners] + side.positions] = side.pack(cosines.amax(axis)).float()
    return results.flatten()
