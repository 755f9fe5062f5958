"""A corpus that is opened again from its description is read as before, with nothing guessed."""

import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusscore.io.corpus import reopen_corpus
from corpusscore.io.lines import TextForm
from tests.support.reading import PAIRS, lines_of, read_all, tmx_of

SOURCES, TARGETS = (lines_of(zip(side, strict=True)) for side in zip(*PAIRS, strict=True))
CSV = 'Exported\r\nid;de;en\r\n1;"Zwei\r\nZeilen";Two lines\r\n2;Tür;Door\r\n'
JSON_LINES = "".join(json.dumps({"de": de, "en": en, "\ud83d": 1}) + "\n" for en, de in PAIRS)
TMX = tmx_of(*[{"en": en, "de": de} for en, de in PAIRS])
XLIFF = (
    '<xliff><file source-language="en" target-language="de"><body><trans-unit id="1">'
    "<source>Door</source><target>Tür</target></trans-unit></body></file></xliff>"
)
DETECTORS = [
    "lines.find_form",
    "table.find_header",
    "columns._Choice",
    "formats.delimited.find_dialect",
    "formats.tmx.choose_languages",
    "formats.xliff.choose_languages",
    "formats.folders.find_parts",
]


def zipped(desk, members):
    with zipfile.ZipFile(desk / "a.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return desk.open(desk / "a.zip")


def workbook(desk, *headers):
    book = openpyxl.Workbook()
    for header in headers:
        sheet = book.create_sheet()
        for row in [("Title",), header, *PAIRS]:
            sheet.append(row)
    book.save(desk / "a.xlsx")
    return desk.open(desk / "a.xlsx")


def parquet(desk):
    pq.write_table(pa.table({"n": [1], "de": ["Tür"], "en": ["Door"]}), desk / "a.parquet")
    return desk.open(desk / "a.parquet", source_lang="en")


def folder(desk):
    desk.save("in/1.tsv", lines_of([("en", "de"), *PAIRS]).encode("utf-16"))
    desk.save("in/2.tsv", lines_of(PAIRS, end="\r"))
    desk.save("in/3.jsonl", JSON_LINES)
    desk.save("in/4.tmx", TMX)
    desk.save("in/5.tsv", "")
    return desk.open(desk / "in")


INPUTS = {
    "two files": lambda desk: desk.read_sides(
        SOURCES.encode("utf-16"), TARGETS.encode("cp1252"), encoding="cp1252"
    ),
    "csv": lambda desk: desk.read("a.csv", CSV.encode("utf-8-sig")),
    "stated separator": lambda desk: desk.read("a.csv", "sep=;\nDoor;Tür\n"),
    "jsonl": lambda desk: desk.read("a.jsonl", JSON_LINES),
    "tmx": lambda desk: desk.read("a.tmx", TMX.encode("utf-16-be")),
    "xliff": lambda desk: desk.read("a.xlf", XLIFF),
    "parquet": parquet,
    "lists": lambda desk: desk.open(["Door"], ["Tür"]),
    "sheet": lambda desk: workbook(desk, ("en", "de")),
    "sheets": lambda desk: workbook(desk, ("en", "de"), ("de", "en")),
    "opus": lambda desk: zipped(desk, {"B.en-de.de": TARGETS, "B.en-de.en": SOURCES}),
    "zipped table": lambda desk: zipped(desk, {"a.csv": CSV}),
    "zipped tables": lambda desk: zipped(desk, {"a.csv": CSV, "b.jsonl": JSON_LINES}),
    "folder": folder,
}


def fail(*arguments, **options):
    raise AssertionError("guessed again")


@pytest.mark.parametrize("stored", [True, False], ids=["as stored", "found anew"])
@pytest.mark.parametrize("kind", INPUTS)
def test_a_described_corpus_is_read_as_before(desk, monkeypatch, kind, stored):
    first = INPUTS[kind](desk)
    description = json.loads(json.dumps(first.corpus.describe()))
    if stored:
        for detector in DETECTORS:
            monkeypatch.setattr(f"corpusscore.io.{detector}", fail)
    else:
        description["resolved"] = None
    again = read_all(reopen_corpus(description, desk.spool))
    assert (again.pairs, again.meta, again.faults) == (first.pairs, first.meta, first.faults)
    assert not stored or again.corpus.describe() == first.corpus.describe()
    assert again.corpus.locate(len(again.pairs)) == first.corpus.locate(len(first.pairs))


def test_an_export_keeps_its_bytes_when_detection_would_now_answer_otherwise(desk, monkeypatch):
    description = desk.read("a.csv", CSV.encode("utf-16")).corpus.describe()
    assert (
        description["resolved"].items()
        >= {
            "encoding": "utf-16-le",
            "byte_order_mark": True,
            "dialect": {"separator": ";", "quoted": True, "padded": False},
            "header_row": 2,
            "columns": ["id", "de", "en"],
        }.items()
    )
    monkeypatch.setattr("corpusscore.io.lines.find_form", lambda *_: TextForm("cp1252"))
    monkeypatch.setattr("corpusscore.io.table.find_header", lambda *_: (None, False))
    read_all(reopen_corpus(description, desk.spool)).export(desk / "out.csv", drop=[1])
    assert (desk / "out.csv").read_bytes() == "Exported\r\nid;de;en\r\n2;Tür;Door\r\n".encode("utf-16")
