"""What becomes of every line in a repair, and the rows that the lines then make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.coarse_path import find_coarse_path
from corpusscore.align.fine_path import SURE, find_fine_path
from corpusscore.align.sides import SOURCE, TARGET, Sides
from corpusscore.align.sketches import is_blank
from corpusscore.align.stretches import Stretch, between_ends, in_order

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

    @property
    def changes_nothing(self) -> bool:
        return bool((self.sizes == 1).all())

    def count(self, outcome: LineOutcome) -> int:
        return int((self.outcomes == outcome.value).sum())

    def numbers(self, side: int) -> Iterator[str]:
        """Each row's lines of one side, from 1, such as "12" or "12+13"."""
        sizes = self.sizes[side].tobytes()
        for size, last in zip(sizes, accumulate(sizes), strict=True):
            yield f"{last - 1}+{last}" if size == 2 else str(last) if size else ""


def realign(sides: Sides, workers: int, with_doubtful: bool = False) -> Arrangement:
    """The rows of a repair. Only sure links pair lines anew, unless a scorer will judge the doubtful too."""
    blank = [is_blank(side.sketches) for side in sides]
    if sides.spare_blanks:
        inner, kept = Sides(*(side.without_blanks() for side in sides)), [~own for own in blank]
    else:
        inner, kept = sides, [np.ones_like(own) for own in blank]
    outcomes = [np.zeros(len(side), np.uint8) for side in sides]
    if all(map(len, inner)):
        wanted = np.ones(len(inner.source), bool)
        stretches = find_fine_path(find_coarse_path(inner, workers), wanted, SURE, workers)
        # A row takes consecutive lines, so two that have a blank between them cannot be joined.
        source_next, target_next = (np.roll(own, -1)[own] for own in kept)
        stretches = [
            each
            for each in in_order(stretches)
            if not each.is_join
            or (source_next[each.start] if each.shape[SOURCE] == 2 else target_next[each.target_start])
        ]
        outcomes[SOURCE][kept[SOURCE]], outcomes[TARGET][kept[TARGET]] = _outcomes(
            stretches, *map(len, inner)
        )
    if with_doubtful:
        _pair_doubtful(outcomes, blank)
    return _arranged(outcomes)


def _outcomes(stretches: Sequence[Stretch], *lines: int) -> tuple[LineOutcomes, LineOutcomes]:
    sources, targets = (np.zeros(count, np.uint8) for count in lines)
    for stretch in stretches:
        sources[stretch.start : stretch.stop] = LineOutcome.PAIRED
        targets[stretch.target_start : stretch.target_stop] = LineOutcome.PAIRED
        if stretch.shape[SOURCE] == 2:
            sources[stretch.start] = LineOutcome.JOINED
        if stretch.shape[TARGET] == 2:
            targets[stretch.target_start] = LineOutcome.JOINED
    for before, after in pairwise(between_ends(stretches, *lines)):
        gaps = sources[before.stop : after.start], targets[before.target_stop : after.target_start]
        in_place = before.stop == before.target_stop and after.offset == 0
        # The spare lines of one side could belong at either end of the other's gap, but hardly in its middle.
        spare = min(map(len, gaps))
        outcome = LineOutcome.UNCONFIRMED if in_place else LineOutcome.UNSURE
        for gap in gaps:
            gap[:spare] = gap[len(gap) - spare :] = outcome
    return sources, targets


def _pair_doubtful(outcomes: Sequence[LineOutcomes], blank: Sequence[NDArray[np.bool_]]) -> None:
    """Between two sure pairs, lines pair off if the sides have equally many, or else stay as they were."""
    kept = [side >= LineOutcome.PAIRED.value for side in outcomes]
    gaps = [np.cumsum(own & ~_follows_a_join(side)) for side, own in zip(outcomes, kept, strict=True)]
    spare = [~kept[side] & ~blank[side] for side in (SOURCE, TARGET)]
    counts = [np.bincount(gap[own], minlength=gap[-1] + 1) for gap, own in zip(gaps, spare, strict=True)]
    is_even, common = (counts[SOURCE] == counts[TARGET]) & (counts[SOURCE] > 0), min(map(len, outcomes))
    source_gaps, target_gaps = (gap[:common] for gap in gaps)
    in_place = (source_gaps == target_gaps) & ~is_even[source_gaps]
    in_place &= ~kept[SOURCE][:common] & ~kept[TARGET][:common]
    for side, gap, own in zip(outcomes, gaps, spare, strict=True):
        side[own & is_even[gap]] = side[:common][in_place] = LineOutcome.UNCONFIRMED


def _arranged(of_lines: Sequence[LineOutcomes]) -> Arrangement:
    """Kept lines pair off in order. Before each pair come the sources set aside there, then the targets."""
    sources, targets = (side[~_follows_a_join(side)] for side in of_lines)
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


def _follows_a_join(outcomes: LineOutcomes) -> NDArray[np.bool_]:
    return np.roll(outcomes == LineOutcome.JOINED.value, 1)
