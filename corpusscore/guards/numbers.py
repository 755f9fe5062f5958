"""Read the numbers of two sides and match them, allowing for what a good translator does to them."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.markup import without_markup
from corpusscore.guards.normalisation import without_subwords

# Larger numbers are seldom written out in words.
MAX_SPELT = 100

_ENGLISH_UNITS = """zero one|first|once|january two|second|twice|both|february three|third|march
    four|fourth|april five|fifth|may six|sixth|june seven|seventh|july eight|eighth|august
    nine|ninth|september ten|tenth|october eleven|eleventh|november twelve|twelfth|dozen|december"""
_TEENS = "thir four fif six seven eigh nine"
_TENS = "twen thir for fif six seven eigh nine"
_VALUE_OF_WORD = {
    **{word: value for value, words in enumerate(_ENGLISH_UNITS.split()) for word in words.split("|")},
    **{stem + end: value for value, stem in enumerate(_TEENS.split(), 13) for end in ("teen", "teenth")},
    **{
        stem + end: 10 * tens for tens, stem in enumerate(_TENS.split(), 2) for end in ("ty", "ties", "tieth")
    },
    "hundred": 100,
}
_HAN_DIGITS = "一二三四五六七八九"
_VALUE_OF_HAN = {"两": 2, "兩": 2, "": 0} | {digit: value for value, digit in enumerate(_HAN_DIGITS, 1)}

_LOWER_CASE_WORD = re.compile("[a-z]+")
_HAN = re.compile(f"([{_HAN_DIGITS}]?)十([{_HAN_DIGITS}]?)|([{_HAN_DIGITS}两兩])")

_MYRIADS = {"万": 1e4, "萬": 1e4, "만": 1e4, "億": 1e8, "亿": 1e8, "억": 1e8, "兆": 1e12, "조": 1e12}
_WITHIN_A_MYRIAD = {"千": 1e3, "천": 1e3, "百": 1e2, "백": 1e2}
_UNITS = "".join([*_MYRIADS, *_WITHIN_A_MYRIAD])
_GROUPING = ",.'’ \xa0\u2009\u202f٬،，"
_MONTH_SIGNS = ("月", " 月", "월")
_DECIMAL = ".,٫،·．"

# Longer runs of digits are read in parts, which keeps every value exact as a float.
_INDIAN = r"[1-9]\d?(?:,\d\d){1,4},\d{3}(?!\d)"
_GROUPED = rf"(?!0)\d{{1,3}}(?:[{_GROUPING}]\d{{3}}(?!\d)){{1,4}}"
_WHOLE = rf"{_INDIAN}|{_GROUPED}|\d{{1,15}}"
_NUMBER = re.compile(rf"({_WHOLE})(?:[{_DECIMAL}](\d{{1,15}}))?([{_UNITS}]*)")
_DIGIT = re.compile(r"\d")
_RUN = re.compile(r"\d{1,15}")
_NOT_A_DIGIT = re.compile(r"\D")

# A converted measure is rounded: 10 miles become 15 km as often as 16.
CONVERSION_TOLERANCE = 0.12
CELSIUS_TOLERANCE = 2.5
# 888,000 may become "over 880,000". Below this lie years, which nobody rounds.
MIN_ROUNDED = 2200
ROUNDING_TOLERANCE = 0.02

# Years to add to those of the Buddhist, Solar Hijri, Minguo, Showa, Heisei and Reiwa eras.
_ERAS = (-543, 621, 622, 1911, 1925, 1988, 2018)
_SCALE_WORD = re.compile(
    r"illi[oóa]|ilj[oa]|ili[oóaõ]|ilh[õã]|thousand|lakh|crore|\b(?:mil|mio|mrd|mld|mln)\b|"
    r"\d ?(?:bn|m|k)\b|лион|лиард|млн|млрд|[万萬億亿만억]|लाख|करोड़|ล้าน"
)
_METRIC_FACTORS = {
    unit: factors
    for units, factors in {
        "mile miles mph mi": (1.609, 1609.0, 2.59),
        "foot feet ft ' ′": (0.3048, 30.48, 0.0929),
        'inch inches " ″': (2.54, 25.4, 0.0254),
        "yard yards yd yds": (0.9144,),
        "pound pounds lb lbs": (0.4536, 453.6),
        "ounce ounces oz": (28.35,),
        "stone stones": (6.35,),
        "gallon gallons": (3.785, 4.546),
        "acre acres": (0.4047, 4047.0, 0.004047),
        "knot knots": (1.852,),
    }.items()
    for unit in units.split()
}
_FAHRENHEIT = frozenset({"f", "fahrenheit", "degree", "degrees"})
_UNIT_WORD = re.compile(r"""[a-z]+|(?<=\d)['′"″]""")

# Matching the leftovers is quadratic. Past this many, the sides differ whatever it would find.
MAX_LEFTOVERS = 40


class Numeral(NamedTuple):
    """A number as a text writes it, with its value."""

    text: str
    value: float
    fractional: bool = False
    month: bool = False  # as in 6月, which most languages translate with a name

    def runs(self) -> list["Numeral"]:
        """The same digits, read as the parts of a date, a time or a list. Each keeps the whole text."""
        return [Numeral(self.text, float(run), month=self.month) for run in _RUN.findall(self.text)]

    def digits(self) -> str:
        """The digits alone, in ASCII."""
        return "".join(str(unicodedata.decimal(digit)) for digit in _NOT_A_DIGIT.sub("", self.text))


class NumberComparison(NamedTuple):
    """How many numbers the sides of a pair share, and those that are left on each."""

    matched: int
    source_only: list[Numeral]
    target_only: list[Numeral]

    @property
    def conflict(self) -> bool:
        """Whether both sides have a number left. One alone proves nothing: the other may spell it out."""
        return bool(self.source_only and self.target_only)

    def unmatched_texts(self) -> list[list[str]]:
        """For each side, the numbers that the other lacks, as they were written."""
        return [list(dict.fromkeys(n.text for n in side)) for side in (self.source_only, self.target_only)]


class NumberAgreement(NamedTuple):
    """For each pair, how many numbers match and how many do not. One that both sides have counts once."""

    matched: NDArray[np.int32]
    unmatched: NDArray[np.int32]


def number_agreement(sources: Sequence[str], targets: Sequence[str]) -> NumberAgreement:
    """The matched and unmatched numbers of many pairs, for the noise scorer."""
    matched, unmatched = np.zeros((2, len(sources)), np.int32)
    for index, (source, target) in enumerate(zip(sources, targets, strict=True)):
        if _DIGIT.search(source) or _DIGIT.search(target):
            comparison = compare_numbers(source, target)
            matched[index] = comparison.matched
            unmatched[index] = sum(map(len, comparison.unmatched_texts()))
    return NumberAgreement(matched, unmatched)


def compare_numbers(source: str, target: str) -> NumberComparison:
    """Match the numbers by ever looser rules, each rule seeing only what the earlier ones left."""
    state = _match_values(NumberComparison(0, read_numerals(source), read_numerals(target)))
    if state.conflict and len(state.source_only) + len(state.target_only) <= MAX_LEFTOVERS:
        state = _match_rewritten(state, f"{source} {target}")
    source_only, target_only = _unspelt(state.source_only, target), _unspelt(state.target_only, source)
    spelt = len(state.source_only) + len(state.target_only) - len(source_only) - len(target_only)
    return NumberComparison(state.matched + spelt, source_only, target_only)


def read_numerals(text: str) -> list[Numeral]:
    """The numbers that a text writes in digits, however its language groups them."""
    text = without_markup(without_subwords(text))
    numerals: list[Numeral] = []
    compound_ends = -1
    closed = 0.0  # of a compound such as 1億2千500万, the part up to its last myriad
    for found in _find_numbers(text):
        whole, fraction, units = found.groups()
        value = float(f"{whole if whole.isdecimal() else _NOT_A_DIGIT.sub('', whole)}.{fraction or 0}")
        written, pending = found[0], 0.0
        if found.start() == compound_ends:
            head = numerals.pop()
            written, pending = head.text + written, head.value - closed
        else:
            closed = 0.0
        for unit in units[:3]:
            if unit in _MYRIADS:
                value, pending = (pending + value) * _MYRIADS[unit], 0.0
            else:
                value *= _WITHIN_A_MYRIAD[unit]
        month = value <= 12 and text.startswith(_MONTH_SIGNS, found.end())
        numerals.append(Numeral(written, closed + pending + value, fraction is not None, month))
        if units:
            compound_ends = found.end()
            closed += value if units[-1] in _MYRIADS else 0.0
    return numerals


def _find_numbers(text: str) -> Iterator[re.Match[str]]:
    """The matches of `_NUMBER`, found faster than by `finditer`, which tries it at every letter."""
    position = 0
    while (digit := _DIGIT.search(text, position)) and (found := _NUMBER.match(text, digit.start())):
        position = found.end()
        yield found


def _spelt_values(text: str) -> set[int]:
    """The values up to 100 that the text gives in English words or Han numerals."""
    values, previous = set(), 0
    for word in _LOWER_CASE_WORD.findall(text.lower()):
        value = _VALUE_OF_WORD.get(word, -1)
        values.update([value, previous + value] if previous >= 20 and 0 < value < 10 else [value])
        previous = value
    if not text.isascii():
        for tens, units, alone in _HAN.findall(text):
            values.add(_VALUE_OF_HAN[alone] or 10 * (_VALUE_OF_HAN[tens] or 1) + _VALUE_OF_HAN[units])
    return values - {-1}


def _unspelt(numbers: list[Numeral], other_side: str) -> list[Numeral]:
    """The numbers that the other side does not give in words."""
    spelt = _spelt_values(other_side) if any(number.value <= MAX_SPELT for number in numbers) else set()
    return [number for number in numbers if number.value not in spelt and not number.month]


def _match_values(state: NumberComparison) -> NumberComparison:
    """Match equal values, however often a side repeats one."""
    shared = {number.value for number in state.source_only} & {number.value for number in state.target_only}
    return NumberComparison(
        state.matched + len(shared),
        [number for number in state.source_only if number.value not in shared],
        [number for number in state.target_only if number.value not in shared],
    )


def _match_rewritten(state: NumberComparison, both: str) -> NumberComparison:
    """Match what is left as converted quantities, then as regrouped digits, then as times and years."""
    state = _match(state, _Rewriting(both).same_quantity)
    if state.conflict and _digits(state.source_only) == _digits(state.target_only):
        return NumberComparison(state.matched + 1, [], [])
    if state.conflict:
        state = _match_values(
            NumberComparison(state.matched, _runs(state.source_only), _runs(state.target_only))
        )
    return _match(state, _same_time)


def _match(state: NumberComparison, stands_for: Callable[[Numeral, Numeral], bool]) -> NumberComparison:
    """Pair each number with the first on the other side that it stands for, either way round."""
    source_only, target_only = [], list(state.target_only)
    for number in state.source_only:
        for other in target_only:
            if stands_for(number, other) or stands_for(other, number):
                target_only.remove(other)
                break
        else:
            source_only.append(number)
    return NumberComparison(
        state.matched + len(state.source_only) - len(source_only), source_only, target_only
    )


def _digits(numbers: list[Numeral]) -> str:
    return "".join(number.digits() for number in numbers)


def _runs(numbers: list[Numeral]) -> list[Numeral]:
    """The runs of digits, without the zeros of 9:00 and 5.00, which a translation may drop."""
    return [run for number in numbers for run in number.runs() if run.value or run.text == "0"]


class _Rewriting:
    """The changes of scale and unit that the words of a pair allow."""

    def __init__(self, text: str) -> None:
        self._text = text.lower()
        words = set(_UNIT_WORD.findall(self._text))
        self._factors = [
            factor for unit in words & _METRIC_FACTORS.keys() for factor in _METRIC_FACTORS[unit]
        ]
        self._fahrenheit = not _FAHRENHEIT.isdisjoint(words)
        self._swahili_clock = "saa" in words  # it counts the hours from six

    def same_quantity(self, one: Numeral, other: Numeral) -> bool:
        return self._rescaled(one, other) or self._converted(one.value, other.value) or _rounded(one, other)

    def _rescaled(self, small: Numeral, large: Numeral) -> bool:
        """Whether only the scale differs: 2 million and 2,000,000, or 1.8 m and 180 cm; not 40 and 400."""
        return _significant_digits(small.value) == _significant_digits(large.value) and (
            small.fractional or large.value >= 1000 * small.value or self._has_scale_word
        )

    def _converted(self, given: float, other: float) -> bool:
        if self._swahili_clock and given <= 24 and other <= 12 and (given - other) % 12 == 6:
            return True
        if self._fahrenheit and abs((given - 32) / 1.8 - other) <= CELSIUS_TOLERANCE:
            return True
        return any(abs(given * factor - other) <= CONVERSION_TOLERANCE * other for factor in self._factors)

    @cached_property
    def _has_scale_word(self) -> bool:
        return bool(_SCALE_WORD.search(self._text))


def _same_time(one: Numeral, other: Numeral) -> bool:
    """Whether these are the same hour, year or century by another convention."""
    short, full = one.value, other.value
    if 1 <= short <= 12 and full in (short + 12, short % 12, 100 * short + 1200):
        return True
    return 1000 <= full <= 2100 and (
        short == full % 100 or full == 100 * (short - 1) or (full >= 1900 and full - short in _ERAS)
    )


def _rounded(rough: Numeral, exact: Numeral) -> bool:
    return (
        exact.value >= MIN_ROUNDED
        and abs(rough.value - exact.value) <= ROUNDING_TOLERANCE * exact.value
        and len(_significant_digits(rough.value)) <= 2 < len(_significant_digits(exact.value))
    )


@lru_cache(maxsize=4096)
def _significant_digits(value: float) -> str:
    return f"{value:.14e}".partition("e")[0].replace(".", "").rstrip("0")
