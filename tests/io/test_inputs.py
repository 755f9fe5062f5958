"""Folders, zips, pipes, and finding an input again."""

import gzip
import io
import json
import os
import shutil
import threading
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusscore.errors import InputError, UsageError
from corpusscore.io.corpus import reopen_corpus, stream_pairs
from corpusscore.io.options import InputOptions
from tests.support.reading import PAIRS, lines_of, read_all, tmx_of

HEADER = ("en", "de")
SOURCES, TARGETS = (lines_of(zip(side, strict=True)) for side in zip(*PAIRS, strict=True))


def zipped(desk, name="a.zip", **members):
    with zipfile.ZipFile(desk / name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return desk / name


def reopened(desk, found, *moved, spool=None):
    description = json.loads(json.dumps(found.corpus.describe()))
    return read_all(reopen_corpus(description, spool or desk.spool, moved))


def test_a_folder_is_its_parts_in_natural_order(desk):
    desk.save("in/part-2.tsv", lines_of([HEADER, *PAIRS[:2]]).rstrip())
    desk.save("in/part-10.tsv.gz", gzip.compress(lines_of([HEADER, *PAIRS[2:4]]).encode()))
    desk.save("in/sub/part-1.tsv", lines_of(PAIRS[4:]))
    for name in ("README.md", "_SUCCESS", ".part-2.tsv.crc", "part-3.tsv.tmp"):
        desk.save(f"in/{name}", "no\tpairs\n")
    desk.save("in/part-4.tsv", "")
    found = desk.open(desk / "in")
    assert found.pairs == PAIRS and found.languages == HEADER
    assert found.meta["file"][::2] == ["part-2.tsv", "part-10.tsv.gz", "sub/part-1.tsv"]
    assert found.corpus.locate(4).endswith("part-10.tsv.gz:3") and "README.md" in found.findings["skipped"]

    found.export(desk / "one.tsv", drop=[3])
    assert (desk / "one.tsv").read_text() == lines_of([HEADER, *PAIRS[:2], *PAIRS[3:]])
    found.export(desk / "out", drop=[3])
    assert gzip.decompress((desk / "out/part-10.tsv.gz").read_bytes()).decode() == lines_of(
        [HEADER, PAIRS[3]]
    )
    assert desk.open(desk / "out").pairs == PAIRS[:2] + PAIRS[3:]
    with pytest.raises(UsageError, match="not empty"):
        found.export(desk / "out")


@pytest.mark.parametrize("content", ['{"format_version": 1, "seed": 7}', "[]", "not JSON"])
def test_another_tools_run_json_hides_no_data(desk, content):
    desk.save("in/a.tsv", lines_of(PAIRS[:3]))
    desk.save("in/crawl/b.tsv", lines_of(PAIRS[3:]))
    desk.save("in/crawl/run.json", content)
    found = desk.open(desk / "in")
    assert found.pairs == PAIRS and "crawl/run.json" in found.findings["skipped"]


def test_a_part_may_be_named_scores_parquet(desk):
    desk.save("in/a.tsv", lines_of(PAIRS[:3]))
    table = pa.Table.from_pylist([{"en": en, "de": de} for en, de in PAIRS[3:]])
    pq.write_table(table, desk.save("in/mined/scores.parquet", ""))
    assert desk.open(desk / "in").pairs == PAIRS


def test_run_folders_are_left_out_and_named(desk):
    desk.save("in/a.tsv", lines_of(PAIRS))
    desk.spool = desk.save("in/new/.lock", "").parent / "input"
    assert not desk.open(desk / "in").findings

    shutil.copytree(Path(__file__).parents[1] / "formats/1/run", desk / "in/finished")
    desk.save("in/stopped/unfinished/plan.json", "[]")
    desk.save("in/new/mine.tsv", lines_of(PAIRS))
    found = desk.open(desk / "in")
    assert found.pairs == PAIRS and "finished/, new/, stopped/" in found.findings["skipped"]


def test_parts_of_any_format_and_column_order_are_read_one_way(desk):
    desk.save("in/a.tsv", lines_of([(*HEADER, "score"), *[(*pair, 1) for pair in PAIRS[:2]]]))
    desk.save("in/b.jsonl", "".join(json.dumps({"de": de, "en": en}) + "\n" for en, de in PAIRS[2:4]))
    desk.save("in/c.tmx", tmx_of(*[{"en": en, "de": de} for en, de in PAIRS[4:]], header='srclang="de"'))
    found = desk.open(desk / "in")
    assert found.pairs == PAIRS and found.meta["score"] == ["1", "1", None, None, None, None]
    found.export(desk / "out.tsv")
    assert (desk / "out.tsv").read_text() == lines_of(PAIRS)


def test_parquet_parts_become_one_file(desk):
    table = pa.table({"n": range(6), "en": SOURCES.splitlines(), "de": TARGETS.splitlines()})
    for start in (0, 3):
        pq.write_table(table.slice(start, 3), desk.save(f"in/part-{start}.parquet", ""))
    desk.open(desk / "in").export(desk / "out.parquet", drop=[1, 6])
    assert pq.read_table(desk / "out.parquet").equals(table.slice(1, 4))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": "Some words.\n"}, r"notes\.txt does not hold two sides"),
        ({"README": "Soon.\n"}, "no pairs"),
    ],
)
def test_a_folder_without_corpora_is_refused(desk, files, message):
    for name, content in files.items():
        desk.save(f"in/{name}", content)
    with pytest.raises((InputError, UsageError), match=message):
        desk.open(desk / "in")


