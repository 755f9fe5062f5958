"""Which pairs keep their token losses: those that a person is likely to look at."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusscore.reasons import SCORED

TOKEN_COLUMNS = ["source_ends", "source_losses", "target_ends", "target_losses"]
# What makes a pair notable.
NOTABLE_COLUMNS = ["line", "status", "evidence", "flagged", "reasons"]

# A corpus of up to this many pairs keeps them all, and a larger one an even spread of about this many.
SPREAD = 100_000
# More than the report and `show` list at each of these places.
WORST = 3_000
WORST_OF_EACH_REASON = 200
EACH_SIDE_OF_THE_CUT = 500


def in_spread(lines: np.ndarray, pairs: int) -> np.ndarray:
    stride = -(-pairs // SPREAD)
    return (lines - 1) % stride == 0


@dataclass(frozen=True)
class Leaders:
    """The notable pairs among those seen so far.

    A pair that is notable in the whole corpus is notable in any part of it. So a chunk may drop the token
    losses of every pair that the leaders outdo, whichever chunks those came from.
    """

    rows: pa.Table | None = None

    def admits(self, rows: pa.Table) -> np.ndarray:
        """For each of `rows`, whether it would be among the leaders."""
        return _notable(self._beside(rows))[: len(rows)]

    def joined(self, rows: pa.Table) -> "Leaders":
        candidates = self._beside(rows)
        return Leaders(candidates.filter(_notable(candidates)).combine_chunks())

    def _beside(self, rows: pa.Table) -> pa.Table:
        rows = rows.select(NOTABLE_COLUMNS)
        return rows if self.rows is None else pa.concat_tables([rows, self.rows])


def _notable(rows: pa.Table) -> np.ndarray:
    worst_first = np.lexsort((rows["line"].to_numpy(), -rows["evidence"].to_numpy()))
    rows = rows.take(worst_first)
    scored = pc.equal(rows["status"], SCORED).to_numpy()
    flagged = rows["flagged"].to_numpy()
    chosen = [
        np.flatnonzero(scored)[:WORST],
        np.flatnonzero(scored & flagged)[-EACH_SIDE_OF_THE_CUT:],
        np.flatnonzero(scored & ~flagged)[:EACH_SIDE_OF_THE_CUT],
    ]
    reasons = rows["reasons"].combine_chunks()
    names, owners = pc.list_flatten(reasons), pc.list_parent_indices(reasons)
    for name in names.unique():
        carriers = owners.filter(pc.equal(names, name)).to_numpy()
        chosen.append(carriers[scored[carriers]][:WORST_OF_EACH_REASON])
    keep = np.zeros(len(rows), bool)
    keep[worst_first[np.concatenate(chosen)]] = True
    return keep
