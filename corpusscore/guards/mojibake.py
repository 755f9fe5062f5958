"""Text that was decoded with the wrong encoding before it reached the corpus."""

import re

REPLACEMENT = "\ufffd"


def _misread(first: int, last: int, *encodings: str) -> str:
    """The characters that these bytes become in any of the encodings."""
    raw = bytes(range(first, last + 1))
    return "".join(sorted({character for name in encodings for character in raw.decode(name, "ignore")}))


# UTF-8 continuation bytes, as each legacy encoding shows them.
_WESTERN = _misread(0x80, 0xBF, "cp1252", "latin-1")
_CENTRAL = _misread(0x80, 0xBF, "cp1250")
_CYRILLIC = _misread(0x80, 0xBF, "cp1251")
_MAC = _misread(0x80, 0xBF, "mac-roman")
# These follow a word in sound text too, as in „Gruß“, «IRMÃ» and « café ».
_AFTER_A_WORD = "\xa0\xad“”‘’«»‹›…–—®©™°²³´·•†"
_NEVER_AFTER_A_WORD = "".join(sorted(set(_WESTERN) - set(_AFTER_A_WORD)))
_CENTRAL_SIGNS = "".join(sign for sign in _CENTRAL if not sign.isalpha() and sign not in _AFTER_A_WORD)
_SEQUENCE = f"(?:[Â-ß][{_WESTERN}]|[à-ï][{_WESTERN}]{{2}})"

_PATTERN = re.compile(
    "|".join(
        [
            REPLACEMENT,
            # UTF-8 read as Windows-1252 or Latin-1: Latin letters, punctuation, emoji, then other scripts.
            f"[ÂÃ][{_NEVER_AFTER_A_WORD}]",
            f"(?<![A-ZÇ])[ÂÃ][{_WESTERN}]",
            f"[ÄÅ](?![šžŠŽ])[{_NEVER_AFTER_A_WORD}]",
            f"(?<=[a-z])[ÄÅ][{_WESTERN}]",
            f"[ÂÃÅ][{_WESTERN}](?<![\xa0\xad’])[a-z]",
            f"â[€\x80]|â[‚„\x82\x84][{_WESTERN}]|ï»¿|ï¿½|ð[Ÿ\x9f]|á[º»][{_NEVER_AFTER_A_WORD}]",
            f"{_SEQUENCE}{{2,}}(?<![{_AFTER_A_WORD}])|{_SEQUENCE}{{3}}",
            # UTF-8 read as Windows-1250, as Windows-1251 and as Mac Roman.
            f"[ĂĹ][{_CENTRAL_SIGNS}]|(?<=[a-z])[ĂĹ][{_CENTRAL}]",
            f"(?:[РС][{_CYRILLIC}]){{3}}|вЂ|(?<=[a-z])Г[{_CYRILLIC}]",
            f"(?<=[A-Za-z])√(?!π)[{_MAC}]|‚Ä[ìîòôúùû¶]",
            # Cyrillic or Greek in its legacy encoding, read as Latin-1.
            r"(?:([À-ÿ])(?!\1)(?=[À-ÿ])){6}",
        ]
    )
)

# Every match holds the replacement character, or one of LEADS just before one of TRAILS.
LEADS = _misread(0xC0, 0xFF, "latin-1") + "ĂĹРСГв√‚"
TRAILS = _WESTERN + _CENTRAL + _CYRILLIC + _MAC + _misread(0xC0, 0xFF, "latin-1")


def find_mojibake(text: str) -> str | None:
    """The first stretch that can only have come from a wrong decoding."""
    found = _PATTERN.search(text)
    return found[0] if found else None
