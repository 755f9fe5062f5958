"""What becomes of every line in a repair, and the log that says so."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.coarse_path import find_coarse_path
from corpusscore.align.fine_path import SURE, find_fine_path, in_order
from corpusscore.align.sides import SOURCE, TARGET, LineRange, Sides
from corpusscore.align.sketches import is_blank

LineOutcomes = NDArray[np.uint8]

LOG_COLUMNS = ("output_line", "source_lines", "target_lines", "outcome")


class LineOutcome(IntEnum):
    """What a repair does with one line. Those from `PAIRED` on are kept. The log shows these names."""

    NO_PARTNER = 0  # the other side has no line to spare here
    UNSURE = 1  # it has, but nothing shows which
    PAIRED = 2
    JOINED = 3  # paired, together with the next line
    UNCONFIRMED = 4  # left with the partner that it had, though nothing confirms it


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


def log_rows(realignment: Realignment) -> Iterator[str]:
    """The log's tab-separated rows, in the order of the input. A line set aside has no output line."""
    yield "\t".join(LOG_COLUMNS) + "\n"
    names = [outcome.name.lower() for outcome in LineOutcome]
    # One more paired line ends each side, so that the loops need no bounds.
    sources, targets = (outcomes.tobytes() + bytes([LineOutcome.PAIRED]) for outcomes in realignment.outcomes)
    source = target = written = 0
    while True:
        while sources[source] < LineOutcome.PAIRED:
            source += 1
            yield f"\t{source}\t\t{names[sources[source - 1]]}\n"
        while targets[target] < LineOutcome.PAIRED:
            target += 1
            yield f"\t\t{target}\t{names[targets[target - 1]]}\n"
        if source == len(realignment.sources):
            return
        source_joined = sources[source] == LineOutcome.JOINED
        target_joined = targets[target] == LineOutcome.JOINED
        outcome = names[LineOutcome.JOINED if target_joined else sources[source]]
        written += 1
        yield f"{written}\t{_numbers(source, source_joined)}\t{_numbers(target, target_joined)}\t{outcome}\n"
        source, target = source + 1 + source_joined, target + 1 + target_joined


def _numbers(line: int, joined: bool) -> str:
    return f"{line + 1}+{line + 2}" if joined else f"{line + 1}"
