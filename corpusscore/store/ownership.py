"""Which files in a run folder are corpusscore's. No other file is ever deleted or replaced.

`run.json` lists them. Where it is damaged or missing, they are known by name.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX, locking
from corpusscore.checksums import CHECKSUMS_FILE, files_under, read_sealed, recorded_checksums
from corpusscore.errors import DamagedFile, InputError, UsageError
from corpusscore.run_files import FOLDERS, LOCK, RESULTS
from corpusscore.store.manifest import read_manifest

_FILES = (run_files.MANIFEST, *RESULTS, run_files.DIAGNOSIS)

# What the files in a model's folder are called, where no list says.
MODEL_FILES = (
    CHECKSUMS_FILE,
    "guards.json",
    run_files.LESSONS,
    *(
        f"{stem}.{suffix}"
        for stem in ("reference", "statistics", "judge")
        for suffix in ("json", "safetensors", "spm")
    ),
)
_USUAL_NAMES = (*MODEL_FILES, "input-" + "[0-9a-f]" * 32)
# Another tool may write a report.html and a scores.parquet, but hardly more of these names.
RESULTS_THAT_MAKE_A_RUN = 3


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Make the folder and lock it against other writers. Temporary files are swept up before and after."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, and the output is a folder. Choose another name.")
    made = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as ending:  # which runs its steps last to first
        if made:
            ending.callback(_quietly, folder.rmdir)
        try:
            ending.enter_context(locking(folder / LOCK, blocking=False))
        except TimeoutError:
            raise UsageError(
                f"another process is writing {folder}. Wait for it to end, or choose another folder."
            ) from None
        # Unlinked while still held, so that nobody can be holding this file when a new one is made.
        ending.callback(_quietly, (folder / LOCK).unlink)
        ending.callback(_sweep, folder)
        _sweep(folder)
        yield


def _quietly(removal: Callable[[], None]) -> None:
    with suppress(OSError):
        removal()


def _sweep(folder: Path) -> None:
    for path in folder.glob(f"{TEMPORARY_PREFIX}*"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif not path.name.endswith(run_files.DECISIONS):  # a user may be marking, under a lock of its own
            path.unlink(missing_ok=True)


def owned_files(run: Path) -> set[str]:
    """The files that corpusscore wrote in the folder of a finished run, relative to it."""
    try:
        names: Iterable[str] = read_manifest(run / run_files.MANIFEST).files
    except (InputError, FileNotFoundError):
        if sum((run / name).is_file() for name in RESULTS) < RESULTS_THAT_MAKE_A_RUN:
            return set()
        names = _files_known_by_name(run)
    return {name for name in (*_FILES, *filter(_is_within_our_folders, names)) if (run / name).exists()}


def _files_known_by_name(run: Path) -> Iterator[str]:
    for folder in FOLDERS:
        # Each of many language pairs has a folder such as model/en-de.
        for own in (
            folder,
            *(f"{folder}/{path.name}" for path in (run / folder).glob("*-*/") if path.is_dir()),
        ):
            yield from (f"{own}/{path.name}" for name in _USUAL_NAMES for path in (run / own).glob(name))
            with suppress(DamagedFile):
                yield from (f"{own}/{name}" for name in recorded_checksums(run / own))


def refuse_foreign_files(run: Path, folders: Iterable[str]) -> None:
    """Stop if a file or one of `folders`, which this run will write, is someone else's."""
    roots = {PurePosixPath(name).parts[0] for name in owned_files(run)}
    if _is_our_work(run / run_files.UNFINISHED):
        roots.add(run_files.UNFINISHED)
    for name in (*_FILES, run_files.UNFINISHED, *folders):
        path = run / name
        if name not in roots and (path.is_file() or any(files_under(path))):
            raise UsageError(
                f"{path} was not written by corpusscore, and this run would write there. "
                "Move it, or choose another folder."
            )


def _is_our_work(work: Path) -> bool:
    with suppress(DamagedFile):
        return "signature" in read_sealed(work / run_files.PLAN)
    return (work / run_files.PLAN).is_file() and (work / run_files.SECONDS).is_file()


def _is_within_our_folders(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return len(parts) > 1 and parts[0] in FOLDERS and ".." not in parts
