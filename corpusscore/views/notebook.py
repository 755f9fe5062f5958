"""Results that show themselves in a notebook, as plain HTML that needs no kernel and no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from io import StringIO
from typing import Any, ClassVar

import pandas as pd
import pyarrow as pa

from corpusscore.text.display import printable
from corpusscore.views.explanation import PairExplanation
from corpusscore.views.pairs import PairViewer, ShownPair
from corpusscore.views.rendering import render
from corpusscore.views.shading import Scale
from corpusscore.views.terminal import print_explanation

# Beyond this a cell's output slows the whole notebook. The frame itself holds every row.
ROWS_SHOWN = 500

_FIRST_COLUMNS = ["line", "score", "reasons", "source", "target"]


@dataclass(frozen=True)
class _Shading:
    pairs: Mapping[tuple[int, str, str], ShownPair] = field(repr=False)  # by line, source and target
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
        shading = self._shading
        if shading is None or set(self.columns) != shading.columns:
            return self._plain()._repr_html_()
        pairs = [shading.pairs.get(key) for key in _keys(self.head(ROWS_SHOWN))]
        if None in pairs:
            return self._plain()._repr_html_()
        values = {"scale": shading.scale, "cut": shading.cut, "over": shading.over}
        return render("notebook_pairs.html", pairs=pairs, more=len(self) - len(pairs), **values)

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
    shown = dict(zip(_keys(frame), viewer.of(rows.slice(0, ROWS_SHOWN)), strict=False))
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


class Explanation:
    """Why a pair scored as it did. Print it, or leave it as a cell's result."""

    def __init__(self, account: PairExplanation, scale: Scale) -> None:
        self._account, self._scale = account, scale

    def __repr__(self) -> str:
        text = StringIO()
        print_explanation(self._account, text)
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        return render("notebook_account.html", account=self._account, scale=self._scale)
