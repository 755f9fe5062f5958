"""Split the cost of a large `score` into serial work, the model and the rest, and measure how it grows.

    python scripts/benchmark.py scale news.en news.de

Each pair joins two of the shorter given pairs, so that all are distinct and as long as the given ones on
average. Every tenth has another pair's target. A model is trained once, on the smaller size. It then scores
the smaller size, the larger, and the larger with one worker. So the figures for a pair leave out the fit,
whose cost does not grow, and count all else from start-up to the report.

Serial work is all the parent's CPU time. The split holds only at sizes for which `score` starts workers.
"""

import argparse
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import corpora
from benchmarks.columns import verify_columns
from benchmarks.processes import CORPUSSCORE, REPOSITORY, Cost, measure
from benchmarks.tables import megabytes, print_header, print_row

NOISE_EVERY = 10


@dataclass(frozen=True)
class Scored:
    pairs: int
    cost: Cost
    model_seconds: float  # CPU time of the forward passes, in all processes
    stage_seconds: dict[str, float]  # the parent's CPU time
    disk: int

    @property
    def outside_seconds(self) -> float:
        return self.cost.cpu_seconds - self.model_seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--pairs", type=int, nargs=2, default=[100_000, 300_000], metavar=("SMALL", "LARGE"))
    parser.add_argument("--workers", type=int, default=2, help="to compare with one")
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--skip-one-worker", action="store_true", help="which takes half of the time")


def run(arguments: argparse.Namespace, work: Path) -> None:
    halves, languages = _halves(corpora.read_pairs(arguments.sides)), corpora.languages_of(arguments.sides)
    files = {
        size: _write_joined(halves, size, work / f"joined-{size}", languages) for size in arguments.pairs
    }
    (few, many), workers = arguments.pairs, arguments.workers
    print_header("Command", "Pairs", "Workers", "Seconds", "CPU", "Parent's CPU", "Memory", "Parent's memory")
    fit = measure([*CORPUSSCORE, "train", *files[few], "-o", "model", "--preset", arguments.preset], work)
    _print_cost("`train`", few, "", fit)
    small, large = (_score(files[size], size, workers, work) for size in (few, many))
    alone = None if arguments.skip_one_worker else _score(files[many], many, 1, work)

    print_header("µs of CPU a pair", f"On {many:,} pairs", f"For each pair past {few:,}")
    parts = {
        "Serial work": lambda scored: scored.cost.parent_cpu_seconds,
        **{
            f"of that, {name}": lambda own, name=name: own.stage_seconds[name] for name in large.stage_seconds
        },
        "The model": lambda scored: scored.model_seconds,
        "All outside the model": lambda scored: scored.outside_seconds,
    }
    for name, part in parts.items():
        print_row(
            name, f"{1e6 * part(large) / many:.1f}", f"{1e6 * (part(large) - part(small)) / (many - few):.1f}"
        )

    print_header("Measure", "Value")
    if alone:
        print_row(
            f"{workers} workers against one", f"{alone.cost.seconds / large.cost.seconds:.2f} times as fast"
        )
    growth = large.cost.largest_memory - small.cost.largest_memory
    print_row("The parent's memory, for each added pair", f"{growth / (many - few):.0f} bytes")
    print_row("A worker's memory", megabytes(large.cost.worker_memory))
    print_row("The run folder, for each added pair", f"{(large.disk - small.disk) / (many - few):.0f} bytes")


def _halves(pairs: list[corpora.Pair]) -> list[corpora.Pair]:
    """The shortest pairs with distinct sources, so many that two are as long as a given pair on average."""
    distinct = sorted({pair[0].lower(): pair for pair in pairs}.values(), key=lambda pair: len(pair[0]))
    lengths = np.array([len(source) for source, _ in distinct])
    means = lengths.cumsum() / np.arange(1, len(lengths) + 1)
    return distinct[: max(np.searchsorted(means, means[-1] / 2), len(distinct) // 10)]


def _write_joined(halves: list[corpora.Pair], size: int, stem: Path, languages: list[str]) -> list[str]:
    choices, names = np.random.default_rng(size).choice(len(halves) ** 2, size, replace=False), []
    for side, language in enumerate(languages):
        joined = (divmod(int(choice), len(halves)) for choice in choices)
        lines = (f"{halves[first][side]} {halves[second][side]}" for first, second in joined)
        names.append(corpora.write_lines(lines, Path(f"{stem}.{language}")))
        choices[::NOISE_EVERY] = np.roll(choices[::NOISE_EVERY], 7)
    return names


def _score(files: list[str], pairs: int, workers: int, work: Path) -> Scored:
    command = [*CORPUSSCORE, "score", *files, "-o", "run", "--model", "model", "--workers", workers]
    cost = measure(command, work, [REPOSITORY, Path(__file__).with_name("meter")])
    _print_cost("`score`", pairs, workers, cost)
    verify_columns(work / "run", REPOSITORY)
    seconds: dict[str, float] = {}
    for name, spent in map(str.split, corpora.read_lines(work / "cpu_seconds.tsv")):
        seconds[name] = seconds.get(name, 0) + float(spent)
    model, disk = seconds.pop("model"), sum(path.stat().st_size for path in (work / "run").rglob("*"))
    seconds["start-up and reading"] = cost.parent_cpu_seconds - sum(seconds.values())
    shutil.rmtree(work / "run")
    (work / "cpu_seconds.tsv").unlink()
    return Scored(pairs, cost, model, seconds, disk)


def _print_cost(command: str, pairs: int, workers: object, cost: Cost) -> None:
    times = (f"{seconds:.1f}" for seconds in (cost.seconds, cost.cpu_seconds, cost.parent_cpu_seconds))
    print_row(command, pairs, workers, *times, megabytes(cost.memory), megabytes(cost.largest_memory))
