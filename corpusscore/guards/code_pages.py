"""Text that was read in the wrong code page, told by the letters that its side of the corpus usually has."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import permutations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.normalisation import composed
from corpusscore.io.languages import primary
from corpusscore.text.characters import pack
from corpusscore.text.ragged import Ragged

_SINGLE_BYTE = (
    "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "iso8859-2",
    "koi8-r",
)  # fmt: skip
# What UTF-8 may be taken for. Text that is valid in both is seldom so by chance.
_TAKEN_FOR_UTF8 = (
    *_SINGLE_BYTE,
    "latin-1",
    "mac-roman",
    "cp437",
    "cp850",
    "cp866",
    "gbk",
    "big5",
    "cp932",
    "cp949",
)
# Read as Windows-1252, these languages stay readable but for a few letters.
_PAGE_OF_LANGUAGE = {
    language: page
    for page, languages in {"cp1250": "bs cs hr hu pl ro sk sl sr", "cp1254": "tr", "cp1257": "lt lv"}.items()
    for language in languages.split()
}

# A letter can stand for another that the side has at least so often, and so many times as often.
MIN_USES = 5
MIN_RATIO = 2
# One that is this much rarer, or occurs no more than so often, needs no support from its neighbours.
CLEAR_RATIO = 50
MAX_STRAY_USES = 2
# Of the characters of a line that is decoded anew as UTF-8, the side must know this share.
MIN_KNOWN = 0.8
# A side in the wrong code page throughout has a stray letter at least once in so many lines.
LINES_PER_STRAY_LETTER = 10

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_ASCII = re.compile(r"[\x00-\x7f]+")
_WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class Alphabet:
    """The characters beyond ASCII of one side of a corpus. An empty one finds nothing."""

    counts: Mapping[str, int] = field(default_factory=dict)  # in lower case
    contexts: frozenset[str] = frozenset()  # each letter of a code page between its neighbours

    @classmethod
    def learn(cls, texts: Sequence[str]) -> Self:
        """The alphabet of those texts that are not misread, which would make their own letters look usual."""
        texts = [text for text in texts if not text.isascii() and not any(_as_utf8(text))]
        rough = cls._count(texts)
        misread = set(rough.misread(texts, [""] * len(texts), pack(texts)))
        return cls._count([text for at, text in enumerate(texts) if at not in misread]) if misread else rough

    @classmethod
    def _count(cls, texts: Sequence[str]) -> Self:
        joined = _folded(composed(" ".join(texts)))
        words = " ".join(word for word in set(_WORD.findall(joined)) if not word.isascii())
        return cls(dict(sorted(Counter(_BEYOND_ASCII.findall(joined)).items())), frozenset(_contexts(words)))

    def misread(self, texts: Sequence[str], others: Sequence[str], packed: Ragged) -> list[int]:
        """The indices of the texts with a character that is rare here, which another decoding makes usual.

        `others` are their translations. A word that those have too is a name, and proves nothing.
        """
        if not self.counts:
            return []
        beyond_ascii = np.flatnonzero(packed.values > 0x7F)
        rare = beyond_ascii[~np.isin(packed.values[beyond_ascii], self._usual)]
        suspects = np.unique(np.searchsorted(packed.starts, rare, "right") - 1).tolist()
        return [at for at in suspects if self._is_misread(texts[at], others[at])]

    def _is_misread(self, text: str, other: str) -> bool:
        if any(map(self._is_known, _as_utf8(text))):
            return True
        present = set(_BEYOND_ASCII.findall(text))
        for (read_as, written_in), letters in self._explained.items():
            if not letters.isdisjoint(present):
                with suppress(UnicodeError):
                    if self._reads_better(text, text.encode(read_as).decode(written_in), letters, other):
                        return True
        return False

    def misread_throughout(self, language: str | None, lines: int) -> str | None:
        """The code page of a side in this language, if its letters show that it was read as Windows-1252."""
        if not (page := _PAGE_OF_LANGUAGE.get(primary(language or ""))):
            return None
        changed = [(seen, meant) for seen, meant in _changes("cp1252", page) if meant.islower()]
        strays, own = (sum(map(self._uses, letters)) for letters in zip(*changed, strict=True))
        return page if strays >= max(MIN_USES, lines / LINES_PER_STRAY_LETTER, own) else None

    def _uses(self, character: str) -> int:
        return self.counts.get(_folded(character), 0)

    def _is_known(self, text: str) -> bool:
        characters = _BEYOND_ASCII.findall(text)
        return sum(self._uses(each) > 0 for each in characters) >= MIN_KNOWN * len(characters)

    @cached_property
    def _explained(self) -> dict[tuple[str, str], frozenset[str]]:
        """For a page as read and as written, the rare characters that common letters would have become."""
        explained = {
            pages: frozenset(
                seen
                for seen, meant in _changes(*pages)
                if self._uses(meant) >= max(MIN_USES, MIN_RATIO * self._uses(seen))
            )
            for pages in permutations(_SINGLE_BYTE, 2)
            # Within one script, two pages that differ throughout only shuffle its letters.
            if {*pages} != {"cp1251", "koi8-r"}
        }
        return {pages: letters for pages, letters in explained.items() if letters}

    @cached_property
    def _usual(self) -> NDArray[np.uint32]:
        """The code points that the side has, and that no wrong decoding explains."""
        usual = {form for each in self.counts for form in (each, each.upper()[0])} | {*"șțȘȚİ"}
        return pack(list(usual.difference(*self._explained.values()))).values

    def _reads_better(self, text: str, mended: str, explained: frozenset[str], other: str) -> bool:
        changed = [(seen, meant) for seen, meant in zip(text, mended, strict=True) if seen != meant]
        if not all(_is_letter(meant) and self._uses(meant) >= self._uses(seen) for seen, meant in changed):
            return False
        words = [(text[word.start() : word.end()], word[0]) for word in _WORD.finditer(mended)]
        telling = [
            (seen, meant)
            for seen, meant in words
            if len(seen) > 1 and not explained.isdisjoint(seen) and seen not in other
        ]
        return bool(telling) and all(self._is_likely(seen, meant) for seen, meant in telling)

    def _is_likely(self, seen: str, meant: str) -> bool:
        """Whether `meant` is a word of this side. A name keeps foreign letters, so it needs more proof."""
        if len({unicodedata.name(letter, "?").split()[0] for letter in meant}) > 1:
            return False
        is_clear = all(
            unicodedata.category(one) == "Ll"
            and self._uses(one) <= max(MAX_STRAY_USES, self._uses(other) / CLEAR_RATIO)
            for one, other in zip(seen, meant, strict=True)
            if one != other
        )
        known = [context in self.contexts for context in _contexts(_folded(meant))]
        return (is_clear and meant.islower()) or 2 * sum(known) > len(known)


def _as_utf8(text: str) -> list[str]:
    """What the text's characters beyond ASCII say if they are UTF-8 that was read in another encoding."""
    return _readings(_ASCII.sub(" ", text))


