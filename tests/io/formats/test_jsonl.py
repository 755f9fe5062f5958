"""JSON Lines."""

import json

import pyarrow.parquet as pq
import pytest

from corpusscore.errors import InputError
from tests.support.reading import PAIRS

FLAT = [{"id": at, "src": source, "tgt": target} for at, (source, target) in enumerate(PAIRS)]
NESTED = [
    {"id": at, "translation": {"en": source, "de": target}} for at, (source, target) in enumerate(PAIRS)
]
IDS = {"id": list("012345")}


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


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
    "content", [json.dumps({"data": FLAT}, indent=1), json.dumps(FLAT[0], indent=1) * 2], ids=range(2)
)
def test_a_json_document_is_not_misread(desk, name, content):
    with pytest.raises(InputError, match="not JSON Lines"):
        desk.read(name, content)


def test_an_odd_first_object_sets_neither_direction_nor_languages(desk):
    odd = [{"translation": {"de": "A"}}, {"translation": {"en": "b", "de": "B", "remarks": "checked"}}]
    found = desk.read("a.jsonl", json_lines(odd + NESTED))
    assert found.pairs == [("", "A"), ("b", "B"), *PAIRS] and found.faults == {1: "malformed"}
