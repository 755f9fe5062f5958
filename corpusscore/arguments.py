"""The forms in which the Python functions take their arguments, and their checks."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import wraps
from math import inf
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from corpusscore.errors import KeywordError, UsageError
from corpusscore.text.display import shortened

PathLike = str | os.PathLike[str]

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def checking_keywords(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A decorator for public functions, which turns a misspelt keyword into a message with the likely one."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        check_keywords(keywords, known)
        return function(*arguments, **keywords)

    return checked


def check_keywords(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise KeywordError(f"there is no keyword {name!r} here. {suggestion(name, known)}")


def suggestion(name: str, known: Collection[str]) -> str:
    """What to tell a user who gave an unknown name: the closest one, or else all."""
    close = get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known)}."


def several(given: Any) -> tuple[Any, ...]:
    """The argument as a tuple. One name, path or number may stand in place of a list of them."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | os.PathLike):
        return tuple(given)
    return () if given is None else (given,)


def as_path(given: PathLike) -> Path:
    """The argument as a path, with `~` expanded."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"expected a path, and found {shortened(repr(given), 60)}.")
    # Path.expanduser raises for a name such as ~draft.tsv, which a shell leaves as it is.
    return Path(os.path.expanduser(given))  # noqa: PTH111


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    """The argument `name` as an int of `minimum` or more. Refuses True and 1.5."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise UsageError(f"{name} must be a whole number of {minimum} or more, not {value!r}.")
    return int(value)


def check_between(name: str, value: object, minimum: float, maximum: float = inf) -> None:
    """Refuse an argument that is neither None nor a number within the bounds."""
    if value is not None and not (isinstance(value, Real) and minimum <= float(value) <= maximum):
        allowed = f"from {minimum} to {maximum}" if maximum < inf else f"of {minimum} or more"
        raise UsageError(f"{name} must be a number {allowed}, not {value!r}.")
