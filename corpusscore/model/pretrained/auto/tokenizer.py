"""A tokenizer of transformers, which here reads a control token in a sentence as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, repeat
from operator import attrgetter
from threading import Lock
from typing import Any

import numpy as np

from corpusscore.io.prompt import SOURCE
from corpusscore.model.encoded import Encoded
from corpusscore.model.pieces import encodable
from corpusscore.model.pretrained.request import M2M100_TAG, ModelRequest, tags_among
from corpusscore.model.pretrained.tokenizer import within_embeddings
from corpusscore.text.ragged import Ragged

# mBART's en_XX and NLLB's eng_Latn. SeamlessM4T spells its tags as M2M100 does.
_MBART_TAG = re.compile(r"([a-z]{2,3}_[A-Z]\w+)")
# Where pieces are spelt in bytes, as by GPT-2 and ByT5: white space, and bytes that continue a character.
_UNSEEN_BYTE = re.compile("[\x00-\x20\x80-\xbf\u0100-\u0143]")


def joined(*parts: str | Sequence[str]) -> list[str]:
    """Each row's text. A part is a string that all rows have, or a column, of which there must be one."""
    columns = (repeat(part) if isinstance(part, str) else part for part in parts)
    return list(map("".join, zip(*columns, strict=False)))


class Vocabulary:
    """A tokenizer of transformers, which adds no token of its own. Threads can share it."""

    def __init__(self, tokenizer: Any, embeddings: int) -> None:
        self.tokenizer, self.embeddings = tokenizer, embeddings
        self.special = {
            **{token.content: id_ for id_, token in tokenizer.added_tokens_decoder.items() if token.special},
            **dict(zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True)),
        }
        names = [token for token in sorted(self.special, key=len, reverse=True) if len(token) > 1]
        self.controls = re.compile("|".join(map(re.escape, names)) or "(?!)")
        self._control_ids = np.array([self.special[name] for name in names], np.int32)
        self._lock = Lock()  # each call changes the tokenizer's settings

    def ids(
        self, sentences: Sequence[str], before: str = "", after: str = "", *, is_target: bool = False
    ) -> Ragged:
        """The ids of each sentence between these two texts, in which alone a control token is one."""
        # No piece reaches over a control token, so what comes before the last one is tokenised once.
        last = self.last_control(before)
        lead, before = before[: last.start() if last else 0], before[last.start() if last else 0 :]
        opening = self.template_ids(lead + last[0])[:-1] if last and lead else []
        rows = self._encode(joined(before, sentences, after), is_target)
        ids = Ragged.of(rows)
        controls = np.bincount(
            np.searchsorted(ids.starts[1:], np.flatnonzero(np.isin(ids.values, self._control_ids)), "right")
        )
        suspects = np.flatnonzero(controls > len(self.controls.findall(f"{before} {after}"))).tolist()
        if odd := [row for row in suspects if self.controls.search(sentences[row])]:
            start = len(last[0]) if last else 0
            end = found.start() if (found := self.controls.search(after)) else len(after)
            head, tail = self.template_ids(before[:start]), self.template_ids(after[end:])
            for row in odd:
                rows[row] = [*head, *self._as_text(before[start:] + sentences[row] + after[:end], is_target)]
                rows[row] += tail
            ids = Ragged.of(rows)
        return within_embeddings(ids.framed(opening) if opening else ids, self.embeddings)

    def template_ids(self, text: str) -> list[int]:
        """The text's ids. A control token in it is one."""
        return self._encode([text])[0]

    def last_control(self, text: str) -> re.Match[str] | None:
        return next(reversed(list(self.controls.finditer(text))), None)

    def frame(self, *, is_target: bool = False) -> tuple[list[int], list[int]]:
        """The ids that the tokenizer itself would put before a text, and after it."""
        (bare,) = self._encode(["a"], is_target)
        whole = self.tokenizer(**{"text_target" if is_target else "text": "a"})["input_ids"]
        for start in range(len(whole)):
            if bare and whole[start : start + len(bare)] == bare:
                return whole[:start], whole[start + len(bare) :]
        raise ValueError("its tokenizer turns text into no tokens")

    def pieces(self, ids: Sequence[int]) -> list[str]:
        with self._lock:
            return [piece or "<unk>" for piece in self.tokenizer.convert_ids_to_tokens(list(ids))]

    def visible(self, ids: Sequence[int]) -> list[str]:
        """Each piece with a letter for each character that it begins, or as SentencePiece would spell it."""
        return [_UNSEEN_BYTE.sub("", piece) if self._in_bytes else piece for piece in self.pieces(ids)]

    def ends(self, texts: Sequence[str], ids: Ragged, before: str = "", after: str = "") -> Ragged:
        """The offset in each text at which each of its `ids` ends, which are the last of it between these."""
        rows = []
        for row, found in enumerate(self._with_offsets(joined(before, texts, after))):
            text, own = texts[row], ids.row(row)[:-1].tolist()
            if own and found and found.ids[-len(own) :] == own:
                ends = np.array(found.offsets[-len(own) :])[:, 1] - len(before)
            else:  # the pieces are laid along the visible characters
                sizes = np.cumsum([len(piece.strip("▁")) for piece in self.visible(own)], dtype=float)
                ends = np.array([0, *(at for at, letter in enumerate(text, 1) if not letter.isspace())])
                ends = ends[(sizes * (len(ends) - 1) / sizes.max(initial=1)).round().astype(int)]
            rows.append([*ends.clip(0, len(text)).tolist(), len(text)])
        return Ragged.of(rows)

    @cached_property
    def _in_bytes(self) -> bool:
        return "Ã" in "".join(self.pieces(self.template_ids("ü")))

    def _as_text(self, text: str, is_target: bool) -> list[int]:
        """The ids of a text whose control tokens are to be spelt out."""
        (ids,) = self._encode([text], is_target, spell=True)
        if np.isin(ids, self._control_ids[self._control_ids != self.tokenizer.unk_token_id]).any():
            # A Unigram model has them among its pieces, and misses only one that is cut in two.
            cuts = [0, *(found.start() + 1 for found in self.controls.finditer(text)), len(text)]
            parts = self._encode([text[start:end] for start, end in pairwise(cuts)], is_target, spell=True)
            return [id_ for part in parts for id_ in part]
        return ids

    def _encode(self, texts: list[str], is_target: bool = False, *, spell: bool = False) -> list[list[int]]:
        if self.tokenizer.is_fast:
            return list(map(attrgetter("ids"), self._in_rust("encode_batch_fast", texts, spell)))
        if not texts:
            return []
        side = {"text_target" if is_target else "text": list(map(encodable, texts))}
        with self._lock:
            found = self.tokenizer(
                **side, add_special_tokens=False, split_special_tokens=spell, verbose=False
            )
        return found["input_ids"]

    def _with_offsets(self, texts: list[str]) -> list[Any]:
        return self._in_rust("encode_batch", texts, False) if self.tokenizer.is_fast else [None] * len(texts)

    def _in_rust(self, method: str, texts: list[str], spell: bool) -> list[Any]:
        """One batch call of the tokenizers library. That of transformers runs Python for each text."""
        backend = self.tokenizer.backend_tokenizer
        with self._lock:
            backend.no_padding()
            backend.no_truncation()
            backend.encode_special_tokens = spell
            try:
                return getattr(backend, method)(texts, add_special_tokens=False)
            except (TypeError, UnicodeError):  # a lone surrogate
                return getattr(backend, method)(list(map(encodable, texts)), add_special_tokens=False)


