"""The bytes of one input: a file or a member of a zip, plain or in gzip, bzip2, xz or zstd.

A compression is known by content when reading, and by suffix when writing. The standard file classes pass
over a damaged second stream or a cut frame, so the streams are walked here.
"""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, Any, cast

import zstandard

from corpusscore.errors import InputError
from corpusscore.io.options import HARMLESS_BYTES, MAX_DECOMPRESSION_RATIO, MIB

# Data that starts out compressed better than this is unpacked at once, to see whether it is past the limit.
_SUSPECT_RATIO = 20

BLOCK_BYTES = MIB
SUFFIXES = {".gz": "gzip", ".bz2": "bzip2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}

_MAGIC_BYTES = 12
_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b\x08"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}
# Small enough that one feed cannot grow past 16 MiB in the decoders that take no limit on their output.
_FEED_BYTES = 16_384
_ZSTD_FEED_BYTES = 512


class NoCorpus(InputError):
    """A sound file that holds no pairs. In a folder it is skipped and named."""


@dataclass(frozen=True)
class InputFile:
    """A file, or a member of a zip, read as decompressed blocks."""

    path: Path
    name: str  # for messages
    # The path that it was first read under. Its suffixes are hints, which must hold after the file has moved.
    first_name: str
    member: str | None = None
    from_memory: bool = False  # our own copy of what was in memory, so that its size is no surprise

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

    def magic(self) -> bytes:
        """The first bytes as they lie on disk: a format that seeks cannot be read from within another."""
        with self._opened() as stream:
            return b"" if self.member else stream.read(8)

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


def read_blocks(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """The content, decompressed if need be, in blocks of about `BLOCK_BYTES` that cut no code unit."""
    start = stream.read(_MAGIC_BYTES)
    kind = next((kind for kind, magic in _MAGIC.items() if magic.match(start)), None)
    size = {None: BLOCK_BYTES, "zstd": _ZSTD_FEED_BYTES}.get(kind, _FEED_BYTES)
    pieces = filter(None, chain([start + stream.read(size)], iter(lambda: stream.read(size), b"")))
    if kind is None:
        yield from pieces
        return
    try:
        yield from _regrouped(_decompressed(pieces, kind))
    except EOFError:
        raise InputError(
            f"{name} is cut short: its {kind} data ends early. Copy or download it again."
        ) from None
    except (zlib.error, lzma.LZMAError, zstandard.ZstdError, OSError) as error:
        raise InputError(f"{name} is damaged: its {kind} data cannot be read ({error}).") from None


def compressing(stream: IO[bytes], suffix: str) -> IO[bytes] | None:
    """A writer into `stream` if the suffix names a compression. Closing it leaves `stream` open."""
    match SUFFIXES.get(suffix.lower()):
        case "gzip":  # with neither name nor time, so that the same pairs give the same bytes
            return cast(IO[bytes], gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0))
        case "bzip2":
            return bz2.BZ2File(stream, "wb")
        case "xz":
            return lzma.LZMAFile(stream, "wb", preset=3)
        case "zstd":  # whose own writer lacks `writelines`
            packer: Any = zstandard.ZstdCompressor(write_checksum=True).stream_writer(stream, closefd=False)
            return io.BufferedWriter(packer)
    return None


@contextmanager
def opened_zip(file: InputFile) -> Iterator[zipfile.ZipFile]:
    try:
        status = file.path.stat()
        yield _zip_at(file.path, status.st_size, status.st_mtime_ns, status.st_ino)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError) as error:
        raise InputError(
            f"{file.name} is cut short or damaged ({error}). Copy or download it again."
        ) from None
    except NotImplementedError as error:
        raise InputError(f"{file.name} cannot be unpacked here ({error}). Unpack it first.") from None


@lru_cache(maxsize=1)
def _zip_at(path: Path, size: int, *version: int) -> zipfile.ZipFile:
    """The latest zip stays open, or each of its members would cost a reading of its whole directory."""
    archive = zipfile.ZipFile(path)
    check_ratio(str(path), sum(member.file_size for member in archive.infolist()), size)
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError(f"{path} has a password. Unpack it first.")
    return archive


def format_suffix(name: str) -> str:
    """The suffix before that of any compression, in lower case."""
    return PurePath(without_compression_suffix(name)).suffix.lower()


def without_compression_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


def size_limit(packed_size: int) -> int:
    """How many bytes a file of this size may unpack to."""
    return max(HARMLESS_BYTES, MAX_DECOMPRESSION_RATIO * packed_size)


def check_ratio(name: str, size: int, packed_size: int, remedy: str = "unpack it") -> None:
    """Raise for a decompression bomb."""
    if size > size_limit(packed_size):
        raise InputError(
            f"{name} unpacks to over {MAX_DECOMPRESSION_RATIO} times its size, which is past the limit on "
            f"the decompression ratio. If it really is a corpus, {remedy} first."
        )


def unreadable(name: str, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"{name} does not exist.")
    return InputError(f"{name} cannot be read: {error.strerror or error}.")


def _decompressed(pieces: Iterable[bytes], kind: str) -> Iterator[bytes]:
    decoder = None
    for data in pieces:
        # Zeros may pad the space between streams, and the end.
        while data := data if decoder else data.lstrip(b"\0"):
            decoder = decoder or _decoder(kind)
            if kind in ("gzip", "zstd"):
                yield decoder.decompress(data)
            else:
                yield decoder.decompress(data, BLOCK_BYTES)
                while not decoder.eof and not decoder.needs_input:
                    yield decoder.decompress(b"", BLOCK_BYTES)
            data, decoder = (decoder.unused_data, None) if decoder.eof else (b"", decoder)
    if decoder:
        raise EOFError


def _decoder(kind: str) -> Any:
    if kind == "gzip":
        return zlib.decompressobj(wbits=31)
    if kind == "zstd":
        return zstandard.ZstdDecompressor().decompressobj()
    return bz2.BZ2Decompressor() if kind == "bzip2" else lzma.LZMADecompressor(memlimit=1024 * MIB)


def _regrouped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) >= BLOCK_BYTES:
            yield bytes(held[:BLOCK_BYTES])
            del held[:BLOCK_BYTES]
    yield from filter(None, [bytes(held)])


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a list that a user keeps, numbered from 1."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from enumerate(file, 1)
    except OSError as error:
        raise unreadable(str(path), error) from None
