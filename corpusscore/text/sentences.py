"""The places at which a text may be cut into sentences, each with the chance that one ends there.

No splitter is right in every language, and Thai marks no ends at all. So this offers too many places, and
the aligner takes those that the other side bears out.
"""

import re
from itertools import pairwise

from sentencex import segment

# The chance that a sentence ends where the splitter says so, at another likely place, and between any words.
SURE, LIKELY, POSSIBLE = 0.95, 0.3, 0.05
# A longer stretch without a likely place gets a possible one after every so many characters.
MAX_UNCUT, POSSIBLE_EVERY = 400, 40
# No more likely places than this are kept within so many characters: the search costs their cube.
MAX_CROWDED, CROWD_CHARACTERS = 4, 50

# Hidden from the splitter: quotation marks and brackets, between which it never cuts, so that one left open
# would swallow thousands of sentences, and the stop after a small number, which is often an ordinal's.
_HIDDEN = re.compile(r"""["'`«»‘’‚“”„‹›「」『』《》〈〉()（）\[\]{}<>]|\.(?:(?<=\b\d\.)|(?<=\b\d\d\.))""")
_CLOSING = r"""(?:["'’“”«»)）\]」』]|\s»(?!\S))*"""
_REST_OF_SENTENCE = re.compile(rf"{_CLOSING}\s*")
# Thai, Lao, Tibetan, Myanmar and Khmer put spaces only between phrases.
_UNSPACED = r"[\u0e00-\u109f\u1780-\u17ff]"
# After a stop that the splitter doubts, a line, or such a phrase.
_LIKELY_END = re.compile(rf"(?:[.!?…:;؛؟]|{_UNSPACED}){_CLOSING}\s+|[；\n]\s*|\s(?={_UNSPACED})")
_POSSIBLE_END = re.compile(rf".{{{POSSIBLE_EVERY}}}(?:\S{{0,{POSSIBLE_EVERY}}}\s+)?", re.DOTALL)


def sentence_starts(text: str) -> list[int]:
    """The offset of each sentence but the first."""
    starts, done = set(), 0
    # English abbreviations do no harm elsewhere, and each script's own stops are known in any language.
    for sentence in segment("en", _HIDDEN.sub(" ", text)):
        if own := len(sentence.rstrip()):
            rest = _REST_OF_SENTENCE.match(text, done + own)
            starts.add(rest.end() if rest else done + own)
        done += len(sentence)
    return sorted(starts)[:-1]


def cuts_of(text: str) -> list[tuple[int, float]]:
    """Each offset at which a sentence may start, with the chance of that, from 0 to the text's length."""
    likely: list[int] = []
    for found in _LIKELY_END.finditer(text):
        if len(likely) < MAX_CROWDED or found.end() - likely[-MAX_CROWDED] >= CROWD_CHARACTERS:
            likely.append(found.end())
    cuts = dict.fromkeys(likely, LIKELY)
    cuts |= dict.fromkeys((0, *sentence_starts(text), len(text)), SURE)
    for first, end in pairwise(sorted(cuts)):
        if end - first > MAX_UNCUT:
            for found in _POSSIBLE_END.finditer(text, first, end):
                cuts.setdefault(found.end(), POSSIBLE)
    return sorted(cuts.items())
