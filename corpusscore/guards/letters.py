"""The letters of one side of a corpus: its scripts, how often it has each letter, and its trigrams.

They show a text that was read in the wrong code page, and pick out those that may be in another language.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import permutations, product, starmap
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.guards.alphabets import alphabet_of, folded, scripts_of_tag
from corpusscore.guards.language_id import CHARACTERS_READ, identify
from corpusscore.guards.normalisation import composed
from corpusscore.guards.scan import TextScan
from corpusscore.io.identifier import known_group, language_group
from corpusscore.text.characters import LETTER, UPPER, characters, pack
from corpusscore.text.ragged import Floats, Ragged
from corpusscore.text.scripts import script_of, script_of_letter, with_han

# Letters are counted in so many lines, trigrams in so many, and scripts in so many.
COUNTED_LINES, LEARNT_LINES, SCRIPT_LINES = 5000, 1000, 200
# A side with less in the scripts of its tag has the wrong tag. Its scripts are then those with this share.
MIN_SCRIPT_SHARE = 0.02

# With less of a side in its language, the tag is wrong, or the identifier does not know this spelling.
MIN_CONFIRMED_SHARE = 0.3
# Fewer lines teach too little of the trigrams, and the identifier is asked about every line.
MIN_LINES_FOR_TRIGRAMS = 100
# It is asked about this share of the lines that are in the language.
ASKED_SHARE = 0.005
# Where this share of the sample is in other languages, it is asked about up to so many, to reach those too.
COMMON_SHARE, MAX_ASKED_SHARE = 0.02, 0.2

# A letter can stand for another that the side has at least so often, and so many times as often.
MIN_USES, MIN_RATIO = 5, 2
# One that is this much rarer, or occurs no more than so often, needs no support from its neighbours.
CLEAR_RATIO, MAX_STRAY_USES = 50, 2
# Of the characters of a text that is decoded anew, the side or its language must have this share.
MIN_KNOWN = 0.8
# A sample is taken for misread if that brings this share of its letters beyond ASCII into the alphabet, and
# leaves no more than this share outside.
MIN_MISREAD_SHARE, MAX_STRAY_SHARE = 0.1, 0.1

_LATIN_PAGES = ("cp1252", "cp1250", "cp1254", "cp1257", "iso8859-2")
_SINGLE_BYTE = (*_LATIN_PAGES, "cp1251", "cp1253", "cp1255", "cp1256", "cp874", "koi8-r")
# What UTF-8 may be taken for. Text that is valid in both is seldom so by chance.
_OTHER_PAGES = ("latin-1", "mac-roman", "cp437", "cp850", "cp866", "gbk", "big5", "cp932", "cp949")
_TAKEN_FOR_UTF8 = _SINGLE_BYTE + _OTHER_PAGES
_ASCII = re.compile(r"[\x00-\x7f]+")
_LONE_BYTE = re.compile(r"[\x80-\u2fff](?![^\x00-\x7f])(?<![^\x00-\x7f].)")
_WORD = re.compile(r"[^\W\d_]+")
_BUCKET_BITS = 15

Pages = tuple[str, str]  # as read, and as written


@dataclass(frozen=True)
class SideLetters:
    """What one side's letters look like when they are sound. An empty one finds nothing."""

    counts: Mapping[str, int] = field(default_factory=dict)  # of the characters beyond ASCII, folded
    scripts: tuple[str, ...] = ()  # if its tag gives none, or the wrong one
    language: str | None = None  # as `language_group` names it, if the identifier knows it and finds it
    trigrams: Mapping[int, int] = field(default_factory=dict)  # by their bucket
    usual: float = 0.0  # the median of a line's nats a trigram
    limit: float | None = None  # of `_oddness`, beyond which the identifier is asked

    @classmethod
    def learn(cls, texts: Sequence[str], tag: str | None) -> Self:
        """The letters of a sample, in which misread text is first read aright, or it would look usual."""
        letters = {letter for script in scripts_of_tag(tag) for letter in alphabet_of(tag, script).letters}
        texts = _in_alphabet(_decoded(texts[:COUNTED_LINES]), letters)
        counts = _count(texts)
        # However rare, a letter of the alphabet stands for no other.
        counts |= dict.fromkeys(letters & counts.keys(), max(counts.values(), default=0))
        seen, expected = (
            Counter(filter(None, map(script_of, texts[:SCRIPT_LINES]))),
            with_han(scripts_of_tag(tag)),
        )
        least = MIN_SCRIPT_SHARE * seen.total()
        is_as_tagged = sum(seen[script] for script in expected if script != "Hani") > least
        scripts = () if is_as_tagged else tuple(sorted(script for script in seen if seen[script] >= least))
        return cls(counts, scripts)._with_trigrams(texts[:LEARNT_LINES], known_group(tag))

    def _with_trigrams(self, texts: Sequence[str], language: str | None) -> Self:
        """Only the lines that the identifier confirms teach a language's trigrams."""
        groups = [label and language_group(label) for label in identify(texts)] if language else []
        if groups.count(language) < max(MIN_CONFIRMED_SHARE * sum(map(bool, groups)), 1):
            language = None
        trigrams = _trigrams(pack(texts))
        own = trigrams.select([row for row, group in enumerate(groups) if group == language])
        is_enough = language and own.row_count >= MIN_LINES_FOR_TRIGRAMS
        counted = own if is_enough else _trigrams(pack([text.lower() for text in texts]))
        counts = np.bincount(counted.values, minlength=1 << _BUCKET_BITS)
        side = replace(
            self, language=language, trigrams={at: int(counts[at]) for at in np.flatnonzero(counts).tolist()}
        )
        if not is_enough:
            return side
        # Each line is measured without its own counts, as an unseen one will be.
        unseen = _surprisals(np.maximum(counts - 1, 0))
        usual = float(np.median(_mean_nats(unseen, own)))
        limit, lowest = np.quantile(_oddness(unseen, own, usual), [1 - ASKED_SHARE, 1 - MAX_ASKED_SHARE])
        others = trigrams.select([row for row, group in enumerate(groups) if group not in (language, None)])
        if others.row_count >= COMMON_SHARE * len(texts):
            limit = np.clip(
                np.quantile(_oddness(_surprisals(counts), others, usual), ASKED_SHARE), lowest, limit
            )
        return replace(side, usual=usual, limit=float(limit))

    def unlike(self, texts: Ragged) -> NDArray[np.bool_]:
        """True for each text that the identifier should read."""
        if self.limit is None:
            return np.full(texts.row_count, bool(self.language))
        return _oddness(self._surprisals, _trigrams(texts), self.usual) > self.limit

    def misread(self, side: TextScan, partners: Sequence[str]) -> list[int]:
        """The rows of the texts with a character that is rare here, which another decoding makes usual."""
        rows = np.flatnonzero(side.holding(self._is_rare)).tolist() if self.counts else []
        return [row for row in rows if self.misreading(side.texts[row], partners[row])]

    def misreading(self, text: str, partner: str) -> Pages | None:
        """The pages that explain a text's rare letters. A word that its partner has too proves nothing."""
        for page, reading in _as_utf8(text):
            if np.mean([self._uses(each) > 0 for each in _ASCII.sub("", reading)]) >= MIN_KNOWN:
                return page, "utf-8"
        present = set(text)
        for pages, letters in self._explained.items():
            if not letters.isdisjoint(present):
                with suppress(UnicodeError):
                    if self._reads_better(text, text.encode(pages[0]).decode(pages[1]), letters, partner):
                        return pages
        return None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        counts = {letter: int(uses) for letter, uses in stored["counts"].items()}
        trigrams = {int(at): int(count) for at, count in stored["trigrams"].items()}
        return cls(**{**stored, "counts": counts, "scripts": tuple(stored["scripts"]), "trigrams": trigrams})

    def _uses(self, character: str) -> int:
        return self.counts.get(folded(character), 0)

    @cached_property
    def _surprisals(self) -> Floats:
        return _surprisals(np.bincount(list(self.trigrams), list(self.trigrams.values()), 1 << _BUCKET_BITS))

    @cached_property
    def _explained(self) -> dict[Pages, frozenset[str]]:
        """For each misreading, the rare characters that common letters would have become."""
        uses = {each: self._uses(each) for page in _SINGLE_BYTE for each in _upper_half(page)}
        explained = {
            pages: frozenset(
                seen
                for seen, meant in _changes(*pages).items()
                if uses[meant] >= max(MIN_USES, MIN_RATIO * uses[seen])
            )
            for pages in permutations(_SINGLE_BYTE, 2)
            # Within one script, two pages that differ throughout only shuffle its letters.
            if {*pages} != {"cp1251", "koi8-r"}
        }
        return {pages: letters for pages, letters in explained.items() if letters}

    @cached_property
    def _is_rare(self) -> NDArray[np.bool_]:
        """For each code point, whether the side lacks it, or a misreading explains it."""
        usual = {form for each in self.counts for form in (each, each.upper()[0])} | {*"șțȘȚİ"}
        is_rare = np.ones(len(characters().classes), bool)
        is_rare[:0x80] = is_rare[pack(list(usual.difference(*self._explained.values()))).values] = False
        return is_rare

    def _reads_better(self, text: str, mended: str, explained: frozenset[str], partner: str) -> bool:
        changed = [(seen, meant) for seen, meant in zip(text, mended, strict=True) if seen != meant]
        if not all(_is_letter(meant) and self._uses(meant) >= self._uses(seen) for seen, meant in changed):
            return False
        words = {text[word.start() : word.end()]: word[0] for word in _WORD.finditer(mended)}
        kept = set(_WORD.findall(partner))
        telling = [
            seen for seen in words if len(seen) > 1 and not explained.isdisjoint(seen) and seen not in kept
        ]
        if not telling or any(len(set(map(script_of_letter, words[seen]))) > 1 for seen in telling):
            return False
        # A sample with few trigrams must go by its letters. A name may have foreign ones.
        if (
            self.limit is None
            and all(words[seen].islower() for seen in telling)
            and all(starmap(self._is_clear, changed))
        ):
            return True
        before, after = (
            _trigrams(pack([f"a {' '.join(each).lower()} "])).values
            for each in (telling, [words[seen] for seen in telling])
        )
        new = set(after.tolist()) - set(before.tolist())
        is_likelier = self._surprisals[after].mean() < self._surprisals[before].mean()
        return bool(is_likelier) and 2 * len(new & self.trigrams.keys()) > len(new)

    def _is_clear(self, seen: str, meant: str) -> bool:
        return seen.islower() and self._uses(seen) <= max(MAX_STRAY_USES, self._uses(meant) / CLEAR_RATIO)


