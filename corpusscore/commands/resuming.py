"""A run folder opened for `score`, and whether it holds this run, finished or not, or another."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.checksums import read_sealed, verify_model, write_sealed
from corpusscore.commands.job import open_trusted, resolve_settings
from corpusscore.commands.known_pairs import settings_for
from corpusscore.commands.language_pairs import fitted_name, is_pretrained, needs_fit
from corpusscore.commands.mend import TracedCorpus, mend_corpus
from corpusscore.commands.model_input import with_wording
from corpusscore.commands.options import ScoreOptions
from corpusscore.commands.repair import open_unequal
from corpusscore.commands.scoring import choose_shard_pairs
from corpusscore.commands.update import Update, earlier_reading
from corpusscore.errors import CorpusScoreError, DamagedFile, InputError, UsageError
from corpusscore.export.mended_files import MENDED
from corpusscore.io.corpus import open_corpus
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
from corpusscore.store.manifest import REMEDY, Fit
from corpusscore.store.replacement import move_in
from corpusscore.store.signature import OTHER_MODEL, RunChanged, Signature, make_signature, require_same
from corpusscore.store.workspace import Plan, Workspace


class OpenRun:
    """A job with its corpora opened and its folder locked."""

    def __init__(self, job: ScoreOptions, out: Path) -> None:
        self.job, self.out, self.workspace = job, out, Workspace(out)
        # What only this start needs, the shards among it. It goes when the folder is unlocked.
        self.scratch = out / f"{TEMPORARY_PREFIX}scratch"
        self.scratch.mkdir()
        # Input that cannot be read twice waits here, until it is known to belong to the run in this folder.
        self._spool = out / f"{TEMPORARY_PREFIX}input"
        self.finished = RunFolder(out) if (out / run_files.MANIFEST).exists() and not job.overwrite else None
        old = self.finished if job.update else None
        earlier = earlier_reading(old) if old else None
        whole, self._line_counts = (
            open_unequal(job.inputs, job.reading, self._spool, earlier)
            if job.mend
            else (open_corpus(job.inputs, job.reading, self._spool, earlier), ())
        )
        self.update = Update(old, whole, job.against) if old else None
        self.corpus = self.update.added if self.update else whole  # the pairs to score
        self.against = self.update.against if self.update else job.against
        self.trusted = open_trusted(job, out / f"{TEMPORARY_PREFIX}trusted")
        self.settings = resolve_settings(job.settings, self.corpus)
        self._refuse_conflicts()
        if not self.corpus.language_pairs:
            findings = (*(old.manifest.findings if old else ()), *whole.findings)
            self.settings = with_wording(self.settings, findings, (whole.source_lang, whole.target_lang))
        self.hardware = job.hardware.resolve()
        self.signature = make_signature(whole, self.trusted, self.against, self.settings, self.hardware)
        self.signature |= {MENDED: True} if job.mend else {}

    def is_done(self) -> bool:
        """Whether the folder holds the finished run of this very job. Another run is refused."""
        if not self.finished:
            return False
        if self.update:
            return self._is_up_to_date(self.update)
        self._go_on_with(self.finished.manifest.signature)
        for fit in self.finished.fits:
            settings = self.settings
            if self.corpus.language_pairs:
                settings = settings_for(settings, fit.languages, self.corpus.language_pairs)
            folder = self.finished.folder_of(fit) if needs_fit(settings) else Path(str(settings.model))
            if settings.model or (settings.encoder and folder.is_dir()):
                self.load_scorer(folder, settings, fit)
        for name, damage in self.finished.damaged_files().items():
            # People annotate the views and delete the model, and the run can do without either.
            if name in (run_files.TABLE, run_files.TOKENS):
                raise DamagedFile(f"{damage} {REMEDY}")
            say(f"Warning: {damage}")
        say(f"The run in {self.out} is already finished. Add --overwrite to make it again.")
        return True

    def begin(self) -> Plan:
        """Resume this very job's unfinished run, or begin one. The work of another is not lightly given up.

        A run is resumed with --overwrite too, since a job script gives that every time.
        """
        self._check_model_names()
        plan, kept_lines = self.workspace.plan(), self.update.old.numbering.last if self.update else 0
        if plan and plan.kept_lines == kept_lines:
            try:
                self._go_on_with(plan.signature)
                say(f"Resuming the unfinished run in {self.out}.")
                return plan
            except RunChanged:
                if not (self.job.overwrite or self.update) and self.workspace.has_results():
                    raise
        is_costly = is_pretrained(self.settings) or bool(self.settings.encoder)
        plan = Plan(self.signature, choose_shard_pairs(self.hardware, is_costly), kept_lines)
        self.workspace.begin(plan)
        return plan

    def mend(self) -> None:
        """Go on with the mended copy of the corpus, which an earlier start may have made."""
        record, spool = self.workspace.path / "mended.json", self.workspace.path / run_files.SPOOL
        try:
            self.corpus = TracedCorpus(self.corpus, read_sealed(record), spool)
        except InputError as error:
            if record.exists():
                say(f"{error} The corpus is mended again.")
            earlier = self.update.carry_mended(self._spool) if self.update else {}
            mended = mend_corpus(
                self.corpus, self._line_counts, self._spool, self.scratch, self.hardware.workers, earlier
            )
            self.keep_spooled_input()
            write_sealed(record, mended)
            self.corpus = TracedCorpus(self.corpus, mended, spool)
        self.signature |= {MENDED: read_sealed(record)}
        if self.update:
            self.update.scored = self.corpus.whole

    def keep_spooled_input(self) -> None:
        """Move the copy of any input that cannot be read twice into the run, for exports to read."""
        for path in self._spool.glob("*"):
            (self.workspace.path / run_files.SPOOL).mkdir(exist_ok=True)
            path.replace(self.workspace.path / run_files.SPOOL / path.name)

    def load_scorer(self, folder: Path, settings: Settings, fit: Fit | None) -> NoiseScorer:
        """The scorer in `folder`. Raises RunChanged unless it has the files of an earlier `fit`."""
        scorer = load_scorer(folder, settings, self.hardware)
        if not settings.model:
            scorer = replace(scorer, lessons=())  # what marks have taught it applies after the first ranking
        if fit and any(fit.hashes.get(key, value) != value for key, value in scorer.hashes().items()):
            raise RunChanged(self.out, [OTHER_MODEL])
        return scorer

    def models_in_folder(self) -> set[str]:
        """The files of an earlier run that this one reads as its model, and so must leave."""
        settings = self.settings
        models = [
            *filter(None, (settings.model, settings.reverse_model, settings.encoder, *settings.tokenizer))
        ]
        return {
            name
            for name in ownership.owned_files(self.out)
            if any((self.out / name).resolve().is_relative_to(model) for model in models)
        }

    def _is_up_to_date(self, update: Update) -> bool:
        stored = update.old.manifest.signature
        same_input = stored["input"] | {"options": self.corpus.options.describe()}
        self._go_on_with(stored, input=same_input, against=stored["against"])
        update.old.verify_table()
        if update.new_parts or update.gone_parts or update.has_new_test_sets(self.signature):
            return False
        self.workspace.discard(self.workspace.path)
        say(f"The run in {self.out} is up to date.")
        return True

    def _go_on_with(self, begun: Signature, **excused: object) -> None:
        """Raise RunChanged unless this is the run that was `begun`. `auto` then means its precision."""
        precision = begun["precision"] if self.job.hardware.precision == "auto" else self.hardware.precision
        require_same(self.out, begun, {**self.signature, "precision": precision, **excused})
        self.signature["precision"], self.hardware = precision, replace(self.hardware, precision=precision)

    def _check_model_names(self) -> None:
        """Catch a checkpoint's wrong name, or a damaged model from `train`, before a long survey."""
        for model in filter(None, (self.settings.model, self.settings.reverse_model)):
            path = Path(model)
            if path.is_file():
                load_translator(model)  # which refuses a file, and says how to make a folder of it
            elif not (is_reference(path) or models_within(path) or is_ctranslate2(path)):
                open_checkpoint(model)
            else:
                verify_model(path)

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
        if owned and not (self.job.overwrite or self.finished):
            raise UsageError(
                f"{self.out / run_files.MANIFEST} is missing. Add --overwrite to make that run again."
            )
        files = [
            each.file.path for corpus in (self.corpus, self.trusted) if corpus for each in corpus.inputs.files
        ]
        for path in (*files, *self.against):
            if path.resolve() in owned:
                raise UsageError(f"{path} is an input, and this run would replace it. Choose another folder.")


@contextmanager
def open_run(job: ScoreOptions, out: Path) -> Iterator[OpenRun]:
    """Lock the folder and open the corpora. A full disk becomes a message."""
    for given in (*job.inputs, *job.trusted):
        if isinstance(given, str | os.PathLike) and Path(given).resolve() == out.resolve() and out.is_dir():
            raise UsageError(
                f"{out} is the corpus, and the run's files would become part of it. Choose another folder, "
                f"such as {out / 'run'}."
            )
    try:
        with ownership.locked_folder(out):
            move_in(out)
            yield OpenRun(job, out)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CorpusScoreError(
            f"there is no room to write the run ({error.strerror}). Make room, and give the same command "
            "again: it goes on from where it was."
        ) from error
