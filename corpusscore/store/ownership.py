"""Which files in a run folder are corpusscore's. No other file is ever deleted or replaced.

The list is in `run.json` once a run is finished, and in a ledger among the unfinished work before that.
A file enters the ledger before it is written. Where the list is damaged, the files are known by name.
"""

import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX, behind_links, copy_permissions, locking
from corpusscore.checksums import CHECKSUMS_FILE, files_under, read_sealed, recorded_checksums, write_sealed
from corpusscore.errors import DamagedFile, InputError, UsageError
from corpusscore.guards.profile import PROFILE_FILE
from corpusscore.run_files import LOCK
from corpusscore.store.manifest import read_manifest

_RESULTS = (run_files.TABLE, run_files.TOKENS, run_files.OUTLIERS, run_files.REPORT)
# `diagnose` adds the last, which would be stale beside a new table.
_FILES = (run_files.MANIFEST, run_files.NEXT_MANIFEST, *_RESULTS, run_files.DIAGNOSIS)
_FOLDERS = (run_files.MODEL, run_files.STATISTICS, run_files.SPOOL)

# What the files in those folders are called, where no list says.
MODEL_FILES = (
    CHECKSUMS_FILE,
    PROFILE_FILE,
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
    """The files that corpusscore wrote in the run folder, relative to it."""
    names = _listed_files(run)
    return set() if names is None else {*_FILES, *filter(_is_within_our_folders, names)}


def is_under_way(run: Path) -> bool:
    """Whether a run has been begun in the folder, and its work is still there."""
    work = run / run_files.UNFINISHED
    with suppress(DamagedFile):
        return "signature" in read_sealed(work / run_files.PLAN)
    return (work / run_files.LEDGER).is_file()


def _listed_files(run: Path) -> Iterable[str] | None:
    """The run's own list of its files, or what stands in for a damaged one. None if there is no run."""
    with suppress(DamagedFile):
        return list(read_sealed(run / run_files.UNFINISHED / run_files.LEDGER)["files"])
    if (run / run_files.MANIFEST).is_file():
        with suppress(InputError):
            return read_manifest(run / run_files.MANIFEST).files
    results = sum((run / name).is_file() for name in _RESULTS)
    return _files_known_by_name(run) if is_under_way(run) or results >= RESULTS_THAT_MAKE_A_RUN else None


def _files_known_by_name(run: Path) -> Iterator[str]:
    for folder in _FOLDERS:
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
    owned = owned_files(run)
    roots = {PurePosixPath(name).parts[0] for name in owned}
    if owned:
        roots.add(run_files.UNFINISHED)
    for name in (*_FILES, run_files.UNFINISHED, *folders):
        path = run / name
        if name not in roots and (path.is_file() or any(files_under(path))):
            raise UsageError(
                f"{path} was not written by corpusscore, and this run would write there. "
                "Move it, or choose another folder."
            )


def clear(run: Path, spared: Collection[Path] = ()) -> None:
    """Delete what an earlier run wrote, but for the folders in `spared`, and leave an empty work folder."""
    work = run / run_files.UNFINISHED
    owned = owned_files(run)
    work.mkdir(exist_ok=True)
    modes = {name: stat.S_IMODE((run / name).stat().st_mode) for name in owned if (run / name).is_file()}
    # From the next lines on the folder holds neither a finished run nor one to resume, however they end.
    _write_ledger(run, owned, modes)
    (work / run_files.PLAN).unlink(missing_ok=True)
    (run / run_files.MANIFEST).unlink(missing_ok=True)
    for name in owned:
        # A link stays, and the new result is written behind it.
        is_link = name in _RESULTS and (run / name).is_symlink()
        if not is_link and not any((run / name).resolve().is_relative_to(folder) for folder in spared):
            (run / name).unlink(missing_ok=True)
    for name in _FOLDERS:
        for folder in sorted([run / name, *(run / name).rglob("*")], reverse=True):
            with suppress(OSError):
                folder.rmdir()
    for path in work.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != run_files.LEDGER:
            path.unlink()
    _write_ledger(run, {name for name in owned if (run / name).exists()})


def withdraw(run: Path) -> None:
    """Give up a run that has made nothing worth keeping. A ledger stays only while it lists a file."""
    (run / run_files.UNFINISHED / run_files.PLAN).unlink(missing_ok=True)
    if not any((run / name).exists() for name in owned_files(run)):
        shutil.rmtree(run / run_files.UNFINISHED, ignore_errors=True)


def restore_modes(run: Path) -> None:
    """Give each file the mode of the one that it replaces."""
    modes = _replaced_modes(run)
    for name in owned_files(run) & modes.keys():
        with suppress(OSError):
            (run / name).chmod(modes[name])


def publish(made: Path, run: Path, name: str) -> None:
    """Move the files of the folder `made` into the run's folder `name`. Safe to repeat after a kill."""
    _write_ledger(run, owned_files(run) | {f"{name}/{file}" for file in files_under(made)})
    move_files(made, run / name)


def move_files(made: Path, folder: Path) -> None:
    """Move the files of `made` into `folder`. The old ones go first, so a kill cannot mix old and new."""
    places = {made / name: behind_links(folder / name) for name in files_under(made)}
    for new, place in places.items():
        copy_permissions(place, new)
        place.unlink(missing_ok=True)
    # The checksums go first, so that a folder which a kill leaves incomplete is refused.
    for new in sorted(places, key=lambda path: path.name != CHECKSUMS_FILE):
        places[new].parent.mkdir(parents=True, exist_ok=True)
        shutil.move(new, places[new])


def _write_ledger(run: Path, names: set[str], modes: Mapping[str, int] | None = None) -> None:
    ledger = {"files": sorted(names), "modes": {**(modes or {}), **_replaced_modes(run)}}
    write_sealed(run / run_files.UNFINISHED / run_files.LEDGER, ledger)


def _replaced_modes(run: Path) -> dict[str, int]:
    try:
        return dict(read_sealed(run / run_files.UNFINISHED / run_files.LEDGER)["modes"])
    except DamagedFile:
        return {}


def _is_within_our_folders(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return len(parts) > 1 and parts[0] in _FOLDERS and ".." not in parts
