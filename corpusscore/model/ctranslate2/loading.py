"""Load a CTranslate2 folder into our own Transformer."""

import json
from dataclasses import replace
from pathlib import Path

import torch

from corpusscore.errors import ModelError
from corpusscore.findings import Finding
from corpusscore.model.ctranslate2.framing import Controls, stated_controls, taken_controls
from corpusscore.model.ctranslate2.layout import build_transformer
from corpusscore.model.ctranslate2.model_file import Unsupported, read_model_file
from corpusscore.model.ctranslate2.tokenizer import Vocabulary
from corpusscore.model.ctranslate2.tokenizer_files import load_tokenizer
from corpusscore.model.encoded import DEFAULT_MAX_LENGTH
from corpusscore.model.positions import sinusoids
from corpusscore.model.pretrained.files import CONFIG, WEIGHT_FILES, Checkpoint, loading
from corpusscore.model.pretrained.request import HAS_ENCODER, ModelRequest
from corpusscore.model.transformer import Transformer
from corpusscore.model.translator import Translator
from corpusscore.model.weights import weight_findings
from corpusscore.text.hashing import hash_files

MODEL_FILE = "model.bin"
_OWN_FILES = (MODEL_FILE, "shared_vocabulary.json", "target_vocabulary.json")
# The epsilon of each OpenNMT's norms, which its converter drops, by how it begins its vocabularies.
_EPSILONS = {("<blank>", "<s>"): 1e-3, ("<unk>", "<blank>"): 1e-6}
# How each way of storing the weights adds to the values that are not finite.
_SPREADS = {
    "int8": "One bad value makes its whole row NaN in int8.",
    "int16": "One bad value makes its whole tensor NaN in int16.",
    "float16": "A value beyond 65,504 becomes infinite in float16.",
}


def is_ctranslate2(folder: Path) -> bool:
    """Whether the folder has CTranslate2's weights or vocabulary, and not the weights of transformers."""
    if any((folder / file).is_file() for file in WEIGHT_FILES):
        return False
    return any((folder / file).is_file() for file in _OWN_FILES)


def load_ctranslate2(request: ModelRequest) -> Translator:
    request.refuse("prompt", HAS_ENCODER)
    name, files = request.name, Checkpoint(request.name, Path(request.name).expanduser())
    with loading(f"the CTranslate2 model {name}"):
        try:
            with files.reading(files.need(MODEL_FILE)) as path:
                variables, stored_as, is_old = read_model_file(path)
            stored = files.read_json(CONFIG, optional=is_old)
            controls = taken_controls(variables) if is_old else stated_controls(stored)
            transformer = build_transformer(variables, epsilon := stored.get("layer_norm_epsilon"))
        except Unsupported as feature:
            message = f"corpusscore cannot compute the CTranslate2 model {name}, which has {feature}."
            raise ModelError(message) from None
        config, model_hash = transformer.config, hash_files(files.found)
        files.found.clear()
        source = _vocabulary(files, "source", config.source_vocabulary, controls.unk_token)
        target = _vocabulary(files, "target", config.target_vocabulary, controls.unk_token)
        transformer = _as_trained(transformer, controls, target if epsilon is None else None)
        tokenizer, of_tokenizer = load_tokenizer(files, request, controls, config, source, target)
    tokens = {"encoder.embedding.weight": source.tokens, "decoder.embedding.weight": target.tokens}
    broken = weight_findings(transformer.weights(), tokens)
    findings = (*broken, *_storage_findings(stored_as, bool(broken)), *of_tokenizer)
    max_length = min(DEFAULT_MAX_LENGTH, config.position_rows or DEFAULT_MAX_LENGTH)
    return Translator(transformer, tokenizer, name, max_length, model_hash, hash_files(files.found), findings)


def _vocabulary(files: Checkpoint, side: str, rows: int, unknown_token: str) -> Vocabulary:
    """The vocabulary of the "source" or the "target", whose embedding table has so many rows."""
    names = (f"{owner}_vocabulary.{suffix}" for owner in ("shared", side) for suffix in ("json", "txt"))
    path = next(filter(None, map(files.find, names)), None)
    if path is None:
        raise files.lacking(f"shared_vocabulary.json or {side}_vocabulary.json", "Copy the whole folder.")
    with files.reading(path):
        text = path.read_bytes().decode("utf-8-sig")
        # A token may end in a carriage return, so that ends a line only if it ends them all.
        end = "\r\n" if text.count("\r\n") == text.count("\n") else "\n"
        tokens = json.loads(text) if path.suffix == ".json" else text.removesuffix(end).split(end)
        if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
            raise ValueError("it is not a list of tokens")
        if unknown_token not in tokens and len(tokens) == rows - 1:
            tokens.append(unknown_token)  # OpenNMT-tf's last row, which its vocabulary files leave out
        if len(tokens) != rows:
            raise ValueError(f"it has {len(tokens):,} tokens, and the {side} has {rows:,} embeddings")
    return Vocabulary(side, tokens, unknown_token)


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


def _storage_findings(stored_as: str, is_broken: bool) -> list[Finding]:
    if stored_as == "float32":
        return []
    done = f"were quantised to {stored_as}" if stored_as.startswith("int") else f"are stored in {stored_as}"
    message = f"The model's weights {done}, so its losses may differ a little from those of the checkpoint."
    if is_broken and stored_as in _SPREADS:
        message += f" {_SPREADS[stored_as]} To see what training did, convert with --quantization float32."
    return [Finding("quantised_weights", message, {"dtype": stored_as})]
