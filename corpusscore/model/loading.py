"""Load the model that `--model` names: a reference model, a CTranslate2 folder or a pretrained checkpoint."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpusscore.errors import ModelError
from corpusscore.io.languages import LanguagePair
from corpusscore.model.ctranslate2.loading import is_ctranslate2, load_ctranslate2
from corpusscore.model.pretrained.loading import load_pretrained
from corpusscore.model.pretrained.request import ModelRequest
from corpusscore.model.reference import is_reference, load_reference
from corpusscore.model.translator import Translator
from corpusscore.model.weights import weight_findings
from corpusscore.settings import Settings

# For the suffix of a toolkit's own checkpoint, what makes a CTranslate2 folder of it.
CONVERTERS = {
    ".pt": "a checkpoint of fairseq or OpenNMT-py with ct2-fairseq-converter or ct2-opennmt-py-converter",
    ".npz": "a checkpoint of Marian with ct2-marian-converter",
    ".index": "a checkpoint of OpenNMT-tf with ct2-opennmt-tf-converter",
}


def load_model(settings: Settings, languages: LanguagePair, is_reverse: bool = False) -> Translator:
    """The settings' `model`, from the first language to the second, or else their `reverse_model`."""
    name, step = (settings.reverse_model, -1) if is_reverse else (settings.model, 1)
    assert name is not None
    source_lang, target_lang = languages[::step]
    return load_translator(
        name,
        source_lang=source_lang,
        target_lang=target_lang,
        source_prefix=None if is_reverse else settings.source_prefix,
        prompt=settings.prompt,
        tokenizer=settings.tokenizer[::step],
        is_reverse=is_reverse,
    )


def load_translator(name_or_folder: str | os.PathLike[str], **options: Any) -> Translator:
    """The model in a folder, or under its Hugging Face name. `options` are those of a `ModelRequest`."""
    request = ModelRequest(os.fspath(name_or_folder), **options)
    name, folder = request.name, Path(request.name).expanduser()
    if folder.suffix in CONVERTERS and folder.is_file():
        raise ModelError(
            f"{name} is a file, and --model takes a folder. Convert {CONVERTERS[folder.suffix]}, from the "
            "ctranslate2 package, and give the folder that it writes."
        )
    if is_ctranslate2(folder):
        return load_ctranslate2(request)
    if not is_reference(folder):
        return load_pretrained(request)
    for option in ("source_prefix", "prompt", "tokenizer"):
        request.refuse(option, "it is a reference model, which was trained without one")
    reference = load_reference(folder)
    return replace(reference, findings=reference.findings + weight_findings(reference.transformer.weights()))
