"""Write under a temporary name, then rename, so that nothing unfinished looks finished."""

import os
import platform
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from errno import ENOLCK, ENOTSUP, EOPNOTSUPP
from functools import cache
from itertools import count
from pathlib import Path
from zlib import crc32

from corpusscore.errors import UsageError

TEMPORARY_PREFIX = ".unfinished-"
# The most that common file systems allow in a name.
_NAME_BYTES = 255

# It names the machine, since others may share the disk, and have their own process ids.
_OWN_PREFIX = f"{TEMPORARY_PREFIX}{crc32(platform.node().encode()):08x}-"

_serial_numbers = count()


@contextmanager
def replacing(*paths: Path) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`. All are renamed once the block ends well, or none is.

    A symbolic link stays, and the file behind it is replaced. A replaced file hands on its permissions.
    The temporary names keep their suffixes, and start with a dot so that Parquet readers pass over them.
    """
    targets = [behind_links(path) for path in paths]
    temporaries = [
        temporary_beside(target.with_name(path.name)) for path, target in zip(paths, targets, strict=True)
    ]
    heirs = [pair for pair in zip(targets, temporaries, strict=True) if pair[0].is_file()]
    try:
        for _, temporary in heirs:
            temporary.touch(stat.S_IRUSR | stat.S_IWUSR)  # what replaces a private file is never readable
        yield temporaries
        for target, temporary in heirs:
            copy_permissions(target, temporary)
        _rename_together(temporaries, targets)
    finally:
        for temporary in temporaries:
            temporary.unlink(missing_ok=True)


def behind_links(path: Path) -> Path:
    """Where a symbolic link leads, or else the path itself."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the group, owner, mode and access list of `old`, as far as this user and disk allow."""
    with suppress(OSError, AttributeError):  # Windows has no chown
        os.chown(new, -1, old.stat().st_gid)
        os.chown(new, old.stat().st_uid, -1)
    with suppress(OSError):
        shutil.copystat(old, new)
        os.utime(new)


@contextmanager
def locking(path: Path, *, blocking: bool = True) -> Iterator[None]:
    """A block that holds the lock file `path`. Raises TimeoutError if it is taken and this may not block."""
    from filelock import FileLock

    lock = FileLock(path, mode=0o666)  # anyone who may write the folder may take it
    try:
        lock.acquire(blocking=blocking)
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in (ENOLCK, ENOTSUP, EOPNOTSUPP):
            raise
        raise UsageError(
            f"the file system of {path.parent} cannot lock files, so two writers could spoil each other's "
            "work. Use a folder on another disk, or mount this one with locks."
        ) from None
    try:
        yield
    finally:
        lock.release()


def updating(path: Path) -> AbstractContextManager[None]:
    """A block that one thread or process is in at a time, to read a file and then write it."""
    return locking(path.with_name(f".{path.name}.lock"))


def temporary_beside(path: Path) -> Path:
    """A temporary path in the same folder. A name that would grow too long keeps its end."""
    _tidy(path.parent.absolute())
    start, name = f"{_OWN_PREFIX}{os.getpid()}-{next(_serial_numbers)}-", path.name
    while len(os.fsencode(start + name)) > _NAME_BYTES:
        name = name[1:]
    return path.with_name(start + name)


@cache
def _tidy(folder: Path) -> None:
    """Remove what killed processes of this machine have left in the folder. Only POSIX can ask who lives."""
    for path in folder.glob(f"{_OWN_PREFIX}*") if os.name == "posix" else ():
        with suppress(OSError, ValueError, OverflowError):
            try:
                os.kill(int(path.name.removeprefix(_OWN_PREFIX).partition("-")[0]), 0)
            except ProcessLookupError:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def _rename_together(temporaries: list[Path], paths: Sequence[Path]) -> None:
    """Rename them all, so that even a kill leaves no new side beside an old one."""
    for path in paths[1:]:
        path.unlink(missing_ok=True)
    renamed = []
    try:
        for temporary, path in zip(temporaries, paths, strict=True):
            renamed.append(temporary.replace(path))
    except BaseException:
        for path in renamed:
            path.unlink(missing_ok=True)
        raise


def write_text(path: Path, text: str) -> None:
    with replacing(path) as (temporary,):
        temporary.write_text(text, encoding="utf-8", newline="")
