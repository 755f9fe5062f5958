"""The steps of `corpusscore train`: those of a run up to the fit, into a folder of its own."""

import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX, behind_links, copy_permissions
from corpusscore.checksums import CHECKSUMS_FILE, files_under, write_checksums
from corpusscore.commands.job import resolve_settings
from corpusscore.commands.language_pairs import Task, make_tasks
from corpusscore.commands.options import TrainOptions
from corpusscore.errors import UsageError
from corpusscore.executors.pool import local_executor
from corpusscore.findings import Finding
from corpusscore.guards.survey import Survey, survey_partition
from corpusscore.hardware import Hardware
from corpusscore.io.corpus import open_corpus
from corpusscore.io.language_pairs import group_directions
from corpusscore.options import taking
from corpusscore.progress import say, showing_progress
from corpusscore.rank.fitting import fit_scorer
from corpusscore.rank.lesson import save_lessons
from corpusscore.rank.sample import draw_sample
from corpusscore.rank.scorer import is_trained_model
from corpusscore.rank.stored import Fitted, models_within
from corpusscore.reasons import Fault
from corpusscore.stopping import tidying_before_stop
from corpusscore.store.ownership import MODEL_FILES, locked_folder
from corpusscore.text.display import command_line, counted, printable


@taking(TrainOptions)
@tidying_before_stop()
def train(source: Any = None, target: Any = None, **keywords: Any) -> Path:
    """Fit a reference model, a lexicon and norms on a corpus, save them in `out`, and return that folder.

    Pass it as `model` to `score` or `Scorer`. A pair's score under it does not depend on the corpus that
    the pair comes in, so train on the cleanest data that you have.
    """
    job = TrainOptions.from_keywords({"source": source, "target": target, **keywords})
    with showing_progress(job.progress):
        train_model(job, job.out)
    return job.out


def run(job: TrainOptions) -> int:
    train_model(job, job.out)
    use = command_line("score", "CORPUS", "--model", job.out, "-o", "RUN")
    say(f"The model is in {job.out}. To use it: {use}")
    return 0


def train_model(job: TrainOptions, out: Path) -> None:
    with locked_folder(out):
        _check_folder(out, job.overwrite)
        corpus = open_corpus(job.inputs, job.reading, out / f"{TEMPORARY_PREFIX}input")
        settings = resolve_settings(job.settings, corpus)
        hardware = job.hardware.resolve()
        fitting, scratch = (out / f"{TEMPORARY_PREFIX}{name}" for name in ("fitting", "scratch"))
        scratch.mkdir()
        tasks = make_tasks(corpus, settings, scratch, hardware.workers)
        _say_findings(corpus.findings)
        with closing(local_executor(tasks[0].partition.work_in_input, hardware.workers, scratch)) as executor:
            for task in tasks:
                if corpus.language_pairs:
                    say(f"{task.name}: {counted(task.partition.pairs, 'pair')}.")
                guards = task.guards(executor)
                surveyed = survey_partition(task.partition, guards, scratch / task.name, executor)
                _fit(task, surveyed, hardware, fitting / task.name if corpus.language_pairs else fitting)
        _delete_other_models(out, fitting)
        for model in (fitting, *models_within(fitting)):
            save_lessons(out / model.relative_to(fitting), ())  # they corrected the model that is replaced
        _move_files(fitting, out)


def _fit(task: Task, surveyed: Survey, hardware: Hardware, folder: Path) -> None:
    _say_findings(surveyed.findings)
    if (surveyed.faults & Fault.TOO_LONG.value).all():
        raise UsageError(
            f"Every pair has a side of over {counted(task.max_words, 'word')}. Raise --max-length."
        )
    folder.mkdir(parents=True)
    sample = draw_sample(task.partition, surveyed.faults, task.settings, hardware.device_type)
    fit_scorer(sample, task.settings, hardware, folder)
    surveyed.profile.save(folder)
    write_checksums(folder)


def _move_files(made: Path, folder: Path) -> None:
    """Move the files of `made` into `folder`. The old ones go first, so a kill cannot mix old and new."""
    places = {made / name: behind_links(folder / name) for name in files_under(made)}
    for new, place in places.items():
        copy_permissions(place, new)
        place.unlink(missing_ok=True)
    # The checksums go first, so that a folder which a kill leaves incomplete is refused.
    for new in sorted(places, key=lambda path: path.name != CHECKSUMS_FILE):
        places[new].parent.mkdir(parents=True, exist_ok=True)
        shutil.move(new, places[new])


def _say_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        say(printable(finding.message))


def _delete_other_models(out: Path, made: Path) -> None:
    """Delete the earlier models that no new one replaces, which `--model` would otherwise still find."""
    for model in (out, *_earlier_models(out)):
        if is_trained_model(model) and not is_trained_model(made / model.relative_to(out)):
            for path in [path for name in MODEL_FILES for path in model.glob(name)]:
                path.unlink()
            with suppress(OSError):
                model.rmdir()


def _earlier_models(out: Path) -> list[Path]:
    """The models that `train` put in folders of `out`. One that is not named by its languages is a user's."""

    def is_ours(model: Path) -> bool:
        fitted = Fitted.load(model).metadata
        (languages,) = group_directions([(fitted.source_lang, fitted.target_lang)])
        return languages.runs_as(*model.name.split("-", 1))

    return list(filter(is_ours, models_within(out)))


def _check_folder(out: Path, overwrite: bool) -> None:
    if is_trained_model(out) or _earlier_models(out):
        if not overwrite:
            raise UsageError(f"{out} holds a model. Add --overwrite to replace it, or choose another folder.")
    elif any(name != run_files.LOCK for name in files_under(out)):
        raise UsageError(
            f"{out} holds files that are not a model from `corpusscore train`. Choose a new or empty folder."
        )
