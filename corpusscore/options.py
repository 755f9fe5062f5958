"""Options, each declared once, as a field of a dataclass.

The field gives the name, the type and the default, and `option` the help and the allowed values. From that
come the command line's flag, the Python keyword, the entry in the docstring, and the check of the value.
"""

import inspect
import os
import re
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from math import inf
from numbers import Integral
from pathlib import Path
from types import NoneType
from typing import Any, Literal, Self, TypeVar, get_args, get_origin

from corpusscore.arguments import (
    PathLike,
    as_path,
    check_between,
    check_keywords,
    checking_keywords,
    several,
    whole_number,
)
from corpusscore.errors import KeywordError, UsageError

REQUIRED: Any = MISSING

Function = TypeVar("Function", bound=Callable[..., Any])
Spelling = Callable[[str], str]  # an option's name as a message should give it


@dataclass(frozen=True)
class Option:
    """One option. Its help names other options by their flags, which docstrings turn into keywords."""

    help: str
    metavar: str | None = None
    heading: str = ""  # "title" or "title: description". It starts a section of --help.
    choices: Collection[str] = ()
    minimum: int = 1
    maximum: float = inf
    filled: bool = False  # its text must not be empty
    prepare: Callable[[Any], Any] | None = None  # turns a further form of value into the declared type
    only: Literal["command line", "Python"] | None = None
    unset: bool = False  # the keyword's default is None, as where a config file may give the value
    # On the command line:
    short: str | None = None
    positional: bool = False
    required: bool = False
    separator: Literal[" ", ","] | None = None  # between several values; None if the flag is repeated
    # From the field:
    name: str = ""
    annotation: Any = Any
    default: Any = None

    @property
    def is_list(self) -> bool:
        return get_origin(self.annotation) is tuple

    @property
    def kind(self) -> Any:
        """The type of one value: the X of `X`, `X | None` and `tuple[X, ...]`."""
        kinds = [each for each in get_args(self.annotation) if each not in (NoneType, ...)]
        return kinds[0] if len(kinds) == 1 else self.annotation

    @property
    def holds_options(self) -> bool:
        """Whether its value is further options: a dict of keywords, or on the command line their flags."""
        return isinstance(self.kind, type) and issubclass(self.kind, Options)

    @property
    def meaning(self) -> str:
        """The help, with the default unless that is nothing."""
        has_default = type(self.default) in (str, int)
        return f"{self.help} (default: {self.default})" if has_default else self.help

    def checked(self, value: Any, name: str) -> Any:
        """The value in the declared type. One value may stand for a list. Messages call the option `name`."""
        value = self.prepare(value) if self.prepare else value
        if self.is_list:
            return tuple(self._checked(each, name) for each in several(value))
        return self._checked(value, name)

    def _checked(self, value: Any, name: str) -> Any:
        if self.choices and not (isinstance(value, str) and value in self.choices):
            *others, last = self.choices
            raise UsageError(f"{name} must be {', '.join(others)} or {last}, not {value!r}.")
        if self.holds_options and not isinstance(value, self.kind):
            if not isinstance(value, Mapping):
                raise UsageError(f"{name} must be a dict of options, not {value!r}.")
            check_keywords(value, self.kind.names())
            return self.kind.from_keywords(value)
        if self.kind is Path:
            return as_path(value)
        if self.kind is bool:
            if value not in (True, False):
                raise UsageError(f"{name} must be True or False, not {value!r}.")
            return bool(value)
        if self.kind is int:
            value = whole_number(name, value, self.minimum)
        if self.kind in (int, float):
            check_between(name, value, 0, self.maximum)
        elif self.kind == str | int | None and isinstance(value, Integral):
            return int(value)  # JSON cannot hold numpy's integers
        elif self.kind in (str, str | int | None):
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            if not isinstance(value, str):
                wanted = "text" if self.kind is str else "a name or a number"
                raise UsageError(f"{name} must be {wanted}, not {value!r}.")
            if self.filled and not value.strip():
                raise UsageError(f"{name} is empty. Give it a value, or leave it out.")
        return value


def option(help: str, metavar: str | None = None, default: Any = None, **details: Any) -> Any:
    """A field that is an option. `details` are further fields of `Option`."""
    return field(default=default, metadata={"option": Option(help, metavar, **details)})


