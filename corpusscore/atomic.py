"""Write under a temporary name, then rename, so that nothing unfinished looks finished."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_PREFIX = ".unfinished-"


@contextmanager
def replacing(*paths: Path) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`. All are renamed once the block ends well, or none is.

    The temporary names keep their suffixes, and start with a dot so that Parquet readers pass over them.
    """
    temporaries = [path.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}-{path.name}") for path in paths]
    try:
        yield temporaries
        for temporary, path in zip(temporaries, paths, strict=True):
            temporary.replace(path)
    finally:
        for temporary in temporaries:
            temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as (temporary,):
        temporary.write_text(text, encoding="utf-8", newline="")
