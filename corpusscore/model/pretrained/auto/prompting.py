"""A pair as a decoder-only model reads it: the filled prompt, perhaps as a user's turn, then the target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from corpusscore.errors import UsageError
from corpusscore.io.prompt import Prompt
from corpusscore.model.encoded import Encoded, Prompted
from corpusscore.model.pretrained.auto.tokenizer import AutoTokenizer, Vocabulary, joined
from corpusscore.model.pretrained.request import ModelRequest
from corpusscore.text.ragged import Ragged

# Some chat templates tell the model the date. No loss may depend on the day on which it is computed.
TODAY = date(2025, 1, 1)
_NOW = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
# They stand for the turns' texts while the chat template is rendered.
_SOURCE, _TARGET, _NEXT = "\ue000source\ue000", "\ue000target\ue000", "\ue000next\ue000"
# White space, to see how much of it a template removes. None writes so many line breaks of its own.
_PADDING = "\n" * 5 + "\t"

# What `str.lstrip` and `str.rstrip` are to remove from a text. None is all white space.
Trim = tuple[str | None, str | None]


@dataclass(frozen=True)
class PromptTokenizer(AutoTokenizer):
    """The `Tokenizer` of a decoder-only model, which tokenises a pair as one text, as its trainer did.

    The prompt is `start`, then `before`, a source and `after`. It goes on with `gap`, the target, `closing`
    and `end`. What is scored begins at the first id that the prompt by itself lacks, as in TRL.
    """

    start: tuple[int, ...]
    before: str
    after: str
    gap: str = ""
    closing: str = ""
    source_trim: Trim = ("", "")
    target_trim: Trim = ("", "")

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Prompted:
        sources, targets = _trimmed(sources, self.source_trim), _trimmed(targets, self.target_trim)
        prompts = self._prompts(sources)
        scored, merged = self._replies(sources, targets, prompts)
        prompts = prompts.trimmed(tail=merged)
        return Prompted(
            prompts,
            scored,
            target_prefix=0,
            positions=self.positions,
            sentence_tokens=self.vocabulary.ids(sources).lengths + 1,
            merged=merged,
            shared=_shared(prompts, self._opening),
        )

    def without_source(self, encoded: Encoded) -> Prompted:
        assert isinstance(encoded, Prompted)
        # A prompt of the source alone leaves nothing to predict from. A text then begins after another's end.
        blank = self._prompts([""]).values.tolist() or [self.end]
        merged = np.minimum(encoded.merged, len(blank) - 1)
        prompts = Ragged.repeated(blank, len(encoded)).trimmed(tail=merged)
        return replace(encoded, source=prompts, merged=merged, shared=_shared(prompts, blank))

    def token_ends(self, targets: Sequence[str]) -> Ragged:
        """As after a source of one word. Where the prompt ends in the source, the first token may differ."""
        texts = _trimmed(targets, self.target_trim)
        ids = self.encode(["a"] * len(texts), texts).target
        ends = self.vocabulary.ends(texts, ids, f"a{self.after}{self.gap}", self.closing)
        trimmed = np.fromiter(map(str.find, targets, texts), np.int32, len(texts))
        values = ends.values + np.repeat(trimmed, ends.lengths)
        values[ends.starts[1:] - 1] = list(map(len, targets))
        return Ragged(values, ends.starts)

    def _prompts(self, sources: Sequence[str]) -> Ragged:
        return self.vocabulary.ids(sources, self.before, self.after).framed(self.start)

    def _replies(self, sources: list[str], targets: list[str], prompts: Ragged) -> tuple[Ragged, np.ndarray]:
        """The scored ids of each pair, and how many of its prompt's last ids they replace."""
        vocabulary = self.vocabulary
        if control := vocabulary.last_control(self.after):  # over which no piece reaches
            bridge = self.after[control.start() :]
            prompts = Ragged.repeated(vocabulary.template_ids(bridge), len(targets))
            whole = vocabulary.ids(targets, bridge + self.gap, self.closing)
        else:
            texts = joined(sources, self.after + self.gap, targets)
            whole = vocabulary.ids(texts, self.before, self.closing).framed(self.start)
        # Nothing predicts a text's first token, and an empty target has only its end to score.
        given = np.maximum(_common_starts(prompts, whole), np.minimum(prompts.lengths, 1))
        empty = np.fromiter(map(len, targets), int, len(targets)) == 0
        given[empty] = prompts.lengths[empty]
        scored = whole.trimmed(head=np.where(empty, whole.lengths, given))
        return scored.framed(tail=[self.end]), prompts.lengths - given

    @cached_property
    def _opening(self) -> list[int]:
        """The ids before the source, less the last, which may merge with its first word."""
        return [*self.start, *self.vocabulary.template_ids(self.before)[:-1]]


def _trimmed(texts: Sequence[str], trim: Trim) -> list[str]:
    return list(map(str.rstrip, map(str.lstrip, texts, repeat(trim[0])), repeat(trim[1])))


def _common_starts(one: Ragged, other: Ragged) -> np.ndarray:
    """For each row, how many of its first ids are the same in both."""
    lengths = np.minimum(one.lengths, other.lengths)
    one, other = (rows.trimmed(tail=rows.lengths - lengths) for rows in (one, other))
    differences = np.append(np.flatnonzero(one.values != other.values), len(one.values))
    firsts = one.starts[:-1]
    return np.minimum(differences[np.searchsorted(differences, firsts)] - firsts, lengths)


