"""Time `score --update` with 5% more pairs beside the first run, and `compare` on two large runs.

    python scripts/benchmark.py update europarl.en.xz europarl.fr.xz

For `compare`, the tables before and after the update are each repeated to the size, with numbered sources.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import corpora
from benchmarks.processes import CORPUSSCORE, measure
from benchmarks.tables import megabytes, print_header, print_row
from corpusscore.run_files import MANIFEST, TABLE
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import write_manifest
from corpusscore.store.table import TABLE_GROUP_ROWS, GroupWriter, with_columns

ADDED_SHARE = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--compared", type=int, default=1_000_000, help="the pairs of each run for `compare`")


def run(arguments: argparse.Namespace, work: Path) -> None:
    pairs, languages = corpora.read_pairs(arguments.sides), corpora.languages_of(arguments.sides)
    split = round(len(pairs) / (1 + ADDED_SHARE))
    print_header("Command", "Pairs", "Seconds", "CPU", "Memory")

    def timed(name: str, size: int, *words: str) -> None:
        cost = measure([*CORPUSSCORE, *words], work)
        print_row(name, size, f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}", megabytes(cost.memory))

    for name, own in (("first", pairs[:split]), ("added", pairs[split:])):
        corpora.write_sides(own, work / "data" / name, languages)
        options = ["-o", "run", "--update", "--preset", arguments.preset]
        timed(f"`score`, {name}", len(own), "score", "data", *options)
        _write_repeated(RunFolder(work / "run"), arguments.compared, work / name)
    timed("`compare`", arguments.compared, "compare", "first", "added", "--after", "--max-score 0.3")


def _write_repeated(folder: RunFolder, size: int, out: Path) -> None:
    out.mkdir()
    done = 0
    with GroupWriter(out / TABLE, TABLE_GROUP_ROWS) as file:
        for copy in range(-(-size // folder.manifest.pairs)):
            for rows in (pa.table(batch)[: size - done] for batch in folder.batches()):
                lines, done = np.arange(done, done + len(rows)) + 1, done + len(rows)
                sources = pc.binary_join_element_wise(rows["source"], str(copy), " ")
                file.write(with_columns(rows, {"line": lines, "rank": lines, "source": sources}))
    write_manifest(replace(folder.manifest, pairs=size, checksums={}), out / MANIFEST)
