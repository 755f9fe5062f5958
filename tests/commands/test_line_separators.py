"""No output shifts, however its lines are split, and no pair goes missing in silence."""

import csv
import io
import json
import random
import re
import zipfile
from itertools import pairwise
from pathlib import Path

import pytest

import corpusscore
from corpusscore.cli.main import main
from tests.support.made_runs import Pair, make_run
from tests.support.shifted import sound_sides

SEPARATORS = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
PAIRS = 60
SHAPES = {
    "two files": ["a.en", "a.de"],
    "tsv": ["a.tsv"],
    "bars": ["a.txt"],
    "jsonl": ["a.jsonl"],
}
OUTPUTS = [["o.en", "o.de"], ["o.tsv"], ["o.jsonl"]]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def line_count(name, encoding="utf-8"):
    """The number of lines, on which Python's open() and splitlines(), Java and wc must agree."""
    text = Path(name).read_bytes().decode(encoding)
    with Path(name).open(encoding=encoding) as file:
        counts = {
            len(list(file)),
            len(text.splitlines()),
            len(re.findall("\r\n|\r|\n", text)),
            text.count("\n"),
        }
    assert len(counts) == 1, name
    return counts.pop()


def planted(seed, count=PAIRS):
    """Rows of a source, a target and a note, with separators anywhere, and the numbers of those rows."""
    dice = random.Random(seed)
    rows = [[*pair, "web"] for pair in zip(*sound_sides(count), strict=True)]
    for row in dice.sample(rows, len(SEPARATORS)):
        column = dice.randrange(3)
        at = dice.randrange(len(row[column]))
        row[column] = row[column][:at] + dice.choice(SEPARATORS) * dice.randint(1, 2) + row[column][at:]
    return rows


def save(shape, rows, end="\n", encoding="utf-8"):
    """Write the rows, and return the paths with the numbers of the pairs whose lines hold a separator."""
    files = {
        "two files": [[row[side] for row in rows] for side in (0, 1)],
        "tsv": [["en\tde\tnote", *map("\t".join, rows)]],
        "bars": [[" ||| ".join(row[:2]) for row in rows]],
        "jsonl": [
            [json.dumps({"en": en, "de": de, "note": note}, ensure_ascii=False) for en, de, note in rows]
        ],
    }[shape]
    for name, lines in zip(SHAPES[shape], files, strict=True):
        Path(name).write_bytes("".join(line + end for line in lines).encode(encoding))
    cells = {"tsv": 3, "jsonl": 0}.get(shape, 2)
    return SHAPES[shape], [at for at, row in enumerate(rows, 1) if {*SEPARATORS} & {*"".join(row[:cells])}]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_no_default_export_shifts(shape, seed):
    rows = planted(seed)
    inputs, shifting = save(shape, rows, ["\n", "\r\n"][seed % 2])
    make_run(Path("made"), [Pair(*row[:2]) for row in rows], inputs=inputs)
    run = corpusscore.load("made/run")
    own = [f"own.{name}" for name in inputs]
    for outputs in [own, *OUTPUTS]:
        summary = run.export(*outputs, rejects="gone.tsv", weights="weights", overwrite=True)
        is_copy = [Path(name).suffix for name in outputs] == [Path(name).suffix for name in inputs]
        gone = shifting if is_copy else []
        assert summary.by_reason == ({"format": len(gone)} if gone else {})
        assert run.export(*outputs, dry_run=True).by_reason == summary.by_reason
        assert {line_count(name) - (is_copy and shape == "tsv") for name in outputs} == {PAIRS - len(gone)}
        assert (line_count("weights"), line_count("gone.tsv") - 1) == (PAIRS - len(gone), len(gone))
        assert [int(row.split("\t")[0]) for row in Path("gone.tsv").read_text().splitlines()[1:]] == gone
    if shape == "jsonl":
        assert [list(json.loads(line).values()) for line in Path(own[0]).read_text().splitlines()] == rows
    else:
        for name, copy in zip(inputs, own, strict=True):
            assert {*Path(copy).read_bytes().split(b"\n")} < {*Path(name).read_bytes().split(b"\n")}
    assert run.export(*own, best=20, overwrite=True).kept == 20
    assert run.export(*own, keep="control_characters", overwrite=True).kept == PAIRS
    assert {line_count(name) for name in own} == {PAIRS + (shape == "tsv")}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("seed", "encoding"), [(3, "utf-8"), (4, "utf-16")])
