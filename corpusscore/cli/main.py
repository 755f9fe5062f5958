"""The `corpusscore` command: the one place where errors become messages and exit statuses."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from corpusscore.errors import CorpusScoreError
from corpusscore.version import __version__

# Each has a module here with `add_arguments(parser)` and `run(arguments) -> int`. Those modules import
# the library inside `run`, so that `--help` answers at once.
COMMANDS = {
    "score": "rank a corpus's pairs, worst first",
    "check": "run the guards alone, without a model",
    "show": "print a run's summary and worst pairs",
    "export": "write the filtered dataset",
    "repair": "realign files that have slipped out of step",
    "train": "fit a reference model for reuse",
    "loss": "print each pair's loss under a model",
    "filter": "pass good tab-separated pairs from standard input to standard output",
    "diagnose": "say why a pair is non-finite, and measure its gradient",
}

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    """The parser, with the options of every command or of `only` one."""
    parser = argparse.ArgumentParser(
        prog="corpusscore",
        description="Find the sentence pairs that break machine-translation training.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"corpusscore {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if only in (None, name):
            module = import_module(f"corpusscore.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(handler=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = build_parser(only=words[0] if words else "").parse_args(words)
    try:
        status: int = arguments.handler(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python flushes again at exit, which must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (CorpusScoreError, OSError) as error:
        print(f"corpusscore: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("corpusscore: interrupted", file=sys.stderr)
        return INTERRUPTED
    return status
