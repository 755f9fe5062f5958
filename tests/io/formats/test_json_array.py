"""One JSON array of pairs."""

import json

import pytest

from corpusscore.errors import InputError
from corpusscore.io.corpus import reopen_corpus
from tests.support.reading import PAIRS, read_all

SHAPES = {
    "flat": [{"src": source, "tgt": target, "score": 1.5e-9} for source, target in PAIRS],
    "nested": [{"translation": {"en": source, "de": target}} for source, target in PAIRS],
    "arrays": list(map(list, PAIRS)),
}


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize("shape", SHAPES)
def test_an_array_is_read_and_written_back(desk, any_block_size, shape, indent):
    content = json.dumps(SHAPES[shape], indent=indent, ensure_ascii=False) + "\n"
    found = desk.read("a.json", content)
    assert (found.pairs, found.faults) == (PAIRS, {})
    assert read_all(reopen_corpus(found.corpus.describe(), desk.spool)).pairs == PAIRS
    found.export(desk / "out.json")
    assert (desk / "out.json").read_text() == content
    for drop in ([1, 3], [6], range(1, 7)):
        found.export(desk / "out.json", drop=drop)
        kept = [row for line, row in enumerate(SHAPES[shape], 1) if line not in drop]
        assert json.loads((desk / "out.json").read_text()) == kept


def test_an_odd_element_keeps_its_place(desk, any_block_size):
    rows = [json.dumps(row) for row in SHAPES["flat"]]
    content = "[\n" + ",\n".join([rows[0], "12.5e3", '{"src": "\udcff", "tgt": "b"}', *rows[1:]]) + "\n]"
    found = desk.read("a.txt", content.encode("utf-8", "surrogateescape"))
    assert found.pairs == [PAIRS[0], ("12.5e3", ""), ("\ufffd", "b"), *PAIRS[1:]]
    assert found.faults == {2: "malformed", 3: "undecodable"} and found.corpus.locate(3).endswith(":4")


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (',\n{"src": "cut', r"a\.json:3: .*cut short"),
        ("", r"a\.json:2: .*cut short"),
        (",\n]", r"a\.json:\d: .*broken"),
        ("\n]\n[]", r"a\.json:4: .*extra data"),
    ],
)
def test_a_broken_array_is_refused_with_its_line(desk, end, message):
    with pytest.raises(InputError, match=message):
        desk.read("a.json", '[\n{"src": "a", "tgt": "b"}' + end)


def test_an_empty_array_says_so(desk):
    with pytest.raises(InputError, match="array is empty"):
        desk.read("a.json", "[ ]\n")


@pytest.mark.parametrize("before", ["// my pairs\n", "```json\n"])
def test_text_before_the_array_is_named_as_the_cause(desk, before):
    with pytest.raises(InputError, match="comment before the first record"):
        desk.read("a.json", before + '[\n  {\n    "en": "Cat",\n    "de": "Katze"\n  }\n]\n')
