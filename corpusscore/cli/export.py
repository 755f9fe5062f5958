"""The command line of `corpusscore export`."""

import argparse
import sys
from pathlib import Path

from corpusscore.cli.options import add_escape_formulas
from corpusscore.reasons import REASONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a folder that `corpusscore score` wrote")
    outputs = parser.add_argument(
        "outputs",
        nargs="+",
        default=[],
        type=Path,
        metavar="OUT",
        help="two line-aligned files; one in the input's format or .tsv, .csv, .jsonl, .parquet or .tmx; "
        "or for a folder, a new folder",
    )
    # With nargs="*", argparse would not find outputs that come after an option.
    outputs.required = False
    _add_cuts(parser)
    _add_selection(parser)
    _add_exceptions(parser)
    files = parser.add_argument_group("files").add_argument
    files("--rejects", type=Path, metavar="FILE", help="write the dropped pairs, with their reasons")
    files("--weights", type=Path, metavar="FILE", help="write a weight, 1 - score, for each exported line")
    files("--card", type=Path, metavar="FILE", help="write a data card in Markdown, with the commands used")
    files(
        "--prompt",
        metavar="TEXT",
        help="write JSON Lines of messages, with this template as the user's turn: it has {source}, and may "
        "have {source_lang} and {target_lang}",
    )
    add_escape_formulas(files)
    files("--dry-run", action="store_true", help="only count")
    files(
        "--input", type=Path, nargs="+", default=[], metavar="PATH", help="where the corpus is, if it moved"
    )
    files("--overwrite", action="store_true", help="replace files that exist, though never the input")


def _add_cuts(parser: argparse.ArgumentParser) -> None:
    cut = parser.add_argument_group(
        "the cut", "By default the flagged pairs go. These replace that cut, and a pair must pass all given."
    ).add_argument
    cut("--max-score", type=float, metavar="S", help="keep the pairs that score S or less")
    cut("--max-loss", type=float, metavar="L", help="keep the pairs with a loss of L or less")
    cut("--keep-fraction", type=float, metavar="F", help="keep this share of the pairs, the best by rank")
    cut("--word-budget", type=int, metavar="N", help="keep the best pairs, up to N words")
    cut(
        "--word-side",
        choices=("source", "target"),
        default="source",
        help="whose words the budget counts (default: %(default)s)",
    )


def _add_selection(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument_group(
        "selection", "These choose among the pairs that are left."
    ).add_argument
    option(
        "--unique",
        type=_comma_separated,
        action="extend",
        default=[],
        metavar="pair|source|target|template",
        help="keep the best-ranked of each set of repeats; template ignores digits, names and addresses",
    )
    option("--best", type=int, metavar="N", help="keep exactly the N best, or all if they are fewer")
    option(
        "--balance",
        type=float,
        metavar="P",
        help="share --best or the word budget among groups by size^P: 1 as they come, 0 equally",
    )
    option(
        "--balance-by",
        metavar="COLUMN",
        help="the groups: languages, corpus or a column (default: languages, or corpus in one pair)",
    )


def _comma_separated(text: str) -> list[str]:
    return text.split(",")


def _add_exceptions(parser: argparse.ArgumentParser) -> None:
    exception = parser.add_argument_group(
        "exceptions",
        "These win over the cut, and earlier ones over later. A pair with a test sentence stays out "
        f"unless --keep names test_overlap. Reasons: {', '.join(REASONS)}.",
    ).add_argument
    exception("--keep-lines", type=Path, metavar="FILE", help="keep these pairs: a number or range a line")
    exception("--drop-lines", type=Path, metavar="FILE", help="drop these pairs")
    exception(
        "--decisions",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="decisions saved from the report; RUN/decisions.tsv always applies",
    )
    for verb, meaning in (
        ("keep", "forgive this reason: keep the pairs that have no other"),
        ("drop", "drop every pair with this reason"),
    ):
        exception(
            f"--{verb}",
            type=_comma_separated,
            action="extend",
            default=[],
            metavar="REASON",
            help=f"{meaning}; repeat it, or use commas",
        )


def run(arguments: argparse.Namespace) -> int:
    from corpusscore.commands.export import Destinations, export
    from corpusscore.corpus.outputs import is_stream
    from corpusscore.progress import say
    from corpusscore.run.criteria import Criteria
    from corpusscore.run.folder import RunFolder
    from corpusscore.views.export import print_export

    criteria = Criteria(
        keep_lines=arguments.keep_lines,
        drop_lines=arguments.drop_lines,
        decisions=tuple(arguments.decisions),
        keep=tuple(arguments.keep),
        drop=tuple(arguments.drop),
        max_score=arguments.max_score,
        max_loss=arguments.max_loss,
        keep_fraction=arguments.keep_fraction,
        word_budget=arguments.word_budget,
        word_side=arguments.word_side,
        unique=tuple(arguments.unique),
        best=arguments.best,
        balance=arguments.balance,
        balance_by=arguments.balance_by,
    )
    to = Destinations(
        tuple(arguments.outputs),
        arguments.rejects,
        arguments.weights,
        arguments.overwrite,
        arguments.escape_formulas,
        arguments.card,
        arguments.prompt,
    )
    result = export(RunFolder(arguments.run), criteria, to, arguments.input, arguments.dry_run)
    print_export(result, sys.stderr if any(map(is_stream, result.files)) else sys.stdout)
    for note in result.notes:
        say(note)
    return 0
