"""Load a Hugging Face checkpoint, from its folder or by its name."""

from collections.abc import Mapping
from typing import Any

from corpusscore.errors import ModelError, UsageError
from corpusscore.findings import Finding
from corpusscore.io.languages import primary
from corpusscore.io.prompt import Prompt
from corpusscore.model.encoded import DEFAULT_MAX_LENGTH
from corpusscore.model.pretrained.auto.loading import load_auto, refuse_prompt
from corpusscore.model.pretrained.families import build_transformer, family_of
from corpusscore.model.pretrained.files import CONFIG, Checkpoint, open_checkpoint, read_weights
from corpusscore.model.pretrained.tokenizer_files import (
    FOLLOWED_CLASSES,
    TOKENIZER_CONFIG,
    LanguageOptions,
    load_tokenizer,
    tokenizer_class,
)
from corpusscore.model.translator import Translator
from corpusscore.model.weights import weight_findings
from corpusscore.text.hashing import hash_files


def load_pretrained(
    name: str, languages: LanguageOptions, prompt: Prompt | None, tokenizer: tuple[str, ...]
) -> Translator:
    """A checkpoint. Its weights come last, so a wrong family or language is refused before the download."""
    checkpoint = open_checkpoint(name)
    stored = checkpoint.read_json(CONFIG)
    family = family_of(stored, name)
    if tokenizer and not languages.is_reverse:
        raise UsageError(f"--tokenizer is for a CTranslate2 folder, and {name} has its own. Leave it out.")
    tokenizer_files = checkpoint.for_tokenizer()
    if family is None or tokenizer_class(tokenizer_files, stored) not in FOLLOWED_CLASSES:
        return load_auto(checkpoint, stored, languages, prompt)
    refuse_prompt(name, prompt, languages)
    settings = family.with_defaults(stored)
    try:
        config = family.read_config(settings)
        own = load_tokenizer(tokenizer_files, settings, config, languages)
        weights = read_weights(checkpoint)
        transformer = build_transformer(family, config, weights)
        max_length = min(DEFAULT_MAX_LENGTH, settings.get("max_position_embeddings", DEFAULT_MAX_LENGTH))
    except (ValueError, TypeError, KeyError, AttributeError, ZeroDivisionError) as error:
        cause = f"its files lack {error}" if isinstance(error, KeyError) else error
        raise ModelError(f"Cannot load the model {name}: {cause}.") from error
    findings = (
        *weight_findings(weights),
        *_prefix_findings(settings, languages),
        *_direction_findings(tokenizer_files, languages),
    )
    hashes = hash_files(checkpoint.found), hash_files(tokenizer_files.found)
    return Translator(transformer, own, name, max_length, *hashes, findings)


def _prefix_findings(settings: Mapping[str, Any], languages: LanguageOptions) -> tuple[Finding, ...]:
    """A finding if T5 gets no task prefix, without which it does not translate. Its config lists them."""
    tasks = settings.get("task_specific_params") or {}
    prefixes = {task: tasks[task].get("prefix") for task in tasks if task.startswith("translation")}
    asked = prefixes.get(f"translation_{languages.source_lang}_to_{languages.target_lang}")
    example = asked or next(filter(None, prefixes.values()), None)
    if languages.source_prefix is not None or not example:
        return ()
    message = (
        f'The model was trained with a task prefix such as "{example}", and translates badly without one. '
        'Give it with --source-prefix, or give --source-prefix "" if this checkpoint needs none.'
    )
    if languages.is_reverse:
        message = f'The reverse model needs a task prefix such as "{example}", and gets none. Leave it out.'
    return (Finding("missing_prefix", message, {"prefix": example}),)


def _direction_findings(files: Checkpoint, languages: LanguageOptions) -> tuple[Finding, ...]:
    """A finding if a Marian model's languages are the wanted ones, swapped.

    Fine-tuning leaves the names of the languages as they were, so no other difference counts.
    """
    stored = files.read_json(TOKENIZER_CONFIG, optional=True)
    own = [primary(str(stored.get(side))) for side in ("source_lang", "target_lang")]
    asked = [language and primary(language) for language in (languages.source_lang, languages.target_lang)]
    if own == asked or own != asked[::-1]:
        return ()
    message = (
        f"The model {files.name} translates {own[0]} into {own[1]}, but is scoring {own[1]} into {own[0]}. "
        "Use the model for the other direction."
    )
    return (Finding("wrong_direction", message, {"source_lang": own[0], "target_lang": own[1]}),)
