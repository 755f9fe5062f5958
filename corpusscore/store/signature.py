"""A run's signature: the inputs and settings that it is made from, and whether two starts agree."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from corpusscore.arguments import several
from corpusscore.errors import InputError, UsageError
from corpusscore.hardware import Hardware
from corpusscore.io.corpus import Corpus
from corpusscore.options import option_name
from corpusscore.settings import Settings
from corpusscore.text.hashing import hash_files
from corpusscore.version import __version__

Signature = Mapping[str, Any]

OTHER_MODEL = "the model's files have changed"

_INPUTS = {"input": "the corpus", "trusted": "the trusted corpus", "against": "the test set of --against"}
# These may name a path, which another machine mounts elsewhere. Its hashes say whether it is the same.
_MOVABLE = ("model", "reverse_model", "tokenizer", "encoder")


class RunChanged(UsageError):
    """A folder holds a run of another input, or with other settings."""

    def __init__(self, folder: Path, changes: list[str], may_update: bool = False) -> None:
        super().__init__(
            f"{folder} holds a different run: {'; '.join(changes)}. "
            + "Add --update to score what is new. " * may_update
            + "Add --overwrite to replace it, or choose another folder."
        )


def make_signature(
    corpus: Corpus, trusted: Corpus | None, against: Sequence[Path], settings: Settings, hardware: Hardware
) -> dict[str, Any]:
    """The signature of a run that starts now, as JSON."""
    return {
        "package_version": __version__,
        "input": corpus.describe(),
        "trusted": trusted and trusted.describe(),
        "against": [{"path": str(path.resolve()), "hash": _content_hash(path)} for path in against],
        "settings": settings.to_json(),
        "precision": hardware.precision,
        "device": ",".join(hardware.devices),
    }


def require_same(folder: Path, stored: Signature, now: Signature) -> None:
    """Raise `RunChanged` unless the signatures are those of one run.

    Devices and paths may differ. The models' files are compared once they are loaded.
    """
    changes = list(_changes(stored, now))
    if changes:
        is_grown = stored["input"]["folder"] and not any(_changes(stored, {**now, "input": stored["input"]}))
        raise RunChanged(
            folder, changes, bool(is_grown) and stored["input"]["options"] == now["input"]["options"]
        )


def _changes(stored: Signature, now: Signature) -> Iterator[str]:
    if stored["package_version"] != now["package_version"]:
        yield f"corpusscore {stored['package_version']} made it, and this is {now['package_version']}"
        return
    for key, noun in _INPUTS.items():
        if bool(stored[key]) != bool(now[key]):
            yield f"it was made {'with' if stored[key] else 'without'} --{key}"
        elif _without_paths(stored[key]) != _without_paths(now[key]):
            yield f"{noun} has changed, or is read with other options"
    if bool(stored.get("mended")) != bool(now.get("mended")):
        yield f"it was made {'with' if stored.get('mended') else 'without'} --mend"
    for name, value in now["settings"].items():
        before = stored["settings"][name]
        if before != value and not (name in _MOVABLE and _unplaced(before) == _unplaced(value)):
            label = "the recipe" if name == "recipe" else option_name(name)
            yield f"{label} was {_shown(before)} and is now {_shown(value)}"
    if stored["precision"] != now["precision"]:
        yield f"--precision was {stored['precision']} and is now {now['precision']}"


def _without_paths(description: Any) -> Any:
    if isinstance(description, Mapping):
        return {key: _without_paths(value) for key, value in description.items() if key != "path"}
    if isinstance(description, list | tuple):
        return [_without_paths(item) for item in description]
    return description


def _unplaced(names: str | list[str] | None) -> list[str | None]:
    """The names of a setting, with None for each full path."""
    return [None if Path(name).is_absolute() else name for name in several(names)]


def _shown(value: Any) -> str:
    return "not set" if value in (None, {}, []) else repr(value)


def _content_hash(path: Path) -> str | None:
    """The hash of a file, or of the files in a folder. None for a pipe, which reading would use up."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        return hash_files(file for file in sorted(path.rglob("[!.]*")) if file.is_file())
    return hash_files([path]) if path.is_file() else None
