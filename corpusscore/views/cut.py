"""Find the pairs that lie at a cut."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from corpusscore.run.folder import RunFolder


def count_over(folder: RunFolder, threshold: float) -> int:
    """Rank follows score, so this is also the rank of the last pair that `--max-score` drops."""
    return sum(int((batch["score"].to_numpy() > threshold).sum()) for batch in folder.batches(["score"]))


def lines_around(folder: RunFolder, last_ranks: Iterable[int], each_side: int) -> NDArray[np.int64]:
    """The lines of the `each_side` pairs down to each of these ranks and of as many after it, worst first."""
    each_side = min(each_side, folder.manifest.pairs)
    wanted = np.unique(np.add.outer(np.fromiter(last_ranks, np.int64), np.arange(-each_side, each_side) + 1))
    return lines_of_ranks(folder, wanted)


def lines_of_ranks(folder: RunFolder, ascending: NDArray[np.int64]) -> NDArray[np.int64]:
    """Ranks that no pair has are passed over."""
    wanted = ascending[(ascending >= 1) & (ascending <= folder.manifest.pairs)]
    lines = np.zeros(len(wanted), np.int64)
    for batch in folder.batches(["line", "rank"]):
        ranks = batch["rank"].to_numpy()
        found = np.isin(ranks, wanted, kind="sort")
        lines[np.searchsorted(wanted, ranks[found])] = batch["line"].to_numpy()[found]
    return lines
