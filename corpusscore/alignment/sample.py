"""The pairs that alignment learns from: blocks from all over the corpus that the guide believes in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corpusscore.alignment.guide import Leg
from corpusscore.alignment.sides import Block, Sides, Span
from corpusscore.alignment.sketches import LENGTH_BYTE, LENGTH_OF_CODE

BLOCK_LINES = 24
# The guide may misplace a turn by a few lines.
CLEARANCE_LINES = 3
# A lexicon's cost is the sum of source length × target length. This much takes under a second.
MOST_PAIRS, MOST_COST = 40_000, 1.2e8


@dataclass(frozen=True)
class Sample:
    blocks: list[Leg]

    @property
    def spans(self) -> list[tuple[Span, Span]]:
        return [
            ((leg.start, leg.stop), (leg.start + leg.offset, leg.stop + leg.offset)) for leg in self.blocks
        ]

    def lines(self) -> NDArray[np.int64]:
        """[source or target, pair]."""
        pairs = [(line, line + leg.offset) for leg in self.blocks for line in range(leg.start, leg.stop)]
        return np.array(pairs, np.int64).reshape(-1, 2).T

    def distinct(self, texts: Iterable[Block]) -> dict[tuple[str, str], list[int]]:
        """Each pair's two lines, given the text of `spans`. A repeat would make a link look firm."""
        pairs = (pair for block in texts for pair in zip(*block, strict=True))
        return dict(zip(pairs, self.lines().T.tolist(), strict=True))


def draw_sample(sides: Sides, guide: Sequence[Leg]) -> Sample:
    starts = [
        (start, leg)
        for leg in guide
        if not leg.adrift and len(leg) >= BLOCK_LINES
        for start in range(leg.start + CLEARANCE_LINES, leg.stop - CLEARANCE_LINES, BLOCK_LINES)
    ]
    source, target = (
        LENGTH_OF_CODE[side[:: 1 + len(side) // 10_000, LENGTH_BYTE]]
        for side in (sides.sources, sides.targets)
    )
    cost = np.sqrt(np.mean(source**2) * np.mean(target**2)) + 1
    most = int(min(MOST_PAIRS, MOST_COST / cost)) // BLOCK_LINES + 1
    chosen = (starts[index] for index in np.linspace(0, len(starts) - 1, min(most, len(starts)), dtype=int))
    return Sample(
        [
            Leg(start, min(start + BLOCK_LINES, leg.stop - CLEARANCE_LINES), leg.offset)
            for start, leg in chosen
        ]
    )
