"""The fitted scorer's norms and metadata, and their files beside the reference model's. No torch."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from corpusscore.checksums import verify_model
from corpusscore.errors import ModelError
from corpusscore.io.chunk import Pairs
from corpusscore.io.language_pairs import Languages
from corpusscore.rank.norms import Baseline, Groups, Norms
from corpusscore.rank.signals.texts import wording_keys
from corpusscore.text.hashing import is_among
from corpusscore.text.ragged import Floats
from corpusscore.upgrade import FORMAT_VERSION, model_version, upgrade

DESCRIPTION_FILE = "judge.json"
TRAINED_FILE = "judge.safetensors"
# Fitted on fewer pairs than this, the signals flag too many good pairs to be acted on.
MIN_PAIRS, MIN_PAIRS_WITH_ENCODER = 250, 20


@dataclass(frozen=True)
class Metadata:
    """What the scorer was fitted on, and with."""

    pairs: int
    source_lang: str | None
    target_lang: str | None
    group_by: str | None
    encoder: str | None
    encoder_chance: Mapping[str, float]  # what unrelated sentences get, for each of the encoder's measures
    offset: float = 0.0  # the cut, as `cut.corpus_offset` gives it
    read_as: Sequence[str] = ()  # each side's `usual_language`


@dataclass(frozen=True)
class Fitted:
    """All that a verdict needs beside a pair's signals."""

    metadata: Metadata
    norms: Norms
    trained: NDArray[np.uint64]  # the sorted wording keys of the pairs that the model trained on

    @property
    def is_too_small(self) -> bool:
        """Whether only the guards may flag. An encoder brings what a small corpus cannot teach."""
        return self.metadata.pairs < (MIN_PAIRS_WITH_ENCODER if self.metadata.encoder else MIN_PAIRS)

    def was_trained_on(self, pairs: Pairs) -> NDArray[np.bool_]:
        return is_among(wording_keys(*pairs), self.trained)

    def baselines(self, pairs: Pairs, lengths: Floats, groups: Groups | None) -> dict[str, Baseline]:
        """What each signal of these pairs is compared with."""
        return self.norms.baselines(lengths, self.was_trained_on(pairs), groups)

    def save(self, folder: Path) -> None:
        (folder / TRAINED_FILE).write_bytes(save({"trained": self.trained}))
        stored = {
            "format_version": FORMAT_VERSION,
            "origin": asdict(self.metadata),
            "norms": self.norms.to_json(),
        }
        (folder / DESCRIPTION_FILE).write_text(json.dumps(stored, allow_nan=False) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Whatever reads a fitted folder begins here, so every file in it is verified here."""
        verify_model(folder)
        with reading(folder):
            stored = json.loads((folder / DESCRIPTION_FILE).read_bytes())
            stored = upgrade(DESCRIPTION_FILE, stored, model_version(folder))
            metadata = Metadata(**stored["origin"] | {"read_as": tuple(stored["origin"]["read_as"])})
            trained = load_file(folder / TRAINED_FILE)["trained"]
            return cls(metadata, Norms.from_json(stored["norms"]), trained)


def models_within(folder: Path) -> list[Path]:
    """The models of a folder that `train` made from many language pairs. Each is named like en-de."""
    return sorted(path.parent for path in folder.glob(f"[!.]*-*/{DESCRIPTION_FILE}"))


def model_for(folder: Path, languages: Languages) -> Path | None:
    """Of such a folder's models, that of these languages: by its very name first, and in either direction."""
    models, ways = models_within(folder), (languages, languages.reversed())
    named = [model for way in ways for model in models if model.name == way.name]
    alike = [model for way in ways for model in models if way.runs_as(*model.name.split("-", 1))]
    return next(iter(named + alike), None)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turn a failure to read the scorer's files into a message."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise ModelError(
            f"The lexicon or norms in {folder} are damaged or incomplete ({error}). Copy or fit them again."
        ) from error
