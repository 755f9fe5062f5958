"""Time `check` on a large corpus, beside another checkout and OpusFilter's nearest rules.

    python scripts/benchmark.py check news.en news.de [--beside CHECKOUT] [--opusfilter ENV]

The pairs are shuffled and repeated up to size. Each row is a whole process that writes the pairs that pass.
"""

import argparse
from pathlib import Path

from benchmarks import corpora
from benchmarks.commands import LENIENT, WARM_UP_PAIRS
from benchmarks.peers import opusfilter_check
from benchmarks.processes import CORPUSSCORE, REPOSITORY, Cost, measure
from benchmarks.tables import megabytes, print_header, print_row

# OpusFilter is several times slower, and its time is linear.
PEER_PAIRS = 50_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--opusfilter", type=Path, metavar="ENV")


def run(arguments: argparse.Namespace, work: Path) -> None:
    pairs, languages = corpora.read_pairs(arguments.sides), corpora.languages_of(arguments.sides)

    def written(size: int) -> list[str]:
        return corpora.write_sides(list(corpora.to_size(pairs, size)), work / f"first-{size}", languages)

    def check(files: list[str], checkout: Path) -> Cost:
        outputs = ["--to", *(f"out.{language}" for language in languages), "--overwrite"]
        return measure([*CORPUSSCORE, "check", *files, *outputs, LENIENT], work, [checkout])

    files = written(arguments.pairs)
    print_header("Tool", "Pairs", "Seconds", "CPU", "Pairs a second", "Memory")
    for name, checkout in {"`check`": REPOSITORY, "`check`, beside": arguments.beside}.items():
        if checkout:
            check(written(WARM_UP_PAIRS), checkout)
            _print_cost(name, arguments.pairs, check(files, checkout))
    if arguments.opusfilter:
        size = min(arguments.pairs, PEER_PAIRS)
        _print_cost("OpusFilter", size, opusfilter_check(arguments.opusfilter, written(size), work))


def _print_cost(name: str, pairs: int, cost: Cost) -> None:
    times = f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}"
    print_row(name, pairs, *times, round(pairs / cost.seconds), megabytes(cost.memory))
