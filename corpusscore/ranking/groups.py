"""Which group each pair belongs to, under `--group-by`."""

import re

from corpusscore.corpus.chunk import Chunk

# For Python's `re` and for Arrow alike, on lower-case text. Crawls often leave out the scheme.
HOST = (
    r"^\s*(?:[a-z][a-z0-9+.-]*://(?:[^/?#@\s]*@)?)?(?:www\.)?"
    r"(?P<host>[^/?#:\s]+\.[^/?#:\s]+)(?::[0-9]+)?(?:[/?#]|\s*$)"
)


def groups_of(chunk: Chunk, column: str | None) -> list[str | None] | None:
    """The column's values, with each URL cut to its host. None if there is no such column."""
    if column is None or column not in chunk.meta:
        return None
    host = re.compile(HOST)
    return [
        match["host"] if value and "/" in value and (match := host.match(value.lower())) else value
        for value in chunk.meta[column]
    ]
