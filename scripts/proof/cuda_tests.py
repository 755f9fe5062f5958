"""Run the tests that are marked `cuda`, as on a machine without the optional test packages."""

import os
import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from prove_gpu import REPOSITORY, requirements

# Its first argument names the modules to hide.
PYTEST = (
    "import sys; sys.modules |= dict.fromkeys(sys.argv.pop(1).split()); import pytest; exit(pytest.main())"
)


def unneeded_modules() -> list[str]:
    """The installed modules that the proof's requirements do not bring, directly or through others."""
    needed = {"corpusscore"}

    def add(wanted: Iterable[Requirement], extras: Iterable[str]) -> None:
        for each in wanted:
            applies = not each.marker or any(
                each.marker.evaluate({"extra": extra}) for extra in ("", *extras)
            )
            if applies and canonicalize_name(each.name) not in needed:
                needed.add(canonicalize_name(each.name))
                add(map(Requirement, metadata.requires(each.name) or ()), each.extras)

    add(requirements(), ())
    owners = metadata.packages_distributions().items()
    unneeded = {module for module, names in owners if needed.isdisjoint(map(canonicalize_name, names))}
    # A stray "tests" or "scripts" in some wheel must not hide the repository's own.
    return sorted(unneeded - sys.stdlib_module_names - {path.name for path in REPOSITORY.iterdir()})


def run_cuda_tests(repository: Path, work: Path, on_gpu: bool) -> tuple[bool, str]:
    """Whether they passed, and their counts in words.

    Without a GPU they are only collected, and with every unneeded module hidden: so CI notices a test file
    that could not be imported beside a card.
    """
    files = [
        path for path in sorted(repository.glob("tests/**/test_*.py")) if b"mark.cuda" in path.read_bytes()
    ]
    report = work / "tests.xml"
    options = ["-q", "-m", "cuda", "--tb=short", "-p", "no:cacheprovider", f"--junit-xml={report}"]
    hidden, modules = ({}, "") if on_gpu else ({"CUDA_VISIBLE_DEVICES": ""}, " ".join(unneeded_modules()))
    status = subprocess.run(
        [sys.executable, "-c", PYTEST, modules, *options, f"--basetemp={work / 'tests'}", *files],
        cwd=repository,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **hidden},
        stdout=sys.stderr,
    ).returncode
    if not report.exists():
        return False, f"pytest stopped with status {status}"
    counts = ElementTree.parse(report).getroot()[0].attrib
    failed, skipped = int(counts["failures"]) + int(counts["errors"]), int(counts["skipped"])
    outcome = f"{int(counts['tests']) - failed - skipped} passed, {failed} failed, {skipped} skipped"
    return status == 0 and not (on_gpu and skipped), outcome
