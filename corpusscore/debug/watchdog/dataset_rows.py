"""The rows of a Trainer's dataset: what they say, and how far their order is that of the corpus."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset

from corpusscore.debug.watchdog.calls import saved_randomness

LINE_COLUMN = "line"
TOKEN_COLUMNS = ("input_ids", "labels")
# Where TRL marks the tokens of the reply, for its collator to make the labels from.
REPLY_MASKS = ("completion_mask", "assistant_masks")


class DatasetRows:
    """A training dataset, with the tokenizer that reads its ids, if the Trainer has one."""

    def __init__(self, dataset: Any, tokenizer: Any) -> None:
        self.dataset, self.tokenizer = dataset, tokenizer
        self.is_stream = isinstance(dataset, IterableDataset)
        self.line_column = None
        if _is_arrow(dataset) and LINE_COLUMN in dataset.column_names:
            column = dataset.select_columns(LINE_COLUMN).with_format("arrow")[:][LINE_COLUMN].to_numpy()
            # A column of that name may hold something else, such as the text.
            self.line_column = column if np.issubdtype(column.dtype, np.integer) else None

    def first_place(self, index: int) -> int | None:
        """Where a row stood, from 1, in the data as the user first gave it. None if that has been lost."""
        dataset = self.dataset
        while isinstance(dataset, Subset):
            index = int(dataset.indices[index])
            dataset = dataset.dataset
        if not _is_arrow(dataset):
            return None if isinstance(dataset, ConcatDataset) else index + 1
        if not _is_as_given(dataset.data):
            return None
        return 1 + (index if dataset._indices is None else dataset._indices.column(0)[index].as_py())

    def as_loaded(self) -> Any:
        """The split that `load_dataset` made and that these rows come from, if it is still in the cache."""
        dataset = self.dataset
        while isinstance(dataset, Subset):
            dataset = dataset.dataset
        if not _is_arrow(dataset) or not dataset.info.dataset_name:
            return None
        folders = {Path(each["filename"]).parent for each in dataset.cache_files}
        split = re.split(r"\W", str(dataset.split))[0]
        name = re.compile(rf"{re.escape(dataset.info.dataset_name)}-{split}(-\d+-of-\d+)?\.arrow")
        files = sorted(path for folder in folders for path in folder.iterdir() if name.fullmatch(path.name))
        if len(folders) != 1 or not files:
            return None
        datasets = sys.modules["datasets"]
        return datasets.concatenate_datasets([datasets.Dataset.from_file(str(path)) for path in files])

    @cached_property
    def has_text(self) -> bool:
        """Whether the rows can be read: they have text, or ids and a tokenizer."""
        return not self.is_stream and bool(self.fields(0))

    def fields(self, index: int) -> dict[str, str]:
        """A row's texts by column: those that it has, then those that its ids decode to."""
        row = self._row(index)
        return dict(_strings(row)) | {name: self._decoded(ids) for name, ids in self._ids(row).items()}

    def sides(self, index: int) -> tuple[str | None, str | None]:
        """What the model is given and what it learns to write. All is source where that cannot be told."""
        row = self._row(index)
        ids = self._ids(row)
        if "input_ids" not in ids:
            texts = [text for name, text in _strings(row) if not name.endswith(".role")]
            return " | ".join(texts) or None, None
        inputs, labels = ids["input_ids"], ids.get("labels", ids["input_ids"])
        if len(labels) != len(inputs) or not ((labels < 0) | (labels == inputs)).all():
            return self._decoded(inputs), self._decoded(labels)
        reply = labels >= 0
        for name in row.keys() & REPLY_MASKS:
            reply &= np.asarray(row[name], bool)
        if reply.all():
            return self._decoded(inputs), None
        return self._decoded(inputs[~reply]), self._decoded(inputs[reply])

    def as_tokenised(self, text: str) -> str:
        """What is left of a text that has been encoded and decoded."""
        if self.tokenizer is None:
            return text
        return self._decoded(np.array(self.tokenizer.encode(text, add_special_tokens=False, verbose=False)))

    @cached_property
    def _plain(self) -> Any:
        """The dataset without a format or a transform, which would hide its text."""
        return self.dataset.with_format(None) if _is_arrow(self.dataset) else self.dataset

    def _row(self, index: int) -> Any:
        with ExitStack() as stack:
            stack.callback(saved_randomness(torch.device("cpu")))  # a dataset may add noise to its rows
            return self._plain[index]

    def _ids(self, row: Any) -> dict[str, np.ndarray]:
        if self.tokenizer is None or not isinstance(row, Mapping):
            return {}
        arrays = {name: np.asarray(row[name]) for name in TOKEN_COLUMNS if name in row}
        # Labels may be a class or a score. An empty list has no type.
        return {
            name: ids.reshape(-1).astype(np.int64)
            for name, ids in arrays.items()
            if ids.ndim and (np.issubdtype(ids.dtype, np.integer) or not ids.size)
        }

    def _decoded(self, ids: np.ndarray) -> str:
        return self.tokenizer.decode(ids[ids >= 0].tolist(), skip_special_tokens=True).strip()


def line_in(row: Any) -> int | None:
    """The line that a row gives as its own."""
    line = row.get(LINE_COLUMN) if isinstance(row, Mapping) else None
    if getattr(line, "ndim", None) == 0:
        line = line.item()  # type: ignore[union-attr]
    return int(line) if isinstance(line, Integral) else None


def _is_arrow(dataset: Any) -> bool:
    return "datasets" in sys.modules and isinstance(dataset, sys.modules["datasets"].Dataset)


def _is_as_given(table: Any) -> bool:
    """Whether a Dataset's table is the one that it was made with.

    `map` and `save_to_disk` write a new one, in whatever order the rows then had. A `select` of a range
    slices it, and concatenation joins several. Other changes of order only keep indices into it.
    """
    kind = type(table).__name__
    if kind == "MemoryMappedTable":
        is_sliced = any(name == "slice" and args[0] for name, args, _ in table.replays)
        return not is_sliced and not Path(table.path).name.startswith(("cache-", "data-"))
    if kind != "InMemoryTable" or table.column(0).num_chunks != 1:
        return False
    # What has been written and read back lies within one larger buffer.
    column = table.column(0).chunk(0)
    return not column.offset and all(each is None or each.parent is None for each in column.buffers())


def _strings(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """The texts in a row, each with its path, such as ".translation.en"."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from _strings(part, f"{name}.{key}")
    elif isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        for key, part in enumerate(value):
            yield from _strings(part, f"{name}.{key}")
