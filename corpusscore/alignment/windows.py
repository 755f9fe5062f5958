"""Cut the guide into windows, each small enough to align exactly and on its own."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from corpusscore.alignment.guide import Leg
from corpusscore.alignment.sides import Sides, Span

CORE_LINES = 256
# Lines on either side of the core, which only give it context.
MARGIN_LINES = 24
# Offsets tried beyond those that the guide names.
SLACK = 12
# The two sides of a longer jump are aligned apart, so that a window stays narrow.
LONGEST_STEP = 48
# How far each side of such a jump is followed into the lines between them.
OVERRUN_LINES = 1100


@dataclass(frozen=True)
class Window:
    core: Span  # the source lines that this window decides
    sources: Span
    targets: Span
    offsets: range
    steady: int | None  # the guide's offset, if it is the same before and after the window

    @property
    def spans(self) -> tuple[Span, Span]:
        return self.sources, self.targets


def plan_windows(sides: Sides, guide: Sequence[Leg], wanted: Iterable[Span]) -> list[Window]:
    """Windows whose cores cover the `wanted` source lines, as far as the guide gives an offset to try."""
    spans = _merged(wanted)
    stops = [stop for _, stop in spans]
    windows = []
    for (first, last), legs in _pieces(sides, guide):
        for start, stop in spans[bisect_right(stops, first) : bisect_left(stops, last) + 1]:
            start, stop = max(start, first), min(stop, last)
            windows += [
                _window(sides, legs, (line, min(line + CORE_LINES, stop)))
                for line in range(start, stop, CORE_LINES)
            ]
    return sorted(
        (window for window in windows if window.targets[0] < window.targets[1]), key=lambda w: w.core
    )


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1] + MARGIN_LINES:
            merged[-1] = merged[-1][0], max(merged[-1][1], stop)
        else:
            merged.append((start, stop))
    return merged


def _pieces(sides: Sides, guide: Sequence[Leg]) -> Iterator[tuple[Span, list[Leg]]]:
    """Groups of legs with no long jump among them, and the source lines that each may account for."""
    lines = len(sides.sources)
    # Whatever the guide says, the files may begin and end together.
    legs = [Leg(0, 0, 0), *(leg for leg in guide if not leg.adrift), Leg(lines, lines, sides.last_offset)]
    jumps = [
        at + 1
        for at, (one, next_) in enumerate(pairwise(legs))
        if abs(one.offset - next_.offset) > LONGEST_STEP
    ]
    for first, last in pairwise([0, *jumps, len(legs)]):
        start = max(legs[max(first - 1, 0)].stop, legs[first].start - OVERRUN_LINES)
        stop = min(legs[min(last, len(legs) - 1)].start, legs[last - 1].stop + OVERRUN_LINES)
        start, stop = min(start, legs[first].start), max(stop, legs[last - 1].stop)
        yield (max(start - 2 * MARGIN_LINES, 0), min(stop + 2 * MARGIN_LINES, lines)), legs[first:last]


def _window(sides: Sides, legs: Sequence[Leg], core: Span) -> Window:
    start, stop = max(core[0] - MARGIN_LINES, 0), min(core[1] + MARGIN_LINES, len(sides.sources))
    # From the last leg that begins before the window to the first that ends after it.
    first = max(bisect_left(legs, start, key=lambda leg: leg.start) - 1, 0)
    near = legs[first : bisect_right(legs, stop, key=lambda leg: leg.stop) + 1]
    lowest, highest = min(leg.offset for leg in near), max(leg.offset for leg in near)
    offsets = range(lowest - SLACK, highest + SLACK + 1)
    targets = max(start + offsets.start, 0), min(stop + offsets.stop, len(sides.targets))
    return Window(
        core, (start, stop), targets, offsets, near[0].offset if near[0].offset == near[-1].offset else None
    )
