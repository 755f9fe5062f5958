"""An input, parsed into the shards of its language pairs."""

import subprocess
import sys

import numpy as np
import pytest

from corpusscore.io import sharding
from corpusscore.io.sharding import shard_corpus
from corpusscore.io.shards import Rows, arrow_texts
from corpusscore.text.hashing import pair_hashes
from tests.support.reading import lines_of

TAGS = [("en", "de"), ("en", "fr"), ("de", "en"), ("en", "de"), ("en", "km")]


def test_texts_come_back_as_they_went():
    texts = ["", None, "a", "ü😀\x00", None, *map(str, range(9))]
    array = arrow_texts(texts)
    array.validate(full=True)
    assert array.to_pylist() == texts


@pytest.mark.parametrize("dealt_bytes", [500, 10**6])
def test_mixed_rows_go_to_their_language_pairs_turned_and_in_order(desk, monkeypatch, dealt_bytes):
    monkeypatch.setattr("corpusscore.io.formats.delimited.BATCH_ROWS", 17)
    monkeypatch.setattr(sharding, "DEALT_BYTES", dealt_bytes)
    rows = [
        (*TAGS[line % 5], f"{TAGS[line % 5][0]} {line}", f"{TAGS[line % 5][1]} {line}", f"n{line}")
        for line in range(1, 201)
    ]
    corpus = desk.read("a.tsv", lines_of([("src_lang", "tgt_lang", "src", "tgt", "note"), *rows])).corpus
    partitions = shard_corpus(corpus, desk.folder, shard_pairs=13)
    assert sorted(np.concatenate([each.numbers("line") for each in partitions])) == list(range(1, 201))
    for partition in partitions:
        lines = partition.numbers("line").tolist()
        sides = [[f"{tag} {line}" for line in lines] for tag in partition.tags]
        chunks = [Rows.of(shard.read()).chunk for shard in partition.shards]
        assert lines == sorted(lines) and max(map(len, chunks)) <= 13
        assert [text for chunk in chunks for text in chunk.sources] == sides[0]
        assert [note for chunk in chunks for note in chunk.meta["note"]] == [f"n{line}" for line in lines]
        assert partition.numbers("hash").tolist() == pair_hashes(*sides).tolist()
        assert partition.numbers("turned").tolist() == [
            rows[line - 1][0] != partition.tags[0] for line in lines
        ]
        assert partition.look_up([30, 2], as_given=False) == {
            row: (lines[row], sides[0][row], sides[1][row]) for row in (2, 30)
        }
        for line, *given in partition.look_up(range(partition.pairs)).values():
            assert given == list(rows[line - 1][2:4])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_two_files_that_are_not_decoded_give_the_pairs_of_those_that_are(desk, encoding):
    sources = (
        f"Tür\r\n\n\ufeff😀\n{'é' * 600_000}\n{'x' * 1_000_001}\n" + ("a" * 40 + "\r\n") * 40_000 + "end\r"
    )
    targets = b"caf\xe9\n" + "ü\n".encode() * 40_005
    found = desk.read_sides(sources.encode(encoding), targets)
    (partition,) = shard_corpus(found.corpus, desk.folder)
    assert [pair for sides in partition.sides() for pair in zip(*sides, strict=True)] == found.pairs
    assert partition.numbers("hash").tolist() == pair_hashes(*zip(*found.pairs, strict=True)).tolist()
    assert (partition.numbers("fault").nonzero()[0] + 1).tolist() == sorted(found.faults) == [1, 5]


def test_documents_make_short_shards_and_count_as_much_work(desk):
    corpus = desk.read("a.tsv", lines_of([("word " * 5000, "Wort " * 5000)] * 100)).corpus
    (partition,) = shard_corpus(corpus, desk.folder)
    assert partition.pairs == 100 and max(len(shard.rows) for shard in partition.shards) <= 25
    assert partition.work_in_input == pytest.approx(10_000, rel=0.01)


def test_check_imports_neither_pandas_nor_torch(sample_corpus):
    program = "import sys, corpusscore; corpusscore.check(*sys.argv[1:]); "
    program += "print({'pandas', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program, *sample_corpus], text=True) == "set()\n"
