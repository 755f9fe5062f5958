"""Templates: pairs of one wording, but for their digits, names and addresses."""

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.guards.addresses import without_addresses
from corpusscore.guards.duplicates import members_by_key
from corpusscore.guards.scan import ADDRESS_SIGN, TextScan, combine_keys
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


def _hash_wordings(source: Words, target: Words) -> NDArray[np.uint64]:
    plain, names, capitalised = np.stack([_count_shapes(source), _count_shapes(target)], axis=1)
    by_capital = (plain.sum(0) >= MIN_PLAIN_WORDS) & (plain.min(0) >= MIN_PLAIN_WORDS_A_SIDE)
    decides = (names > 0) & (plain >= np.maximum(MIN_PLAIN_WORDS_ALONE, names))
    keys = np.stack([_wording_keys(source, target, by_capital), _wording_keys(target, source, by_capital)])
    return combine_keys(*(keys * ((capitalised > 0) | ~decides[::-1])))


@compiled()
def _count_shapes(words: Words) -> NDArray[np.int64]:
    """[3, texts]: the words in lower case, the capitalised words after the first word, and all of those."""
    counts = np.zeros((3, len(words.starts) - 1), np.int64)
    for text in range(counts.shape[1]):
        plain = names = capitalised = 0
        for shape in words.shapes[words.starts[text] : words.starts[text + 1]]:
            names += (shape == CAPITALISED) & (plain + capitalised > 0)
            plain, capitalised = plain + (shape == PLAIN), capitalised + (shape == CAPITALISED)
        counts[:, text] = plain, names, capitalised
    return counts


@compiled()
def _wording_keys(words: Words, other: Words, by_capital: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """For each text, a hash of its words that are no names."""
    keys = np.zeros(len(by_capital), np.uint64)
    for text in range(len(keys)):
        is_first, begin = True, other.starts[text]
        for at in range(words.starts[text], words.starts[text + 1]):
            shape = words.shapes[at]
            is_name = shape == CAPITALISED and by_capital[text] and not is_first
            if shape == CAPITALISED and not is_name:
                for each in range(begin, min(other.starts[text + 1], begin + _WORDS_SEARCHED)):
                    is_name |= other.keys[each] == words.keys[at] and other.shapes[each] == CAPITALISED
            if shape <= CAPITALISED and not is_name:
                keys[text] = extended(keys[text], np.uint64(words.forms[at] - shape))
            is_first &= shape > CAPITALISED
    return keys
