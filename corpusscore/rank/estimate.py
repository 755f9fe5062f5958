"""The share of bad pairs, with its interval, from the marks on a random sample.

Pairs fall into cells by their first evidence and their present flag. The sample is a fair draw within each
cell, and a curve over the cells lets each borrow from the others. Marks that were not drawn count only for
themselves.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corpusscore.rank.logistic import fit_logistic, sigmoid
from corpusscore.text.ragged import Floats

CONFIDENCE = 0.9
# The draws left out at each end. The cells are only a model of the corpus, so it is a little under a
# twentieth.
_TAIL = 0.04
# The edges of the bands of first evidence, and what each band stands for. One more band holds the pairs that
# are bad without asking.
EDGES = (-4, -3, -2, -1, 0, 1, 2, 4)
CENTRES = np.array([-4.6, -3.5, -2.5, -1.5, -0.5, 0.5, 1.5, 3, 5])
UNFIT = len(CENTRES)
# The prior on the curve, as mean and deviation in log odds: its height, its slope, what it means that
# learning moved a pair across the cut, and each cell's own departure.
_HEIGHT, _SLOPE, _MOVED, _CELL = (0.0, 1.5), (1.0, 0.5), (1.0, 1.0), (0.0, 0.8)
DRAWS = 2000

# What a user has said of a pair.
UNDECIDED, GOOD, BAD = range(3)


@dataclass(frozen=True)
class Share:
    """The bad pairs among so many `pairs`, as a share with its interval. None where there are no pairs."""

    pairs: int
    share: float | None
    low: float | None
    high: float | None
    marks: int  # those of the random sample that fell among the pairs that the cut gives to this part


@dataclass(frozen=True)
class Estimate:
    corpus: Share
    export: Share
    dropped: Share


def bands_of(evidence: Floats, unfit: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return np.where(unfit, UNFIT, np.searchsorted(EDGES, evidence, side="right")).astype(np.uint8)


def estimate_shares(
    bands: NDArray[np.uint8],
    flagged: NDArray[np.bool_],
    kept: NDArray[np.bool_],
    verdicts: NDArray[np.uint8],
    sample: NDArray[np.int64],
    sample_flagged: NDArray[np.bool_],
) -> Estimate:
    """The estimate from each pair's band, flag, fate and verdict. `sample` indexes the drawn ones.

    `sample_flagged` has the flags that those would have without their own marks. Their real flags flatter the
    cut, and these slight it, so half of the draws go by each.
    """
    cells = bands * np.uint8(2) + flagged
    sizes = count_codes((cells * np.uint8(2) + kept) * np.uint8(3) + verdicts, (UNFIT + 1) * 12).reshape(
        -1, 2, 3
    )
    is_bad, ways = verdicts[sample] == BAD, (flagged[sample], sample_flagged)
    chances = np.concatenate([_chances(bands[sample] * np.uint8(2) + flags, is_bad) for flags in ways])
    undecided, known = sizes[:, :, UNDECIDED], sizes[:, :, BAD]
    waiting, decided = undecided.sum(1), sizes[:, :, [GOOD, BAD]].sum((1, 2))
    # A chance is that of a whole cell, so the bad pairs that a user has picked out are no longer in the rest.
    left = np.random.default_rng(0).binomial(waiting, chances) + decided * chances - known.sum(1)
    rates = (left / np.maximum(waiting, 1)).clip(0, 1)
    rates[:, 2 * UNFIT :] = 1
    dropped, export = (rates @ undecided + known.sum(0)).T
    # A mark of the sample speaks for each part that has undecided pairs of its cell: [marks, kept].
    own, kinds = cells[sample], is_bad[:, None] == [False, True]
    speaks = np.where(waiting[own, None] > 0, undecided[own] > 0, flagged[sample, None] == [True, False])
    seen = speaks.T.astype(np.int64) @ kinds
    return Estimate(
        corpus=_share(dropped + export, sizes.sum((0, 1)), kinds.sum(0), sizes[2 * UNFIT :].sum((0, 1))),
        export=_share(export, sizes[:, 1].sum(0), seen[1], sizes[2 * UNFIT :, 1].sum(0)),
        dropped=_share(dropped, sizes[:, 0].sum(0), seen[0], sizes[2 * UNFIT :, 0].sum(0)),
    )


def count_codes(codes: np.ndarray, kinds: int) -> NDArray[np.int64]:
    """How often each small number occurs, counted in blocks, since `bincount` widens what it is given."""
    blocks = np.array_split(codes, len(codes) // (1 << 16) + 1)
    return np.sum([np.bincount(block, minlength=kinds) for block in blocks], axis=0)


def _chances(cells: NDArray[np.uint8], bad: NDArray[np.bool_]) -> np.ndarray:
    """[draws, cells]: the chance of a bad pair in each cell, drawn from what the sample lets one believe."""
    centres = np.append(CENTRES, CENTRES[-1]).repeat(2)
    moved = np.arange(len(centres)) % 2 - (centres > 0)
    terms = np.column_stack([np.ones(len(centres)), centres, moved, np.eye(len(centres))])
    means, deviations = np.array([_HEIGHT, _SLOPE, _MOVED, *[_CELL] * len(centres)]).T
    best, covariance = fit_logistic(terms[cells], np.zeros(len(cells)), bad, means, deviations)
    # With few bad pairs the belief is lopsided, so draws from its normal approximation are weighed again.
    random = np.random.default_rng(0)
    noise = random.standard_normal((DRAWS, len(best)))
    weights = best + noise @ np.linalg.cholesky(covariance).T
    log_odds = weights @ terms.T
    marks, bad_marks = (np.bincount(each, minlength=len(terms)) for each in (cells, cells[bad]))
    fit = log_odds @ bad_marks - np.logaddexp(0, log_odds) @ marks
    fit += ((noise**2).sum(1) - (((weights - means) / deviations) ** 2).sum(1)) / 2
    worth = np.exp(fit - fit.max())
    return sigmoid(log_odds[random.choice(DRAWS, DRAWS, p=worth / worth.sum())])


def _share(bad: np.ndarray, sizes: np.ndarray, seen: np.ndarray, unfit: np.ndarray) -> Share:
    """From draws of a part's bad pairs. `sizes` and `unfit` count its pairs by verdict."""
    pairs, (good_marks, bad_marks) = int(sizes.sum()), seen.tolist()
    if not pairs:
        return Share(0, None, None, None, good_marks + bad_marks)
    low, middle, high = np.quantile(bad, [_TAIL, 0.5, 1 - _TAIL])
    # Where the sample met no bad pair, only the prior says that there are any. Likewise for good ones.
    low = low if bad_marks else sizes[BAD] + unfit[UNDECIDED]
    high = high if good_marks or not bad_marks else pairs - sizes[GOOD]
    return Share(
        pairs, float(middle / pairs), float(low / pairs), float(high / pairs), good_marks + bad_marks
    )
