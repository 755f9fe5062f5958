"""How large a Parquet file is once it is read.

Its metadata leaves out what dictionaries save, so 500 bytes can hold one long string a million times.
"""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusscore.io.files import InputFile, check_ratio, size_limit
from corpusscore.io.options import MAX_RECORD_BYTES, MIB
from corpusscore.io.reader import BATCH_ROWS

# What a value takes in memory at least, even if it is empty or missing.
_VALUE_BYTES = 4
_INDEX_ROWS = 65_536
# A batch may be this large if every row has the longest strings, as hardly any batch does.
_WORST_BATCH_BYTES = 8 * MAX_RECORD_BYTES


def rows_in_batch(file: InputFile, parquet: pq.ParquetFile, *, limited: bool) -> int:
    """How many rows to read at once. If `limited`, it first raises for a file that expands past the limit."""
    groups = [parquet.metadata.row_group(at) for at in range(parquet.num_row_groups)]
    chunks = [[group.column(at) for at in range(group.num_columns)] for group in groups]
    size = sum(group.total_byte_size for group in groups)
    if limited:
        check_expansion(file, size + _VALUE_BYTES * sum(each.num_values for row in chunks for each in row))
    coded = [
        (group, at, chunk)
        for group, row in enumerate(chunks)
        for at, chunk in enumerate(row)
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
    ]
    indices = sorted({at for _, at, _ in coded})
    with pq.ParquetFile(
        file.path, metadata=parquet.metadata, read_dictionary=indices, buffer_size=MIB, pre_buffer=False
    ) as as_indices:
        longest = [_longest(as_indices, group, at) for group, at, _ in coded]
        at_most = sum(length * chunk.num_values for length, (_, _, chunk) in zip(longest, coded, strict=True))
        if limited and size + at_most > size_limit(file.path.stat().st_size):
            for group, at, _ in coded:
                for batch in as_indices.reader.iter_batches(_INDEX_ROWS, [group], [at], use_threads=False):
                    size += sum(map(_expanded, _dictionaries(batch.column(0))))
                    check_expansion(file, size)
    usual = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    fitting = min(MAX_RECORD_BYTES // (usual + 1), _WORST_BATCH_BYTES // (max(longest, default=0) + 1))
    return min(BATCH_ROWS, max(fitting, 1))


def check_expansion(file: InputFile, size: int) -> None:
    check_ratio(file.name, size, file.path.stat().st_size, "save it as JSON Lines")


def _longest(as_indices: pq.ParquetFile, group: int, column: int) -> int:
    """The longest string in a column's dictionary, all of which comes with the first value."""
    for batch in as_indices.reader.iter_batches(BATCH_ROWS, [group], [column], use_threads=False):
        found = [each.dictionary for each in _dictionaries(batch.column(0))]
        if lengths := [pc.max(pc.binary_length(each)).as_py() for each in found if len(each)]:
            return int(max(lengths))
    return 0


def _expanded(values: pa.DictionaryArray) -> int:
    return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0


def _dictionaries(values: pa.Array) -> list[pa.DictionaryArray]:
    """The dictionary-encoded strings within a column, however it is nested."""
    if isinstance(values, pa.DictionaryArray):
        return [values]
    if isinstance(values, pa.StructArray):
        return [found for field in values.flatten() for found in _dictionaries(field)]
    return _dictionaries(values.values) if pa.types.is_nested(values.type) else []
