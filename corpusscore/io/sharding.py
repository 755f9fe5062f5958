"""The one pass that parses an input, and deals its pairs into the shards of their language pairs."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pyarrow as pa

from corpusscore.checksums import write_checked
from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.io.formats.aligned import AlignedReader
from corpusscore.io.language_pairs import LanguageIndex, Languages, group_directions
from corpusscore.io.options import MAX_SIDE_CHARACTERS
from corpusscore.io.reader import batches_of
from corpusscore.io.shards import (
    Partition,
    Shard,
    arrow_numbers,
    arrow_texts,
    arrow_utf8,
    exchanged,
    table_bytes,
)
from corpusscore.progress import Advance, progress
from corpusscore.reasons import Fault
from corpusscore.run_files import LOCATION, META_PREFIX, SIDES, SOURCE_LANG, TARGET_LANG
from corpusscore.text.hashing import utf8_pair_hashes

# Large enough to hide the cost of each call and to sort into full batches. More would lose more to a kill.
SHARD_PAIRS = 2048
# A partition's first shards are this small, so that a small corpus too is shared out and shows progress.
# They grow to this share of the pairs before them.
FIRST_SHARD_PAIRS, GROWTH = 1024, 1 / 4
# Rows that average more bytes than this count as that many more pairs.
PAIR_BYTES = 500
# So much is dealt at a time for each language pair, so that it gets more than a few rows, and so much in all,
# which also bounds what is held to put mixed rows back in order.
DEALT_BYTES, MAX_DEALT_BYTES = 8 << 20, 32 << 20

# The sources and the targets in UTF-8, the reader's faults, and the other columns by their names in a shard.
_Encoded = tuple[list[bytes], list[bytes], Mapping[int, Fault], Mapping[str, Sequence[str | None]]]


def shard_corpus(
    corpus: Corpus,
    scratch: Path,
    language_pairs: Sequence[Languages] = (),
    shard_pairs: int | None = None,
    with_rest: bool = False,
    with_locations: bool = True,
) -> list[Partition]:
    """A partition for each language pair that has a row. The same input is always cut at the same places.

    `language_pairs` may give the corpus's own in other directions. `with_rest` keeps `Chunk.rest`.
    Only a folder's pairs get locations.
    """
    tags = corpus.source_lang, corpus.target_lang
    pairs = language_pairs or corpus.language_pairs or group_directions([tags])
    folder, index = Path(mkdtemp(dir=scratch)), LanguageIndex(pairs) if corpus.language_pairs else None
    writers = [_ShardWriter(folder / str(number), shard_pairs or SHARD_PAIRS) for number in range(len(pairs))]
    with progress("Reading") as advance:
        tables = _tables(_encoded(corpus, with_rest, with_locations), corpus.first_line, index, advance)
        dealt_bytes = min(DEALT_BYTES * len(pairs), MAX_DEALT_BYTES)
        for batch in batches_of(tables, lambda each: each[0].nbytes, dealt_bytes):
            rows = pa.concat_tables(table for table, _ in batch)
            owners = np.concatenate([numbers for _, numbers in batch])
            rows = rows.take(arrow_numbers(owners.argsort(kind="stable"))) if index else rows
            for writer, size in zip(writers, np.bincount(owners).tolist(), strict=False):
                writer.write(rows[:size])
                rows = rows[size:]
    lines, work = sum(writer.pairs for writer in writers), sum(writer.work for writer in writers)
    if not lines:
        raise InputError(f"There are no pairs in {corpus.name}.")
    return [
        Partition(corpus, languages, tuple(writer.shards), lines, work)
        for languages, writer in zip(pairs, writers, strict=True)
        if writer.shards
    ]


def _encoded(corpus: Corpus, with_rest: bool, with_locations: bool) -> Iterator[_Encoded]:
    """The corpus's chunks. Two plain files are the usual input, and their text is never decoded here."""
    locator = corpus.locator() if with_locations and corpus.inputs.folder else None

    def of_chunk(chunk: Chunk) -> _Encoded:
        chunk.cut_to_limit()
        others = {**chunk.labels, **({LOCATION: locator(chunk)} if locator else {})}
        others |= {META_PREFIX + name: values for name, values in chunk.meta.items()}
        rest = {"rest": chunk.rest or [""] * len(chunk)} if with_rest else {}
        sources, targets = (list(map(str.encode, side)) for side in (chunk.sources, chunk.targets))
        return sources, targets, chunk.faults, {**others, **rest}

    reader = corpus.reader  # a subclass of Corpus may change what it reads
    if type(corpus) is not Corpus or not isinstance(reader, AlignedReader) or reader.prompts:
        yield from map(of_chunk, corpus.rows())
        return
    for source, target, faults in reader.lines():
        if max(map(len, source.utf8 + target.utf8)) > MAX_SIDE_CHARACTERS:
            yield of_chunk(Chunk(1, source.texts, target.texts, faults))
        else:
            yield source.utf8, target.utf8, faults, {"rest": [""] * len(source)} if with_rest else {}
    corpus.check_unchanged()


def _tables(
    chunks: Iterator[_Encoded], line: int, index: LanguageIndex | None, advance: Advance
) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Each chunk in the columns of a shard, with the number of each row's language pair."""
    for sources, targets, faults, others in chunks:
        size = len(sources)
        owners, turned, bits = (np.zeros(size, kind) for kind in (np.int32, np.uint8, np.uint32))
        if index:
            owners, turned[:] = index.look_up(others[SOURCE_LANG], others[TARGET_LANG])
        bits[list(faults)] = list(faults.values())
        sides, lines = exchanged(sources, targets, turned), np.arange(line, line + size, dtype=np.int64)
        numbers = {"line": lines, "hash": utf8_pair_hashes(*sides), "fault": bits, "turned": turned}
        columns = [*map(arrow_numbers, numbers.values()), *map(arrow_utf8, sides)]
        yield (
            pa.Table.from_arrays([*columns, *map(arrow_texts, others.values())], [*numbers, *SIDES, *others]),
            owners,
        )
        line += size
        advance(size)


class _ShardWriter:
    """One partition's shards so far."""

    def __init__(self, stem: Path, most_pairs: int) -> None:
        self.shards: list[Shard] = []
        self.pairs = self.work = 0
        self._stem, self._most_pairs = stem, most_pairs

    def write(self, rows: pa.Table) -> None:
        while len(rows):
            size = ceil(min(max(GROWTH * self.work, FIRST_SHARD_PAIRS), self._most_pairs))
            own = rows[:size]
            own = own[: ceil(size / max(own.nbytes / len(own) / PAIR_BYTES, 1))]
            write_checked(path := self._stem.with_suffix(f".{len(self.shards)}"), table_bytes(own))
            self.shards.append(Shard(path, range(self.pairs, self.pairs + len(own)), own["line"][0].as_py()))
            self.pairs, self.work = self.pairs + len(own), self.work + max(len(own), own.nbytes // PAIR_BYTES)
            rows = rows[len(own) :]
