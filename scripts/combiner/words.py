"""Fit the network that scores words, and the divergence that pools them.

Both are fitted at once: on words whose fault is known, and on whole pairs that people labelled.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as logistic_loss

from combiner.measuring import View
from combiner.network import batches, exported, perceptron, train
from combiner.sets import read_lines
from corpusscore.rank import combiner, unmatched
from corpusscore.rank.network import Perceptron, as_features
from corpusscore.text.ragged import Ragged
from corpusscore.text.words import split_words
from planting import CLEAN

WIDTH, STEPS, RATE, DECAY = 64, 2500, 0.01, 0.05
BATCH_WORDS, BATCH_PAIRS = 1024, 48
PAIR_WEIGHT = 0.5
# What is much the same for a whole corpus gets noise, or the network would learn which corpus is which.
CORPUS_NOISE = 0.2
# Against a word in a pair that is all good or all bad: a matched word in any other, and an unmatched one.
MIXED_WEIGHTS = 3, 13
# People's marks on words, against the planted faults of all sets together.
MARKS_SHARE = 0.15
UNKNOWN, MATCHED, UNMATCHED = -1, 0, 1

_WHOLLY_WRONG = ("stranger", "neighbour", "same length", "foreign", "backwards", "junk", "other side's")
_ONLY_ADDS = ("overlong", "prefixed", "clause added", "heading")
_CHANGES = (
    "half",
    "words",
    "some words",
    "long words",
    "clause changed",
    "name",
    "one word",
    "truncated",
    "closed",
    "headless",
    "clause dropped",
)


@cache
def features_of(view: View) -> tuple[list[str], list[Ragged]]:
    """The names of the network's inputs, and their values for each side's words."""
    sides = []
    for side in unmatched.sides_of(view.measured):
        context = unmatched.pair_context(side, view.measured.signals, view.baselines)
        named = unmatched.word_features(side.words, context)
        sides.append(Ragged(as_features(named, list(named)).astype(np.float16, order="C"), side.words.starts))
    return list(named), sides


def fit_words(views: Sequence[View], marks: Path) -> tuple[Perceptron, Perceptron]:
    """The words' network and the divergence."""
    inputs, real = features_of(views[0])[0], [view for view in views if view.corpus.by_people]
    sets = [_planted_words(view) for view in views if view.corpus.originals]
    for view in (view for view in real if "refresd" in view.corpus.families):
        votes, whole = np.concatenate(word_votes(view, marks)), sum(each[2].sum() for each in sets)
        rows = np.flatnonzero((votes == 0) | (votes > 1))
        features = np.concatenate([side.values for side in features_of(view)[1]])[rows]
        sets.append((features, votes[rows] > 1, np.full(len(rows), MARKS_SHARE * whole / len(rows))))
    words, is_unmatched = (torch.from_numpy(np.concatenate([each[at] for each in sets])) for at in range(2))
    of_words = batches([each[2] for each in sets], STEPS, BATCH_WORDS)

    sides = [_joined([features_of(view)[1][side] for view in real]) for side in range(2)]
    named = [combiner.surface_divergence(view.measured.signals, view.baselines) for view in real]
    surface = torch.from_numpy(np.concatenate([as_features(each, list(each)) for each in named]))
    badness, sources = [_badness(view) for view in real], Counter(view.corpus.families for view in real)
    weights = [
        _balanced(bad) / sources[view.corpus.families] ** 0.5 for view, bad in zip(real, badness, strict=True)
    ]
    set_of = np.repeat(np.arange(len(real)), list(map(len, badness)))
    of_pairs, bad = batches(weights, STEPS, BATCH_PAIRS), torch.from_numpy(np.concatenate(badness)).float()

    network, names = perceptron(len(inputs), WIDTH, 2), [*combiner.POOLED, *named[0]]
    gains = torch.full((len(names),), 0.5, requires_grad=True)
    # Each set has its own level, so that the network learns the order within a set.
    levels = torch.zeros(len(real), requires_grad=True)
    usual = [at for at, name in enumerate(inputs) if name.startswith("usual")]

    def loss(step: int) -> torch.Tensor:
        rows, of_word = of_pairs[step], torch.from_numpy(of_words[step])
        places = [Ragged(own, side.starts).select(rows) for side, own in zip(sides, numbers, strict=True)]
        owners = torch.from_numpy(
            np.repeat(np.tile(np.arange(len(rows)), 2), np.r_[*(p.lengths for p in places)])
        )
        features = [
            torch.from_numpy(side.values[own.values]) for side, own in zip(sides, places, strict=True)
        ]
        features = torch.cat([words[of_word], *features]).float()
        features[:, usual] += CORPUS_NOISE * torch.randn(len(features), len(usual))
        of_labelled, in_pairs = network(features).split([BATCH_WORDS, len(owners)])
        totals = torch.zeros(len(rows), 2).index_add(0, owners, in_pairs.sigmoid() ** torch.tensor([1, 2]))
        totals = totals / torch.stack(
            [owners.bincount(minlength=len(rows)).clip(1), torch.ones(len(rows))], 1
        )
        pooled = (totals + torch.tensor([*combiner.POOLED.values()])).log()
        divergence = torch.cat([pooled, surface[rows]], 1) @ gains + 2 + 3 * levels[set_of[rows]]
        by_word = logistic_loss(of_labelled[:, 0], is_unmatched[of_word].float())
        # A grave word is an unmatched one, as far as the pairs do not say otherwise.
        by_word = by_word + 0.01 * (in_pairs[:, 1] - in_pairs[:, 0].detach() + 1).square().mean()
        return by_word + PAIR_WEIGHT * logistic_loss(divergence, bad[rows])

    numbers = [np.arange(len(side.values)) for side in sides]
    train(network, [gains, levels], loss, STEPS, RATE, DECAY)
    return exported(inputs, network), Perceptron(
        names, [(gains.detach().numpy()[:, None], np.zeros(1, np.float32))]
    )