@dataclass(frozen=True)
class AutoTokenizer:
    """What the `Tokenizer` of a decoder-only model shares with that of an encoder-decoder."""

    vocabulary: Vocabulary
    end: int  # the last id of each target
    positions: int | None  # the most ids that the model can read in a row

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        names = {self.vocabulary.tokenizer.unk_token_id: "<unk>", self.end: "</s>"}
        return [names.get(id_, piece) for id_, piece in zip(ids, self.vocabulary.pieces(ids), strict=True)]


@dataclass(frozen=True)
class Seq2SeqTokenizer(AutoTokenizer):
    """The `Tokenizer` of an encoder-decoder."""

    head: tuple[int, ...]  # the ids before each target's text
    source_frame: tuple[list[int], list[int]]
    source_prefix: str

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        source = self._sources(self.source_prefix, sources)
        source_prefix = self._sources(self.source_prefix.rstrip(), [""]).lengths[0] - 1
        target = self._targets(targets).framed(self.head)
        return Encoded(source, target, len(self.head), int(source_prefix), self.positions)

    def without_source(self, encoded: Encoded) -> Encoded:
        blank = self._sources(self.source_prefix.rstrip(), [""]).values.tolist()
        return replace(encoded, source=Ragged.repeated(blank, len(encoded)))

    def token_ends(self, targets: Sequence[str]) -> Ragged:
        return self.vocabulary.ends(targets, self._targets(targets))

    def _sources(self, prefix: str, sources: Sequence[str]) -> Ragged:
        before, _, after = prefix.partition(SOURCE)
        return self.vocabulary.ids(sources, before, after).framed(*self.source_frame)

    def _targets(self, targets: Sequence[str]) -> Ragged:
        return self.vocabulary.ids(targets, is_target=True).framed(tail=[self.end])


def seq2seq_tokenizer(
    vocabulary: Vocabulary, config: Any, request: ModelRequest, positions: int | None
) -> Seq2SeqTokenizer:
    """The tokenizer, set to these languages, with the tokens that transformers puts around each side."""
    tokenizer = vocabulary.tokenizer
    if hasattr(tokenizer, "set_src_lang_special_tokens"):
        tokens = [*vocabulary.special, *getattr(tokenizer, "lang_code_to_id", ())]
        codes = {code: code for code in tags_among(tokens, _MBART_TAG, M2M100_TAG)}
        tokenizer.src_lang = request.source_tag(codes)
        tokenizer.tgt_lang = request.target_tag(codes)
        if (
            tokenizer.src_lang != tokenizer.tgt_lang
            and vocabulary.frame(is_target=True) == vocabulary.frame()
        ):
            raise ValueError(
                "this release of transformers gives its targets the source's tag. Install a later one"
            )
    head, tail = vocabulary.frame(is_target=True)
    end = tail[0] if tail else tokenizer.eos_token_id
    # The first mBART writes the language last, and starts its decoder on whatever comes last.
    starts = (
        tail[-1] if tail and config.model_type in ("mbart", "plbart") else None,
        getattr(config, "decoder_start_token_id", None),
        getattr(config.get_text_config(decoder=True), "bos_token_id", None),
    )
    start = next((id_ for id_ in starts if id_ is not None), None)
    if start is None or end is None:
        raise ValueError(f"its files name no {'decoder_start_token_id' if start is None else 'end token'}")
    source_head, source_tail = vocabulary.frame()
    if not source_tail:
        raise ValueError("its tokenizer does not end a source, so a blank one would be no input at all")
    prefix = request.source_prefix or ""
    return Seq2SeqTokenizer(vocabulary, end, positions, (start, *head), (source_head, source_tail), prefix)
