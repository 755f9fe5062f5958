"""The numbers behind the plots. Their size is the same for any corpus."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.store.folder import RunFolder

# The slider's positions, and the histogram's edges.
SCORE_STEPS = 100
CUTS = np.arange(SCORE_STEPS + 1) / SCORE_STEPS
# About one for every two pixels of a wide plot. In shorter ones, a single bad pair would pass for a band.
STRETCHES = 400
MIN_STRETCH = 8
# More points would only paint over each other.
POINTS = 3000


@dataclass(frozen=True)
class Overview:
    stretch: int  # lines in each stretch of the file
    mean_scores: NDArray[np.float64]  # of each stretch
    shifts: list[list[int]]  # the first and last row of each, from 1
    points: pa.Table  # of the pairs with a loss, some at even steps through the corpus


def overview_of(folder: RunFolder) -> Overview:
    pairs, numbering = folder.manifest.pairs, folder.numbering
    stretch = max(MIN_STRETCH, -(-pairs // STRETCHES))
    starts = np.arange(0, pairs, stretch)
    means = np.add.reduceat(folder.column("score"), starts, dtype=float) / np.diff(starts, append=pairs)
    shifts = [(each.first_line, each.last_line) for each in folder.manifest.findings if each.kind == "shift"]
    # No plot could draw them more finely, and it bounds their number.
    grain = stretch // MIN_STRETCH
    spans = np.unique(numbering.indices(shifts).reshape(-1, 2) // grain * grain + 1, axis=0)
    drawn = numbering.lines(np.arange(0, pairs, -(-pairs // POINTS)))
    points = folder.rows(drawn, ["line", "target_tokens", "loss", "flagged"])
    return Overview(stretch, means, spans.tolist(), points.filter(~np.isnan(points["loss"].to_numpy())))
