"""Two lists, a DataFrame or a Hugging Face Dataset, as a Parquet file whose row i is the input's row i."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from corpusscore.errors import UsageError
from corpusscore.io.formats.aligned import UnequalLines
from corpusscore.io.formats.parquet import write_tables
from corpusscore.io.reader import BATCH_ROWS, as_cell
from corpusscore.text.display import SURROGATE

_EXPECTED = "Give one or two paths, two lists of sentences, a DataFrame or a Dataset."
# The surrogates that stand for no undecodable byte.
_NO_BYTE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def name_of(inputs: Sequence[Any]) -> str:
    """What messages call the inputs."""
    if len(inputs) == 2:
        return "the two lists"
    return (
        "the Dataset"
        if _is_dataset(inputs[0])
        else "the DataFrame"
        if isinstance(inputs[0], pd.DataFrame)
        else "the table"
    )


def write_parquet(inputs: Sequence[Any], sink: IO[bytes]) -> None:
    """Write two sequences, or one table, as Parquet."""
    if len(inputs) == 1 and _is_dataset(inputs[0]):
        rows = inputs[0].with_format("arrow")  # which follows any selection or shuffle
    else:
        rows = _table_of_sides(*inputs) if len(inputs) == 2 else _table_of(inputs[0])
    write_tables(
        (rows[at : at + BATCH_ROWS] for at in range(0, len(rows), BATCH_ROWS)), rows[:0].schema, sink
    )


def _is_dataset(value: Any) -> bool:
    return "datasets" in sys.modules and isinstance(value, sys.modules["datasets"].Dataset)


def _table_of_sides(*sides: Any) -> pa.Table:
    sources, targets = map(_sentences, sides)
    if len(sources) != len(targets):
        message = f"The lists differ in length: {len(sources):,} sources and {len(targets):,} targets."
        raise UnequalLines(message, len(sources), len(targets))
    return pa.table({"source": sources, "target": targets})


def _sentences(side: Any) -> pa.Array:
    """One side, without the line ends that `readlines` leaves on all lines, or all but a file's last."""
    is_unordered = isinstance(side, Mapping | Set | str | bytes | pd.DataFrame) or _is_dataset(side)
    if is_unordered or not isinstance(side, Iterable):
        raise UsageError(f"A {type(side).__name__} cannot be one side of a corpus. {_EXPECTED}")
    texts = values = side.to_pylist() if hasattr(side, "to_pylist") else list(side)
    if set(map(type, values)) != {str}:
        for number, value in enumerate(values, 1):
            if isinstance(value, Iterable) and not isinstance(value, str | bytes):
                raise UsageError(
                    f"Item {number} of a list is a {type(value).__name__}, where a sentence belongs."
                )
        texts = list(map(_text, values))
    unended = (text for text in texts if text is not None and text[-1:] != "\n")
    if len(list(islice(unended, 2))) < 2:
        texts = [text[:-1].removesuffix("\r") if text and text[-1] == "\n" else text for text in texts]
    return _text_array(texts)


def _table_of(value: Any) -> pa.Table:
    if isinstance(value, pa.Table):
        return value
    if isinstance(value, Mapping) and value and all(map(_is_dataset, value.values())):
        raise UsageError(f"Choose one split of the DatasetDict: {', '.join(map(str, value))}.")
    if not isinstance(value, pd.DataFrame):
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
        return _text_array(list(map(_text, values)))
    fields = [
        _mixed([value.get(key) if isinstance(value, dict) else None for value in values]) for key in keys
    ]
    return pa.StructArray.from_arrays(fields, list(map(str, keys)))


def _text_array(texts: list[str | None]) -> pa.Array:
    """Strings, or bytes if some are not Unicode: the reader then finds which."""
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeError:
        encoded = [text and _NO_BYTE.sub("\udcff", text).encode(errors="surrogateescape") for text in texts]
        return pa.array(encoded, pa.large_binary())


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else as_cell(value)
