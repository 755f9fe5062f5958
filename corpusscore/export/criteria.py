"""What a user asks of an export: the cut, reasons, and lists of pair numbers."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import floor, inf, isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corpusscore.arguments import PathLike, as_path, several, whole_number
from corpusscore.errors import InputError, UsageError
from corpusscore.io.files import numbered_lines
from corpusscore.options import Options, option, repeated
from corpusscore.reasons import REASONS
from corpusscore.run_files import SIDES
from corpusscore.text.display import printable, shortened

if TYPE_CHECKING:
    import numpy as np

REPEATS = ("pair", *SIDES, "template")

LineNumbers = PathLike | Iterable[int]  # a file of them, or the numbers themselves

_RANGE = re.compile(r"([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?")


def _file_or_numbers(lines: Any) -> LineNumbers:
    return as_path(lines) if isinstance(lines, str | os.PathLike) else several(lines)


@dataclass(frozen=True)
class Criteria(Options):
    """Which pairs to keep. Without a limit, the cut drops the flagged pairs."""

    max_score: float | None = option(
        "keep the pairs that score this or less",
        "S",
        heading="the cut: By default the flagged pairs go. These replace that cut, and a pair must pass all.",
        maximum=1,
    )
    max_loss: float | None = option("keep the pairs with this loss or less", "L")
    keep_fraction: float | None = option("keep this share of the pairs, the best by rank", "F", maximum=1)
    word_budget: int | None = option(
        "keep the best pairs, up to this many words",
        "N",
        minimum=0,
        prepare=lambda words: floor(words) if isinstance(words, float) and isfinite(words) else words,
    )
    word_side: str = option("whose words the budget counts", default="source", choices=SIDES)
    min_words: int | None = option(
        "drop the pairs with fewer words than this on a side",
        "N",
        heading="selection: These choose among the pairs that are left.",
    )
    max_words: int | None = option("drop the pairs with more words than this on a side", "N")
    unique: tuple[str, ...] = repeated(
        "keep the best-ranked of each set of repeats; template ignores digits, names and addresses",
        "|".join(REPEATS),
        choices=REPEATS,
        separator=",",
    )
    best: int | None = option("keep exactly this many, the best, or all if they are fewer", "N", minimum=0)
    by: str | None = option(
        "the best are the pairs that pass with the highest number in this column of the input, such as a "
        "CometKiwi score; a minus sign before its name takes the lowest",
        "COLUMN",
    )
    balance: float | None = option(
        "share --best or the word budget among groups by size to this power: 1 as they come, 0 equally",
        "P",
        maximum=1,
    )
    balance_by: str | None = option(
        "the groups: languages, corpus or a column (default: languages, or corpus in one pair)", "COLUMN"
    )
    keep_lines: LineNumbers | None = option(
        "keep the pairs in this file, which has a number or a range on each line",
        "FILE",
        heading="exceptions: These win over the cut, and earlier ones over later. A pair with a test "
        f"sentence stays out unless --keep names test_overlap. Reasons: {', '.join(REASONS)}.",
        prepare=_file_or_numbers,
    )
    drop_lines: LineNumbers | None = option("drop the pairs in this file", "FILE", prepare=_file_or_numbers)
    decisions: tuple[Path, ...] = repeated(
        "decisions saved from the report; the run's decisions.tsv always applies", "FILE"
    )
    keep: tuple[str, ...] = repeated(
        "forgive this reason: keep the pairs that have no other", "REASON", choices=REASONS, separator=","
    )
    drop: tuple[str, ...] = repeated(
        "drop every pair with this reason", "REASON", choices=REASONS, separator=","
    )

    def __post_init__(self) -> None:
        if self.balance is None and self.balance_by is not None:
            raise UsageError("--balance-by needs --balance: 1 takes the groups as they come, and 0 equally.")
        has_size = any(size is not None for size in (self.best, self.word_budget, self.keep_fraction))
        if self.by is not None and not (has_size or self.unique):
            raise UsageError("--by says which pairs are best. Add --best, --word-budget or --keep-fraction.")
        if (self.min_words or 0) > (self.max_words or inf):
            raise UsageError("--min-words is above --max-words, so no pair could stay.")
        if self.balance is not None and not has_size:
            raise UsageError(
                "--balance shares out --best, --word-budget or --keep-fraction. Add one of them."
            )

    @property
    def fills_fraction(self) -> bool:
        """Whether `keep_fraction` is a number of pairs to reach, and not a rank to stop at."""
        return self.keep_fraction is not None and bool(self.unique or self.by or self.balance is not None)

    @property
    def replaces_cut(self) -> bool:
        """Whether a limit is given, so that being flagged no longer drops a pair."""
        sizes = () if self.by else (self.keep_fraction, self.word_budget)
        return any(cut is not None for cut in (self.max_score, self.max_loss, *sizes))


def line_mask(lines: LineNumbers, pairs: int) -> "np.ndarray":
    """True for each pair that is listed."""
    import numpy as np  # late, since --help reads this module

    mask = np.zeros(pairs, bool)
    if isinstance(lines, str | os.PathLike):
        for first, last in _ranges(Path(lines), pairs):
            mask[first - 1 : last] = True
        return mask
    for each in several(lines):
        line = whole_number("a line", each, minimum=0)
        if not 1 <= line <= pairs:
            raise UsageError(f"there is no line {line}: the run has lines 1 to {pairs}.")
        mask[line - 1] = True
    return mask


def _ranges(path: Path, pairs: int) -> Iterator[tuple[int, int]]:
    for number, text in numbered_lines(path):
        entry = text.partition("#")[0].strip()
        if not entry or (number == 1 and entry == "line"):
            continue
        found = _RANGE.fullmatch(entry)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= first <= last <= pairs:
            raise InputError(
                f"{path}:{number}: expected a line number from 1 to {pairs}, or a range such as 10-20, "
                f'and found "{printable(shortened(entry, 40))}".'
            )
        yield first, last
