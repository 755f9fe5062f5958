"""The script of a letter and of a text, by its ISO 15924 code.

Kana count as Jpan and Hangul as Kore. A Han character is Hans or Hant if only GB 2312 or only Big5 has it.
"""

from collections import Counter
from collections.abc import Collection
from functools import cache
from itertools import product

import numpy as np
from fontTools.unicodedata import Scripts, script_name
from numpy.typing import NDArray

LATIN = "Latn"
CHINESE = frozenset({"Hans", "Hant"})
HAN = CHINESE | {"Hani"}
# Names and terms stand in Latin letters in any script, so such a letter counts for less.
LATIN_WEIGHT = 0.25

_SYNONYMS = {"Hira": "Jpan", "Kana": "Jpan", "Hrkt": "Jpan", "Hang": "Kore", "Aran": "Arab"}
_NAMES = {"Hans": "Simplified Chinese", "Hant": "Traditional Chinese", "Jpan": "Japanese", "Kore": "Hangul"}
_SHARED = ("Zyyy", "Zinh", "Zzzz")
# Each is missing from one of the two standards, and in use in both scripts.
_IN_BOTH = frozenset("着瞭咤祇吋呎")


def script_of_subtag(subtag: str) -> str | None:
    code = _SYNONYMS.get(subtag.title(), subtag.title())
    return code if code not in _SHARED and name_of_script(code) else None


def name_of_script(code: str) -> str:
    return _NAMES.get(code) or str(script_name(code, ""))


@cache
def script_of_letter(character: str) -> str:
    """Empty for a character that is no letter or that scripts share."""
    codes, table = _table()
    return codes[table[ord(character)]] if character.isalpha() else ""


def script_of(text: str, latin_weight: float = LATIN_WEIGHT) -> str:
    """The script of most of a text. Han is Hani unless all its telling characters are of one kind."""
    counts = Counter(filter(None, map(script_of_letter, text)))
    han = sum(counts[code] for code in HAN)
    kinds = [*counts.keys() & {"Jpan", "Kore"}] or [*counts.keys() & CHINESE]
    weights = {
        code: n * (latin_weight if code == LATIN else 1) for code, n in counts.items() if code not in HAN
    }
    kind = kinds[0] if len(kinds) == 1 else "Hani"
    weights[kind] = weights.get(kind, 0) + han
    return max(weights, key=weights.__getitem__) if counts else ""


def with_han(scripts: Collection[str]) -> frozenset[str]:
    """The scripts, and the kinds of Han that a text in them may be taken for."""
    takes_any = not {"Jpan", "Kore", "Hani"}.isdisjoint(scripts)
    return frozenset(scripts).union(HAN if takes_any else HAN - CHINESE if CHINESE & {*scripts} else ())


def in_scripts(scripts: Collection[str]) -> NDArray[np.bool_]:
    """For each code point, whether it is of one of these scripts. Those that scripts share are of ""."""
    codes, table = _table()
    return np.isin(codes, list(scripts))[table]


@cache
def _table() -> tuple[list[str], NDArray[np.uint8]]:
    """The scripts' codes, and for each code point the index of its own."""
    values = ["" if code in _SHARED else _SYNONYMS.get(code, code) for code in Scripts.VALUES]
    codes = sorted({*values, *CHINESE})
    table = np.searchsorted(codes, values).astype(np.uint8).repeat(np.diff([*Scripts.RANGES, 0x110000]))
    simplified, frequent = _characters("gb2312", range(0xB0, 0xF8)), _characters("big5", range(0xA4, 0xC7))
    traditional = frequent | _characters("big5", range(0xC9, 0xFA))
    for code, own in (("Hans", simplified - traditional), ("Hant", frequent - simplified)):
        table[[ord(each) for each in own - _IN_BOTH if "\u4e00" <= each <= "\u9fff"]] = codes.index(code)
    return codes, table


def _characters(encoding: str, rows: range) -> set[str]:
    cells = np.array(list(product(rows, [*range(0x40, 0x7F), *range(0xA1, 0xFF)], b" ")), np.uint8)
    return set(cells.tobytes().decode(encoding, "ignore"))
