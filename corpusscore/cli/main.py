"""The `corpusscore` command: flags from the declared options, and errors as messages and exit statuses."""

import argparse
import atexit
import gc
import os
import shlex
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from corpusscore.commands.options import COMMANDS
from corpusscore.errors import CorpusScoreError
from corpusscore.options import REQUIRED, Option, Options, option_name
from corpusscore.stopping import interrupting_on_stop_signals
from corpusscore.text.display import printable_lines
from corpusscore.version import __version__

# Status 1 is `check`'s verdict on a corpus, so nothing else may give it.
BAD_INPUT = 2
CRASHED = 70  # EX_SOFTWARE of sysexits.h
SIGNALLED = 128  # plus the signal's number, as shells have it
PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable_lines(message))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="corpusscore",
        description="Find the sentence pairs that break machine-translation training.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"corpusscore {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, options in COMMANDS.items():
        summary, _, epilogue = (options.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=epilogue, allow_abbrev=False
        )
        sections: dict[str, Any] = {"": command}
        for each in options.declared():
            title, _, description = each.heading.partition(": ")
            if title not in sections:
                sections[title] = command.add_argument_group(title, description or None)
            if each.only != "Python":
                _add_argument(sections[title], each)
    return parser


def _add_argument(section: argparse.ArgumentParser, option: Option) -> None:
    """Add the option's flag. It is None unless given, and `from_keywords` checks its value."""
    form: dict[str, Any] = {"metavar": option.metavar}
    meaning = option.meaning
    if option.kind is bool:
        form = {"action": "store_true"}
    elif option.separator == ",":
        form |= {"action": "extend", "type": lambda text: text.split(",")}
        meaning += "; repeat it, or use commas"
    elif option.is_list and (option.separator or option.positional):
        # With nargs="*", argparse would not find the positional arguments that come after an option.
        form |= {"action": "extend", "nargs": "+"}
    elif option.is_list:
        form |= {"action": "append"}
        meaning += "; may be repeated"
    elif option.holds_options:
        form |= {"type": partial(_parsed_flags, option)}
        meaning += ", in quotes"
    elif option.choices:
        form |= {"choices": option.choices}
    if option.kind in (int, float):
        form["type"] = option.kind
    names = [option.name] if option.positional else filter(None, [option.short, option_name(option.name)])
    action = section.add_argument(*names, help=meaning.replace("%", "%%"), default=None, **form)
    action.required = option.required or option.default is REQUIRED


def _parsed_flags(option: Option, text: str) -> Options:
    parser = _Parser(prog=f"corpusscore {option_name(option.name)}", allow_abbrev=False)
    for each in option.kind.declared():
        _add_argument(parser, each)
    try:
        words = shlex.split(text)
    except ValueError:
        parser.error("a quotation mark is not closed")
    return option.kind.from_keywords(vars(parser.parse_args(words)), spell=option_name)


def main(argv: Sequence[str] | None = None) -> int:
    # Walking all of torch's objects for cycles, often and again at the exit, costs a small run seconds.
    gc.set_threshold(50_000)
    atexit.register(_skip_last_collection)
    words = list(sys.argv[1:] if argv is None else argv)
    with interrupting_on_stop_signals() as received:
        try:
            return _run(words)
        except (Exception, KeyboardInterrupt) as error:
            if received or _is_interrupt(error):
                return _end("interrupted", SIGNALLED + (received[0] if received else signal.SIGINT))
            return _end_on(error)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which prints a page about leaks if its objects outlive the collection
        gc.freeze()


def _run(words: list[str]) -> int:
    given = vars(build_parser().parse_args(words))
    options = COMMANDS[given["command"]].from_keywords(given, spell=option_name)
    try:
        status: int = import_module(f"corpusscore.commands.{given['command']}").run(options)
    except SystemExit as error:
        raise RuntimeError(f"a library tried to exit with {error.code!r}") from error
    sys.stdout.flush()
    return status


def _is_interrupt(error: BaseException | None) -> bool:
    """Whether Ctrl-C is behind the error. Compiled code that it reaches raises an error of its own."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__context__))


def _end_on(error: BaseException) -> int:
    if isinstance(error, BrokenPipeError):
        # The reader has left, as `head` does. Python flushes again at exit, which must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    if isinstance(error, CorpusScoreError | OSError):
        return _end(str(error), BAD_INPUT)
    if isinstance(error, MemoryError):
        return _end("out of memory. Give the job more, or fewer --workers.", CRASHED)
    trace = "".join(traceback.format_exception(error)).rstrip()
    return _end(f"crashed, which says nothing about the corpus. Please report this:\n{trace}", CRASHED)


def _end(message: str, status: int) -> int:
    with suppress(OSError, ValueError):  # standard error may be full or closed
        print(f"corpusscore: {printable_lines(message)}", file=sys.stderr, flush=True)
    return status
