"""Fit the network that gives the odds of each kind of noise."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from combiner.kinds import PARTIAL
from combiner.measuring import View
from combiner.network import batches, exported, perceptron, train
from combiner.words import features_of
from corpusscore.rank import combiner
from corpusscore.rank.network import Perceptron, as_features
from planting import CLEAN

WIDTHS, STEPS, BATCH, RATE, DECAY = (96, 32), 5000, 512, 0.004, 0.2
# What is much the same for a whole corpus gets more noise, or the network would learn which corpus is which.
INPUT_NOISE, CORPUS_NOISE = 0.12, 0.25
# A set's weight is the root of its size, up to this size. Real noise is scarce, so it counts for more.
FULL_SIZE, REAL_WEIGHT = 4000, 1.5
# Planted partial errors look like free translations. With all of them, gross noise would rank less surely.
PARTIAL_SHARE = 0.35
# The network gives the odds for a corpus with this share of noise.
ORDINARY_SHARE = 0.1


def fit_kinds(views: Sequence[View], words: Perceptron) -> Perceptron:
    """MLQE's faults are fluent mistranslations, which would teach the network to doubt every pair."""
    views, parts = [view for view in views if "mlqe" not in view.corpus.families], []
    for view in views:
        by_word = [words.on(side.values) for side in features_of(view)[1]]
        signals = view.measured.signals | combiner.scores_and_signals(view.measured, by_word)[1]
        named = combiner.pair_features(signals, view.baselines)
        parts.append((as_features(named, list(named)), *_answers(view)))
    inputs, rows = list(named), torch.from_numpy(batches([part[3] for part in parts], STEPS, BATCH))
    features, allowed, prior = (
        torch.from_numpy(np.concatenate([part[at] for part in parts])) for at in range(3)
    )
    network = perceptron(len(inputs), *WIDTHS, len(combiner.KINDS))
    order, signs = map(torch.from_numpy, combiner.mirror_of(inputs))
    scales = torch.tensor([CORPUS_NOISE if name.endswith(".trust") else INPUT_NOISE for name in inputs])
    noise = torch.randn(16 * BATCH, len(inputs)) * scales

    def loss(step: int) -> torch.Tensor:
        batch = features[rows[step]] + noise[step * 97 % (15 * BATCH) :][:BATCH]
        batch[BATCH // 2 :] = batch[BATCH // 2 :, order] * signs
        chances = torch.nn.functional.pad(network(batch) + prior[rows[step]], (1, 0)).log_softmax(1)
        return -chances.masked_fill(~allowed[rows[step]], -1e4).logsumexp(1).mean()

    train(network, [], loss, STEPS, RATE, DECAY)
    return exported(inputs, network)


@cache
def _answers(view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's right answers, "good" first; the log odds of its set's share of noise; its weight."""
    answers = map(view.corpus.allowed, view.rows)
    allowed = np.array([[kind in answer for kind in (CLEAN, *combiner.KINDS)] for answer in answers])
    weights = view.known * np.where(
        np.isin(np.char.partition(view.labels, ":")[:, 2], PARTIAL), PARTIAL_SHARE, 1
    )
    share = np.average(view.bad, weights=weights)
    prior = np.log(share / (1 - share) * (1 - ORDINARY_SHARE) / ORDINARY_SHARE)
    whole = min(weights.sum(), FULL_SIZE) ** 0.5 * (REAL_WEIGHT if view.corpus.by_people else 1)
    return allowed, np.full((len(allowed), 1), prior, np.float32), weights * whole / weights.sum()