def word_votes(view: View, marks: Path) -> list[np.ndarray]:
    """For each side's words in REFreSD, how many people marked them. -1 in pairs that are wholly unrelated.

    The marks are on tokenised text, so tokens and words are matched by their characters without spaces.
    """
    rows = {"".join("".join(pair).split()): at for at, pair in enumerate(zip(*view.pairs, strict=True))}
    sides = view.measured.source, view.measured.target
    votes = [np.full(len(words.spans), -1) for words in sides]
    for _, grade, *cells in (line.split("\t") for line in read_lines(marks)[1:]):
        if grade != "unrelated" and (at := rows.get("".join("".join(cells[:2]).split()))) is not None:
            for side, words in enumerate(sides):
                own = slice(*words.starts[at : at + 2])
                sizes = np.diff(words.spans[own])[:, 0]
                by_character = np.repeat(cells[2 + side].split(), list(map(len, cells[side].split())))
                votes[side][own] = by_character.take(sizes.cumsum() - sizes, mode="clip").astype(int)
    return votes


def _joined(parts: Sequence[Ragged]) -> Ragged:
    lengths = np.concatenate([part.lengths for part in parts])
    return Ragged(np.concatenate([part.values for part in parts]), np.r_[0, lengths.cumsum()])


def _badness(view: View) -> np.ndarray:
    """1 for a bad pair, 0 for a good one, and NaN if unknown. Mild faults and middling ratings count too."""
    badness = np.where(view.known, view.bad, np.nan)
    if "mlqe" in view.corpus.families:
        badness[~view.known] = (
            70 - np.char.partition(view.labels[~view.known], ":")[:, 2].astype(float)
        ) / 40
    return np.nan_to_num(badness, nan=1) if "refresd" in view.corpus.families else badness


def _balanced(badness: np.ndarray) -> np.ndarray:
    return np.nan_to_num(badness / np.nansum(badness) + (1 - badness) / np.nansum(1 - badness))


@cache
def _planted_words(view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features of the words whose fault is known, whether each is unmatched, and their weights."""
    corpus, labels, weights = view.corpus, ([], []), ([], [])
    for row in view.rows:
        found = list(_word_labels(corpus.pairs[row], corpus.originals[row], corpus.labels[row]))
        is_mixed = any(len(set(side.tolist())) > 1 for side in found)
        for side, own in enumerate(found):
            labels[side].append(own)
            weights[side].append(np.take(MIXED_WEIGHTS, own) if is_mixed else np.ones(len(own)))
    label, weight = (np.concatenate([*each[0], *each[1]]) for each in (labels, weights))
    rows = np.flatnonzero(label != UNKNOWN)
    features = np.concatenate([side.values for side in features_of(view)[1]])[rows]
    return features, label[rows] == UNMATCHED, weight[rows] / len(rows) ** 0.5


def _word_labels(pair: tuple[str, str], original: tuple[str, str], label: str) -> Iterator[np.ndarray]:
    """The labels of the source's words, then of the target's. What a lost word translated is not known."""
    kind, _, way = label.partition(":")
    for text, before in zip(pair, original, strict=True):
        words = split_words([text, before])
        now, then = np.split(words.forms, words.starts[1:2])
        labels = np.full(len(now), UNKNOWN)
        if label == CLEAN or (way in _ONLY_ADDS and text == before):
            labels[:] = MATCHED
        elif way in _WHOLLY_WRONG:
            labels[:] = UNMATCHED
        elif way == "related" and text != before:
            labels[~np.isin(now, then)] = UNMATCHED
        elif way in (*_ONLY_ADDS, *_CHANGES) and text != before and kind != "untranslated":
            labels[:] = UNMATCHED
            for first, _, size in SequenceMatcher(
                None, now.tolist(), then.tolist(), False
            ).get_matching_blocks():
                labels[first : first + size] = MATCHED
        yield labels
