"""One writer to a folder. The operating system holds the lock, so it ends with its process."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.errors import UsageError
from corpusscore.run.layout import LOCK


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Make the folder and lock it. Temporary files are swept up before and after."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, and the output is a folder. Choose another name.")
    made = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(
            f"another process is writing {folder}. Wait for it to end, or choose another folder."
        ) from None
    try:
        _sweep(folder)
        yield
    finally:
        _sweep(folder)
        # Unlinked while still held, so that nobody can be holding this file when a new one is made.
        with suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()
        if made:
            with suppress(OSError):
                folder.rmdir()


def _sweep(folder: Path) -> None:
    for path in folder.glob(f"{TEMPORARY_PREFIX}*"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
