"""Load a CTranslate2 folder into our own Transformer."""

from dataclasses import replace
from pathlib import Path

import torch

from corpusscore.errors import ModelError
from corpusscore.model.ctranslate2.findings import findings_on_weights
from corpusscore.model.ctranslate2.layout import build_transformer
from corpusscore.model.ctranslate2.model_file import ModelFile, Unsupported, read_model_file
from corpusscore.model.ctranslate2.tokenizer_files import load_tokenizer
from corpusscore.model.ctranslate2.vocabulary import Controls, Vocabulary, read_vocabulary
from corpusscore.model.encoded import DEFAULT_MAX_LENGTH
from corpusscore.model.positions import sinusoids
from corpusscore.model.pretrained.files import CONFIG, WEIGHT_FILES, Checkpoint
from corpusscore.model.pretrained.request import HAS_ENCODER, ModelRequest
from corpusscore.model.transformer import Transformer
from corpusscore.model.translator import Translator
from corpusscore.text.hashing import hash_files

MODEL_FILE = "model.bin"
_OWN_FILES = (MODEL_FILE, "shared_vocabulary.json", "target_vocabulary.json")
# The epsilon of each OpenNMT's norms, which its converter drops, by how it begins its vocabularies.
_EPSILONS = {("<blank>", "<s>"): 1e-3, ("<unk>", "<blank>"): 1e-6}


def is_ctranslate2(folder: Path) -> bool:
    """Whether the folder has CTranslate2's weights or vocabulary, and not the weights of transformers."""
    if any((folder / file).is_file() for file in WEIGHT_FILES):
        return False
    return any((folder / file).is_file() for file in _OWN_FILES)


def load_ctranslate2(request: ModelRequest) -> Translator:
    request.refuse("prompt", HAS_ENCODER)
    files = Checkpoint(request.name, Path(request.name).expanduser())
    try:
        model_file = _read(files)
        old = model_file.holds_controls
        stored = files.read_json(CONFIG, optional=old)
        if "model_type" in stored and "add_source_eos" not in stored and not old:
            raise ValueError(f"its {CONFIG} is that of transformers, copied over its own. Convert it again")
        controls = Controls.taken_from(model_file.variables) if old else Controls.from_config(stored)
        epsilon = stored.get("layer_norm_epsilon")
        transformer = build_transformer(model_file.variables, epsilon)
        config, model_hash = transformer.config, hash_files(files.found)
        files.found.clear()
        source = read_vocabulary(files, "source", config.source_vocabulary, controls.unk_token)
        target = read_vocabulary(files, "target", config.target_vocabulary, controls.unk_token)
        transformer = _as_trained(transformer, controls, target if epsilon is None else None)
        tokenizer, findings = load_tokenizer(files, request, (source, target), controls, config)
    except Unsupported as feature:
        raise ModelError(
            f"corpusscore cannot compute the CTranslate2 model {files.name}, which has {feature}."
        ) from None
    except (ValueError, TypeError, IndexError, RuntimeError) as error:
        raise ModelError(f"Cannot load the CTranslate2 model {files.name}: {error}.") from error
    max_length = min(DEFAULT_MAX_LENGTH, config.position_rows or DEFAULT_MAX_LENGTH)
    findings = findings_on_weights(transformer, model_file.stored_as, source, target) + findings
    hashes = model_hash, hash_files(files.found)
    return Translator(transformer, tokenizer, files.name, max_length, *hashes, tuple(findings))


def _as_trained(transformer: Transformer, controls: Controls, target: Vocabulary | None) -> Transformer:
    """The model with what its converter has changed put back. `target` is None if the epsilon is stated."""
    config, weights = transformer.config, transformer.weights()
    if target and (epsilon := _EPSILONS.get((target.tokens[0], target.tokens[1]))):
        return Transformer.from_weights(replace(config, norm_epsilon=epsilon), weights)
    if not (config.zero_start and controls.add_source_eos and config.positions == "fixed"):
        return transformer
    # Marian stores no sinusoids, and its converter makes up others. Its own are OpenNMT's, but begin at 0.
    made_up, own = (
        sinusoids(config.position_rows, kind, config.width, torch.float32, torch.device("cpu"))
        for kind in ("sinusoid", "opennmt")
    )
    names = [name for name in weights if "position_table" in name]
    if all(torch.allclose(weights[name], made_up, atol=0.01) for name in names):
        weights |= dict.fromkeys(names, torch.cat([made_up[:1], own[:-1]]))
    return Transformer.from_weights(config, weights)


def _read(files: Checkpoint) -> ModelFile:
    path = files.need(MODEL_FILE)
    try:
        return read_model_file(path)
    except (ValueError, OSError) as error:
        raise files.damaged(path, error) from None
