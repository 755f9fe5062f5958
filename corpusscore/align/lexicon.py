"""A word translation table, learnt from the corpus that it will judge.

It is IBM model 1 with a preference for the diagonal. Both directions share one table of link counts, and a
link counts only as far as both directions believe in it. `alignment.coverage` scores pairs with it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.matrices import for_each_word, padded, scale, weighted_sums
from corpusscore.compiled import compiled
from corpusscore.text.hashing import Keys, slots_of, tabulate
from corpusscore.text.ragged import Floats, Ragged, Starts, starts_of
from corpusscore.vectors import LANES, filled, load, store, where_larger

ITERATIONS = 5
# How fast the preference for a link falls with its distance from the diagonal, and the part of it that
# does not fall, for languages that order their words differently.
DIAGONAL_TENSION = 5.0
OFF_DIAGONAL = 0.1
# The chance that a word translates nothing.
UNLINKED = 0.1
# Added to each word's count, so that a rare word cannot claim the whole of its sentence.
SMOOTHING = 1.5
# The head start of a word as its own translation: names, numbers and cognates.
COPY_COUNT = 0.5
# Taken off every link count in scoring. Weaker links are chance meetings, and are not stored.
DISCOUNT = 0.1
# A pair costs the product of its lengths, so words beyond this many are left out.
MAX_WORDS = 300

# Columns of `Lexicon.links`: the counts before the last iteration and after it. The first reproduces what
# any pair added to the second, so that its own counts can be taken out again.
BEFORE, AFTER = range(2)
# Columns of `Lexicon.words`. `COVERED` is filled by `coverage.learn_coverage`.
OCCURRENCES, LINKED, COVERED = range(3)

_LINK_MASK = np.uint64(0x5555555555555555)


class Links(NamedTuple):
    """Links by the keys of their two words."""

    sources: NDArray[np.uint32]
    targets: NDArray[np.uint32]
    counts: Floats  # [links, 2]

    @staticmethod
    def from_keys(keys: Keys, counts: Floats) -> "Links":
        both = keys ^ _LINK_MASK
        return Links((both >> np.uint64(32)).astype(np.uint32), both.astype(np.uint32), counts)

    def keys(self) -> Keys:
        """One number for each link, as models store them."""
        return (self.sources.astype(np.uint64) << np.uint64(32) | self.targets) ^ _LINK_MASK


class Lexicon(NamedTuple):
    """The counts of words, in a table of `text.hashing`, and of their links. Kernels take it as it is."""

    word_table: Keys  # by `word_keys`
    words: Floats  # [slot, 3]
    link_starts: Starts  # [slots + 1]: where the links of each source word begin
    link_targets: NDArray[np.int32]  # the slot of each link's target word
    links: Floats  # [links, 2]
    totals: Floats  # [2]: the words counted on each side

    @staticmethod
    def of(keys: Keys, words: Floats, links: Links, totals: Floats) -> "Lexicon":
        table, placed = tabulate(keys, words)
        sources, targets = (slots_of(table, word_keys(links[side], side)) for side in range(2))
        order, starts = (
            np.argsort(sources, kind="stable"),
            starts_of(np.bincount(sources, minlength=len(table))),
        )
        return Lexicon(table, placed, starts, targets[order], links.counts[order], totals)

    def all_links(self) -> Links:
        keys = (self.word_table >> np.uint64(2)).astype(np.uint32)
        return Links(np.repeat(keys, np.diff(self.link_starts)), keys[self.link_targets], self.links)

    def slots(self, texts: Ragged, side: int) -> Ragged:
        """The slot of each word. One that is unknown gets a free slot, whose counts are 0."""
        return Ragged(slots_of(self.word_table, word_keys(texts.values, side)), texts.starts)


def word_keys(keys: np.ndarray, side: int) -> Keys:
    """Words' keys in the table of words. `side` is 0 for the source and 1 for the target."""
    return keys.astype(np.uint64) << np.uint64(2) | np.uint64(side + 1)


@compiled(error_model="numpy")
def diagonal_prior(rows: int, columns: int) -> Floats:
    """The preference for each link, with a mean near 1, as one of `alignment.matrices`."""
    # The exponential of a distance is a ratio of two powers, which saves one exponential for each link.
    width, mean = padded(columns), OFF_DIAGONAL + 1.6 / DIAGONAL_TENSION
    prior, of_column = np.empty((rows, width), np.float32), np.zeros((3, width), np.float32)
    step = np.exp(DIAGONAL_TENSION / columns)
    power = np.sqrt(step)
    for j in range(columns):
        of_column[0, j], of_column[1, j], of_column[2, j] = power, 1 / power, OFF_DIAGONAL / mean
        power *= step
    step = np.exp(DIAGONAL_TENSION / rows)
    power = np.sqrt(step)
    for i in range(rows):
        up, down = filled(power / mean), filled(1 / (power * mean))
        for j in range(0, width, LANES):
            one, other = load(of_column, j) * down, load(of_column, width + j) * up
            store(prior, i * width + j, load(of_column, 2 * width + j) + where_larger(one, other, other, one))
        power *= step
    return prior


