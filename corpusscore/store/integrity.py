"""A finished run's files, checked against their checksums as they are read.

A view must not hash gigabytes to show a few pairs. So of a large Parquet file it checks only the pages that
it reads, by Parquet's own checksums. Whatever reads the whole table verifies the whole file.
"""

from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corpusscore import run_files
from corpusscore.checksums import verify_file
from corpusscore.errors import DamagedFile
from corpusscore.store.manifest import REMEDY, Manifest

# Hashing this much takes a few hundredths of a second.
HASHED_WHOLE_BYTES = 256 << 20


class CheckedFiles:
    """The files of one run. Each is checked once, and again if it changes. One without a checksum passes."""

    def __init__(self, run: Path, manifest: Manifest, stage: Path) -> None:
        self._run, self._manifest, self._stage = run, manifest, stage
        self._passed: set[tuple[object, ...]] = set()
        self._first: dict[str, tuple[object, ...]] = {}
        # A large table's footer takes longer to parse than a row group takes to read.
        self._footers: dict[tuple[object, ...], pq.FileMetaData] = {}

    def place(self, name: str) -> Path:
        """Where a file or folder is: in the stage, or else in the run."""
        return (self._stage if (self._stage / name).exists() else self._run) / name

    def verified(self, name: str) -> Path:
        """The place of a file, once all of it is checked. Raises DamagedFile."""
        path = self.place(name)
        checksum = path == self._run / name and self._manifest.checksums.get(name)
        if not path.is_file():
            raise DamagedFile(f"{path} is missing. {REMEDY}")
        if checksum and (state := state_of(path)) not in self._passed:
            try:
                verify_file(path, checksum)
            except DamagedFile as error:
                raise DamagedFile(f"{error} {REMEDY}") from None
            self._passed.add(state)
        return path

    def damaged(self) -> dict[str, str]:
        """What is wrong with each file that fails its check, by name."""
        found = {}
        for name, checksum in self._manifest.checksums.items():
            try:
                verify_file(self._run / name, checksum)
            except DamagedFile as error:
                found[name] = str(error)
        return found

    @contextmanager
    def parquet(self, name: str) -> Iterator[pq.ParquetFile]:
        """The file, opened. Damage that comes to light within the block raises DamagedFile too."""
        path = self.place(name)
        is_large = path.is_file() and path.stat().st_size > HASHED_WHOLE_BYTES
        # A file that was replaced since it was first opened has sound pages, and may be another run's.
        if not is_large or self._first.setdefault(name, state_of(path)) != state_of(path):
            self.verified(name)
        try:
            state = state_of(path)
            with pq.ParquetFile(
                path, metadata=self._footers.get(state), pre_buffer=False, page_checksum_verification=True
            ) as file:
                self._footers[state] = file.metadata
                has_other_rows = name == run_files.TABLE and file.metadata.num_rows != self._manifest.pairs
                if is_large and (has_other_rows or not _has_sound_schema(file)):
                    self.verified(name)
                yield file
        except (PermissionError, MemoryError):
            raise
        except (OSError, UnicodeDecodeError, pa.ArrowException):
            raise DamagedFile(f"{path} is damaged. {REMEDY}") from None


def _has_sound_schema(file: pq.ParquetFile) -> bool:
    """Whether the footer's two copies of the schema agree. No page's checksum covers them."""
    with suppress(KeyError, ValueError, OSError):
        stored = pa.py_buffer(b64decode(file.metadata.metadata[b"ARROW:schema"]))
        return bool(pa.ipc.read_schema(stored) == file.schema_arrow)
    return False


def state_of(path: Path) -> tuple[object, ...]:
    """What changes whenever a file is written or replaced."""
    status = path.stat()
    return path, status.st_ino, status.st_size, status.st_ctime_ns
