"""A tokenizer of transformers as a `Segmenter`, and what it puts around an encoder-decoder's sentences."""

import json
import re
from collections.abc import Sequence
from itertools import chain, pairwise
from threading import Lock
from typing import Any

import numpy as np

from corpusscore.model.pretrained.request import M2M100_TAG, ModelRequest, tags_among
from corpusscore.model.pretrained.segmenters import MARK, JsonSegmenter, Segmenter, any_of
from corpusscore.model.pretrained.tokenizer import CheckpointTokenizer, Side
from corpusscore.text.ragged import Ragged

# mBART's en_XX and NLLB's eng_Latn. SeamlessM4T spells its tags as M2M100 does.
_MBART_TAG = re.compile(r"([a-z]{2,3}_[A-Z]\w+)")
# A call to a tokenizer changes its settings.
_CALLING = Lock()


class PythonSegmenter(Segmenter):
    """A tokenizer that is written in Python, as ByT5's is. `keyword` is "text" or "text_target"."""

    def __init__(self, tokenizer: Any, keyword: str) -> None:
        self.ids, self.special = tokenizer.get_vocab(), _special_tokens(tokenizer)
        self._tokenizer, self._keyword = tokenizer, keyword
        self._controls = re.compile(any_of(token for token in self.special if len(token) > 1))

    def encode(self, texts: Sequence[str]) -> Ragged:
        return Ragged.of(list(map(self._ids, texts)))

    def ends(self, text: str) -> list[int]:
        """It gives no offsets, so the pieces' bytes are laid along those of the visible characters."""
        sizes = np.cumsum([self._bytes(self.spellings.get(id_, "?")) for id_ in self._ids(text)], dtype=float)
        visible = [(at, letter) for at, letter in enumerate(text, 1) if letter not in f" \t\n{MARK}"]
        ends = np.array([0, *(at for at, letter in visible for _ in letter.encode())])
        return ends[(sizes * (len(ends) - 1) / sizes.max(initial=1)).round().astype(int)].tolist()

    def _bytes(self, piece: str) -> int:
        """A part of a character spells nothing by itself, and is one byte."""
        spelt = self._tokenizer.convert_tokens_to_string([piece])
        return len(spelt.strip(" \t\n").encode()) if spelt else len(piece.strip("▁"))

    def _ids(self, text: str) -> list[int]:
        """The tokenizer misses a control token that is cut in two, and finds one that has lost its mark."""
        cuts = [0, *(found.start() + 1 for found in self._controls.finditer(text)), len(text)]
        parts = [text[start:end].replace(MARK, "") for start, end in pairwise(cuts)]
        with _CALLING:
            found = self._tokenizer(**{self._keyword: parts}, add_special_tokens=False, verbose=False)
        return list(chain.from_iterable(found["input_ids"]))


def segmenter_of(tokenizer: Any, keyword: str = "text") -> Segmenter:
    if not tokenizer.is_fast:
        return PythonSegmenter(tokenizer, keyword)
    stored, special = json.loads(tokenizer.backend_tokenizer.to_str()), _special_tokens(tokenizer)
    for token in stored["added_tokens"]:
        token["special"] = token["content"] in special
    return JsonSegmenter(stored)


def frame_of(tokenizer: Any, keyword: str = "text") -> tuple[list[int], list[int]]:
    """The ids that the tokenizer itself puts before a text, and after it."""
    bare, whole = (
        tokenizer(**{keyword: "a"}, add_special_tokens=adds)["input_ids"] for adds in (False, True)
    )
    for start in range(len(whole)):
        if bare and whole[start : start + len(bare)] == bare:
            return whole[:start], whole[start + len(bare) :]
    raise ValueError("its tokenizer turns text into no tokens")


def usual_names(tokenizer: Any, end: int) -> dict[int, str]:
    """The spellings by which the unknown token and the end token are known under every model."""
    return {tokenizer.unk_token_id: "<unk>", end: "</s>"}


def seq2seq_tokenizer(
    tokenizer: Any, config: Any, request: ModelRequest, positions: int | None
) -> CheckpointTokenizer:
    """The tokenizer, set to these languages, with the tokens that transformers puts around each side."""
    if hasattr(tokenizer, "set_src_lang_special_tokens"):
        tokens = [*_special_tokens(tokenizer), *getattr(tokenizer, "lang_code_to_id", ())]
        codes = {code: code for code in tags_among(tokens, _MBART_TAG, M2M100_TAG)}
        tokenizer.src_lang, tokenizer.tgt_lang = request.source_tag(codes), request.target_tag(codes)
        if tokenizer.src_lang != tokenizer.tgt_lang and frame_of(tokenizer, "text_target") == frame_of(
            tokenizer
        ):
            raise ValueError(
                "this release of transformers gives targets the source's tag. Install a later one"
            )
    (source_head, source_tail), (head, tail) = frame_of(tokenizer), frame_of(tokenizer, "text_target")
    end, decoder = tail[0] if tail else tokenizer.eos_token_id, config.get_text_config(decoder=True)
    # The first mBART writes the language last, and starts its decoder on whatever comes last.
    starts = (
        tail[-1] if tail and config.model_type in ("mbart", "plbart") else None,
        getattr(config, "decoder_start_token_id", None),
        getattr(decoder, "bos_token_id", None),
    )
    start = next((id_ for id_ in starts if id_ is not None), None)
    if start is None or end is None:
        raise ValueError(f"its files name no {'decoder_start_token_id' if start is None else 'end token'}")
    if not source_tail:
        raise ValueError("its tokenizer does not end a source, so a blank one would be no input at all")
    source = segmenter_of(tokenizer)
    target = source if tokenizer.is_fast else segmenter_of(tokenizer, "text_target")
    target.spellings |= usual_names(tokenizer, end)
    return CheckpointTokenizer(
        Side(source, decoder.vocab_size, source_head, source_tail),
        Side(target, decoder.vocab_size, [start, *head], [end]),
        request.source_prefix or "",
        positions,
    )


def _special_tokens(tokenizer: Any) -> list[str]:
    added = (token.content for token in tokenizer.added_tokens_decoder.values() if token.special)
    return [*added, *tokenizer.all_special_tokens]
