"""Which of an input's language pairs `--model` translates, by what its files say."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corpusscore.io.language_pairs import Languages
from corpusscore.io.languages import LanguagePair
from corpusscore.model.pretrained.files import CONFIG, open_checkpoint
from corpusscore.model.pretrained.tokenizer_files import TOKENIZER_CONFIG
from corpusscore.rank.stored import DESCRIPTION_FILE, Fitted, model_for, models_within
from corpusscore.settings import Settings


def settings_for(settings: Settings, languages: Languages, among: Sequence[Languages]) -> Settings:
    """The settings for one of the language pairs `among`. Where `--model` lacks it, they have no model."""
    if not settings.model:
        return settings
    folder = Path(settings.model)
    if models_within(folder):
        if own := model_for(folder, languages):
            return replace(settings, model=str(own))
    elif (folder / DESCRIPTION_FILE).is_file():
        fitted = Fitted.load(folder).metadata
        tags = fitted.source_lang, fitted.target_lang
        if not all((*tags, languages.source, languages.target)) or languages.facing(*tags).runs_as(*tags):
            return settings
    else:
        # Fine-tuning leaves a checkpoint's languages as they were, so they count only if the input has them.
        stated = _stated_pairs(settings.model, settings.source_prefix)
        known = [tags for tags in stated if any(pair.facing(*tags).runs_as(*tags) for pair in among)]
        if not known or any(languages.runs_as(*tags) for tags in known):
            return settings
    return replace(settings, model=None, reverse_model=None, source_prefix=None, prompt=None, tokenizer=())


def _stated_pairs(model: str, source_prefix: str | None) -> list[LanguagePair]:
    """The direction in Marian's tokenizer, or those of T5's tasks that have this prefix."""
    if Path(model).is_dir() and not Path(model, CONFIG).is_file():
        return []
    checkpoint = open_checkpoint(model)
    stored = checkpoint.for_tokenizer().read_json(TOKENIZER_CONFIG, optional=True)
    if stored.get("source_lang") and stored.get("target_lang"):
        return [(str(stored["source_lang"]), str(stored["target_lang"]))]
    tasks = checkpoint.read_json(CONFIG).get("task_specific_params") or {}
    return [
        name.removeprefix("translation_").partition("_to_")[::2]
        for name, task in tasks.items()
        if name.startswith("translation_")
        and (not source_prefix or task.get("prefix", "").strip() == source_prefix.strip())
    ]
