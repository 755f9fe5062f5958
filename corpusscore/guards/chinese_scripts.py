"""Traditional and Simplified Chinese, told apart by the characters that only Big5 or only GB 2312 has."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from corpusscore.findings import Finding
from corpusscore.io.chunk import Chunk
from corpusscore.io.languages import LanguagePair, primary, subtags
from corpusscore.reasons import UNSCORABLE, Fault

SIMPLIFIED, TRADITIONAL = "Simplified", "Traditional"
# A few lines in the other script are quotations. This share, of at least so many lines, is a second source.
MINORITY = 0.02
MIN_MINORITY_LINES = 3

_SCRIPT_OF_SUBTAG = {
    **dict.fromkeys(("hans", "cn", "sg"), SIMPLIFIED),
    **dict.fromkeys(("hant", "tw", "hk", "mo"), TRADITIONAL),
}
_CHINESE = ("zh", "yue")
_HAN = re.compile("[\u4e00-\u9fff]")
# Japanese and Korean have Han characters of both kinds.
_KANA_OR_HANGUL = re.compile("[\u3041-\u30fa\uac00-\ud7a3]")
# Each is missing from one of the two standards, and in use in both scripts.
_IN_BOTH = frozenset("着瞭咤祇吋呎")
# Big5 has its frequent characters below this code.
_RARE_IN_BIG5 = b"\xc6\xa1"


def add_script_faults(chunk: Chunk, faults: NDArray[np.uint32], languages: LanguagePair) -> None:
    """Add a fault to the pairs with a side that is not in the script that its language tag declares."""
    for texts, language in zip((chunk.sources, chunk.targets), languages, strict=True):
        if declared := _declared_script(language):
            for row in np.flatnonzero(faults & UNSCORABLE.value == 0).tolist():
                if _script_of(texts[row]) not in (declared, None):
                    faults[row] |= Fault.OTHER_SCRIPT.value


def script_finding(side: str, texts: Sequence[str], language: str | None) -> Finding | None:
    """A finding if a sample of this side mixes the scripts, or has the one that is not declared."""
    with_han = [text for text in texts if not text.isascii() and _HAN.search(text)]
    if language and primary(language) not in _CHINESE:
        return None
    if 2 * sum(bool(_KANA_OR_HANGUL.search(text)) for text in with_han) >= len(with_han):
        return None
    scripts, declared = Counter(map(_script_of, with_han)), _declared_script(language)
    usual = declared or max(SIMPLIFIED, TRADITIONAL, key=scripts.__getitem__)
    other = TRADITIONAL if usual == SIMPLIFIED else SIMPLIFIED
    share = scripts[other] / max(scripts[usual] + scripts[other], 1)
    if scripts[other] < MIN_MINORITY_LINES or share < MINORITY:
        return None
    details = {"side": side, "declared": language, "detected": other, "share": round(share, 3)}
    message = f"About {share:.0%} of the {side} side is in {other} Chinese"
    if declared:
        return Finding("wrong_language", f"{message}, though it is declared as {language}.", details)
    tag = "zh-Hans" if usual == SIMPLIFIED else "zh-Hant"
    remedy = f"To flag those pairs, add --{side}-lang {tag}."
    return Finding("mixed_scripts", f"{message}, and the rest in {usual}. {remedy}", details)


def _declared_script(language: str | None) -> str | None:
    first, *rest = subtags(language or "")
    return next(filter(None, map(_SCRIPT_OF_SUBTAG.get, rest)), None) if first in _CHINESE else None


def _script_of(text: str) -> str | None:
    """The script of a text that has characters of one script only."""
    found = [script for script, own in _own_characters().items() if not own.isdisjoint(text)]
    return found[0] if len(found) == 1 and not _KANA_OR_HANGUL.search(text) else None


@cache
def _own_characters() -> dict[str, frozenset[str]]:
    codes = {
        han: (han.encode("gb2312", "ignore"), han.encode("big5", "ignore"))
        for han in map(chr, range(0x4E00, 0xA000))
        if han not in _IN_BOTH
    }
    return {
        SIMPLIFIED: frozenset(han for han, (gb, big5) in codes.items() if gb and not big5),
        TRADITIONAL: frozenset(
            han for han, (gb, big5) in codes.items() if not gb and b"" < big5 < _RARE_IN_BIG5
        ),
    }