def test_a_zipped_part_takes_no_other_parts_place_in_an_export(desk):
    desk.save("in/a.tsv", lines_of(PAIRS[:2]))
    desk.save("in/b/c.tsv", lines_of(PAIRS[2:3]))
    zipped(desk, "in/a.tsv.zip", part=lines_of(PAIRS[3:5]))
    zipped(desk, "in/b.ZIP", part=lines_of(PAIRS[5:]))
    desk.open(desk / "in").export(desk / "out")
    assert (desk / "out/unzipped-a.tsv").read_text() == lines_of(PAIRS[3:5])
    assert desk.open(desk / "out").pairs == PAIRS


def test_a_subfolder_with_a_link_beside_it_is_read_once(desk):
    desk.save("in/v2/a.tsv", lines_of(PAIRS))
    (desk / "in/latest").symlink_to("v2")
    assert desk.open(desk / "in").meta["file"] == ["v2/a.tsv"] * len(PAIRS)


def test_a_table_beside_the_two_sides_in_a_zip_is_read_too(desk):
    members = {"a.en": SOURCES, "a.de": TARGETS, "a.ids": "1", "README": "Hello", "more.tsv": lines_of(PAIRS)}
    assert desk.open(zipped(desk, **members)).pairs == PAIRS * 2


def test_a_zip_as_opus_ships_it(desk):
    members = {"B.en-gez.gez": TARGETS, "B.en-gez.en": SOURCES, "B.en-gez.ids": "1\n2\n3\n4\n5\n6\n"}
    path = zipped(
        desk, **members, **{"B.en-gez.xml": "<a/>", "LICENSE": "Free", "__MACOSX/._B.en-gez.en": "\0"}
    )
    found = desk.open(path)
    assert (found.pairs, found.languages) == (PAIRS, ("en", "gez"))
    assert desk.open(path, source_lang="gez").pairs == [pair[::-1] for pair in PAIRS]
    with pytest.raises(InputError, match="--target-lang"):
        desk.open(path, target_lang="fr")

    written = found.export(desk / "out.zip", drop=[1])
    with zipfile.ZipFile(desk / "out.zip") as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == {
            **{name: content.partition("\n")[2] for name, content in members.items()},
            "LICENSE": "Free",
        }
    assert "B.en-gez.xml" in written.notes[0]
    found.export(desk / "out.en", desk / "out.de")
    assert (desk / "out.de").read_text() == TARGETS


def test_a_zip_of_tables(desk):
    assert desk.open(zipped(desk, **{"d/a.tsv": lines_of(PAIRS), "README": "Hello"})).pairs == PAIRS
    assert (
        desk.open(zipped(desk, **{"1.tsv": lines_of(PAIRS[:2]), "2.tsv": lines_of(PAIRS[2:])})).pairs == PAIRS
    )


def test_a_damaged_member_is_named(desk):
    with zipfile.ZipFile(desk / "a.zip", "w") as archive:
        archive.writestr("a.tsv", lines_of(PAIRS))
    with pytest.raises(InputError, match="damaged"):
        desk.read("a.zip", (desk / "a.zip").read_bytes().replace(b"Anna", b"Anne"))


def test_standard_input_is_kept_in_the_spool_which_may_move(desk, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(lines_of(PAIRS).encode()))))
    found = desk.open("-")
    assert found.pairs == PAIRS and found.corpus.locate(2) == "standard input:2"
    found.corpus.describe()
    assert reopened(desk, found, spool=desk.spool.rename(desk / "elsewhere")).pairs == PAIRS


