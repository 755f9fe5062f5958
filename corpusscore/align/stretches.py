"""Stretches of links between lines, and the choice among those that are brief or that cross."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf
from operator import itemgetter

from corpusscore.align.sides import SOURCE, TARGET

# Sound corpora have places where a few sentences are cut or ordered differently. Those are bad pairs, for
# the ranking to find. A shift is a departure with at least this many supporting links.
MIN_SUPPORT = 4
# But where there is a slip in every so many lines, two that cancel at once are only to be expected.
LINES_PER_FREQUENT_SLIP, MIN_FREQUENT_SLIPS = 200, 5
# So few doubtful pairs between links at one offset are a corpus's ordinary noise, and still in step.
MAX_BRIDGE = 20
# Where links cross, one without support counts for little, and a pair as it stands for more than a new one.
UNSUPPORTED_WEIGHT, STANDING_WEIGHT = 0.1, 2.0


@dataclass(frozen=True)
class Stretch:
    """A run of links at one offset, from source line `start` (from 0) and target line `start + offset`."""

    start: int
    offset: int
    links: int
    support: float  # how many of the links speak clearly for this offset
    shape: tuple[int, int] = (1, 1)  # the source and target lines in a link; a join is a stretch of its own

    @property
    def stop(self) -> int:
        return self.start + self.links * self.shape[SOURCE]

    @property
    def target_start(self) -> int:
        return self.start + self.offset

    @property
    def target_stop(self) -> int:
        return self.target_start + self.links * self.shape[TARGET]

    @property
    def is_join(self) -> bool:
        return self.shape != (1, 1)

    @property
    def is_firm(self) -> bool:
        return self.support >= MIN_SUPPORT

    @property
    def weight(self) -> float:
        weight = self.support + UNSUPPORTED_WEIGHT * self.links
        return weight if self.offset or self.is_join else STANDING_WEIGHT * weight


def settle(stretches: Sequence[Stretch], source_lines: int, target_lines: int) -> list[Stretch]:
    """The stretches less the brief departures that return to the offset they left, with gaps bridged.

    The result begins and ends with a firm stretch, which is empty if the files' ends are not paired.
    """
    ended = between_ends(sorted(stretches, key=lambda stretch: stretch.start), source_lines, target_lines)
    united = bridged(ended)
    slips = sum(one != other for one, other in pairwise(each.offset for each in united if each.is_firm))
    if slips >= max(source_lines / LINES_PER_FREQUENT_SLIP, MIN_FREQUENT_SLIPS):
        return united
    settled, brief = ended[:1], []
    for stretch in united:
        if not stretch.is_firm:
            brief.append(stretch)
            continue
        if stretch.offset == settled[-1].offset:
            brief = [other for other in brief if other.offset == stretch.offset and not other.is_join]
        settled += [*brief, stretch]
        brief = []
    return bridged(settled)


def between_ends(stretches: Iterable[Stretch], source_lines: int, target_lines: int) -> list[Stretch]:
    """The stretches, between two empty and firm ones that stand for the files' beginnings and ends."""
    last = Stretch(source_lines, target_lines - source_lines, 0, MIN_SUPPORT)
    return [Stretch(0, 0, 0, MIN_SUPPORT), *stretches, last]


def bridged(stretches: Iterable[Stretch], gap: int = MAX_BRIDGE) -> list[Stretch]:
    """The stretches, with those united that follow each other closely at one offset."""
    united: list[Stretch] = []
    for stretch in stretches:
        last = united[-1] if united else None
        if (
            last
            and last.offset == stretch.offset
            and not (last.is_join or stretch.is_join)
            and stretch.start - last.stop <= gap
        ):
            links = max(stretch.stop, last.stop) - last.start
            # Windows overlap at a jump, and a link that two of them found counts once.
            unseen = min(links - last.links, stretch.links) / stretch.links if stretch.links else 1
            united[-1] = replace(last, links=links, support=last.support + unseen * stretch.support)
        else:
            united.append(stretch)
    return united


def in_order(stretches: Sequence[Stretch]) -> list[Stretch]:
    """The heaviest chain of parts of the stretches that uses no line twice, and keeps both sides in order."""
    parts = sorted(_parts(stretches), key=lambda part: (part.start, part.stop))
    ended = sorted(range(len(parts)), key=lambda at: -parts[at].stop)
    # The chains that end before this part's source, as (target stop, weight, last part). Both numbers rise.
    front = [(0, 0.0, -1)]
    weights, previous = list[float](), list[int]()  # of the heaviest chain that ends with each part
    for part in parts:
        while parts[ended[-1]].stop <= part.start:
            at = ended.pop()
            stop, weight = parts[at].target_stop, weights[at]
            first = bisect_right(front, (stop, inf))
            if weight > front[first - 1][1]:
                front[first : bisect_right(front, weight, key=itemgetter(1))] = [(stop, weight, at)]
        _, weight, at = front[bisect_right(front, (part.target_start, inf)) - 1]
        weights.append(weight + part.weight)
        previous.append(at)
    chain, at = [], max(range(len(parts)), key=weights.__getitem__, default=-1)
    while at >= 0:
        chain.append(parts[at])
        at = previous[at]
    return bridged(reversed(chain), gap=0)


def _parts(stretches: Sequence[Stretch]) -> Iterator[Stretch]:
    """The stretches, cut at each line of either side at which any begins or ends."""
    sources = sorted({line for each in stretches for line in (each.start, each.stop)})
    targets = sorted({line for each in stretches for line in (each.target_start, each.target_stop)})
    for each in stretches:
        if each.is_join:
            yield each
            continue
        cuts = {
            line - first
            for lines, first in ((sources, each.start), (targets, each.target_start))
            for line in lines[bisect_left(lines, first) : bisect_right(lines, first + each.links)]
        }
        for first, last in pairwise(sorted(cuts)):
            support = each.support * (last - first) / each.links
            yield Stretch(each.start + first, each.offset, last - first, support)
