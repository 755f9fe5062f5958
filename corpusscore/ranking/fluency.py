"""Signals from n-gram counts: is each side in its language, and do its words come in a natural order?"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from corpusscore.ranking.ngrams import Ngrams, Symbols, count_ngrams, judge_symbols
from corpusscore.ranking.spans import Columns, Floats, best_stretches, means
from corpusscore.ranking.texts import SIDES, Sides, Texts

# What is counted. Endings stand in for parts of speech, which a small corpus has seen in most orders.
VIEWS: dict[str, Callable[[Texts], Symbols]] = {
    "letters": lambda side: side.letters,
    "forms": lambda side: Symbols(side.words.forms, side.words.starts),
    "endings": lambda side: Symbols(side.words.endings, side.words.starts),
}
NAMES = [f"{side}_{view}" for side in SIDES for view in VIEWS]

# One letter of a foreign name must not outweigh the words around it.
MOST_NATS = 4.0


def fit_fluency(sides: Sides) -> dict[str, Ngrams]:
    return {
        f"{name}_{view}": count_ngrams(symbols(side))
        for name, side in zip(SIDES, sides, strict=True)
        for view, symbols in VIEWS.items()
    }


def fluency_signals(
    counts: Mapping[str, Ngrams], sides: Sides, own: Sides, counted: NDArray[np.bool_]
) -> Columns:
    columns: Columns = {}
    letter_counts = [counts[f"{name}_letters"] for name in SIDES]
    letters, own_letters = [side.letters for side in sides], [side.letters for side in own]
    for number, (name, side) in enumerate(zip(SIDES, sides, strict=True)):
        forms, endings = (
            judge_symbols(counts[f"{name}_{view}"], VIEWS[view](side), VIEWS[view](own[number]), counted)
            for view in ("forms", "endings")
        )
        surprisal, preference = preferences(letter_counts, letters, own_letters, counted, number)
        by_letter, by_word = side.letters.ended_starts, VIEWS["forms"](side).ended_starts
        signals: Columns = {
            "spelling": means(surprisal, by_letter),
            "language": means(preference, by_letter),
            "borrowing": np.divide(
                best_stretches(-preference, by_letter), np.diff(by_letter), dtype=np.float32
            ),
            "rarity": means(forms.rarity, by_word),
            "fluency": means(forms.cohesion, by_word),
            "grammar": means(endings.cohesion, by_word),
            "break": best_stretches(-endings.cohesion, by_word),
            "opening": endings.cohesion[by_word[:-1]],
            "closing": endings.surprisal[by_word[1:] - 1],
        }
        columns |= {f"{name}_{signal}": values for signal, values in signals.items()}
    return columns


def preferences(
    counts: Sequence[Ngrams],
    letters: Sequence[Symbols],
    own: Sequence[Symbols],
    counted: NDArray[np.bool_],
    side: int,
) -> tuple[Floats, Floats]:
    """For each letter of one side: its surprisal there, and how much more it would be on the other side."""
    here, there = (
        judge_symbols(counts[at], letters[side], own[at], counted).surprisal for at in (side, 1 - side)
    )
    return here, np.clip(there - here, -MOST_NATS, MOST_NATS)
