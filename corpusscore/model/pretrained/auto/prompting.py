"""A pair as a decoder-only model reads it: the filled prompt, perhaps as a user's turn, then the target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import repeat
from typing import Any

import numpy as np

from corpusscore.errors import UsageError
from corpusscore.io.prompt import Prompt
from corpusscore.model.encoded import Encoded, Prompted
from corpusscore.model.pretrained.auto.tokenizer import frame_of, segmenter_of, usual_names
from corpusscore.model.pretrained.request import ModelRequest
from corpusscore.model.pretrained.segmenters import MARK
from corpusscore.model.pretrained.tokenizer import Side
from corpusscore.text.ragged import Ragged, lengths_of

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
class PromptTokenizer:
    """The `Tokenizer` of a decoder-only model, which tokenises a pair as one text, as its trainer did.

    The prompt is the side's head, `before`, a source and `after`. It goes on with `gap`, the target,
    `closing` and `end`. What is scored begins at the first id that the prompt by itself lacks, as in TRL.
    """

    side: Side
    positions: int | None  # the most ids that the model can read in a row
    end: int
    before: str
    after: str
    gap: str = ""
    closing: str = ""
    source_trim: Trim = ("", "")
    target_trim: Trim = ("", "")

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Prompted:
        sources, targets = _trimmed(sources, self.source_trim), _trimmed(targets, self.target_trim)
        prompts = self.side.encode(self.before, sources, self.after)
        whole = self.side.encode(self.before, sources, self.after + self.gap, targets, self.closing)
        # Nothing predicts a text's first token, and an empty target has only its end to score.
        given = np.maximum(_common_starts(prompts, whole), np.minimum(prompts.lengths, 1))
        empty = lengths_of(targets) == 0
        given[empty] = prompts.lengths[empty]
        merged = prompts.lengths - given
        prompts = prompts.trimmed(tail=merged)
        return Prompted(
            prompts,
            whole.trimmed(head=np.where(empty, whole.lengths, given)).framed(tail=[self.end]),
            target_prefix=0,
            positions=self.positions,
            sentence_tokens=self.side.encode(sources).lengths - len(self.side.head) + 1,
            merged=merged,
            # The last id before the source may merge with its first word.
            shared=_shared(prompts, [*self.side.head, *_ids(self.side, self.before)[:-1]]),
        )

    def without_source(self, encoded: Encoded) -> Prompted:
        assert isinstance(encoded, Prompted)
        # A prompt of the source alone leaves nothing to predict from. A text then begins after another's end.
        blank = self.side.encode(self.before, [""], self.after).values.tolist() or [self.end]
        merged = np.minimum(encoded.merged, len(blank) - 1)
        prompts = Ragged.repeated(blank, len(encoded)).trimmed(tail=merged)
        return replace(encoded, source=prompts, merged=merged, shared=_shared(prompts, blank))

    def token_ends(self, targets: Sequence[str]) -> Ragged:
        """As after a source of one word. Where the prompt ends in the source, the first token may differ."""
        texts, rows = _trimmed(targets, self.target_trim), []
        lead = self.before, "a", self.after + self.gap
        skipped = len(self.side.texts(*lead, [""])[0])
        counts = self.encode(["a"] * len(texts), texts).target_tokens - 1
        wholes = self.side.texts(*lead, texts, self.closing)
        for target, text, whole, count in zip(targets, texts, wholes, counts.tolist(), strict=True):
            ends = np.array(self.side.segmenter.ends(whole)[-count:] if count else [], np.int64) - skipped
            rows.append([*(ends.clip(0, len(text)) + target.find(text)).tolist(), len(target)])
        return Ragged.of(rows)

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        return self.side.pieces(ids)


def _ids(side: Side, wording: str) -> list[int]:
    return replace(side, head=()).encode(wording, [""]).values.tolist()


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


def prompt_tokenizer(
    tokenizer: Any, embeddings: int, request: ModelRequest, positions: int | None
) -> PromptTokenizer:
    """The tokenizer for the prompt that was given, or for the default one of a model with a chat template."""
    request.refuse("source_prefix", "it is a decoder-only model. Give --prompt in place of --source-prefix")
    prompt = None if request.prompt is None else Prompt(request.prompt)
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
    side = Side(segmenter_of(tokenizer), embeddings)
    if tokenizer.chat_template:
        prompting = _chat_tokenizer(tokenizer, side, positions, before + _SOURCE + after)
    else:
        start, _ = frame_of(tokenizer)
        # A prompt that spells out the first token does not get it twice.
        side = side if _ids(side, before)[: len(start)] == start else replace(side, head=start)
        prompting = PromptTokenizer(side, positions, _end_of_text(tokenizer), before, after)
    side.segmenter.spellings |= usual_names(tokenizer, prompting.end)
    # No piece reaches over a control token, so what comes before the last one is tokenised once for all.
    whole = side.segmenter.wording(prompting.before)
    rest = whole[max(whole.rfind(MARK) - 1, 0) :]
    head = [*side.head, *_ids(side, whole)[: -len(_ids(side, rest))]]
    return replace(prompting, side=replace(side, head=head), before=rest)


def _default_prompt(request: ModelRequest) -> Prompt:
    """A prompt that names those of the languages that are known."""
    origin = " from {source_lang}" if request.source_lang else ""
    goal = " to {target_lang}" if request.target_lang else ""
    return Prompt(f"Translate this text{origin}{goal}.\n{{source}}")


def _chat_tokenizer(tokenizer: Any, side: Side, positions: int | None, question: str) -> PromptTokenizer:
    """The prompt as a user's turn, and the target as the reply."""
    lead, found, _ = _render(tokenizer, question, _TARGET).partition(_TARGET)
    if not found or lead.count(_SOURCE) != 1:
        raise ValueError("its chat template does not write a user's turn and then a reply")
    # A space before the reply is no part of the prompt, since the model has to generate it.
    asking = lead.rstrip(" ") if _render(tokenizer, question) == lead.rstrip(" ") else lead
    padded = {text: _PADDING + text + _PADDING[::-1] for text in (_SOURCE, _TARGET)}
    chat = _render(tokenizer, question.replace(_SOURCE, padded[_SOURCE]), padded[_TARGET])
    trims = ((_removed(lead), _removed(rest[::-1])) for lead, _, rest in map(chat.partition, padded))
    opening, rest = asking.split(_SOURCE)
    closing, end = _end_of_turn(tokenizer, side, question)
    gap = lead.removeprefix(asking)
    return PromptTokenizer(side, positions, end, opening, rest, gap, closing, *trims)


def _removed(lead: str) -> str | None:
    """What a template has removed from the `_PADDING` with which this would end."""
    return "" if lead.endswith(_PADDING) else "\n" if lead.endswith("\t") else None


def _end_of_turn(tokenizer: Any, side: Side, question: str) -> tuple[str, int]:
    """What the template writes after a reply and before the token that ends it, and that token's id.

    A template that closes the last reply with nothing ends the others with the next turn's first token.
    """
    markers = [*filter(str.strip, tokenizer.get_added_vocab()), *side.segmenter.special]
    for turns in ((question, _TARGET), (question, _TARGET, _NEXT)):
        closing = _render(tokenizer, *turns).partition(_TARGET)[2].partition(_NEXT)[0]
        if found := [marker for marker in markers if marker in closing]:
            first = min(found, key=lambda marker: (closing.index(marker), -len(marker)))
            text, end = closing.partition(first)[0], tokenizer.convert_tokens_to_ids(first)
            # Some markers take the white space before them.
            return "" if _ids(side, text + first) == [end] else text, end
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
