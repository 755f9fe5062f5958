"""Whether a checkpoint reads the wording around a corpus's sentences, which the guards never see."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corpusscore.errors import CorpusScoreError
from corpusscore.findings import Finding
from corpusscore.io.corpus import Corpus
from corpusscore.io.languages import LanguagePair
from corpusscore.io.prompt import SOURCE, Prompt
from corpusscore.io.records.findings import has_plain_wording, usual_wording
from corpusscore.io.records.prompts import Prompts, Revision
from corpusscore.io.records.templates import Template, asks, masked
from corpusscore.settings import Settings

# They know their one language pair, or make their own tags.
_UNPROMPTED_FAMILIES = ("marian", "m2m_100", "mbart", "fsmt")


def with_wording(settings: Settings, findings: Sequence[Finding], languages: LanguagePair) -> Settings:
    """The settings for ranking one direction, with its usual wording in the prompt or as the prefix.

    Every sentence is then measured under the same wording, as the norms are.
    """
    wording = usual_wording(findings, languages)
    if not (wording and _reads(settings, wording, has_plain_wording(findings))):
        return settings
    worded = wording.before + SOURCE + wording.after
    if settings.prompt is None:
        return replace(settings, source_prefix=worded.removesuffix(SOURCE))
    if worded in settings.prompt:  # as in the settings of a run
        return settings
    return replace(settings, prompt=settings.prompt.replace(SOURCE, worded))


def as_trained_on(corpus: Corpus, settings: Settings) -> tuple[Corpus, str | None]:
    """The corpus with each pair's own wording if the model reads it, and the prefix that goes with that."""
    wording = usual_wording(corpus.findings, (None, None))
    revise = for_losses(settings, wording)
    brings_prefix = wording and settings.prompt is None and _reads(settings, wording, is_plain=True)
    return corpus.revised(revise), "" if brings_prefix else settings.source_prefix


def for_losses(settings: Settings, wording: Template | None = None) -> Revision:
    """How to read pairs for their losses alone. The wording of a stream is taken to be a request."""
    wording = Template("Translate: ") if wording is None else wording

    def revise(prompts: Prompts) -> Prompts:
        keeps = bool(wording or prompts.is_plain) and _reads(settings, wording, prompts.is_plain)
        return replace(prompts, keeps_wording=keeps, has_negatives=False, takes_chats=False)

    return revise


def _reads(settings: Settings, wording: Template, is_plain: bool) -> bool:
    """Whether the model is to read this wording. It is not asked twice for a translation or a language."""
    is_request = asks(masked(wording.before) + masked(wording.after))
    if settings.model is None or settings.source_prefix:
        return False
    if settings.prompt is not None:
        has_request = bool(Prompt(settings.prompt).languages) or asks(masked(settings.prompt))
        return is_plain and not (is_request and has_request)
    if settings.source_prefix == "":
        return True
    from corpusscore.model.ctranslate2.loading import is_ctranslate2
    from corpusscore.model.pretrained.files import CONFIG, open_checkpoint

    if is_ctranslate2(Path(settings.model).expanduser()):
        return True
    try:
        checkpoint = open_checkpoint(settings.model)
        config = checkpoint.read_json(CONFIG)
        if config.get("model_type") not in _UNPROMPTED_FAMILIES:
            return bool(config.get("is_encoder_decoder"))
        vocabulary = checkpoint.for_tokenizer().read_json("vocab.json", optional=True)
    except CorpusScoreError:
        return False  # it is no checkpoint, or else loading it will say what is wrong
    return not is_request or (config["model_type"] == "marian" and wording.before.strip() in vocabulary)
