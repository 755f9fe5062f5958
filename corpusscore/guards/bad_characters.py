"""Characters that should not be in a sentence: mojibake, control characters and line separators."""

import re
import unicodedata

from corpusscore.guards.preprocessing import without_subwords
from corpusscore.io import separators

# LF and CRLF are no fault: only a format that can hold them, such as JSON, puts them into a text.
LINE_SEPARATORS = frozenset(separators.LINE_SEPARATORS)
# Joiners and direction marks are left out: Persian, Hebrew and the Indic scripts need them.
CONTROLS = frozenset(map(chr, [*range(0x20), *range(0x7F, 0xA0)])) - LINE_SEPARATORS - {"\t"}
REPLACEMENT = "\ufffd"

MIN_DETACHED_MARKS = 2
_VIRAMA = 9  # its combining class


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
_ENDS_A_WORD = "\xa0\xad’…–—"
_NEVER_AFTER_A_WORD = "".join(sorted(set(_WESTERN) - set(_AFTER_A_WORD)))
_CENTRAL_SIGNS = "".join(sign for sign in _CENTRAL if not sign.isalpha() and sign not in _AFTER_A_WORD)
_SEQUENCE = f"(?:[Â-ß][{_WESTERN}]|[à-ï][{_WESTERN}]{{2}})"
MISREAD_SEQUENCE = re.compile(_SEQUENCE)

_MOJIBAKE = re.compile(
    r"(?=[^\x00-\x7f])(?:"  # none of these starts in ASCII, and trying them there is slow
    + "|".join(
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
            # Letters beyond Latin-1, such as Romanian's, and combining accents, inside a word in lower case.
            f"(?<=[a-z])[Æ-Í][{_WESTERN}]|[Æ-É][{_WESTERN}](?<![{_ENDS_A_WORD}])[a-z]",
            f"(?<![A-Z])È[˜™š›\x98-\x9b]|(?<=[a-z])á[¸-»][{_WESTERN}](?<![\xa0»])",
            # A word of one or two letters in another script.
            f"(?<![^\\W\\d])(?:[Î-Û][{_WESTERN}]){{2}}|(?<![^\\W\\d])[ÐÑÎÏØÙ][{_NEVER_AFTER_A_WORD}](?![^\\W\\d])",
            f"(?<![^\\W\\d])[ã-í](?![{_AFTER_A_WORD}šžŠŽœŒ]{{2}})[{_WESTERN}]{{2}}",
            # UTF-8 read as Windows-1250, as Windows-1251, as Mac Roman and as Windows-874.
            f"[ĂĹ][{_CENTRAL_SIGNS}]|(?<=[a-z])[ĂĹ][{_CENTRAL}]",
            f"(?:[РС][{_CYRILLIC}]){{3}}|вЂ|(?<=[a-z])Г[{_CYRILLIC}]",
            f"(?<=[A-Za-z])√(?!π)[{_MAC}]|‚Ä[ìîòôúùû¶]",
            "(?:เ[ธน][^เ]?){6}",
            # Cyrillic or Greek in its legacy encoding, read as Latin-1.
            r"(?:([À-ÿ])(?!\1)(?=[À-ÿ])){6}",
        ]
    )
    + ")"
)

# Every match holds the replacement character, or one of these leads just before one of these trails.
MOJIBAKE_LEADS = _misread(0xC0, 0xFF, "latin-1") + "ĂĹРСГв√‚เ"
MOJIBAKE_TRAILS = _WESTERN + _CENTRAL + _CYRILLIC + _MAC + _misread(0xC0, 0xFF, "latin-1") + "ธ"


def find_mojibake(text: str) -> str | None:
    """The first stretch that can only have come from a wrong decoding."""
    found = _MOJIBAKE.search(text)
    return found[0] if found else None


def find_detached_marks(text: str) -> str | None:
    """The first stretch where combining marks have lost their letters, as some tokenisers leave them.

    One stray mark is a slip of the keyboard, unless it is a virama that stands between spaces.
    """
    words = without_subwords(text).split()
    loose = [at for at, word in enumerate(words) if _is_mark_of_a_script(word[0])]
    alone = any(len(words[at]) == 1 and unicodedata.combining(words[at]) == _VIRAMA for at in loose)
    if alone or len(loose) >= MIN_DETACHED_MARKS:
        return " ".join(words[max(loose[0] - 1, 0) : loose[0] + 2])
    return None


def _is_mark_of_a_script(character: str) -> bool:
    """Whether this is a combining mark, and none of those that emoticons and emoji are built from."""
    is_mark = unicodedata.category(character) in ("Mn", "Mc")
    return is_mark and not "\u0334" <= character <= "\u0362" and not "\ufe00" <= character <= "\ufe0f"


def code_points(text: str, among: frozenset[str]) -> list[str]:
    """The characters of `among` that the text holds, written as U+2028."""
    return [f"U+{ord(character):04X}" for character in sorted(among.intersection(re.sub("\r?\n", "", text)))]
