"""The steps of `corpusscore score`. Each stores its result, so a later start skips those that are done."""

import dataclasses
import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.opening import open_corpus
from corpusscore.errors import CorpusScoreError, UsageError
from corpusscore.hardware import Hardware
from corpusscore.integrations.cluster import connected, score_on_cluster
from corpusscore.model.pretrained.files import open_checkpoint
from corpusscore.model.reference import is_reference
from corpusscore.progress import say
from corpusscore.ranking.fitting import fit_judge
from corpusscore.ranking.judge import Judge, is_judge, load_judge
from corpusscore.ranking.sample import Sample, draw_sample
from corpusscore.run import layout, ownership
from corpusscore.run.finishing import finish
from corpusscore.run.folder import RunFolder
from corpusscore.run.job import Job, open_trusted, settle, survey_for
from corpusscore.run.lock import writing_to
from corpusscore.run.measuring import Scoring, choose_chunk_pairs, score_chunks, score_here
from corpusscore.run.parts import JudgeOrder
from corpusscore.run.signature import RunChanged, Signature, make_signature, model_hashes, require_same
from corpusscore.run.workspace import Plan, Workspace
from corpusscore.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

# Input that cannot be read twice waits here, until it is known to belong to the run in this folder.
_INCOMING = f"{TEMPORARY_PREFIX}input"
_INCOMING_TRUSTED = f"{TEMPORARY_PREFIX}trusted"
_FITTING = f"{TEMPORARY_PREFIX}fitting"


@dataclass(frozen=True)
class _Start:
    """One start of a run: the job, with its corpora opened and its settings settled."""

    job: Job
    out: Path
    corpus: Corpus
    trusted: Corpus | None
    settings: Settings
    client: "Client | None"

    @property
    def fitted(self) -> str:
        """A name within the run, or the full path of a folder from `train`."""
        model = self.settings.model
        if model is None:
            return layout.MODEL
        return model if Path(model).is_absolute() and is_judge(Path(model)) else layout.STATISTICS

    @property
    def fits(self) -> bool:
        return self.fitted in (layout.MODEL, layout.STATISTICS)

    def signature(self, hardware: Hardware) -> Signature:
        return make_signature(self.corpus, self.trusted, list(self.job.against), self.settings, hardware)


def score_corpus(job: Job, out: Path) -> RunFolder:
    _refuse_writing_among_the_input(job, out)
    with _explaining_a_full_disk(), writing_to(out), connected(job.scheduler) as client:
        corpus = open_corpus(job.inputs, job.options, out / _INCOMING)
        trusted = open_trusted(job, out / _INCOMING_TRUSTED)
        start = _Start(job, out, corpus, trusted, settle(job.settings, corpus), client)
        _check(start)
        if (out / layout.MANIFEST).exists():
            return _begin(start) if job.overwrite else _accept_finished(start)
        if plan := Workspace(out).plan():
            # With --overwrite too, since a job script gives it every time, and the table will be the same.
            try:
                return _resume(start, plan)
            except RunChanged:
                if not job.overwrite:
                    raise
        return _begin(start)


def _refuse_writing_among_the_input(job: Job, out: Path) -> None:
    for given in (*job.inputs, *job.trusted):
        if isinstance(given, str | os.PathLike) and Path(given).resolve() == out.resolve() and out.is_dir():
            raise UsageError(
                f"{out} is the corpus, and the run's files would become part of it. Choose another folder, "
                f"such as {out / 'run'}."
            )


def _check(start: _Start) -> None:
    if start.trusted and not start.fits:
        raise UsageError(
            "--trusted has nothing to fit: a model from `corpusscore train` brings its own norms. "
            "Leave out --trusted or --model."
        )
    folders = [start.fitted] * start.fits + [layout.SPOOL] * (start.out / _INCOMING).exists()
    ownership.refuse_foreign_files(start.out, folders)
    owned = {(start.out / name).resolve() for name in ownership.owned_files(start.out)}
    for path in (*start.corpus.paths, *(start.trusted.paths if start.trusted else ()), *start.job.against):
        if path.resolve() in owned:
            raise UsageError(f"{path} is an input, and this run would replace it. Choose another folder.")


def _accept_finished(start: _Start) -> RunFolder:
    folder = RunFolder(start.out)
    stored = folder.manifest.signature
    hardware = start.job.hardware.resolve(stored["precision"])
    require_same(start.out, stored, start.signature(hardware))
    if start.settings.model or start.settings.encoder:
        _load_same_judge(start, stored, hardware)
    if (start.out / layout.UNFINISHED / layout.LEDGER).exists():
        shutil.rmtree(start.out / layout.UNFINISHED)
    say(f"The run in {start.out} is already finished. Add --overwrite to make it again.")
    return folder


