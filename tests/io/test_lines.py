import codecs
import os
import pickle
import tracemalloc

import numpy as np
import pytest

from corpusscore.errors import InputError, UsageError
from corpusscore.io.corpus import UnequalLines, open_corpus
from corpusscore.io.options import MAX_RECORD_BYTES, MAX_SIDE_CHARACTERS, InputOptions
from tests.support.reading import PAIRS, lines_of, tmx_of

SOURCES, TARGETS = ("".join(text + "\n" for text in side) for side in zip(*PAIRS, strict=True))
MARKED = [
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (b"", "utf-16-le"),
    (b"", "utf-16-be"),
    (b"", "utf-32-le"),
]


@pytest.mark.parametrize(
    "inner", ["\r", "\x0b", "\x0c", "\x1c", "\x1d", "\x1e", "\x85", "\u2028", "\u2029", "\0", "\t"]
)
def test_only_lf_ends_a_line(desk, inner):
    found = desk.read_sides(f"Wait.{inner}Go.\nStop.\n", "Warte. Los.\nHalt.\n")
    assert found.pairs == [(f"Wait.{inner}Go.", "Warte. Los."), ("Stop.", "Halt.")]
    assert not found.faults


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last_ended", [True, False])
def test_line_ends_do_not_change_the_pairs(desk, any_block_size, end, last_ended):
    source = SOURCES.replace("\n", end)
    source = source if last_ended else source.removesuffix(end)
    found = desk.read_sides(source, TARGETS)
    assert found.pairs == PAIRS
    found.export(desk / "out.en", desk / "out.de", drop=[2])
    kept = source.replace(PAIRS[1][0] + end, "")
    # Beside a side that ends its lines with LF, CR would be out of step for most readers.
    assert (desk / "out.en").read_bytes().decode() == (kept.replace("\r", "\n") if end == "\r" else kept)


def test_lines_that_seem_to_end_in_cr_are_reported(desk):
    found = desk.read_sides("one\r" * 50 + "\n", "eins\r" * 50 + "\n")
    assert len(found.pairs) == 1 and "more CR than LF" in found.findings["line_ends"]


@pytest.mark.parametrize(("mark", "encoding"), MARKED)
def test_unicode_encodings_give_the_same_pairs_and_their_own_bytes_back(desk, any_block_size, mark, encoding):
    # In UTF-16 and UTF-32, these hold the bytes of a line end across the border of two characters.
    tricky = "\u0a05\u0100\u0a05 \u010a 😀"
    found = desk.read_sides(mark + f"{SOURCES}{tricky}\r\n".encode(encoding), TARGETS + "x\n")
    assert found.pairs == [*PAIRS, (tricky, "x")]
    found.export(desk / "out.en", desk / "out.de", drop=[1])
    assert (desk / "out.en").read_bytes() == mark + f"{SOURCES.partition(chr(10))[2]}{tricky}\r\n".encode(
        encoding
    )


def test_marks_of_joined_files_are_not_text(desk):
    assert desk.read_sides("\ufeffa\n\ufeffb\n", "A\nB\n").pairs == [("a", "A"), ("b", "B")]


def test_blank_lines_are_pairs(desk):
    found = desk.read_sides("\nCat\nDog\n", "Maus\nKatze\n\n")
    assert found.pairs == [("", "Maus"), ("Cat", "Katze"), ("Dog", "")]
    found.export(desk / "out.en", desk / "out.de", drop=[1, 3])
    assert ((desk / "out.en").read_text(), (desk / "out.de").read_text()) == ("Cat\n", "Katze\n")


@pytest.mark.parametrize("bad", [b"caf\xe9", b"\xff\xfe", b"cut \xe2\x80", b"\xed\xa0\xbd", b"\xc0\xaf"])
def test_bad_bytes_stay_in_their_line(desk, any_block_size, bad):
    found = desk.read_sides("tea\ncoffee\nmilk \ufffd\n", b"Tee\n" + bad + b"\nMilch\n")
    assert found.faults == {2: "undecodable"}
    assert "\ufffd" in found.pairs[1][1] and found.pairs[2] == ("milk \ufffd", "Milch")
    found.export(desk / "out.en", desk / "out.de")
    assert (desk / "out.de").read_bytes() == b"Tee\n" + bad + b"\nMilch\n"


