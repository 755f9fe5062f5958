"""Signals from a sentence encoder: how alike the sentences are, and their words. No torch."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.rank.signals.measurements import Measurements
from corpusscore.run_files import SIDES
from corpusscore.text.ragged import Floats, Ragged, Starts

WINDOW_WORDS = 4


@dataclass(frozen=True)
class SideMatches:
    """The tokens of one side of some pairs."""

    sizes: Ragged  # the visible characters of each
    # For each layer that is matched, each token's highest cosine with a token of the other side. It is NaN
    # beyond the encoder's length limit, and for a side whose partner was cut there.
    best: Columns


@dataclass(frozen=True)
class Matches:
    """What an encoder makes of some pairs."""

    cosines: Floats  # NaN where a side has no token
    sides: tuple[SideMatches, ...]  # none from an encoder without layers

    def added_to(self, measured: Measurements, chance: Mapping[str, float]) -> Measurements:
        """The measurements of the same pairs, with `similarity` and each word's best matches."""

        def above_chance(name: str, cosines: Floats) -> Floats:
            """Rescaled so that unrelated sentences get 0, and equal ones still 1."""
            return (cosines - chance[name]) / max(1 - chance[name], 0.01)

        clues: list[Columns] = [{}, {}]
        for own, words, side in zip(clues, (measured.source, measured.target), self.sides, strict=False):
            for name in filter(chance.__contains__, side.best):
                own[name] = above_chance(name, words.average_tokens(side.sizes, side.best[name]))
        # A side without a token has nothing in common with the other.
        similarity = np.nan_to_num(above_chance("similarity", self.cosines))
        measured = measured.with_more({"similarity": similarity}, *clues)
        return measured.with_more(match_signals(measured), {}, {})


def match_signals(measured: Measurements) -> Columns:
    """Each side's mean match, and that of its worst few words. NaN for a side that was not matched."""
    signals = {}
    for side, words in zip(SIDES, (measured.source, measured.target), strict=True):
        if "match" in words.clues:
            for name in ("match", "late_match"):
                signals[f"{side}_{name}"] = _lowest_means(words.clues[name], words.starts, sys.maxsize)
            signals[f"{side}_worst_match"] = _lowest_means(words.clues["match"], words.starts, WINDOW_WORDS)
    return signals


@compiled()
def _lowest_means(values: Floats, starts: Starts, window: int) -> Floats:
    """Each row's lowest mean of `window` neighbouring values, or of all if they are fewer, less any NaN."""
    lowest = np.full(len(starts) - 1, np.nan, np.float32)
    for row in range(len(lowest)):
        own = values[starts[row] : starts[row + 1]]
        own = own[np.isfinite(own)]
        size = min(window, len(own))
        for first in range(len(own) - size + 1 if size else 0):
            mean = own[first : first + size].mean()
            lowest[row] = min(lowest[row], mean) if first else mean
    return lowest
