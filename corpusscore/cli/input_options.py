"""The options that every command takes on how to read a corpus."""

import argparse
from dataclasses import fields

from corpusscore.corpus.options import InputOptions


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("input", "Each is found from the input where that is unambiguous.")
    group.add_argument("--source-column", metavar="COLUMN", help="a name, or a number from 1")
    group.add_argument("--target-column", metavar="COLUMN", help="a name, or a number from 1")
    group.add_argument("--source-lang", metavar="TAG", help="the source's language, such as en or pt-BR")
    group.add_argument("--target-lang", metavar="TAG", help="the target's language")
    group.add_argument("--encoding", metavar="NAME", help="for text that is not Unicode, such as cp1252")


def input_options(arguments: argparse.Namespace) -> InputOptions:
    return InputOptions(**{option.name: getattr(arguments, option.name) for option in fields(InputOptions)})
