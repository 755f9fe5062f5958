"""Helpers for tests that make whole runs."""

import json
from pathlib import Path

import pyarrow.parquet as pq

from corpusscore.cli.main import main
from corpusscore.io import shards
from corpusscore.io.sharding import shard_corpus

ON_THE_CPU = ("--device", "cpu", "--precision", "fp32")


def command(*words):
    """Run a command in this process, and return its exit status."""
    return main([str(word) for word in words])


def score(*words):
    return command("score", *ON_THE_CPU, *words)


def table_of(run):
    return pq.read_table(run / "scores.parquet")


def manifest_of(run):
    return json.loads((run / "run.json").read_bytes())


def listing(folder):
    """Every file's content, by its name within the folder."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_sides(folder, source, target):
    paths = [folder / "corpus.en", folder / "corpus.de"]
    for path, content in zip(paths, (source, target), strict=True):
        path.write_bytes(content)
    return paths


def sample_lines(sample_corpus, count=None):
    """Both sides of the sample as lists of lines of bytes, with their line ends."""
    return [Path(path).read_bytes().splitlines(keepends=True)[:count] for path in sample_corpus]


def small_corpus(folder, sample_corpus, pairs=40):
    return write_sides(folder, *map(b"".join, sample_lines(sample_corpus, pairs)))


def watch_parts(monkeypatch, stop_after=None, error=KeyboardInterrupt, then=lambda stored: None):
    """Return a list that gathers the first line of each scored shard. The one after `stop_after` fails."""
    stored, write = [], shards.write_checked

    def write_checked(path, content):
        if path.parent.name != "scored":
            return write(path, content)
        if len(stored) == stop_after:
            raise error
        stored.append(shards.bytes_table(content)["line"][0].as_py())
        write(path, content)
        return then(stored)

    monkeypatch.setattr(shards, "write_checked", write_checked)
    return stored


def partition_of(corpus, folder):
    """The shards of a corpus of one language pair."""
    folder.mkdir(exist_ok=True)
    (partition,) = shard_corpus(corpus, folder)
    return partition


DAMAGES = ("emptied", "truncated", "zeroed", "zeroed in part", "flipped")


def damage(path, kind, random):
    """Do to a file what a power cut, a broken copy or a bad disk would. `random` is a `random.Random`."""
    content = bytearray(path.read_bytes())
    at = random.randrange(len(content))
    if kind in ("emptied", "truncated"):
        del content[at if kind == "truncated" else 0 :]
    elif kind == "flipped":
        content[at] ^= 1 << random.randrange(8)
    else:
        start, end = (0, len(content)) if kind == "zeroed" else (at, min(at + 512, len(content)))
        content[start:end] = bytes(end - start)
    path.write_bytes(content)
