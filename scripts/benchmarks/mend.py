"""Score slices of a corpus with and without --mend, and compare the gain with what the plain run foretold.

    python scripts/benchmark.py mend SOURCE TARGET [--firsts 100000] [--pairs 30000]

A pair is lost if the plain run keeps it and the mended run has no row of the same two lines.
"""

import argparse
from pathlib import Path

import corpusscore
from benchmarks import corpora
from benchmarks.tables import print_header, print_row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--firsts", type=int, nargs="+", default=[0], help="the lines before each slice")
    parser.add_argument("--pairs", type=int, default=30_000)


def run(arguments: argparse.Namespace, work: Path) -> None:
    pairs, languages = corpora.read_pairs(arguments.sides), corpora.languages_of(arguments.sides)
    print_header("After line", "Kept", "Kept with --mend", "Gain", "Foretold", "Lost")
    for first in arguments.firsts:
        sides = corpora.write_sides(pairs[first : first + arguments.pairs], work / "slice", languages)
        plain, mended = (
            corpusscore.score(*(work / side for side in sides), mend=mend, preset="fast", progress=False)
            for mend in (False, True)
        )
        kept, rows = plain.kept(), mended.table
        unmoved = rows.meta_source_lines[rows.meta_source_lines == rows.meta_target_lines]
        foretold = sum(each.pairs for each in plain.findings if each.kind == "mendable")
        lost = int((~kept.line.astype(str).isin(unmoved)).sum())
        print_row(first, len(kept), len(mended.kept()), len(mended.kept()) - len(kept), foretold, lost)
