"""A run folder opened for `score`, and whether it holds this run, finished or not, or another."""

import dataclasses
import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.checksums import verify_folder
from corpusscore.commands.cluster import connected
from corpusscore.commands.job import Job, open_trusted, resolve_settings
from corpusscore.commands.known_pairs import settings_for
from corpusscore.commands.task_prefixes import options_for_model
from corpusscore.corpus.corpus import Corpus, open_corpus
from corpusscore.corpus.splitting import only_pair
from corpusscore.errors import CorpusScoreError, DamagedFile, ModelError, UsageError
from corpusscore.guards.overlap import HeldOutSentences
from corpusscore.hardware import Hardware
from corpusscore.model.ctranslate2.loading import is_ctranslate2
from corpusscore.model.loading import load_translator
from corpusscore.model.pretrained.files import open_checkpoint
from corpusscore.model.reference import is_reference
from corpusscore.noise.scorer import NoiseScorer, is_trained_model, load_scorer
from corpusscore.noise.stored import models_within
from corpusscore.progress import say
from corpusscore.run import ownership
from corpusscore.run.folder import RunFolder
from corpusscore.run.manifest import REMEDY, Fit
from corpusscore.run.signature import OTHER_MODEL, RunChanged, Signature, make_signature, require_same
from corpusscore.run.workspace import Plan, Workspace

if TYPE_CHECKING:
    from distributed import Client


