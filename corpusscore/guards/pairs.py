"""The guards that need nothing but the pair itself, and the text that shows each fault."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards import scan
from corpusscore.guards.addresses import address_mismatch
from corpusscore.guards.changed_numbers import digits_differ, number_mismatch
from corpusscore.guards.chatter.guard import quote_chatter
from corpusscore.guards.currencies import currency_mismatch, may_have_amounts
from corpusscore.guards.decoration import lone_decoration
from corpusscore.guards.escapes import escape_mismatch
from corpusscore.guards.markup import markup_mismatch
from corpusscore.guards.mismatch import NO_MISMATCH, Mismatch
from corpusscore.guards.mojibake import REPLACEMENT, find_mojibake
from corpusscore.guards.non_linguistic import is_non_linguistic, may_lack_words
from corpusscore.guards.normalisation import plain_text, without_subwords
from corpusscore.guards.placeholders import placeholder_mismatch
from corpusscore.guards.repetition import looping_rows
from corpusscore.guards.scan import CONTROLS, LINE_SEPARATORS, TextScan, code_points, scan_texts
from corpusscore.guards.spelling import find_ill_formed
from corpusscore.guards.unscorable import MAX_WORDS, unscorable_faults
from corpusscore.guards.untranslated import quote_untranslated
from corpusscore.io.chunk import Chunk
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.text.words import count_words

# Shorter text, and text with fewer words in lower case, is often a name or a title that stays as it is.
MIN_COPY_WORDS = 4
MIN_COPY_PLAIN_WORDS = 3

# A side that no guard objects to.
_SOUND_TEXT = "text"

Suspects = Callable[[TextScan, TextScan], NDArray[np.bool_]]
Find = Callable[[str, str], Mismatch]


class _Rule(NamedTuple):
    """A guard that can point at what it objects to."""

    fault: Fault
    suspects: Suspects  # no other pair can have the fault
    find: Find


def _either_has(sign: int) -> Suspects:
    return lambda source, target: source.having(sign) | target.having(sign)


def _joined(compare: Find) -> Find:
    return lambda source, target: compare(without_subwords(source), without_subwords(target))


def _in_a_side(find: Callable[[str, str], object]) -> Find:
    """What `find` finds in the source beside its partner, or else in the target."""

    def in_first(source: str, target: str) -> Mismatch:
        if found := find(source, target):
            return Mismatch([str(found)], [])
        return Mismatch([], [str(found)]) if (found := find(target, source)) else NO_MISMATCH

    return in_first


_RULES = (
    _Rule(Fault.MOJIBAKE, _either_has(scan.MOJIBAKE_SIGN), _in_a_side(lambda text, _: find_mojibake(text))),
    _Rule(
        Fault.ILL_FORMED, _either_has(scan.SPELLING_SIGN), _in_a_side(lambda text, _: find_ill_formed(text))
    ),
    _Rule(Fault.NUMBERS, digits_differ, _joined(number_mismatch)),
    _Rule(Fault.NUMBERS, may_have_amounts, _joined(currency_mismatch)),
    _Rule(Fault.ADDRESS, _either_has(scan.ADDRESS_SIGN), _joined(address_mismatch)),
    _Rule(Fault.PLACEHOLDERS, _either_has(scan.PLACEHOLDER_SIGN), _joined(placeholder_mismatch)),
    _Rule(Fault.MARKUP, _either_has(scan.MARKUP_SIGN), _joined(markup_mismatch)),
    _Rule(Fault.MARKUP, _either_has(scan.ESCAPE_SIGN), _joined(escape_mismatch)),
    _Rule(Fault.DECORATION, _either_has(scan.DECORATION_SIGN), _in_a_side(lone_decoration)),
    _Rule(Fault.CONTROL, _either_has(scan.CONTROL), _in_a_side(lambda text, _: code_points(text, CONTROLS))),
    _Rule(
        Fault.LINE_SEPARATOR,
        _either_has(scan.LINE_SEPARATOR),
        _in_a_side(lambda text, _: code_points(text, LINE_SEPARATORS)),
    ),
)


@dataclass(frozen=True)
class GuardedChunk:
    """Each pair's `Fault` bits, with the scans of the sides that they came from."""

    faults: NDArray[np.uint32]
    source: TextScan
    target: TextScan

    @property
    def same_letters(self) -> NDArray[np.bool_]:
        """True where the sides have the same letters, be they a copy or a name."""
        return np.asarray(self.source.letter_key == self.target.letter_key)


