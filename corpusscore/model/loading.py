"""From `--model` to a Translator."""

from pathlib import Path

from corpusscore.model.translator import Translator


def load_translator(
    name_or_folder: str | Path,
    *,
    source_lang: str | None = None,
    target_lang: str | None = None,
    source_prefix: str | None = None,
) -> Translator:
    from corpusscore.model.reference import load_reference

    return load_reference(Path(name_or_folder))
