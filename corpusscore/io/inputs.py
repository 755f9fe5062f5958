"""The files behind a corpus: finding them, copying what cannot be read twice, and knowing them again."""

import json
import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.errors import DamagedFile, InputError, UsageError
from corpusscore.io import listing
from corpusscore.io.files import InputFile, unreadable
from corpusscore.io.formats.downloads import Part, held_out_among, is_hidden, sorted_out
from corpusscore.io.formats.folders import parts_among
from corpusscore.io.lines import changed_while_read
from corpusscore.io.options import InputOptions
from corpusscore.parallel import ordered_map
from corpusscore.text.hashing import hash_files

STANDARD_STREAM = "-"
# They tell a run of ours, which is no part of the corpus around it, from another tool's.
_MANIFEST_KEYS = {"format_version", "signature", "first_reasons"}


@dataclass(frozen=True)
class Input:
    """One file of a corpus, with what is needed to notice a change in it."""

    file: InputFile
    state: tuple[int, int]  # size and time of change when it was opened
    copied: bool = False  # it lies in the spool
    part: str | None = None  # its name in its folder

    def check_unchanged(self) -> None:
        if _state(self.file) != self.state:
            raise changed_while_read(self.file.name)

    @cached_property
    def hash(self) -> str:
        content = _content_hash(self.file)
        self.check_unchanged()
        return content

    def describe(self) -> dict[str, Any]:
        path = self.file.path.name if self.copied else str(self.file.path)
        read = {"first_read": {"path": self.file.first_name}, "copied": self.copied, "part": self.part}
        return {"path": path, "hash": self.hash, "bytes": self.state[0], **read}


@dataclass(frozen=True)
class Inputs:
    """The files of a corpus, and their folder if the corpus is one."""

    files: tuple[Input, ...]
    folder: Path | None = None
    skipped: tuple[str, ...] = ()  # in the folder
    # If a config file lists the corpora: that file, and their parts. The folder is the one that holds all.
    listed_in: Path | None = None
    listed: tuple[Part, ...] = ()


def find_inputs(paths: Sequence[Path], spool: Path, options: InputOptions | None = None) -> Inputs:
    """The files at these paths, or that they list. Pipes and standard input are copied into `spool`."""
    if len(paths) == 1 and paths[0].suffix.lower() in listing.SUFFIXES and not paths[0].is_dir():
        return _find_listed(paths[0], spool, options or InputOptions())
    if len(paths) == 1 and paths[0].is_dir():
        return _list_folder(paths[0], spool)
    for path in paths:
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Give a folder alone, or two files.")
    if len(paths) == 2 and (paths[0] == paths[1] or is_same_file(*paths)):
        raise UsageError(
            f"{paths[0]} and {paths[1]} are the same file. Give a file that holds both sides once."
        )
    # Side by side, since one program may be feeding both pipes.
    return Inputs(tuple(ordered_map(partial(_input_at, spool=spool), paths, len(paths))))


def copied_input(write: Callable[[IO[bytes]], object], name: str, first_name: str, spool: Path) -> Input:
    """What `write` writes, as a file in `spool`. It is named by its content, so it replaces no other."""
    spool.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=spool) as folder:
        file = InputFile(Path(folder, "copy"), name, first_name)
        with file.path.open("wb") as sink:
            write(sink)
        path = spool.absolute() / f"input-{_content_hash(file)}"
        if not path.exists():
            file.path.replace(path)
    file = replace(file, path=path)
    return Input(file, _state(file), copied=True)


def find_again(description: Mapping[str, Any], spool: Path, moved: Sequence[Path]) -> Inputs:
    """The described inputs, where they were or where they have moved to. Each must be unchanged."""
    entries = description["files"]
    folder = description["folder"] and (moved[0] if moved else Path(description["folder"]["path"]))
    if not moved:
        paths = [spool / entry["path"] if entry["copied"] else Path(entry["path"]) for entry in entries]
    elif len(moved) == 1 and moved[0].is_dir():
        paths = [moved[0] / (entry["part"] or Path(entry["path"]).name) for entry in entries]
    elif len(moved) == len(entries) and not folder:
        paths = list(moved)
    else:
        was = "a folder" if folder else ("one file", "two files")[len(entries) - 1]
        raise UsageError(f"The input was {was}, so its new place must be {was} too.")
    found = []
    for entry, path in zip(entries, paths, strict=True):
        if not path.is_file():
            raise InputError(
                f"The input {path} is no longer there. If it has moved, give its place with --input."
            )
        first_name = entry["first_read"]["path"]
        name = first_name if entry["copied"] and not moved else str(path)
        file = InputFile(path.absolute(), name, first_name)
        found.append(Input(file, _state(file), entry["copied"] and not moved, entry["part"]))
        if found[-1].state[0] != entry["bytes"] or found[-1].hash != entry["hash"]:
            if found[-1].copied:
                raise DamagedFile(f"{path}, the run's copy of {name}, is damaged. Score the corpus again.")
            raise InputError(
                f"{name} has changed: it is not the file that was scored as {first_name}, so the scores "
                "do not fit its lines. Give the original with --input, or score it again."
            )
    return Inputs(tuple(found), folder and folder.absolute())


