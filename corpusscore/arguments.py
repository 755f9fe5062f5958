"""The forms in which the Python functions take their arguments."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


def several(given: Any) -> tuple[Any, ...]:
    """One name or path may stand in place of a list of them."""
    return (given,) if isinstance(given, str | os.PathLike) else () if given is None else tuple(given)


def paths(given: PathLike | Sequence[PathLike]) -> tuple[Path, ...]:
    return tuple(Path(path).expanduser() for path in several(given))


def corpus_inputs(source: Any, target: Any) -> tuple[Any, ...]:
    """Without a target, the source holds both sides."""
    return (source,) if target is None else (source, target)
