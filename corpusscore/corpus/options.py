"""What a user can say about how to read a corpus."""

from dataclasses import dataclass
from numbers import Integral

from corpusscore.errors import UsageError


@dataclass(frozen=True)
class InputOptions:
    """Each is found from the input where it is None. A column is a name, or a number from 1."""

    source_column: str | int | None = None
    target_column: str | int | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_column = name.endswith("_column")
            if is_column and isinstance(value, Integral):
                object.__setattr__(self, name, int(value))  # run.json cannot hold numpy's integers
            elif not isinstance(value, str | None):
                wanted = "a name or a number" if is_column else "text"
                raise UsageError(f"{name} must be {wanted}, not {value!r}.")