def _count(texts: Sequence[str]) -> dict[str, int]:
    counts = np.bincount(pack([folded(composed(_ASCII.sub(" ", "".join(texts))))]).values)
    return {chr(code): int(counts[code]) for code in np.flatnonzero(counts).tolist() if code >= 0x80}


def _decoded(texts: Sequence[str]) -> list[str]:
    """The texts less those that are misread UTF-8, or with those decoded, if most are."""
    readings = {text: dict(_as_utf8(text)) for text in texts if not text.isascii()}
    for page, count in Counter(page for each in readings.values() for page in each).most_common(1):
        if 2 * count > len(readings):
            return [text.encode(page).decode() if page in readings.get(text, ()) else text for text in texts]
    return [text for text in texts if not readings.get(text)]


def _in_alphabet(texts: list[str], letters: set[str]) -> list[str]:
    """The texts with their letters put back, if a wrong page explains those that are not among `letters`."""
    counts = Counter(_count(texts) if letters else {})
    total = sum(uses for each, uses in counts.items() if each.isalpha())
    strays = {each for each in counts if each.isalpha()} - letters
    best, most = {}, MIN_MISREAD_SHARE * total
    for pages in product(_LATIN_PAGES, _SINGLE_BYTE):
        changes = _changes(*pages).items()
        table = {
            seen: meant for seen, meant in changes if folded(meant) in letters and folded(seen) not in letters
        }
        gain, left = (sum(counts[each] for each in group) for group in (table, strays - table.keys()))
        if gain > most and left <= MAX_STRAY_SHARE * total:
            best, most = str.maketrans(table), gain
    return [text.translate(best) for text in texts] if best else texts


