"""The command line of `corpusscore check`."""

import argparse
import json
import sys
from dataclasses import fields
from pathlib import Path

from corpusscore.cli.options import add_escape_formulas, add_input_arguments, input_options

GATE_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exits with 1 for unequal line counts, a shift, a line separator, or an empty, undecodable or "
        "malformed pair, and for any pair that your training set-up cannot take."
    )
    parser.add_argument(
        "corpus",
        nargs="+",
        metavar="CORPUS",
        help="two line-aligned files, one file that holds both sides, a folder or list of corpora, or -",
    )
    parser.add_argument("--json", action="store_true", help="print pairs, counts and findings as JSON")
    parser.add_argument(
        "--against",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="test sets: a record that holds one of their sentences has the reason test_overlap",
    )
    parser.add_argument(
        "--fail-on",
        action="extend",
        type=_comma_separated,
        default=[],
        metavar="REASON[:SHARE]",
        help="also exit with 1 for this reason, as in test_overlap or duplicate:5%%; "
        "a share relaxes a default gate, as in empty:0.001",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="threads (default: the available cores)")
    _add_output_arguments(parser)
    _add_setup_arguments(parser)
    add_input_arguments(parser)


def _add_output_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "--to",
        type=Path,
        nargs="+",
        default=[],
        metavar="OUT",
        help="write the pairs that pass; the paths' number and suffixes choose the format",
    )
    for option, meaning in (
        ("--keep", "forgive this reason, and no other that the pair has"),
        ("--drop", "also leave out the pairs with this reason, such as duplicate"),
    ):
        group.add_argument(
            option, action="extend", type=_comma_separated, default=[], metavar="REASON", help=meaning
        )
    group.add_argument(
        "--fix",
        action="store_true",
        help="mend mojibake, character references, control characters, Unicode composition and decoration "
        "before judging; --to writes the mended text and a log, and without it examples are shown",
    )
    add_escape_formulas(group.add_argument)
    group.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")


def _add_setup_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your training set-up")
    group.add_argument(
        "--tokenizer",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="SPM",
        help="your SentencePiece model, or the source's and the target's",
    )
    group.add_argument(
        "--max-length",
        type=int,
        metavar="N",
        help="the most tokens on a side, the end token included; words without --tokenizer (default: 512)",
    )
    group.add_argument("--vocab-size", type=int, metavar="V", help="the rows of your embedding")


def _comma_separated(text: str) -> list[str]:
    return text.split(",")


def run(arguments: argparse.Namespace) -> int:
    from corpusscore.commands.check import CheckOptions, check_corpus
    from corpusscore.corpus.outputs import is_stream

    options = CheckOptions(
        **{option.name: getattr(arguments, option.name) for option in fields(CheckOptions)}
    )
    result = check_corpus(arguments.corpus, input_options(arguments), options)
    file = sys.stderr if any(map(is_stream, options.to)) else sys.stdout
    if arguments.json:
        print(json.dumps(result.to_json(), indent=2), file=file)
    else:
        from corpusscore.views.check import print_check

        print_check(result, file)
    return GATE_FAILED if result.failures else 0