def test_two_pipes_fed_by_one_writer(desk):
    pipes = [desk / "a.en", desk / "a.de"]
    for pipe in pipes:
        os.mkfifo(pipe)

    def feed():
        with pipes[0].open("w") as source, pipes[1].open("w") as target:
            for _ in range(2000):
                source.write(SOURCES)
                target.write(TARGETS)

    threading.Thread(target=feed, daemon=True).start()
    found = desk.open(*pipes)
    assert found.pairs == PAIRS * 2000 and reopened(desk, found).languages == HEADER


def test_the_same_lists_have_the_same_description(desk):
    assert desk.open(["a"], ["b"]).corpus.describe() == desk.open(["a"], ["b"]).corpus.describe()
    assert desk.open(["a"], ["b"]).corpus.describe() != desk.open(["a"], ["c"]).corpus.describe()


def test_a_moved_file_is_read_as_under_its_old_name(desk):
    found = desk.read("a.en-de.csv", "a,A\nb,B\n")
    found.corpus.describe()
    (desk / "a.en-de.csv").rename(desk / "renamed")
    with pytest.raises(InputError, match=r"no longer there.*--input"):
        reopened(desk, found)
    again = reopened(desk, found, desk / "renamed")
    assert (again.pairs, again.languages) == (found.pairs, HEADER)
    with pytest.raises(UsageError, match="one file"):
        reopened(desk, found, desk / "renamed", desk / "renamed")


def test_a_moved_folder(desk):
    desk.save("in/a.tsv", lines_of(PAIRS))
    found = desk.open(desk / "in")
    found.corpus.describe()
    shutil.move(desk / "in", desk / "there")
    assert reopened(desk, found, desk / "there").pairs == PAIRS


@pytest.mark.parametrize("change", [lambda text: text.replace("Anna", "Anne"), lambda text: text + "more\n"])
def test_a_changed_input_is_refused(desk, change):
    found = desk.read_sides(SOURCES, TARGETS)
    found.corpus.describe()
    os.utime(desk.save("a.tgt", change(TARGETS)), ns=(1, 1))
    with pytest.raises(InputError, match=r"a\.tgt has changed"):
        reopened(desk, found)
    with pytest.raises(InputError, match=r"a\.tgt changed while"):
        found.export(desk / "out.tsv")


def test_an_input_that_was_only_touched_is_the_same(desk):
    found = desk.read_sides(SOURCES, TARGETS)
    found.corpus.describe()
    os.utime(desk / "a.tgt", ns=(1, 1))
    assert reopened(desk, found).pairs == PAIRS


def test_a_missing_file_is_named(desk):
    with pytest.raises(InputError, match=r"nope\.tsv does not exist"):
        desk.open(desk / "nope.tsv")


def test_a_stream_gives_each_pair_with_its_own_bytes():
    lines = [b"a\tA\r\n", b"lonely\n", b"caf\xe9\tB\n", *[b"c\tC\n"] * 5000, b"d\tD"]
    preamble = io.BytesIO()
    parts = list(
        stream_pairs(io.BytesIO(b"\xef\xbb\xbfen\tde\n" + b"".join(lines)), InputOptions(), preamble)
    )
    assert preamble.getvalue() == b"\xef\xbb\xbfen\tde\n"
    assert [raw for _, raws in parts for raw in raws] == lines
    assert all(len(chunk) == len(raws) for chunk, raws in parts)
    assert list(parts[0][0].faults) == [2, 1] and parts[-1][0].targets[-1] == "D"
    assert list(stream_pairs(io.BytesIO(), InputOptions())) == []


@pytest.mark.parametrize("parts", [["a.tsv"], ["a.tsv", "b.tsv"]])
def test_what_an_underscore_hides_is_named(desk, parts):
    members = dict.fromkeys(
        [*parts, "_new.tsv", "_old/c.tsv", "_SUCCESS", "__MACOSX/._a.tsv"], lines_of(PAIRS)
    )
    for name, content in members.items():
        desk.save(f"in/{name}", content)
    for corpus, named in ((desk / "in", "_old/"), (zipped(desk, **members), "_old/c.tsv")):
        found = desk.open(corpus)
        assert found.pairs == PAIRS * len(parts)
        assert found.findings["skipped"].endswith(f": _new.tsv, {named}.")


def test_an_export_to_a_descriptor_keeps_what_its_file_held(desk):
    found = desk.read("a.tsv", lines_of(PAIRS[1:]))
    with desk.save("all.tsv", lines_of(PAIRS[:1])).open("ab") as appended:
        found.export(f"/dev/fd/{appended.fileno()}")
    assert (desk / "all.tsv").read_text("utf-8") == lines_of(PAIRS)