def _as_utf8(text: str) -> list[tuple[str, str]]:
    """Each page in which the text is UTF-8, with what its characters beyond ASCII then say."""
    return [] if _LONE_BYTE.search(text) else _readings(_ASCII.sub(" ", text))


@lru_cache(maxsize=1 << 12)  # most texts have the same few quotation marks and accents
def _readings(text: str) -> list[tuple[str, str]]:
    readings = []
    for page in _TAKEN_FOR_UTF8:
        with suppress(UnicodeError):
            readings.append((page, text.encode(page).decode()))
    return [(page, reading) for page, reading in readings if not reading.isascii()]


@cache
def _changes(read_as: str, written_in: str) -> dict[str, str]:
    """Each character that is seen in place of a letter, with that letter."""
    changes = zip(_upper_half(read_as), _upper_half(written_in), strict=True)
    return {seen: meant for seen, meant in changes if seen not in (meant, "\ufffd") and _is_letter(meant)}


def _upper_half(page: str) -> str:
    return bytes(range(0x80, 0x100)).decode(page, "replace")


@cache
def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


def _oddness(surprisals: Floats, trigrams: Ragged, usual: float) -> Floats:
    """How far each text's mean lies above the usual one, in proportion to the error of such a mean."""
    return np.asarray((_mean_nats(surprisals, trigrams) - usual) * np.sqrt(trigrams.lengths))


