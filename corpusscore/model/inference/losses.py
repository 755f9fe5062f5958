"""The token losses of some pairs. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from corpusscore.text.ragged import Ragged


@dataclass(frozen=True)
class Losses:
    """The token losses of some pairs, in nats, the end token's last.

    Pair `i` has `token_losses[starts[i] : starts[i + 1]]`.
    """

    token_losses: np.ndarray  # float32 [tokens], NaN where a logit is not finite even in fp32
    starts: np.ndarray  # int64 [pairs + 1]
    nonfinite: np.ndarray  # bool [pairs]: some logit was not finite at the engine's precision

    @classmethod
    def of(cls, rows: Ragged) -> Self:
        return cls(rows.values, rows.starts, np.logical_or.reduceat(np.isnan(rows.values), rows.starts[:-1]))

    def __len__(self) -> int:
        return len(self.nonfinite)

    def __getitem__(self, pair: int) -> np.ndarray:
        return self.token_losses[self.starts[pair] : self.starts[pair + 1]]

    @property
    def sums(self) -> np.ndarray:
        """float64 [pairs]. NaN for a pair that is not finite even in fp32."""
        return np.add.reduceat(self.token_losses, self.starts[:-1], dtype=np.float64)

    @property
    def means(self) -> np.ndarray:
        return self.sums / np.diff(self.starts)

    @property
    def overflow(self) -> np.ndarray:
        """bool [pairs]: the precision was at fault, and the losses are those of fp32."""
        return self.nonfinite & np.isfinite(self.sums)

    def select(self, pairs: np.ndarray | Sequence[int]) -> Self:
        rows = Ragged(self.token_losses, self.starts).select(pairs)
        return type(self)(rows.values, rows.starts, self.nonfinite[np.asarray(pairs, np.int64)])
