"""Load a Hugging Face checkpoint, from its folder or by its name."""

from corpusscore.errors import ModelError
from corpusscore.findings import Finding
from corpusscore.io.languages import primary
from corpusscore.model.encoded import DEFAULT_MAX_LENGTH
from corpusscore.model.pretrained.auto.loading import load_auto
from corpusscore.model.pretrained.families import (
    FAMILIES,
    ConfigJson,
    build_transformer,
    read_config,
    with_defaults,
)
from corpusscore.model.pretrained.files import CONFIG, Checkpoint, loading, open_checkpoint, read_weights
from corpusscore.model.pretrained.request import HAS_ENCODER, ModelRequest
from corpusscore.model.pretrained.tokenizer_files import (
    FOLLOWED_CLASSES,
    TOKENIZER_CONFIG,
    load_tokenizer,
    tokenizer_class,
)
from corpusscore.model.translator import Translator
from corpusscore.model.weights import weight_findings
from corpusscore.text.hashing import hash_files


def load_pretrained(request: ModelRequest) -> Translator:
    """A checkpoint. Its weights come last, so a wrong family or language is refused before the download."""
    name, checkpoint = request.name, open_checkpoint(request.name)
    stored = checkpoint.read_json(CONFIG)
    kind = stored.get("model_type")
    if stored.get("quantization_config"):
        raise ModelError(f"The model {name} is quantised. Give the checkpoint that it was made from.")
    if not (kind and isinstance(kind, str)):
        raise ModelError(
            f"The model {name} is not in the format of transformers: its config has no model_type."
        )
    request.refuse("tokenizer", "that is for a CTranslate2 folder, and this checkpoint has its own")
    files = checkpoint.for_tokenizer()
    is_own = kind in FAMILIES and tokenizer_class(files, stored) in FOLLOWED_CLASSES
    with loading(f"the model {name}"):
        return (_load_own if is_own else load_auto)(checkpoint, files, stored, request)


def _load_own(
    checkpoint: Checkpoint, files: Checkpoint, stored: ConfigJson, request: ModelRequest
) -> Translator:
    """One of the `FAMILIES`, on our own Transformer. `files` are those of its tokenizer."""
    request.refuse("prompt", HAS_ENCODER)
    settings = with_defaults(stored)
    config = read_config(settings)
    tokenizer = load_tokenizer(files, settings, config, request)
    weights = read_weights(checkpoint)
    transformer = build_transformer(config, weights)
    max_length = min(DEFAULT_MAX_LENGTH, settings.get("max_position_embeddings", DEFAULT_MAX_LENGTH))
    findings = (
        *weight_findings(weights),
        *request.missing_prefix(_task_prefix(settings, request)),
        *_direction_findings(files, request),
    )
    hashes = hash_files(checkpoint.found), hash_files(files.found)
    return Translator(transformer, tokenizer, request.name, max_length, *hashes, findings)


def _task_prefix(settings: ConfigJson, request: ModelRequest) -> str | None:
    """The prefix that T5's config lists for these languages, or else for any."""
    tasks = settings.get("task_specific_params") or {}
    prefixes = {task: tasks[task].get("prefix") for task in tasks if task.startswith("translation")}
    asked = prefixes.get(f"translation_{request.source_lang}_to_{request.target_lang}")
    return asked or next(filter(None, prefixes.values()), None)


def _direction_findings(files: Checkpoint, request: ModelRequest) -> tuple[Finding, ...]:
    """A finding if a Marian model's languages are the wanted ones, swapped.

    Fine-tuning leaves the names of the languages as they were, so no other difference counts.
    """
    stored = files.read_json(TOKENIZER_CONFIG, optional=True)
    own = [primary(str(stored.get(side))) for side in ("source_lang", "target_lang")]
    asked = [language and primary(language) for language in (request.source_lang, request.target_lang)]
    if own == asked or own != asked[::-1]:
        return ()
    message = (
        f"The model {files.name} translates {own[0]} into {own[1]}, but is scoring {own[1]} into {own[0]}. "
        "Use the model for the other direction."
    )
    return (Finding("wrong_direction", message, {"source_lang": own[0], "target_lang": own[1]}),)
