"""The guards that need nothing but the pair itself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corpusscore.corpus.chunk import Chunk
from corpusscore.guards import traits
from corpusscore.guards.markup import lone_markup
from corpusscore.guards.mojibake import find_mojibake
from corpusscore.guards.numbers import compare_numbers
from corpusscore.guards.placeholders import lone_placeholders
from corpusscore.guards.preprocessing import without_subwords
from corpusscore.guards.repetition import runs_away
from corpusscore.guards.traits import Traits, read_traits
from corpusscore.guards.words import count_words
from corpusscore.reasons import UNSCORABLE, Fault

# Without a tokenizer, words bound the tokens from below. This is beyond any sentence-level model.
MOST_WORDS = 4096
# No vocabulary averages more characters a token, so this bounds text without spaces in the same way.
CHARACTERS_PER_TOKEN = 16

# Shorter text, and text with fewer words in lower case, is often a name or a title that stays as it is.
COPY_WORDS = 4
COPY_PLAIN_WORDS = 3


@dataclass(frozen=True)
class Guarded:
    faults: NDArray[np.uint32]
    source: Traits
    target: Traits


def guard_chunk(chunk: Chunk) -> NDArray[np.uint32]:
    """Each pair's `Fault` bits, those from the reader included."""
    return guard_with_traits(chunk).faults


def guard_with_traits(chunk: Chunk, most_words: int = MOST_WORDS) -> Guarded:
    source, target = read_traits(chunk.sources), read_traits(chunk.targets)
    faults = np.zeros(len(chunk), np.uint32)
    for index, fault in chunk.faults.items():
        faults[index] = fault.value

    def either(bits: int) -> NDArray[np.bool_]:
        return source.having(bits) | target.having(bits)

    def mark(
        fault: Fault, where: NDArray[np.bool_], confirm: Callable[[str, str], object] | None = None
    ) -> None:
        """A pair that cannot be scored has that one fault, and no other."""
        found = np.flatnonzero(where & (faults & UNSCORABLE.value == 0)).tolist()
        if confirm:
            found = [index for index in found if confirm(chunk.sources[index], chunk.targets[index])]
        faults[found] |= fault.value

    mark(Fault.TOO_LONG, _too_long(source, most_words) | _too_long(target, most_words))
    mark(Fault.EMPTY, ~source.having(traits.VISIBLE) | ~target.having(traits.VISIBLE))
    mark(Fault.COPIED, _copied(chunk.sources, source.letter_key == target.letter_key))
    mark(Fault.MOJIBAKE, either(traits.MOJIBAKE_SIGN), _has_mojibake)
    mark(
        Fault.REPETITION,
        runs_away(source.repeats, target.repeats) | runs_away(target.repeats, source.repeats),
    )
    mark(Fault.NUMBERS, _digits_differ(source, target), _numbers_conflict)
    mark(Fault.PLACEHOLDERS, either(traits.PLACEHOLDER_SIGN), lone_placeholders)
    mark(Fault.MARKUP, either(traits.MARKUP_SIGN), lone_markup)
    mark(Fault.CONTROL, either(traits.CONTROL))
    mark(Fault.LINE_SEPARATOR, either(traits.LINE_SEPARATOR))
    return Guarded(faults, source, target)


def _too_long(side: Traits, most_words: int) -> NDArray[np.bool_]:
    return (side.tokens > most_words) | (side.length > most_words * CHARACTERS_PER_TOKEN)


def _copied(sources: list[str], same_letters: NDArray[np.bool_]) -> NDArray[np.bool_]:
    texts = [without_subwords(sources[index]) for index in np.flatnonzero(same_letters).tolist()]
    words, plain_words = count_words(texts)
    # A sentence's first word has a capital without being a name.
    sentences = np.array([text.rstrip().endswith((".", "!", "?")) for text in texts], bool)
    copied = same_letters.copy()
    copied[same_letters] = (words >= COPY_WORDS) & (plain_words + sentences >= COPY_PLAIN_WORDS)
    return copied


def _digits_differ(source: Traits, target: Traits) -> NDArray[np.bool_]:
    both = source.having(traits.DIGITS) & target.having(traits.DIGITS)
    return np.asarray(both & (source.digit_key != target.digit_key))


def _has_mojibake(source: str, target: str) -> bool:
    return bool(find_mojibake(source) or find_mojibake(target))


def _numbers_conflict(source: str, target: str) -> bool:
    return compare_numbers(source, target).conflict
