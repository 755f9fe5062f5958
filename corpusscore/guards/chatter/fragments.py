"""Fragments: the openings and closings of a text, and the evidence that one was added to its side."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple, Self

from xxhash import xxh3_64_intdigest

# A fragment's place. A HEAD or a TAIL is so many characters, and finds a wording without punctuation.
OPENING, CLOSING, WHOLE, HEAD, TAIL = range(5)
END_CHARACTERS = 16
# Another fragment is up to so many sentences from either end of a text, and so long.
MAX_SENTENCES, MAX_CHARACTERS = 4, 300
# The evidence, in rough log odds, in punctuation of which the partner has fewer, and in all of it.
PUNCTUATION = {"\n": 3.0, ":：፦": 2.0, "!！": 2.0, "(（[【": 2.0, "?？؟": 1.5, "—–-": 1.0, ".。।።۔։": 0.5}
MAX_PUNCTUATION = 3.5
# Length alone proves nothing, and where the rest misfits by more than this, the pair is only misaligned.
MAX_GAIN, MAX_MISFIT = 2.0, 3.0
SHARED_NAME = -2.0
# Fewer pairs keep the usual lengths.
MIN_MEASURED_PAIRS = 30

_SPACE_ENDS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer use no full stop
_JOINT = re.compile(
    rf"""(?:[\n。！？：][”」』）]?+ | [.!?:؟।።፦۔։]["'”“’»)\]*_]{{0,3}}+(?=[\s\u3040-\u9fff])
    | [ ](?: (?=[(\[{_SPACE_ENDS}]) | [—–-]+[ ] | (?<=[{_SPACE_ENDS}][ ])))\s*+""",
    re.VERBOSE,
)
_JOINT_CHARACTERS = 6  # with its quotation marks and the space after it
_DENSE = re.compile("[\u1200-\u137f\u3040-\u9fff\uac00-\ud7af]+")


class Fragment(NamedTuple):
    """The start or the end of a text, with the space that sets it off, or all of the text."""

    text: str
    rest: str
    place: int

    @property
    def key(self) -> int:
        return xxh3_64_intdigest(self.text.strip().encode("utf-8", "surrogatepass"), self.place)

    def punctuation(self, partner: str) -> float:
        """The evidence in punctuation that the partner lacks, less that in a name which it has."""
        evidence = sum(
            weight
            for marks, weight in PUNCTUATION.items()
            if any(map(self.text.__contains__, marks))
            and sum(map((self.text + self.rest).count, marks)) > sum(map(partner.count, marks))
        )
        names = filter(str.istitle, self.text.split()[1:] if self.place == OPENING else ())
        shares = any(name in partner and name not in self.rest for name in names if len(name) > 3)
        return min(evidence, MAX_PUNCTUATION) + SHARED_NAME * shares if self.rest else 0.0


def fragments_of(text: str) -> list[Fragment]:
    """All of a text, its openings and its closings."""
    text, size = text.strip(), END_CHARACTERS
    fragments = [Fragment(text, "", WHOLE)]
    if len(text) > size:
        fragments += Fragment(text[:size], text[size:], HEAD), Fragment(text[-size:], text[:-size], TAIL)
    if ends := [end for joint in _JOINT.finditer(text) if (end := joint.end()) < len(text)]:
        fragments += [Fragment(text[:end], text[end:], OPENING) for end in ends[:MAX_SENTENCES]]
        starts = [len(text[:end].rstrip()) for end in ends[-MAX_SENTENCES:]]
        fragments += [Fragment(text[start:], text[:start], CLOSING) for start in starts]
    return [fragment for fragment in fragments if len(fragment.text) <= MAX_CHARACTERS]


def may_recur(texts: Mapping[int, str]) -> list[int]:
    """The rows of the texts that may share a fragment with another: by their ends, or by a joint near one."""
    size = END_CHARACTERS
    ends = [text[:size].strip() for text in texts.values()], [text[-size:].strip() for text in texts.values()]
    heads, tails = map(Counter, ends)
    return [
        row
        for (row, text), head, tail in zip(texts.items(), *ends, strict=True)
        if heads[head] + tails[tail] > 2
        or _JOINT.search(text, 0, size + _JOINT_CHARACTERS)
        or _JOINT.search(text, len(text) - size - _JOINT_CHARACTERS)
    ]


@dataclass(frozen=True)
class Lengths:
    """The usual log ratio of a side's length to its partner's, and how far a pair strays from it."""

    ratio: float = 0.0
    spread: float = 1.6

    @classmethod
    def learn(cls, texts: Sequence[str], partners: Sequence[str]) -> Self:
        """From the pairs with equally many sentences, so that chatter does not set the norm."""
        pairs = zip(texts, partners, strict=True)
        plain = [pair for pair in pairs if len(_JOINT.findall(pair[0])) == len(_JOINT.findall(pair[1]))]
        if len(plain) < MIN_MEASURED_PAIRS:
            return cls()
        ratio = median(math.log(_size(text) / _size(partner)) for text, partner in plain)
        spread = median(cls(ratio, 1.0).misfit(*pair) for pair in plain) / math.log(2)
        return cls(round(ratio, 4), round(max(spread, cls.spread / 3), 4))

    def misfit(self, text: str, partner: str) -> float:
        """How surprising the text's length is, in nats."""
        size = _size(partner)
        scale = math.sqrt(size * math.exp(self.ratio / 2)) / self.spread
        return abs(math.log(_size(text) / size) - self.ratio) * scale

    def gain(self, fragment: Fragment, partner: str) -> float:
        """How much better a text fits its partner without the fragment, or how much worse than most."""
        misfit = self.misfit(fragment.text + fragment.rest, partner)
        if not fragment.rest:
            return min(misfit, 1) - 0.5
        left = self.misfit(fragment.rest, partner)
        excess = max(left - MAX_MISFIT, 0) if fragment.place < HEAD else 0
        return max(min(misfit - left, MAX_GAIN) - excess, -2 * MAX_GAIN)


def _size(text: str) -> int:
    """A length in which a Han character or a syllable counts for more. Padding steadies a short one."""
    return 8 + len(text) + (0 if text.isascii() else 2 * sum(map(len, _DENSE.findall(text))))
