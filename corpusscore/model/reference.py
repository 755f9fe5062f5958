"""The reference model's files: safetensors, a SentencePiece model and JSON. Nothing in them is code."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch

from corpusscore.atomic import replacing
from corpusscore.checksums import verify_model
from corpusscore.errors import ModelError
from corpusscore.model.encoded import DEFAULT_MAX_LENGTH
from corpusscore.model.tokenizer import ReferenceTokenizer
from corpusscore.model.transformer import Transformer, TransformerConfig
from corpusscore.model.translator import Translator
from corpusscore.recipe import Recipe

# Of these three files alone. It goes up only if the same files would give other losses.
FORMAT_VERSION = 1
DESCRIPTION_FILE = "reference.json"
WEIGHTS_FILE = "reference.safetensors"
VOCABULARY_FILE = "reference.spm"


@dataclass(frozen=True)
class TrainingRecord:
    """How a model was trained, for whoever opens the folder. Loading does not read it."""

    recipe: Recipe
    seed: int
    pairs: int
    tokens: int
    steps: int
    final_loss: float


def save_reference(folder: Path, transformer: Transformer, vocabulary: bytes, record: TrainingRecord) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "transformer": asdict(transformer.config),
        "training": asdict(record),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / WEIGHTS_FILE, folder / VOCABULARY_FILE, folder / DESCRIPTION_FILE) as paths:
        paths[0].write_bytes(safetensors.torch.save(transformer.weights()))
        paths[1].write_bytes(vocabulary)
        paths[2].write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")


def is_reference(folder: Path) -> bool:
    return (folder / DESCRIPTION_FILE).is_file() or (folder / WEIGHTS_FILE).is_file()


def load_reference(folder: Path) -> Translator:
    """The model in `folder`, for the forward direction. Its `reverse` is the other one."""
    verify_model(folder, [DESCRIPTION_FILE, WEIGHTS_FILE, VOCABULARY_FILE])
    try:
        description = json.loads((folder / DESCRIPTION_FILE).read_text(encoding="utf-8"))
        version = description["format_version"]
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ModelError(
                f"The reference model in {folder} has format {version}, and this version of corpusscore "
                f"reads up to format {FORMAT_VERSION}. To use the model, upgrade corpusscore."
            )
        if version != FORMAT_VERSION:
            raise ValueError(f"there is no format {version!r}")
        return _read(folder, description)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise ModelError(
            f"The reference model in {folder} is damaged or incomplete ({error}). Copy or train it again."
        ) from error


def _read(folder: Path, description: Mapping[str, Any]) -> Translator:
    config = TransformerConfig.from_json(description["transformer"])
    weights, vocabulary = (folder / WEIGHTS_FILE).read_bytes(), (folder / VOCABULARY_FILE).read_bytes()
    transformer = Transformer.from_weights(config, safetensors.torch.load(weights))
    tokenizer = ReferenceTokenizer.from_bytes(vocabulary)
    if len(tokenizer) != config.target_vocabulary:
        raise ValueError(f"{VOCABULARY_FILE} belongs to another model")
    # Runs store these hashes, so they stay SHA-256, although other files are hashed with XXH3.
    model_hash, tokenizer_hash = (hashlib.sha256(content).hexdigest() for content in (weights, vocabulary))
    forward = Translator(transformer, tokenizer, str(folder), DEFAULT_MAX_LENGTH, model_hash, tokenizer_hash)
    return replace(forward, reverse=replace(forward, tokenizer=tokenizer.reverse))
