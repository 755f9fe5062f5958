"""A run in a temporary folder, which lasts while any process holds it.

Each holder has an empty file beside the run, and the last to let go deletes the whole. A pickle is a holder
until it is loaded, so a run outlives the `multiprocessing` worker that returns it.
"""

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from corpusscore.errors import InputError
from corpusscore.store.folder import RunFolder

_HOLDER_PREFIX = "holder-"


def temporary_run(write: Callable[[Path], RunFolder]) -> RunFolder:
    """The run that `write` makes in the folder that it is given."""
    base = Path(tempfile.mkdtemp(prefix="corpusscore-"))
    try:
        return _TemporaryRun(write(base / "run").path)
    except BaseException:
        shutil.rmtree(base, ignore_errors=True)
        raise


def is_temporary(folder: RunFolder) -> bool:
    return isinstance(folder, _TemporaryRun)


class _TemporaryRun(RunFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        weakref.finalize(self, _let_go, _new_holder(path), os.getpid())

    def __reduce__(self) -> tuple[Any, ...]:
        return _take_over, (self.path, _new_holder(self.path))


def _new_holder(run: Path) -> Path:
    holder = run.with_name(f"{_HOLDER_PREFIX}{uuid.uuid4().hex}")
    holder.touch()
    return holder


def _take_over(run: Path, holder: Path) -> RunFolder:
    if not run.is_dir():
        raise InputError(
            f"the run in {run} was temporary, and is gone. To keep a run, give `score` an `out`."
        )
    folder = _TemporaryRun(run)
    holder.unlink(missing_ok=True)
    return folder


def _let_go(holder: Path, process: int) -> None:
    # A forked child inherits the finaliser, but holds nothing.
    if os.getpid() == process:
        holder.unlink(missing_ok=True)
        if not any(holder.parent.glob(f"{_HOLDER_PREFIX}*")):
            shutil.rmtree(holder.parent, ignore_errors=True)
