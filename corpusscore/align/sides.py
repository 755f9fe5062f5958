"""The two sides of a corpus, which need not be equally long: each line's sketch, and its text on demand."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusscore.align.sketches import SKETCH_BYTES, Integers, Sketches, is_blank, sketch_lines
from corpusscore.checksums import write_checked
from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.io.shards import arrow_numbers, arrow_texts, read_table, table_bytes
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress
from corpusscore.text.characters import pack
from corpusscore.text.ragged import starts_of

SOURCE, TARGET = 0, 1
SIDE_NAMES = ("source", "target")

# Of a longer line, the words of the beginning say enough.
MAX_EXCERPT_CHARACTERS = 1200
# A side is padded with blank lines if it has this share more of them than the other has.
PADDING_SHARE = 0.02
# The shards of a side that stay in memory. Lines are asked for nearly in order.
SHARDS_HELD = 2


@dataclass(frozen=True)
class Side:
    """The lines of one side, numbered from 0."""

    sketches: Sketches
    texts: Callable[[Integers], list[str]]  # the beginnings of these lines

    def __len__(self) -> int:
        return len(self.sketches)

    def without_blanks(self) -> "Side":
        kept = np.flatnonzero(~is_blank(self.sketches))
        return Side(self.sketches[kept], lambda lines: self.texts(kept[lines]))


class Sides(NamedTuple):
    """The source and the target."""

    source: Side
    target: Side

    @property
    def last_offset(self) -> int:
        """The offset that pairs the last lines of the two sides."""
        return len(self.target) - len(self.source)

    @property
    def spare_blanks(self) -> int:
        """The target's blank lines less the source's, if they are why the counts differ, and otherwise 0."""
        spare = int(is_blank(self.target.sketches).sum()) - int(is_blank(self.source.sketches).sum())
        explains_counts = abs(self.last_offset - spare) < abs(self.last_offset) / 2
        return spare if explains_counts and abs(spare) > max(PADDING_SHARE * len(self.source), 2) else 0


def stored_side(sketches: Sketches, column: str, shards: Sequence[tuple[Path, int]]) -> Side:
    """A side whose text is a column of these shards, each of so many lines."""
    starts = starts_of(np.array([lines for _, lines in shards], np.int64))

    @lru_cache(SHARDS_HELD)
    def read(shard: int) -> pa.ChunkedArray:
        return read_table(shards[shard][0], [column])[column]

    def texts(lines: Integers) -> list[str]:
        owners, found = np.searchsorted(starts, lines, "right") - 1, []
        for own in runs_of(owners):
            shard = int(owners[own.start])
            found += read(shard).take(arrow_numbers(lines[own] - starts[shard])).to_pylist()
        return [text[:MAX_EXCERPT_CHARACTERS] for text in found]

    return Side(sketches, texts)


@contextmanager
def read_sides(corpus: Corpus, workers: int, counts: Sequence[int | None] = (None, None)) -> Iterator[Sides]:
    """A block with the first `counts` lines of a corpus's sides, whose text lies in a temporary folder."""
    sketches, shards = (bytearray(), bytearray()), (list[tuple[Path, int]](), list[tuple[Path, int]]())
    with TemporaryDirectory(prefix="corpusscore-") as folder:
        with progress("Reading", unit="lines") as advance:
            for block in ordered_map(_sketch_and_compress, _blocks(corpus), workers):
                for side, (own, content) in enumerate(block):
                    write_checked(path := Path(folder, f"{side}-{len(shards[side])}"), content)
                    shards[side].append((path, len(own)))
                    sketches[side].extend(own.tobytes())
                advance(len(block[SOURCE][0]))
        corpus.check_unchanged()
        arrays = (np.frombuffer(each, np.uint8).reshape(-1, SKETCH_BYTES) for each in sketches)
        yield Sides(*(stored_side(own[: counts[at]], "text", shards[at]) for at, own in enumerate(arrays)))


def _blocks(corpus: Corpus) -> Iterator[tuple[list[str], list[str]]]:
    """Consecutive sources and consecutive targets, which need not be equally many."""
    if corpus.sides is None:
        return ((chunk.sources, chunk.targets) for chunk in map(Chunk.cut_to_limit, corpus.rows()))
    sources, targets = ((lines.texts for lines in side.blocks()) for side in corpus.sides)
    return zip_longest(sources, targets, fillvalue=[])


def _sketch_and_compress(block: Sequence[list[str]]) -> list[tuple[Sketches, bytes]]:
    return [
        (sketch_lines(pack(texts)), table_bytes(pa.table({"text": arrow_texts(texts)}))) for texts in block
    ]


def runs_of(values: np.ndarray) -> list[slice]:
    """The runs of equal values."""
    changes = (np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()
    return list(map(slice, [0, *changes], [*changes, len(values)])) if len(values) else []


def true_runs(values: np.ndarray) -> list[slice]:
    return [run for run in runs_of(values) if values[run.start]]
