"""What a user can say about how to read a corpus."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InputOptions:
    """Each is found from the input where it is None. A column is a name, or a number from 1."""

    source_column: str | int | None = None
    target_column: str | int | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    encoding: str | None = None
