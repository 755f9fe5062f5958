"""The steps of `score`. Each stores its result, so that a resumed run skips those that are done."""

import os
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from corpusscore import run_files
from corpusscore.checksums import CHECKSUMS_FILE, verify_folder, write_checksums
from corpusscore.commands.language_pairs import (
    Outcome,
    Task,
    findings_of,
    fitted_name,
    make_tasks,
    mean_self_test,
)
from corpusscore.commands.learn import learnt_again, set_edited_views_aside
from corpusscore.commands.load import Run
from corpusscore.commands.mendable import try_mending, with_advice
from corpusscore.commands.options import ScoreOptions
from corpusscore.commands.resuming import OpenRun, open_run
from corpusscore.commands.scoring import ModelSource, score_shards
from corpusscore.errors import CorpusScoreError, DamagedFile, InputError, ModelError
from corpusscore.executors.cluster import Cluster, connected
from corpusscore.executors.executor import Executor
from corpusscore.executors.pool import local_executor
from corpusscore.guards.overlap import read_held_out
from corpusscore.guards.survey import Guards, Survey, input_findings, profile_of, survey_partition
from corpusscore.model.sentence_cache import SentenceCache, caching_sentences
from corpusscore.options import taking
from corpusscore.progress import say, showing_progress
from corpusscore.rank.encoder_advice import encoder_advice, sampled_rows
from corpusscore.rank.fitting import fit_scorer
from corpusscore.rank.sample import Sample, draw_sample
from corpusscore.rank.scorer import NoiseScorer
from corpusscore.rank.self_test import run_self_test
from corpusscore.rank.stored import MIN_PAIRS
from corpusscore.rank.verdicts import THRESHOLD
from corpusscore.stopping import tidying_before_stop
from corpusscore.store.comparison import with_tallies
from corpusscore.store.folder import KEYS, RunFolder
from corpusscore.store.manifest import Manifest
from corpusscore.store.ownership import owned_files
from corpusscore.store.ranking import write_table
from corpusscore.store.replacement import replace_run
from corpusscore.store.signature import OTHER_MODEL, RunChanged
from corpusscore.store.temporary import temporary_run
from corpusscore.store.workspace import PartitionWork, Plan, Tested
from corpusscore.text.display import counted
from corpusscore.views.report import write_views
from corpusscore.views.terminal import print_summary


@taking(ScoreOptions)
@tidying_before_stop()
def score(source: Any = None, target: Any = None, **keywords: Any) -> Run:
    """Rank a corpus's pairs, worst first, and say what is wrong with each.

    Without `model`, a small translation model is first trained on a sample of the corpus. Without `out` the
    run is temporary, and goes with the result. `trusted` takes what `source` does, or a tuple of two sides.
    `scheduler` also takes a `distributed.Client`.

    Raises:
        CorpusScoreError: For bad input or options, with the cause and the remedy.
    """
    job = ScoreOptions.from_keywords({"source": source, "target": target, **keywords})
    with showing_progress(job.progress):
        folder = score_corpus(job, job.out) if job.out else temporary_run(partial(score_corpus, job))
    is_in_memory = not isinstance(job.inputs[0], str | os.PathLike)
    return Run(folder, original=job.inputs if is_in_memory and not job.mend else None)


def run(job: ScoreOptions) -> int:
    assert job.out is not None
    try:
        folder = score_corpus(job, job.out)
    except KeyboardInterrupt:
        if (job.out / run_files.UNFINISHED / run_files.PLAN).exists():
            say(f"\nThe work so far is kept in {job.out}. The same command goes on from there.")
        raise
    print_summary(folder)
    return 0


def score_corpus(job: ScoreOptions, out: Path) -> RunFolder:
    """Score the job's corpus into the run folder `out`, or go on with the run that is there."""
    with connected(job.scheduler) as client, open_run(job, out) as run:
        if not run.is_done():
            plan, work = run.begin(), run.workspace
            try:
                outcomes = _score_pairs(run, plan, client)
                with work.timing("rank"):
                    folder = _rank(run, outcomes)
            except CorpusScoreError:
                if not work.has_fitted():  # so that the corrected command is not taken for another run
                    work.discard(work.path)
                raise
            except KeyboardInterrupt:
                if not work.has_results():
                    work.discard(work.path)
                raise
            with work.timing("views"):
                write_views(folder, work.path / run_files.OUTLIERS, work.path / run_files.REPORT)
            kept = run.models_in_folder()
            if run.update:
                set_edited_views_aside(run.update.old)
                kept |= {run_files.DIAGNOSIS} & owned_files(out)
            replace_run(out, work.path, replace(folder.manifest, seconds=work.seconds()), kept)
    return RunFolder(out)


