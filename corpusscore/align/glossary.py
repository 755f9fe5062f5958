"""A small table of firm word translations, for finding a line's partner among its neighbours.

The lexicon judges one given pair in detail. The glossary is cut down from it for search: it compares a line
with dozens of candidates in a microsecond. It keeps only the translations that several pairs support, so a
wrong pair in the sample is no evidence for itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.lexicon import AFTER, OCCURRENCES, Lexicon, fit_lexicon
from corpusscore.align.sides import MAX_EXCERPT_CHARACTERS
from corpusscore.align.sketches import Evidence
from corpusscore.compiled import compiled
from corpusscore.text.ragged import Floats
from corpusscore.text.words import Words, split_words

# No translation can be learnt from fewer pairs than this.
MIN_PAIRS = 40
# Words are known by the low bits of their key. Sharing a slot only adds a little noise.
SLOTS = 1 << 19
# One pair adds at most 1 to a link for each time that it holds both words.
MIN_COUNT = 1.1
MIN_PROBABILITY = 0.03
# Even a word that always has its translation beside it may lack it in a free one.
MAX_EXPLAINED = 0.85
# Two words are of one class if they are linked in this share of their occurrences, and if neither makes up
# more than the second share of its side: those are in every line.
CLASS_AGREEMENT, CLASS_FREQUENCY = 0.2, 0.01
# The size of the table of words that one line predicts, which stays in the first-level cache.
_PREDICTION_SLOTS = 1 << 12


class Translations(NamedTuple):
    """One direction. Slot s has the entries `starts[s]:starts[s + 1]` of `slots` and `gains`."""

    starts: NDArray[np.int32]
    slots: NDArray[np.int32]
    gains: Floats  # how many times likelier the word is for this link than unexplained
    copy_gains: Floats  # by slot: the same for a word that is copied, as names and numbers are
    unexplained: Evidence  # by slot: the evidence of a word that nothing predicts


class Items(NamedTuple):
    """Lines or sentences, single or joined. Item i has the words `keys[begins[i]:ends[i]]`."""

    keys: NDArray[np.uint32]
    begins: NDArray[np.int64]
    ends: NDArray[np.int64]


@dataclass(frozen=True)
class Glossary:
    """Word translations from source to target and back."""

    forward: Translations
    backward: Translations
    # For each side, by slot: a number that a word shares with its usual translation, or -1.
    classes: tuple[NDArray[np.int64], NDArray[np.int64]]

    def score_band(
        self, sources: Words, targets: Words, offsets: range, shape: tuple[int, int] = (1, 1)
    ) -> Evidence:
        """The words' evidence [i, k] for a link of `shape` from source i and target i + offsets[k]."""
        source, target = (
            Items(words.keys, words.starts[:-span], words.starts[span:])
            for words, span in zip((sources, targets), shape, strict=True)
        )
        rows, width = np.arange(len(source.begins)), len(offsets)
        forward = word_evidence(self.forward, source, target, rows + offsets.start, width)
        # A row for each target that the band names, even beyond the ends, with its sources from the first.
        named = np.arange(offsets.start, len(rows) + offsets.stop)
        backward, is_there = (
            np.zeros((len(named), width), np.float32),
            (named >= 0) & (named < len(target.ends)),
        )
        named = named[is_there]
        target = Items(target.keys, target.begins[named], target.ends[named])
        backward[is_there] = word_evidence(self.backward, target, source, named - offsets[-1], width)
        return (forward + backward[rows[:, None] + np.arange(width), np.arange(width)[::-1]]) / 2


def fit_glossary(sources: Words, targets: Words) -> Glossary:
    """The glossary of a lexicon that is fitted to these pairs."""
    return glossary_of(fit_lexicon(sources.stems, targets.stems))


def glossary_of(lexicon: Lexicon) -> Glossary:
    """The firm links of a lexicon of stems."""
    links = lexicon.all_links()
    firm = links.counts[:, AFTER] >= MIN_COUNT
    source_slots, target_slots = ((keys[firm] % SLOTS).astype(np.int32) for keys in links[:2])
    keys, sides = np.divmod(lexicon.word_table, 4)
    source_counts, target_counts = (
        np.bincount(
            (keys % SLOTS).astype(int), lexicon.words[:, OCCURRENCES] * (sides == side), SLOTS
        ).astype(np.float32)
        for side in (1, 2)
    )
    counts = links.counts[firm, AFTER]
    return Glossary(
        _translations(source_slots, target_slots, counts, source_counts, target_counts),
        _translations(target_slots, source_slots, counts, target_counts, source_counts),
        _classes(source_slots, target_slots, counts, source_counts, target_counts),
    )


