"""Findings on a side whose encoding is broken throughout."""

from collections.abc import Sequence

from corpusscore.findings import Finding
from corpusscore.guards.bad_characters import find_detached_marks, find_mojibake
from corpusscore.guards.code_pages import Alphabet

# A side is broken throughout if this share of its lines beyond ASCII is, and there are at least so many.
THROUGHOUT = 0.5
MIN_BROKEN_LINES = 3


def garbled_finding(side: str, texts: Sequence[str], language: str | None) -> Finding | None:
    """A finding if a sample of this side shows that one step has damaged all of it."""
    telling = [text for text in texts if not text.isascii()]
    for find, damage, remedy in (
        (find_mojibake, "mojibake", "`corpusscore check --fix` mends what can be reversed."),
        (find_detached_marks, "marks without their letters", "Get the text from before it was tokenised."),
    ):
        broken = sum(bool(find(text)) for text in telling)
        if broken >= max(MIN_BROKEN_LINES, THROUGHOUT * len(telling)):
            share = broken / len(texts)
            message = f"The {side} side is broken throughout: {share:.0%} of a sample has {damage}. {remedy}"
            return Finding("garbled", message, {"side": side, "share": round(share, 3)})
    if page := Alphabet.learn(telling).misread_throughout(language, len(texts)):
        message = (
            f"The {side} side is declared as {language}, but its letters are those of {page} read as cp1252. "
            f"Read the original with --encoding {page}, or convert this text back: "
            f"iconv -f utf-8 -t cp1252 | iconv -f {page} -t utf-8"
        )
        return Finding("garbled", message, {"side": side, "encoding": page})
    return None