def _shared(prompts: Ragged, opening: list[int]) -> int:
    """How many of these ids begin every prompt. Each keeps its last, from which the target is predicted."""
    common = _common_starts(prompts, Ragged.repeated(opening, prompts.row_count))
    return max(int(np.minimum(common, prompts.lengths - 1).min(initial=len(opening))), 0)


def prompt_tokenizer(vocabulary: Vocabulary, request: ModelRequest, positions: int | None) -> PromptTokenizer:
    """The tokenizer for the prompt that was given, or for the default one of a model with a chat template."""
    request.refuse("source_prefix", "it is a decoder-only model. Give --prompt in place of --source-prefix")
    tokenizer, prompt = vocabulary.tokenizer, None if request.prompt is None else Prompt(request.prompt)
    if request.is_reverse and prompt and "target_lang" not in prompt.languages:
        prompt = None  # it asks for the other direction
    if prompt is None and not tokenizer.chat_template:
        needs = ", with {target_lang} in it" if request.is_reverse else ""
        raise UsageError(
            f"{request.name} is a decoder-only model without a chat template, so it needs the prompt that it "
            f"was trained with{needs}. In bash, for example: "
            "--prompt $'{source_lang}: {source}\\n{target_lang}:\\n'"
        )
    before, after = (prompt or _default_prompt(request)).around(request.source_lang, request.target_lang)
    if tokenizer.chat_template:
        return _chat_tokenizer(vocabulary, before, after, positions)
    start, _ = vocabulary.frame()
    # A prompt that spells out the first token does not get it twice.
    if vocabulary.template_ids(before)[: len(start)] == start:
        start = []
    return PromptTokenizer(vocabulary, _end_of_text(tokenizer), positions, tuple(start), before, after)


def _default_prompt(request: ModelRequest) -> Prompt:
    """A prompt that names those of the languages that are known."""
    origin = " from {source_lang}" if request.source_lang else ""
    goal = " to {target_lang}" if request.target_lang else ""
    return Prompt(f"Translate this text{origin}{goal}.\n{{source}}")


def _chat_tokenizer(
    vocabulary: Vocabulary, before: str, after: str, positions: int | None
) -> PromptTokenizer:
    """The prompt as a user's turn, and the target as the reply."""
    tokenizer, question = vocabulary.tokenizer, before + _SOURCE + after
    lead, found, _ = _render(tokenizer, question, _TARGET).partition(_TARGET)
    if not found or lead.count(_SOURCE) != 1:
        raise ValueError("its chat template does not write a user's turn and then a reply")
    # A space before the reply is no part of the prompt, since the model has to generate it.
    asking = lead.rstrip(" ") if _render(tokenizer, question) == lead.rstrip(" ") else lead
    padded = {text: _PADDING + text + _PADDING[::-1] for text in (_SOURCE, _TARGET)}
    chat = _render(tokenizer, before + padded[_SOURCE] + after, padded[_TARGET])
    trims = ((_removed(lead), _removed(rest[::-1])) for lead, _, rest in map(chat.partition, padded))
    opening, rest = asking.split(_SOURCE)
    closing, end = _end_of_turn(vocabulary, question)
    gap = lead.removeprefix(asking)
    return PromptTokenizer(vocabulary, end, positions, (), opening, rest, gap, closing, *trims)


def _removed(lead: str) -> str | None:
    """What a template has removed from the `_PADDING` with which this would end."""
    return "" if lead.endswith(_PADDING) else "\n" if lead.endswith("\t") else None


def _end_of_turn(vocabulary: Vocabulary, question: str) -> tuple[str, int]:
    """What the template writes after a reply and before the token that ends it, and that token's id.

    A template that closes the last reply with nothing ends the others with the next turn's first token.
    """
    tokenizer = vocabulary.tokenizer
    markers = {text: id_ for text, id_ in tokenizer.get_added_vocab().items() if text.strip()}
    markers |= vocabulary.special
    for turns in ((question, _TARGET), (question, _TARGET, _NEXT)):
        closing = _render(tokenizer, *turns).partition(_TARGET)[2].partition(_NEXT)[0]
        if found := [marker for marker in markers if marker in closing]:
            first = min(found, key=lambda marker: (closing.index(marker), -len(marker)))
            text = closing.partition(first)[0]
            # Some markers take the white space before them.
            is_taken = vocabulary.template_ids(text + first) == [markers[first]]
            return "" if is_taken else text, markers[first]
    return "", _end_of_text(tokenizer)


def _render(tokenizer: Any, *texts: str) -> str:
    """A chat of these turns, the user's first. A lone one is followed by the opening of the reply."""
    from jinja2 import TemplateError

    try:
        return tokenizer.apply_chat_template(
            [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)],
            chat_template=_NOW.sub(lambda call: repr(TODAY.strftime(call[2])), tokenizer.get_chat_template()),
            tokenize=False,
            add_generation_prompt=len(texts) == 1,
        )
    except TemplateError as error:
        raise ValueError(f"its chat template refuses a plain user's turn and reply ({error})") from None


def _end_of_text(tokenizer: Any) -> int:
    if tokenizer.eos_token_id is None:
        raise ValueError("its tokenizer has no end token")
    return tokenizer.eos_token_id
