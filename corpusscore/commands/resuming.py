"""A run folder opened for `score`, and whether it holds this run, finished or not, or another."""

import dataclasses
import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.checksums import CHECKSUMS_FILE, recorded_checksums, verify_folder, verify_model
from corpusscore.commands.job import open_trusted, resolve_settings
from corpusscore.commands.known_pairs import settings_for
from corpusscore.commands.language_pairs import Task, fitted_name, is_pretrained, needs_fit
from corpusscore.commands.mend import TracedCorpus, mend_corpus
from corpusscore.commands.model_input import with_wording
from corpusscore.commands.options import ScoreOptions
from corpusscore.commands.repair import open_unequal
from corpusscore.commands.update import Update
from corpusscore.errors import CorpusScoreError, DamagedFile, InputError, UsageError
from corpusscore.export.mended_files import MENDED
from corpusscore.hardware import Hardware
from corpusscore.io.corpus import Corpus, open_corpus
from corpusscore.model.ctranslate2.loading import is_ctranslate2
from corpusscore.model.loading import load_translator
from corpusscore.model.pretrained.files import open_checkpoint
from corpusscore.model.reference import is_reference
from corpusscore.progress import say
from corpusscore.rank.scorer import NoiseScorer, load_scorer
from corpusscore.rank.stored import models_within
from corpusscore.settings import Settings
from corpusscore.store import ownership
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import REMEDY, Manifest
from corpusscore.store.signature import (
    OTHER_MODEL,
    RunChanged,
    Signature,
    make_signature,
    model_hashes,
    require_same,
)
from corpusscore.store.workspace import Plan, Workspace


