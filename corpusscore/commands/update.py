"""`score --update`: which corpora of a folder are new or gone, and what the run keeps of the others."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.commands.job import open_trusted, resolve_settings
from corpusscore.commands.model_input import with_wording
from corpusscore.commands.options import ScoreOptions
from corpusscore.errors import UsageError
from corpusscore.io.corpus import open_corpus
from corpusscore.io.formats.parts import PartsReader, as_text
from corpusscore.io.language_pairs import Languages, group_directions
from corpusscore.review.first_ranking import first_batches, first_columns
from corpusscore.store import ownership
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import Fit, Manifest
from corpusscore.store.numbering import Gaps
from corpusscore.store.replacement import move_in_update, stage_of
from corpusscore.store.signature import make_signature, model_hashes, require_same


class Update:
    """A finished run beside its input as that is now. A changed file counts as one gone and one new."""

    def __init__(self, job: ScoreOptions, out: Path) -> None:
        self.old, self.stage = RunFolder(out), stage_of(out)
        stored, self.fits = self.old.manifest.signature, fits_in(self.old.manifest)
        if not stored["input"]["folder"] or stored.get("mended"):
            raise UsageError(
                f"--update needs a run of a folder or a list of corpora, made without --mend, and {out} is "
                "not one. Give --overwrite in its place."
            )
        against = job.against or tuple(Path(each["path"]) for each in stored["against"])
        # The work in the stage starts again by itself if the input has changed once more.
        self.job = job = replace(job, against=against, overwrite=True, update=False)
        self.whole = whole = open_corpus(
            job.inputs, job.reading, out / f"{TEMPORARY_PREFIX}input", self._earlier
        )
        if not isinstance(whole.reader, PartsReader) or not whole.inputs.folder:
            raise UsageError(f"--update takes a folder or a list of corpora, and {whole.name} is neither.")
        kept = whole.reader.reading.earlier
        self.new_parts = [name for name in whole.reader.parts if name not in kept]
        self.gone_parts = [name for name in stored["input"]["resolved"]["parts"] if name not in kept]
        self.added = whole.only(self.new_parts, self.old.numbering.last + 1)
        self.added.is_labelled |= bool(self.old.label_columns)
        if whole.language_pairs or self.old.manifest.fits:
            pairs = whole.language_pairs or group_directions([(whole.source_lang, whole.target_lang)])
            self.added.language_pairs = tuple(map(self._faced, pairs))
            self.added.source_lang = self.added.target_lang = None
        self.settings = resolve_settings(job.settings, self.added)
        if not self.added.language_pairs:
            tags = whole.source_lang, whole.target_lang
            self.settings = with_wording(self.settings, (*self.old.manifest.findings, *whole.findings), tags)
        hardware = job.hardware.resolve()
        if job.hardware.precision == "auto":
            hardware = replace(hardware, precision=stored["precision"])
            self.job = replace(job, hardware=replace(job.hardware, precision=stored["precision"]))
        trusted = open_trusted(job, out / f"{TEMPORARY_PREFIX}trusted")
        self.signature = make_signature(whole, trusted, list(against), self.settings, hardware)
        same_files = {
            "input": stored["input"] | {"options": whole.options.describe()},
            "against": stored["against"],
        }
        require_same(out, stored, {**self.signature, **same_files})
        self.workers = hardware.workers

    @cached_property
    def has_new_test_sets(self) -> bool:
        """Whether there is a test set, given or in the folder, that the old pairs have not been held to."""
        stored, held_out = (
            self.old.manifest.signature,
            {file.path for file in self.whole.reader.layout.held_out},
        )
        read = {name for part in stored["input"]["resolved"]["found"].values() for name in part["files"]}
        unread = [each for each in stored["input"]["files"] if each["part"] not in read]
        known = {each["hash"] for each in (*stored["against"], *unread)} - {None}
        own = zip(self.whole.inputs.files, self.signature["input"]["files"], strict=True)
        tests = [*self.signature["against"], *(entry for each, entry in own if each.file.path in held_out)]
        return any(each["hash"] not in known for each in tests)

    def fit_of(self, languages: Languages) -> Fit | None:
        """What the old run fitted for this language pair in this direction."""
        return next((fit for fit in self.fits if _are_alike(fit.languages, languages)), None)

    @cached_property
    def stays(self) -> NDArray[np.bool_]:
        """For each old row, whether its corpus is still there."""
        gone = pa.array(map(as_text, self.gone_parts), pa.string())
        return ~np.concatenate([pc.is_in(batch[0], gone) for batch in self.old.batches([self._part_column])])

    @property
    def gaps(self) -> Gaps:
        """The ranges of numbers that are retired once the update is done."""
        lines = np.r_[0, self.old.numbering.lines(np.flatnonzero(self.stays)), self.old.numbering.last + 1]
        return tuple(
            (int(lines[at]) + 1, int(lines[at + 1]) - 1) for at in np.flatnonzero(np.diff(lines) > 1)
        )

    def old_rows(self) -> Iterator[pa.Table]:
        """The rows that stay, as first ranked, with the labels that the run has from now on."""
        manifest, start = self.old.manifest, 0
        for rows in first_batches(self.old, first_columns(self.old)):
            rows, start = rows.filter(self.stays[start : start + len(rows)]), start + len(rows)
            if self.added.is_labelled and not self.old.label_columns:
                parts = manifest.signature["input"]["resolved"]["found"].values()
                values = manifest.source_lang, manifest.target_lang, as_text(next(iter(parts))["corpus"])
                for name, value in zip(run_files.LABELS, values, strict=True):
                    rows = rows.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(rows)))
            if len(rows):
                yield rows.rename_columns(
                    {self._part_column: run_files.META_PREFIX + self.whole.meta_names[0]}
                )

    @property
    def _part_column(self) -> str:
        return next(name for name in self.old.schema.names if name.startswith(run_files.META_PREFIX))

    @property
    def _earlier(self) -> dict[str, Any]:
        directions = [(fit.languages.source, fit.languages.target) for fit in self.fits]
        stored = self.old.manifest.signature["input"]
        return {**stored, "directions": stored["resolved"].get("directions") or directions}

    def _faced(self, languages: Languages) -> Languages:
        turned = languages.reversed()
        return turned if self.fit_of(turned) and not self.fit_of(languages) else languages


def fits_in(manifest: Manifest) -> tuple[Fit, ...]:
    """What a run fitted, also if it has one language pair."""
    (languages,) = group_directions([(manifest.source_lang, manifest.target_lang)])
    is_small = any(each.kind == "too_small" for each in manifest.findings)
    only = Fit(languages, manifest.fitted, model_hashes(manifest.signature), manifest.self_test, is_small)
    return manifest.fits or (only,)


def _are_alike(old: Languages, new: Languages) -> bool:
    """A name changes when a second script of a language comes or goes, and the tags then tell."""
    return old.names == new.names or bool(
        {*old.forward} & {*new.forward} or {*old.backward} & {*new.backward}
    )


@contextmanager
def open_update(job: ScoreOptions, out: Path) -> Iterator[Update]:
    """Lock the run for its update. What the block has finished in the stage then takes the run's place."""
    with ownership.locked_folder(out):
        update = Update(job, out)
        update.old.verify_table()
        if not (update.new_parts and ownership.is_under_way(update.stage)):
            shutil.rmtree(update.stage, ignore_errors=True)  # a kill's remains, which cannot be resumed
        yield update
        move_in_update(out)
