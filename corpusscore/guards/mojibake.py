"""Mojibake that a text shows by itself: UTF-8 that was read in a legacy code page.

Sound text spells valid UTF-8 by chance, as „Gruß“ and «IRMÃ» do. So a decoding is a hypothesis, and stands
if it leaves fewer of the joints that no language writes.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from operator import methodcaller
from typing import NamedTuple

import regex

from corpusscore.guards.normalisation import composed
from corpusscore.text.scripts import script_of_letter

REPLACEMENT = "\ufffd"
# So many characters in a row are never valid UTF-8 by chance.
SURE_RUN = 3
# Text that passed through several tools was misread several times over.
MAX_MISREADINGS = 3

_ALL_LEADS, _LATIN_LEADS = range(0xC2, 0xF5), b"\xc2\xc3\xc4\xc5"
_HIGH_BITS = (0xC, 0xD), (0xE,), (0xF,)  # of a lead that takes one, two or three trails
_CONTROLS = {chr(byte): byte for byte in range(0x80, 0xA0)}
_AFTER_A_WORD = "“”‘«»‹›®©™°²³•†ªº"
_SIGN = rf"[[\p{{S}}\p{{No}}§¶‡‰]--[\x00-\x7f´{_AFTER_A_WORD}]]"
_ODD_JOINT = regex.compile(
    rf"""(?V1) [\p{{Ll}}--[ªº]]\p{{Lu}} | \p{{Lu}}\p{{Lu}}\xad?\p{{Ll}} | \d\p{{L}}
    | \p{{L}}[{_AFTER_A_WORD}]\p{{L}} | \p{{L}}[{_SIGN}„‚¡¿] | {_SIGN}[\p{{L}}{_SIGN}{_AFTER_A_WORD}]
    | [\x80-\x9f\p{{Cn}}\p{{Co}}]""",
    regex.VERBOSE,
)
_REMAINS = re.compile(
    rf"""(?=[^\x00-\x7f])(?:
    {REPLACEMENT} | â[€\x80] | ï»¿ | (?<=[a-z])[ÂÃ] | (?<!\S)Ã(?!\S)  # bytes were lost
    | (?:([À-ÿ])(?!\1)(?=[À-ÿ])){{6}}  # Cyrillic or Greek in its own code page, read as Latin-1
    | (?<!\w)[а-я][А-Я]++(?:[ ,]++[А-Я]++){{3}})  # KOI8-R and Windows-1251 turn each other's case""",
    re.VERBOSE,
)


class _Run(NamedTuple):
    """A stretch that is valid UTF-8 in some page."""

    seen: str
    meant: str
    gain: int  # how many odd joints the decoding removes


class _Page:
    """What the bytes of UTF-8 look like in a code page, after any later `damage` to the text.

    Only a run that starts with one of the `leads` shows that a text was read so. Others are too often sound,
    and are decoded with the rest if the page takes `any_lead`.
    """

    def __init__(
        self, name: str, leads: Sequence[int], damage: Callable[[str], str] = str, *, any_lead: bool = False
    ) -> None:
        # A byte that the page lacks comes through as a control character.
        forms = {
            byte: damage(bytes([byte]).decode(name, "ignore") or chr(byte)) for byte in range(0x80, 0xF5)
        }
        trails = {forms[byte]: byte for byte in range(0x80, 0xC0)} | _CONTROLS
        self.leads, self.trails = "".join(forms[byte] for byte in leads), "".join(trails)
        # Outside a run, these may have lost their trail. Much of Windows-1250 reads as 1252 does.
        self._telling = {*_CONTROLS, *"ĂĹ", *(forms[byte] for byte in leads if byte < 0xE0)}
        self._bytes = trails | {forms[byte]: byte for byte in (_ALL_LEADS if any_lead else leads)}
        self._leads = self._bytes.keys() - trails.keys()
        # Most corpora never need these patterns compiled.
        self._form = _any_of(self._bytes)
        by_size = [[form for form, byte in self._bytes.items() if byte >> 4 in high] for high in _HIGH_BITS]
        sequences = (f"{_any_of(each)}{_any_of(trails)}{{{n}}}" for n, each in enumerate(by_size, 1) if each)
        self._run = f"(?:{'|'.join(sequences)})+"
        self._opening = _any_of(self._leads) + _any_of(trails)

    def find(self, text: str) -> str | None:
        """The first run that is better decoded."""
        runs = self._runs(text) if re.search(self._opening, text) else ()
        return next((run.seen for run in runs if run.gain > 0 and run.seen[0] in self.leads), None)

    def explains(self, text: str) -> int:
        """How many characters lie in runs that are no worse decoded."""
        return sum(len(run.seen) for run in self._runs(text) if run.gain >= 0)

    def decoded(self, text: str) -> str | None:
        """The text with all its runs decoded. None if one may be sound, or the rest may be broken too."""
        runs, rest = list(self._runs(text)), re.sub(self._run, " ", text)
        if len(runs) < len(re.findall(self._run, text)):
            return None
        if not rest.isascii():
            sure = self._leads.intersection("".join(run.seen for run in runs if run.gain > 0))
            may_be_sound = any(run.seen[0] not in sure for run in runs)
            lost_bytes = re.search(self._opening, rest) or not (sure | self._telling).isdisjoint(rest)
            if may_be_sound or lost_bytes or any(page.explains(rest) for page in _EXACT):
                return None
        meant = (run.meant for run in runs)
        return re.sub(self._run, lambda _: next(meant), text)

    def _runs(self, text: str) -> Iterator[_Run]:
        for found in re.finditer(self._run, text):
            with suppress(UnicodeError):
                meant = bytes(map(self._bytes.__getitem__, re.findall(self._form, found[0]))).decode()
                start, end = found.span()
                gain = _gain(text[max(start - 2, 0) : start], found[0], meant, text[end : end + 2])
                yield _Run(found[0], meant, gain)