class OpenRun:
    """A job with its corpora opened and its folder locked."""

    def __init__(self, job: Job, out: Path, client: "Client | None") -> None:
        self.job, self.out, self.client = job, out, client
        self.workspace = Workspace(out)
        # Input that cannot be read twice waits here, until it is known to belong to the run in this folder.
        self._spool = out / f"{TEMPORARY_PREFIX}input"
        options = options_for_model(job.options, job.settings.model, job.settings.source_prefix)
        self.corpus: Corpus = open_corpus(job.inputs, options, self._spool)
        self.trusted = open_trusted(job, out / f"{TEMPORARY_PREFIX}trusted")
        if self.trusted and self.trusted.language_pairs and not self.corpus.language_pairs:
            self.trusted = only_pair(self.trusted, self.corpus, out / f"{TEMPORARY_PREFIX}trusted")
        self.against: Sequence[Path] | HeldOutSentences = job.against
        self.settings = resolve_settings(job.settings, self.corpus)
        self._refuse_conflicts()

    @cached_property
    def hardware(self) -> Hardware:
        return self.job.hardware.resolve()

    @cached_property
    def scorer(self) -> NoiseScorer:
        """Loaded on first use, which must come after the fit."""
        return load_scorer(self.out / self.fitted_name, self.settings, self.hardware)

    @property
    def fitted_name(self) -> str:
        """Where the scorer's files are: a name within the run, or the full path of a folder from `train`."""
        model = self.settings.model
        if model is None:
            return run_files.MODEL
        return run_files.STATISTICS if self.is_pretrained else model

    @property
    def is_pretrained(self) -> bool:
        """Whether `--model` is a checkpoint, and nothing from `train`."""
        if self.settings.model is None:
            return False
        model = Path(self.settings.model)
        return not (model.is_absolute() and (is_trained_model(model) or models_within(model)))

    @property
    def fits(self) -> bool:
        """Whether this run fits a scorer of its own."""
        return self.settings.model is None or self.is_pretrained

    @property
    def model_folders(self) -> list[Path]:
        """What this run reads, and so must not delete if it lies within the run."""
        settings = self.settings
        models = (settings.model, settings.reverse_model, settings.encoder, *settings.tokenizer)
        return [Path(model) for model in models if model]

    def signature(self) -> Signature:
        return make_signature(self.corpus, self.trusted, list(self.job.against), self.settings, self.hardware)

    def check_model_names(self) -> None:
        """Catch a checkpoint's wrong name before a long survey. It reads no weights."""
        for model in filter(None, (self.settings.model, self.settings.reverse_model)):
            path = Path(model)
            if path.is_file():
                load_translator(model)  # which refuses a file, and says how to make a folder of it
            elif not (is_reference(path) or models_within(path) or is_ctranslate2(path)):
                open_checkpoint(model)

    def clear(self) -> None:
        """Delete an earlier run, and leave an empty workspace."""
        ownership.clear(self.out, spared=self.model_folders)

    def already_finished(self) -> RunFolder | None:
        """The finished run of this very job, unless it is to be overwritten. Another run is refused."""
        if self.job.overwrite or not (self.out / run_files.MANIFEST).exists():
            return None
        folder = RunFolder(self.out)
        self._require_same(folder.manifest.signature)
        if self.settings.model and folder.manifest.fits:
            self._require_same_fits(folder.manifest.fits)
        elif (self.settings.model or self.settings.encoder) and not folder.manifest.fits:
            self._require_same_models(folder.manifest.signature)
        for name, damage in folder.damaged_files().items():
            # People annotate the views and delete the model, and the run can do without either.
            if name in folder.manifest.footers:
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
            signature = self._require_same(plan.signature)
            self._verify_fit(plan)
            if plan.self_tested:
                self._require_same_models(plan.signature)
        except RunChanged:
            if not self.job.overwrite:
                raise
        except DamagedFile as error:
            say(f"{error} The run starts again, since its scores rest on that file.")
        else:
            say(f"Resuming the unfinished run in {self.out}.")
            return dataclasses.replace(plan, signature={**plan.signature, **signature})
        for name in ("hardware", "scorer"):
            vars(self).pop(name, None)
        return None

    def check_hardware(self, sources: Sequence[str], targets: Sequence[str]) -> float | None:
        """The result of the hardware check. A failure discards the run, so that any remedy starts afresh.

        What was fitted goes too, since the same hardware trained it and measured its norms.
        """
        models = self.scorer.models
        try:
            return models.check_hardware(sources, targets)
        except ModelError:
            ownership.clear(self.out, spared=self.model_folders)
            ownership.withdraw(self.out)
            raise

    @contextmanager
    def withdrawing_on_error(self) -> Iterator[None]:
        """Give up the run after a mistake such as an unusable model, so that a corrected command works."""
        try:
            yield
        except CorpusScoreError:
            if not (self.workspace.fitted.exists() or self.workspace.parts()):
                ownership.withdraw(self.out)
            raise

    def keep_spooled_input(self) -> None:
        """Move the copy of any input that cannot be read twice into the run, for exports to read."""
        if self._spool.exists():
            ownership.publish(self._spool, self.out, run_files.SPOOL)

    def _require_same(self, stored: Signature) -> Signature:
        """This job's signature, at the stored precision if that is left to `auto`. Raises RunChanged."""
        self.hardware = self.job.hardware.resolve(stored["precision"])
        signature = self.signature()
        require_same(self.out, stored, signature)
        return signature

    def _require_same_models(self, stored: Signature) -> None:
        require_same(self.out, stored, {**stored, **self.scorer.hashes()})

    def _require_same_fits(self, fits: Sequence[Fit]) -> None:
        for fit in fits:
            settings = settings_for(self.settings, fit.languages, self.corpus.language_pairs)
            folder = settings.model if settings.model and Path(fit.fitted).is_absolute() else fit.fitted
            if load_scorer(self.out / folder, settings, self.hardware).hashes() != fit.hashes:
                raise RunChanged(self.out, [OTHER_MODEL])

    def _verify_fit(self, plan: Plan) -> None:
        """Raise DamagedFile unless what this run has fitted so far is intact."""
        if self.fits and (plan.self_tested or self.workspace.fitted.exists()):
            ownership.publish(self.workspace.fitted, self.out, self.fitted_name)  # a kill may have split it
            verify_folder(self.out / self.fitted_name)

    def _refuse_conflicts(self) -> None:
        if not self.is_pretrained and (self.settings.prompt or self.settings.tokenizer):
            option = "--prompt" if self.settings.prompt else "--tokenizer"
            raise UsageError(f"A model from `corpusscore train` takes no {option}. Leave it out.")
        if self.trusted and not self.fits:
            raise UsageError(
                "--trusted has nothing to fit: a model from `corpusscore train` brings its own norms. "
                "Leave out --trusted or --model."
            )
        folders = [self.fitted_name] if self.fits else []
        if self.corpus.language_pairs:
            folders.append(run_files.MODEL)  # for the pairs that --model lacks
        if self._spool.exists():
            folders.append(run_files.SPOOL)
        ownership.refuse_foreign_files(self.out, folders)
        owned = {(self.out / name).resolve() for name in ownership.owned_files(self.out)}
        manifest = self.out / run_files.MANIFEST
        if owned and not (self.job.overwrite or manifest.exists() or ownership.is_under_way(self.out)):
            raise UsageError(f"{manifest} is missing. Add --overwrite to make that run again.")
        for path in (*self.corpus.paths, *(self.trusted.paths if self.trusted else ()), *self.job.against):
            if path.resolve() in owned:
                raise UsageError(f"{path} is an input, and this run would replace it. Choose another folder.")


@contextmanager
def open_run(job: Job, out: Path) -> Iterator[OpenRun]:
    """Lock the folder, connect to any cluster and open the corpora. A full disk becomes a message."""
    for given in (*job.inputs, *job.trusted):
        if isinstance(given, str | os.PathLike) and Path(given).resolve() == out.resolve() and out.is_dir():
            raise UsageError(
                f"{out} is the corpus, and the run's files would become part of it. Choose another folder, "
                f"such as {out / 'run'}."
            )
    try:
        with ownership.locked_folder(out), connected(job.scheduler) as client:
            yield OpenRun(job, out, client)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CorpusScoreError(
            f"there is no room to write the run ({error.strerror}). Make room, and give the same command "
            "again: it goes on from where it was."
        ) from error
