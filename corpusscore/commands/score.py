"""The steps of `score`. Each stores its result, so that a resumed run skips those that are done."""

import dataclasses
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from corpusscore import run_files
from corpusscore.checksums import write_checksums
from corpusscore.commands.language_pairs import (
    Outcome,
    Task,
    fitted_name,
    for_manifest,
    is_pretrained,
    make_tasks,
    needs_fit,
)
from corpusscore.commands.load import Run
from corpusscore.commands.mendable import try_mending, with_advice
from corpusscore.commands.options import ScoreOptions
from corpusscore.commands.resuming import OpenRun, open_run
from corpusscore.commands.scoring import ModelSource, choose_shard_pairs, score_shards
from corpusscore.commands.update import open_update
from corpusscore.commands.updated_run import write_updated_run
from corpusscore.errors import ModelError
from corpusscore.executors.cluster import Cluster, connected
from corpusscore.executors.executor import Executor
from corpusscore.executors.pool import local_executor
from corpusscore.guards.overlap import read_held_out
from corpusscore.guards.survey import Guards, Survey, input_findings, profile_of, survey_partition
from corpusscore.hardware import Hardware
from corpusscore.model.sentence_cache import SentenceCache, caching_sentences
from corpusscore.options import taking
from corpusscore.progress import say, showing_progress
from corpusscore.rank.encoder_advice import encoder_advice
from corpusscore.rank.fitting import fit_scorer
from corpusscore.rank.sample import Sample, draw_sample
from corpusscore.rank.scorer import NoiseScorer, load_scorer
from corpusscore.rank.self_test import run_self_test
from corpusscore.rank.stored import MIN_PAIRS
from corpusscore.rank.verdicts import THRESHOLD
from corpusscore.stopping import tidying_before_stop
from corpusscore.store import ownership
from corpusscore.store.folder import RunFolder
from corpusscore.store.integrity import with_checksums
from corpusscore.store.manifest import Manifest, write_manifest
from corpusscore.store.replacement import move_in_update
from corpusscore.store.table import write_table
from corpusscore.store.table_counts import with_tallies
from corpusscore.store.temporary import temporary_run
from corpusscore.store.workspace import Plan, Tested
from corpusscore.text.display import counted
from corpusscore.views.outliers import write_outliers
from corpusscore.views.report import write_report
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
    move_in_update(out)
    if job.update and (out / run_files.MANIFEST).exists():
        return _update(job, out)
    with connected(job.scheduler) as client, open_run(job, out) as run:
        if finished := run.already_finished():
            return finished
        manifest = _score_and_rank(run, client)
        findings = with_advice(RunFolder(out, manifest), job.mend, is_temporary=not job.out)
        manifest = dataclasses.replace(manifest, findings=findings)
        _write_views(run, manifest)
        return _finish(run, manifest)


def _update(job: ScoreOptions, out: Path) -> RunFolder:
    """Score the corpora that are new to the run, as a run of their own, and merge the two."""
    with connected(job.scheduler) as client, open_update(job, out) as update:
        added = None
        if update.new_parts:
            with open_run(update.job, update.stage, update) as run:
                added = _score_and_rank(run, client)
        if added or update.gone_parts or update.has_new_test_sets:
            write_updated_run(update, added)
        else:
            say(f"The run in {out} is up to date.")
    return RunFolder(out)


def _score_and_rank(run: OpenRun, client: Any) -> Manifest:
    """The steps from the input to the table."""
    plan, tasks = _begin(run)
    hardware = run.hardware(plan.signature)
    executor = local_executor(tasks[0].partition.work_in_input, hardware.workers, run.scratch)
    outcomes, is_one = [], not run.corpus.language_pairs
    sentences = (side for task in tasks for sides in task.partition.sides() for side in sides)
    with (
        closing(Cluster(hardware.workers, client) if client else executor) as executor,
        caching_sentences(run.workspace.path / "sentences.sqlite", sentences) as cache,
    ):
        for number, task in enumerate(tasks, 1):
            pairs = task.partition.pairs
            if not is_one:
                say(f"{task.name} ({number:,} of {len(tasks):,}): {counted(pairs, 'pair')}.")
            with showing_progress(is_one or pairs >= MIN_PAIRS):
                outcomes.append(_score_task(run, task, hardware, executor, cache))
    findings = input_findings(run.corpus, tasks[0].held_out)
    entries = for_manifest(run.job, outcomes, plan.signature, findings)
    if all(needs_fit(task.settings) and not task.settings.encoder for task in tasks):
        entries["encoder_advice"] = encoder_advice([task.partition for task in tasks], hardware)
    shutil.rmtree(run.scratch, ignore_errors=True)
    return _rank(run, tasks, entries)


def _begin(run: OpenRun) -> tuple[Plan, list[Task]]:
    """Parse the input into shards. An earlier run is deleted only once the new input has proved readable."""
    began, resumed, hardware = time.monotonic(), run.resumable_plan(), run.hardware()
    run.check_model_names()
    is_costly = is_pretrained(run.settings) or bool(run.settings.encoder)
    plan = resumed or Plan(run.signature(), choose_shard_pairs(hardware, is_costly))
    held_out = read_held_out(run.job.against, run.corpus)
    if run.job.mend:
        plan, run.corpus = run.mended(plan, bool(resumed), hardware.workers)
    tasks = make_tasks(
        run.corpus, run.settings, run.scratch, hardware.workers, run.trusted, held_out, plan.shard_pairs
    )
    if not (resumed or run.job.mend):
        run.clear()
        run.workspace.store_plan(plan)
    run.workspace.add_seconds("survey", time.monotonic() - began)
    return plan, list(map(run.with_known_fit, tasks))


