"""A checkpoint's tokenizer: text to subword ids, with the family's language tags and control tokens."""

import difflib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from operator import attrgetter
from typing import Any, Protocol

import numpy as np
import sentencepiece
import tokenizers
from tokenizers import pre_tokenizers

from corpusscore.errors import ModelError, UsageError
from corpusscore.io.languages import best_matches, broadened, subtags
from corpusscore.io.prompt import SOURCE
from corpusscore.model.encoded import Encoded
from corpusscore.model.pieces import encode_batch, lengths_of, looked_up
from corpusscore.parallel import available_cores
from corpusscore.text.ragged import Ragged, starts_of

CONTROL_TOKENS = frozenset({"<s>", "</s>", "<pad>", "<unk>"})

TAGS_SHOWN = 12

# M2M100's tags follow its vocabulary in these orders. Its tokenizer files may name the list and nothing more.
M2M100_LANGUAGES = {
    "m2m100": (
        "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha "
        "he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne "
        "nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo "
        "xh yi yo zh zu"
    ),
    "wmt21": "en ha is ja cs ru zh de",
}


class Segmenter(Protocol):
    """Text to the ids of its subword pieces. It neither adds a control token nor reads one in the text."""

    def encode(self, texts: Sequence[str]) -> Ragged: ...

    def ends(self, text: str) -> list[int]:
        """The character offset at which each piece ends."""
        ...

    def spell(self, id_: int) -> str: ...


@dataclass(frozen=True)
class SideTokenizer:
    """The tokenizer of one side. Its ids are `head`, the pieces of the text, and `end`."""

    segmenter: Segmenter
    head: tuple[int, ...]
    end: int
    vocabulary: int  # the rows of the embedding table

    def encode(self, texts: Sequence[str]) -> Ragged:
        encoded = self.segmenter.encode(texts).framed(self.head, [self.end])
        if len(texts) and encoded.values.max() >= self.vocabulary:
            raise ModelError(
                f"The tokenizer gives the id {encoded.values.max():,}, but the model has only "
                f"{self.vocabulary:,} embeddings. Use the tokenizer files that the model was trained with."
            )
        return encoded


@dataclass(frozen=True)
class CheckpointTokenizer:
    """The `Tokenizer` of a pretrained checkpoint."""

    source: SideTokenizer
    target: SideTokenizer
    source_prefix: str  # joined to each source as text, as it was in training

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        before, _, after = self.source_prefix.partition(SOURCE)
        source = self.source.encode([before + text + after for text in sources])
        return Encoded(source, self.target.encode(targets), len(self.target.head), len(self._no_source) - 1)

    def without_source(self, encoded: Encoded) -> Encoded:
        return replace(encoded, source=Ragged.repeated(self._no_source, len(encoded)))

    def token_ends(self, targets: Sequence[str]) -> Ragged:
        return Ragged.of([[*self.target.segmenter.ends(text), len(text)] for text in targets])

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        return [self.target.segmenter.spell(id_) for id_ in ids]

    @cached_property
    def _no_source(self) -> list[int]:
        return list(self.source.encode([self.source_prefix.replace(SOURCE, "").rstrip()]).values)