def _resume(start: _Start, plan: Plan) -> RunFolder:
    hardware = start.job.hardware.resolve(plan.signature["precision"])
    signature = start.signature(hardware)
    require_same(start.out, plan.signature, signature)
    say(f"Resuming the unfinished run in {start.out}.")
    return _go_on(start, dataclasses.replace(plan, signature={**plan.signature, **signature}), hardware)


def _begin(start: _Start) -> RunFolder:
    """An earlier run is deleted only once the new input has proved readable."""
    hardware = start.job.hardware.resolve()
    for model in (start.settings.model, start.settings.reverse_model):
        if model and not is_reference(Path(model)):
            open_checkpoint(model)  # reads no weights, and catches a wrong name before a long survey
    began = time.monotonic()
    signature = start.signature(hardware)
    surveyed = survey_for(start.corpus, start.settings, hardware, start.job.against)
    models = (start.settings.model, start.settings.reverse_model, start.settings.encoder)
    ownership.clear(start.out, spared=[Path(model) for model in models if model])
    workspace = Workspace(start.out)
    workspace.store_survey(surveyed.faults, surveyed.hashes)
    workspace.add_seconds("survey", time.monotonic() - began)
    chunk_pairs = choose_chunk_pairs(surveyed.pairs, hardware, pretrained=start.fitted == layout.STATISTICS)
    plan = Plan(signature, surveyed.pairs, chunk_pairs, surveyed.findings)
    workspace.store_plan(plan)
    del surveyed
    return _go_on(start, plan, hardware)


def _go_on(start: _Start, plan: Plan, hardware: Hardware) -> RunFolder:
    workspace = Workspace(start.out)
    if plan.reviewed:
        judge = _load_same_judge(start, plan.signature, hardware)
    else:
        with _withdrawing_on_error(workspace):
            plan, judge = _fit_and_review(start, plan, hardware)
    with workspace.timing("score"):
        score_chunks(start.corpus, plan, workspace, _scoring(start, judge, hardware))
    del judge
    if (start.out / _INCOMING).exists():
        ownership.publish(start.out / _INCOMING, start.out, layout.SPOOL)
    return finish(workspace, plan, start.corpus, start.fitted)


def _fit_and_review(start: _Start, plan: Plan, hardware: Hardware) -> tuple[Plan, Judge]:
    workspace = Workspace(start.out)
    with workspace.timing("sample"):
        sample = draw_sample(start.corpus, workspace.survey(plan), start.settings)
    if start.fits:
        with workspace.timing("fit"):
            if not workspace.fitted.exists():
                _fit(start, sample, hardware, workspace.fitted)
            ownership.publish(workspace.fitted, start.out, start.fitted)
    with workspace.timing("review"):
        judge = load_judge(start.out / start.fitted, start.settings, hardware)
        review = judge.review(sample)
    plan = dataclasses.replace(
        plan,
        signature={**plan.signature, **judge.signature()},
        findings=(*plan.findings, *review.findings),
        reviewed=True,
        threshold=review.threshold,
        self_test=review.self_test,
    )
    workspace.store_plan(plan)
    return plan, judge


def _fit(start: _Start, sample: Sample, hardware: Hardware, folder: Path) -> None:
    if start.trusted:
        sample = draw_sample(
            start.trusted, survey_for(start.trusted, start.settings, hardware), start.settings
        )
    (start.out / _FITTING).mkdir()
    fit_judge(sample, start.settings, hardware, start.out / _FITTING)
    (start.out / _FITTING).rename(folder)


def _load_same_judge(start: _Start, stored: Signature, hardware: Hardware) -> Judge:
    judge = load_judge(start.out / start.fitted, start.settings, hardware)
    require_same(start.out, stored, {**stored, **model_hashes(judge.signature())})
    return judge


def _scoring(start: _Start, judge: Judge, hardware: Hardware) -> Scoring:
    if start.client is None:
        return partial(score_here, judge, hardware)
    request = dataclasses.replace(start.job.hardware, precision=hardware.precision)
    order = JudgeOrder(start.out / start.fitted, start.settings, request, model_hashes(judge.signature()))
    return partial(score_on_cluster, start.client, order)


@contextmanager
def _withdrawing_on_error(workspace: Workspace) -> Iterator[None]:
    """After a mistake such as an unusable model, the corrected command must not be refused as a change."""
    try:
        yield
    except CorpusScoreError:
        if not (workspace.fitted.exists() or workspace.parts()):
            ownership.withdraw(workspace.run)
        raise


@contextmanager
def _explaining_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CorpusScoreError(
            f"there is no room to write the run ({error.strerror}). Make room, and give the same command "
            "again: it goes on from where it was."
        ) from error
