"""The unfinished work of `score`: the new run's files so far, and all that a later start goes on from.

Each file appears whole or not at all, and has a checksum, since a power cut can still empty or zero it.
"""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.checksums import CHECKSUMS_FILE, read_sealed, verify_folder, write_checksums, write_sealed
from corpusscore.errors import DamagedFile
from corpusscore.findings import Finding
from corpusscore.guards.profile import Profile
from corpusscore.guards.survey import Survey, guard_results
from corpusscore.io.shards import Partition
from corpusscore.progress import say
from corpusscore.store.manifest import from_json, to_json
from corpusscore.store.numbering import Numbering


@dataclass(frozen=True)
class Plan:
    """What an unfinished run is made from, and the size of its shards, which a later start must keep."""

    signature: Mapping[str, Any]
    shard_pairs: int
    kept_lines: int  # the numbers that the run has given, if this is its update


@dataclass(frozen=True)
class Tested:
    """What the self-test of one language pair's scorer showed, and the hashes of that scorer's models."""

    hashes: Mapping[str, Any]
    hardware_check: float | None
    caught: Mapping[str, float]
    findings: tuple[Finding, ...]


class Workspace:
    """The folder of a run's unfinished work. It is the stage of the new run too."""

    def __init__(self, run: Path) -> None:
        self.path = run / run_files.UNFINISHED

    def plan(self) -> Plan | None:
        """The stored plan, or None if there is nothing to go on from."""
        path = self.path / run_files.PLAN
        try:
            return Plan(**read_sealed(path)) if path.is_file() else None
        except DamagedFile as error:
            say(f"{error} The run starts again.")
        except TypeError:
            say(f"{path} is another release's, whose work this one cannot use. The run starts again.")
        return None

    def begin(self, plan: Plan) -> None:
        """Put the plan in the place of any earlier work."""
        self.discard(self.path)
        self.path.mkdir()
        write_sealed(self.path / run_files.PLAN, to_json(plan))

    def discard(self, *folders: Path) -> None:
        """Delete these folders, each in one step that a kill cannot divide."""
        for folder in filter(Path.exists, folders):
            shutil.rmtree(folder.rename(self.path.with_name(f"{TEMPORARY_PREFIX}discarded")))

    def has_results(self) -> bool:
        """Whether any stage has stored something that a later start could use."""
        return any(self.path.glob("*/*"))

    def has_fitted(self) -> bool:
        """Whether any language pair has a scorer that was fitted or tested."""
        fitted = (path for name in run_files.FOLDERS for path in (self.path / name).rglob(CHECKSUMS_FILE))
        return any(fitted) or any(self.path.glob("*/tested.json"))

    def seconds(self) -> dict[str, float]:
        try:
            return read_sealed(self.path / run_files.SECONDS)
        except DamagedFile:
            return {}

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            with suppress(OSError):
                seconds = self.seconds()
                seconds[stage] = round(seconds.get(stage, 0) + time.monotonic() - started, 2)
                write_sealed(self.path / run_files.SECONDS, seconds)


class PartitionWork:
    """The results of one language pair's stages. A stage is done if its result is there."""

    def __init__(self, workspace: Workspace, partition: Partition) -> None:
        self.path, self._partition = workspace.path / partition.languages.name, partition
        self.guarded = self.path / "guarded"  # a file for each shard, until the survey is stored
        self.scored = self.path / "scored"  # a file for each shard
        self._survey, self._tested = self.path / "survey", self.path / "tested.json"

    def survey(self) -> Survey | None:
        if not (self._survey / CHECKSUMS_FILE).exists():
            return None
        try:
            verify_folder(self._survey)
        except DamagedFile as error:
            say(f"{error} The corpus is surveyed again.")
            return None
        findings = tuple(map(Finding.from_json, read_sealed(self._survey / "findings.json")["findings"]))
        return Survey(np.fromfile(self._survey / "faults", np.uint32), findings, Profile.load(self._survey))

    def store_survey(self, survey: Survey) -> None:
        self._survey.mkdir(exist_ok=True)
        # Through Python's files, since numpy's own writing hides the cause when a disk is full.
        (self._survey / "faults").write_bytes(survey.faults.data)
        for name in ("exact", "near"):
            with (self._survey / name).open("wb") as file:
                file.writelines(each.tobytes() for each in guard_results(self._partition, self.guarded, name))
        write_sealed(self._survey / "findings.json", {"findings": to_json(survey.findings)})
        survey.profile.save(self._survey)
        write_checksums(self._survey)
        shutil.rmtree(self.guarded)

    def fill(self, keys: np.ndarray, numbering: Numbering) -> None:
        """Put what the survey found into these pairs' rows of the run's `KEYS`."""
        rows = numbering.indices(self._partition.numbers("line"))
        for name in ("exact", "near", "faults"):
            keys[name][rows] = np.fromfile(self._survey / name, keys.dtype[name])

    def tested(self) -> Tested | None:
        """Raises DamagedFile, also if it is missing beside scores, whose models nothing else identifies."""
        if not (self._tested.exists() or self.scored.exists()):
            return None
        return from_json(Tested, read_sealed(self._tested))

    def store_tested(self, tested: Tested) -> None:
        write_sealed(self._tested, to_json(tested))
