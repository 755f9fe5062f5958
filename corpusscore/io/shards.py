"""A parsed input on disk, as Arrow shards in a partition for each language pair, and stages over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, AnyStr, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.checksums import read_checked, write_checked
from corpusscore.errors import DamagedFile
from corpusscore.executors.executor import Executor
from corpusscore.findings import Finding
from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.io.language_pairs import Languages
from corpusscore.progress import progress, say
from corpusscore.reasons import Fault
from corpusscore.run_files import LABELS, META_PREFIX

# A shard's columns of numbers: each pair's number in the input, its `pair_hashes`, the reader's faults, and
# whether the input has its sides the other way round. The columns of text are those of a `Chunk`.
NUMBERS = {"line": np.int64, "hash": np.uint64, "fault": np.uint32, "turned": np.uint8}


def table_bytes(table: pa.Table) -> bytes:
    """The table in Arrow's format. LZ4 takes half as much room again as zstd, but is faster."""
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    return bytes(sink.getvalue())


def bytes_table(content: bytes, columns: Sequence[str] = ()) -> pa.Table:
    """The table that `table_bytes` was given, or these of its columns."""
    fields = list(map(pa.ipc.open_stream(content).schema.get_field_index, columns))
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
    return pa.ipc.open_stream(content, options=options).read_all()


def read_table(path: Path, columns: Sequence[str] = ()) -> pa.Table:
    """A shard or a stage's result, or these of its columns. Raises DamagedFile."""
    return bytes_table(read_checked(path), columns)


# pyarrow's own conversions import pandas, which would add a quarter to the time of a small `check`.
def arrow_numbers(values: NDArray[Any]) -> pa.Array:
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def arrow_texts(texts: Sequence[str | None]) -> pa.Array:
    if texts and texts[0] and texts.count(texts[0]) == len(texts):  # as a label mostly is
        return arrow_utf8([texts[0].encode()] * len(texts))
    present = np.packbits(np.array([text is not None for text in texts], bool), bitorder="little")
    return arrow_utf8([text.encode() if text else b"" for text in texts], pa.py_buffer(present))


