"""A dash, bullet, list number or emoji at the edge of one side only."""

import re
from typing import NamedTuple

from corpusscore.guards.numbers import compare_numbers

DASHES = "-‐‑‒–—―"
BULLETS = "•‣⁃◦·・▪■□●○◆►▶➤"
CIRCLED_NUMBERS = "".join(map(chr, range(ord("①"), ord("⑳") + 1)))
EMOJI_RANGES = ((0x2600, 0x27BF), (0x2B50, 0x2B55), (0x1F000, 0x1FAFF))

_EMOJI = re.compile(f"[{''.join(f'{chr(first)}-{chr(last)}' for first, last in EMOJI_RANGES)}]")
_EMOJIS = rf"(?:{_EMOJI.pattern}[\ufe0f\u200d]*+\s*+){{1,30}}"
# Not a minus, an option, a suffix such as -ing, or a wildcard.
_OPENING = re.compile(
    rf"""\s*(?:
        (?P<dash>[{DASHES}]{{1,2}}\s+(?=[^\d\s])|[{DASHES}](?=[^\W\d_a-z]\S|[¿¡]))
        | (?P<joined>[{DASHES}](?=[a-z]{{2,}}[ ,].*[.!?]$))
        | (?P<bullet>[{BULLETS}]\s*|(?:[→*]|>>?)\s+)
        | (?P<number>(?:\(?\d{{1,2}}(?:\)\s*|[、．]|(?:\.\d{{1,2}})*\.\s+)
            | \[\d{{1,2}}\]\s*|[{CIRCLED_NUMBERS}]\s*)(?=[^\W\d_]|[¿¡]))
        | (?P<emoji>{_EMOJIS}))""",
    re.VERBOSE,
)
_CLOSING = re.compile(rf"(?:(?P<emoji>\s?{_EMOJIS})|(?<=[.!?])\s[{DASHES}]|\s[{BULLETS}])\s*$")
# Languages differ in whether they open speech with a dash or a quotation mark, and number or letter a list.
_MARKED_OPENING = re.compile(
    rf"\s*(?:[^\w\s¿¡]|[{CIRCLED_NUMBERS}]|(?:[\d.]{{1,6}}|[a-zа-я]|[IVX]{{1,4}}|[一二三四五六七八九十])[.)、．])"
)
_SENTENCE_ENDS = tuple(".!?。！？।؟")
_SENTENCE = re.compile(rf"[^\W\d_][^{''.join(_SENTENCE_ENDS)}]*")


class Decoration(NamedTuple):
    """What stands before and after a side's text, with the spaces that set it off."""

    opening: str = ""
    closing: str = ""
    is_doubtful: bool = False  # it may stand for a word, as in "2. Liga" or "I love 🍕"

    def __bool__(self) -> bool:
        return bool(self.opening or self.closing)

    def __str__(self) -> str:
        return (self.opening or self.closing).strip()


def lone_decoration(text: str, other: str) -> Decoration:
    """The decoration of a side for which the other side has nothing."""
    opening, closing = _OPENING.match(text), _CLOSING.search(text, max(len(text) - 100, 0))
    if opening and not _opens_alone(opening, text, other):
        opening = None
    if closing and (_EMOJI.search(other) if closing["emoji"] else other.rstrip()[-1:] in DASHES + BULLETS):
        closing = None
    if not (opening or closing):
        return Decoration()
    start, end = opening.end() if opening else 0, closing.start() if closing else len(text)
    if not any(map(str.isalnum, text[start:end])):
        return Decoration()
    is_sentence = text[start:end].endswith(_SENTENCE_ENDS)
    is_doubtful = bool(closing) and not (is_sentence and _sentences(text) == _sentences(other))
    if opening and opening["number"]:
        is_doubtful |= "." in opening["number"] and not is_sentence
    elif opening and opening["bullet"]:
        is_doubtful |= text[start].islower() or text[start].isdigit()
    elif opening and opening["emoji"]:
        is_doubtful = True
    return Decoration(text[:start], text[end:], is_doubtful)


def _sentences(text: str) -> int:
    """How many sentences with a letter a text has, be they finished or not."""
    return len(_SENTENCE.findall(text))


def without_list_number(text: str) -> str:
    opening = _OPENING.match(text)
    return text[opening.end() :] if opening and opening["number"] else text


def _opens_alone(opening: re.Match[str], text: str, other: str) -> bool:
    if opening["emoji"]:
        return not _EMOJI.search(other)
    if _MARKED_OPENING.match(other):
        return False
    if opening["joined"]:
        return text.split()[0].rstrip(",") not in other
    if opening["number"]:
        is_ordinal = "." in opening[0] and text[opening.end()].islower()
        return not (is_ordinal or compare_numbers(opening[0], other).matched)
    return True
