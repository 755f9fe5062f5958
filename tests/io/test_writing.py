import csv
import json
import os
import threading
from xml.etree import ElementTree

import pandas as pd
import pytest

from corpusscore.errors import InputError, UsageError
from corpusscore.io.chunk import Chunk
from corpusscore.io.writing import Output
from tests.support.reading import PAIRS, lines_of, tmx_of

AWKWARD = [('"Run', "<b> & ]]>"), ("a\tb", " c\nd\r"), ("=1+1", "e\u2028f\x85"), ("", "null"), ("007", "😀")]


@pytest.fixture
def awkward(desk):
    frame = pd.DataFrame(AWKWARD, columns=["en", "de"]).assign(id=list("abcde"), source="web")
    return desk.open(frame)


def independent_pairs(path):
    if path.suffix == ".jsonl":
        return [(row["source"], row["target"]) for row in map(json.loads, path.read_text().splitlines())]
    if path.suffix == ".csv":
        with path.open(newline="") as file:
            return [(row["source"], row["target"]) for row in csv.DictReader(file)]
    return [tuple(seg.text or "" for seg in unit.iter("seg")) for unit in ElementTree.parse(path).iter("tu")]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".tmx"])
def test_these_formats_hold_any_text_and_the_other_columns(desk, awkward, suffix):
    written = awkward.export(desk / f"out{suffix}", drop=[5])
    assert len(written.notes) == (suffix == ".csv")  # on =1+1
    assert independent_pairs(desk / f"out{suffix}") == AWKWARD[:4]
    assert desk.open(desk / f"out{suffix}").meta["id"] == list("abcd")


def test_a_tsv_export_gains_no_column_and_says_so(desk):
    written = desk.read_sides("a\tb\tc\nd\re\n", "A\nB\tC\n").export(desk / "out.tsv")
    assert (desk / "out.tsv").read_bytes() == b"a b c\tA\nd e\tB C\n"
    assert "1 line break" in written.notes[0] and "3 tabs" in written.notes[1]


def test_two_files_keep_tabs_and_name_the_columns_left_out(desk, awkward):
    written = awkward.export(desk / "out.en", desk / "out.de")
    assert (desk / "out.en").read_text() == "".join(source + "\n" for source, _ in AWKWARD)
    assert (desk / "out.de").read_bytes().count(b"\n") == 5 and "(id, source)" in written.notes[-1]


def test_tmx_has_a_rule_for_control_characters_and_unknown_languages(desk):
    written = desk.read_sides("a\0b\x1b\n", "A\n").export(desk / "out.tmx")
    assert desk.open(desk / "out.tmx").pairs == [("a b ", "A")]
    assert "2 control characters" in written.notes[0] and "--source-lang" in written.notes[1]


def test_a_kept_undecodable_pair_is_noted_when_converted(desk):
    written = desk.read_sides(b"caf\xe9\nb\n", "A\nB\n").export(desk / "out.jsonl")
    assert "1 undecodable pair" in written.notes[0]


INPUTS = {
    "a.tsv": lines_of([("id", "en", "de"), *[(at, *pair) for at, pair in enumerate(PAIRS)]]),
    "a.txt": lines_of(PAIRS, " ||| "),
    "a.jsonl": "".join(json.dumps({"en": en, "de": de}) + "\n" for en, de in PAIRS),
    "a.tmx": tmx_of(*[{"en": en, "de": de} for en, de in PAIRS]),
}
OUTPUTS = ["o.tsv", "o.csv.gz", "o.jsonl.zst", "o.parquet", "o.tmx.xz", "o.en o.de.bz2"]


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("outputs", OUTPUTS)
def test_from_any_input_to_any_format(desk, name, outputs):
    paths = [desk / "new" / output for output in outputs.split()]
    found = desk.read(name, INPUTS[name])
    found.export(*paths, drop=[1, 4])
    assert desk.open(*paths).pairs == [*PAIRS[1:3], *PAIRS[4:]]
    found.export(*paths, drop=range(1, 7))
    assert desk.open(*paths).pairs == []


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_the_input_is_never_overwritten(desk, link):
    found = desk.read_sides("a\n", "A\n")
    output = desk / "a.tgt"
    if link:
        link(output, output := desk / "link")
    with pytest.raises(UsageError, match="never overwritten"):
        found.export(desk / "out.en", output, drop=[1])
    assert (desk / "a.tgt").read_text() == "A\n" and not (desk / "out.en").exists()


@pytest.mark.parametrize(
    "outputs",
    ["o.en", "o.en o.en", "o.parquet p.parquet", "o.zip", "o.xlf", "o.parquet.gz", "a b c", "a.src/x.tsv"],
)
def test_paths_that_name_no_format_are_refused(desk, outputs):
    with pytest.raises(UsageError):
        desk.read_sides("a\n", "A\n").export(*[desk / name for name in outputs.split()])


def test_a_failed_export_leaves_what_was_there(desk):
    def failing():
        yield Chunk(1, ["b"], ["B"])
        raise InputError("cut short")

    corpus = desk.read_sides("a\n", "A\n").corpus
    old = desk.save("out/o.en", "old\n")
    with pytest.raises(InputError):
        Output(corpus, [old, desk / "out/o.de.gz"]).convert(failing())
    assert list(old.parent.iterdir()) == [old] and old.read_text() == "old\n"


def test_a_pipe_is_written_to_and_not_replaced(desk, capsysbinary):
    found = desk.read_sides("a\n", "A\n")
    found.export("-")
    assert capsysbinary.readouterr().out == b"a\tA\n"
    os.mkfifo(pipe := desk / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    found.export(pipe)
    reader.join()
    assert received == [b"a\tA\n"] and pipe.is_fifo()


def test_an_unknown_suffix_means_the_inputs_own_format_unless_it_names_one_side(desk):
    found = desk.read("a.txt", INPUTS["a.txt"])
    found.export(desk / "o.dat")
    assert (desk / "o.dat").read_text() == INPUTS["a.txt"]
    for corpus, output in ((found, "o.en"), (desk.open(["a"], ["A"]), "o.txt")):
        with pytest.raises(UsageError, match="which format"):
            corpus.export(desk / output)


@pytest.mark.parametrize("outputs", [["out.en", "out.de"], ["out.tsv"]])
def test_a_line_break_becomes_a_space_only_between_two_words(desk, outputs):
    rows = [{"en": "Stop.\n", "de": "\r\nHalt.\r\n"}, {"en": "one \ntwo\n\nthree", "de": "eins\n zwei"}]
    found = desk.read("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    notes = found.export(*(desk / name for name in outputs)).notes
    assert desk.open(*(desk / name for name in outputs)).pairs == [
        ("Stop.", "Halt."),
        ("one two three", "eins zwei"),
    ]
    assert "Left out 5 line breaks" in notes[0] and "Replaced 2 line breaks" in notes[1]
