"""What a user asked for, and the corpora that it names."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from corpusscore import run_files
from corpusscore.arguments import PathLike, as_path
from corpusscore.corpus import listing
from corpusscore.corpus.corpus import Corpus, open_corpus
from corpusscore.corpus.language_pairs import group_directions
from corpusscore.corpus.options import InputOptions
from corpusscore.corpus.prompt import Prompt
from corpusscore.errors import CorpusScoreError, UsageError
from corpusscore.hardware import Hardware, resolve_hardware
from corpusscore.noise.stored import model_for, models_within
from corpusscore.settings import NO_TOKENIZER, Settings
from corpusscore.text.display import printable


@dataclass(frozen=True)
class HardwareRequest:
    """The hardware options as given, with `auto` not yet resolved."""

    device: str = "auto"
    precision: str = "auto"
    workers: int | None = None
    batch_tokens: int | None = None

    def resolve(self) -> Hardware:
        return resolve_hardware(self.device, self.precision, self.workers, self.batch_tokens)


@dataclass(frozen=True)
class Job:
    """The arguments of `score` or of `train`."""

    inputs: Sequence[Any]  # paths, lists, a DataFrame or a Dataset
    options: InputOptions = field(default_factory=InputOptions)
    settings: Settings = field(default_factory=Settings)
    hardware: HardwareRequest = field(default_factory=HardwareRequest)
    trusted: Sequence[Any] = ()
    against: Sequence[Path] = ()
    scheduler: Any = None  # a Dask scheduler's address, or a `distributed.Client`
    overwrite: bool = False


def job_inputs(given: Sequence[Any], config: PathLike | None) -> Sequence[Any]:
    """The inputs that were given, or else the config file, for the corpora that it lists."""
    if any(each is not None for each in given):
        return given
    if config is None or as_path(config).suffix.lower() not in listing.SUFFIXES:
        raise UsageError(
            "give a corpus, or a --config file that ends in .yaml and lists some under `corpora:`."
        )
    return (config,)


def open_trusted(job: Job, spool: Path) -> Corpus | None:
    """The corpus of `--trusted`, if any. The main corpus's column options hold only where they apply."""
    if not job.trusted:
        return None
    without_columns = dataclasses.replace(job.options, source_column=None, target_column=None)
    if len(job.trusted) == 1 and without_columns != job.options:
        with suppress(CorpusScoreError):
            return open_corpus(job.trusted, job.options, spool)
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