def _score_pairs(run: OpenRun, plan: Plan, client: Any) -> list[Outcome]:
    """The steps from the input to the scored shards."""
    workers = run.hardware.workers
    with run.workspace.timing("survey"):
        held_out = read_held_out(run.against, run.corpus)
        if run.job.mend:
            run.mend()
        if run.update and not run.update.new_parts:
            return []
        tasks = make_tasks(
            run.corpus, run.settings, run.scratch, workers, run.trusted, held_out, plan.shard_pairs
        )
    executor = local_executor(tasks[0].partition.work_in_input, workers, run.scratch)
    outcomes, is_one = [], not run.corpus.language_pairs
    sentences = (side for task in tasks for sides in task.partition.sides() for side in sides)
    with (
        closing(Cluster(workers, client) if client else executor) as executor,
        caching_sentences(run.workspace.path / "sentences.sqlite", sentences) as cache,
    ):
        for number, task in enumerate(tasks, 1):
            pairs = task.partition.pairs
            if not is_one:
                say(f"{task.name} ({number:,} of {len(tasks):,}): {counted(pairs, 'pair')}.")
            with showing_progress(is_one or pairs >= MIN_PAIRS):
                outcomes.append(_score_task(run, task, executor, cache))
    return outcomes


def _score_task(run: OpenRun, task: Task, executor: Executor, cache: SentenceCache) -> Outcome:
    """The steps from the guards to the scored shards, for one language pair."""
    work, timing = PartitionWork(run.workspace, task.partition), run.workspace.timing
    if run.update and not task.known and (fit := run.update.fit_of(task.partition.languages)):
        task = replace(task, known=run.update.old.folder_of(fit))
        verify_folder(run.update.old.folder_of(fit))
    folder = task.known or run.workspace.path / task.fitted_name
    scorer, tested = _resume(run, task, folder, work)
    if not (surveyed := work.survey()):
        with timing("survey"):
            surveyed = survey_partition(task.partition, task.guards(executor), work.guarded, executor)
            work.store_survey(surveyed)
    if not (scorer and tested):
        with timing("sample"):
            device_type, to_fit = run.hardware.device_type, not (task.known or task.trusted)
            sample = draw_sample(task.partition, surveyed.faults, task.settings, device_type, to_fit=to_fit)
        if not scorer:
            with timing("fit"):
                scorer = _fit(run, task, surveyed, sample, folder, executor)
        with timing("review"):
            difference = _check_hardware(run, scorer, sample)
            result = run_self_test(scorer, sample, surveyed.profile, has_stored_cut=bool(task.known))
        work.store_tested(tested := Tested(scorer.hashes(), difference, result.caught, result.findings))
    mendable = () if run.job.mend or run.update else try_mending(task.partition, surveyed, scorer)
    with timing("score"), cache.last_pass():
        source = ModelSource(
            folder, task.settings, replace(run.job.hardware, precision=run.hardware.precision)
        )
        score_shards(task.partition, surveyed, scorer, source, work.scored, executor)
    return Outcome(
        task, (*surveyed.findings, *tested.findings, *mendable), tested, scorer.models.engine.route
    )


def _resume(
    run: OpenRun, task: Task, folder: Path, work: PartitionWork
) -> tuple[NoiseScorer | None, Tested | None]:
    """The task's scorer and its self-test, as far as they are done. Work that rests on lost files goes."""
    try:
        tested = work.tested()
        if not task.known and (tested or (folder / CHECKSUMS_FILE).exists()):
            verify_folder(folder)
    except DamagedFile as error:
        say(f"{error} {task.partition.name} starts again, since its scores rest on that file.")
        run.workspace.discard(work.path, *([] if task.known else [folder]))
        tested = None
    if not (task.known or (folder / CHECKSUMS_FILE).exists()):
        return None, None
    fit = run.update.fit_of(task.partition.languages) if run.update else None
    scorer = run.load_scorer(folder, task.settings, fit)
    if tested and tested.hashes != scorer.hashes():
        if not (run.job.overwrite or run.update):
            raise RunChanged(run.out, [OTHER_MODEL])
        run.workspace.discard(work.path, *([] if task.known else [folder]))
        return _resume(run, task, folder, work)
    return scorer, tested


def _fit(
    run: OpenRun, task: Task, surveyed: Survey, sample: Sample, folder: Path, executor: Executor
) -> NoiseScorer:
    """Fit a scorer on the sample or on the trusted corpus. Its checksums come last: it is then done."""
    run.workspace.discard(folder)
    folder.mkdir(parents=True)
    if trusted := task.trusted:
        guards = Guards(trusted.tags, profile_of(trusted, executor), max_words=task.max_words)
        faults = survey_partition(trusted, guards, Path(mkdtemp(dir=run.scratch)), executor).faults
        clean = draw_sample(trusted, faults, task.settings, run.hardware.device_type)
        scorer = fit_scorer(clean, task.settings, run.hardware, folder, sample)
    else:
        scorer = fit_scorer(sample, task.settings, run.hardware, folder)
    surveyed.profile.save(folder)
    write_checksums(folder)
    return scorer


