"""Measure corpusscore, and print Markdown tables. Each subcommand has its own --help.

commands  times every command, through the command line and through Python
scale     splits the cost of a large run into serial work, the model and the rest
score     times `score` beside OpusFilter
update    times `score --update` beside the first run, and `compare`
kills     kills runs at random moments, and resumes them
losses    times a checkpoint's losses beside CTranslate2 and a transformers loop
encoder   times `score --encoder` beside sentence-transformers' `encode`
feeding   counts the CPU time that it takes to feed a GPU
repair    measures how much of a damaged corpus `repair` restores
mend      measures what `score --mend` saves, beside what a plain run foretells
learning  measures what 100 labels teach the ranking
documents measures how paragraphs, documents and chats are judged
chatter   measures how much of a model's chatter is caught
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

SUBCOMMANDS = [line.split()[0] for line in str(__doc__).splitlines()[2:]]


def main(words: list[str]) -> None:
    layout = argparse.RawDescriptionHelpFormatter
    chooser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    chooser.add_argument("subcommand", choices=SUBCOMMANDS)
    name = chooser.parse_args(words[:1]).subcommand
    # Only the chosen one is imported: Linux counts this process's memory in the peak of those that it starts.
    module = import_module(f"benchmarks.{name}")
    parser = argparse.ArgumentParser(
        f"benchmark.py {name}", description=module.__doc__, formatter_class=layout
    )
    module.add_arguments(parser)
    arguments = parser.parse_args(words[1:])
    with TemporaryDirectory(prefix="corpusscore-benchmark-") as work:
        module.run(arguments, Path(work))


if __name__ == "__main__":
    main(sys.argv[1:])
