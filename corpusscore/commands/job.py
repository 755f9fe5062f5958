"""The trusted corpus of a job, and its settings as a run stores them."""

import dataclasses
from contextlib import suppress
from pathlib import Path

from corpusscore import run_files
from corpusscore.arguments import as_path
from corpusscore.commands.options import ScoreOptions
from corpusscore.errors import CorpusScoreError, UsageError
from corpusscore.io.corpus import Corpus, open_corpus
from corpusscore.io.language_pairs import group_directions
from corpusscore.io.prompt import Prompt
from corpusscore.rank.stored import model_for, models_within
from corpusscore.settings import NO_TOKENIZER, Settings
from corpusscore.text.display import printable


def open_trusted(job: ScoreOptions, spool: Path) -> Corpus | None:
    """The corpus of `--trusted`, if any. The main corpus's column options hold only where they apply."""
    if not job.trusted:
        return None
    without_columns = dataclasses.replace(job.reading, source_column=None, target_column=None)
    if len(job.trusted) == 1 and without_columns != job.reading:
        with suppress(CorpusScoreError):
            return open_corpus(job.trusted, job.reading, spool)
    return open_corpus(job.trusted, without_columns, spool)


def resolve_settings(settings: Settings, corpus: Corpus) -> Settings:
    """The settings as they are stored: folders by their full paths, and the group column by its own name."""
    folders = {
        name: str(as_path(value).resolve())
        for name in ("model", "reverse_model", "encoder")
        if (value := getattr(settings, name)) and as_path(value).is_dir()
    }
    if "model" in folders and not corpus.language_pairs and (models := models_within(Path(folders["model"]))):
        (languages,) = group_directions([(corpus.source_lang, corpus.target_lang)])
        if not (own := model_for(Path(folders["model"]), languages)):
            names = ", ".join(model.name for model in models)
            raise UsageError(
                f"{settings.model} has models of {names}, and not of {languages.name}. Name one of them."
            )
        folders["model"] = str(own)
    if settings.prompt is not None:
        Prompt(settings.prompt)  # refuses a bad one before the survey
    tokenizer = tuple(
        str(as_path(name).resolve()) if name != NO_TOKENIZER and as_path(name).exists() else name
        for name in settings.tokenizer
    )
    group_by = settings.group_by and _group_column(settings.group_by, corpus)
    return dataclasses.replace(settings, **folders, tokenizer=tokenizer, group_by=group_by)  # type: ignore[arg-type]


def _group_column(given: str, corpus: Corpus) -> str:
    for name in (given, given.removeprefix(run_files.META_PREFIX), f"column_{given}"):
        if name in corpus.meta_names or (corpus.is_labelled and name in run_files.LABELS):
            return name
    remedy = (
        f"Its other columns are: {', '.join(corpus.meta_names)}."
        if corpus.meta_names
        else "It holds only the two sides: give a table with a further column, or a folder of files."
    )
    raise UsageError(printable(f"--group-by names {given!r}, and {corpus.name} has no such column. {remedy}"))
