"""What becomes of every line in a repair, and the rows that the lines then make."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.coarse_path import find_coarse_path
from corpusscore.align.fine_path import SURE, find_fine_path, in_order
from corpusscore.align.sides import SOURCE, TARGET, LineRange, Sides
from corpusscore.align.sketches import is_blank

LineOutcomes = NDArray[np.uint8]


class LineOutcome(IntEnum):
    """What a repair does with one line. Those from `PAIRED` on are kept. The log shows these names."""

    NO_PARTNER = 0  # the other side has no line to spare here
    UNSURE = 1  # it has, but nothing shows which
    PAIRED = 2
    JOINED = 3  # paired, together with the next line
    UNCONFIRMED = 4  # left with the partner that it had, though nothing confirms it


@dataclass(frozen=True)
class Arrangement:
    """Rows in which every line stands once, in order. A line without a partner has a row to itself."""

    sizes: NDArray[np.uint8]  # [2, rows]: how many lines of each side a row takes, from 0 to 2
    outcomes: LineOutcomes  # of each row

    @property
    def is_pair(self) -> NDArray[np.bool_]:
        return self.outcomes >= LineOutcome.PAIRED.value

    def numbers(self, side: int) -> Iterator[str]:
        """Each row's lines of one side, from 1, such as "12" or "12+13"."""
        sizes = self.sizes[side].tobytes()
        for size, last in zip(sizes, accumulate(sizes), strict=True):
            yield f"{last - 1}+{last}" if size == 2 else str(last) if size else ""


@dataclass(frozen=True)
class Realignment:
    """The outcome of every line. The kept lines of the two sides, once joined, pair off in order."""

    sources: LineOutcomes
    targets: LineOutcomes

    @property
    def outcomes(self) -> tuple[LineOutcomes, LineOutcomes]:
        return self.sources, self.targets

    @property
    def kept(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        return self.sources >= LineOutcome.PAIRED.value, self.targets >= LineOutcome.PAIRED.value

    @property
    def changes_nothing(self) -> bool:
        changes = (LineOutcome.NO_PARTNER, LineOutcome.UNSURE, LineOutcome.JOINED)
        return all(self.count(outcome) == (0, 0) for outcome in changes)

    def count(self, outcome: LineOutcome) -> tuple[int, int]:
        """How many source lines, and how many target lines, have this outcome."""
        return int((self.sources == outcome.value).sum()), int((self.targets == outcome.value).sum())

    def ranges(self, side: int, outcome: LineOutcome) -> Iterator[LineRange]:
        """The runs of lines of one side that have this outcome."""
        matching = self.outcomes[side] == outcome.value
        edges = np.flatnonzero(np.diff(matching, prepend=False, append=False)).tolist()
        return zip(edges[::2], edges[1::2], strict=True)

    def arranged(self) -> Arrangement:
        """The rows. Before each pair come the sources that were set aside there, and then the targets."""
        sources, targets = (side[~_follows_a_join(side)] for side in self.outcomes)
        source_kept, target_kept = (side >= LineOutcome.PAIRED.value for side in (sources, targets))
        places = 3 * np.cumsum(source_kept) - source_kept, 3 * np.cumsum(target_kept)[~target_kept] + 1
        order = np.argsort(np.concatenate(places), kind="stable")
        outcomes = np.concatenate([sources, targets[~target_kept]])[order]
        sizes = np.zeros((2, len(order)), np.uint8)
        sizes[SOURCE, order < len(sources)] = 1 + (sources == LineOutcome.JOINED.value)
        has_target = (order >= len(sources)) | (outcomes >= LineOutcome.PAIRED.value)
        sizes[TARGET, has_target] = 1 + (targets == LineOutcome.JOINED.value)
        outcomes[sizes[TARGET] == 2] = LineOutcome.JOINED
        return Arrangement(sizes, outcomes)

    def with_doubtful_pairs(self, sides: Sides) -> "Realignment":
        """The same with more pairs, for a scorer to judge.

        Between two sure pairs, lines pair off if the sides have equally many, or else stay as they were.
        """
        sources, targets = outcomes = self.sources.copy(), self.targets.copy()
        gaps = [
            np.cumsum(kept & ~_follows_a_join(side)) for side, kept in zip(outcomes, self.kept, strict=True)
        ]
        spare = [
            ~kept & ~is_blank(side)
            for side, kept in zip((sides.sources, sides.targets), self.kept, strict=True)
        ]
        counts = [np.bincount(gap[own], minlength=gap[-1] + 1) for gap, own in zip(gaps, spare, strict=True)]
        is_even, common = (counts[SOURCE] == counts[TARGET]) & (counts[SOURCE] > 0), min(map(len, outcomes))
        source_gaps, target_gaps = (gap[:common] for gap in gaps)
        in_place = (source_gaps == target_gaps) & ~is_even[source_gaps]
        in_place &= ~self.kept[SOURCE][:common] & ~self.kept[TARGET][:common]
        for side, gap, own in zip(outcomes, gaps, spare, strict=True):
            side[own & is_even[gap]] = side[:common][in_place] = LineOutcome.UNCONFIRMED
        return Realignment(sources, targets)


def _follows_a_join(outcomes: LineOutcomes) -> NDArray[np.bool_]:
    return np.roll(outcomes == LineOutcome.JOINED.value, 1)


def realign(sides: Sides, workers: int) -> Realignment:
    """The outcome of every line. Only sure links pair lines anew."""
    sources, targets = (np.zeros(len(side), np.uint8) for side in (sides.sources, sides.targets))
    if sides.padded:
        without_blanks = realign(sides.without_blanks(), workers)
        sources[~is_blank(sides.sources)], targets[~is_blank(sides.targets)] = without_blanks.outcomes
    elif len(sources) and len(targets):
        _fill_outcomes(sides, workers, sources, targets)
    return Realignment(sources, targets)


def _fill_outcomes(sides: Sides, workers: int, sources: LineOutcomes, targets: LineOutcomes) -> None:
    stretches = in_order(find_fine_path(find_coarse_path(sides, workers), [(0, len(sources))], SURE, workers))
    for stretch in stretches:
        sources[stretch.start : stretch.stop] = LineOutcome.PAIRED
        targets[stretch.target_start : stretch.target_stop] = LineOutcome.PAIRED
        if stretch.shape[SOURCE] == 2:
            sources[stretch.start] = LineOutcome.JOINED
        if stretch.shape[TARGET] == 2:
            targets[stretch.target_start] = LineOutcome.JOINED
    for before, after in pairwise(stretches):
        gaps = sources[before.stop : after.start], targets[before.target_stop : after.target_start]
        in_place = before.stop == before.target_stop and after.offset == 0
        # The spare lines of one side could belong at either end of the other's gap, but hardly in its middle.
        spare = min(map(len, gaps))
        outcome = LineOutcome.UNCONFIRMED if in_place else LineOutcome.UNSURE
        for gap in gaps:
            gap[:spare] = gap[len(gap) - spare :] = outcome
