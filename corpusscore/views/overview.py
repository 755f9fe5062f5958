"""The numbers behind the three plots, from one pass over the table. Their size is the same for any corpus."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corpusscore.store.folder import RunFolder

# The slider's positions, and the histogram's edges.
SCORE_STEPS = 100
# About one for every two pixels of a wide plot. In shorter ones, a single bad pair would pass for a band.
STRETCHES = 400
MIN_STRETCH = 8
# More points would only paint over each other.
POINTS = 3000


@dataclass(frozen=True)
class Points:
    """Pairs at even steps through the corpus, those with a loss."""

    tokens: NDArray[np.int64]
    loss: NDArray[np.float64]
    score: NDArray[np.float64]
    flagged: NDArray[np.bool_]


@dataclass(frozen=True)
class Overview:
    cuts: NDArray[np.floating]  # values for --max-score, from 0 to 1
    histogram: NDArray[np.int64]  # [2, SCORE_STEPS]: the pairs not flagged, and those flagged
    stretch: int  # lines in each stretch of the file
    mean_scores: NDArray[np.float64]  # of each stretch
    shifts: tuple[tuple[int, int], ...]  # the first and last row of each, from 1
    points: Points


def overview_of(folder: RunFolder) -> Overview:
    pairs = folder.manifest.pairs
    # In the score's own precision, which is how an export compares.
    cuts = (np.arange(SCORE_STEPS + 1) / SCORE_STEPS).astype(
        f"f{folder.schema.field('score').type.byte_width}"
    )
    stretch = max(MIN_STRETCH, -(-pairs // STRETCHES))
    sums = np.zeros((2, -(-pairs // stretch)))
    histogram = np.zeros((2, SCORE_STEPS), np.int64)
    points = []
    for batch in folder.batches(["line", "target_tokens", "loss", "score", "flagged"]):
        line, tokens, loss, score, flagged = (each.to_numpy(zero_copy_only=False) for each in batch.columns)
        row, scored = folder.numbering.indices(line), ~np.isnan(loss)
        bars = (np.searchsorted(cuts, score) - 1).clip(0, SCORE_STEPS - 1)
        histogram += [np.bincount(bars[chosen], minlength=SCORE_STEPS) for chosen in (~flagged, flagged)]
        sums += [np.bincount(row // stretch, weights, sums.shape[1]) for weights in (score, None)]
        drawn = scored & ((row + 1) % -(-pairs // POINTS) == 0)
        points.append([tokens[drawn].astype(np.int64), loss[drawn], score[drawn], flagged[drawn]])
    shifts = [(each.first_line, each.last_line) for each in folder.manifest.findings if each.kind == "shift"]
    return Overview(
        cuts=cuts,
        histogram=histogram,
        stretch=stretch,
        mean_scores=sums[0] / sums[1],
        shifts=_merged((folder.numbering.indices(shifts) + 1).tolist(), gap=stretch // 4),
        points=Points(*map(np.concatenate, zip(*points, strict=True))),
    )


def _merged(spans: list[list[int]], gap: int) -> tuple[tuple[int, int], ...]:
    """Join the spans that no plot could draw apart, which bounds their number."""
    merged: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if merged and first - merged[-1][1] <= gap:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return tuple(merged)