def guard_chunk(chunk: Chunk) -> NDArray[np.uint32]:
    """Each pair's `Fault` bits, those from the reader included."""
    return guard_and_scan(chunk).faults


def guard_and_scan(chunk: Chunk, max_words: int = MAX_WORDS) -> GuardedChunk:
    """Run the guards on a chunk, and keep the scans. A pair that cannot be scored gets no further fault."""
    sources, targets = chunk.sources, chunk.targets
    source, target = scan_texts(sources), scan_texts(targets)
    faults = unscorable_faults(chunk, max_words, (source, target))
    guarded, usable = GuardedChunk(faults, source, target), faults & UNSCORABLE.value == 0

    def add(fault: Fault, suspects: NDArray[np.bool_], confirm: Callable[[str, str], object]) -> None:
        rows = np.flatnonzero(suspects & usable).tolist()
        faults[[row for row in rows if confirm(sources[row], targets[row])]] |= fault.value

    wordless = may_lack_words(source) & may_lack_words(target)
    add(Fault.NON_LINGUISTIC, guarded.same_letters | wordless, is_non_linguistic)
    same = np.flatnonzero(guarded.same_letters & usable & (faults & Fault.NON_LINGUISTIC.value == 0))
    faults[same[_are_no_names([plain_text(sources[row]) for row in same.tolist()])]] |= Fault.COPIED.value
    faults[looping_rows(source, target, usable)] |= Fault.REPETITION.value
    for rule in _RULES:
        add(rule.fault, rule.suspects(source, target), rule.find)
    return guarded


def _are_no_names(texts: list[str]) -> NDArray[np.bool_]:
    """True for each text with too many words for a name or a title."""
    words, plain_words = count_words(texts)
    # A sentence's first word has a capital without being a name.
    sentences = np.array([text.rstrip().endswith((".", "!", "?")) for text in texts], bool)
    return np.asarray((words >= MIN_COPY_WORDS) & (plain_words + sentences >= MIN_COPY_PLAIN_WORDS))


def _mismatch_behind(fault: Fault, source: str, target: str) -> Mismatch:
    found = (rule.find(source, target) for rule in _RULES if rule.fault == fault)
    return next(filter(None, found), NO_MISMATCH)


def quote_fault(fault: Fault, source: str, target: str) -> str:
    """The part of a pair that shows a fault, or nothing where the pair speaks for itself.

    It is the user's own text, so make it safe to show.
    """
    match fault:
        case Fault.COPIED_WORDS:
            return quote_untranslated(source, target)
        case Fault.CHATTER:
            return quote_chatter(source, target)
        case Fault.TOO_LONG:
            return f"{len(source):,} and {len(target):,} characters"
    return str(_mismatch_behind(fault, source, target))


def is_in_source(fault: Fault, source: str, target: str) -> bool | None:
    """False if the target alone shows the fault, and None if the pair does not show which side has it."""
    if mismatch := _mismatch_behind(fault, source, target):
        return bool(mismatch.source_only)
    match fault:
        case Fault.OTHER_LANGUAGE | Fault.CHATTER | Fault.CUT | Fault.MOJIBAKE:  # the corpus showed it
            return None
        case Fault.UNDECODABLE:
            return REPLACEMENT in source or REPLACEMENT not in target
        case Fault.TOO_LONG:
            return len(source) >= len(target)
        case Fault.COPIED_WORDS:
            return False
    source_alone, target_alone = guard_chunk(Chunk(1, [source, _SOUND_TEXT], [_SOUND_TEXT, target])).tolist()
    return not fault.value & target_alone & ~source_alone
