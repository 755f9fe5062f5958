"""The formats whose columns have names and types: JSON Lines, Parquet, xlsx, and what is in memory."""

import datetime
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusscore.corpus.corpus import UnequalLines
from corpusscore.errors import InputError, UsageError
from tests.support.reading import PAIRS

SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
FLAT = [{"id": at, "src": source, "tgt": target} for at, (source, target) in enumerate(PAIRS)]
NESTED = [
    {"id": at, "translation": {"en": source, "de": target}} for at, (source, target) in enumerate(PAIRS)
]
IDS = {"id": list("012345")}


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet.cell(len(rows) + 20, 9).number_format = "0.00"
    book.save(path)
    return path


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a"])
@pytest.mark.parametrize(("rows", "languages"), [(FLAT, (None, None)), (NESTED, ("en", "de"))])
def test_json_lines(desk, name, rows, languages):
    found = desk.read(name, json_lines(rows))
    assert (found.pairs, found.languages, found.meta) == (PAIRS, languages, IDS)
    found.export(desk / "out.jsonl", drop=[1])
    assert (desk / "out.jsonl").read_text() == json_lines(rows[1:])


def test_keys_that_first_occur_after_the_sample_are_columns(desk):
    late = [
        {**NESTED[0], "origin": None, "tries": 0},
        {"id": 1, "translation": None},
        {**NESTED[2], "origin": {"id": "x"}, "source": "Found on a web site"},
    ]
    found = desk.read("a.jsonl", json_lines(NESTED * 400 + late))
    assert found.pairs[-1] == PAIRS[2]
    assert {name: values[-4:] for name, values in found.meta.items()} == {
        "id": ["5", "0", "1", "2"],
        "tries": [None, "0", None, None],
        "origin.id": [None, None, None, "x"],
        "source": [None, None, None, "Found on a web site"],
    }
    found.export(desk / "out.parquet")
    assert pq.read_table(desk / "out.parquet")["origin.id"][-1].as_py() == "x"


def test_keys_of_a_translation_are_chosen_by_name_or_language(desk):
    content = json_lines(
        {"source": "Our own web site", "translation": {**row["translation"], "xyz": "?"}} for row in NESTED
    )
    with pytest.raises(InputError, match="--source-lang"):
        desk.read("a.jsonl", content)
    assert desk.read("a.jsonl", content, source_lang="en", target_lang="de").pairs == PAIRS
    assert desk.read("a.jsonl", content, source_column="translation.en", target_column="de").pairs == PAIRS


@pytest.mark.parametrize(
    ("line", "pair", "fault"),
    [
        (r'{"src": "a \ud83d", "tgt": "b"}', ("a \ufffd", "b"), "undecodable"),
        (r'{"src": "a", "tgt": "\uDE00"}', ("a", "\ufffd"), "undecodable"),
        (r'{"src": "\ud83d\ude00", "tgt": "b\nc", "id": "\ud83d"}', ("😀", "b\nc"), None),
        ('{"tgt": "b", "src": null}', ("", "b"), None),
        ('{"src": NaN, "tgt": 42}', ("", "42"), None),
        ("  ", ("", ""), None),
        ('{"src": "a"}', ("a", ""), "malformed"),
        ('{"src": ["a"], "tgt": "b"}', ('["a"]', "b"), "malformed"),
        ('{"src": "a", "tgt": "cut', ('{"src": "a", "tgt": "cut', ""), "malformed"),
        ("7", ("7", ""), "malformed"),
        ("[" * 50_000, ("[" * 50_000, ""), "malformed"),
    ],
    ids=range(11),
)
def test_an_odd_json_line_keeps_its_place(desk, line, pair, fault):
    found = desk.read("a.jsonl", line + "\n" + json_lines(FLAT))
    assert found.pairs == [pair, *PAIRS] and found.faults.get(1) == fault
    "".join(filter(None, found.meta["id"])).encode()


@pytest.mark.parametrize("name", ["a.json", "a.txt"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(FLAT),
        json.dumps(FLAT, indent=2),
        json.dumps(FLAT, indent="\t"),
        "[\n" + ",\n".join(map(json.dumps, FLAT)) + "\n]",
        json.dumps({"data": FLAT}, indent=1),
    ],
    ids=range(5),
)
def test_a_json_document_is_not_misread(desk, name, content):
    with pytest.raises(InputError, match="not JSON Lines"):
        desk.read(name, content)


@pytest.mark.parametrize("rows", [FLAT, NESTED])
def test_parquet_keeps_its_schema(desk, rows):
    table = pa.Table.from_pylist(rows).replace_schema_metadata({"origin": "test"})
    pq.write_table(table, desk / "a.bin", row_group_size=4)
    found = desk.open(desk / "a.bin")
    assert (found.pairs, found.meta) == (PAIRS, IDS)
    found.export(desk / "out.parquet", drop=[2, 5])
    assert pq.read_table(desk / "out.parquet").equals(table.take([0, 2, 3, 5]), check_metadata=True)


def test_parquet_with_nulls_bad_strings_and_other_types(desk):
    unchecked = pa.array([b"a", b"caf\xe9", None], pa.binary()).view(pa.string())
    other = {"day": [datetime.date(2024, 1, 2)] * 3, "tags": [[1], [], None]}
    pq.write_table(
        pa.table({"en": unchecked, "de": pa.array(["A", "B", "C"]).dictionary_encode(), **other}), desk / "a"
    )
    found = desk.open(desk / "a")
    assert found.pairs == [("a", "A"), ("caf\ufffd", "B"), ("", "C")] and found.faults == {2: "undecodable"}
    assert found.meta == {"day": ["2024-01-02"] * 3, "tags": ["[1]", "[]", None]}


