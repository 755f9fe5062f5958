"""The slots that a program fills in, and whether a translation still fits that program."""

import re
from collections.abc import Hashable
from itertools import count, product

from corpusscore.guards.currencies import names_a_currency
from corpusscore.guards.mismatch import NO_MISMATCH, Mismatch

# A letter after %1, or a word after another digit, follows Qt's %1 and is no type.
_PRINTF = (
    r"%(?!1[A-Za-z])(?:(?P<position>\d\d?)\$|\((?P<key>\w+)\))?[-+#0']?(?:\d{1,2}|\*)?(?:\.(?:\d+|\*))?"
    r"(?:ll|l|z|h)?(?P<type>[sSdiufegxXopc@])(?!(?<=%[1-9].)[a-z]{3})"
)
# {name}, {0:.2f}, Fluent's { $name } and { -term }, but not a verse such as {3:16}.
_BRACES = (
    r"\{\s?(?P<field>[$-]?[A-Za-z_][\w.-]*|\d{1,3})(?:![rs])?(?::(?![\d-]+\})[^{}\s]{1,12}|,\s?\w+)?\s?\}"
)
_UNNAMED_BRACES = r"(?<![A-Za-z])(?P<unnamed>\{(?::[^{}\s]{1,12})?\})"
# %NAME%, $name and $(name). Not A$AP or $US970.
_DOLLARS = r"(?:US|CAN?|AU?|NZ|HK|SG)D?(?:\b|\d)"
_VARIABLE = rf"(?P<variable>%[A-Za-z_]\w\w+%|(?<![A-Z])\$(?!{_DOLLARS})(?:[A-Za-z_]\w*[A-Za-z0-9]|\(\w+\)))"
# {{name}}, <%= name %> and __NAME__.
_TEMPLATE = r"(?P<template>\{\{ ?[\w.-]+ ?\}\}|<%[=-] ?[\w.@-]+ ?%>|\b__[A-Z][A-Z0-9_]*[A-Z0-9]__\b)"
_ARGUMENT = r"\$(?P<argument>[1-9])(?![0-9A-Za-z]|[.,]\d)"
_NUMBERED = r"%L?(?P<number>[1-9n])(?![\d$]|[.,]\d)"
_KINDS = (
    r"%%(?![1-9](?![\d$]))",
    _TEMPLATE,
    _VARIABLE,
    _PRINTF,
    _NUMBERED,
    _ARGUMENT,
    _BRACES,
    _UNNAMED_BRACES,
)
# Looking ahead for a first character spares trying each kind at every letter.
_PLACEHOLDER = re.compile(f"(?=[%{{$<_])(?:{'|'.join(_KINDS)})", re.ASCII)
_SAME_TYPE = {"i": "d", "u": "d", "e": "f", "g": "f", "X": "x"}

# In an ICU message, braces also hold text to translate.
_ICU_CHOICE = re.compile(r"\{\s*(\w+)\s*,\s*(?:plural|select|selectordinal)\s*,")
# Each language writes a date with fields of its own choice.
_DATE_FORMAT = re.compile(r"%(?<![\w%]%)[-_]?[YymHIMBbAa](?![A-Za-z0-9])", re.ASCII)
# In LaTeX, braces hold a command's text.
_LATEX = re.compile(r"\\[a-z]{3,}\*?[\[{]")
# Qt's %1 is also how Turkish writes one percent.
_PERCENT = re.compile(r"\d ?[%٪％]|(?i:p[eo]r ?[cz]ent|pro[cz]ent|pour ?cent|процент)")
# The singular of a message with plurals may say "one" in one language and keep the count in the other.
_ONE = re.compile(r"(?i)\b(?:one|1|a single|an? (?:second|minute|hour|day|week|month|year))\b")

Slot = re.Match[str]