def _any_of(forms: Iterable[str]) -> str:
    forms = sorted(forms, key=len, reverse=True)
    longer = "".join(f"{re.escape(form)}|" for form in forms if len(form) > 1)
    return f"(?:{longer}[{re.escape(''.join(form for form in forms if len(form) == 1))}])"


# The likeliest first.
_EXACT = _CP1252, _CP1250, _MAC, _CP1251, _CP874 = (
    _Page("cp1252", _ALL_LEADS),
    _Page("cp1250", [*range(0xC2, 0xE0), 0xE2], any_lead=True),
    _Page("mac-roman", _LATIN_LEADS + b"\xd0\xd1\xe2", any_lead=True),
    _Page("cp1251", b"\xc2\xc3\xd0\xd1\xe2", any_lead=True),
    _Page("cp874", b"\xe0\xe2"),
)
_PAGES = (
    *_EXACT,
    _Page("cp1252", _LATIN_LEADS, lambda form: unicodedata.normalize("NFKC", form)),
    _Page("cp1252", _LATIN_LEADS, str.lower),
)
# A text has mojibake only if it has one of these signs, or a lead just before a trail of the same group.
# Mac Roman's trails are everyday letters, so it is a group of its own.
MOJIBAKE_SIGNS = f"{REPLACEMENT}ÂÃÄÅ"
_ACCENTED = "".join(map(chr, range(0xC0, 0x100)))
WINDOWS_JOINTS = (
    _CP1252.leads + _CP1250.leads + _CP1251.leads + _CP874.leads + _ACCENTED + "\u0302\u0303\u0308\u030a",
    _CP1252.trails + _CP1250.trails + _CP1251.trails + _ACCENTED.replace("ß", "") + "ธ",
)
MAC_JOINTS = _MAC.leads, _MAC.trails
_ANY_OPENING = re.compile(
    "|".join([f"[{MOJIBAKE_SIGNS}]", *("".join(map(_any_of, each)) for each in (WINDOWS_JOINTS, MAC_JOINTS))])
)


def find_mojibake(text: str) -> str | None:
    """The first stretch that can only have come from a wrong decoding."""
    if text.isascii():
        return None
    text = composed(text)
    runs = (page.find(text) for page in _PAGES) if _ANY_OPENING.search(text) else iter(())
    return next(filter(None, runs), None) or ((remains := _REMAINS.search(text)) and remains[0])


def without_mojibake(text: str) -> str:
    """The text as it was written, if all of its mojibake reverses, or else as it is."""
    mended = text
    for _ in range(MAX_MISREADINGS):
        if find_mojibake(mended):
            seen = composed(mended)
            mended = max(_EXACT, key=methodcaller("explains", seen)).decoded(seen) or text
    return text if find_mojibake(mended) else mended


@lru_cache(maxsize=1 << 12)
def _gain(before: str, seen: str, meant: str, after: str) -> int:
    # These lead the letters of Latin-1. No word opens with one before a sign, or has one before œ.
    is_odd = not before[-1:].isalpha() or seen[1].islower() or seen[1] in "´³"
    if (seen[0] in "ÂÃ" and seen != "Â " and is_odd) or len(meant) >= SURE_RUN:
        return 1
    return _odd_joints(before + seen + after) - _odd_joints(before + meant + after)


def _odd_joints(text: str) -> int:
    changes = sum(one != other for one, other in pairwise(map(script_of_letter, text)) if one and other)
    return changes + len(_ODD_JOINT.findall(text, overlapped=True))