@compiled()
def _mean_nats(surprisals: Floats, trigrams: Ragged) -> Floats:
    nats = np.zeros(len(trigrams.starts) - 1, np.float32)
    for text in range(len(nats)):
        own, total = trigrams.values[trigrams.starts[text] : trigrams.starts[text + 1]], 0.0
        for bucket in own:
            total += float(surprisals[bucket])
        nats[text] = total / max(len(own), 1)
    return nats


def _surprisals(counts: np.ndarray) -> Floats:
    return np.asarray(np.log((counts.sum() + len(counts) / 4) / (counts + 0.25)), np.float32)


def _trigrams(packed: Ragged) -> Ragged:
    return _find_trigrams(packed, *characters())


@compiled()
def _find_trigrams(texts: Ragged, classes: NDArray[np.uint16], folded: NDArray[np.uint32]) -> Ragged:
    """The bucket of each trigram of letters and spaces. Capitalised words are left out, for the names."""
    buckets, starts = np.empty(len(texts.values), np.uint16), np.zeros(len(texts.starts), np.int64)
    count = 0
    for text in range(len(starts) - 1):
        before = last = 0
        in_name = False
        for code in texts.values[texts.starts[text] : texts.starts[text + 1]][:CHARACTERS_READ]:
            is_letter = classes[code] & LETTER != 0
            in_name = is_letter and (in_name or (not last and classes[code] & UPPER != 0))
            symbol = int(folded[code]) if is_letter and not in_name else 0
            # A sample has too few trigrams of a script with hundreds of letters, so neighbours count as one.
            if symbol >= 0x1100:
                symbol |= 0x7 if symbol < 0x3100 else 0xFFF
            if symbol or last:
                mixed = ((before * 40503 + last) * 40503 + symbol) & 0x7FFFFFFF
                buckets[np.uint64(count)] = (mixed * 0x61C88647 & 0xFFFFFFFF) >> (32 - _BUCKET_BITS)
                before, last, count = last, symbol, count + 1
        starts[text + 1] = count
    return Ragged(buckets[:count], starts)
