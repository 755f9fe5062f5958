"""A checkpoint's files and tensors, in a folder or on the Hugging Face Hub. None of its code is run."""

import errno
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from corpusscore import run_files
from corpusscore.errors import CorpusScoreError, ModelError
from corpusscore.hardware import is_out_of_memory

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")

CONFIG = "config.json"
LFS_POINTER = b"version https://git-lfs."
HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
TRAINER_FOLDER = re.compile(r"checkpoint-([0-9]+)")
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    RuntimeError,
    EOFError,
    OSError,
    UnpicklingError,
    SafetensorError,
)


class Checkpoint:
    """A checkpoint in a folder. `found` lists the files used so far, which its hash covers."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self.found: list[Path] = []

    def find(self, file: str) -> Path | None:
        path = self._fetch(file)
        if path and path not in self.found:
            self.found.append(path)
        return path

    def need(self, file: str, remedy: str = "") -> Path:
        path = self.find(file)
        if path is None:
            raise self.lacking(file, remedy)
        return path

    def read_json(self, file: str, *, optional: bool = False) -> dict[str, Any]:
        if optional and not self.find(file):
            return {}
        with self.reading(self.need(file)) as path:
            if not isinstance(stored := json.loads(path.read_bytes()), dict):
                raise ValueError("it is not a JSON object")
            return stored

    def lacking(self, what: str, remedy: str = "") -> ModelError:
        return ModelError(f"The model {self.name} has no {what}. {remedy}".strip())

    @contextmanager
    def reading(self, path: Path, cause: str = "") -> Iterator[Path]:
        """A block in which a failure means that this file is damaged, as `cause` or else the error says."""
        try:
            yield path
        except _DAMAGE as error:
            with suppress(OSError), path.open("rb") as file:
                if file.read(len(LFS_POINTER)) == LFS_POINTER:
                    raise ModelError(
                        f"{path} is only a Git LFS pointer. Run `git lfs pull` in its folder."
                    ) from None
            if isinstance(error, UnpicklingError):
                cause = "it holds something other than plain tensors"
            raise ModelError(
                f"Cannot read {path} ({first_line(cause or error)}). Copy or download it again."
            ) from None

    def for_tokenizer(self) -> "Checkpoint":
        """The files of the tokenizer. A Trainer's checkpoint may lack them, and have them one folder up."""
        folder = self.folder.resolve()
        is_bare = TRAINER_FOLDER.fullmatch(folder.name) and not any(map(_is_tokenizers, folder.iterdir()))
        return Checkpoint(self.name, folder.parent if is_bare else folder)

    def _fetch(self, file: str) -> Path | None:
        path = self.folder / file
        return path if path.is_file() else None


class HubCheckpoint(Checkpoint):
    """A checkpoint whose files are downloaded on need, into the cache's snapshot of one revision."""

    failure: Exception | None = None

    def lacking(self, what: str, remedy: str = "") -> ModelError:
        if self.failure is None:
            return super().lacking(what, remedy)
        return ModelError(f"Cannot download the {what} of {self.name} {_cause_and_remedy(self.failure)}")

    def for_tokenizer(self) -> Checkpoint:
        copy = HubCheckpoint(self.name, self.folder)
        copy.failure = self.failure
        return copy

    def _fetch(self, file: str) -> Path | None:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        revision = self.folder.name
        # The cache also remembers which files a revision does not have.
        if self.failure or try_to_load_from_cache(self.name, file, revision=revision) is not None:
            return super()._fetch(file)
        try:
            return Path(hf_hub_download(self.name, file, revision=revision))
        except Exception as error:  # those of the HTTP client under huggingface_hub share no base class
            if not _is_absence(error):
                self.failure = error
            return None


