"""What a column's cells hold, and whether two columns are each other's translations."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from os.path import commonprefix

import numpy as np

from corpusscore.io.languages import language_tag

Cells = Sequence[str | None]

NEARLY_ALL = 0.9
# The start of a cell tells its kind, and keeps the patterns quick on any line.
_JUDGED_CHARACTERS = 200
# A column that is filled less often than this holds remarks.
_SPARSE = 0.25
# Labels are short, and each occurs this often on average. Sentences seldom repeat.
_LABEL_CHARACTERS, _REPEATS = 24, 3
# Unrelated columns are this many standard errors from no correlation once in 700 times.
_STANDARD_ERRORS = 3
# With so many rows, even columns that are half noise show their correlation.
ENOUGH_TO_DOUBT = 50

_DATA = re.compile(
    r"[\W\d_]*\d[\W\d_]*|[-+]?[\d.]+e[-+]?\d+|\d{4}-\d\d-\d\dt[\d:.+z-]+|true|false|(\w+://|www\.)\S+",
    re.IGNORECASE,
)
_CODE = re.compile(r"(?=.*[\d_/])[!-~]+")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d]+")


class Content(IntEnum):
    """The kind of values in a column. The value is how far it is from a column of sentences."""

    TEXT = 0
    NOTICE = 1  # such as a licence or an instruction: few texts, or texts that differ only in their digits
    LABELS = 2  # words, but repeated or seldom there
    CODES = 3  # such as doc7_12
    DATA = 4  # numbers, dates, addresses, language tags
    NOTHING = 5


def content_of(cells: Cells) -> Content:
    """The kind of a column, judged by a sample of its cells."""
    whole = [cell for cell in cells if cell and not cell.isspace()]
    filled = [cell[:_JUDGED_CHARACTERS].strip() for cell in whole]
    if not filled:
        return Content.NOTHING
    enough, distinct = NEARLY_ALL * len(filled), set(filled)
    are_tags = len(distinct) <= max(len(filled) / 2, 1) and all(map(_is_code_of_language, distinct))
    if are_tags or sum(map(is_data, filled)) >= enough:
        return Content.DATA
    if sum(bool(_CODE.fullmatch(text)) for text in filled) >= enough:
        return Content.CODES
    short = sum(len(text) <= _LABEL_CHARACTERS for text in filled) >= enough
    if (short and len(filled) >= _REPEATS * len(distinct)) or len(filled) < _SPARSE * len(cells):
        return Content.LABELS
    wordings = {re.sub(r"\d+", "", cell) for cell in whole}
    return Content.NOTICE if len(filled) >= _REPEATS * len(wordings) else Content.TEXT


def is_data(cell: str) -> bool:
    return bool(_DATA.fullmatch(cell[:_JUDGED_CHARACTERS]))


def holds_sentences(cells: Cells) -> bool:
    """Whether most cells have several words, by their spaces or by a script that needs none."""
    filled = [cell.strip() for cell in cells if cell and cell.strip()]
    return 2 * sum(" " in cell or max(cell[:20]) >= "\u0e00" for cell in filled) > len(filled)


def holds_languages(cells: Cells) -> bool:
    return 2 * sum(bool(cell and language_tag(cell.strip())) for cell in cells) > len(cells)


def columns_of(rows: Sequence[Cells], width: int) -> list[list[str | None]]:
    return [[row[at] if at < len(row) else None for row in rows] for at in range(width)]


def length_agreement(texts: Sequence[str], others: Sequence[str]) -> float:
    """The rank correlation of the lengths, which is high for translations whatever wording surrounds them."""
    lengths = np.array([list(map(len, side)) for side in (texts, others)])
    if not (lengths.size and np.ptp(lengths, axis=1).all()):
        return 0.0
    ranks = [sum(np.sort(side).searchsorted(side, end) for end in ("left", "right")) for side in lengths]
    return float(np.corrcoef(ranks)[0, 1])


def parallelism(texts: Cells, others: Cells) -> float:
    """The `length_agreement` of the filled rows, or 0 where unrelated columns might reach it by chance."""
    rows = _filled(texts, others)
    agreement = length_agreement(*zip(*rows, strict=True)) if rows else 0.0
    return agreement if agreement * len(set(rows)) ** 0.5 >= _STANDARD_ERRORS else 0.0


def share_a_language(texts: Cells, others: Cells) -> bool:
    """Whether the columns use the same words about as often, as no two languages do."""
    one, other = (Counter(_WORD.findall(" ".join(filter(None, side)).lower())) for side in (texts, others))
    totals = one.total() or 1, other.total() or 1
    return sum(min(count / totals[0], other[word] / totals[1]) for word, count in one.items()) > 1 / 3


def repeat_each_other(texts: Cells, others: Cells) -> bool:
    """Whether most rows begin alike in both columns for long, as two replies to one prompt do."""
    rows = _filled(texts, others)
    return 2 * sum(3 * len(commonprefix(row)) > min(map(len, row)) for row in rows) > len(rows)  # noqa: RUF071


def _filled(texts: Cells, others: Cells) -> list[tuple[str, str]]:
    return [(one, other) for one, other in zip(texts, others, strict=True) if one and other]


def _is_code_of_language(cell: str) -> bool:
    return not cell.istitle() and language_tag(cell) is not None
