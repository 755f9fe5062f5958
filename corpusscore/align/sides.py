"""The two sides of a corpus as lines that need not be equal in number, and excerpts from them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from corpusscore.align.sketches import SKETCH_BYTES, Sketches, is_blank, sketch_lines
from corpusscore.io.corpus import Corpus
from corpusscore.io.options import MAX_SIDE_CHARACTERS
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress
from corpusscore.text.characters import pack

SOURCE, TARGET = 0, 1
SIDE_NAMES = ("source", "target")

BLOCK_LINES = 4096
# Of a longer line, the words of the beginning say enough.
MAX_EXCERPT_CHARACTERS = 1200
# A side is padded with blank lines if it has this share more of them than the other has.
PADDING_SHARE = 0.02

# Consecutive source lines, and consecutive target lines. Either may be shorter, or empty.
SideTexts = tuple[list[str], list[str]]
LineRange = tuple[int, int]  # lines from 0, the second excluded


@dataclass(frozen=True)
class Sides:
    """The sketch of every line of both sides, and a way to read their text again."""

    sources: Sketches
    targets: Sketches
    blocks: Callable[[], Iterator[SideTexts]]

    @property
    def last_offset(self) -> int:
        """The offset that pairs the last lines of the two sides."""
        return len(self.targets) - len(self.sources)

    @property
    def padded(self) -> bool:
        """Whether the counts differ because one side is strewn with blank lines, as by double spacing."""
        surplus = int(is_blank(self.targets).sum()) - int(is_blank(self.sources).sum())
        explains_counts = abs(self.last_offset - surplus) < abs(self.last_offset) / 2
        return explains_counts and abs(surplus) > max(PADDING_SHARE * len(self.sources), 2)

    def without_blanks(self) -> "Sides":
        def blocks() -> Iterator[SideTexts]:
            source_kept, target_kept = iter(~is_blank(self.sources)), iter(~is_blank(self.targets))
            for sources, targets in self.blocks():
                yield list(compress(sources, source_kept)), list(compress(targets, target_kept))

        return Sides(self.sources[~is_blank(self.sources)], self.targets[~is_blank(self.targets)], blocks)

    def excerpts(self, ranges: Sequence[tuple[LineRange, LineRange]]) -> Iterator[SideTexts]:
        """The beginnings of the lines of each of `ranges`, in one pass. Ranges may overlap and go back."""
        if not ranges:
            return
        buffers = [_BlockBuffer([pair[side] for pair in ranges]) for side in (SOURCE, TARGET)]
        blocks = self.blocks()
        for index in range(len(ranges)):
            while not all(buffer.reaches(index) for buffer in buffers):
                for buffer, lines in zip(buffers, next(blocks), strict=True):
                    buffer.add(lines, index)
            yield buffers[SOURCE].take(index), buffers[TARGET].take(index)


def sketch_sides(corpus: Corpus, workers: int) -> Sides:
    """The sides of a corpus, sketched in one pass."""
    sources, targets = bytearray(), bytearray()
    with progress("Reading", unit="lines") as advance:
        for source, target in ordered_map(_sketch_block, read_blocks(corpus), workers):
            sources += source.tobytes()
            targets += target.tobytes()
            advance(len(source))
    return Sides(_as_sketches(sources), _as_sketches(targets), lambda: read_blocks(corpus))


def read_blocks(corpus: Corpus) -> Iterator[SideTexts]:
    """The text of both sides, block by block, even if they differ in length."""
    if corpus.sides is None:
        for chunk in corpus.chunks(BLOCK_LINES):
            yield chunk.sources, chunk.targets
        return
    # Each file comes in blocks of its own size. Reading the one that lags keeps them abreast.
    streams, counts = [side.blocks() for side in corpus.sides], [0.0, 0.0]
    corpus.check_unchanged()
    while min(counts) < math.inf:
        side = counts.index(min(counts))
        lines = next(streams[side], None)
        counts[side] += math.inf if lines is None else len(lines.texts)
        if lines is not None:
            texts = [text[:MAX_SIDE_CHARACTERS] for text in lines.texts]
            yield (texts, []) if side == SOURCE else ([], texts)
    corpus.check_unchanged()


def _sketch_block(block: SideTexts) -> tuple[Sketches, Sketches]:
    return sketch_lines(pack(block[0])), sketch_lines(pack(block[1]))


def _as_sketches(stored: bytearray) -> Sketches:
    return np.frombuffer(stored, np.uint8).reshape(-1, SKETCH_BYTES)


class _BlockBuffer:
    """One side's blocks, each kept only while a range that is still to come needs it."""

    def __init__(self, ranges: Sequence[LineRange]) -> None:
        self.starts, self.stops = np.array(ranges, np.int64).T
        self.lines_read = 0
        self.kept: list[tuple[int, list[str], int]] = []  # first line, lines, the last range to need them

    def reaches(self, index: int) -> bool:
        return bool(self.lines_read >= self.stops[index])

    def add(self, lines: list[str], index: int) -> None:
        first, self.lines_read = self.lines_read, self.lines_read + len(lines)
        users = np.flatnonzero((self.starts[index:] < self.lines_read) & (self.stops[index:] > first))
        if len(users):
            self.kept.append((first, lines, index + int(users[-1])))

    def take(self, index: int) -> list[str]:
        start, stop = int(self.starts[index]), int(self.stops[index])
        taken: list[str] = []
        for first, lines, _ in self.kept:
            taken += lines[max(start - first, 0) : max(stop - first, 0)]
        self.kept = [block for block in self.kept if block[2] > index]
        return [text[:MAX_EXCERPT_CHARACTERS] for text in taken]
