"""The guards that need nothing but the pair itself, and the text that shows each fault."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards import scan
from corpusscore.guards.chatter.guard import quote_chatter
from corpusscore.guards.decoration import lone_decoration
from corpusscore.guards.mojibake import REPLACEMENT, find_mojibake
from corpusscore.guards.non_linguistic import is_non_linguistic
from corpusscore.guards.non_translatables import NON_TRANSLATABLES, mismatch_behind
from corpusscore.guards.normalisation import plain_text
from corpusscore.guards.scan import CONTROLS, LINE_SEPARATORS, TextScan, code_points, runs_away, scan_texts
from corpusscore.guards.spelling import find_ill_formed
from corpusscore.guards.unmatched_items import MAX_QUOTED
from corpusscore.guards.unscorable import MAX_WORDS as MAX_WORDS
from corpusscore.guards.unscorable import unscorable_faults
from corpusscore.guards.untranslated import quote_untranslated
from corpusscore.io.chunk import Chunk
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.text.words import count_words

# Shorter text, and text with fewer words in lower case, is often a name or a title that stays as it is.
MIN_COPY_WORDS = 4
MIN_COPY_PLAIN_WORDS = 3

# A date and a time, with its zone, take no more words than this.
MAX_STAMP_WORDS = 6

# A side that no guard objects to.
_SOUND_TEXT = "text"
# The faults that a text shows by itself, each with its sign in the scan, and what finds it.
_IN_ONE_SIDE = {
    Fault.MOJIBAKE: (scan.MOJIBAKE_SIGN, find_mojibake),
    Fault.ILL_FORMED: (scan.SPELLING_SIGN, find_ill_formed),
}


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
    """Run the guards on a chunk, and keep the scans for finding duplicates and test overlap."""
    source, target = scan_texts(chunk.sources), scan_texts(chunk.targets)
    faults = unscorable_faults(chunk, max_words, (source, target))
    guarded = GuardedChunk(faults, source, target)

    def either(bits: int) -> NDArray[np.bool_]:
        return source.having(bits) | target.having(bits)

    def add(
        fault: Fault, where: NDArray[np.bool_], confirm: Callable[[str, str], object] | None = None
    ) -> None:
        """Add a fault where `confirm` agrees. A pair that cannot be scored gets no further one."""
        found = np.flatnonzero(where & (faults & UNSCORABLE.value == 0)).tolist()
        if confirm:
            found = [index for index in found if confirm(chunk.sources[index], chunk.targets[index])]
        faults[found] |= fault.value

    add(Fault.NON_LINGUISTIC, guarded.same_letters | _may_lack_words(source, target), is_non_linguistic)
    has_language = faults & (UNSCORABLE | Fault.NON_LINGUISTIC).value == 0
    add(Fault.COPIED, _copied(chunk.sources, guarded.same_letters & has_language))
    for (fault, (sign, find)), side in product(_IN_ONE_SIDE.items(), (source, target)):
        rows = np.flatnonzero(side.having(sign) & (faults & UNSCORABLE.value == 0)).tolist()
        faults[[row for row in rows if find(side.texts[row])]] |= fault.value
    add(
        Fault.REPETITION,
        runs_away(source.repeats, target.repeats) | runs_away(target.repeats, source.repeats),
    )
    for kind in NON_TRANSLATABLES:
        add(kind.fault, kind.suspects(source, target), kind.mismatch)
    add(Fault.DECORATION, either(scan.DECORATION_SIGN), _find_decoration)
    add(Fault.CONTROL, either(scan.CONTROL))
    add(Fault.LINE_SEPARATOR, either(scan.LINE_SEPARATOR))
    return guarded


def _copied(sources: list[str], same_letters: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """True where the sides have the same letters, and too many words for a name or a title."""
    texts = [plain_text(sources[index]) for index in np.flatnonzero(same_letters).tolist()]
    words, plain_words = count_words(texts)
    # A sentence's first word has a capital without being a name.
    sentences = np.array([text.rstrip().endswith((".", "!", "?")) for text in texts], bool)
    copied = same_letters.copy()
    copied[same_letters] = (words >= MIN_COPY_WORDS) & (plain_words + sentences >= MIN_COPY_PLAIN_WORDS)
    return copied


def _may_lack_words(source: TextScan, target: TextScan) -> NDArray[np.bool_]:
    """True where the letters of both sides may all lie in addresses, tags, placeholders or a time stamp."""
    signs = scan.ADDRESS_SIGN | scan.MARKUP_SIGN | scan.PLACEHOLDER_SIGN
    suspects = [
        side.having(signs)
        | ~side.having(scan.LETTERS)
        | (side.having(scan.DIGITS) & (side.spaced_words <= MAX_STAMP_WORDS))
        for side in (source, target)
    ]
    return np.asarray(suspects[0] & suspects[1])


def _find_decoration(source: str, target: str) -> str:
    found = lone_decoration(source, target) or lone_decoration(target, source)
    return (found.opening or found.closing).strip()


def quote_fault(fault: Fault, source: str, target: str) -> str:
    """The part of a pair that shows a fault, or nothing where the pair speaks for itself.

    It is the user's own text, so make it safe to show.
    """
    if mismatch := mismatch_behind(fault, source, target):
        return str(mismatch)
    if fault in _IN_ONE_SIDE:
        return _IN_ONE_SIDE[fault][1](source) or _IN_ONE_SIDE[fault][1](target) or ""
    match fault:
        case Fault.DECORATION:
            return _find_decoration(source, target)
        case Fault.COPIED_WORDS:
            return quote_untranslated(source, target)
        case Fault.CHATTER:
            return quote_chatter(source, target)
        case Fault.CONTROL | Fault.LINE_SEPARATOR:
            among = CONTROLS if fault == Fault.CONTROL else LINE_SEPARATORS
            return " ".join(code_points(source + target, among)[:MAX_QUOTED])
        case Fault.TOO_LONG:
            return f"{len(source):,} and {len(target):,} characters"
    return ""


def is_in_target(fault: Fault, source: str, target: str) -> bool:
    """Whether the target alone shows the fault. False for one that lies between the sides."""
    if fault == Fault.UNDECODABLE:
        return REPLACEMENT in target and REPLACEMENT not in source
    if fault == Fault.TOO_LONG:
        return len(target) > len(source)
    if mismatch := mismatch_behind(fault, source, target):
        return not mismatch.source_only
    if fault == Fault.COPIED_WORDS:
        return True
    if fault == Fault.DECORATION:
        return not lone_decoration(source, target)
    source_alone, target_alone = guard_chunk(Chunk(1, [source, _SOUND_TEXT], [_SOUND_TEXT, target])).tolist()
    return bool(fault.value & target_alone & ~source_alone)