@lru_cache(maxsize=1 << 12)  # most texts have the same few quotation marks and accents
def _readings(text: str) -> list[str]:
    readings = []
    for page in _TAKEN_FOR_UTF8:
        with suppress(UnicodeError):
            readings.append(text.encode(page).decode())
    return [reading for reading in readings if not reading.isascii()]


@cache
def _changes(read_as: str, written_in: str) -> list[tuple[str, str]]:
    """Each character that is seen in place of a letter, with that letter."""
    return [
        (seen, meant)
        for seen, meant in zip(_upper_half(read_as), _upper_half(written_in), strict=True)
        if seen not in (meant, "\ufffd") and _is_letter(meant)
    ]


def _upper_half(page: str) -> str:
    return bytes(range(0x80, 0x100)).decode(page, "replace")


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


@cache
def _context_pattern() -> re.Pattern[str]:
    letters = sorted({each for page in _SINGLE_BYTE for each in _upper_half(page) if _is_letter(each)})
    return re.compile(f"(?=(.[{''.join(letters)}].))")


def _contexts(words: str) -> list[str]:
    return _context_pattern().findall(f" {words} ")


def _folded(text: str) -> str:
    """The text in lower case. Turkish's own i's count as one, and Romanian's two forms of s and t."""
    return text.replace("İ", "ı").lower().replace("ș", "ş").replace("ț", "ţ")
