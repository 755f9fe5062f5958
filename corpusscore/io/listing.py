"""A list of corpora, under `corpora` in a YAML file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corpusscore.arguments import as_path
from corpusscore.errors import UsageError
from corpusscore.io.options import InputOptions
from corpusscore.settings import CORPORA, read_yaml

SUFFIXES = (".yaml", ".yml")
_KEYS = ("name", "path", *InputOptions.names())


@dataclass(frozen=True)
class Listed:
    """One entry: a file, a folder, or a source's and a target's file."""

    paths: tuple[Path, ...]  # absolute
    name: str | None
    options: dict[str, Any]


def read_listing(path: Path) -> list[Listed]:
    """The entries of the list. Their paths start from the file's own folder."""
    stored = read_yaml(path, as_text=True)
    entries = stored.get(CORPORA) if isinstance(stored, dict) else None
    if isinstance(entries, dict):
        entries = [{**_as_mapping(entry), "name": name} for name, entry in entries.items()]
    if not (isinstance(entries, list) and entries):
        raise UsageError(
            f"{path} lists no corpora. Give a corpus, or write `{CORPORA}:` there, and under it a line such "
            "as `- crawl.tsv` or `- [news.en, news.de]` for each."
        )
    return [_entry(_as_mapping(entry), path, number) for number, entry in enumerate(entries, 1)]


def _as_mapping(entry: Any) -> dict[str, Any]:
    given = entry if isinstance(entry, dict) else {"path": entry}
    return {str(key).replace("-", "_"): value for key, value in given.items()}


def _entry(given: dict[str, Any], file: Path, number: int) -> Listed:
    where = f"{file}, corpus {number}"
    for key in given.keys() - set(_KEYS):
        raise UsageError(f"{where}: unknown key {key!r}. There are: {', '.join(_KEYS)}.")
    paths, name = given.pop("path", None), given.pop("name", None)
    paths = paths if isinstance(paths, list) else [paths]
    if len(paths) not in (1, 2) or not all(path and isinstance(path, str) for path in paths):
        raise UsageError(f"{where}: path must be a file, a folder, or two files as in [news.en, news.de].")
    if not isinstance(name, str | None):
        raise UsageError(f"{where}: name must be text.")
    options = InputOptions.from_keywords(given, lambda key: f"{where}: {key}")
    # A link keeps its own name, which may give the languages.
    places = (Path(os.path.abspath(file.parent / as_path(path))) for path in paths)  # noqa: PTH100
    return Listed(tuple(places), name, {key: getattr(options, key) for key, value in given.items() if value})
