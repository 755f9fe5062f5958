"""Damage good pairs on purpose, to measure what the ranking catches."""

import re
from collections.abc import Callable
from random import Random

# Text with fewer spaces than one in this many characters is taken to be in a script without them.
UNSPACED_CHARACTERS = 15
# A shorter text has no clause to speak of.
MIN_CLAUSE_WORDS = 5
# A word that does not begin its text, and so has no capital for that reason.
_NAME = re.compile(r"(?<=\w )[^\W\d]{3,}")

# (the side to damage, the other side, a stranger in the first one's language, chance) -> the two sides
Damage = Callable[[str, str, str, Random], tuple[str, str]]


def pieces(text: str) -> tuple[list[str], str]:
    """A text's words and what joins them. Without spaces, a few characters stand in for a word."""
    words = text.split()
    if len(text) <= UNSPACED_CHARACTERS * len(words):
        return words, " "
    size = 2 if re.search("[\u3040-\u9fff]", text) else 4
    return [text[at : at + size] for at in range(0, len(text), size)], ""


def _truncated(text: str, other: str, stranger: str, chance: Random) -> tuple[str, str]:
    words, joint = pieces(text)
    return joint.join(words[: max(1, round(len(words) * chance.uniform(0.3, 0.6)))]), other


def _shuffled(text: str, other: str, stranger: str, chance: Random) -> tuple[str, str]:
    words, joint = pieces(text)
    return joint.join(chance.sample(words, len(words))), other


def _backwards(text: str, other: str, stranger: str, chance: Random) -> tuple[str, str]:
    """The stranger with its words spelt backwards: a foreign language that needs no foreign text."""

    def reverse(word: re.Match[str]) -> str:
        return word[0][::-1].capitalize() if word[0][0].isupper() else word[0][::-1]

    return re.sub(r"[^\s\d.,;:!?\"'()-]+", reverse, stranger), other


def _clause_of(text: str, words: int, chance: Random) -> list[str]:
    """A run of about so many words from somewhere in the text, without a closing mark."""
    found, _ = pieces(text.rstrip(".!?。"))
    first = chance.randint(0, max(len(found) - words, 0))
    return found[first : first + words]


def _span(words: list[str], chance: Random) -> slice:
    """A quarter to a half of the words, other than the last."""
    size = max(round(len(words) * chance.uniform(0.25, 0.5)), 1)
    first = chance.randint(0, max(len(words) - size - 1, 0))
    return slice(first, first + size)


def _clause_added(text: str, other: str, stranger: str, chance: Random) -> tuple[str, str]:
    words, joint = pieces(text)
    clause = _clause_of(stranger, max(round(len(words) * chance.uniform(0.3, 0.7)), 2), chance)
    commas = [at + 1 for at, word in enumerate(words) if word.endswith(",")]
    at = chance.choice([*commas, chance.randint(0, len(words)), max(len(words) - 1, 0)])
    return joint.join([*words[:at], *clause, *words[at:]]), other


def _clause_dropped(text: str, other: str, stranger: str, chance: Random) -> tuple[str, str]:
    words, joint = pieces(text)
    if len(words) < MIN_CLAUSE_WORDS:
        return text, other
    del words[_span(words, chance)]
    return joint.join(words), other


def _clause_changed(text: str, other: str, stranger: str, chance: Random) -> tuple[str, str]:
    words, joint = pieces(text)
    if len(words) < MIN_CLAUSE_WORDS:
        return text, other
    span = _span(words, chance)
    words[span] = _clause_of(stranger, span.stop - span.start, chance)
    return joint.join(words), other


def _clause_untranslated(text: str, other: str, stranger: str, chance: Random) -> tuple[str, str]:
    """The first half of the text, and then the second half of the other side."""
    (words, joint), (others, other_joint) = pieces(text), pieces(other)
    if len(others) < 2 * MIN_CLAUSE_WORDS:
        return text, other
    return f"{joint.join(words[: len(words) // 2])} {other_joint.join(others[len(others) // 2 :])}", other


def _name_changed(text: str, other: str, stranger: str, chance: Random) -> tuple[str, str]:
    """The text with another name in place of one that both sides have."""
    shared = [name for name in _NAME.findall(text) if name[0].isupper() and name in other]
    others = [name for name in _NAME.findall(stranger) if name[0].isupper() and name not in text + other]
    if not shared or not others:
        return text, other
    return text.replace(chance.choice(shared), chance.choice(others)), other


GROSS_DAMAGES: dict[str, Damage] = {
    "misaligned": lambda text, other, stranger, chance: (stranger, other),
    "wrong_language": _backwards,
    "copied": lambda text, other, stranger, chance: (other, other),
    "swapped": lambda text, other, stranger, chance: (other, text),
    "truncated": _truncated,
    "overlong": lambda text, other, stranger, chance: (f"{text} {stranger}", other),
    "shuffled": _shuffled,
}
# Most of the pair stays a translation, as it does in much real noise.
SUBTLE_DAMAGES: dict[str, Damage] = {
    "clause_added": _clause_added,
    "clause_dropped": _clause_dropped,
    "clause_changed": _clause_changed,
    "name_changed": _name_changed,
}
DAMAGES = GROSS_DAMAGES | SUBTLE_DAMAGES
# The self-test's faults: those that real corpora have, and that a good pair can be given convincingly.
PAIR_PROBES = {
    **{
        kind: DAMAGES[kind]
        for kind in ("misaligned", "truncated", "clause_added", "clause_dropped", "clause_changed")
    },
    "clause_untranslated": _clause_untranslated,
}
# Those for one sentence of a longer record. What is dropped from the source was invented in the target.
SENTENCE_PROBES: dict[str, Damage] = {
    "sentence_dropped": lambda text, other, stranger, chance: ("", other),
    "sentence_changed": DAMAGES["misaligned"],
    "sentence_untranslated": DAMAGES["copied"],
}


def damaged(
    damage: Damage, pair: tuple[str, str], stranger: tuple[str, str], side: int, chance: Random
) -> tuple[str, str]:
    """The pair with its source (`side` 0) or its target (1) damaged."""
    text, other = damage(pair[side], pair[1 - side], stranger[side], chance)
    return (other, text) if side else (text, other)
