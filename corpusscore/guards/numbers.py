"""Whether the numbers of two sides agree, allowing for what a good translator does to them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.number_words import MOST_SPELT, spelt_values
from corpusscore.guards.numerals import DIGIT, Numeral, read_numerals
from corpusscore.guards.rewriting import Rewriting, same_time

# Matching the leftovers is quadratic. Past this many, the sides differ whatever it would find.
MOST_LEFTOVERS = 40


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
        if DIGIT.search(source) or DIGIT.search(target):
            comparison = compare_numbers(source, target)
            matched[index] = comparison.matched
            unmatched[index] = sum(map(len, comparison.unmatched_texts()))
    return NumberAgreement(matched, unmatched)


def compare_numbers(source: str, target: str) -> Comparison:
    """Match the numbers by ever looser rules, each rule seeing only what the earlier ones left."""
    state = _match_values(Comparison(0, read_numerals(source), read_numerals(target)))
    if state.conflict and len(state.source_only) + len(state.target_only) <= MOST_LEFTOVERS:
        state = _match_rewritten(state, f"{source} {target}")
    source_only, target_only = _unspelt(state.source_only, target), _unspelt(state.target_only, source)
    spelt = len(state.source_only) + len(state.target_only) - len(source_only) - len(target_only)
    return Comparison(state.matched + spelt, source_only, target_only)


def _unspelt(numbers: list[Numeral], other_side: str) -> list[Numeral]:
    """Those that the other side does not give in words."""
    spelt = spelt_values(other_side) if any(number.value <= MOST_SPELT for number in numbers) else set()
    return [number for number in numbers if number.value not in spelt and not number.month]


def _match_rewritten(state: Comparison, both: str) -> Comparison:
    state = _match(state, Rewriting(both).same_quantity)
    if state.conflict and _digits(state.source_only) == _digits(state.target_only):
        return Comparison(state.matched + 1, [], [])
    if state.conflict:
        state = _match_values(Comparison(state.matched, _runs(state.source_only), _runs(state.target_only)))
    return _match(state, same_time)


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
