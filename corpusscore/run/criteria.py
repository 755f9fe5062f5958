"""What a user asks of an export."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from corpusscore.arguments import PathLike, paths, several
from corpusscore.errors import UsageError
from corpusscore.reasons import REASONS

SIDES = ("source", "target")

LineNumbers = PathLike | Iterable[int]  # a file of them, or the numbers themselves


@dataclass(frozen=True)
class Criteria:
    """In order of precedence. With none of the last five, the cut drops the flagged pairs."""

    keep_lines: LineNumbers | None = None
    drop_lines: LineNumbers | None = None
    decisions: tuple[Path, ...] = ()
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    max_score: float | None = None
    max_loss: float | None = None
    keep_fraction: float | None = None
    word_budget: int | None = None
    word_side: str = "source"

    def __post_init__(self) -> None:
        for reason in (*self.keep, *self.drop):
            if reason not in REASONS:
                raise UsageError(f"there is no reason {reason!r}. There are: {', '.join(REASONS)}.")
        check_between("--max-score", self.max_score, 0, 1)
        check_between("--keep-fraction", self.keep_fraction, 0, 1)
        check_between("--max-loss", self.max_loss, 0)
        check_between("--word-budget", self.word_budget, 0)
        if self.word_side not in SIDES:
            raise UsageError(f"--word-side must be source or target, not {self.word_side!r}.")

    @property
    def replaces_cut(self) -> bool:
        cuts = (self.max_score, self.max_loss, self.keep_fraction, self.word_budget)
        return any(cut is not None for cut in cuts)


def criteria_from(
    *,
    decisions: PathLike | Sequence[PathLike] = (),
    keep: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    **others: Any,
) -> Criteria:
    """Takes one file or reason in place of a list of them."""
    return Criteria(decisions=paths(decisions), keep=several(keep), drop=several(drop), **others)


def check_between(name: str, value: object, least: float, most: float = float("inf")) -> None:
    if value is not None and not (isinstance(value, Real) and least <= float(value) <= most):
        allowed = f"from {least} to {most}" if most < float("inf") else f"of {least} or more"
        raise UsageError(f"{name} must be a number {allowed}, not {value!r}.")


def whole_number(name: str, value: object) -> int:
    """Refuses True and 1.5, which numpy would take for line 1."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise UsageError(f"{name} must be a whole number of 0 or more, not {value!r}.")
    return int(value)
