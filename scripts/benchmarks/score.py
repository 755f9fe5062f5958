"""Time `score` on the planted captions and news, beside OpusFilter, and measure how well it ranks them.

    python scripts/benchmark.py score DATA --opusfilter ENV

Each row is a whole process, with its start-up and training. peers.py says how to make ENV.
"""

import argparse
import json
from pathlib import Path

import pyarrow.parquet as pq
from sklearn.metrics import average_precision_score

from benchmarks import corpora
from benchmarks.columns import verify_columns
from benchmarks.peers import opusfilter_score
from benchmarks.processes import CORPUSSCORE, REPOSITORY, Cost, measure
from benchmarks.tables import megabytes, print_header, print_row

WARM_UP_PAIRS = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--opusfilter", type=Path, metavar="ENV")
    parser.add_argument("--sets", nargs="+", choices=["captions", "news"], default=["captions", "news"])
    parser.add_argument("--presets", nargs="+", default=["default"])
    parser.add_argument("--chat", action="store_true", help="also score the pairs as chat records")
    parser.add_argument("--pairs", type=int, help="only the first so many")


def run(arguments: argparse.Namespace, work: Path) -> None:
    costs = ("Seconds", "Against OpusFilter", "CPU", "Memory")
    print_header("Corpus", "Pairs", "Tool", *costs, "Average precision", "Seconds by stage")
    for name in arguments.sets:
        planted = corpora.read_labelled(arguments.data / f"planted/{name}.en-de.tsv")
        pairs, bad = (column[: arguments.pairs] for column in planted)
        if name == arguments.sets[0]:  # the first run after a change compiles the kernels
            _score(corpora.write_sides(pairs[:WARM_UP_PAIRS], work / "warm-up"), "fast", work)
        inputs = {"": corpora.write_sides(pairs, work / name)}
        if arguments.chat:
            inputs[", on chat records"] = [corpora.write_chat(pairs, work / f"{name}.en-de.jsonl")]
        if peer := arguments.opusfilter and opusfilter_score(arguments.opusfilter, inputs[""], work):
            print_row(name, len(pairs), "OpusFilter", *_cells(peer, peer), "", "")
        for preset in arguments.presets:
            for label, files in inputs.items():
                cost = _score(files, preset, work)
                scores = pq.read_table(work / "run/scores.parquet", columns=["score"])["score"].to_numpy()
                seconds = json.loads((work / "run/run.json").read_bytes())["seconds"]
                stages = ", ".join(f"{stage} {spent:.1f}" for stage, spent in seconds.items())
                precision = f"{average_precision_score(bad, scores):.4f}"
                print_row(
                    name, len(pairs), f"`--preset {preset}`{label}", *_cells(cost, peer), precision, stages
                )


def _score(files: list[str], preset: str, work: Path) -> Cost:
    cost = measure([*CORPUSSCORE, "score", *files, "-o", "run", "--overwrite", "--preset", preset], work)
    verify_columns(work / "run", REPOSITORY)
    return cost


def _cells(cost: Cost, peer: Cost | None) -> list[str]:
    ratio = f"{cost.seconds / peer.seconds:.2f}" if peer else ""
    return [f"{cost.seconds:.1f}", ratio, f"{cost.cpu_seconds:.1f}", megabytes(cost.memory)]