def words_of(texts: Sequence[str]) -> Words:
    """The words at the beginning of each text."""
    return split_words([text[:MAX_EXCERPT_CHARACTERS] for text in texts])


def _classes(
    sources: NDArray[np.int32],
    targets: NDArray[np.int32],
    counts: Floats,
    source_counts: Floats,
    target_counts: Floats,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`Glossary.classes`. Link by link, strongest first, a word without a class takes its partner's."""
    of_source, of_target = source_counts[sources], target_counts[targets]
    agreement = counts / np.sqrt(of_source * of_target)
    telling = np.maximum(of_source / source_counts.sum(), of_target / target_counts.sum()) < CLASS_FREQUENCY
    links = np.flatnonzero(telling & (agreement >= CLASS_AGREEMENT))
    source_classes, target_classes = np.full((2, SLOTS), -1, np.int64)
    for number, link in enumerate(links[np.argsort(-counts[links], kind="stable")].tolist()):
        source, target = sources[link], targets[link]
        if source_classes[source] < 0:
            source_classes[source] = number if target_classes[target] < 0 else target_classes[target]
        if target_classes[target] < 0:
            target_classes[target] = source_classes[source]
    return source_classes, target_classes


def _translations(
    given: NDArray[np.int32],
    predicted: NDArray[np.int32],
    counts: Floats,
    given_counts: Floats,
    predicted_counts: Floats,
) -> Translations:
    probabilities = counts / (given_counts[given] + 1)
    kept = np.flatnonzero(probabilities >= MIN_PROBABILITY)
    kept = kept[np.argsort(given[kept], kind="stable")]
    explained = np.bincount(predicted[kept], counts[kept], SLOTS).astype(np.float32) / (predicted_counts + 1)
    unexplained = 1 - np.minimum(explained, MAX_EXPLAINED)
    chance = unexplained * (predicted_counts + 1) / (predicted_counts.sum() + 1)
    starts = np.zeros(SLOTS + 1, np.int32)
    np.cumsum(np.bincount(given[kept], minlength=SLOTS), out=starts[1:])
    gains = probabilities[kept] / chance[predicted[kept]]
    return Translations(
        starts, predicted[kept], gains, 0.5 / (given_counts + 1) / chance, np.log(unexplained)
    )


@compiled()
def word_evidence(
    direction: Translations, given: Items, other: Items, firsts: NDArray[np.int64], width: int
) -> Evidence:
    """[i, k]: the log ratio of IBM model 1 to the unigram model, for item `firsts[i] + k` given item i."""
    evidence = np.zeros((len(given.begins), width), np.float32)
    unexplained = np.zeros(len(other.begins), np.float32)
    for item in range(len(unexplained)):
        for at in range(other.begins[item], other.ends[item]):
            unexplained[item] += direction.unexplained[other.keys[at] % SLOTS]
    owners, gains = np.zeros(_PREDICTION_SLOTS, np.int64), np.zeros(_PREDICTION_SLOTS, np.float32)
    for item in range(len(given.begins)):
        # A place's owner names the item too, so the table never needs clearing.
        stamp = (item + 1) * SLOTS
        share = np.float32(1 / max(given.ends[item] - given.begins[item], 1))
        for at in range(given.begins[item], given.ends[item]):
            word = given.keys[at] % SLOTS
            last = direction.starts[word + 1]
            for link in range(direction.starts[word], last + 1):
                slot = word if link == last else direction.slots[link]
                gain = direction.copy_gains[word] if link == last else direction.gains[link]
                if owners[slot % _PREDICTION_SLOTS] != stamp + slot:
                    owners[slot % _PREDICTION_SLOTS], gains[slot % _PREDICTION_SLOTS] = stamp + slot, 1
                gains[slot % _PREDICTION_SLOTS] += share * gain
        for column in range(width):
            partner = firsts[item] + column
            if not 0 <= partner < len(unexplained):
                continue
            total, product = np.float64(unexplained[partner]), 1.0
            for at in range(other.begins[partner], other.ends[partner]):
                slot = other.keys[at] % SLOTS
                if owners[slot % _PREDICTION_SLOTS] == stamp + slot:
                    product *= gains[slot % _PREDICTION_SLOTS]
                    if product > 1e200:
                        total, product = total + np.log(product), 1.0
            evidence[item, column] = total + np.log(product)
    return evidence
