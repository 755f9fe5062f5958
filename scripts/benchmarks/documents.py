"""Measure how `score` judges paragraphs, documents and chats, and what they cost beside their sentences.

    python scripts/benchmark.py documents news.en news.de --lines 8000

The records are runs of consecutive lines. In some, one sentence of eight words or more is left untranslated,
omitted or invented, at a random place. "Good" records keep whatever faults the corpus has.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.corpora import Pair
from benchmarks.processes import CORPUSSCORE, measure
from benchmarks.tables import print_header, print_row

# The fewest and the most lines in a record.
SIZES = {"sentences": (1, 1), "paragraphs": (3, 6), "documents": (15, 200), "books": (150, 2000)}
SIZES |= {"chats": (2, 6), "exchanges": (2, 6)}
KINDS = ("good", "untranslated", "omitted", "invented")
MIN_WORDS = 8


class Record(NamedTuple):
    pairs: list[Pair]
    kind: str
    place: int  # of the pair at fault

    @property
    def sides(self) -> Pair:
        source, target = (" ".join(filter(None, side)) for side in zip(*self.pairs, strict=True))
        return source, target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--lines", type=int, help="only the last so many")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["sentences", "paragraphs", "documents"])
    parser.add_argument(
        "--cuttings", type=int, default=1, help="further ones are judged by the first's model"
    )


def run(arguments: argparse.Namespace, work: Path) -> None:
    pairs, languages = corpora.read_pairs(arguments.sides), corpora.languages_of(arguments.sides)
    pairs = pairs[-(arguments.lines or 0) :]
    print_header("Records", *(f"{kind.capitalize()} flagged" for kind in KINDS), "Caught, by third", "CPU")
    for size in arguments.sizes:
        records = make_records(pairs, size, 0)
        flags, seconds = _score(records, size, work, languages, "-o", "run")
        if more := [
            each for seed in range(1, arguments.cuttings) for each in make_records(pairs, size, seed)
        ]:
            records += more
            flags += _score(more, size, work, languages, "-o", "more", "--model", "run/model")[0]
        kinds, caught = np.array([each.kind for each in records]), np.array(flags)
        thirds = np.array([int(3 * (each.place + 0.5) / len(each.pairs)) for each in records])
        by_third = ", ".join(_share(caught[(kinds != KINDS[0]) & (thirds == third)]) for third in range(3))
        print_row(size, *(_share(caught[kinds == kind]) for kind in KINDS), by_third, f"{seconds:.1f}")


def _score(
    records: Sequence[Record], size: str, work: Path, languages: Sequence[str], *options: str
) -> tuple[list[bool], float]:
    """Which records are flagged, and the CPU seconds. Exchanges flag their record if any is flagged."""
    files = write_records(records, size, work, languages)
    cost = measure([*CORPUSSCORE, "score", *files, *options, "--overwrite", "--workers", 1], work)
    flagged = pq.read_table(work / options[1] / "scores.parquet")["flagged"].to_numpy()
    rows = [len(each.pairs) if size == "exchanges" else 1 for each in records]
    return np.logical_or.reduceat(flagged, np.cumsum(rows) - rows).tolist(), cost.cpu_seconds


def make_records(pairs: Sequence[Pair], size: str, seed: int) -> list[Record]:
    """The pairs as records of this size. Of documents 60% get a fault, and fewer of shorter records."""
    random, records, first = Random(seed), [], 0
    while first + SIZES[size][0] <= len(pairs):
        own = list(pairs[first : first + round(np.exp(random.uniform(*np.log(SIZES[size]))))])
        first += len(own)
        places = [at for at, (source, _) in enumerate(own) if len(source.split()) >= MIN_WORDS]
        is_bad = places and random.random() < min(0.06 * len(own), 0.6)
        kind, place = (random.choice(KINDS[1:]), random.choice(places)) if is_bad else (KINDS[0], 0)
        source, target = own[place]
        while len((other := random.choice(pairs))[0].split()) < MIN_WORDS or other in own:
            pass
        # An exchange cannot be empty, so there the omitted sentence follows a translated one.
        omitted = (source, "") if SIZES[size][0] > 2 else (f"{source} {other[0]}", target)
        faulty = (source, target), (source, source), omitted, (source, f"{target} {other[1]}")
        own[place] = faulty[KINDS.index(kind)]
        records.append(Record(own, kind, place))
    return records


def write_records(records: Sequence[Record], size: str, work: Path, languages: Sequence[str]) -> list[str]:
    if size not in ("chats", "exchanges"):
        return corpora.write_sides([each.sides for each in records], work / size, languages)
    chats = (
        [each.pairs for each in records]
        if size == "chats"
        else [[pair] for each in records for pair in each.pairs]
    )
    lines = (json.dumps({"messages": [turn for pair in chat for turn in _turns(*pair)]}) for chat in chats)
    return [corpora.write_lines(lines, work / f"{size}.{'-'.join(languages)}.jsonl")]


def _turns(source: str, target: str) -> list[dict[str, str]]:
    return [
        {"role": "user", "content": f"Translate this: {source}"},
        {"role": "assistant", "content": target},
    ]


def _share(flags: np.ndarray) -> str:
    return f"{flags.sum():,} of {len(flags):,}"
