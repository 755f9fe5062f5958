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

_MAX_LENGTH = 0xFFFF
_STOPS = np.array([ord(stop) for stop in ".!?。！？．।॥؟۔።፧։;;။។᱾\"'”“’»«)）」』"])
_NO_EVIDENCE = UNSCORABLE | Fault.DUPLICATE | Fault.NEAR_DUPLICATE | Fault.TEMPLATE | Fault.NON_LINGUISTIC
# What is kept of a text.
LENGTHS = np.dtype([*((unit, np.uint16) for unit in _UNITS), ("finished", np.bool_)])


class _Pile(NamedTuple):
    excess: float
    unit: str
    lengths: range


def lengths_of(side: TextScan) -> NDArray[np.void]:
    """The `LENGTHS` of each text. One that ends in dots is unfinished."""
    finished = np.isin(side.last, _STOPS)
    finished[finished] = [not side.texts[row].endswith("..") for row in np.flatnonzero(finished).tolist()]
    lengths = np.minimum([side.spaced_words, side.packed.lengths, side.size], _MAX_LENGTH)
    return np.rec.fromarrays([*lengths, finished], LENGTHS)


def add_cut_faults(faults: NDArray[np.uint32], lengths: NDArray[np.void]) -> list[Finding]:
    """Add the fault to the pairs that a limit has cut, given their `LENGTHS` [pairs, 2], and name it."""
    findings, telling = [], faults & _NO_EVIDENCE.value == 0
    for name, (side, other) in (("source", lengths.T), ("target", lengths.T[::-1])):
        unfinished = telling & ~side["finished"]
        piles = [pile for unit in _UNITS for pile in _piles(np.bincount(side[unit][unfinished]), unit)]
        if not piles:
            continue
        _, unit, span = max(piles, key=lambda pile: pile.excess)
        rows = np.flatnonzero((side[unit] >= span[0]) & (side[unit] <= span[-1]))
        rows = rows[faults[rows] & UNSCORABLE.value == 0]
        is_short = _ratios(side, other, rows) < SHORT * _usual_ratio(
            side, other, telling & (side[unit] < span[0])
        )
        is_cut = ~side["finished"][rows]
        if np.count_nonzero(telling & (side[unit] > span[-1])) <= MAX_BEYOND * len(rows):
            is_cut |= is_short
        elif 2 * np.count_nonzero(is_cut & is_short) > np.count_nonzero(is_cut):
            is_cut &= is_short | other["finished"][rows]
        else:
            continue
        faults[rows[is_cut]] |= Fault.CUT.value
        limit, pairs = span[-1], int(is_cut.sum())
        message = (
            f"The {name} side was cut at {limit:,} {unit}: {counted(pairs, 'text')} break off there. "
            "Get the text from before that step."
        )
        findings.append(
            Finding("length_limit", message, {"side": name, "limit": limit, "unit": unit, "pairs": pairs})
        )
    return findings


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
            yield _Pile(excess[top] * 0.98 ** min(width, 5), unit, range(top - width + 1, top + 1))


def _ratios(side: NDArray[np.void], other: NDArray[np.void], rows: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.asarray(side["characters"][rows] / other["characters"][rows])


def _usual_ratio(side: NDArray[np.void], other: NDArray[np.void], uncut: NDArray[np.bool_]) -> float:
    return float(np.median(_ratios(side, other, np.flatnonzero(uncut)[:100_000]))) if uncut.any() else 0.0
