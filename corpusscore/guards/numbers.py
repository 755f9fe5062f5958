"""Whether the numbers of two sides agree, allowing for what a good translator does to them."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.numerals import Numeral, read_numerals

# Matching the leftovers is quadratic. Past this many, the sides differ whatever it would find.
MOST_LEFTOVERS = 40
# A converted measure is rounded: 10 miles become 15 km as often as 16.
CONVERSION_TOLERANCE = 0.12
FAHRENHEIT_TOLERANCE = 2.5
# 888,000 may become "over 880,000". Below this lie years, which nobody rounds.
LEAST_ROUNDED = 2200
ROUNDING_TOLERANCE = 0.02
# Years to add to those of the Buddhist, Solar Hijri, Minguo, Showa, Heisei and Reiwa eras.
_ERAS = (-543, 621, 622, 1911, 1925, 1988, 2018)

_DIGIT = re.compile(r"\d")
_SCALE_WORD = re.compile(
    r"illi[oóa]|ilj[oa]|ili[oóaõ]|ilh[õã]|illó|thousand|lakh|crore|\b(?:mil|mio|mrd|mld|mln)\b|"
    r"\d ?(?:bn|m|k)\b|лион|лиард|млн|млрд|[万萬億亿만억]|लाख|करोड़|ล้าน",
    re.IGNORECASE,
)
_CONVERSIONS = [
    (re.compile(rf"(?<![a-z])(?:{unit})(?![a-z])", re.IGNORECASE), factors)
    for unit, factors in {
        "miles?|mph|mi": (1.609, 1609.0, 2.59),
        "f[eo]{2}t|ft": (0.3048, 30.48, 0.0929),
        "inch(?:es)?|\\din": (2.54, 25.4, 0.0254),
        "yards?|yds?": (0.9144,),
        "pounds?|lbs?": (0.4536, 453.6),
        "ounces?|oz": (28.35,),
        "stones?": (6.35,),
        "gallons?": (3.785, 4.546),
        "acres?": (0.4047, 4047.0, 0.004047),
        "knots?": (1.852,),
    }.items()
]
_FAHRENHEIT = re.compile(r"fahrenheit|degrees|[\d°º] ?F\b", re.IGNORECASE)


class Comparison(NamedTuple):
    matched: int
    source_only: list[Numeral]
    target_only: list[Numeral]

    @property
    def conflict(self) -> bool:
        """A number on one side alone proves nothing, since the other side may spell it out."""
        return bool(self.source_only and self.target_only)

    def unmatched_texts(self) -> list[list[str]]:
        """For each side, the numbers that the other lacks, as they were written."""
        return [list(dict.fromkeys(n.text for n in side)) for side in (self.source_only, self.target_only)]


class NumberAgreement(NamedTuple):
    """Counts for each pair. A number that both sides have counts once."""

    matched: NDArray[np.int32]
    unmatched: NDArray[np.int32]


def number_agreement(sources: Sequence[str], targets: Sequence[str]) -> NumberAgreement:
    matched, unmatched = np.zeros((2, len(sources)), np.int32)
    for index, (source, target) in enumerate(zip(sources, targets, strict=True)):
        if _DIGIT.search(source) or _DIGIT.search(target):
            comparison = compare_numbers(source, target)
            matched[index] = comparison.matched
            unmatched[index] = sum(map(len, comparison.unmatched_texts()))
    return NumberAgreement(matched, unmatched)


def compare_numbers(source: str, target: str) -> Comparison:
    """Match the numbers by ever looser rules, each rule seeing only what the earlier ones left."""
    state = _match_values(Comparison(0, read_numerals(source), read_numerals(target)))
    if not state.conflict or len(state.source_only) + len(state.target_only) > MOST_LEFTOVERS:
        return state
    both = f"{source} {target}"
    scaled = bool(_SCALE_WORD.search(both))
    state = _match(state, lambda one, other: _rescaled(one, other, scaled) or _rounded(one, other))
    state = _match(state, lambda one, other: _converted(one.value, other.value, both))
    if state.conflict and _digits(state.source_only) == _digits(state.target_only):
        return Comparison(state.matched + 1, [], [])
    if state.conflict:
        state = _match_values(Comparison(state.matched, _runs(state.source_only), _runs(state.target_only)))
    return _match(state, lambda one, other: _same_time(one.value, other.value))


def _match_values(state: Comparison) -> Comparison:
    """How often a side repeats a number is free."""
    shared = {number.value for number in state.source_only} & {number.value for number in state.target_only}
    return Comparison(
        state.matched + len(shared),
        [number for number in state.source_only if number.value not in shared],
        [number for number in state.target_only if number.value not in shared],
    )


def _match(state: Comparison, stands_for: Callable[[Numeral, Numeral], bool]) -> Comparison:
    source_only, target_only = [], list(state.target_only)
    for number in state.source_only:
        for other in target_only:
            if stands_for(number, other) or stands_for(other, number):
                target_only.remove(other)
                break
        else:
            source_only.append(number)
    return Comparison(state.matched + len(state.source_only) - len(source_only), source_only, target_only)


def _digits(numbers: list[Numeral]) -> str:
    return "".join(number.digits() for number in numbers)


def _runs(numbers: list[Numeral]) -> list[Numeral]:
    """Without the zeros of 9:00 and 5.00, which a translation may drop."""
    return [run for number in numbers for run in number.runs() if run.value or run.text == "0"]


def _rescaled(small: Numeral, large: Numeral, scale_word: bool) -> bool:
    """As with 2 million and 2,000,000, 1.8 m and 180 cm, or 3 billion and 30亿; but not 40 and 400."""
    return small.significant_digits() == large.significant_digits() and (
        scale_word or small.fractional or large.value >= 1000 * small.value
    )


def _rounded(rough: Numeral, exact: Numeral) -> bool:
    return (
        exact.value >= LEAST_ROUNDED
        and len(rough.significant_digits()) <= 2 < len(exact.significant_digits())
        and abs(rough.value - exact.value) <= ROUNDING_TOLERANCE * exact.value
    )


def _converted(imperial: float, metric: float, text: str) -> bool:
    if abs((imperial - 32) / 1.8 - metric) <= FAHRENHEIT_TOLERANCE and _FAHRENHEIT.search(text):
        return True
    return any(
        abs(imperial * factor - metric) <= CONVERSION_TOLERANCE * metric and unit.search(text)
        for unit, factors in _CONVERSIONS
        for factor in factors
    )


def _same_time(short: float, full: float) -> bool:
    """The same hour, year or century by another convention."""
    if 1 <= short <= 12 and full in (short + 12, short % 12, 100 * short, 100 * short + 1200):
        return True
    return 1000 <= full <= 2100 and (
        short == full % 100 or full == 100 * (short - 1) or (full >= 1900 and full - short in _ERAS)
    )