def test_cut_parquet_and_xlsx_are_named(desk):
    pq.write_table(pa.Table.from_pylist(FLAT), desk / "a.parquet")
    for path in (desk / "a.parquet", workbook(desk / "a.xlsx", one=PAIRS)):
        with pytest.raises(InputError, match=f"{path.name} is cut short"):
            desk.read(path.name, path.read_bytes()[:-30])


def test_a_sheet_with_a_title_a_blank_row_and_typed_cells(desk):
    rows = [
        ["Our glossary"],
        [],
        [None, "ID", "English", "German"],
        *[[None, at, *pair] for at, pair in enumerate(PAIRS)],
    ]
    rows += [[], [None, 6.0, 42, datetime.datetime(2024, 1, 2)], [None, 7, "a_x000D_b", None]]
    found = desk.open(workbook(desk / "a.xlsx", Pairs=rows, Empty=[]))
    assert found.pairs == [*PAIRS, ("", ""), ("42", "2024-01-02"), ("a\rb", "")]
    assert found.languages == ("en", "de") and found.meta["ID"] == [*"012345", "", "6", "7"]
    assert found.corpus.locate(1).endswith('sheet "Pairs", row 4')
    with pytest.raises(UsageError, match="not written"):
        found.export(desk / "out.xlsx")


def test_every_sheet_of_pairs_is_read_and_the_others_are_named(desk):
    turned = [("de", "en"), *[pair[::-1] for pair in PAIRS[3:]]]
    found = desk.open(
        workbook(desk / "a.xlsx", Notes=[("Made by", "us")], A=[("en", "de"), *PAIRS[:3]], B=turned)
    )
    assert found.pairs == PAIRS and found.meta == {"sheet": list("AAABBB")}
    assert '"Notes"' in found.findings["skipped"]


def test_a_column_that_starts_far_down_a_sheet_is_read(desk):
    found = desk.open(workbook(desk / "a.xlsx", A=[("en", "de"), *PAIRS * 400, (*PAIRS[0], "Check this")]))
    assert found.meta == {"column_3": [""] * 2400 + ["Check this"]}


def test_an_emoji_that_a_sheet_escapes_in_halves_is_whole(desk):
    found = desk.open(workbook(desk / "a.xlsx", A=[*PAIRS, ("Hi _xD83D__xDE00_", "Hallo _xD83D_")]))
    assert found.pairs[-1] == ("Hi 😀", "Hallo \ufffd")


def test_a_sheet_that_understates_its_size_loses_no_row(desk):
    with (
        zipfile.ZipFile(workbook(desk / "a.xlsx", A=PAIRS)) as old,
        zipfile.ZipFile(desk / "b.xlsx", "w") as new,
    ):
        assert b'ref="A1:I26"' in old.read("xl/worksheets/sheet1.xml")
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'ref="A1:I26"', b'ref="A1"'))
    assert desk.open(desk / "b.xlsx").pairs == PAIRS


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


def test_an_odd_first_object_sets_neither_direction_nor_languages(desk):
    odd = [{"translation": {"de": "A"}}, {"translation": {"en": "b", "de": "B", "remarks": "checked"}}]
    found = desk.read("a.jsonl", json_lines(odd + NESTED))
    assert found.pairs == [("", "A"), ("b", "B"), *PAIRS] and found.faults == {1: "malformed"}


@pytest.mark.parametrize("drop", [[1, 3, 4], [], [1, 2, 3, 4, 5, 6]])
def test_parquet_of_string_views_is_exported_in_its_own_types(desk, drop):
    table = pa.table({"en": pa.array(SOURCES, pa.string_view()), "de": pa.array(TARGETS, pa.string_view())})
    pq.write_table(table, desk / "a.parquet")
    desk.open(desk / "a.parquet").export(desk / "b.parquet", drop=drop)
    written = pq.read_table(desk / "b.parquet")
    assert written.schema == pq.read_schema(desk / "a.parquet")
    assert written.to_pylist() == [row for line, row in enumerate(table.to_pylist(), 1) if line not in drop]


def test_a_parquet_page_that_fails_its_checksum_is_refused(desk):
    pq.write_table(pa.Table.from_pylist(FLAT), desk / "a", compression="none", write_page_checksum=True)
    with pytest.raises(InputError, match=r"b\.parquet is cut short or damaged"):
        desk.read("b.parquet", (desk / "a").read_bytes().replace(b"twice", b"twine"))


@pytest.mark.parametrize(
    ("value", "kind"), [([2**60], pa.list_(pa.timestamp("ms"))), (1, pa.timestamp("ms", "No/Where"))]
)
def test_a_parquet_column_that_has_no_text_form_is_named(desk, value, kind):
    times = pa.array([value] * len(PAIRS), kind)
    pq.write_table(pa.table({"en": SOURCES, "de": TARGETS, "seen": times}), desk / "a.parquet")
    with pytest.raises(InputError, match=r"'seen' of .*a\.parquet"):
        desk.open(desk / "a.parquet")