def _check_hardware(run: OpenRun, scorer: NoiseScorer, sample: Sample) -> float | None:
    """The result of the hardware check. A failure discards the work, so that any remedy starts afresh.

    What was fitted goes too, since the same hardware trained it and measured its norms.
    """
    try:
        return scorer.models.check_hardware(*sample.pairs)
    except ModelError:
        run.workspace.discard(run.workspace.path)
        raise


def _rank(run: OpenRun, outcomes: Sequence[Outcome]) -> RunFolder:
    """The new run, still in its stage, with its table and all of its manifest."""
    run.corpus.check_unchanged()
    run.keep_spooled_input()
    folder, update = RunFolder(run.out, _describe(run, outcomes), run.workspace.path), run.update
    partitions = [each.task.partition for each in outcomes]
    if run.corpus.inputs.folder or run.corpus.is_labelled:
        keys = np.zeros(folder.manifest.pairs, KEYS)
        if update:
            keys[: update.kept.pairs] = update.kept_keys(run.signature, run.hardware.workers)
        for partition in partitions:
            PartitionWork(run.workspace, partition).fill(keys, folder.numbering)
        (folder.stage / run_files.KEYS).write_bytes(keys.data)
        del keys
    shutil.rmtree(run.scratch, ignore_errors=True)
    parts = {
        shard.first_line: shard.result_in(PartitionWork(run.workspace, partition).scored)
        for partition in partitions
        for shard in partition.shards
    }
    folder = folder.staged(**write_table(folder, parts, update.kept if update else None).for_manifest())
    if update:
        folder = learnt_again(folder.staged(findings=tuple(update.findings(folder))), update.old, update.kept)
    else:
        folder = folder.staged(findings=with_advice(folder, run.job.mend, is_temporary=not run.job.out))
    if not run.settings.encoder and not any(Path(fit.fitted).is_absolute() for fit in folder.fits):
        folder = folder.staged(encoder_advice=_encoder_advice(folder, run))
    return with_tallies(folder)


def _encoder_advice(folder: RunFolder, run: OpenRun) -> str:
    lines = folder.numbering.lines(sampled_rows(folder.manifest.pairs))
    sides = [side.to_pylist() for side in folder.rows(lines, run_files.SIDES).columns]
    directions = [(fit.languages.source, fit.languages.target) for fit in folder.fits]
    return encoder_advice(directions, sides, folder.manifest.pairs, run.hardware)


def _describe(run: OpenRun, outcomes: Sequence[Outcome]) -> Manifest:
    """The manifest, but for what is counted in the table. An update's findings are still the added pairs'."""
    corpus, update = run.corpus, run.update
    pairs = sum(each.task.partition.pairs for each in outcomes) + (update.kept.pairs if update else 0)
    if not pairs:
        raise InputError(f"There are no pairs in {corpus.name}.")
    fits = {each.task.name: each.fit for each in outcomes}
    checks = [each.tested.hardware_check for each in outcomes if each.tested.hardware_check is not None]
    signature = run.signature | {"hardware_check": max(checks, default=None)}
    signature |= {"route": outcomes[-1].route} if outcomes else {}
    tests = [(each.tested.caught, each.task.partition.pairs) for each in outcomes]
    if update:
        old, last = update.old.manifest, update.old.numbering.last
        carried = {fit.languages.name: fit for fit in update.carry_fits(run.settings, run.workspace.path)}
        fitted_at = dict.fromkeys(fits, last + pairs - update.kept.pairs)
        fitted_at |= {name: old.signature.get("fitted_at", {}).get(name, last) for name in carried}
        signature = {"route": old.signature["route"], **signature, "fitted_at": fitted_at}
        fits, tests = fits | carried, [*tests, (old.self_test, update.kept.pairs)]
    findings = input_findings(corpus, outcomes[0].task.held_out if outcomes else None)
    manifest = Manifest(
        name=corpus.name,
        pairs=pairs,
        gaps=update.kept.gaps if update else (),
        source_lang=corpus.source_lang,
        target_lang=corpus.target_lang,
        findings=(*findings, *findings_of(run.job, outcomes)),
        threshold=THRESHOLD,
        self_test=mean_self_test(tests),
        signature=signature,
    )
    if corpus.language_pairs:
        return replace(manifest, fits=tuple(fits.values()), fitted=fitted_name(run.settings))
    (only,) = fits.values()
    return replace(manifest, fitted=only.fitted, signature=signature | dict(only.hashes))
