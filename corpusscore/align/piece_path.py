"""The best path through the fragments of one long pair, by dynamic programming in a band.

A fragment is the text between two places at which a sentence may end. A move takes a few fragments of each
side, or else it is an omission and takes those of one. It is worth its evidence, plus the log odds of the
cuts at which it ends. Unlike a `lattice`, it allows for sides that are cut in quite different ways.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.glossary import Items, Translations, word_evidence
from corpusscore.align.sketches import DEGREES_OF_FREEDOM, Doubles, Evidence, Integers
from corpusscore.compiled import compiled

# A move takes no more fragments or characters of a side than this, and passes over no more odds of cuts.
MAX_FRAGMENTS, MAX_CHARACTERS, MAX_UNUSED_ODDS = 32, 1200, 13.0
# One side of a link has no more fragments than this.
MAX_FRAGMENTS_OF_BOTH = 5
# A move takes more characters than this only if a fragment of the other side needs so many times its own.
ALWAYS_TRIED, MAX_GROWTH = 400, 1.7
# The band first reaches so many characters from the diagonal, and doubles while the path nears its edge.
FIRST_REACH, MAX_REACH, STRAYING = 400, 26_000, 0.7
# It stops growing at so many moves, which take about a second.
MAX_MOVES = 30_000_000
# In a sentence of this length, chance adds as much to the spread of the length ratio as the translator does.
USUAL_LENGTH = 100
# No link is tried whose length ratio is so many spreads from the usual one.
MAX_SPREADS = 8.0
# The evidence of a link of the usual ratio, and what its words count for: they say much of it twice.
LINK, WORD_WEIGHT = 1.0, 0.5
# Words can say no more against a link, since a glossary knows nothing of a free translation.
LEAST_FROM_WORDS = -1.5
# The evidence of an omission, and that of each of its characters: translators merge short sentences.
OMISSION, OF_CHARACTER = -2.0, 0.02
# An omission is weighed against other ways to align so many moves on each side of it.
CONTEXT_MOVES = 2
# Those may still omit text that they cannot link, at this price, which bounds its margin.
LAST_RESORT = -17.0


class Fragments(NamedTuple):
    """One side. Fragment i lies between cuts i and i + 1."""

    keys: NDArray[np.uint32]  # of the words
    words: Integers  # for each cut, the first word after it
    offsets: Integers  # its place in the text
    odds: Doubles  # the log odds that a sentence ends there

    def between(self, first: int, last: int) -> "Fragments":
        """The fragments between two cuts."""
        cuts = slice(first, last + 1)
        return Fragments(self.keys, self.words[cuts], self.offsets[cuts], self.odds[cuts])


class Model(NamedTuple):
    """What a link is weighed by."""

    forward: Translations
    backward: Translations
    ratio: float  # the usual log of the target's characters over the source's
    spread: float  # of that, at USUAL_LENGTH


def find_path(
    model: Model, source: Fragments, target: Fragments, omission: float
) -> tuple[Integers, Doubles]:
    """The cuts of both sides on the best path, as [moves + 1, 2], and each move's margin.

    That of an omission is what the path would lose if it had to link all the text there. A link's is 0.
    """
    reach = FIRST_REACH
    while True:
        path, _, strayed, tried = _search(model, source, target, reach, omission)
        if strayed < STRAYING * reach or 2 * reach > MAX_REACH or 2 * tried > MAX_MOVES:
            break
        reach *= 2
    margins = np.zeros(len(path) - 1)
    for move in np.flatnonzero((path[1:] == path[:-1]).any(axis=1)).tolist():
        first, last = path[max(move - CONTEXT_MOVES, 0)], path[min(move + 1 + CONTEXT_MOVES, len(margins))]
        near = source.between(first[0], last[0]), target.between(first[1], last[1])
        best, linked = (_search(model, *near, MAX_CHARACTERS, worth)[1] for worth in (omission, LAST_RESORT))
        margins[move] = best - linked
    return path, margins


class _Spans(NamedTuple):
    """Every run of one side's fragments that a move may take, by its first cut and then by its length."""

    starts: Integers  # the first span from each cut
    logs: Doubles  # of each span's characters
    firsts: Integers  # the first fragment of the other side that it is compared with
    totals: Evidence  # [spans, fragments from that one]: the running sum of the evidence of their words


