"""How well each word of a pair is explained by the other side, under a lexicon.

Scoring is leave-one-out: a pair that the lexicon was fitted on has its own counts taken out first. Otherwise
two rare words that met only there would look like translations.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.lexicon import (
    AFTER,
    BEFORE,
    COPY_COUNT,
    COVERED,
    DISCOUNT,
    LINKED,
    MAX_WORDS,
    OCCURRENCES,
    SMOOTHING,
    Lexicon,
    diagonal_prior,
    share_links,
)
from corpusscore.align.matrices import (
    for_each_word,
    padded,
    product,
    scale,
    weighted_maxima,
    weighted_sums,
)
from corpusscore.compiled import compiled
from corpusscore.text.ragged import Floats, Ragged, Starts, starts_of
from corpusscore.vectors import LANES

# Rows of a side's word scores.
EVIDENCE = 0  # nats: how much likelier the other side makes this word than its frequency alone
STRENGTH = 1  # from 0 to 1: the word's strongest link, as a share of both words' occurrences
PARTNER = 2  # where the word at the other end of that link stands, from 0 to 1
EXPECTED = 3  # the mean of `covered(STRENGTH)` where this word occurs in other pairs
SEEN = 4  # how often it occurs in other pairs
# These come from an alignment in which words compete for partners, so that one "the" cannot cover two.
ALIGNED = 5  # from 0 to 1: how surely the word has a partner of its own
RUN = 6  # the length of the run of unaligned words that it stands in
ROOM = 7  # the longest such run at the same place on the other side

# Even a well-known word goes unexplained in a good pair now and then, and a rare one mostly does.
MIN_DOUBT = 0.1
RARE_DOUBT = 0.7
# One name on both sides must not outweigh a sentence.
MAX_EVIDENCE = 5.0
# A link of this strength counts as half a translation.
HALF_COVERED = 0.04
# In the alignment, having no partner weighs as much as a link of this association.
NO_PARTNER = 0.03
# A link counts for this much alone, and for more beside the links of words this near on both sides.
LONE_LINK, NEIGHBOURHOOD = 0.25, 2
FIRM_LINK = 0.05  # a weaker one supports no neighbour
SURELY_ALIGNED = 0.3

# Links that are looked up at a time, at 8 bytes each.
BLOCK_CELLS = 1 << 20

# Beside a pair's own `OCCURRENCES` and `LINKED` of a word: one of the word's places in that pair, from 1.
_PLACE = 2

Sides = tuple[Ragged, Ragged]
PairWords = tuple[np.ndarray, np.ndarray]


class _Block(NamedTuple):
    """Some pairs as the lexicon knows them, each cut to `MAX_WORDS` a side."""

    keys: Sides
    slots: Sides
    starts: Starts  # where each pair's matrix begins in `counts`
    counts: Floats  # [2, cells]: BEFORE, for the counted pairs alone, and AFTER

    @staticmethod
    def of(lexicon: Lexicon, sides: Sides, rows: np.ndarray, counted: NDArray[np.bool_]) -> "_Block":
        keys = sides[0].select(rows).clipped(MAX_WORDS), sides[1].select(rows).clipped(MAX_WORDS)
        source, target = lexicon.slots(keys[0], 0), lexicon.slots(keys[1], 1)
        starts = starts_of(source.lengths * (target.lengths + -target.lengths % LANES))
        block = _Block(keys, (source, target), starts, np.empty((2, starts[-1]), np.float32))
        _look_up(
            lexicon,
            block,
            np.argsort(source.values),
            np.repeat(np.arange(len(rows)), source.lengths),
            counted,
        )
        return block


def score_words(
    lexicon: Lexicon,
    source: Ragged,
    target: Ragged,
    counted: NDArray[np.bool_],
    originals: Sides | None = None,
) -> tuple[Floats, Floats]:
    """For each side, float32 [8, words], aligned with its `keys`.

    `counted` marks the pairs that the lexicon was fitted on. If these pairs are damaged copies of such pairs,
    `originals` has those, whose counts are then taken out instead.
    """
    return _score_blocks(lexicon, (source, target), counted, originals, aligning=True)


def learn_coverage(lexicon: Lexicon, source: Ragged, target: Ragged) -> None:
    """Note in the lexicon how often each word is covered in the pairs that it was fitted on."""
    scores = _score_blocks(lexicon, (source, target), np.ones(source.row_count, bool), None, aligning=False)
    for side, words in enumerate((source, target)):
        cover = np.bincount(
            lexicon.slots(words, side).values, covered(scores[side][STRENGTH]), len(lexicon.words)
        )
        lexicon.words[:, COVERED] += cover * (lexicon.word_table != 0)


def _score_blocks(
    lexicon: Lexicon,
    sides: Sides,
    counted: NDArray[np.bool_],
    originals: Sides | None,
    aligning: bool,
) -> tuple[Floats, Floats]:
    scores = np.zeros((8, len(sides[0].values)), np.float32), np.zeros((8, len(sides[1].values)), np.float32)
    cells = np.cumsum(sides[0].lengths.clip(max=MAX_WORDS) * sides[1].lengths.clip(max=MAX_WORDS))
    for rows in np.split(np.arange(len(counted)), np.flatnonzero(np.diff(cells // BLOCK_CELLS)) + 1):
        block = _Block.of(lexicon, sides, rows, counted[rows])
        own = _Block.of(lexicon, originals, rows, counted[rows]) if originals else block
        firsts = np.stack([side.starts[rows] for side in sides])
        _score(lexicon, block, own, counted[rows], aligning, firsts, scores)
    return scores


@compiled()
def covered(strength: Any) -> Any:
    """How far a link of this strength, or each of an array, counts as a translation."""
    return strength / (strength + HALF_COVERED)


@compiled()
def _look_up(
    lexicon: Lexicon, block: _Block, by_word: Starts, pair_of: Starts, counted: NDArray[np.bool_]
) -> None:
    """Fill in `block.counts` a source word at a time. Pair by pair, most links would miss the cache."""
    (source, target), (before, after) = block.slots, (block.counts[BEFORE], block.counts[AFTER])
    link_targets, targets = lexicon.link_targets.view(np.uint32), target.values.view(np.uint32)
    # The counts of the current word's links, by target. Both of a link's counts move as one number.
    link_to = np.zeros((len(lexicon.words), 2), np.float32)
    both_to, both = link_to.view(np.uint64).ravel(), lexicon.links.view(np.uint64).ravel()
    first = end = np.uint64(0)
    word = -1
    for at in by_word:
        if source.values[at] != word:
            for link in range(first, end):
                both_to[link_targets[link]] = 0
            word = source.values[at]
            first, end = np.uint64(lexicon.link_starts[word]), np.uint64(lexicon.link_starts[word + 1])
            for link in range(first, end):
                both_to[link_targets[link]] = both[link]
        pair = pair_of[at]
        begin, columns = np.uint64(target.starts[pair]), target.starts[pair + 1] - target.starts[pair]
        row = np.uint64(block.starts[pair] + (at - source.starts[pair]) * padded(columns))
        for j in range(np.uint64(columns)):
            after[row + j] = link_to[targets[begin + j], AFTER]
        for j in range(np.uint64(columns * counted[pair])):
            before[row + j] = link_to[targets[begin + j], BEFORE]


@compiled()
def _words_of(sides: Sides, pair: int) -> PairWords:
    source, target = sides
    return (
        source.values[source.starts[pair] : source.starts[pair + 1]],
        target.values[target.starts[pair] : target.starts[pair + 1]],
    )


@compiled()
def _score(
    lexicon: Lexicon,
    block: _Block,
    own: _Block,
    counted: NDArray[np.bool_],
    aligning: bool,
    firsts: NDArray[np.int64],
    scores: tuple[Floats, Floats],
) -> None:
    """Fill in the scores of the block's words, which begin at `firsts[side, pair]`."""
    own_words = np.zeros((len(lexicon.words), 3), np.float32)
    for pair in range(len(counted)):
        (source, target), slots = _words_of(block.keys, pair), _words_of(block.slots, pair)
        rows, columns = len(source), len(target)
        if not rows or not columns:
            continue
        counts = block.counts[AFTER, block.starts[pair] : block.starts[pair + 1]].reshape(rows, -1)
        if counted[pair]:
            _leave_out(lexicon, own, pair, own_words, slots, counts)
        for i in range(rows):
            for j in range(columns):
                copied = np.float32(COPY_COUNT if source[i] == target[j] else 0)
                counts[i, j] = max(counts[i, j] - np.float32(DISCOUNT), np.float32(0)) + copied
            for j in range(columns, counts.shape[1]):
                counts[i, j] = 0
        prior, here = (
            diagonal_prior(rows, columns),
            (scores[0][:, firsts[0, pair] :], scores[1][:, firsts[1, pair] :]),
        )
        _explain(lexicon, slots, own_words, counts, prior, here)
        if aligning:
            _align(counts, prior, (rows, columns), here)
        for own_slots in _words_of(own.slots, pair):
            for slot in own_slots:
                own_words[slot, OCCURRENCES] = own_words[slot, LINKED] = own_words[slot, _PLACE] = 0


