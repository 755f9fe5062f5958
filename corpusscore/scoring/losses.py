"""What the engine returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from corpusscore.model.encoded import Sequences


@dataclass(frozen=True)
class Losses:
    """Pair `i` has the losses `token_losses[starts[i] : starts[i + 1]]`, in nats, the end token's last."""

    token_losses: np.ndarray  # float32 [tokens], NaN where a logit is not finite even in fp32
    starts: np.ndarray  # int64 [pairs + 1]
    nonfinite: np.ndarray  # bool [pairs]: some logit was not finite at the engine's precision

    @classmethod
    def of_none(cls) -> Self:
        return cls(np.zeros(0, np.float32), np.zeros(1, np.int64), np.zeros(0, bool))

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

    def followed_by(self, other: "Losses") -> Self:
        rows = Sequences.concatenate(Sequences(part.token_losses, part.starts) for part in (self, other))
        return type(self)(rows.ids, rows.starts, np.concatenate([self.nonfinite, other.nonfinite]))

    def select(self, pairs: np.ndarray | Sequence[int]) -> Self:
        rows = Sequences(self.token_losses, self.starts).select(pairs)
        return type(self)(rows.ids, rows.starts, self.nonfinite[np.asarray(pairs, np.int64)])
