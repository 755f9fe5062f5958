"""On arbitrary bytes: no traceback, one row for each pair, and kept plus dropped is the input."""

import csv
import io
import json
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusscore.errors import CorpusScoreError
from tests.support.reading import PAIRS, Desk, lines_of, tmx_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)

PIECES = [
    *[
        b"\t",
        b"\r",
        b'"',
        b'""',
        b",",
        b";",
        b"|",
        b" ||| ",
        b" ",
        b"\0",
        b"\\",
        b"{",
        b"}",
        b"[",
        b":",
        b"1",
    ],
    *[
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\xe2\x80\xa8",
        b"\xc2\x85",
        b"\xe9",
        b"\xc3\xa9",
        b"word",
        b"en",
        b"source",
    ],
    *[b'{"en":"a","de":"b"}', b'"\\ud83d"', b"<tu>", b"</tu>", b"<!--", b"&", b"<tmx>", b"sep="],
]
line = st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=8).map(b"".join)
line = line.map(lambda data: data.replace(b"\n", b""))
kept_lines = st.lists(st.tuples(line, st.booleans()), min_size=1, max_size=10)
text = st.text(
    st.sampled_from('ab ,;"\t\n|é\u2028') | st.characters(exclude_categories=["Cs", "Cc"]), max_size=8
)
text = text.filter(lambda value: "\ufeff" not in value)

# Enough good rows to settle the format, whatever follows them.
STARTS = {
    "a.tsv": lines_of([("en", "de"), *PAIRS * 4]),
    "a.txt": lines_of([("en", "de"), *PAIRS * 4], " ||| "),
    "a.jsonl": "".join(json.dumps({"en": en, "de": de}) + "\n" for en, de in PAIRS * 4),
    "a.csv": lines_of([("en", "de"), *[("a b", "c d")] * 24], ","),
}


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("properties"))


def exported(found, outputs, keep):
    found.export(*outputs, drop=[number for number, kept in enumerate(keep, 1) if not kept])
    return [path.read_bytes() for path in outputs]


def assert_same_but_for_separators(written, wanted):
    """Byte for byte, unless there is a line separator, which becomes a space or an escape."""
    if not re.search(rb"\r[^\n]|[\v\f\x1c-\x1e]|\xc2\x85|\xe2\x80[\xa8\xa9]", wanted):
        assert written == wanted
    ignored = re.compile(rb"[ \r\v\f\x1c-\x1e]|\xc2\x85|\xe2\x80[\xa8\xa9]|\\u(00[018].|202[89])")
    assert ignored.sub(b"", written) == ignored.sub(b"", wanted)
    assert written.count(b"\n") == wanted.count(b"\n")


def assert_valid_text(found):
    for values in (*found.pairs, *found.meta.values()):
        "".join(filter(None, values)).encode()


@seeded
@given(rows=st.lists(st.tuples(line, line, st.booleans()), max_size=10))
def test_two_files(desk, rows):
    rows = [(b"first", b"erste", True), *rows]
    sides = [b"".join(row[side] + b"\n" for row in rows) for side in (0, 1)]
    found = desk.read_sides(*sides, encoding="utf-8")
    assert found.pairs == [
        tuple(data.decode(errors="replace").removesuffix("\r").removeprefix("\ufeff") for data in row[:2])
        for row in rows
    ]
    bad = [any(data.decode(errors="replace").encode() != data for data in row[:2]) for row in rows]
    assert sorted(found.faults) == [number for number, is_bad in enumerate(bad, 1) if is_bad]
    for wanted in (True, False):
        files = exported(found, [desk / "o.en", desk / "o.de"], [row[2] == wanted for row in rows])
        for side, data in enumerate(files):
            assert_same_but_for_separators(
                data, b"".join(row[side] + b"\n" for row in rows if row[2] == wanted)
            )


@pytest.mark.parametrize("name", ["a.tsv", "a.txt", "a.jsonl"])
@seeded
@given(rows=kept_lines)
def test_a_row_for_each_line(desk, name, rows):
    start = STARTS[name].encode()
    found = desk.read(name, start + b"".join(data + b"\n" for data, _ in rows), encoding="utf-8")
    assert len(found.pairs) == 24 + len(rows) and found.pairs[:24] == PAIRS * 4
    assert_valid_text(found)
    for wanted in (True, False):
        (file,) = exported(found, [desk / f"o{name}"], [True] * 24 + [kept == wanted for _, kept in rows])
        assert_same_but_for_separators(
            file, start + b"".join(data + b"\n" for data, kept in rows if kept == wanted)
        )


@seeded
@given(rows=kept_lines)
def test_csv_rows_share_out_the_lines(desk, rows):
    start, lines = STARTS["a.csv"].encode(), [data + b"\n" for data, _ in rows]
    found = desk.read("a.csv", start + b"".join(lines), encoding="utf-8")
    count = len(found.pairs) - 24
    alone = [
        exported(found, [desk / "o.csv"], [True] * 24 + [at == one for at in range(count)])[0]
        for one in range(count)
    ]
    assert_same_but_for_separators(b"".join(data.removeprefix(start) for data in alone), b"".join(lines))
    assert start not in alone


@seeded
@given(
    rows=st.lists(st.tuples(text, text), max_size=8),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_agrees_with_the_standard_writer(desk, rows, quoting):
    content = io.StringIO()
    csv.writer(content, quoting=quoting).writerows([("source", "target"), *rows])
    found = desk.read("a.csv", content.getvalue())
    assert (found.pairs, found.faults) == (rows, {})


@pytest.mark.parametrize("name", [*STARTS, "a"])
@seeded
@given(lines=st.lists(line, max_size=8), end=st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_any_bytes_give_a_message_or_come_back_whole(desk, name, lines, end):
    with suppress(CorpusScoreError):
        found = desk.read(name, end.join(lines))
        assert_valid_text(found)
        (file,) = exported(found, [desk / "o.dat"], [True] * len(found.pairs))
        assert_same_but_for_separators(file, end.join(lines))


@seeded
@given(damage=line, at=st.integers(0, 400), lost=st.integers(0, 20))
def test_damaged_tmx_gives_a_message_or_comes_back_whole(desk, damage, at, lost):
    whole = tmx_of(*[{"en": en, "de": de} for en, de in PAIRS[:3]]).encode()
    content = whole[:at] + damage + whole[at + lost :]
    with suppress(CorpusScoreError):
        found = desk.read("a.tmx", content)
        assert_valid_text(found)
        assert exported(found, [desk / "o.tmx"], [True] * len(found.pairs)) == [content]