@compiled(error_model="numpy")
def share_links(cells: Floats, occurrences: Floats, lengths: tuple[int, int], totals: Floats) -> None:
    """The E-step, in place: one pair's link counts, each times its prior, become the counts that it adds.

    Those are the geometric mean of the two directions' posteriors.
    """
    weights = for_each_word(cells, 0.0)
    for side in range(2):
        for word in range(lengths[side]):
            weights[side, word] = np.float32(1) / (occurrences[side, word] + np.float32(SMOOTHING))
    sums = weighted_sums(cells, weights)
    for side in range(2):
        unlinked = np.float32(UNLINKED * lengths[1 - side] / totals[side])
        for word in range(lengths[side]):
            whole = sums[side, word] + unlinked * occurrences[side, word] + np.float32(1e-12)
            weights[side, word] = np.sqrt(weights[side, word] / whole)
    scale(cells, weights)


def fit_lexicon(source: Ragged, target: Ragged) -> Lexicon:
    """Learn a lexicon from pairs of word keys. It takes about 10 bytes for each source word × target word."""
    sides = _Side.of(source), _Side.of(target)
    lengths = np.stack([np.diff(side.starts) for side in sides])
    cell_starts = starts_of(lengths[0] * lengths[1])
    cells = np.empty(cell_starts[-1], np.uint32)
    ends = np.empty((len(cells), 2), np.int32)  # only the pages of the links that exist are ever touched
    ends = ends[: _number_links(*sides, np.argsort(sides[0].ids, kind="stable"), cell_starts, cells, ends)]
    totals = np.array([max(len(side.ids), 1) for side in sides], np.float32)
    links = np.empty((len(ends), 2), np.float32)
    for iteration in range(ITERATIONS):
        _begin_iteration(*sides, ends, links, iteration)
        _count_links(*sides, cell_starts, cells, links, totals)

    kept = np.flatnonzero(links[:, BEFORE] > 0)
    ends, links = ends[kept], links[kept]
    table_keys, words = [], []
    for number, side in enumerate(sides):
        linked = np.bincount(ends[:, number], links[:, AFTER], len(side.counts))
        table_keys.append(word_keys(side.vocabulary, number))
        words.append(np.stack([side.counts, linked, np.zeros_like(linked)], axis=1))
    found = Links(sides[0].vocabulary[ends[:, 0]], sides[1].vocabulary[ends[:, 1]], links)
    return Lexicon.of(np.concatenate(table_keys), np.concatenate(words).astype(np.float32), found, totals)


class _Side(NamedTuple):
    ids: NDArray[np.int64]  # places in `vocabulary`
    starts: NDArray[np.int64]
    vocabulary: NDArray[np.uint32]
    counts: Floats

    @staticmethod
    def of(texts: Ragged) -> "_Side":
        words, starts = texts.clipped(MAX_WORDS)
        vocabulary, ids, counts = np.unique(words, return_inverse=True, return_counts=True)
        return _Side(ids, starts, vocabulary, counts.astype(np.float32))


@compiled()
def _number_links(
    source: _Side,
    target: _Side,
    by_word: NDArray[np.int64],
    cell_starts: NDArray[np.int64],
    cells: NDArray[np.uint32],
    ends: NDArray[np.int32],
) -> int:
    """Number the distinct links, and note in `cells` which one joins each two words of each pair."""
    pair_of = np.repeat(np.arange(len(cell_starts) - 1), np.diff(source.starts))
    latest = np.full(len(target.vocabulary), -1, np.int32)  # each target word's newest link
    count, word, first_link = 0, -1, 0
    for at in by_word:
        if source.ids[at] != word:
            word, first_link = source.ids[at], count
        pair = pair_of[at]
        first, columns = target.starts[pair], target.starts[pair + 1] - target.starts[pair]
        row = cell_starts[pair] + (at - source.starts[pair]) * columns
        for j in range(columns):
            other = target.ids[first + j]
            if latest[other] < first_link:
                ends[count, 0], ends[count, 1], latest[other] = word, other, count
                count += 1
            cells[row + j] = latest[other]
    return count


@compiled()
def _begin_iteration(
    source: _Side, target: _Side, ends: NDArray[np.int32], links: Floats, iteration: int
) -> None:
    """Move each link's count to `BEFORE`. The first iteration starts from the words' frequencies."""
    least = DISCOUNT / 2 if iteration == ITERATIONS - 1 else 0.0
    for link in range(len(links)):
        one, other = ends[link, 0], ends[link, 1]
        count = links[link, AFTER] if iteration else np.sqrt(source.counts[one] * target.counts[other]) / 100
        head_start = COPY_COUNT if source.vocabulary[one] == target.vocabulary[other] else 0.0
        links[link, BEFORE], links[link, AFTER] = count * (count >= least) + head_start, 0


@compiled()
def _count_links(
    source: _Side,
    target: _Side,
    cell_starts: NDArray[np.int64],
    cells: NDArray[np.uint32],
    links: Floats,
    totals: Floats,
) -> None:
    for pair in range(len(cell_starts) - 1):
        sources = source.ids[source.starts[pair] : source.starts[pair + 1]]
        targets = target.ids[target.starts[pair] : target.starts[pair + 1]]
        rows, columns = len(sources), len(targets)
        own = cells[cell_starts[pair] : cell_starts[pair + 1]].reshape(rows, columns)
        shares = diagonal_prior(rows, columns)
        occurrences = for_each_word(shares, 0.0)
        for j in range(columns):
            occurrences[1, j] = target.counts[targets[j]]
        for i in range(rows):
            occurrences[0, i] = source.counts[sources[i]]
            for j in range(columns):
                shares[i, j] *= links[own[i, j], BEFORE]
        share_links(shares, occurrences, (rows, columns), totals)
        for i in range(rows):
            for j in range(columns):
                links[own[i, j], AFTER] += shares[i, j]
