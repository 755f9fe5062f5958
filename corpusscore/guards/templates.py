"""Templates: pairs of one wording, but for their digits, names and addresses."""

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.guards.addresses import without_addresses
from corpusscore.guards.duplicates import members_by_key
from corpusscore.guards.scan import ADDRESS_SIGN, TextScan
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.text.hashing import extended
from corpusscore.text.words import CAPITALISED, PLAIN, Words, split_words

# So many distinct pairs of one wording make a template. People write a few alike by chance.
MIN_PAIRS = 10
# A capital marks a name only among words in lower case: so many in the pair, and so many on each side.
# In a label or a headline, a name is a word that both sides spell alike.
MIN_PLAIN_WORDS, MIN_PLAIN_WORDS_A_SIDE = 5, 2
# A script without capitals hides its names, so the other side decides alone, if it has this much to go by.
MIN_PLAIN_WORDS_ALONE = 4
# Looking for a word on the other side is quadratic.
_WORDS_SEARCHED = 200

_NO_MEMBERS = UNSCORABLE | Fault.NON_LINGUISTIC | Fault.DUPLICATE | Fault.NEAR_DUPLICATE


def template_keys(source: TextScan, target: TextScan) -> NDArray[np.uint64]:
    """A hash for each pair, equal for the pairs of one template."""
    keys = _hash_wordings(source.words, target.words)
    rows = np.flatnonzero(source.having(ADDRESS_SIGN) | target.having(ADDRESS_SIGN)).tolist()
    keys[rows] = _hash_wordings(
        *(split_words([without_addresses(side.texts[row]) for row in rows]) for side in (source, target))
    )
    return keys


def add_template_faults(faults: NDArray[np.uint32], keys: NDArray[np.uint64]) -> None:
    """Add the fault to every distinct pair of a template, the first included."""
    for members in members_by_key(keys, lambda block: faults[block] & _NO_MEMBERS.value == 0):
        sizes = np.unique(keys[members], return_counts=True)[1]
        faults[members[np.repeat(sizes >= MIN_PAIRS, sizes)]] |= Fault.TEMPLATE.value


@compiled()
def _hash_wordings(source: Words, target: Words) -> NDArray[np.uint64]:
    keys = np.empty(len(source.starts) - 1, np.uint64)
    for pair in range(len(keys)):
        source_plain, source_names, source_cased = _count_shapes(source, pair)
        target_plain, target_names, target_cased = _count_shapes(target, pair)
        by_capital = (
            source_plain + target_plain >= MIN_PLAIN_WORDS
            and min(source_plain, target_plain) >= MIN_PLAIN_WORDS_A_SIDE
        )
        source_decides = source_names > 0 and source_plain >= max(MIN_PLAIN_WORDS_ALONE, source_names)
        target_decides = target_names > 0 and target_plain >= max(MIN_PLAIN_WORDS_ALONE, target_names)
        key = np.uint64(1)
        if source_cased or not target_decides:
            key = _with_wording(key, source, target, pair, by_capital)
        key = extended(key, np.uint64(0))
        if target_cased or not source_decides:
            key = _with_wording(key, target, source, pair, by_capital)
        keys[pair] = key
    return keys


@compiled()
def _count_shapes(words: Words, text: int) -> tuple[int, int, bool]:
    """A text's words in lower case, its capitalised words after the first, and whether it has a capital."""
    plain = names = opening = 0
    for at in range(words.starts[text], words.starts[text + 1]):
        if words.shapes[at] == PLAIN:
            plain += 1
        elif words.shapes[at] == CAPITALISED and plain + opening == 0:
            opening = 1
        elif words.shapes[at] == CAPITALISED:
            names += 1
    return plain, names, opening + names > 0


@compiled()
def _with_wording(key: np.uint64, words: Words, other: Words, text: int, by_capital: bool) -> np.uint64:
    """The key, extended by the words of a text that are no names."""
    is_first = True
    for at in range(words.starts[text], words.starts[text + 1]):
        if words.shapes[at] > CAPITALISED:
            continue
        is_name = words.shapes[at] == CAPITALISED and (
            (by_capital and not is_first) or _has_capitalised(other, text, words.keys[at])
        )
        if not is_name:
            key = extended(key, np.uint64(words.forms[at] - words.shapes[at]))
        is_first = False
    return key


@compiled()
def _has_capitalised(words: Words, text: int, stem: int) -> bool:
    first = words.starts[text]
    for at in range(first, min(words.starts[text + 1], first + _WORDS_SEARCHED)):
        if words.keys[at] == stem and words.shapes[at] == CAPITALISED:
            return True
    return False