def _content_hash(file: InputFile) -> str:
    try:
        return hash_files([file.path])
    except OSError as error:
        raise unreadable(file.name, error) from None


def is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def _input_at(path: Path, spool: Path) -> Input:
    if str(path) == STANDARD_STREAM:
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("- reads standard input, but nothing is piped in.")
        return copied_input(partial(copyfileobj, sys.stdin.buffer), "standard input", "standard input", spool)
    try:
        # /dev/stdin may lead to a regular file now, but will lead elsewhere when the run is read again.
        if stat.S_ISREG(path.stat().st_mode) and not str(path).startswith(
            ("/dev/stdin", "/dev/fd/", "/proc/")
        ):
            file = InputFile(path.absolute(), str(path), str(path.absolute()))
            return Input(file, _state(file))
        with path.open("rb") as stream:
            return copied_input(partial(copyfileobj, stream), str(path), str(path), spool)
    except OSError as error:
        raise unreadable(str(error.filename or path), error) from None


def _list_folder(folder: Path, spool: Path) -> Inputs:
    def fail(error: OSError) -> None:
        raise unreadable(str(error.filename), error)

    names: list[str] = []
    runs: list[str] = []
    seen = {folder.resolve()}
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        within = Path(parent).relative_to(folder)
        names += [(within / name).as_posix() for name in files]
        names += [f"{(within / name).as_posix()}/" for name in folders if is_hidden(name)]
        inner = {name: Path(parent, name).resolve() for name in folders if not is_hidden(name)}
        left_out = [name for name, path in inner.items() if _is_run(path, spool)]
        runs += [f"{(within / name).as_posix()}/" for name in left_out if _shows_files(inner[name])]
        folders.clear()
        # A link such as latest -> v2 yields to the folder itself.
        for name in sorted(inner, key=lambda name: (inner[name].name != name, name)):
            if inner[name] not in seen and name not in left_out:
                folders.append(name)
            seen.add(inner[name])
    data, skipped = sorted_out(names)
    parts = [replace(_input_at(folder / name, spool), part=name) for name in data]
    return Inputs(tuple(parts), folder.absolute(), (*sorted(runs), *skipped))


def _find_listed(path: Path, spool: Path, options: InputOptions) -> Inputs:
    entries = listing.read_listing(path)
    root = Path(os.path.commonpath([each.parent for entry in entries for each in entry.paths]))
    files: dict[str, Input] = {}
    parts: dict[str, Part] = {}
    skipped: list[str] = []
    for entry in entries:
        if entry.paths[0].suffix.lower() in listing.SUFFIXES:
            raise UsageError(f"{path} lists {entry.paths[0].name}, which is another list. Give the corpora.")
        found = find_inputs(entry.paths, spool)
        own = {each.file.path.relative_to(root).as_posix(): each for each in found.files if not each.copied}
        if len(own) < len(found.files):
            raise UsageError(f"{path} lists {entry.paths[0]}, which is a pipe. Save it to a file first.")
        tests = held_out_among(own) if found.folder else []
        among = {name: each.file for name, each in own.items() if name not in tests}
        if len(entry.paths) == 2:
            stem = re.sub(r"[-_./]*[^-_./]*$", "", os.path.commonprefix(list(own)))  # noqa: RUF071
            found_parts = [Part(tuple(own), stem or next(iter(own)))]
        else:
            found_parts = parts_among(among, str(entry.paths[0]), replace(options, **entry.options))
        for part in found_parts:
            if part.name in parts:
                raise UsageError(f"{path} lists {part.name} twice.")
            parts[part.name] = Part(part.files, entry.name or part.corpus, {**entry.options, **part.options})
        files |= {name: replace(each, part=name) for name, each in own.items()}
        skipped += found.skipped
    return Inputs(tuple(files.values()), root, tuple(skipped), path, tuple(parts.values()))


def _is_run(folder: Path, spool: Path) -> bool:
    spool = spool.resolve()
    if folder in (spool, spool.parent):
        return True
    try:
        if (folder / run_files.UNFINISHED / run_files.PLAN).is_file():
            return True
        manifest = json.loads((folder / run_files.MANIFEST).read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(manifest, dict) and manifest.keys() >= _MANIFEST_KEYS


def _shows_files(folder: Path) -> bool:
    """Whether it holds a visible file. The folder just made for this run does not, and needs no mention."""
    return not all(is_hidden(path.name) for path in folder.glob("*"))


def _state(file: InputFile) -> tuple[int, int]:
    try:
        status = file.path.stat()
    except OSError as error:
        raise unreadable(file.name, error) from None
    return status.st_size, status.st_mtime_ns