def placeholder_mismatch(source: str, target: str) -> Mismatch:
    """The placeholders that a side has lost, gained, or moved without giving their positions."""
    choices = [{name: f"{{{name}}}" for name in _ICU_CHOICE.findall(text)} for text in (source, target)]
    if any(choices):
        return Mismatch.between(*choices)
    sources, targets = _readings(source, target), _readings(target, source)
    if not sources[0] and not targets[0]:
        return NO_MISMATCH
    mismatches = [Mismatch.between(_keyed(one), _keyed(other)) for one, other in product(sources, targets)]
    if not all(mismatches) or _is_singular(sources[0], targets[0], source, target):
        return NO_MISMATCH
    return mismatches[0]


def without_placeholders(text: str) -> str:
    """The text with a space in place of each placeholder."""
    return _PLACEHOLDER.sub(" ", text)


def _readings(text: str, other: str) -> list[list[Slot]]:
    """A side's placeholders: the certain ones; with those that touch a word; with those after a number too.

    The percent signs of "5%ige", "5 %zu" and "a%20dog" count only where that makes the sides agree.
    """
    is_date = bool(_DATE_FORMAT.search(text) or _DATE_FORMAT.search(other))
    is_latex = bool(_LATEX.search(text) and _LATEX.search(other))
    readings: list[list[Slot]] = [[], [], []]
    end = 0
    for slot in _PLACEHOLDER.finditer(text):
        before, after = text[max(end, slot.start() - 2) : slot.start()], text[slot.end() : slot.end() + 1]
        end = slot.end()
        if slot[0] == "%%" or (is_date and slot["type"]) or (is_latex and slot["field"]):
            continue
        for reading in readings[_doubt(slot, before, after, other) :]:
            reading.append(slot)
    return readings


def _doubt(slot: Slot, before: str, after: str, other: str) -> int:
    """The first of the `_readings` that has this slot."""
    if slot["argument"]:
        return int(_may_be_money(slot, other))
    if not (slot["type"] or slot["number"]) or slot["position"] or slot["key"]:
        return 0
    if before.removesuffix(" ")[-1:].isdigit():
        return 2
    if any(edge.isascii() and edge.isalnum() for edge in (before[-1:], after)):
        return 1
    may_be_percent = (slot["number"] or "").isdigit() and slot[0] not in other
    return int(
        may_be_percent and bool(re.search(rf"(?<!%){slot['number']}", other) or _PERCENT.search(other))
    )


def _may_be_money(slot: Slot, other: str) -> bool:
    """Whether $2 may be two dollars. As in MediaWiki's messages, arguments count up from $1."""
    own = {int(each) for each in re.findall(_ARGUMENT, slot.string)}
    rest = re.sub(_ARGUMENT, "", other)
    return own != set(range(1, len(own) + 1)) or bool(re.search(r"\d", rest)) or names_a_currency(rest)


def _keyed(slots: list[Slot]) -> dict[Hashable, str]:
    """Each slot by the argument that fills it. One without a name or a number takes the next in turn."""
    keyed: dict[Hashable, str] = {}
    printf_turn, braces_turn = count(1), count(0)
    for slot in slots:
        key: Hashable = slot["field"] or (
            ("%", slot["number"]) if slot["number"] else slot[0].replace(" ", "")
        )
        if slot["type"]:
            argument = slot["key"] or int(slot["position"] or next(printf_turn))
            key = argument, _SAME_TYPE.get(slot["type"], slot["type"])
        elif slot["unnamed"]:
            key = str(next(braces_turn))
        keyed.setdefault(key, slot[0])
    return keyed


def _is_singular(sources: list[Slot], targets: list[Slot], source: str, target: str) -> bool:
    """Whether the sides agree but for one count, for which the other side says "one"."""
    for slots, others, other in ((sources, targets, target), (targets, sources, source)):
        if len(slots) == len(others) + 1 and _ONE.search(without_placeholders(other)):
            for counter in filter(_may_count, slots):
                if _keyed([slot for slot in slots if slot is not counter]).keys() == _keyed(others).keys():
                    return True
    return False


def _may_count(slot: Slot) -> bool:
    named = re.search(r"(?i)count|num|\{[n0]\}", slot[0])
    return (
        bool(named) or slot["type"] in ("d", "i", "u") or (slot["number"] or slot["argument"]) in ("1", "n")
    )
