"""`corpusscore score`"""

import argparse
from pathlib import Path

from corpusscore import run_files
from corpusscore.cli.options import (
    add_corpus_arguments,
    add_fitting_arguments,
    add_hardware_arguments,
    add_input_arguments,
    add_model_arguments,
    job_from,
)
from corpusscore.progress import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser, "RUN", "the folder to write; the same command resumes an unfinished run")
    parser.add_argument(
        "--against",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="test sets: a record that holds one of their sentences is flagged as test_overlap",
    )
    add_input_arguments(parser)
    model = add_model_arguments(parser)
    model.add_argument(
        "--reverse-model", metavar="MODEL", help="a pretrained model from target to source, beside --model"
    )
    fitting = add_fitting_arguments(parser)
    fitting.add_argument(
        "--trusted",
        nargs="+",
        metavar="CORPUS",
        help="fit on this clean corpus, and judge the other by it; for a corpus that is mostly noise",
    )
    add_hardware_arguments(parser).add_argument(
        "--scheduler", metavar="ADDRESS", help="score on the Dask cluster at this address"
    )


def run(arguments: argparse.Namespace) -> int:
    job = job_from(arguments)

    from corpusscore.commands.score import score_corpus
    from corpusscore.views.terminal import print_summary

    try:
        folder = score_corpus(job, arguments.out)
    except KeyboardInterrupt:
        if (arguments.out / run_files.UNFINISHED / run_files.PLAN).exists():
            say(f"\nThe work so far is kept in {arguments.out}. The same command goes on from there.")
        raise
    print_summary(folder)
    return 0
