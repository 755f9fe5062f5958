"""Transcripts: texts that hold a prompt and then its reply, as they do once a chat template is applied."""

import re
from collections import Counter

from corpusscore.io.contents import NEARLY_ALL, Cells, parallelism, share_a_language
from corpusscore.io.options import InputOptions
from corpusscore.io.records.templates import GAP, Template, given_templates, masked

_JUDGED_TEXTS, _JUDGED_CHARACTERS, _JUDGED_MARKS = 200, 10_000, 30
# Tags, labels, lines of one word, line breaks, and runs of symbols.
_MARKS = [
    re.compile(pattern)
    for pattern in (
        r"<[^<>\s]{1,40}>(?:\w+(?=\n))?|\[/?\w+\]",
        r"\n[^\n:：]{1,60}[:：]|\n[# ]*\w{2,20}(?=\n)",
        r"[\n\t]",
        r" [^\s:：]{1,20}[:：]| [^\w\s]{2,8}(?=\s)| [=→]",
    )
]
_REPLY_WORD = re.compile(r"assistant|response|/INST|model|gpt|answer|output", re.IGNORECASE)


def find_reply_mark(cells: Cells, options: InputOptions, *, by_word: bool = True) -> Template | None:
    """The wording before the replies, if these are transcripts.

    It is in nearly all of them, and what stands before it and after it are translations. With `by_word`, a
    mark such as "Assistant:" needs no such evidence.
    """
    texts = [cell for cell in cells if cell and len(cell) <= _JUDGED_CHARACTERS][:_JUDGED_TEXTS]
    if given := [each.reply_mark for each in given_templates(options) if each.reply_mark]:
        return next((mark for mark in given if any(map(mark.find, texts))), None)
    counts = Counter(
        mark
        for text in texts
        for mark in dict.fromkeys(
            mark for each in (text, masked(text)) for pattern in _MARKS for mark in pattern.findall(each)
        )
    )
    evidence = {}
    for mark, count in counts.most_common(_JUDGED_MARKS):
        template = Template(GAP + mark)
        halves = [cut(text, template) for text in texts] if count >= NEARLY_ALL * len(texts) else []
        halves = [
            (prompt, reply) for prompt, reply in halves if len(prompt) > len(mark) + 1 and reply.strip()
        ]
        if len(halves) >= NEARLY_ALL * len(texts):
            prompts, replies = zip(*halves, strict=True)
            fit = parallelism(prompts, replies) * len(halves) / len(texts)
            fit *= fit > 1 / 2 and not share_a_language(prompts, replies)
            if fit or (by_word and _REPLY_WORD.search(mark)):
                # The marks within one wording fit equally well, and the last one counts.
                evidence[template] = round(fit, 6), -sum(map(len, replies))
    return max(evidence, key=evidence.__getitem__, default=None)


def cut(text: str, mark: Template) -> tuple[str, str]:
    """The prompt, which ends with the mark, and the reply. A text without the mark has no reply."""
    start = found.start if (found := mark.find(text)) else len(text)
    return text[:start].rstrip(), text[start:].lstrip()
