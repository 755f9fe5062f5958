"""What `repair` writes, and what it refuses to write."""

import gzip
import json

import pandas as pd
import pytest

import corpusscore
from corpusscore.cli.main import main
from tests.support.shifted import read_lines, rotated, sound_sides, write_sides

PAIRS = 400


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def split_in_two(lines, line):
    words = lines[line].split(" ")
    return [*lines[:line], " ".join(words[:3]), " ".join(words[3:]), *lines[line + 1 :]]


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize(
    ("encoding", "end", "last_end", "suffix"),
    [("utf-8", "\n", "", ""), ("utf-8-sig", "\r\n", "\r\n", ".gz"), ("utf-16", "\r\n", "", "")],
)
def test_lines_keep_their_bytes(tmp_path, encoding, end, last_end, suffix, damaged):
    def content(lines):
        return (end.join(lines) + last_end).encode(encoding, "surrogateescape")

    pack, unpack = (gzip.compress, gzip.decompress) if suffix else (bytes, bytes)
    sources, targets = sound_sides(PAIRS)
    sources[20] += " \t "
    targets[30] += "\u2603" if encoding == "utf-16" else "\udce9"
    (tmp_path / f"a.en{suffix}").write_bytes(pack(content(["", *sources] if damaged else sources)))
    (tmp_path / f"a.de{suffix}").write_bytes(
        pack(content(split_in_two(targets, 300) if damaged else targets))
    )
    assert (
        main(["repair", f"a.en{suffix}", f"a.de{suffix}", "--to", f"new/b.en{suffix}", f"new/b.de{suffix}"])
        == 0
    )
    assert unpack((tmp_path / "new" / f"b.en{suffix}").read_bytes()) == content(sources)
    assert unpack((tmp_path / "new" / f"b.de{suffix}").read_bytes()) == content(targets)
    assert {path.name for path in (tmp_path / "new").iterdir()} == {
        "b.log.tsv",
        *(f"b.{part}{suffix}" for part in ("en", "de", "unpaired.en", "unpaired.de")),
    }


def test_a_tsv_keeps_its_header_columns_and_bytes(tmp_path):
    def content(rows):
        text = "".join(f"{number}\t{target}\t{source}\r\n" for number, source, target in rows)
        return f"id\tde\ten\r\n{text}".encode(errors="surrogateescape")

    sources, targets = sound_sides(PAIRS)
    targets[150] += "\udce9"
    (tmp_path / "a.tsv").write_bytes(
        content(zip(range(PAIRS), sources, rotated(targets, 101, 200, 1), strict=True))
    )
    options = ["--source-column", "en", "--target-column", "de"]
    assert main(["repair", "a.tsv", "--to", "b.tsv", *options]) == 0
    rows = list(zip(range(PAIRS), sources, targets, strict=True))
    assert (tmp_path / "b.tsv").read_bytes() == content(rows[:199] + rows[200:])
    assert (tmp_path / "b.unpaired.tsv").read_bytes() == content(
        [(100, "", targets[199]), (199, sources[199], "")]
    )


def test_a_target_that_holds_a_tab_moves_whole(tmp_path):
    sources, targets = sound_sides(PAIRS)
    targets[150] = targets[150].replace(" ", "\t", 1)
    rows = zip(sources, rotated(targets, 101, 200, 1), strict=True)
    (tmp_path / "a.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in rows), "utf-8")
    assert main(["repair", "a.tsv", "--to", "b.tsv"]) == 0
    assert read_lines(tmp_path / "b.tsv") == [f"{sources[n]}\t{targets[n]}" for n in range(PAIRS) if n != 199]


def test_a_sound_table_is_copied(tmp_path):
    pd.DataFrame(dict(zip(("en", "de"), sound_sides(PAIRS), strict=True))).to_csv("a.csv", index=False)
    assert not corpusscore.repair("a.csv", to="b.csv", progress=False).changed
    assert (tmp_path / "b.csv").read_bytes() == (tmp_path / "a.csv").read_bytes()


def test_other_columns_stay_with_the_source():
    sources, targets = sound_sides(PAIRS)
    frame = pd.DataFrame({"id": map(str, range(PAIRS)), "en": sources, "de": rotated(targets, 101, 200, -1)})
    corpusscore.repair(frame, to="b.parquet", source_column="en", target_column="de", progress=False)
    rows = [(sources[n], targets[n], str(n)) for n in range(PAIRS) if n != 100]
    assert list(pd.read_parquet("b.parquet").itertuples(index=False, name=None)) == rows
    assert pd.read_parquet("b.unpaired.parquet").to_numpy().tolist() == [
        [sources[100], "", "100"],
        ["", targets[100], "199"],
    ]


@pytest.mark.parametrize("as_files", [False, True])
def test_unequal_sides_to_one_file(tmp_path, as_files):
    sources, targets = sound_sides(PAIRS)
    sides = sources, split_in_two(targets, 300)
    result = corpusscore.repair(
        *(write_sides(tmp_path, *sides) if as_files else sides), to="b.jsonl", progress=False
    )
    rows = [json.loads(row) for row in read_lines(tmp_path / "b.jsonl")]
    assert [(row["source"], row["target"]) for row in rows] == list(zip(sources, targets, strict=True))
    assert (result.pairs, result.joined, result.unpaired_sources, result.unpaired_targets) == (PAIRS, 1, 0, 0)


def test_bytes_that_a_conversion_would_lose_are_refused(tmp_path, capsys):
    sources, targets = sound_sides(PAIRS)
    _, target = write_sides(tmp_path, sources, targets)
    target.write_bytes(target.read_bytes().replace(b"\n", b"\xff\n\n", 1))
    assert main(["repair", "corpus.en", "corpus.de", "--to", "b.tsv"]) == 2
    assert "corpus.de:1 has undecodable bytes" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus.de", "corpus.en"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--to corpus.en b.de --overwrite", "is the input"),
        ("--to b.en b.en", "named twice"),
        ("--to b.en b.unpaired.en", "named twice"),
        ("--to old.en old.de", "old.log.tsv exists"),
        ("--to -", "must be a file"),
        ("--to b.en", "does not say which format"),
        ("--to b.en b.de --workers 0", "1 or more"),
    ],
)
def test_bad_usage_writes_nothing(tmp_path, capsys, arguments, complaint):
    write_sides(tmp_path, *sound_sides(5))
    (tmp_path / "old.log.tsv").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["repair", "corpus.en", "corpus.de", *arguments.split()]) == 2
    assert complaint in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_side_file_never_replaces_the_input(tmp_path):
    paths = write_sides(tmp_path, *sound_sides(5))
    source = paths[0].rename("b.unpaired.en")
    with pytest.raises(corpusscore.CorpusScoreError, match="is the input"):
        corpusscore.repair(source, paths[1], to=["b.en", "b.de"], overwrite=True, progress=False)


def test_a_descriptor_that_leads_to_a_file_is_no_output(tmp_path, capsys):
    (tmp_path / "a.tsv").write_text("Red wine\tRotwein\n")
    with (tmp_path / "b.tsv").open("wb") as redirected:
        assert main(["repair", "a.tsv", "--to", f"/dev/fd/{redirected.fileno()}"]) == 2
    assert "must be a file" in capsys.readouterr().err
