"""Whether each pair is in its declared languages and scripts.

The identifier takes ten times as long as all the other guards, so it is asked only about lines whose letters
look unlike their side's.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.addresses import without_addresses
from corpusscore.guards.alphabets import scripts_of_tag
from corpusscore.guards.language_id import CHARACTERS_READ
from corpusscore.guards.letters import SideLetters
from corpusscore.guards.markup import without_tags
from corpusscore.guards.normalisation import plain_text
from corpusscore.guards.placeholders import without_placeholders
from corpusscore.guards.scan import LETTERS, TextScan
from corpusscore.io.identifier import NO_LANGUAGE, identifier, language_group, likelihoods
from corpusscore.io.languages import LanguagePair
from corpusscore.text.scripts import CHINESE, LATIN, LATIN_WEIGHT, in_scripts, script_of, with_han
from corpusscore.text.words import count_words

# Names and short text belong to no language.
MIN_WORDS, MIN_PLAIN_WORDS = 3, 2
# Another language must be this likely, and the declared one less than this.
MIN_OTHER, MAX_OWN = 0.3, 0.003


def in_other_languages(
    letters: Sequence[SideLetters],
    tags: LanguagePair,
    sides: Sequence[TextScan],
    open_rows: NDArray[np.bool_],
) -> Iterator[int]:
    """Those of the `open_rows` with a side in another language or script. Swapped sides are another fault."""
    scripts = [with_han(own.scripts or scripts_of_tag(tag)) for own, tag in zip(letters, tags, strict=True)]
    for at, side in enumerate(sides):
        own, other, partners = letters[at], letters[1 - at], sides[1 - at].texts
        rows = np.flatnonzero(_may_be_in_another_script(side, scripts[at]) & open_rows).tolist()
        for row, script in scripts_of_lines(side.texts, partners, rows, scripts[at]).items():
            if script not in scripts[at] and not (
                script in scripts[1 - at] and script_of(partners[row]) in scripts[at] - scripts[1 - at]
            ):
                yield row
        rows = np.flatnonzero(own.unlike(side.packed) & open_rows).tolist()
        for row, wording in _own_wordings(side.texts, partners, rows).items():
            read = _other_language(wording, own.language)
            if read and not _is_swapped(read, own.language, other.language, partners[row]):
                yield row


def scripts_of_lines(
    texts: Sequence[str], partners: Sequence[str], rows: list[int], expected: Collection[str]
) -> dict[int, str]:
    """The script of each of these rows that has wording of its own. One character tells Chinese apart."""
    weight = 1 if LATIN in expected else LATIN_WEIGHT
    found = {row: script_of(wording, weight) for row, wording in _own_wordings(texts, partners, rows).items()}
    chinese = [] if CHINESE.isdisjoint(expected) else rows
    return found | {row: script for row in chinese if (script := script_of(texts[row])) in CHINESE}


def _may_be_in_another_script(side: TextScan, scripts: frozenset[str]) -> NDArray[np.bool_]:
    if not scripts:
        return np.zeros(len(side.texts), bool)
    is_own, is_foreign = _script_tables(scripts)
    suspects = side.holding(is_foreign)
    return suspects if LATIN in scripts else suspects | (side.having(LETTERS) & ~side.holding(is_own))


@cache
def _script_tables(scripts: frozenset[str]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    return in_scripts(scripts), ~in_scripts({*scripts, LATIN, ""})


def _own_wordings(texts: Sequence[str], partners: Sequence[str], rows: list[int]) -> dict[int, str]:
    """The `_own_wording` of each of these rows that has enough of it."""
    rows = list(compress(rows, _is_long_enough([texts[row] for row in rows])))
    wordings = [_own_wording(texts[row], partners[row]) for row in rows]
    return dict(compress(zip(rows, wordings, strict=True), _is_long_enough(wordings)))


def _is_long_enough(texts: Sequence[str]) -> NDArray[np.bool_]:
    words, plain_words = count_words(texts)
    return np.asarray((words >= MIN_WORDS) & (plain_words >= MIN_PLAIN_WORDS))


def _own_wording(text: str, partner: str) -> str:
    """The text without what a translation keeps: codes, addresses, and the words of the other side."""
    bare = without_addresses(without_placeholders(without_tags(plain_text(text[: 2 * CHARACTERS_READ]))))
    kept = set(partner.split())
    return " ".join(word for word in bare.split() if word not in kept)[:CHARACTERS_READ]


def _other_language(text: str, declared: str | None) -> str | None:
    if language_group(identifier().classify(text)[0]) == declared:  # as most are, and this is quicker
        return None
    chances = likelihoods(text)
    likeliest = max(chances, key=chances.__getitem__)
    is_other = chances[likeliest] >= MIN_OTHER and chances.get(declared or "", 0.0) < MAX_OWN
    return likeliest if is_other and likeliest != NO_LANGUAGE else None


def _is_swapped(read: str, own: str | None, other: str | None, partner: str) -> bool:
    """Whether a side that reads as another language has only changed places with its partner."""
    if other and read != other:
        return False
    chances = likelihoods(partner[:CHARACTERS_READ])
    return chances.get(own or "", 0) > (chances.get(read, 0) if other else MIN_OTHER)
