"""Scores of the user's own, such as CometKiwi's, which the table holds as text among the input's columns."""

import math

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.errors import InputError, UsageError
from corpusscore.reasons import SCORED
from corpusscore.run_files import META_PREFIX
from corpusscore.store.folder import Rows, RunFolder
from corpusscore.text.display import printable, shortened

# How tools and spreadsheets spell a score that they do not have.
_NO_VALUE = ("", "na", "n/a", "#n/a", "none", "null", "-")


def input_column(folder: RunFolder, name: str, flag: str) -> str:
    """The table's name for the column of the input that the option `flag` names."""
    known = [each for each in folder.schema.names if each.startswith(META_PREFIX)]
    for spelling in (f"{META_PREFIX}{name}", name, f"{META_PREFIX}column_{name}"):
        if spelling in known:
            return spelling
    remedy = (
        f"There are: {', '.join(each.removeprefix(META_PREFIX) for each in known)}."
        if known
        else "It has only its two sides. Score a table that holds the numbers in a column beside them."
    )
    raise UsageError(printable(f"{flag}: {folder.manifest.name} has no column {name!r}. {remedy}"))


def numbers_in(rows: Rows, column: str, flag: str) -> NDArray[np.float64]:
    """A column's text as numbers. A pair without one, or without a loss, has NaN."""
    numbers = np.full(len(rows), np.nan)
    texts = pc.if_else(pc.equal(rows["status"], SCORED), rows[column], None)
    for row, text in enumerate(texts.to_pylist()):
        try:
            numbers[row] = math.nan if text is None or text.strip().lower() in _NO_VALUE else float(text)
        except ValueError:
            raise InputError(
                f"{flag} {column.removeprefix(META_PREFIX)}: pair {rows['line'][row]} has "
                f'"{printable(shortened(text, 40))}" there. Each cell must be empty, or a number such as '
                "0.85 with a decimal point."
            ) from None
    return numbers
