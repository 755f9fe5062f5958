"""What a column holds, judged on a sample of its cells."""

import json
import math
import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from corpusscore.corpus.languages import language_tag

Cells = Sequence[str | None]

_NEARLY_ALL = 0.9
# The start of a cell tells its kind, and keeps the patterns quick on any line.
_JUDGED_CHARACTERS = 200
# A column that is filled less often than this holds remarks.
_SPARSE = 0.25
# Labels are short, and each occurs this often on average. Sentences seldom repeat.
_LABEL_CHARACTERS = 24
_LABEL_REPEATS = 3
# Cells that all start alike for so long are a notice, such as a licence.
_NOTICE_CHARACTERS = 20

_NUMBER = re.compile(
    r"[\W\d_]*\d[\W\d_]*|[-+]?[\d.]+e[-+]?\d+|\d{4}-\d\d-\d\dt[\d:.+z-]+|true|false", re.IGNORECASE
)
_ADDRESS = re.compile(r"(\w+://|www\.)\S+")
_CODE = re.compile(r"(?=.*[\d_/])[!-~]+")


class Content(Enum):
    TEXT = auto()
    LABELS = auto()  # words, but repeated or seldom there: text only if nothing else is
    CODES = auto()  # such as doc7_12
    DATA = auto()  # numbers, dates, addresses, language tags
    NOTHING = auto()


def content_of(cells: Cells) -> Content:
    filled = [text for cell in cells if cell and (text := cell[:_JUDGED_CHARACTERS].strip())]
    if not filled:
        return Content.NOTHING
    enough, distinct = _NEARLY_ALL * len(filled), set(filled)
    if sum(is_data(text) for text in filled) >= enough:
        return Content.DATA
    if (len(distinct) == 1 or 2 * len(distinct) <= len(filled)) and all(map(_is_code_of_language, distinct)):
        return Content.DATA
    if sum(bool(_CODE.fullmatch(text)) for text in filled) >= enough:
        return Content.CODES
    short = sum(len(text) <= _LABEL_CHARACTERS for text in filled) >= enough
    if (short and len(filled) >= _LABEL_REPEATS * len(distinct)) or len(filled) < _SPARSE * len(cells):
        return Content.LABELS
    if len(filled) >= _LABEL_REPEATS and len({text[:_NOTICE_CHARACTERS] for text in filled}) == 1:
        return Content.LABELS
    return Content.TEXT


def is_data(cell: str) -> bool:
    cell = cell[:_JUDGED_CHARACTERS]
    return bool(_NUMBER.fullmatch(cell) or _ADDRESS.fullmatch(cell))


def holds_sentences(cells: Cells) -> bool:
    """Whether most cells have several words, by their spaces or by a script that needs none."""
    filled = [cell.strip() for cell in cells if cell and cell.strip()]
    return 2 * sum(" " in cell or max(cell[:20]) >= "\u0e00" for cell in filled) > len(filled)


def as_cell(value: Any) -> str | None:
    """Any value of a typed table as text, or None where it is missing."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if isinstance(value, list | tuple | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return str(value)


def columns_of(rows: Sequence[Cells], width: int) -> list[list[str | None]]:
    return [[row[at] if at < len(row) else None for row in rows] for at in range(width)]


def _is_code_of_language(cell: str) -> bool:
    return cell[:2].islower() and language_tag(cell) is not None
