"""Prove a GPU: the `cuda` tests, `score` with training, each route on two checkpoints, and an encoder.

    python scripts/prove_gpu.py
    python scripts/prove_gpu.py --wheels FOLDER   # first unpack the packages that the machine lacks
    python scripts/prove_gpu.py --device cpu      # the same steps at a small size

It needs no network, no data, and no install of corpusscore: only its dependencies, pytest and transformers.
The routes are timed beside transformers, and beside CTranslate2 where that is installed and runs.
The table goes to standard output. The status is 1 if a test fails or a result is wrong, and never for speed.
"""

import argparse
import os
import sys
import tempfile
import tomllib
import zipfile
from importlib import invalidate_caches, metadata
from pathlib import Path

from packaging.requirements import Requirement

REPOSITORY = Path(__file__).resolve().parents[1]


def requirements() -> list[Requirement]:
    """All that the proof may count on."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return list(map(Requirement, [*project["dependencies"], "pytest", "transformers"]))


def unmet_requirements() -> list[str]:
    """The requirements for which a package is missing or too old."""
    unmet = []
    for requirement in requirements():
        found = next(iter(metadata.distributions(name=requirement.name)), None)
        if found is None or not requirement.specifier.contains(found.version, prereleases=True):
            unmet.append(str(requirement))
    return unmet


def put_first_on_path(*folders: Path) -> None:
    """Import from these folders before any other, here and in the tests' process."""
    sys.path[:0] = map(str, folders)
    os.environ["PYTHONPATH"] = os.pathsep.join([*map(str, folders), os.environ.get("PYTHONPATH", "")])
    invalidate_caches()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda", help="one GPU, such as cuda:1, or cpu (default: cuda)")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--wheels", type=Path, help="a folder of wheels, used for this command only")
    arguments = parser.parse_args()
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    with tempfile.TemporaryDirectory(prefix="corpusscore-") as scratch:
        work = Path(scratch)
        for wheel in sorted(arguments.wheels.glob("*.whl")) if arguments.wheels else ():
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(work / "wheels")
        put_first_on_path(REPOSITORY, work / "wheels")
        if unmet := unmet_requirements():
            parser.error(
                f"this Python lacks {', '.join(unmet)}. Install them, or fetch them elsewhere with "
                "`pip download --dest FOLDER` and give --wheels FOLDER."
            )

        from corpusscore.errors import UsageError
        from corpusscore.hardware import resolve_hardware
        from proof.steps import prove

        try:
            hardware = resolve_hardware(arguments.device, arguments.precision)
        except UsageError as error:
            parser.error(str(error))
        return 0 if prove(hardware, REPOSITORY, work) else 1


if __name__ == "__main__":
    raise SystemExit(main())