@compiled()
def _leave_out(
    lexicon: Lexicon, own: _Block, pair: int, own_words: Floats, slots: PairWords, counts: Floats
) -> None:
    """Repeat the last iteration for a pair of `own`, and take what it added from the `counts` of `slots`.

    What it added to its words is noted in `own_words`.
    """
    own_slots, before = _words_of(own.slots, pair), own.counts[BEFORE, own.starts[pair] :]
    rows, columns = len(own_slots[0]), len(own_slots[1])
    shares = diagonal_prior(rows, columns)
    for i in range(rows):
        for j in range(columns):
            shares[i, j] *= before[np.uint64(i * shares.shape[1] + j)]
    occurrences = for_each_word(shares, 0.0)
    for side in range(2):
        for at, slot in enumerate(own_slots[side]):
            occurrences[side, at] = lexicon.words[slot, OCCURRENCES]
    share_links(shares, occurrences, (rows, columns), lexicon.totals)
    linked = weighted_sums(shares, for_each_word(shares, 1.0))
    for side in range(2):
        for at, slot in enumerate(own_slots[side]):
            own_words[slot, OCCURRENCES] += 1
            own_words[slot, LINKED] += linked[side, at]
            own_words[slot, _PLACE] = at + 1

    # Cells that join the same two words are one link. Unknown words of both sides may share a slot.
    by_link = np.zeros((max(rows, columns) + 1, max(rows, columns) + 1), np.float32)
    sources, targets = _places(own_words, own_slots[0]), _places(own_words, own_slots[1])
    for i in range(rows):
        for j in range(columns):
            by_link[sources[i], targets[j]] += shares[i, j]
    sources, targets = _places(own_words, slots[0]), _places(own_words, slots[1])
    for i in range(len(sources)):
        for j in range(len(targets)):
            counts[i, j] -= by_link[sources[i], targets[j]]