@pytest.mark.parametrize(
    ("encoding", "bad"), [("utf-16", b"\x3d\xd8"), ("shift_jis", b"\x82"), ("gb18030", b"\x81\x30")]
)
def test_half_a_character_does_not_swallow_the_line_end(desk, encoding, bad):
    plain = "utf-16-le" if encoding == "utf-16" else encoding
    source = "日本\na".encode(encoding) + bad + "\n中\n".encode(plain)
    found = desk.read_sides(source, "1\n2\n3\n".encode(encoding), encoding=encoding)
    assert found.faults == {2: "undecodable"} and found.pairs[2] == ("中", "3")


def test_a_bom_names_the_encoding_whatever_follows(desk):
    found = desk.read_sides(SOURCES + "x\n", TARGETS.encode("utf-16") + b"\x3d\xd8\n\0", encoding="cp1252")
    assert found.pairs[:6] == PAIRS and found.faults == {7: "undecodable"}


@pytest.mark.parametrize("line", ["The door is open.", "дверь открыта", "门开着。", "दरवाज़ा खुला है।"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_wide_text_needs_no_bom(desk, encoding, line):
    sides = f"{line}\n".encode(encoding) * 30, "plain\n" * 30
    for given in (None, encoding[:-3], encoding):
        assert desk.read_sides(*sides, encoding=given).pairs == [(line, "plain")] * 30


def test_damaged_wide_text_without_a_bom_is_read_once_named(desk):
    sides = SOURCES.encode("utf-16-le") + b"\x3d\xd8\n\0", TARGETS + "x\n"
    with pytest.raises(InputError, match="--encoding utf-16-le"):
        desk.read_sides(*sides)
    assert desk.read_sides(*sides, encoding="utf-16-le").faults == {7: "undecodable"}


def test_a_nul_that_ends_every_line_is_text(desk):
    found = desk.read_sides("Tür\0\n" * 200, "door\0\n" * 200)
    assert found.pairs == [("Tür\0", "door\0")] * 200


def test_latin_1_throughout_gets_one_message(desk):
    with pytest.raises(InputError, match=r"a\.tgt is not UTF-8.*line 3.*--encoding"):
        desk.read_sides(SOURCES, TARGETS.encode("latin-1"))
    forced = desk.read_sides(SOURCES, TARGETS.encode("latin-1"), encoding="utf-8")
    assert list(forced.faults) == [3, 4, 6]


def test_the_encoding_option_spares_a_side_that_is_utf_8(desk):
    found = desk.read_sides(SOURCES, TARGETS.encode("latin-1"), encoding="latin-1")
    assert found.pairs == PAIRS


def test_the_encoding_option_spares_utf_8_that_has_a_bad_line_further_down(desk):
    found = desk.read_sides(SOURCES.encode() * 200 + b"caf\xe9\n", "x\n" * 1201, encoding="cp1252")
    assert found.pairs[2][0] == PAIRS[2][0] and found.faults == {1201: "undecodable"}


def test_the_encoding_option_holds_for_a_file_that_starts_in_ascii(desk):
    found = desk.read_sides(b"plain text\n" * 200_000 + b"caf\xe9\n", "x\n" * 200_001, encoding="cp1252")
    assert found.pairs[-1] == ("café", "x") and not found.faults


@pytest.mark.parametrize("count", [6, 600])
@pytest.mark.parametrize("bad", [b"caf\xe9\n", b"caf\xe9s\n", b"caf\xe9\0\n", b"caf\xe9s\0\n"])
def test_a_bad_first_line_does_not_turn_utf_8_into_utf_16(desk, count, bad):
    found = desk.read_sides(bad + SOURCES.encode() * (count // 6), "x\n" * (count + 1))
    assert found.faults == {1: "undecodable"} and found.pairs[-1][0] == PAIRS[-1][0]


@pytest.mark.parametrize("shift", range(4))
@pytest.mark.parametrize(("encoding", "given"), [("utf-8", "cp1252"), ("utf-16", None)])
def test_a_first_block_that_ends_within_a_character_does_not_mislead(desk, shift, encoding, given):
    line = "😊" * 300
    found = desk.read_sides(("x" * shift + f"{line}\n" * 1000).encode(encoding), "x\n" * 1000, encoding=given)
    assert found.pairs[-1] == (line, "x") and not found.faults


def test_a_few_stray_bytes_are_rows(desk):
    found = desk.read_sides(b"it\x92s\n" * 3 + b"plain\n" * 97, "x\n" * 100)
    assert list(found.faults) == [1, 2, 3]


@pytest.mark.parametrize("encoding", ["klingon", "base64", "utf-7", "cp037", "unicode_escape", "a\0"])
def test_an_unusable_encoding_is_a_usage_error(desk, encoding):
    with pytest.raises(UsageError, match="--encoding"):
        desk.read_sides("a\n", "b\n", encoding=encoding)


@pytest.mark.parametrize(("sources", "targets"), [(3, 4), (4, 3), (0, 2), (2500, 2499)])
def test_unequal_counts_are_raised_after_the_common_part(desk, sources, targets):
    paths = desk.save("a.en", "one\n" * sources), desk.save("a.de", "eins\n" * targets)
    seen = 0
    with pytest.raises(UnequalLines, match=rf"a\.en has {sources:,} and .*a\.de has {targets:,}") as raised:
        for chunk in open_corpus(paths, InputOptions(), desk.spool).rows():
            seen += len(chunk)
    assert seen == min(sources, targets)
    assert (raised.value.source_lines, raised.value.target_lines) == (sources, targets)


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_one_file_as_both_sides_is_a_usage_error(desk, link):
    path = other = desk.save("a.en", SOURCES)
    if link:
        link(path, other := desk / "a.de")
    with pytest.raises(UsageError, match="same file"):
        desk.open(path, other)


@pytest.mark.parametrize(
    ("suffix", "content"), [("tsv", lines_of(PAIRS)), ("txt", tmx_of({"en": "a", "de": "b"}))]
)
def test_two_whole_corpora_are_not_read_as_two_sides(desk, suffix, content):
    with pytest.raises(UsageError, match="folder"):
        desk.open(desk.save(f"1.{suffix}", content), desk.save(f"2.{suffix}", content))


def test_a_line_of_10_mb_is_cut_in_the_table_and_whole_in_every_export(desk):
    long = "word " * 2_000_000
    found = desk.read_sides(f"a\n{long}\nc\n", "A\nB\nC\n")
    assert found.faults == {2: "too_long"}
    assert found.pairs == [("a", "A"), (long[:MAX_SIDE_CHARACTERS], "B"), ("c", "C")]
    found.export(desk / "out.tsv")
    assert (desk / "out.tsv").read_text() == f"a\tA\n{long}\tB\nc\tC\n"


@pytest.mark.parametrize("after", ["\nc\n", ""])
def test_a_line_past_the_limit_is_never_held_whole(desk, after):
    source = desk.save("a.en", b"a\n" + b"x" * (4 * MAX_RECORD_BYTES) + after.encode())
    tracemalloc.start()
    found = desk.open(source, desk.save("a.de", "A\nB\nC\n" if after else "A\nB\n"))
    found.export(desk / "out.en", desk / "out.de")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.faults == {2: "too_long"} and found.pairs[2:] == [("c", "C")] * bool(after)
    assert peak < 3 * MAX_RECORD_BYTES
    assert (desk / "out.en").stat().st_size == source.stat().st_size
    with pytest.raises(InputError, match=r"a\.en:2 is over 16 MiB"):
        found.export(desk / "out.jsonl")
    assert not (desk / "out.jsonl").exists()


@pytest.mark.parametrize("size", [1, 4, 1000])
def test_chunks_of_any_size_have_every_pair_with_its_fault(desk, any_block_size, size):
    found = desk.read_sides((SOURCES.encode() + b"caf\xe9\n") * 3, (TARGETS + "x\n") * 3)
    chunks = list(found.corpus.chunks(size))
    assert {len(chunk) for chunk in chunks[:-1]} <= {size}
    assert [
        pair for chunk in chunks for pair in zip(chunk.sources, chunk.targets, strict=True)
    ] == found.pairs
    assert [chunk.first_line + at for chunk in chunks for at in chunk.faults] == [7, 14, 21]


def test_long_lines_make_smaller_chunks(desk, monkeypatch):
    monkeypatch.setattr("corpusscore.io.corpus.MAX_RECORD_BYTES", 1000)
    for name in "ab":
        desk.save(f"in/{name}.tsv", lines_of([("x " * 150, "y " * 50)] * 12))
    found = desk.open(desk / "in")
    assert [len(chunk) for chunk in found.corpus.chunks(100)] == [12, 12]


@pytest.mark.parametrize(
    "content",
    [
        b"\xde\x12\x04\x95\0\0\0\0Open\tfile\nClose\tfile\n",
        b"\x95\x04\x12\xde\0\0\0\0Open\tfile\n",
        pickle.dumps(PAIRS),
        np.random.default_rng(0).bytes(5000),
    ],
    ids=["mo", "big-endian mo", "pickle", "any"],
)
def test_binary_is_named_as_binary(desk, content):
    with pytest.raises(InputError, match=r"a\.tsv cannot be read as a corpus: it is (a )?binary"):
        desk.read("a.tsv", content)
    with pytest.raises(InputError, match="binary"):
        desk.read_sides(SOURCES, content)