class SentencePieceSegmenter:
    """A `Segmenter` on a SentencePiece model, whose pieces get their ids from `vocabulary`.

    The `whole` tokens, patterns among them, are never split.
    """

    def __init__(
        self,
        processor: sentencepiece.SentencePieceProcessor,
        vocabulary: Mapping[str, int],
        whole: Sequence[str] = (),
    ) -> None:
        self.processor = processor
        self.unknown = vocabulary["<unk>"]
        self.vocabulary = {piece: id_ for piece, id_ in vocabulary.items() if piece not in CONTROL_TOKENS}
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

    def spell(self, id_: int) -> str:
        return self._spellings.get(id_, "<unk>")

    @cached_property
    def _spellings(self) -> dict[int, str]:
        return {id_: piece for piece, id_ in self.vocabulary.items()}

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
    """A `Segmenter` on the content of a tokenizer.json, which it changes.

    `special` has the special tokens' ids, and `ids` those of the other added tokens too.
    """

    def __init__(self, stored: dict[str, Any], *, split_at_whitespace: bool) -> None:
        special = [token for token in stored["added_tokens"] if token["special"]]
        self.special = {token["content"]: token["id"] for token in special}
        self.ids = {token["content"]: token["id"] for token in stored["added_tokens"]}
        if stored["model"].get("type", "Unigram") == "Unigram":
            # Unigram would find "</s>" in a sentence. No piece that holds a space is ever found.
            for entry in stored["model"]["vocab"]:
                entry[0] = f"{entry[0]} control" if entry[0] in self.special else entry[0]
            for token in special:
                token["content"] += " control"
        else:
            self.ids = {**stored["model"]["vocab"], **self.ids}
        bare = {**stored, "truncation": None, "padding": None, "post_processor": None}
        try:
            self.tokenizer = tokenizers.Tokenizer.from_str(json.dumps(bare))
        except Exception as error:  # tokenizers raises nothing narrower
            raise ValueError(f"tokenizer.json: {error}") from None
        self.tokenizer.encode_special_tokens = True
        if split_at_whitespace:
            steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
            self.tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)

    def encode(self, texts: Sequence[str]) -> Ragged:
        return Ragged.of(list(map(attrgetter("ids"), self.tokenizer.encode_batch_fast(list(texts)))))

    def ends(self, text: str) -> list[int]:
        return [end for _, end in self.tokenizer.encode(text).offsets]

    def spell(self, id_: int) -> str:
        return str(self.tokenizer.id_to_token(id_)).removesuffix(" control")


def pieces_of(processor: sentencepiece.SentencePieceProcessor) -> list[str]:
    return list(processor.id_to_piece(list(range(processor.get_piece_size()))))


def choose_tag(language: str | None, codes: Mapping[str, str], option: str, model: str) -> str:
    """The model's tag for `language`, spelt loosely or not. `codes` maps each code to its tag."""
    if language is None:
        raise UsageError(
            f"The model {model} is multilingual, and needs {option}. "
            f"Its tags include {_suggestions(codes, 'en')}."
        )
    # An exact spelling goes first: opus-mt-en-ROMANCE has both pt_br and pt_BR.
    for code in (language, language.replace("-", "_")):
        if code in codes:
            return codes[code]
    folded = {_fold(code): token for code, token in codes.items()}
    wanted = _fold(language)
    if wanted in folded:
        return folded[wanted]
    # pt-BR is OPUS's pob and zh-TW is zho_Hant, where a model has those beside pt and zh.
    for tag in broadened(language) if len(subtags(language)) > 1 else ():
        same = [code for code in codes if subtags(code) == subtags(tag) and len(subtags(code)) > 1]
        if len(same) == 1:
            return codes[same[0]]
    # pt-BR may stand for pt, and deu for deu_Latn. zho may not stand for one of two scripts.
    extensions = [code for code in folded if code.partition("_")[0] == wanted]
    for code in (wanted.partition("_")[0], *(extensions if len(extensions) == 1 else ())):
        if code in folded:
            return folded[code]
    # de and de-AT may stand for deu_Latn, and deu for de.
    for tag in broadened(language):
        if len(matches := best_matches(tag, enumerate(codes))) == 1:
            return list(codes.values())[matches[0]]
    raise UsageError(
        f"The model {model} has no language tag {language!r}. Set {option} to one of its tags, "
        f"such as {_suggestions(codes, language)}."
    )


def _fold(code: str) -> str:
    return code.strip("<>_").lower().replace("-", "_")


def _suggestions(codes: Mapping[str, str], like: str) -> str:
    """Codes to show in a message: all of a few, or those of many that look most like `like`."""
    if len(codes) <= TAGS_SHOWN:
        return ", ".join(sorted(codes))
    stem = _fold(like).partition("_")[0]

    def unlikeness(code: str) -> tuple[bool, bool, float]:
        likeness = difflib.SequenceMatcher(None, stem, _fold(code).partition("_")[0]).ratio()
        return not code.startswith(stem), not code.startswith(stem[:1]), -likeness

    return ", ".join(sorted(codes, key=unlikeness)[: TAGS_SHOWN // 2])
