"""Checksums on stored work. They tell damage, and are no defence against someone who can write the files."""

import json
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest, xxh3_128_hexdigest

from corpusscore.atomic import TEMPORARY_PREFIX, replacing, write_text
from corpusscore.errors import DamagedFile, ModelError
from corpusscore.text.display import printable
from corpusscore.text.hashing import hash_files
from corpusscore.upgrade import model_version

# In a folder, it lists the checksum of every other file.
CHECKSUMS_FILE = "checksums.json"
# In a JSON file, the entry that holds the checksum of the others.
SEAL = "seal"


def write_checked(path: Path, content: bytes) -> None:
    """Write a file of work in progress, whole or not at all, and its checksum at its end."""
    with replacing(path) as (temporary,), temporary.open("wb") as file:
        file.write(content)
        file.write(xxh3_128_digest(content))


def read_checked(path: Path) -> bytes:
    """What `write_checked` wrote. Raises DamagedFile, since a power cut can still empty or zero it."""
    with path.open("rb") as file:
        content = file.read(max(path.stat().st_size - xxh3_128().digest_size, 0))
        if xxh3_128_digest(content) != file.read():
            raise DamagedFile(f"{path} is damaged.")
    return content


def write_sealed(path: Path, record: Mapping[str, Any]) -> None:
    """Write a JSON object with a checksum of its entries."""
    stored = json.loads(json.dumps(record, allow_nan=False))
    seal = {"keys": " ".join(stored), "hash": _hash_of_entries(stored, stored)}
    write_text(path, json.dumps({**stored, SEAL: seal}, indent=2) + "\n")


def read_sealed(path: Path) -> dict[str, Any]:
    """What `write_sealed` wrote. Raises DamagedFile."""
    try:
        stored = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedFile(f"{path} is missing.") from None
    except ValueError:
        stored = None
    if not seal_holds(stored):
        raise DamagedFile(f"{path} is damaged.")
    del stored[SEAL]
    return stored


def seal_holds(stored: Any) -> bool:
    """Whether the entries that were sealed are unchanged. Layout, order and added entries do not count."""
    try:
        return bool(stored[SEAL]["hash"] == _hash_of_entries(stored, stored[SEAL]["keys"].split()))
    except (KeyError, TypeError, AttributeError):
        return False


def _hash_of_entries(stored: Mapping[str, Any], keys: Iterable[str]) -> str:
    return xxh3_128_hexdigest(json.dumps({key: stored[key] for key in keys}, sort_keys=True).encode())


def write_checksums(folder: Path) -> None:
    """Record the checksums of the folder's files."""
    hashes = {name: hash_files([folder / name]) for name in files_under(folder) if name != CHECKSUMS_FILE}
    write_sealed(folder / CHECKSUMS_FILE, {"files": hashes})


def recorded_checksums(folder: Path) -> dict[str, str]:
    """The checksums of a folder's files, by name. Raises DamagedFile."""
    return dict(read_sealed(folder / CHECKSUMS_FILE)["files"])


def verify_folder(folder: Path, names: Collection[str] = ()) -> None:
    """Raise DamagedFile unless the folder's recorded files, or those of them named, are as written."""
    for name, checksum in recorded_checksums(folder).items():
        if name in names or not names:
            verify_file(folder / name, checksum)


def verify_model(folder: Path, names: Collection[str] = ()) -> None:
    """As `verify_folder`, but it raises ModelError, and a folder without checksums gets a warning."""
    try:
        if (folder / CHECKSUMS_FILE).exists():
            verify_folder(folder, names)
        elif model_version(folder) not in (None, 1):  # which have none yet, or never had
            _warn_unchecked(folder.resolve())
    except DamagedFile as error:
        raise ModelError(
            f"{error} Copy the model again, or make it again with --overwrite. To use it as it is, delete "
            f"the {CHECKSUMS_FILE} in it."
        ) from None


@cache
def _warn_unchecked(folder: Path) -> None:
    message = "Warning: %s has no %s, so the model is used without a check for damage."
    logging.getLogger("corpusscore").warning(message, printable(str(folder)), CHECKSUMS_FILE)


def verify_file(path: Path, checksum: str) -> None:
    if not path.is_file():
        raise DamagedFile(f"{path} is missing.")
    if hash_files([path]) != checksum:
        raise DamagedFile(f"{path} is damaged or incomplete: it does not match its checksum.")


def files_under(folder: Path) -> Iterator[str]:
    """The names of the finished files in a folder and in those within it."""
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.name.startswith(TEMPORARY_PREFIX):
            yield path.relative_to(folder).as_posix()