def arrow_utf8(texts: Sequence[bytes], present: pa.Buffer | None = None) -> pa.Array:
    ends = np.fromiter(chain([0], map(len, texts)), np.int32, len(texts) + 1).cumsum(dtype=np.int32)
    buffers = [present, pa.py_buffer(ends), pa.py_buffer(b"".join(texts))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


@dataclass(frozen=True)
class Rows:
    """Pairs of a shard, in memory. Their sides are in the direction of their partition."""

    table: pa.Table

    @classmethod
    def of(cls, content: bytes) -> Self:
        return cls(bytes_table(content))

    def numbers(self, name: str) -> NDArray[Any]:
        (column,), kind = self.table[name].chunks, np.dtype(NUMBERS[name])
        return np.frombuffer(column.buffers()[1], kind, len(column), column.offset * kind.itemsize).copy()

    @cached_property
    def chunk(self) -> Chunk:
        """The pairs as Python's strings. Only `numbers` knows the lines after the first."""
        texts = {
            name: self.table[name].to_pylist() for name in self.table.column_names if name not in NUMBERS
        }
        bits = self.numbers("fault")
        return Chunk(
            int(self.numbers("line")[0]),
            texts["source"],
            texts["target"],
            {row: Fault(int(bits[row])) for row in np.flatnonzero(bits).tolist()},
            {name.removeprefix(META_PREFIX): texts[name] for name in texts if name.startswith(META_PREFIX)},
            {name: texts[name] for name in LABELS if name in texts},
            texts.get("rest", []),
        )

    def as_given(self) -> tuple[list[str], list[str]]:
        """The sources and the targets as the input has them."""
        return exchanged(self.chunk.sources, self.chunk.targets, self.numbers("turned"))


def exchanged(
    sources: Iterable[AnyStr], targets: Iterable[AnyStr], turned: NDArray[Any]
) -> tuple[list[AnyStr], list[AnyStr]]:
    """The sources and the targets, with those of the `turned` pairs in each other's place."""
    sources, targets = list(sources), list(targets)
    for row in np.flatnonzero(turned).tolist():
        sources[row], targets[row] = targets[row], sources[row]
    return sources, targets


@dataclass(frozen=True)
class Shard:
    """A file of consecutive pairs of one partition."""

    path: Path
    rows: range  # which of the partition's pairs, from 0
    first_line: int  # in the input

    def read(self) -> bytes:
        """Its content, for `Rows.of` in any process."""
        return read_checked(self.path)

    def part_of(self, values: NDArray[Any]) -> NDArray[Any]:
        """Its own entries, of an array with one for each pair of the partition."""
        return values[self.rows.start : self.rows.stop]

    def result_in(self, folder: Path) -> Path:
        """The file of its result, in a stage's folder."""
        return folder / f"{self.rows.start + 1:012d}-{self.rows.stop:012d}"


@dataclass(frozen=True)
class Partition:
    """The pairs of one language pair, in input order. A row is a pair's place among them, from 0."""

    corpus: Corpus
    languages: Languages
    shards: tuple[Shard, ...]
    pairs_in_input: int
    work_in_input: int  # those pairs, with long ones counted as the sentences that would fill them

    @property
    def pairs(self) -> int:
        return self.shards[-1].rows.stop

    @property
    def tags(self) -> tuple[str | None, str | None]:
        return self.languages.source, self.languages.target

    @property
    def name(self) -> str:
        return (
            f"{self.languages.name} in {self.corpus.name}" if self.corpus.language_pairs else self.corpus.name
        )

    def numbers(self, name: str) -> NDArray[Any]:
        """A whole column of `NUMBERS`."""
        values = np.empty(self.pairs, NUMBERS[name])
        for shard in self.shards:
            shard.part_of(values)[:] = Rows(read_table(shard.path, [name])).numbers(name)
        return values

    def sides(self) -> Iterator[tuple[list[str], list[str]]]:
        """The sources and the targets of each shard."""
        for shard in self.shards:
            table = read_table(shard.path, ["source", "target"])
            yield table["source"].to_pylist(), table["target"].to_pylist()

    def select(self, rows: NDArray[np.int64]) -> Iterator[Rows]:
        """These rows, which must ascend, a shard at a time. Other shards are not read."""
        for shard in self.shards:
            own = rows[slice(*np.searchsorted(rows, [shard.rows.start, shard.rows.stop]))]
            if len(own):
                yield Rows(read_table(shard.path).take(arrow_numbers(own - shard.rows.start)))

    def look_up(self, rows: Iterable[int], as_given: bool = True) -> dict[int, tuple[int, str, str]]:
        """The line of each of a few rows, and its sides, as the input or else the partition has them."""
        ordered = sorted(set(rows))
        found = [
            pair
            for part in self.select(np.array(ordered, np.int64))
            for pair in zip(
                part.numbers("line").tolist(),
                *(part.as_given() if as_given else (part.chunk.sources, part.chunk.targets)),
                strict=True,
            )
        ]
        return dict(zip(ordered, found, strict=True))

    def finding_on_input(self, finding: Finding) -> Finding:
        """A finding on this partition, as one on the whole input."""
        if not self.corpus.language_pairs:
            return finding
        details = {"languages": self.languages.name, "input_share": self.pairs / self.pairs_in_input}
        message = f"{self.languages.name}: {finding.message}"
        return replace(finding, message=message, details={**finding.details, **details})


def shards_to_do(partition: Partition, folder: Path) -> list[Shard]:
    """The shards that have no intact result in a stage's folder."""

    def is_done(path: Path) -> bool:
        try:
            return path.exists() and bool(read_checked(path))
        except DamagedFile as error:
            say(f"{error} Its pairs are done again.")
            return False

    return [shard for shard in partition.shards if not is_done(shard.result_in(folder))]


def run_stage(
    label: str, work: Callable[[Shard], bytes], shards: Sequence[Shard], folder: Path, executor: Executor
) -> None:
    """Store each shard's result in `folder`, as soon as it comes."""
    folder.mkdir(parents=True, exist_ok=True)
    results = executor.map(lambda shard: (shard, work(shard)), shards)
    with progress(label, sum(len(shard.rows) for shard in shards)) as advance, closing(results):
        for shard, result in results:
            write_checked(shard.result_in(folder), result)
            advance(len(shard.rows))
