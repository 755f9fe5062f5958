"""A side that some tool has cut at a limit, so that its unfinished texts pile up at one length."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.findings import Finding
from corpusscore.guards.scan import TextScan
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.text.display import counted

# Each unit with the lowest limit that is believed, and how many lengths a pile may span: a cut may drop a
# space or part of a character, or go back to the last whole word.
_UNITS = {"words": (5, (1,)), "characters": (20, (1, 3, 12)), "bytes": (20, (1, 4))}
# A pile has so many times the texts of the lengths on either side, and so many more.
PILE_RATIO, MIN_PILE = 3, 8
# Beyond a limit lies at most this share of the pile's size, unless only a part of the corpus was cut.
MAX_BEYOND = 0.05
# A text is short if it has less than this share of the length that its partner leads one to expect.
SHORT = 0.75
# Where texts do not end in a stop, this share of a pile must be short. Twice that, if longer texts remain.
MIN_SHORT_SHARE = 0.25
MAX_MEASURED = 100_000

_MAX_LENGTH = 0xFFFF
_STOPS = np.array([ord(stop) for stop in ".!?。！？．।॥؟۔።፧։;;။។᱾\"'”“’»«)）」』"])
_NO_EVIDENCE = UNSCORABLE | Fault.DUPLICATE | Fault.NEAR_DUPLICATE | Fault.TEMPLATE | Fault.NON_LINGUISTIC
# What is kept of a text.
LENGTHS = np.dtype([*((unit, np.uint16) for unit in _UNITS), ("finished", np.bool_)])


class _Pile(NamedTuple):
    excess: float
    unit: str
    shortest: int
    limit: int


def lengths_of(side: TextScan) -> NDArray[np.void]:
    """The `LENGTHS` of each text. One that ends in dots is unfinished."""
    codes, starts = side.packed
    finished = np.isin(side.last, _STOPS)
    finished[finished] = codes.take(starts[1:][finished] - 2, mode="clip") != ord(".")
    lengths = np.minimum([side.spaced_words, side.packed.lengths, side.size], _MAX_LENGTH)
    return np.rec.fromarrays([*lengths, finished], LENGTHS)


def add_cut_faults(faults: NDArray[np.uint32], lengths: NDArray[np.void]) -> list[Finding]:
    """Add the fault to the pairs that a limit has cut, given their `LENGTHS` [pairs, 2], and name it."""
    findings, telling = [], faults & _NO_EVIDENCE.value == 0
    for name, (side, other) in (("source", lengths.T), ("target", lengths.T[::-1])):
        unfinished = telling & ~side["finished"]
        piles = [pile for unit in _UNITS for pile in _piles(np.bincount(side[unit][unfinished]), unit)]
        if piles and len(rows := _cut_rows(pile := max(piles), side, other, faults, telling)):
            faults[rows] |= Fault.CUT.value
            message = (
                f"The {name} side was cut at {pile.limit:,} {pile.unit}, where {counted(len(rows), 'text')} "
                "break off. Get the text from before the step that did this."
            )
            details = {"side": name, "limit": pile.limit, "unit": pile.unit, "pairs": len(rows)}
            findings.append(Finding("length_limit", message, details))
    return findings


def _cut_rows(
    pile: _Pile,
    side: NDArray[np.void],
    other: NDArray[np.void],
    faults: NDArray[np.uint32],
    telling: NDArray[np.bool_],
) -> NDArray[np.int64]:
    """The rows in a pile that were cut. None were if such texts are only alike, as labels or verses are."""
    sizes = side[pile.unit]
    rows = np.flatnonzero((sizes >= pile.shortest) & (sizes <= pile.limit) & (faults & UNSCORABLE.value == 0))
    below = np.flatnonzero(telling & (sizes < pile.shortest))[:MAX_MEASURED]
    ratios, uncut = (side["characters"][each] / other["characters"][each] for each in (rows, below))
    has_uncut = len(below) >= MIN_PILE
    # Without uncut texts, those that have lost least must serve.
    is_short = ratios < SHORT * (np.median(uncut) if has_uncut else np.quantile(ratios, 0.8))
    is_open = ~side["finished"][rows]
    short_share = is_short[is_open].mean()
    if np.count_nonzero(telling & (sizes > pile.limit)) > MAX_BEYOND * len(rows):
        return rows[is_open & (is_short | other["finished"][rows]) & (short_share > 2 * MIN_SHORT_SHARE)]
    is_cut = short_share > MIN_SHORT_SHARE or (has_uncut and side["finished"][below].mean() > 0.5)
    return rows[(is_open | is_short) & is_cut]


def _piles(counts: NDArray[np.int64], unit: str) -> Iterable[_Pile]:
    """For each width, the lengths whose `counts` stand out most from their neighbours', if enough."""
    lowest, widths = _UNITS[unit]
    for width in widths if len(counts) > lowest else ():
        # Of the lengths up to each, and of as many before and after those.
        sums = np.convolve(np.pad(counts[:_MAX_LENGTH], width), np.ones(width, np.int64))
        piles, around = sums[width:-width], np.maximum(sums[: -2 * width], sums[2 * width :])
        excess = (piles - around) * (piles >= PILE_RATIO * around + MIN_PILE)
        top = lowest + int(excess[lowest : len(counts)].argmax())
        if excess[top] > 0:
            # A wider pile must earn its width, which takes in sound texts too.
            yield _Pile(excess[top] * 0.98 ** min(width, 5), unit, top - width + 1, top)