@compiled()
def _places(own_words: Floats, slots: np.ndarray) -> NDArray[np.uint32]:
    places = np.empty(len(slots), np.uint32)
    for at, slot in enumerate(slots):
        places[at] = own_words[slot, _PLACE]
    return places


@compiled(error_model="numpy")
def _explain(
    lexicon: Lexicon,
    slots: PairWords,
    own_words: Floats,
    counts: Floats,
    prior: Floats,
    scores: tuple[Floats, Floats],
) -> None:
    """Fill in the scores from EVIDENCE to SEEN for one pair, given the `counts` of its links."""
    words, inverse, spare = lexicon.words, for_each_word(counts, 0.0), for_each_word(counts, 0.0)
    for side in range(2):
        for at, slot in enumerate(slots[side]):
            seen = scores[side][SEEN, at] = max(words[slot, OCCURRENCES] - own_words[slot, OCCURRENCES], 0)
            linked = max(words[slot, LINKED] - own_words[slot, LINKED], 0)
            inverse[side, at] = 1 / (max(seen, linked) + SMOOTHING)
            spare[side, at] = 1 - linked * inverse[side, at]  # what it leaves to words at large
    preferred = product(counts, prior)
    linked_sums, spare_sums = weighted_sums(preferred, inverse), weighted_sums(prior, spare)
    prior_sums = weighted_sums(prior, for_each_word(prior, 1.0))
    strongest = weighted_maxima(product(counts, counts), inverse)[0]
    partners = weighted_maxima(product(counts, preferred), inverse)[1]
    for side, own in enumerate(scores):
        for at, slot in enumerate(slots[side]):
            seen = own[SEEN, at]
            explained = linked_sums[side, at] * lexicon.totals[side] / (seen + 0.5) + spare_sums[side, at]
            doubt = MIN_DOUBT + RARE_DOUBT / (1 + seen / 2)
            ratio = np.float32(doubt + (1 - doubt) * explained / prior_sums[side, at])
            strength = min(strongest[side, at] / (seen + SMOOTHING), 1.0)
            by_others = max(words[slot, COVERED] - own_words[slot, OCCURRENCES] * covered(strength), 0)
            own[EVIDENCE, at] = min(np.log(ratio), MAX_EVIDENCE)
            own[STRENGTH, at] = strength
            own[PARTNER, at] = max(partners[side, at] + 0.5, 0) / len(slots[1 - side])
            own[EXPECTED, at] = (min(by_others, seen) + 0.2) / (seen + 1)


