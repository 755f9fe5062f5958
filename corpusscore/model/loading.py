"""From `--model` to a Translator."""

import os
from dataclasses import replace
from pathlib import Path

from corpusscore.errors import UsageError
from corpusscore.model.pretrained.checkpoint import load_pretrained
from corpusscore.model.pretrained.tokenizer_files import Direction
from corpusscore.model.pretrained.weights import weight_findings
from corpusscore.model.reference import is_reference, load_reference
from corpusscore.model.translator import Translator


def load_translator(
    name_or_folder: str | os.PathLike[str],
    *,
    source_lang: str | None = None,
    target_lang: str | None = None,
    source_prefix: str | None = None,
    turned: bool = False,
) -> Translator:
    """A reference model's folder, or a checkpoint's folder or Hugging Face name.

    The languages are the model's own, which with `turned` are the corpus's the other way round.
    """
    name = os.fspath(name_or_folder)
    folder = Path(name).expanduser()
    if not is_reference(folder):
        return load_pretrained(name, Direction(source_lang, target_lang, source_prefix, turned))
    if source_prefix:
        raise UsageError(f"{name} is a reference model, which was trained without a --source-prefix.")
    reference = load_reference(folder)
    return replace(reference, findings=reference.findings + weight_findings(reference.transformer.weights()))
