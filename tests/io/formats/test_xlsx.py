"""Excel workbooks."""

import datetime
import zipfile

import openpyxl
import pytest

from corpusscore.errors import InputError, UsageError
from tests.support.reading import PAIRS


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


def test_a_sheet_of_one_column_holds_no_pairs(desk):
    notes = [["Made in May."], ["Checked in June."]]
    found = desk.open(workbook(desk / "a.xlsx", Notes=notes, A=PAIRS))
    assert found.pairs == PAIRS and '"Notes"' in found.findings["skipped"]
    with pytest.raises(InputError, match='sheet "Notes", does not hold two sides'):
        desk.open(workbook(desk / "b.xlsx", Notes=notes))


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


def test_strict_open_xml(desk):
    usual = workbook(desk / "usual.xlsx", Pairs=[("en", "de"), *PAIRS])
    with zipfile.ZipFile(usual) as archive, zipfile.ZipFile(desk / "strict.xlsx", "w") as strict:
        for name in archive.namelist():
            part = archive.read(name).replace(b"<workbook ", b'<workbook conformance="strict" ')
            for kind, end in ((b"spreadsheetml", b"main"), (b"officeDocument", b"relationships")):
                old = b"schemas.openxmlformats.org/%b/2006/%b" % (kind, end)
                part = part.replace(old, b"purl.oclc.org/ooxml/%b/%b" % (kind, end))
            strict.writestr(name, part)
    assert desk.open(desk / "strict.xlsx").pairs == PAIRS