def open_checkpoint(name: str) -> Checkpoint:
    """The checkpoint in the folder `name`, or else the Hub's model of that name."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        if not (folder / CONFIG).is_file():
            raise ModelError(f"The folder {name} holds no model: it has no {CONFIG}. {_hint(folder)}".strip())
        return Checkpoint(name, folder)
    if folder.is_file():
        raise ModelError(f"{name} is a file. Give the model's folder, which holds {CONFIG} and the weights.")
    if not HUB_NAME.fullmatch(name):
        raise ModelError(f"There is no model folder {name!r}.")
    from huggingface_hub import hf_hub_download

    try:
        return HubCheckpoint(name, Path(hf_hub_download(name, CONFIG)).parent)
    except Exception as error:
        failure = f"{name} is not a folder, and cannot be downloaded from Hugging Face"
        raise ModelError(f"{failure} {_cause_and_remedy(error)}") from None


def read_weights(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """The checkpoint's tensors under its own names, from one file or from shards."""
    for file in WEIGHT_FILES:
        if path := checkpoint.find(file):
            return _read_file(checkpoint, path)
        if index := checkpoint.read_json(f"{file}.index.json", optional=True):
            shards = [
                checkpoint.need(Path(shard).name) for shard in sorted(set(index["weight_map"].values()))
            ]
            return {name: tensor for path in shards for name, tensor in _read_file(checkpoint, path).items()}
    raise checkpoint.lacking(" or ".join(WEIGHT_FILES))


def _read_file(checkpoint: Checkpoint, path: Path) -> dict[str, Tensor]:
    with checkpoint.reading(path):
        if path.suffix == ".safetensors":
            # A copy, since a mapped file that a trainer overwrites would take this process down.
            return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}
        return dict(torch.load(path, map_location="cpu", weights_only=True))


@contextmanager
def loading(what: str) -> Iterator[None]:
    """A block in which whatever fails becomes a message."""
    try:
        yield
    except CorpusScoreError:
        raise
    except Exception as error:  # hundreds of families, and the libraries under them, share no base class
        cause = f"its files lack {error}" if isinstance(error, KeyError) else first_line(error)
        cause = "it does not fit in memory in fp32" if is_out_of_memory(error) else cause
        raise ModelError(f"Cannot load {what}: {cause}.") from error


def first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__


def _cause_and_remedy(error: Exception) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError) or _status(error) == HTTPStatus.FORBIDDEN:
        remedy = "Access is refused. Accept a gated model's terms on its page, and run `hf auth login`."
    elif _status(error) in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):
        remedy = "Check the name. A private or gated model needs `hf auth login`."
    elif getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        remedy = "Make room in the cache, or set HF_HOME to a folder that you can write."
    else:
        remedy = "Check the name and the network. Offline, a model must be in the cache or in a folder."
    return f"({first_line(error.__cause__ or error)}). {remedy}"


def _status(error: Exception) -> int | None:
    """The HTTP status behind a failed download, if a server answered."""
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return next((response.status_code for response in responses if response is not None), None)


def _is_absence(error: Exception) -> bool:
    """Whether a download failed because the repository has no such file."""
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError):  # a mirror says no more than 404
        return _status(error) == HTTPStatus.NOT_FOUND
    return isinstance(error, errors.EntryNotFoundError)


def _is_tokenizers(path: Path) -> bool:
    return path.name in ("tokenizer.json", "tokenizer_config.json") or path.suffix in (".spm", ".model")


def _hint(folder: Path) -> str:
    if (folder / "adapter_config.json").is_file():
        return "It holds an adapter: merge that into its base model, and save the result."
    if (folder / "model").is_dir():
        return f"Try {folder / 'model'}."
    if (folder / run_files.MANIFEST).is_file():
        return "It is a run that used another model, which its run.json names."
    steps = [int(match[1]) for path in folder.iterdir() if (match := TRAINER_FOLDER.fullmatch(path.name))]
    return f"Try its latest checkpoint, {folder / f'checkpoint-{max(steps)}'}." if steps else ""
