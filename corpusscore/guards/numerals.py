"""Read the numbers of a text, however its language writes them."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from corpusscore.guards.markup import without_markup
from corpusscore.guards.preprocessing import without_subwords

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
DIGIT = re.compile(r"\d")
_RUN = re.compile(r"\d{1,15}")
_NOT_A_DIGIT = re.compile(r"\D")


class Numeral(NamedTuple):
    text: str
    value: float
    fractional: bool = False
    month: bool = False  # as in 6月, which most languages translate with a name

    def runs(self) -> list["Numeral"]:
        """The same digits, read as the parts of a date, a time or a list. Each keeps the whole text."""
        return [Numeral(self.text, float(run), month=self.month) for run in _RUN.findall(self.text)]

    def digits(self) -> str:
        return "".join(str(unicodedata.decimal(digit)) for digit in _NOT_A_DIGIT.sub("", self.text))


def read_numerals(text: str) -> list[Numeral]:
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
    """Several times faster than `finditer`, which would try the whole pattern at every letter."""
    position = 0
    while (digit := DIGIT.search(text, position)) and (found := _NUMBER.match(text, digit.start())):
        position = found.end()
        yield found
