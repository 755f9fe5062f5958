"""The unfinished work of a run: all that a later start needs, beside the input.

Each file appears whole or not at all, and has a checksum, since a power cut can still empty or zero it.
"""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.checksums import (
    CHECKSUMS_FILE,
    read_sealed,
    verify_folder,
    write_checksums,
    write_sealed,
)
from corpusscore.errors import DamagedFile
from corpusscore.findings import Finding
from corpusscore.guards.profile import Profile
from corpusscore.guards.survey import Survey
from corpusscore.progress import say


@dataclass(frozen=True)
class Plan:
    """What an unfinished run is made from, and the size of its shards, which a later start must keep."""

    signature: Mapping[str, Any]
    shard_pairs: int


@dataclass(frozen=True)
class Tested:
    """What the self-test of one language pair's scorer showed, and the hashes of that scorer's models."""

    hashes: Mapping[str, Any]
    hardware_check: float | None
    caught: Mapping[str, float]
    findings: tuple[Finding, ...]


class Workspace:
    """The folder of a run's unfinished work."""

    def __init__(self, run: Path) -> None:
        self.path = run / run_files.UNFINISHED
        self._seconds = self.path / "seconds.json"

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

    def store_plan(self, plan: Plan) -> None:
        write_sealed(self.path / run_files.PLAN, asdict(plan))

    def partition(self, name: str) -> "PartitionWork":
        return PartitionWork(self.path / name)

    def has_fitted(self) -> bool:
        """Whether any language pair has a scorer that was fitted or tested."""
        return any(
            work.fitted.exists() or work.scored.exists() for work in map(PartitionWork, self.path.glob("*"))
        )

    def seconds(self) -> dict[str, float]:
        try:
            return read_sealed(self._seconds)
        except DamagedFile:
            return {}

    def add_seconds(self, stage: str, seconds: float) -> None:
        stages = self.seconds()
        write_sealed(self._seconds, {**stages, stage: round(stages.get(stage, 0) + seconds, 2)})

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            with suppress(OSError):
                self.add_seconds(stage, time.monotonic() - started)


class PartitionWork:
    """The results of one language pair's stages. A stage is done if its result is there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.guarded = path / "guarded"  # a file for each shard, until the survey is stored
        self.fitted = path / "fitted"  # renamed into place, so it exists only once fitting is done
        self.scored = path / "scored"  # a file for each shard
        self._survey, self._tested = path / "survey", path / "tested.json"

    def discard(self) -> None:
        """Delete it all, in one step that a kill cannot divide."""
        shutil.rmtree(self.path.rename(self.path.parent.with_name(f"{TEMPORARY_PREFIX}discarded")))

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
        # Through a Python file, since numpy's own writing hides the cause when a disk is full.
        (self._survey / "faults").write_bytes(survey.faults.data)
        write_sealed(
            self._survey / "findings.json", {"findings": [each.to_json() for each in survey.findings]}
        )
        survey.profile.save(self._survey)
        write_checksums(self._survey)
        shutil.rmtree(self.guarded)

    def tested(self) -> Tested | None:
        """Raises DamagedFile, also if it is missing beside scores, whose models nothing else identifies."""
        if not (self._tested.exists() or self.scored.exists()):
            return None
        stored = read_sealed(self._tested)
        return Tested(**{**stored, "findings": tuple(map(Finding.from_json, stored["findings"]))})

    def store_tested(self, tested: Tested) -> None:
        write_sealed(self._tested, {**vars(tested), "findings": [each.to_json() for each in tested.findings]})
