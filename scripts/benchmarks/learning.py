"""Measure what 100 labels teach the ranking, and whether the estimate's intervals hold.

    python scripts/benchmark.py learning DATA [--wrong 0.1] [--use COLUMN]

Each labelled set of 1,000 pairs or more is scored once, without its unlabelled pairs. A simulated review
gives people's labels to the pairs that are offered, ten at a time, and fits what `learn` would. F1 is on the
pairs that got no label.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score, precision_recall_curve

import corpusscore
from benchmarks.corpora import read_lines, write_lines
from benchmarks.tables import print_header, print_row
from corpusscore.review.review import Review
from corpusscore.store.decisions import Decision
from corpusscore.store.folder import RunFolder

FEWEST_PAIRS, AT_A_TIME = 1000, 10
PARTS = ("corpus", "export", "dropped")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--sets", default="labelled/*.tsv", help="a pattern within DATA")
    parser.add_argument("--seeds", type=int, default=15, help="reviews of each set, each in its own order")
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--wrong", type=float, default=0.0, help="the share of labels to turn round")
    parser.add_argument(
        "--use", action="append", default=[], help="weigh this column, in the sets that have it"
    )
    parser.add_argument(
        "--runs", type=Path, help="keep the runs in this folder, and use those that are there"
    )


def run(arguments: argparse.Namespace, work: Path) -> None:
    held = (f"Interval held: {part}" for part in PARTS)
    print_header("Set", "First cut", "Best cut", "Learnt", *held, "Width for the export")
    figures, work = [], arguments.runs or work
    for path in sorted(arguments.data.glob(arguments.sets)):
        header, *rows = read_lines(path)
        if len(rows) >= FEWEST_PAIRS and set(arguments.use) <= set(header.split("\t")):
            write_lines([header, *(row for row in rows if row.split("\t")[3])], work / path.name)
            scored = corpusscore.score(work / path.name, out=work / path.stem, quoting="none", progress=False)
            bad, folder = (scored.table.meta_bad == "1").to_numpy(), RunFolder(scored.path)
            reviews = [_review(folder, bad, seed, arguments) for seed in range(arguments.seeds)]
            figures.append(np.mean(reviews, axis=0))
            print_row(path.stem, *(f"{figure:.3f}" for figure in figures[-1]))
    print_row("**Mean**", *(f"{figure:.3f}" for figure in np.mean(figures, axis=0)))


def _review(folder: RunFolder, bad: np.ndarray, seed: int, arguments: argparse.Namespace) -> list[float]:
    review, decisions = Review(folder, arguments.use, seed), dict[int, Decision]()
    wrong = iter(
        np.random.default_rng(seed).permutation(arguments.labels) < arguments.wrong * arguments.labels
    )
    for _ in range(arguments.labels // AT_A_TIME):
        for at in review.to_judge(review.marks(decisions), AT_A_TIME) - 1:
            decisions[int(review.index.hashes[at])] = Decision(bool(bad[at] == next(wrong)), "")
    marks = review.marks(decisions)
    lesson, unlabelled = review.lesson(marks), marks.verdicts == 0
    flagged = np.concatenate([lesson.evidence(each) for each in review.inputs.of_every_pair()]) >= 0
    kept, truth, first = marks.kept(flagged), bad[unlabelled], review.first_evidence[unlabelled]
    estimate = review.estimate(marks, flagged, kept, len(marks), lesson.lean)
    precision, recall, _ = precision_recall_curve(truth, first)
    intervals = zip((getattr(estimate, part) for part in PARTS), (bad, bad[kept], bad[~kept]), strict=True)
    return [
        f1_score(truth, first >= 0),
        (2 * precision * recall / (precision + recall + 1e-9)).max(),
        f1_score(truth, flagged[unlabelled]),
        *(not part.pairs or part.low - 1e-9 <= pairs.mean() <= part.high + 1e-9 for part, pairs in intervals),
        (estimate.export.high or 0) - (estimate.export.low or 0),
    ]
