"""The rough course of the offset through a corpus, from sketches alone.

Viterbi's algorithm follows a narrow set of offsets, block by block, and looks far afield only when that set
stops explaining the lines. Time is therefore linear, and small where the files are in step.
"""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from corpusscore.alignment.sketches import Sketches
from corpusscore.alignment.surface import IMPOSSIBLE, Evidence, Surface

BLOCK_LINES = 128
NEAR = 16
# Twice the longest jump that is promised, as two jumps may fall close together.
FAR = 2048
# Among thousands of offsets, chance alone reaches about 12 nats.
FAR_EVIDENCE = 18.0
# A block is searched afar if the best path fails to gain so many nats within so many lines.
GAIN, LINES_ADRIFT = 8.0, 32
# Unrelated text would be searched in every block, so after this many failures only one in eight is.
PATIENCE = 16
# A corpus has bad pairs of its own, so no single pair says more than this against an offset, nor, since
# lines recur, more than that for one.
LEAST_EVIDENCE, MOST_EVIDENCE = -3.0, 6.0
# Settles ties, as in a corpus that repeats itself, for the pairing that the files already have.
HOME_ADVANTAGE = 0.02
# The offset of the state in which lines match nothing.
_ADRIFT = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Leg:
    """Source lines `start` to `stop` (from 0, `stop` excluded) seem to lie `offset` before their partners."""

    start: int
    stop: int
    offset: int
    adrift: bool = False  # nothing matches these lines, and the offset means nothing

    def __len__(self) -> int:
        return self.stop - self.start


def find_guide(sources: Sketches, targets: Sketches, surface: Surface, switch_cost: float) -> list[Leg]:
    """Legs that cover every source line. A lower `switch_cost`, in nats, gives more and shorter ones."""
    search = _Search(switch_cost)
    last_offset = len(targets) - len(sources)
    near = np.arange(-NEAR, NEAR + 1)
    centre = failures = 0
    for start in range(0, len(sources), BLOCK_LINES):
        block = sources[start : start + BLOCK_LINES]
        offsets = np.union1d(centre + near, (0, last_offset))
        step = search.attempt(start, offsets, surface.of_band(block, targets, start + offsets))
        failures = failures + 1 if step.lines_adrift >= LINES_ADRIFT else 0
        if failures and (failures <= PATIENCE or failures % 8 == 0):
            far = np.union1d(centre + np.arange(-FAR, FAR + 1), np.concatenate([near, last_offset + near]))
            peaks = _peaks(surface.of_band(block, targets, start + far))
            best = np.argsort(-peaks, kind="stable")[:4]
            offsets = np.union1d(offsets, far[best[peaks[best] >= FAR_EVIDENCE]])
            step = search.attempt(start, offsets, surface.of_band(block, targets, start + offsets))
        search.accept(step)
        centre = step.leading_offset if step.leading_offset != _ADRIFT else centre
    return search.legs(len(sources))


@dataclass(frozen=True)
class _Step:
    """The search after a block. The last of the states is the one adrift."""

    offsets: NDArray[np.int64]
    scores: NDArray[np.float64]
    entries: NDArray[np.int64]  # the line at which the best path into each state entered it
    leaders: NDArray[np.int64]  # a row for each change of the best path: line, offset, entry
    lines_adrift: int

    @property
    def leading_offset(self) -> int:
        return int(self.offsets[self.scores.argmax()])


class _Search:
    """A path enters a state only from the best path so far, so the leaders are all the history."""

    def __init__(self, switch_cost: float) -> None:
        self.switch_cost = switch_cost
        no_leaders = np.zeros((0, 3), np.int64)
        self.step = _Step(
            np.array([0, _ADRIFT]), np.array([0, -switch_cost]), np.zeros(2, int), no_leaders, 0
        )
        self.history: list[list[int]] = [[0, 0, 0]]

    def attempt(self, start: int, offsets: NDArray[np.int64], evidence: Evidence) -> _Step:
        before = self.step
        offsets = np.append(offsets, _ADRIFT)
        places = np.searchsorted(before.offsets, offsets)
        scores = np.where(before.offsets[places] == offsets, before.scores[places], -np.inf)
        entries = before.entries[places]
        leaders = np.empty((len(evidence), 3), np.int64)
        changes, adrift = _advance(evidence, start, offsets, scores, entries, self.switch_cost, leaders)
        return _Step(offsets, scores, entries, leaders[:changes], adrift)

    def accept(self, step: _Step) -> None:
        self.step = step
        self.history += step.leaders.tolist()

    def legs(self, lines: int) -> list[Leg]:
        legs = []
        while lines > 0:
            _, offset, entry = self.history[bisect_right(self.history, lines - 1, key=lambda row: row[0]) - 1]
            legs.append(Leg(entry, lines, 0 if offset == _ADRIFT else offset, offset == _ADRIFT))
            lines = entry
        return legs[::-1]


@njit(cache=True, nogil=True)
def _advance(
    evidence: Evidence,
    start: int,
    offsets: NDArray[np.int64],
    scores: NDArray[np.float64],
    entries: NDArray[np.int64],
    switch_cost: float,
    leaders: NDArray[np.int64],
) -> tuple[int, int]:
    """Update `scores` and `entries`. Return the rows filled in `leaders`, and the most lines with no gain."""
    states = len(offsets)
    leader = 0
    for state in range(states):
        if scores[state] > scores[leader]:
            leader = state
    costs = np.empty(states)
    costed = -1
    changes = idle = longest_idle = 0
    record = scores[leader]
    for row in range(len(evidence)):
        if costed != leader:
            costed = leader
            for state in range(states):
                # Small slips are far commoner than large ones.
                adrift = state == states - 1 or leader == states - 1
                distance = 4 if adrift else abs(offsets[state] - offsets[leader])
                costs[state] = switch_cost + np.log(max(distance, 1))
        best, leader_before, entry_before = scores[leader], leader, entries[leader]
        for state in range(states):
            if best - costs[state] > scores[state]:
                scores[state], entries[state] = best - costs[state], start + row
            if state < states - 1:
                cell = evidence[row, state]
                scores[state] += cell if cell <= IMPOSSIBLE else min(max(cell, LEAST_EVIDENCE), MOST_EVIDENCE)
                scores[state] += HOME_ADVANTAGE if offsets[state] == 0 else 0.0
        for state in range(states):
            if scores[state] > scores[leader]:
                leader = state
        if leader != leader_before or entries[leader] != entry_before:
            leaders[changes, 0], leaders[changes, 1] = start + row, offsets[leader]
            leaders[changes, 2] = entries[leader]
            changes += 1
        idle += 1
        if scores[leader] > record + GAIN:
            record, idle = scores[leader], 0
        longest_idle = max(longest_idle, idle)
    return changes, longest_idle


@njit(cache=True, nogil=True)
def _peaks(evidence: Evidence) -> Evidence:
    """For each column, the most evidence in any run of rows."""
    running = np.zeros(evidence.shape[1], np.float32)
    peaks = np.zeros(evidence.shape[1], np.float32)
    least, most, zero = np.float32(LEAST_EVIDENCE), np.float32(MOST_EVIDENCE), np.float32(0)
    for row in range(len(evidence)):
        for column in range(len(peaks)):
            running[column] = max(running[column] + min(max(evidence[row, column], least), most), zero)
            peaks[column] = max(peaks[column], running[column])
    return peaks
