"""Measure what 100 labels teach the ranking, and whether the estimate's intervals hold.

    python scripts/benchmark.py learning DATA [--wrong 0.1] [--use COLUMN]

Each labelled set of 1,000 pairs or more is scored without its unlabelled pairs. A simulated review gives
people's labels to the pairs that `to_review` offers, ten at a time. F1 is on the pairs that got no label.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score, precision_recall_curve

import corpusscore
from benchmarks.corpora import read_lines, write_lines
from benchmarks.tables import print_header, print_row

FEWEST_PAIRS, AT_A_TIME = 1000, 10
PARTS = ("corpus", "export", "dropped")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--sets", default="labelled/*.tsv", help="a pattern within DATA")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each set, each with its own review")
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--wrong", type=float, default=0.0, help="the share of labels to turn round")
    parser.add_argument(
        "--use", action="append", default=[], help="weigh this column, in the sets that have it"
    )
    parser.add_argument("--preset", default="default")


def run(arguments: argparse.Namespace, work: Path) -> None:
    print_header("Set", "First cut", "Best cut", "Learnt", *(f"Interval held: {part}" for part in PARTS))
    figures = []
    for path in sorted(arguments.data.glob(arguments.sets)):
        header, *rows = read_lines(path)
        if len(rows) >= FEWEST_PAIRS and set(arguments.use) <= set(header.split("\t")):
            write_lines([header, *(row for row in rows if row.split("\t")[3])], work / path.name)
            reviews = [_review(work / path.name, seed, arguments) for seed in range(arguments.seeds)]
            figures.append(np.mean(reviews, axis=0))
            print_row(path.stem, *(f"{figure:.3f}" for figure in figures[-1]))
    print_row("**Mean**", *(f"{figure:.3f}" for figure in np.mean(figures, axis=0)))


def _review(path: Path, seed: int, arguments: argparse.Namespace) -> list[float]:
    scored = corpusscore.score(path, quoting="none", preset=arguments.preset, seed=seed, progress=False)
    first = scored.table[["score", "flagged"]].copy()
    bad = (scored.table.meta_bad == "1").to_numpy()
    unlabelled = np.ones_like(bad)
    wrong = iter(
        np.random.default_rng(seed).permutation(arguments.labels) < arguments.wrong * arguments.labels
    )
    for _ in range(arguments.labels // AT_A_TIME):
        for line in scored.to_review(AT_A_TIME).line:
            scored.mark(line, keep=bool(bad[line - 1] == next(wrong)))
            unlabelled[line - 1] = False
    scored.learn(use=arguments.use)
    truth, estimate = bad[unlabelled], scored.estimate()
    precision, recall, _ = precision_recall_curve(truth, first.score[unlabelled])
    kept = scored.table.line.isin(scored.kept().line).to_numpy()
    intervals = zip((estimate.loc[part] for part in PARTS), (bad, bad[kept], bad[~kept]), strict=True)
    return [
        f1_score(truth, first.flagged[unlabelled]),
        (2 * precision * recall / (precision + recall + 1e-9)).max(),
        f1_score(truth, scored.table.flagged[unlabelled]),
        *(part.low - 1e-9 <= pairs.mean() <= part.high + 1e-9 for part, pairs in intervals),
    ]
