"""Slots that a program fills in, which a translation must keep."""

import re

_PRINTF = r"%(?:\d\$|(?P<name>\(\w+\)))?[-+#0]?\d?(?:\.\d+)?(?:ll|l|z)?(?P<type>[sdiuf@])"
# With a format after the colon, but not a verse such as {3:16}.
_BRACES = r"\{\s?(?P<field>[A-Za-z_][\w.]*|\d{1,2})(?::(?![\d-]+\})[^{}\s]{1,12})?\s?\}"
# Not the percent signs of "5%ige", "5 %zu" and "a%20dog".
_CERTAIN = re.compile(rf"(?<![\w%])(?<!\d ){_PRINTF}(?![A-Za-z0-9])|{_BRACES}", re.ASCII)
_POSSIBLE = re.compile(rf"{_PRINTF}|{_BRACES}", re.ASCII)
# Qt's %1 is also how Turkish writes one percent, so it counts only where both sides have the form.
_NUMBERED = re.compile(r"(?<![\w%])%[1-9](?![\w$]|[.,]\d)", re.ASCII)
# In an ICU message, braces also hold text to translate.
_ICU_CHOICE = re.compile(r",\s*(?:plural|select|selectordinal)\s*,")


def lone_placeholders(source: str, target: str) -> list[str]:
    """The placeholders that only one side has. Their order and their number of uses are free."""
    lone: list[str] = []
    for side, other in ((source, target), (target, source)):
        kept = {slot.groups() for slot in _POSSIBLE.finditer(other)}
        lone += dict.fromkeys(slot[0] for slot in _CERTAIN.finditer(side) if slot.groups() not in kept)
    if lone and _ICU_CHOICE.search(source + target):
        return []
    numbered = set(_NUMBERED.findall(source)), set(_NUMBERED.findall(target))
    if all(numbered):
        lone += sorted(slot for slot in numbered[0] ^ numbered[1] if slot not in source or slot not in target)
    return lone