def switch(help: str, **details: Any) -> Any:
    """An option that is off unless it is given."""
    return option(help, default=False, **details)


def repeated(help: str, metavar: str | None = None, default: Any = (), **details: Any) -> Any:
    """An option that takes several values."""
    return option(help, metavar, default, **details)


def part(declared: type["Options"], *names: str, required: str | None = None) -> Any:
    """A field that holds another class of options, and offers all of them or those with these `names`."""
    offered = [
        replace(each, default=REQUIRED) if each.name == required else each
        for each in declared.declared()
        if each.name in names or not names
    ]
    return field(default_factory=declared, metadata={"part": declared, "offered": offered})


def option_name(name: str) -> str:
    """The flag of an option."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Options:
    """The base of the dataclasses of options. What a user gave goes through `from_keywords`."""

    @classmethod
    def declared(cls) -> list[Option]:
        """The options, with those of the parts."""
        found, heading = [], ""
        for each in fields(cls):
            found += each.metadata.get("offered", [])
            if own := each.metadata.get("option"):
                heading = own.heading or heading
                found += [
                    replace(own, name=each.name, annotation=each.type, default=each.default, heading=heading)
                ]
        return found

    @classmethod
    def names(cls) -> list[str]:
        return [each.name for each in cls.declared()]

    @classmethod
    def from_keywords(cls, given: Mapping[str, Any], spell: Spelling = str) -> Self:
        """The options with the `given` values, each checked. None stands for the default."""
        declared = {each.name: each for each in cls.declared()}
        for name, each in declared.items():
            if each.default is REQUIRED and given.get(name) is None:
                raise KeywordError(f"{spell(name)} is required: {each.help}.")
        values = {}
        for own in fields(cls):
            if "part" in own.metadata:
                values[own.name] = own.metadata["part"].from_keywords(given, spell)
            elif (value := given.get(own.name)) is not None:
                is_option = own.name in declared
                values[own.name] = declared[own.name].checked(value, spell(own.name)) if is_option else value
        return cls(**values)

    def as_words(self, *names: str) -> list[str | Path]:
        """The words of a command that gives these options, or those with these `names`."""
        words: list[str | Path] = []
        for each in self.declared():
            if (names and each.name not in names) or (value := getattr(self, each.name)) == each.default:
                continue
            flag = option_name(each.name)
            if each.kind is bool:
                words += [flag]
            elif each.separator == " ":
                words += [flag, *value]
            else:
                words += [word for one in several(value) for word in flag_with(each.name, one)]
        return words


def flag_with(name: str, value: Any) -> list[str | Path]:
    """The words that give an option one value, which may begin with a hyphen."""
    if isinstance(value, Path):
        return [option_name(name), value]
    return [f"{option_name(name)}={value}"] if str(value).startswith("-") else [option_name(name), str(value)]


def taking(declared: type[Options]) -> Callable[[Function], Function]:
    """A decorator for a public function whose `**keywords` are these options.

    It puts them into the signature and the docstring, and refuses any other keyword.
    """
    options = [each for each in declared.declared() if each.only != "command line"]

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        added = [_parameter(each) for each in options if each.name not in signature.parameters]
        function.__signature__ = signature.replace(parameters=[*named, *added])
        summary, raises, errors = (inspect.getdoc(function) or "").partition("\n\nRaises:")
        function.__doc__ = "\n".join([f"{summary}\n\nArgs:", *map(_entry, options)]) + raises + errors
        return checking_keywords(function)

    return decorate


def _parameter(each: Option) -> inspect.Parameter:
    one: Any = PathLike if each.kind is Path else Mapping[str, Any] if each.holds_options else each.kind
    default = None if each.unset else each.default
    if one is not Any:
        one = one | Sequence[one] if each.is_list else one | None if default is None else one
    default = inspect.Parameter.empty if default is REQUIRED else default
    return inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=one)


def _entry(each: Option) -> str:
    """The option's lines in a docstring."""
    text = re.sub(r"--([a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", each.meaning)
    choices = f" Choices: {', '.join(map(repr, each.choices))}." if each.choices else ""
    entry = f"{each.name}: {text}.{choices}"
    return textwrap.fill(
        entry, 100, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False
    )
