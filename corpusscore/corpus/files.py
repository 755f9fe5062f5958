"""The bytes of one input: a file or a member of a zip, compressed or not."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO

from corpusscore.corpus.compression import read_blocks, without_compression_suffix
from corpusscore.corpus.limits import HARMLESS_BYTES, MAX_DECOMPRESSION_RATIO
from corpusscore.errors import InputError

# Data that starts out compressed better than this is unpacked at once, to see whether it is past the limit.
_SUSPECT_RATIO = 20


@dataclass(frozen=True)
class InputFile:
    path: Path
    name: str  # for messages
    # The path that it was first read under. Its suffixes are hints, which must hold after the file has moved.
    first_name: str
    member: str | None = None

    @property
    def suffix(self) -> str:
        return format_suffix(self.first_name)

    def inside(self, member: str) -> "InputFile":
        return InputFile(self.path, f"{self.name}/{member}", member, member)

    def blocks(self) -> Iterator[bytes]:
        return (block for block, _ in self._blocks_and_ratios())

    def head(self) -> bytes:
        """The first block. A decompression bomb is refused here, before its lines cost time and memory."""
        head, size = b"", 0
        for block, ratio in self._blocks_and_ratios():
            head, size = head or block, size + len(block)
            if ratio < _SUSPECT_RATIO or size > 2 * HARMLESS_BYTES:
                break
        return head

    def _blocks_and_ratios(self) -> Iterator[tuple[bytes, float]]:
        size = 0
        with self._opened() as stream:
            for block in read_blocks(stream, self.name):
                size += len(block)
                check_ratio(self.name, size, stream.tell())
                yield block, size / stream.tell()

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            if self.member is None:
                with self.path.open("rb") as stream:
                    yield stream
            else:
                with opened_zip(self) as archive, archive.open(self.member) as stream:
                    yield stream
        except OSError as error:
            raise unreadable(self.name, error) from None


def format_suffix(name: str) -> str:
    """The suffix before that of any compression, in lower case."""
    return PurePath(without_compression_suffix(name)).suffix.lower()


def unreadable(name: str, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"{name} does not exist.")
    return InputError(f"{name} cannot be read: {error.strerror or error}.")


def check_ratio(name: str, size: int, packed_size: int) -> None:
    if size > max(HARMLESS_BYTES, MAX_DECOMPRESSION_RATIO * packed_size):
        raise InputError(
            f"{name} unpacks to over {MAX_DECOMPRESSION_RATIO} times its size, which is past the limit on "
            "the decompression ratio. If it really is a corpus, unpack it first."
        )


@contextmanager
def opened_zip(file: InputFile) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file.path) as archive:
            members = archive.infolist()
            check_ratio(file.name, sum(member.file_size for member in members), file.path.stat().st_size)
            if any(member.flag_bits & 1 for member in members):
                raise InputError(f"{file.name} has a password. Unpack it first.")
            yield archive
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError) as error:
        raise InputError(
            f"{file.name} is cut short or damaged ({error}). Copy or download it again."
        ) from None
    except NotImplementedError as error:
        raise InputError(f"{file.name} cannot be unpacked here ({error}). Unpack it first.") from None
