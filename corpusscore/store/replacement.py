"""The move of an updated run into the place of the old one.

An update is made whole in a folder of its own. Once that has its manifest the update holds, and whoever opens
the run finishes the move. So a kill leaves the old run or the new one.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from corpusscore.atomic import behind_links, copy_permissions
from corpusscore.run_files import MANIFEST, NEXT_MANIFEST, UNFINISHED, UPDATE
from corpusscore.store.manifest import read_manifest


def stage_of(run: Path) -> Path:
    """The folder in which the run's update is made."""
    return run / UNFINISHED / UPDATE


def move_in_update(run: Path) -> None:
    """Finish the move, if there is a whole update. It is safe to repeat, and in two processes at once."""
    stage = stage_of(run)
    with suppress(FileNotFoundError, NotADirectoryError):
        files = read_manifest(stage / MANIFEST).files
        stale = {NEXT_MANIFEST, *read_manifest(run / MANIFEST).files} - {*files, MANIFEST}
        for name in filter(lambda name: ".." not in name and not Path(name).is_absolute(), stale):
            (run / name).unlink(missing_ok=True)
            with suppress(OSError):
                (run / name).parent.rmdir()
        for name in (*files, MANIFEST):
            place = behind_links(run / name)
            place.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # it has been moved
                copy_permissions(place, stage / name)
                shutil.move(stage / name, place)
        shutil.rmtree(stage.parent, ignore_errors=True)
