"""Lists, DataFrames and Datasets."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from corpusscore.errors import UsageError
from corpusscore.io.corpus import UnequalLines
from tests.support.reading import PAIRS

SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
NESTED = [
    {"id": at, "translation": {"en": source, "de": target}} for at, (source, target) in enumerate(PAIRS)
]


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pd.Series, pa.array])
def test_two_sequences(desk, kind):
    assert desk.open(kind(SOURCES), kind(TARGETS)).pairs == PAIRS


def test_lists_hold_any_text_and_no_header(desk):
    sources = ["source", "a\nb\tc", None, float("nan"), pd.NA, "x\ud83d", b"caf\xe9", 7]
    found = desk.open(sources, ["target"] * 8)
    assert [source for source, _ in found.pairs] == [
        "source",
        "a\nb\tc",
        "",
        "",
        "",
        "x\ufffd",
        "caf\ufffd",
        "7",
    ]
    assert found.faults == {6: "undecodable", 7: "undecodable"}


def test_lists_take_languages_whatever_they_hold(desk):
    found = desk.open(list("123456"), TARGETS, source_lang="en", target_lang="de")
    assert found.languages == ("en", "de") and len(found.pairs) == 6
    assert desk.open([], []).pairs == []


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_missing_values_in_a_frame_are_empty(desk, dtype):
    frame = pd.DataFrame({"en": ["a", None, np.nan, pd.NA], "de": list("ABCD")}, dtype=object).astype(dtype)
    assert desk.open(frame).pairs == [("a", "A"), ("", "B"), ("", "C"), ("", "D")]


def test_a_frame_with_mixed_columns_and_a_named_index(desk):
    frame = pd.DataFrame(
        {"ours": ["a", "\ud83d", 3], "theirs": list("ABC"), "extra": [1, "x", None]},
        index=pd.Index([9, 9, 4], name="key"),
        dtype=object,
    )
    found = desk.open(frame, source_column="ours", target_column="theirs")
    assert found.pairs == [("a", "A"), ("\ufffd", "B"), ("3", "C")] and found.faults == {2: "undecodable"}
    assert found.meta == {"extra": ["1", "x", None], "key": ["9", "9", "4"]}


def test_numbered_columns_of_a_frame_are_names_first(desk):
    assert desk.open(pd.DataFrame(PAIRS), source_column=0, target_column=1).pairs == PAIRS
    assert desk.open(pd.DataFrame(PAIRS), source_column=1, target_column=2).pairs == PAIRS


def test_a_frame_goes_to_parquet_with_its_types(desk):
    frame = pd.DataFrame(NESTED)
    desk.open(frame).export(desk / "out.parquet")
    assert pd.read_parquet(desk / "out.parquet").equals(frame)


def test_a_dataset_is_read_in_its_present_order(desk):
    import datasets

    dataset = datasets.Dataset.from_list(NESTED).select([4, 1, 0])
    found = desk.open(dataset)
    assert found.pairs == [PAIRS[4], PAIRS[1], PAIRS[0]] and found.languages == ("en", "de")
    with pytest.raises(UsageError, match="split"):
        desk.open(datasets.DatasetDict(train=dataset))


@pytest.mark.parametrize(
    "inputs", [[SOURCES], [SOURCES, "a.de"], [set(SOURCES), TARGETS], [[["a"]], [["b"]]], [None], []]
)
def test_what_is_no_corpus_is_a_usage_error(desk, inputs):
    with pytest.raises(UsageError):
        desk.open(*inputs)


def test_lists_of_unequal_length(desk):
    with pytest.raises(UnequalLines, match="6 sources and 5 targets"):
        desk.open(SOURCES, TARGETS[1:])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("kind", [str, str.encode])
def test_the_ends_that_readlines_leaves_are_no_text(desk, kind, end):
    sources = [kind(text + end) for text in SOURCES]
    targets = [kind(line) for line in end.join(TARGETS).splitlines(keepends=True)]
    assert desk.open(sources, targets).pairs == PAIRS
    assert desk.open(["a\n", "b", "c"], ["A", "B", "C"]).pairs[0] == ("a\n", "A")


def test_repeats_in_memory_are_no_decompression_bomb(desk, monkeypatch):
    monkeypatch.setattr("corpusscore.io.files.HARMLESS_BYTES", 1000)
    assert len(desk.open(["a " * 500] * 2000, ["b " * 500] * 2000).pairs) == 2000
