"""Non-translatables, which both sides must have: numbers, currencies, addresses, placeholders and tags."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards import scan
from corpusscore.guards.addresses import address_mismatch, without_addresses
from corpusscore.guards.currencies import currency_mismatch, without_converted
from corpusscore.guards.markup import markup_mismatch
from corpusscore.guards.numbers import Numeral, compare_numbers
from corpusscore.guards.placeholders import placeholder_mismatch
from corpusscore.guards.preprocessing import without_subwords
from corpusscore.guards.scan import TextScan
from corpusscore.guards.unmatched_items import NO_MISMATCH, Mismatch
from corpusscore.reasons import Fault

# Telephone, account and order numbers have so many digits, and each country groups them in its own way.
CODE_DIGITS = range(6, 35)
_GROUPED_CODE = re.compile(r"\+?\(?\d+(?:(?:\)? ?[-–/.] ?|\)? \(?|[()\xa0\u202f])\d+){0,12}")
_GROUP = re.compile(r"\d+")
_COUNTRY_CODE = re.compile(r"(?:\+|\b00)\d{1,3}[ .-]?(?:\(0\) ?|\()?$")


class NonTranslatable(NamedTuple):
    """The guard for one kind of item that a translation must carry over."""

    suspects: Callable[[TextScan, TextScan], NDArray[np.bool_]]  # no other pair can have a mismatch
    compare: Callable[[str, str], Mismatch]

    def mismatch(self, source: str, target: str) -> Mismatch:
        return self.compare(without_subwords(source), without_subwords(target))


def number_mismatch(source: str, target: str) -> Mismatch:
    """The numbers that differ, apart from those in addresses, converted amounts and regrouped codes."""
    if not compare_numbers(source, target).conflict:
        return NO_MISMATCH
    pair = without_converted(without_addresses(source), without_addresses(target))
    comparison = compare_numbers(*_without_shared_codes(*pair))
    return Mismatch(*comparison.unmatched_texts()) if comparison.conflict else NO_MISMATCH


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


def _either_has(sign: int) -> Callable[[TextScan, TextScan], NDArray[np.bool_]]:
    return lambda source, target: source.having(sign) | target.having(sign)


def _both_have_digits(source: TextScan, target: TextScan) -> NDArray[np.bool_]:
    return source.having(scan.DIGITS) & target.having(scan.DIGITS)


def _digits_differ(source: TextScan, target: TextScan) -> NDArray[np.bool_]:
    return np.asarray(_both_have_digits(source, target) & (source.digit_key != target.digit_key))


NON_TRANSLATABLES = {
    Fault.NUMBERS: NonTranslatable(_digits_differ, number_mismatch),
    Fault.CURRENCY: NonTranslatable(_both_have_digits, currency_mismatch),
    Fault.ADDRESS: NonTranslatable(_either_has(scan.ADDRESS_SIGN), address_mismatch),
    Fault.PLACEHOLDERS: NonTranslatable(_either_has(scan.PLACEHOLDER_SIGN), placeholder_mismatch),
    Fault.MARKUP: NonTranslatable(_either_has(scan.MARKUP_SIGN), markup_mismatch),
}
