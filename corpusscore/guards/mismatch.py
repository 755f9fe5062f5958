"""What only one side of a pair has."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, Self

MAX_QUOTED = 3


class Mismatch(NamedTuple):
    """The numbers, tags, broken words or the like that one side has and the other lacks, as written."""

    source_only: list[str]
    target_only: list[str]

    @classmethod
    def between(cls, source: Mapping[Hashable, str], target: Mapping[Hashable, str]) -> Self:
        """The mismatch of two sides' items. Each is keyed by what must stay the same in a translation."""
        return cls(
            list(dict.fromkeys(text for key, text in source.items() if key not in target)),
            list(dict.fromkeys(text for key, text in target.items() if key not in source)),
        )

    def __bool__(self) -> bool:
        return bool(self.source_only or self.target_only)

    def __str__(self) -> str:
        return " against ".join(" and ".join(side[:MAX_QUOTED]) for side in self if side)


NO_MISMATCH = Mismatch([], [])
