"""The guard for numbers: those that differ, and that no conversion or regrouping explains."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.addresses import without_addresses
from corpusscore.guards.currencies import without_converted
from corpusscore.guards.mismatch import NO_MISMATCH, Mismatch
from corpusscore.guards.numbers import Numeral, compare_numbers
from corpusscore.guards.scan import DIGITS, TextScan

# Good translations leave a number unmatched on each side about this often, so a document needs several.
CHARACTERS_PER_STRAY_NUMBER = 1200
# Telephone, account and order numbers have so many digits, and each country groups them in its own way.
CODE_DIGITS = range(6, 35)
_GROUPED_CODE = re.compile(r"\+?\(?\d+(?:(?:\)? ?[-–/.] ?|\)? \(?|[()\xa0\u202f])\d+){0,12}")
_GROUP = re.compile(r"\d+")
_COUNTRY_CODE = re.compile(r"(?:\+|\b00)\d{1,3}[ .-]?(?:\(0\) ?|\()?$")


def digits_differ(source: TextScan, target: TextScan) -> NDArray[np.bool_]:
    return np.asarray(source.having(DIGITS) & target.having(DIGITS) & (source.digit_key != target.digit_key))


def number_mismatch(source: str, target: str) -> Mismatch:
    """The numbers that differ, apart from those in addresses, converted amounts and regrouped codes."""
    if not compare_numbers(source, target).conflict:
        return NO_MISMATCH
    pair = without_converted(without_addresses(source), without_addresses(target))
    comparison = compare_numbers(*_without_shared_codes(*pair))
    strays = min(len(comparison.source_only), len(comparison.target_only))
    is_conflict = strays > max(len(source), len(target)) // CHARACTERS_PER_STRAY_NUMBER
    return Mismatch(*comparison.unmatched_texts()) if is_conflict else NO_MISMATCH


def _without_shared_codes(source: str, target: str) -> tuple[str, str]:
    """The pair without the long runs of digits that both sides have, however they are grouped."""
    sides = [source, target]
    codes = [dict(_codes(text)) for text in sides]
    for digits in sorted(codes[0].keys() & codes[1].keys(), key=lambda digits: (-len(digits), digits)):
        for side, (start, end) in enumerate(found[digits] for found in codes):
            if prefix := _COUNTRY_CODE.search(sides[side], max(start - 12, 0), start):
                start = prefix.start()
            sides[side] = sides[side][:start] + " " * (end - start) + sides[side][end:]
    return sides[0], sides[1]


def _codes(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """The digits of every stretch of neighbouring groups, without leading zeros, and where it stands."""
    for code in _GROUPED_CODE.finditer(text):
        groups = list(_GROUP.finditer(text, *code.span()))
        for at, first in enumerate(groups):
            for last in groups[at:]:
                digits = Numeral(text[first.start() : last.end()], 0).digits().lstrip("0")
                if len(digits) in CODE_DIGITS:
                    yield digits, (first.start(), last.end())