@compiled(error_model="numpy")
def _align(counts: Floats, prior: Floats, lengths: tuple[int, int], scores: tuple[Floats, Floats]) -> None:
    """Fill in ALIGNED, RUN and ROOM for one pair. `counts` and `prior` are overwritten.

    Words compete twice: first near the diagonal, and then near the links of their neighbours, which a
    heading on one side does not disturb.
    """
    (rows, columns), ones, factors = lengths, for_each_word(counts, 1.0), for_each_word(counts, 0.0)
    for side in range(2):
        for at in range(lengths[side]):
            factors[side, at] = 1 / np.sqrt(scores[side][SEEN, at] + SMOOTHING)
    scale(counts, factors)
    flat = prior.ravel()
    for cell in range(len(flat)):
        flat[cell] = np.sqrt(flat[cell])
    weights = _compete(product(counts, prior), ones)

    support = np.full(counts.shape, LONE_LINK, np.float32)
    support[0, 0] = support[rows - 1, columns - 1] = 1 + LONE_LINK  # the sides begin and end together
    for i in range(rows):
        for j in range(columns):
            if weights[i, j] > FIRM_LINK:
                for row in range(max(i - NEIGHBOURHOOD, 0), min(i + NEIGHBOURHOOD + 1, rows)):
                    for column in range(max(j - NEIGHBOURHOOD, 0), min(j + NEIGHBOURHOOD + 1, columns)):
                        if row != i and column != j:
                            support[row, column] += weights[i, j]
    weights = _compete(product(counts, support), ones)

    aligned, partners = weighted_sums(weights, ones), weighted_maxima(weights, ones)[1]
    for side in range(2):
        for at in range(lengths[side]):
            scores[side][ALIGNED, at] = aligned[side, at]
        _mark_runs(scores[side], lengths[side])
    for side in range(2):
        _mark_room(scores[side], lengths[side], partners[side], scores[1 - side][RUN, : lengths[1 - side]])


@compiled(error_model="numpy")
def _compete(weights: Floats, ones: Floats) -> Floats:
    """For each link, the product of its shares of the weight of its two words."""
    inverse, shares = weighted_sums(weights, ones), product(weights, weights)
    for side in range(2):
        for at in range(inverse.shape[1]):
            inverse[side, at] = np.float32(1) / (inverse[side, at] + np.float32(NO_PARTNER))
    scale(shares, inverse)
    return shares


@compiled()
def _mark_runs(scores: Floats, words: int) -> None:
    first = 0
    for at in range(words + 1):
        if at == words or scores[ALIGNED, at] >= SURELY_ALIGNED:
            for word in range(first, at):
                scores[RUN, word] = at - first
            first = at + 1


@compiled()
def _mark_room(scores: Floats, words: int, partners: Floats, other_runs: Floats) -> None:
    """For each run, look after the partner of the word before it, and before that of the word after it."""
    at, others = 0, len(other_runs)
    while at < words:
        end = at + int(scores[RUN, at])
        after = int(partners[at - 1]) + 1 if at else 0
        before = int(partners[end]) - 1 if end < words else others - 1
        for word in range(at, end):
            scores[ROOM, word] = max(other_runs[after] if after < others else 0, other_runs[max(before, 0)])
        at = end + 1
