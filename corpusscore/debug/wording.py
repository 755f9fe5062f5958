"""Numbers, lists and JSON as `diagnose` and the Watchdog write them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")

# More names than this in a sentence are not read.
MAX_NAMES_SHOWN = 5


def format_number(value: float) -> str:
    """A number to three digits or so, without an exponent where a person would write none."""
    if math.isnan(value):
        return "NaN"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def distinct(items: Iterable[Item], key: Callable[[Item], object]) -> list[Item]:
    """The first item of each key."""
    firsts: dict[object, Item] = {}
    for item in items:
        firsts.setdefault(key(item), item)
    return list(firsts.values())


def listed(names: Sequence[object]) -> str:
    """The first few names, as in "a, b and c"."""
    shown = [str(name) for name in names[:MAX_NAMES_SHOWN]]
    if len(names) > MAX_NAMES_SHOWN:
        shown.append(f"{len(names) - MAX_NAMES_SHOWN:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def listed_lines(lines: Sequence[int]) -> str:
    return f"{'line' if len(lines) == 1 else 'lines'} {listed(lines)}"


def token_name(id_: int, piece: str | None) -> str:
    return f"id {id_}" if piece is None else f"{piece!r} (id {id_})"


def untrained_sentence(tokens: Sequence[str]) -> str:
    return (
        f"The embedding of {listed(tokens)} is far from the usual size, as when a token was never trained, "
        "and that can blow up a gradient. Set it to the mean of the others."
    )


def strict_json(value: Any) -> Any:
    """`value` as JSON can hold it. JSON has no NaN or infinity, so they become "nan", "inf" and "-inf"."""
    if isinstance(value, dict):
        return {key: strict_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(part) for part in value]
    plain = value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if plain else str(value)
