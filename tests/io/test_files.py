import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest
import zstandard

from corpusscore.errors import InputError
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from tests.support.reading import PAIRS, lines_of

TSV = lines_of(PAIRS).encode()
CODECS = {
    "gz": (gzip.compress, gzip.decompress),
    "bz2": (bz2.compress, bz2.decompress),
    "xz": (lambda data: lzma.compress(data, preset=0), lzma.decompress),
    "zst": (zstandard.compress, lambda data: zstandard.ZstdDecompressor().decompressobj().decompress(data)),
}
every_codec = pytest.mark.parametrize("suffix", CODECS)


@every_codec
@pytest.mark.parametrize("name", ["a.tsv", "a.tsv.gz", "a"])
def test_compression_is_known_by_content(desk, suffix, name):
    assert desk.read(name, CODECS[suffix][0](TSV)).pairs == PAIRS


def test_a_plain_file_named_gz_is_plain(desk):
    assert desk.read("a.tsv.gz", TSV).pairs == PAIRS


def test_text_that_starts_like_bzip2_is_text(desk):
    assert desk.read("a.tsv", "BZh9\tPAR1\n").pairs == [("BZh9", "PAR1")]


@every_codec
def test_every_stream_of_a_joined_file_is_read(desk, suffix):
    packed = CODECS[suffix][0](TSV)
    assert desk.read("a", packed + CODECS[suffix][0](b"") + packed + b"\0" * 8).pairs == PAIRS * 2


@every_codec
def test_a_file_of_many_blocks_is_read_whole(desk, suffix):
    rows = [(f"Line {number} " + "x" * 400, f"Zeile {number}") for number in range(6000)]
    assert desk.read("a.tsv", CODECS[suffix][0](lines_of(rows).encode())).pairs == rows


@every_codec
@pytest.mark.parametrize("lost", [1, 6, 60])
@pytest.mark.parametrize("streams", [1, 2])
def test_a_cut_file_is_named(desk, suffix, lost, streams):
    with pytest.raises(InputError, match=rf"a\.{suffix} is cut short"):
        desk.read(f"a.{suffix}", (CODECS[suffix][0](TSV) * streams)[:-lost])


@every_codec
def test_what_follows_the_stream_is_not_passed_over(desk, suffix):
    with pytest.raises(InputError, match=r"damaged|cut short"):
        desk.read("a", CODECS[suffix][0](TSV) + b"appended\tangefuegt\n")


def test_a_cut_far_into_the_longer_side_is_no_count_of_lines(desk):
    packed = gzip.compress(b"".join(b"Line %d\n" % number for number in range(300_000)), 1)
    with pytest.raises(InputError, match="cut short"):
        desk.read_sides(packed[:-6], "x\n")


@every_codec
def test_a_bomb_is_refused_on_opening(desk, suffix, monkeypatch):
    monkeypatch.setattr("corpusscore.io.files.HARMLESS_BYTES", 1 << 23)
    with pytest.raises(InputError, match="decompression ratio"):
        open_corpus([desk.save("a", CODECS[suffix][0](b"\n" * (1 << 20)) * 40)], InputOptions(), desk.spool)


def test_a_zip_bomb_is_refused(desk, monkeypatch):
    monkeypatch.setattr("corpusscore.io.files.HARMLESS_BYTES", 1 << 20)
    with zipfile.ZipFile(desk / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.tsv", b"\n" * (1 << 22))
    with pytest.raises(InputError, match="decompression ratio"):
        desk.open(desk / "a.zip")


@every_codec
def test_an_export_is_compressed_as_its_suffix_says(desk, suffix):
    found = desk.read("a.tsv", TSV)
    found.export(desk / f"out.tsv.{suffix}")
    assert CODECS[suffix][1]((desk / f"out.tsv.{suffix}").read_bytes()) == TSV
    found.export(desk / f"none.tsv.{suffix}", drop=range(1, 7))
    assert desk.open(desk / f"none.tsv.{suffix}").pairs == []


def test_what_is_not_text_is_named(desk):
    with tarfile.open(desk / "a.tgz", "w:gz") as archive:
        member = tarfile.TarInfo("a.tsv")
        member.size = len(TSV)
        archive.addfile(member, io.BytesIO(TSV))
    with pytest.raises(InputError, match="tar archive"):
        desk.open(desk / "a.tgz")
    with pytest.raises(InputError, match="compressed twice"):
        desk.read("a.gz", gzip.compress(gzip.compress(TSV)))
    with pytest.raises(InputError, match="Save it as xlsx"):
        desk.read("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(100))


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_member_of_a_zip_is_refused_by_name(desk, method):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        archive.writestr("a.tsv", TSV)
    whole = packed.getvalue()
    with pytest.raises(InputError, match=r"a\.zip/a\.tsv"):
        desk.read("a.zip", whole[:60] + b"\xff" * 10 + whole[70:])
