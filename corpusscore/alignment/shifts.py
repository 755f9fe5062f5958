"""Find the stretches in which the sides of a corpus are out of step."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from corpusscore.alignment.aligning import align
from corpusscore.alignment.outline import SUSPICIOUS, outline
from corpusscore.alignment.sides import Sides, read_blocks
from corpusscore.alignment.sketches import sketch_lines
from corpusscore.alignment.stretches import LEAST_SUPPORT, LIKELIER_THAN_NOT, Stretch, bridged
from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.corpus import Corpus
from corpusscore.findings import Finding
from corpusscore.text import counted

# Words find some short shifts that sketches miss. Up to this size they can be afforded for every line.
MOST_LINES_READ_WHOLE = 100_000
# Beyond it, only the guide's turns are aligned: those of so many lines, and so many more on either side.
SHORTEST_SUSPECT, REACH_LINES = 3, 16
# Doubtful lines beside a shift are counted into it, up to this many more than the slip itself explains.
DOUBTFUL_LINES = 3


def sketch(chunk: Chunk) -> NDArray[np.uint8]:
    """[pairs, source or target, byte]: 16 bytes a pair."""
    return np.stack([sketch_lines(chunk.sources), sketch_lines(chunk.targets)], axis=1)


def find_shifts(corpus: Corpus, sketches: NDArray[np.uint8], workers: int) -> list[Finding]:
    """One finding for each shifted stretch, in order. `sketches` are those of all the corpus's chunks."""
    return shifts_between(Sides(sketches[:, 0], sketches[:, 1], lambda: read_blocks(corpus)), workers)


def shifts_between(sides: Sides, workers: int) -> list[Finding]:
    lines = len(sides.sources)
    if lines <= LEAST_SUPPORT:
        return []
    if lines <= MOST_LINES_READ_WHOLE:
        rough, suspects = outline(sides, workers), [(0, lines)]
    else:
        rough = outline(sides, workers, SUSPICIOUS)
        turns = (leg for leg in rough.guide if leg.offset and len(leg) >= SHORTEST_SUSPECT)
        suspects = [(leg.start - REACH_LINES, leg.stop + REACH_LINES) for leg in turns]
    stretches = align(rough, suspects, LIKELIER_THAN_NOT, workers)
    return _findings(
        bridged(stretch for stretch in stretches if stretch.is_firm or stretch.offset == 0), lines
    )


def _findings(stretches: Sequence[Stretch], lines: int) -> list[Finding]:
    """A shift takes in the lines that its slips left without a partner: their pairs are wrong too."""
    findings, taken = [], 0
    for before, stretch, after in zip(stretches, stretches[1:], stretches[2:], strict=False):
        if stretch.offset == 0:
            continue
        start = _edge(stretch.start, before.stop, max(before.offset - stretch.offset, 0))
        stop = _edge(stretch.stop, after.start, max(stretch.offset - after.offset, 0))
        start = max(start, taken)
        if start < stop:
            findings.append(_finding(start + 1, stop, stretch.offset, lines))
            taken = stop
    return findings


def _edge(own: int, neighbours: int, unpaired: int) -> int:
    """Where a shift ends, given its own last link and the nearest link beyond it."""
    if abs(neighbours - own) <= unpaired + DOUBTFUL_LINES:
        return neighbours
    return own + unpaired if neighbours > own else own - unpaired


def _finding(first_line: int, last_line: int, offset: int, lines: int) -> Finding:
    until = f"the end ({last_line:,})" if last_line == lines else f"{last_line:,}"
    message = (
        f"From source line {first_line:,} to {until} the target is {counted(abs(offset), 'line')} "
        f"{'behind' if offset > 0 else 'ahead'}: source line n belongs with target line "
        f"n {'+' if offset > 0 else '-'} {abs(offset):,}. `corpusscore repair` realigns them."
    )
    return Finding("shift", message, {"first_line": first_line, "last_line": last_line, "offset": offset})
