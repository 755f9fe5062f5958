"""The hash by which a run knows its input and its model again."""

from collections.abc import Iterable
from pathlib import Path

import xxhash

_BLOCK_BYTES = 1 << 20


def hash_files(paths: Iterable[Path]) -> str:
    """XXH3-128 of the files' bytes, end to end. Runs store these values, so they must never change."""
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
    return digest.hexdigest()