class OpenRun:
    """A job with its corpora opened and its folder locked."""

    def __init__(self, job: ScoreOptions, out: Path, update: Update | None) -> None:
        self.job, self.out, self.update = job, out, update
        self.workspace = Workspace(out)
        # What only this start needs, the shards among it. It goes when the folder is unlocked.
        self.scratch = out / f"{TEMPORARY_PREFIX}scratch"
        self.scratch.mkdir()
        # Input that cannot be read twice waits here, until it is known to belong to the run in this folder.
        self._spool = out / f"{TEMPORARY_PREFIX}input"
        self.corpus, self._line_counts = (
            open_unequal(job.inputs, job.reading, self._spool)
            if job.mend
            else (update.added if update else open_corpus(job.inputs, job.reading, self._spool), ())
        )
        self.trusted = open_trusted(job, out / f"{TEMPORARY_PREFIX}trusted")
        self.settings = resolve_settings(job.settings, self.corpus)
        self._refuse_conflicts()
        if update:
            self.settings = update.settings
        elif not self.corpus.language_pairs:
            tags = self.corpus.source_lang, self.corpus.target_lang
            self.settings = with_wording(self.settings, self.corpus.findings, tags)
        self._hardware = job.hardware.resolve()

    def hardware(self, begun: Signature | None = None) -> Hardware:
        """The hardware to use. For a run that has `begun`, `auto` means the precision that it began with."""
        if begun and self.job.hardware.precision == "auto":
            return dataclasses.replace(self._hardware, precision=begun["precision"])
        return self._hardware

    def signature(self, begun: Signature | None = None) -> Signature:
        against = list(self.job.against)
        signature = make_signature(self.corpus, self.trusted, against, self.settings, self.hardware(begun))
        return {**signature, MENDED: (begun or {}).get(MENDED) or True} if self.job.mend else signature

    def mended(self, plan: Plan, is_resumed: bool, workers: int) -> tuple[Plan, Corpus]:
        """The mended copy of the corpus, and the plan that describes it. Making it begins the run."""
        spool = self.out / run_files.SPOOL
        if is_resumed:
            try:
                return plan, TracedCorpus(self.corpus, plan.signature[MENDED], spool)
            except InputError as error:
                say(f"{error} The run starts again.")
        mended = mend_corpus(self.corpus, self._line_counts, self._spool, self.scratch, workers)
        plan = dataclasses.replace(plan, signature={**plan.signature, MENDED: mended})
        self.clear()
        self.keep_spooled_input()
        self.workspace.store_plan(plan)
        return plan, TracedCorpus(self.corpus, mended, spool)

    def check_model_names(self) -> None:
        """Catch a checkpoint's wrong name, or a damaged model from `train`, before a long survey."""
        for model in filter(None, (self.settings.model, self.settings.reverse_model)):
            path = Path(model)
            if path.is_file():
                load_translator(model)  # which refuses a file, and says how to make a folder of it
            elif not (is_reference(path) or models_within(path) or is_ctranslate2(path)):
                open_checkpoint(model)
            else:
                verify_model(path)

    def clear(self) -> None:
        """Delete an earlier run, but for any model in it that this one reads. The workspace is left empty."""
        settings = self.settings
        models = (settings.model, settings.reverse_model, settings.encoder, *settings.tokenizer)
        ownership.clear(self.out, spared=[Path(model) for model in models if model])

    def already_finished(self) -> RunFolder | None:
        """The finished run of this very job, unless it is to be overwritten. Another run is refused."""
        if self.job.overwrite or not (self.out / run_files.MANIFEST).exists():
            return None
        folder = RunFolder(self.out)
        stored = folder.manifest.signature
        require_same(self.out, stored, self.signature(stored))
        if self.settings.model or (self.settings.encoder and not folder.manifest.fits):
            self._require_same_models(folder.manifest)
        for name, damage in folder.damaged_files().items():
            # People annotate the views and delete the model, and the run can do without either.
            if name in (run_files.TABLE, run_files.TOKENS):
                raise DamagedFile(f"{damage} {REMEDY}")
            say(f"Warning: {damage}")
        if ownership.is_under_way(self.out):
            ownership.restore_modes(self.out)
            shutil.rmtree(self.workspace.path)
        say(f"The run in {self.out} is already finished. Add --overwrite to make it again.")
        return folder

    def resumable_plan(self) -> Plan | None:
        """The plan of this very job's unfinished run. Another run is refused, unless it is to be overwritten.

        A run is resumed with --overwrite too, since a job script gives that every time.
        """
        plan = None if (self.out / run_files.MANIFEST).exists() else self.workspace.plan()
        if plan is None:
            return None
        try:
            require_same(self.out, plan.signature, signature := self.signature(plan.signature))
        except RunChanged:
            if not self.job.overwrite:
                raise
            return None
        say(f"Resuming the unfinished run in {self.out}.")
        return dataclasses.replace(plan, signature=signature)

    def with_known_fit(self, task: Task) -> Task:
        """The task with what the run that is being updated has fitted for it, less what marks taught that."""
        fit = self.update and self.update.fit_of(task.partition.languages)
        if not (self.update and fit):
            return task
        known, fitted = self.update.old.folder_of(fit), self.workspace.partition(task.name).fitted
        if task.settings.model:
            self._require_same_model(task.settings, known, fit.hashes, self.update.signature)
        if not needs_fit(task.settings):
            return task
        if not fitted.exists():
            verify_folder(known)
            copy = Path(mkdtemp(dir=self.scratch))
            for name in (CHECKSUMS_FILE, *recorded_checksums(known)):
                shutil.copy(known / name, copy)
            fitted.parent.mkdir(exist_ok=True)
            copy.rename(fitted)
        return dataclasses.replace(task, known=known)

    def resumed_scorer(self, task: Task, hardware: Hardware) -> NoiseScorer | None:
        """The task's scorer, if an earlier start has tested it. Work that rests on lost files is deleted."""
        work, folder = self.workspace.partition(task.name), self.out / task.fitted_name
        try:
            tested = work.tested()
            if needs_fit(task.settings) and (tested or work.fitted.exists()):
                ownership.publish(work.fitted, self.out, task.fitted_name)  # a kill may have split it
                verify_folder(folder)
        except DamagedFile as error:
            say(f"{error} {task.partition.name} starts again, since its scores rest on that file.")
        else:
            if not tested:
                return None
            if (scorer := load_scorer(folder, task.settings, hardware)).hashes() == tested.hashes:
                return scorer
            if not self.job.overwrite:
                raise RunChanged(self.out, [OTHER_MODEL])
        work.discard()
        return None

    @contextmanager
    def withdrawing_on_error(self) -> Iterator[None]:
        """Give up the run after a mistake such as an unusable model, so that a corrected command works."""
        try:
            yield
        except CorpusScoreError:
            if not self.workspace.has_fitted():
                ownership.withdraw(self.out)
            raise

    def keep_spooled_input(self) -> None:
        """Move the copy of any input that cannot be read twice into the run, for exports to read."""
        if self._spool.exists():
            ownership.publish(self._spool, self.out, run_files.SPOOL)

    def _require_same_models(self, manifest: Manifest) -> None:
        """Raise RunChanged unless the models of a finished run have the files that they had."""
        used = [
            (settings_for(self.settings, fit.languages, self.corpus.language_pairs), fit.fitted, fit.hashes)
            for fit in manifest.fits
        ]
        for settings, name, hashes in used or [
            (self.settings, manifest.fitted, model_hashes(manifest.signature))
        ]:
            folder = self.out / (name if needs_fit(settings) else fitted_name(settings))
            self._require_same_model(settings, folder, hashes, manifest.signature)

    def _require_same_model(
        self, settings: Settings, folder: Path, hashes: Mapping[str, str], begun: Signature
    ) -> None:
        now = load_scorer(folder, settings, self.hardware(begun)).hashes()
        if any(hashes.get(key, value) != value for key, value in now.items()):
            raise RunChanged(self.update.old.path if self.update else self.out, [OTHER_MODEL])

    def _refuse_conflicts(self) -> None:
        if not is_pretrained(self.settings) and (self.settings.prompt or self.settings.tokenizer):
            option = "--prompt" if self.settings.prompt else "--tokenizer"
            raise UsageError(f"A model from `corpusscore train` takes no {option}. Leave it out.")
        if self.trusted and not needs_fit(self.settings):
            raise UsageError(
                "--trusted has nothing to fit: a model from `corpusscore train` brings its own norms. "
                "Leave out --trusted or --model."
            )
        folders = [fitted_name(self.settings)] if needs_fit(self.settings) else []
        if self.corpus.language_pairs:
            folders.append(run_files.MODEL)  # for the pairs that --model lacks
        if self._spool.exists() or self.job.mend:
            folders.append(run_files.SPOOL)
        ownership.refuse_foreign_files(self.out, folders)
        owned = {(self.out / name).resolve() for name in ownership.owned_files(self.out)}
        manifest = self.out / run_files.MANIFEST
        if owned and not (self.job.overwrite or manifest.exists() or ownership.is_under_way(self.out)):
            raise UsageError(f"{manifest} is missing. Add --overwrite to make that run again.")
        files = [
            each.file.path for corpus in (self.corpus, self.trusted) if corpus for each in corpus.inputs.files
        ]
        for path in (*files, *self.job.against):
            if path.resolve() in owned:
                raise UsageError(f"{path} is an input, and this run would replace it. Choose another folder.")


@contextmanager
def open_run(job: ScoreOptions, out: Path, update: Update | None = None) -> Iterator[OpenRun]:
    """Lock the folder and open the corpora. A full disk becomes a message."""
    for given in (*job.inputs, *job.trusted):
        if isinstance(given, str | os.PathLike) and Path(given).resolve() == out.resolve() and out.is_dir():
            raise UsageError(
                f"{out} is the corpus, and the run's files would become part of it. Choose another folder, "
                f"such as {out / 'run'}."
            )
    try:
        with ownership.locked_folder(out):
            yield OpenRun(job, out, update)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CorpusScoreError(
            f"there is no room to write the run ({error.strerror}). Make room, and give the same command "
            "again: it goes on from where it was."
        ) from error
