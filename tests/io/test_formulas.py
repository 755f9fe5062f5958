"""Cells that a spreadsheet would run."""

import csv
import io

import pytest

ROWS = [
    ["en", "de", "score"],
    ["=1+1", "+SUM(A1)", "-0.5"],
    ["a,=b;=c", 'x\n=y "z"', "-1e-3"],
    ["@all, hello", "- Ja.", "+3"],
]
ESCAPED = [ROWS[0], ["'=1+1", "'+SUM(A1)", "-0.5"], ROWS[2], ["'@all, hello", "'- Ja.", "+3"]]


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def export(found, path, escape):
    return found.export(path, escape_formulas=escape).notes


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), (",", "utf-16")])
def test_a_copied_table_says_so_or_is_guarded(desk, any_block_size, monkeypatch, separator, encoding):
    monkeypatch.setattr("corpusscore.io.sinks._BUFFER_BYTES", 4)
    content = table(ROWS, separator).encode(encoding)
    found = desk.read("a.csv", content)
    (note,) = export(found, desk / "out.csv", escape=False)
    assert "4 cells" in note and "--escape-formulas" in note and (desk / "out.csv").read_bytes() == content
    (note,) = export(found, desk / "out.csv", escape=True)
    assert "apostrophe before 4 cells" in note
    assert (desk / "out.csv").read_bytes() == table(ESCAPED, separator).encode(encoding)


def test_a_converted_table_and_the_parts_of_a_folder(desk):
    found = desk.open([row[0] for row in ROWS[1:]], [row[1] for row in ROWS[1:]])
    assert "4 cells" in export(found, desk / "out.csv", escape=False)[0]
    export(found, desk / "out.csv", escape=True)
    assert desk.open(desk / "out.csv").pairs == [tuple(row[:2]) for row in ESCAPED[1:]]
    export(desk.open(desk.save("in/a.csv", table(ROWS)).parent), desk / "out", escape=True)
    assert (desk / "out/a.csv").read_bytes() == table(ESCAPED).encode()


def test_tsv_is_guarded_only_on_request(desk):
    found = desk.read("a.tsv", '"Go\t=1+1\nb\tc"\n-d\te\n')
    assert export(found, desk / "out.tsv", escape=False) == ()
    export(found, desk / "out.tsv", escape=True)
    assert (desk / "out.tsv").read_text() == "\"Go\t'=1+1\nb\tc\"\n'-d\te\n"


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("space", ["\t", " \t ", "\xa0", "\u3000"])
def test_white_space_hides_no_formula(desk, separator, space):
    rows = [["en", "de"], [f"{space}=1+1", "x"], ["y", f"{space}@SUM(A1)"], ["z", f"{space}-3"]]
    export(desk.read("a.csv", table(rows, separator)), desk / "out.csv", escape=True)
    rows[1][0], rows[2][1] = f"'{rows[1][0]}", f"'{rows[2][1]}"
    assert (desk / "out.csv").read_bytes() == table(rows, separator).encode()