def _score_task(
    run: OpenRun, task: Task, hardware: Hardware, executor: Executor, cache: SentenceCache
) -> Outcome:
    """The steps from the guards to the scored shards, for one language pair."""
    work, timing = run.workspace.partition(task.name), run.workspace.timing
    scorer = run.resumed_scorer(task, hardware)
    if not (surveyed := work.survey()):
        with timing("survey"):
            surveyed = survey_partition(task.partition, task.guards(executor), work.guarded, executor)
            work.store_survey(surveyed)
    if not scorer:
        with run.withdrawing_on_error():
            scorer = _fit_and_test(run, task, surveyed, hardware, executor)
    mendable = () if run.job.mend else try_mending(task.partition, surveyed, scorer)
    with timing("score"), cache.last_pass():
        request = dataclasses.replace(run.job.hardware, precision=hardware.precision)
        source = ModelSource(run.out / task.fitted_name, task.settings, request)
        score_shards(task.partition, surveyed, scorer, source, work.scored, executor)
    tested = work.tested()
    assert tested is not None
    return Outcome(
        task, (*surveyed.findings, *tested.findings, *mendable), tested, scorer.models.engine.route
    )


def _fit_and_test(
    run: OpenRun, task: Task, surveyed: Survey, hardware: Hardware, executor: Executor
) -> NoiseScorer:
    """Draw the sample, fit the scorer unless `--model` has one, and test it on this corpus."""
    work, timing, fits = (
        run.workspace.partition(task.name),
        run.workspace.timing,
        needs_fit(task.settings) and not task.known,
    )
    with timing("sample"):
        sample = draw_sample(task.partition, surveyed.faults, task.settings, to_fit=fits and not task.trusted)
    if fits and not work.fitted.exists():
        with timing("fit"):
            scorer = _fit(run, task, surveyed, sample, hardware, executor)
    else:
        scorer = load_scorer(run.out / task.fitted_name, task.settings, hardware)
    with timing("review"):
        difference = _check_hardware(run, scorer, sample)
        result = run_self_test(scorer, sample, surveyed.profile, has_stored_cut=not fits)
    work.store_tested(Tested(scorer.hashes(), difference, result.caught, result.findings))
    return scorer


def _fit(
    run: OpenRun, task: Task, surveyed: Survey, sample: Sample, hardware: Hardware, executor: Executor
) -> NoiseScorer:
    """Fit a scorer on the sample or on the trusted corpus, and put its files into the run."""
    folder, fitted = run.scratch / "fitting", run.workspace.partition(task.name).fitted
    folder.mkdir()
    if trusted := task.trusted:
        guards = Guards(trusted.tags, profile_of(trusted, executor), max_words=task.max_words)
        faults = survey_partition(trusted, guards, Path(mkdtemp(dir=run.scratch)), executor).faults
        scorer = fit_scorer(
            draw_sample(trusted, faults, task.settings), task.settings, hardware, folder, sample
        )
    else:
        scorer = fit_scorer(sample, task.settings, hardware, folder)
    surveyed.profile.save(folder)
    write_checksums(folder)
    ownership.publish(folder.rename(fitted), run.out, task.fitted_name)
    return scorer


def _check_hardware(run: OpenRun, scorer: NoiseScorer, sample: Sample) -> float | None:
    """The result of the hardware check. A failure discards the run, so that any remedy starts afresh.

    What was fitted goes too, since the same hardware trained it and measured its norms.
    """
    try:
        return scorer.models.check_hardware(*sample.pairs)
    except ModelError:
        run.clear()
        raise


def _rank(run: OpenRun, tasks: Sequence[Task], entries: Mapping[str, Any]) -> Manifest:
    """Rank the scored shards, and join them into the table. The manifest has these further `entries`."""
    run.corpus.check_unchanged()
    run.keep_spooled_input()
    pairs = tasks[0].partition.pairs_in_input
    parts = {
        shard.first_line: shard.result_in(run.workspace.partition(task.name).scored)
        for task in tasks
        for shard in task.partition.shards
    }
    with run.workspace.timing("rank"):
        manifest = Manifest(
            name=run.corpus.name,
            pairs=pairs,
            gaps=((1, min(parts) - 1),) if min(parts) > 1 else (),
            source_lang=run.corpus.source_lang,
            target_lang=run.corpus.target_lang,
            threshold=THRESHOLD,
            fitted=fitted_name(run.settings),
            **write_table(parts, pairs, run.out).for_manifest(),
            **entries,
        )
        manifest = with_tallies(RunFolder(run.out, manifest))
    return dataclasses.replace(manifest, seconds=run.workspace.seconds())


def _write_views(run: OpenRun, manifest: Manifest) -> None:
    folder = RunFolder(run.out, manifest)
    with run.workspace.timing("views"):
        write_outliers(folder, run.out / run_files.OUTLIERS)
        write_report(folder, run.out / run_files.REPORT)


def _finish(run: OpenRun, manifest: Manifest) -> RunFolder:
    """Write `run.json`, which marks the run as finished, and delete the unfinished work."""
    files = tuple(sorted(name for name in ownership.owned_files(run.out) if (run.out / name).exists()))
    manifest = dataclasses.replace(manifest, seconds=run.workspace.seconds(), files=files)
    write_manifest(with_checksums(manifest, run.out), run.out / run_files.MANIFEST)
    ownership.restore_modes(run.out)
    # The plan goes first: what is left without it can never be taken for work to resume.
    (run.workspace.path / run_files.PLAN).unlink()
    shutil.rmtree(run.workspace.path)
    return RunFolder(run.out)
