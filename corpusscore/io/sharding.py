"""The one pass that parses an input, and deals its pairs into the shards of their language pairs."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pyarrow as pa

from corpusscore.checksums import write_checked
from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.io.language_pairs import LanguageIndex, Languages, group_directions
from corpusscore.io.shards import Partition, Shard, arrow_numbers, arrow_texts, exchanged, table_bytes
from corpusscore.progress import progress
from corpusscore.run_files import LOCATION, META_PREFIX, SOURCE_LANG, TARGET_LANG
from corpusscore.text.hashing import pair_hashes

# Large enough to hide the cost of each call and to sort into full batches. More would lose more to a kill.
SHARD_PAIRS = 4096
# A partition's first shards are this small, so that a small corpus too is shared out and shows progress.
# They grow to this share of the pairs before them.
FIRST_SHARD_PAIRS, GROWTH = 1024, 1 / 4
# Rows that average more bytes than this count as that many more pairs.
PAIR_BYTES = 500
# Many, so that each of hundreds of mixed language pairs gets more than a few rows at a time.
DEALT_PAIRS = 32_768
# All that waits for full shards. It also bounds what is held to put their rows back in order.
MAX_WAITING_BYTES = 32 << 20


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
    folder, index, lines = Path(mkdtemp(dir=scratch)), LanguageIndex(pairs), 0
    writers = [_ShardWriter(folder / str(number), shard_pairs or SHARD_PAIRS) for number in range(len(pairs))]
    locator = corpus.locator() if with_locations and corpus.inputs.folder else None
    with progress("Reading") as advance:
        for chunk in corpus.chunks(DEALT_PAIRS if corpus.language_pairs else SHARD_PAIRS):
            chunk.labels.update({LOCATION: locator(chunk)} if locator else {})
            if corpus.language_pairs:
                owners, turned = index.look_up(chunk.labels[SOURCE_LANG], chunk.labels[TARGET_LANG])
                table = _table(chunk, turned, with_rest)
                for owner in np.unique(owners).tolist():
                    writers[owner].add(table.take(arrow_numbers(np.flatnonzero(owners == owner))))
            else:
                writers[0].add(_table(chunk, np.zeros(len(chunk), bool), with_rest))
            if sum(writer.waiting_bytes for writer in writers) > MAX_WAITING_BYTES:
                for writer in writers:
                    writer.flush()
            lines += len(chunk)
            advance(len(chunk))
    if not lines:
        raise InputError(f"There are no pairs in {corpus.name}.")
    for writer in writers:
        writer.flush()
    work = sum(writer.work for writer in writers)
    return [
        Partition(corpus, languages, tuple(writer.shards), lines, work)
        for languages, writer in zip(pairs, writers, strict=True)
        if writer.shards
    ]


def _table(chunk: Chunk, turned: np.ndarray, with_rest: bool) -> pa.Table:
    sources, targets = exchanged(chunk, turned)
    faults = np.zeros(len(chunk), np.uint32)
    faults[list(chunk.faults)] = list(chunk.faults.values())
    numbers: dict[str, np.ndarray] = {
        "line": np.arange(len(chunk), dtype=np.int64) + chunk.first_line,
        "hash": pair_hashes(sources, targets),
        "fault": faults,
        "turned": turned.view(np.uint8),
    }
    texts: dict[str, Sequence[str | None]] = {"source": sources, "target": targets, **chunk.labels}
    texts |= {META_PREFIX + name: values for name, values in chunk.meta.items()}
    if with_rest:
        texts["rest"] = chunk.rest or [""] * len(chunk)
    columns = [*map(arrow_numbers, numbers.values()), *map(arrow_texts, texts.values())]
    return pa.Table.from_arrays(columns, [*numbers, *texts])


class _ShardWriter:
    """One partition's shards so far, and its rows that wait for the next."""

    def __init__(self, stem: Path, most_pairs: int) -> None:
        self.shards: list[Shard] = []
        self.waiting_bytes = self.work = 0
        self._stem, self._most_pairs, self._written = stem, most_pairs, 0
        self._waiting: pa.Table | None = None

    def add(self, rows: pa.Table) -> None:
        rows = rows if self._waiting is None else pa.concat_tables([self._waiting, rows])
        weight = max(rows.nbytes / len(rows) / PAIR_BYTES, 1)
        while len(rows) >= (
            size := ceil(min(max(GROWTH * self.work, FIRST_SHARD_PAIRS), self._most_pairs) / weight)
        ):
            self._write(rows[:size])
            rows = rows[size:]
        self._waiting, self.waiting_bytes = (rows, rows.nbytes) if len(rows) else (None, 0)

    def flush(self) -> None:
        if self._waiting is not None:
            self._write(self._waiting)
        self._waiting, self.waiting_bytes = None, 0

    def _write(self, rows: pa.Table) -> None:
        path = self._stem.with_suffix(f".{len(self.shards)}")
        write_checked(path, table_bytes(rows))
        own = range(self._written, self._written + len(rows))
        self.shards.append(Shard(path, own, rows["line"][0].as_py()))
        self._written, self.work = own.stop, self.work + max(len(rows), rows.nbytes // PAIR_BYTES)
