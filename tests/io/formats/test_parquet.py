"""Parquet files."""

import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusscore.errors import InputError
from corpusscore.io.corpus import open_corpus, reopen_corpus
from corpusscore.io.options import InputOptions
from tests.support.reading import PAIRS, read_all

SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
FLAT = [{"id": at, "src": source, "tgt": target} for at, (source, target) in enumerate(PAIRS)]
NESTED = [
    {"id": at, "translation": {"en": source, "de": target}} for at, (source, target) in enumerate(PAIRS)
]
IDS = {"id": list("012345")}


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


@pytest.mark.parametrize("name", ["translation", "texts"])
def test_a_map_of_translations(desk, name):
    rows = [[("en", source), ("de", target)] for source, target in PAIRS] + [[("de", "Nur")], None]
    table = pa.table({"id": range(8), name: pa.array(rows, pa.map_(pa.string(), pa.string()))})
    pq.write_table(table, desk / "a.parquet")
    found = desk.open(desk / "a.parquet")
    assert (found.pairs, found.languages) == ([*PAIRS, ("", "Nur"), ("", "")], ("en", "de"))
    assert read_all(reopen_corpus(found.corpus.describe(), desk.spool)).pairs == found.pairs
    found.export(desk / "out.parquet", drop=[1])
    assert pq.read_table(desk / "out.parquet")[name].to_pylist() == rows[1:]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("store_schema", [False, True])
def test_a_dictionary_that_expands_to_gigabytes_is_refused_before_it_does(desk, nested, store_schema):
    side = pa.DictionaryArray.from_arrays(pa.array([0] * 5000), pa.array(["a " * 250_000]))
    sides = {"en": side, "de": side}
    table = pa.table(
        {"translation": pa.StructArray.from_arrays([side, side], list(sides))} if nested else sides
    )
    pq.write_table(table, desk / "a.parquet", compression="zstd", store_schema=store_schema)
    assert (desk / "a.parquet").stat().st_size < 2000
    with pytest.raises(InputError, match=r"a\.parquet unpacks to over 500 times its size"):
        open_corpus([desk / "a.parquet"], InputOptions(), desk.spool)


def test_one_long_string_among_many_short_ones_is_no_bomb(desk):
    sides = {"en": ["a " * 40_000, *["Yes."] * 5000], "de": ["b " * 40_000, *["Ja."] * 5000]}
    pq.write_table(pa.table(sides), desk / "a.parquet")
    assert len(desk.open(desk / "a.parquet").pairs) == 5001
