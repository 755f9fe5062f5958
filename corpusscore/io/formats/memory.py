"""Two lists, a DataFrame or a Hugging Face Dataset, as a Parquet file whose row i is the input's row i."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from corpusscore.errors import UsageError
from corpusscore.io.formats.aligned import UnequalLines
from corpusscore.io.formats.parquet import write_tables
from corpusscore.io.lines import SURROGATE
from corpusscore.io.reader import BATCH_ROWS, as_cell

_EXPECTED = "Give one or two paths, two lists of sentences, a DataFrame or a Dataset."


def name_of(inputs: Sequence[Any]) -> str:
    """What messages call the inputs."""
    if len(inputs) == 2:
        return "the two lists"
    return (
        "the Dataset" if _is_dataset(inputs[0]) else "the DataFrame" if _is_frame(inputs[0]) else "the table"
    )


def write_parquet(inputs: Sequence[Any], sink: IO[bytes]) -> None:
    """Write two sequences, or one table, as Parquet."""
    if len(inputs) == 1 and _is_dataset(inputs[0]):
        rows = inputs[0].with_format("arrow")  # which follows any selection or shuffle
        write_tables(iter(rows.iter(BATCH_ROWS)), rows[:0].schema, sink)
        return
    table = _table_of_sides(*inputs) if len(inputs) == 2 else _table_of(inputs[0])
    write_tables(_slices(table), table.schema, sink)


def _is_dataset(value: Any) -> bool:
    return "datasets" in sys.modules and isinstance(value, sys.modules["datasets"].Dataset)


def _is_frame(value: Any) -> bool:
    return isinstance(value, pd.DataFrame)


def _slices(table: pa.Table) -> Iterator[pa.Table]:
    return (table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS))


def _table_of_sides(*sides: Any) -> pa.Table:
    for side in sides:
        unordered = isinstance(side, Mapping | Set | str | bytes) or _is_frame(side) or _is_dataset(side)
        if unordered or not isinstance(side, Iterable):
            raise UsageError(f"A {type(side).__name__} cannot be one side of a corpus. {_EXPECTED}")
    sources, targets = (side.to_pylist() if hasattr(side, "to_pylist") else list(side) for side in sides)
    if len(sources) != len(targets):
        message = f"The lists differ in length: {len(sources):,} sources and {len(targets):,} targets."
        raise UnequalLines(message, len(sources), len(targets))
    for values in (sources, targets):
        for number, value in () if _is_text(values) else enumerate(values, 1):
            if not isinstance(value, str | bytes) and isinstance(value, Iterable):
                raise UsageError(
                    f"Item {number} of a list is a {type(value).__name__}, where a sentence belongs."
                )
    return pa.table({"source": _texts(_without_ends(sources)), "target": _texts(_without_ends(targets))})


def _without_ends(values: list[Any]) -> list[Any]:
    """The sentences without the line ends that `readlines` leaves on all lines, or all but a file's last."""
    unended = (
        value for value in values if isinstance(value, str | bytes) and value[-1:] not in ("\n", b"\n")
    )
    return values if len(list(islice(unended, 2))) > 1 else list(map(_without_end, values))


def _without_end(value: Any) -> Any:
    if isinstance(value, str) and value.endswith("\n"):
        return value[:-1].removesuffix("\r")
    if isinstance(value, bytes) and value.endswith(b"\n"):
        return value[:-1].removesuffix(b"\r")
    return value


def _table_of(value: Any) -> pa.Table:
    if isinstance(value, pa.Table):
        return value
    if isinstance(value, Mapping) and value and all(map(_is_dataset, value.values())):
        raise UsageError(f"Choose one split of the DatasetDict: {', '.join(map(str, value))}.")
    if not _is_frame(value):
        raise UsageError(f"One {type(value).__name__} is not a corpus. {_EXPECTED}")
    columns = [(name, value.iloc[:, at]) for at, name in enumerate(value.columns)]
    index = value.index
    columns += [
        (name, index.get_level_values(at))
        for at, name in enumerate(index.names)
        if name and name not in value
    ]
    names = [SURROGATE.sub("\ufffd", str(name)) for name, _ in columns]
    return pa.Table.from_arrays([_column(values) for _, values in columns], names)


def _column(values: Any) -> pa.Array:
    """The values in their own type where Arrow has one, so that a Parquet export keeps it."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, UnicodeError, OverflowError, TypeError):
        return _mixed(list(values))


def _mixed(values: list[Any]) -> pa.Array:
    keys = dict.fromkeys(key for value in values if isinstance(value, dict) for key in value)
    if not keys:
        return _texts(values)
    fields = [
        _mixed([value.get(key) if isinstance(value, dict) else None for value in values]) for key in keys
    ]
    return pa.StructArray.from_arrays(fields, list(map(str, keys)))


def _texts(values: list[Any]) -> pa.Array:
    """Strings, or bytes if some are not text: the reader then finds which."""
    cells = (
        values
        if _is_text(values)
        else [value if isinstance(value, str | bytes) else _cell(value) for value in values]
    )
    try:
        return pa.array(cells, pa.large_string())
    except (UnicodeError, pa.ArrowInvalid):
        encoded = [
            b"\xff".join(map(str.encode, SURROGATE.split(cell))) if isinstance(cell, str) else cell
            for cell in cells
        ]
        return pa.array(encoded, pa.large_binary())


def _is_text(values: list[Any]) -> bool:
    """Whether all the values are strings, so that none needs a look of its own."""
    return set(map(type, values)) == {str}


def _cell(value: Any) -> str | None:
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else as_cell(value)
