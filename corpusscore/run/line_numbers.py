"""A user's list of pair numbers."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpusscore.corpus.files import unreadable
from corpusscore.errors import InputError, UsageError
from corpusscore.run.criteria import LineNumbers, whole_number
from corpusscore.text import printable, shortened

_RANGE = re.compile(r"([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?")


def line_mask(lines: LineNumbers, pairs: int) -> NDArray[np.bool_]:
    """True for each pair that is listed."""
    mask = np.zeros(pairs, bool)
    if isinstance(lines, str | os.PathLike):
        for first, last in _ranges(Path(lines), pairs):
            mask[first - 1 : last] = True
        return mask
    for each in lines:
        line = whole_number("a line", each)
        if not 1 <= line <= pairs:
            raise UsageError(f"there is no line {line}: the run has lines 1 to {pairs}.")
        mask[line - 1] = True
    return mask


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a list that a user keeps, numbered from 1."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from enumerate(file, 1)
    except OSError as error:
        raise unreadable(str(path), error) from None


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
