"""Rows of a run's table as a DataFrame, which a notebook shows as shaded pairs."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import pandas as pd
import pyarrow as pa

from corpusscore.text.display import printable
from corpusscore.views.document import Example, Section
from corpusscore.views.pairs import PairViewer
from corpusscore.views.printer import Document
from corpusscore.views.shading import Scale

# Beyond this a cell's output slows the whole notebook. The frame itself holds every row.
ROWS_SHOWN = 500

_FIRST_COLUMNS = ["line", "score", "reasons", "source", "target"]


class _Shading(NamedTuple):
    pairs: Mapping[tuple[int, str, str], Example]  # by line, source and target
    columns: frozenset[str]
    scale: Scale
    cut: str | None
    over: frozenset[int]  # the lines over the cut


class PairFrame(pd.DataFrame):
    """Rows of a run's table. It stays shaded if filtered or sorted, and is plain once its columns change."""

    _metadata: ClassVar[list[str]] = ["_shading"]
    _shading: _Shading | None = None

    @property
    def _constructor(self) -> type["PairFrame"]:
        return PairFrame

    def _repr_html_(self) -> str | None:
        shading, keys = self._shading, []
        if shading and set(self.columns) == shading.columns:
            keys = _keys(self.head(ROWS_SHOWN))
        if not (shading and keys and shading.pairs.keys() >= set(keys)):
            return self._plain()._repr_html_()
        sections: list[Section] = []
        for is_over, own in groupby(keys, lambda key: key[0] in shading.over):
            title = f"↑ over {shading.cut} · under it ↓" if sections and not is_over else ""
            sections.append(Section(title, examples=[shading.pairs[key] for key in own], kind="cut"))
        more = Section(footnote=f"and {len(self) - len(keys):,} more rows" if len(self) > len(keys) else "")
        return Document("", *sections, more, scale=shading.scale)._repr_html_()

    def __repr__(self) -> str:
        return repr(self._plain())

    def _plain(self) -> pd.DataFrame:
        def safe(cell: Any) -> Any:
            return printable(cell) if isinstance(cell, str) else cell

        plain = pd.DataFrame(self).copy()
        for place, dtype in enumerate(plain.dtypes):
            if pd.api.types.is_string_dtype(dtype):
                plain.isetitem(place, plain.iloc[:, place].map(safe))
        return plain.rename(columns=safe)


def pair_frame(
    viewer: PairViewer, lines: Sequence[int], cut: str | None = None, over: Sequence[int] = ()
) -> PairFrame:
    """The rows of `lines`, with what a person reads first in the first columns."""
    rows = viewer.folder.rows(lines)
    meta = viewer.folder.shown_columns
    frame = PairFrame(as_frame(rows)[list(dict.fromkeys([*_FIRST_COLUMNS, *meta, *rows.column_names]))])
    shown = dict(zip(_keys(frame), viewer.at(lines[:ROWS_SHOWN]), strict=False))
    frame._shading = _Shading(shown, frozenset(frame.columns), viewer.scale, cut, frozenset(over))
    return frame


def as_frame(rows: pa.Table) -> pd.DataFrame:
    """The rows as a frame, with `reasons` as lists. Arrow's arrays would make `if row.reasons` raise."""
    frame = rows.drop_columns("reasons").to_pandas()
    reasons = pd.Series(rows["reasons"].to_pylist(), dtype=object)
    frame.insert(rows.column_names.index("reasons"), "reasons", reasons)
    return frame


def _keys(frame: pd.DataFrame) -> list[tuple[int, str, str]]:
    return list(zip(frame["line"], frame["source"], frame["target"], strict=True))