def test_check_passes_no_input_that_shifts_and_writes_none(shape, seed, encoding, capsys):
    inputs, shifting = save(shape, planted(seed), encoding=encoding)
    outputs = [f"o.{name}" for name in inputs]
    header = shape == "tsv"
    assert main(["check", *inputs, "--to", *outputs]) == bool(shifting)
    said = capsys.readouterr()
    assert ("Passed" in said.out) == (not shifting)
    assert (f"Left out {len(shifting)} pairs with a line separator" in said.err) == bool(shifting)
    assert {line_count(name, encoding) - header for name in outputs} == {PAIRS - len(shifting)}
    assert main(["check", *outputs]) == main(["check", *inputs, "--fail-on", "line_separators:1"]) == 0
    assert main(["check", *inputs, "--fix", "--to", *outputs, "--overwrite"]) == 0
    assert {line_count(name, encoding) - header for name in outputs} == {PAIRS}
    assert line_count("o.a.fixes.tsv") > 1


@pytest.mark.parametrize("shape", ["two files", "tsv", "jsonl"])
def test_a_repair_does_not_shift(shape):
    rows = planted(5, 400)
    for row, later in pairwise(rows[200:]):
        row[1] = later[1]
    inputs, _ = save(shape, rows[:-1])
    outputs = [f"o.{name}" for name in inputs]
    result = corpusscore.repair(*inputs, to=outputs, progress=False)
    assert result.changed and {line_count(name) - (shape == "tsv") for name in outputs} == {result.pairs}
    assert "line separators" in repr(result)


def test_the_parts_of_a_folder_and_of_a_zip_do_not_shift(capsys):
    Path("in").mkdir()
    for shape in ("two files", "tsv"):
        for name in save(shape, planted(6))[0]:
            Path(name).rename(f"in/{name}")
    with zipfile.ZipFile("in/b.zip", "w") as archive:
        for name in save("two files", planted(7))[0]:
            archive.write(name)
    assert main(["check", "in", "--to", "out"]) == 1
    zipfile.ZipFile("out/b.zip").extractall("out/b")
    counts = {name: line_count(f"out/{name}") for name in ("a.en", "a.de", "a.tsv", "b/a.en", "b/a.de")}
    assert (counts["a.en"], counts["b/a.en"]) == (counts["a.de"], counts["b/a.de"])
    assert f"Wrote {counts['a.en'] + counts['b/a.en'] + counts['a.tsv'] - 1} of" in capsys.readouterr().err


def test_csv_holds_a_separator_only_within_quotes():
    Path("a.csv").write_bytes(b'en,de\n"Wait.\rGo.","Warte.\nLos."\nStop.\rNow.,Halt. Jetzt.\nTea,Tee\n')
    assert list(corpusscore.check("a.csv", to="o.csv", progress=False).failures) == ["line_separators"]
    rows = csv.reader(io.StringIO(Path("o.csv").read_bytes().decode(), newline=""))
    assert list(rows)[1:] == [["Wait.\rGo.", "Warte.\nLos."], ["Tea", "Tee"]]


def test_a_byte_is_a_separator_only_in_its_own_encoding():
    Path("a.tsv").write_bytes(b"Wait\x85 go\tWarte\x85 los\nThe door\tDie T\xfcr\n")
    for encoding, written in (("cp1252", 2), ("latin-1", 1)):
        corpusscore.check("a.tsv", encoding=encoding, to="o.tsv", overwrite=True, progress=False)
        assert line_count("o.tsv", encoding) == written
