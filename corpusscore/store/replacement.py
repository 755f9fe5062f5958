"""The one way in which a run's files change, for `score`, its `--update` and `learn`.

The new files and their manifest are made in a folder of their own, the stage. One rename of that makes them
the run's, and whoever opens the run then finishes the move. So a kill leaves the old run or the new one.
"""

import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from corpusscore.atomic import behind_links, copy_permissions
from corpusscore.checksums import files_under
from corpusscore.errors import DamagedFile
from corpusscore.run_files import FOLDERS, LESSONS, MANIFEST, NEXT, RESULTS
from corpusscore.store.manifest import Manifest, read_manifest, write_manifest
from corpusscore.store.ownership import owned_files
from corpusscore.text.hashing import hash_files


def replace_run(run: Path, stage: Path, manifest: Manifest, kept: Collection[str]) -> None:
    """Make a run of the files in `stage`, and of those of its own that are `kept`. Its others go."""
    made = [name for name in RESULTS if (stage / name).exists()]
    made += [f"{folder}/{name}" for folder in FOLDERS for name in files_under(stage / folder)]
    checksums = {name: value for name, value in manifest.checksums.items() if name in kept}
    # A model's lessons change after this, and have a checksum within them.
    checksums |= {name: hash_files([stage / name]) for name in made if Path(name).name != LESSONS}
    files = tuple(sorted({*made, *kept} - {MANIFEST}))
    write_manifest(replace(manifest, files=files, checksums=checksums), stage / MANIFEST)
    stage.rename(run / NEXT)
    move_in(run)


def move_in(run: Path) -> None:
    """Finish the move, if one is due. It is safe to repeat, and in two processes at once."""
    stage = run / NEXT
    if not stage.is_dir():
        return
    with suppress(FileNotFoundError, DamagedFile):  # all is moved, or a power cut came before any was
        files = (*read_manifest(stage / MANIFEST).files, MANIFEST)
        for name in owned_files(run).difference(files):
            (run / name).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    (run / folder).rmdir()
        for name in filter(lambda name: ".." not in name and not Path(name).is_absolute(), files):
            place = behind_links(run / name)
            place.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # it is kept, or has been moved
                copy_permissions(place, stage / name)
                shutil.move(stage / name, place)
    shutil.rmtree(stage, ignore_errors=True)
