"""A small table of firm word translations, for finding a line's partner among its neighbours.

The lexicon judges one given pair in detail. The glossary is cut down from it for search: it compares a line
with dozens of candidates in a microsecond. It keeps only the translations that several pairs support, so a
wrong pair in the sample is no evidence for itself.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.lexicon import AFTER, OCCURRENCES, Lexicon, fit_lexicon
from corpusscore.align.sketches import Evidence, Integers
from corpusscore.compiled import compiled
from corpusscore.text.ragged import Floats, Ragged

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
    begins: Integers
    ends: Integers


@dataclass(frozen=True)
class Glossary:
    """Word translations from source to target and back."""

    forward: Translations
    backward: Translations
    # For each side, by slot: a number that a word shares with its usual translation, or -1.
    classes: tuple[Integers, Integers]

    def score_band(self, sources: Items, targets: Items, offsets: Integers) -> Evidence:
        """The words' evidence [i, k] for source i and target i + offsets[k], which are a range."""
        rows, width = np.arange(len(sources.begins)), len(offsets)
        forward = word_evidence(self.forward, sources, targets, rows + offsets[0], width)
        firsts = np.arange(len(targets.begins)) - offsets[-1]
        backward = word_evidence(self.backward, targets, sources, firsts, width)[:, ::-1]
        return (forward + backward[np.add.outer(rows, offsets).clip(0, len(firsts) - 1), range(width)]) / 2


def fit_glossary(sources: Ragged, targets: Ragged) -> Glossary:
    """The glossary of a lexicon that is fitted to these pairs of stems."""
    return glossary_of(fit_lexicon(sources, targets))


def glossary_of(lexicon: Lexicon) -> Glossary:
    """The firm links of a lexicon of stems."""
    links = lexicon.all_links()
    firm = links.counts[:, AFTER] >= MIN_COUNT
    sources, targets = ((keys[firm] % SLOTS).astype(np.int32) for keys in links[:2])
    keys, sides = np.divmod(lexicon.word_table.astype(np.int64), 4)
    source_counts, target_counts = (
        np.bincount(keys % SLOTS, lexicon.words[:, OCCURRENCES] * (sides == side), SLOTS).astype(np.float32)
        for side in (1, 2)
    )
    counts, of_source, of_target = links.counts[firm, AFTER], source_counts[sources], target_counts[targets]
    telling = (of_source < CLASS_FREQUENCY * source_counts.sum()) & (
        of_target < CLASS_FREQUENCY * target_counts.sum()
    )
    close = np.flatnonzero(telling & (counts >= CLASS_AGREEMENT * np.sqrt(of_source * of_target)))
    close = close[np.argsort(counts[close], kind="stable")]  # a word's strongest link is assigned last
    source_classes, target_classes = np.full((2, SLOTS), -1)
    target_classes[targets[close]] = np.arange(len(close))
    source_classes[sources[close]] = target_classes[targets[close]]
    target_classes[targets[close]] = source_classes[sources[close]]
    return Glossary(
        _translations(sources, targets, counts, source_counts, target_counts),
        _translations(targets, sources, counts, target_counts, source_counts),
        (source_classes, target_classes),
    )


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
    direction: Translations, given: Items, other: Items, firsts: Integers, width: int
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
