"""Where the cut falls in one corpus, and how much noise is likely to pass it.

The same signals mean more in a crawl that is 40% bad than in a clean corpus. So one offset, which follows the
spread of the corpus's odds, is added to the log odds of all its pairs. A pair is flagged from a score of 0.5.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from corpusscore.rank.network import Perceptron
from corpusscore.text.ragged import Floats

# What was measured on a few pairs is drawn towards an ordinary corpus, as if it had these pairs too.
_ORDINARY_EVIDENCE = np.array([*np.linspace(-5.4, -3.1, 34), -2.6, -2, -1.4, 0, 2, 4.3])
# A pair is doubtful around these log odds, and each band is so wide.
DOUBTFUL, BAND = (0.0, 1.4), 1.4
# A rarer share than this says no more.
LEAST_SHARE = 0.003
# A corpus of so many pairs is half way to being small.
SMALL_PAIRS = 300
# However clean a corpus is, its few bad pairs must still be flagged. The other limit spares a crawl's best.
OFFSET_LIMITS = -1.75, 3.6
# The widest range that is given for the noise left.
WIDEST_RANGE = 0.15
# The estimate reads the scores to this many steps, which are those of the report's slider.
SCORE_STEPS = 100
# The kind of the finding that a stored cut does not suit the corpus.
BETTER_CUT = "better_cut"


@dataclass(frozen=True)
class NoiseLeft:
    """The likely share of noise among the pairs that the default cut keeps, and what a stricter one does."""

    share: float
    stricter_score: float | None = None  # a `--max-score` that about halves the share
    stricter_drops: int = 0  # how many more pairs that drops
    stricter_share: float = 0.0


def offset_features(log_odds: Floats, pairs: int) -> dict[str, np.ndarray]:
    """What predicts a corpus's offset, from a sample's log odds under a fit on so many `pairs`.

    Many doubtful pairs mean noise of the subtle kind, more of which lies under the cut. The emptier of two
    bands counts them, since a valley under the noise shows that it is all obvious. Where the best pairs are
    less sure too, or the fit is small, the doubt comes from how little was learnt.
    """
    evidence = np.concatenate([np.logaddexp.reduce(log_odds, axis=1), _ORDINARY_EVIDENCE])
    doubtful = min(np.exp(-(((evidence - centre) / BAND) ** 2)).mean() for centre in DOUBTFUL)
    features = {
        "doubtful": np.log(doubtful + LEAST_SHARE),
        "typical": np.quantile(evidence[evidence < 0], 0.25),
        "smallness": SMALL_PAIRS / (pairs + SMALL_PAIRS),
    }
    return {name: np.array([value]) for name, value in features.items()}


def corpus_offset(cut: Perceptron, log_odds: Floats, pairs: int) -> float:
    """What to add to the log odds of every pair in the corpus that this sample is from."""
    return round(float(cut(offset_features(log_odds, pairs)).clip(*OFFSET_LIMITS)[0, 0]), 4)


def likely_range(share: float) -> tuple[float, float]:
    """The shares of noise that a mean score allows. It is mostly too low, unless it is very high."""
    low = max(0.8 * share - 0.02, 0.0)
    return low, min(low + WIDEST_RANGE, 2.5 * share + 0.01)


def estimate_noise_left(kept: Iterable[tuple[np.ndarray, np.ndarray | float]]) -> NoiseLeft | None:
    """The estimate for the kept pairs, from batches of their scores and shifts. None if there are none.

    A score is taken for the chance that its pair is noise. A shift is what the offset lacks for its corpus.
    """
    pairs, noise = np.zeros((2, SCORE_STEPS + 1))
    for scores, shift in kept:
        steps = np.ceil(scores * SCORE_STEPS).astype(np.int64)
        pairs += np.bincount(steps, minlength=len(pairs))
        raised = scores * np.exp(shift)
        noise += np.bincount(steps, raised / (raised + 1 - scores), len(noise))
    if not pairs.any():
        return None
    pairs, noise = pairs.cumsum(), noise.cumsum()
    shares = noise / np.maximum(pairs, 1)
    halving = np.flatnonzero((shares <= shares[-1] / 2) & (pairs > 0))
    if not len(halving) or not halving[-1]:
        return NoiseLeft(float(shares[-1]))
    step = int(halving[-1])
    return NoiseLeft(float(shares[-1]), step / SCORE_STEPS, int(pairs[-1] - pairs[step]), float(shares[step]))