@compiled()
def _search(
    model: Model, source: Fragments, target: Fragments, reach: int, omission: float
) -> tuple[Integers, float, float, int]:
    """The best path in a band, its worth, how far it strays from the diagonal, and the moves tried."""
    rows, columns = _places(source.offsets, target.offsets), _places(target.offsets, source.offsets)
    lows, highs, width = _band(rows, columns, reach)
    down = _spans(model.forward, source, target, rows, columns, reach)
    across = _spans(model.backward, target, source, columns, rows, reach)
    worth, moves = np.full((len(rows), width), -np.inf), np.zeros((len(rows), width, 2), np.int8)
    worth[0, 0] = tried = 0
    for i in range(len(rows)):
        for j in range(lows[i], highs[i] + 1):
            for row in range(i, i + down.starts[i + 1] - down.starts[i] + 1):
                last = min(j + across.starts[j + 1] - across.starts[j], highs[row])
                last = last if row - i <= MAX_FRAGMENTS_OF_BOTH else min(last, j + MAX_FRAGMENTS_OF_BOTH)
                tried += last - j + 1
                for column in range(max(j + (row == i), lows[row]), last + 1):
                    size = (
                        source.offsets[row] - source.offsets[i] + target.offsets[column] - target.offsets[j]
                    )
                    gain = source.odds[row] * (row > i) + target.odds[column] * (column > j)
                    if row == i or column == j:
                        gain += omission + OF_CHARACTER * min(size, USUAL_LENGTH)
                    else:
                        one, other = down.starts[i] + row - i - 1, across.starts[j] + column - j - 1
                        gap = across.logs[other] - down.logs[one] - model.ratio
                        square = (gap / model.spread) ** 2 / (0.5 + USUAL_LENGTH / size)
                        if square > MAX_SPREADS**2:
                            continue
                        words = _explained(down.totals, one, j - down.firsts[one], column - j)
                        words += _explained(across.totals, other, i - across.firsts[other], row - i)
                        gain += LINK + max(WORD_WEIGHT * words / 2, LEAST_FROM_WORDS)
                        gain -= (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(square / DEGREES_OF_FREEDOM)
                    at = column - lows[row]
                    if worth[i, j - lows[i]] + gain > worth[row, at]:
                        worth[row, at] = worth[i, j - lows[i]] + gain
                        moves[row, at, 0], moves[row, at, 1] = row - i, column - j
    path, strayed = np.zeros((len(rows) + len(columns), 2), np.int64), 0.0
    at, i, j = len(path) - 1, len(rows) - 1, len(columns) - 1
    while i or j:
        path[at, 0], path[at, 1], strayed = i, j, max(strayed, abs(rows[i] - columns[j]))
        at, i, j = at - 1, i - moves[i, j - lows[i], 0], j - moves[i, j - lows[i], 1]
    return path[at:], worth[-1, highs[-1] - lows[-1]], strayed, tried


@compiled()
def _places(own: Integers, other: Integers) -> Doubles:
    """Each cut's place in characters, with the shorter side stretched to the length of the longer."""
    places, size = np.zeros(len(own)), own[-1] - own[0]
    for cut in range(1, len(own)):
        places[cut] = (own[cut] - own[0]) / size * max(size, other[-1] - other[0])
    return places


@compiled()
def _band(rows: Doubles, columns: Doubles, reach: int) -> tuple[Integers, Integers, int]:
    """For each row, the first and the last column within reach, and the most of those. They leave no gap."""
    lows, highs = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
    low = high = width = 0
    for row in range(len(rows)):
        while high + 1 < len(columns) and (row + 1 == len(rows) or columns[high] < rows[row + 1] + reach):
            high += 1
        while row and low < highs[row - 1] and columns[low + 1] < rows[row - 1] - reach:
            low += 1
        lows[row], highs[row], width = low, high, max(width, high - low + 1)
    return lows, highs, width


@compiled()
def _spans(
    direction: Translations, own: Fragments, other: Fragments, rows: Doubles, columns: Doubles, reach: int
) -> _Spans:
    lows, highs, _ = _band(rows, columns, reach)
    starts, most = np.zeros(len(rows) + 1, np.int64), len(rows) * MAX_FRAGMENTS
    begins, ends, firsts = np.zeros(most, np.int64), np.zeros(most, np.int64), np.zeros(most, np.int64)
    logs, count, width = np.zeros(most), 0, 0
    for first in range(len(rows)):
        unused, room = 0.0, float(ALWAYS_TRIED)
        for column in range(lows[first], highs[first]):
            room = max(room, MAX_GROWTH * (columns[column + 1] - columns[column]))
        for last in range(first + 1, min(first + MAX_FRAGMENTS + 1, len(rows))):
            size = own.offsets[last] - own.offsets[first]
            if last > first + 1 and (
                size > MAX_CHARACTERS or rows[last] - rows[first] > room or unused > MAX_UNUSED_ODDS
            ):
                break
            begins[count], ends[count], firsts[count] = own.words[first], own.words[last], lows[first]
            logs[count], width = np.log(size + 4), max(width, highs[last] - lows[first])
            count, unused = count + 1, unused + np.log1p(np.exp(own.odds[last]))
        starts[first + 1] = count
    given, single = (
        Items(own.keys, begins[:count], ends[:count]),
        Items(other.keys, other.words[:-1], other.words[1:]),
    )
    totals = word_evidence(direction, given, single, firsts, width)
    for span in range(count):
        for column in range(1, width):
            totals[span, column] += totals[span, column - 1]
    return _Spans(starts, logs, firsts, totals)


@compiled(inline="always")
def _explained(totals: Evidence, span: int, first: int, fragments: int) -> float:
    """The evidence of so many fragments, from a span's running sums. There is none for those out of reach."""
    if first < 0 or first + fragments > totals.shape[1]:
        return -np.inf
    return float(totals[span, first + fragments - 1] - (totals[span, first - 1] if first else 0.0))
