"""The bounded sample that everything is fitted on.

It is drawn by content hash from the whole input, so neither the order of a corpus nor its copies change it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.align.pieces import Aligner, rows_to_divide
from corpusscore.guards.pairs import guard_chunk
from corpusscore.io.chunk import Chunk
from corpusscore.io.shards import Partition, arrow_numbers
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress
from corpusscore.rank.norms import groups_of
from corpusscore.rank.signals.fluency import count_ngrams, letter_scores
from corpusscore.rank.signals.statistics import MAX_CHARACTERS
from corpusscore.rank.signals.texts import letters_of, wording_keys
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.recipe import recipe_for
from corpusscore.run_files import SIDES
from corpusscore.settings import Settings
from corpusscore.text.hashing import pair_hashes
from corpusscore.text.ragged import lengths_of, means

# Enough to know two languages apart.
LEARNT_PAIRS = 4000
BLOCK_PAIRS = 2048
# Nats a letter by which both sides must fit the other side better. Sides in one language stay within it.
CLEAR_PREFERENCE = 0.08

SAMPLE_PAIRS = {"fast": 100_000, "default": 300_000, "thorough": 1_000_000}
# Of a sample that nothing is fitted on, only the first 2,000 wordings are read. This leaves room for repeats.
UNFITTED_PAIRS = 20_000
# Only so much text is divided, for each pair asked for. It is more than the counts and a CPU's model read.
DIVIDED_CHARACTERS_PER_PAIR = 80
# The whole records that a sample keeps beside its pieces.
KEPT_RECORDS = 2000
# Bounds the sample's memory whatever the length of its lines.
CHARACTERS_PER_PAIR = 400
# A sample holds this multiple of the text that is read, since repeated and swapped pairs leave it.
SPARE = 2
# Pairs that would teach something false, or the same thing twice.
UNFIT = (
    UNSCORABLE
    | Fault.SHIFTED
    | Fault.COPIED
    | Fault.OTHER_LANGUAGE
    | Fault.CHATTER
    | Fault.MOJIBAKE
    | Fault.REPETITION
    | Fault.DUPLICATE
)

_BLOCK = 1 << 16
_DRAWN = pa.schema({**dict.fromkeys(SIDES, pa.large_string()), "line": pa.int64()})


@dataclass(frozen=True)
class Sample:
    """Pairs in random order, so that the first of them are a fair sample too. No two have one wording."""

    sources: list[str]
    targets: list[str]
    lines: list[int]
    groups: list[str | None] | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    records: "Sample | None" = None  # the first records as they stand, if most of their text is in pieces

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def pairs(self) -> tuple[list[str], list[str]]:
        return self.sources, self.targets

    def first(self, pairs: int) -> Self:
        return self.select(range(min(pairs, len(self))))

    def within(self, characters: float) -> Self:
        """The first pairs, up to the one that brings them to so many characters."""
        sizes = lengths_of(self.sources) + lengths_of(self.targets)
        return self.first(int(np.searchsorted(sizes.cumsum(), characters)) + 1)

    def select(self, rows: Sequence[int]) -> Self:
        return replace(
            self,
            sources=[self.sources[row] for row in rows],
            targets=[self.targets[row] for row in rows],
            lines=[self.lines[row] for row in rows],
            groups=self.groups and [self.groups[row] for row in rows],
        )


def draw_sample(
    partition: Partition,
    faults: NDArray[np.uint32],
    settings: Settings,
    device_type: str = "cpu",
    *,
    to_fit: bool = True,
) -> Sample:
    """The sample of this partition, whose pairs have these faults.

    One that is not `to_fit` on shows how a model from elsewhere suits the corpus, in whatever language it is.
    """
    unfit = UNFIT if to_fit else UNFIT & ~Fault.OTHER_LANGUAGE
    size = settings.sample_pairs or SAMPLE_PAIRS[settings.preset]
    size = size if to_fit else min(size, UNFITTED_PAIRS)
    rows = choose_rows(partition.numbers("hash"), faults, size, settings.seed, unfit)
    room = max(size, SAMPLE_PAIRS["fast"]) * CHARACTERS_PER_PAIR
    if not settings.group_by:  # which looks through all of it for the pairs of small groups
        room = min(room, SPARE * _characters_read(settings, device_type))
    sample = _read(partition, _within(partition, rows, room), settings.group_by)
    return distinct(_in_pieces(sample, size, settings.seed, unfit))


def _within(partition: Partition, rows: NDArray[np.int64], characters: int) -> NDArray[np.int64]:
    """The first of these rows that hold no more than so many characters."""
    order, sizes, done = np.argsort(rows), np.zeros(len(rows), np.int64), 0
    with progress("Sampling", len(rows)) as advance:
        for part in partition.select(rows[order]):
            own = np.add(*(pc.utf8_length(part.table[side]).to_numpy() for side in SIDES))
            sizes[order[done : done + len(own)]], done = own, done + len(own)
            advance(len(own))
    return rows[sizes.cumsum() <= characters]


def _read(partition: Partition, rows: NDArray[np.int64], group_by: str | None) -> Sample:
    """The pairs of these rows, in this order."""
    tables, groups, places = [_DRAWN.empty_table()], [], np.argsort(np.argsort(rows))
    for part in partition.select(np.sort(rows)):
        tables.append(part.table.select(_DRAWN.names).cast(_DRAWN))
        if group_by:
            groups += groups_of(part.chunk, group_by) or [None] * len(part.chunk)
    # The strings are made in their final order, since every later pass over scattered ones waits for memory.
    sources, targets, lines = pa.concat_tables(tables).take(arrow_numbers(places)).to_pydict().values()
    return Sample(
        sources, targets, lines, [groups[at] for at in places] if group_by else None, *partition.tags
    )


def _characters_read(settings: Settings, device_type: str) -> int:
    """How much of a sample the counts and the reference model read."""
    recipe = recipe_for(settings.preset, device_type).overridden(settings.recipe)
    return max(MAX_CHARACTERS, 0 if settings.model else recipe.characters)


def _in_pieces(sample: Sample, size: int, seed: int, unfit: Fault) -> Sample:
    """Up to `size` pairs: the short ones, and the pieces of the long ones, in random order again."""
    if not (rows := rows_to_divide(*sample.pairs)):
        return sample
    sizes = lengths_of(sample.sources) + lengths_of(sample.targets)
    taken = int(np.searchsorted(sizes[rows].cumsum(), size * DIVIDED_CHARACTERS_PER_PAIR)) + 1
    rows, short = rows[:taken], np.delete(np.arange(len(sample)), rows)
    # The short pairs end where the long ones do, so that the two keep their proportion.
    short = short[short < rows[-1]] if len(rows) == taken else short
    pieces = Aligner.fit(sample.pairs, rows).divide(sample.pairs, rows).links()
    mixed, texts = sample.select([*short.tolist(), *pieces.rows.tolist()]), pieces.texts(sample.pairs)
    mixed.sources[len(short) :], mixed.targets[len(short) :] = texts
    faults = np.append(np.zeros(len(short), np.uint32), guard_chunk(Chunk(1, *texts)))
    mixed = mixed.select(choose_rows(pair_hashes(*mixed.pairs), faults, size, seed, unfit).tolist())
    is_typical = sizes[rows].sum() > sizes[short].sum()
    return replace(mixed, records=sample.first(KEPT_RECORDS) if is_typical else None)


def choose_rows(
    hashes: NDArray[np.uint64], faults: NDArray[np.uint32], size: int, seed: int, unfit: Fault = UNFIT
) -> NDArray[np.int64]:
    """The rows of up to `size` fit pairs, in the order that their content and the seed give them."""
    rows, keys = np.zeros(0, np.int64), np.zeros(0, np.uint64)
    step = max(size, _BLOCK)
    for first in range(0, len(hashes), step):
        fit = first + np.flatnonzero(faults[first : first + step] & unfit.value == 0)
        rows, keys = np.concatenate([rows, fit]), np.concatenate([keys, _shuffling_keys(hashes[fit], seed)])
        lowest = np.argsort(keys, kind="stable")[:size]
        rows, keys = rows[lowest], keys[lowest]
    return rows


def distinct(sample: Sample) -> Sample:
    """The sample with only the first pair of each wording."""
    _, firsts = np.unique(wording_keys(sample.sources, sample.targets), return_index=True)
    return sample.select(np.sort(firsts).tolist())


def _shuffling_keys(hashes: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    keys = (hashes ^ np.uint64(seed * 0x9E3779B97F4A7C15 % 2**64)) * np.uint64(0xD6E8FEB86659FD93)
    return (keys ^ (keys >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)


def without_swapped(sample: Sample, workers: int = 1) -> Sample:
    """The sample without the pairs whose sides have changed places.

    Learnt from, they would teach that either language belongs on either side. A sample in groups is left as
    it is, since a group may well run the other way.
    """
    if sample.groups is not None or not len(sample):
        return sample
    counts = [count_ngrams(letters_of(side[:LEARNT_PAIRS])) for side in sample.pairs]

    def unswapped(first: int) -> NDArray[np.int64]:
        letters = [letters_of(side[first : first + BLOCK_PAIRS]) for side in sample.pairs]
        rows = first + np.arange(len(letters[0].starts) - 1)
        scores = letter_scores(counts, letters, letters, rows < LEARNT_PAIRS)
        for_own_side = [means(scores[side][1], letters[side].ended_starts) for side in range(2)]
        return rows[np.maximum(*for_own_side) > -CLEAR_PREFERENCE]

    kept = np.concatenate(list(ordered_map(unswapped, range(0, len(sample), BLOCK_PAIRS), workers))).tolist()
    return sample.select(kept) if 2 * len(kept) >= len(sample) else sample
