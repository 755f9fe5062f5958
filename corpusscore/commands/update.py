"""`score --update`: which corpora of a folder are new or gone, and what the run keeps of the others."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from corpusscore import run_files
from corpusscore.commands.language_pairs import directed_pairs
from corpusscore.errors import UsageError
from corpusscore.export.mended_files import MENDED
from corpusscore.findings import Finding
from corpusscore.guards.survey import survey
from corpusscore.io.corpus import Corpus
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.language_pairs import Languages, group_directions
from corpusscore.rank.cut import BETTER_CUT
from corpusscore.rank.stored import MIN_PAIRS
from corpusscore.reasons import Fault
from corpusscore.settings import Settings
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import Fit
from corpusscore.store.merging import KeptRows
from corpusscore.store.signature import Signature
from corpusscore.text.display import as_text, counted, printable, shortened

UPDATED, REFIT_DUE = "updated", "refit_due"
# A refit is due once so large a share of a language pair has come after its fit.
REFIT_SHARE = 0.5
# The findings that each update gives again.
_OF_THE_FOLDER = ("skipped", "held_out", "test_sets", UPDATED, REFIT_DUE)
_LISTED_CHARACTERS = 200
_ONE_CUT = " That cuts the older pairs too. Score with --overwrite to fit on them all."


def earlier_reading(old: RunFolder) -> dict[str, Any]:
    """How the run's input was read, and in which directions, which holds for the parts that are unchanged."""
    stored = old.manifest.signature["input"]
    if not stored["folder"]:
        raise UsageError(
            f"--update needs a run of a folder or a list of corpora, and {old.path} is not one. "
            "Give --overwrite in its place."
        )
    directions = [(pair.source, pair.target) for pair in old.language_pairs]
    return {**stored, "directions": stored["resolved"].get("directions") or directions}


class Update:
    """A finished run beside its input as that is now. A changed file counts as one gone and one new."""

    def __init__(self, old: RunFolder, whole: Corpus, against: Sequence[Path]) -> None:
        if not isinstance(whole.reader, PartsReader) or not whole.inputs.folder:
            raise UsageError(f"--update takes a folder or a list of corpora, and {whole.name} is neither.")
        self.old, self._whole, stored = old, whole, old.manifest.signature
        self.scored = whole  # all the pairs as the run has them, which --mend may have changed
        self.against = against or [Path(each["path"]) for each in stored["against"]]
        unchanged, parts = whole.reader.reading.earlier, stored["input"]["resolved"]["found"]
        self.new_parts = [name for name in whole.reader.parts if name not in unchanged]
        self.gone_parts = [name for name in parts if name not in unchanged]
        self.added = added = whole.only(self.new_parts, old.numbering.last + 1)
        added.is_labelled |= bool(old.label_columns)
        labels = {}
        if added.is_labelled and not old.label_columns:
            values = old.manifest.source_lang, old.manifest.target_lang, old.corpus_name
            labels = dict(zip(run_files.LABELS, values, strict=True))
        self.kept = KeptRows(old, list(map(as_text, self.gone_parts)), whole.meta_names[0], labels)
        self._pairs = whole.language_pairs or group_directions([(whole.source_lang, whole.target_lang)])
        if whole.language_pairs or old.manifest.fits:
            added.language_pairs = tuple(map(self._faced, self._pairs))
            added.source_lang = added.target_lang = None

    def has_new_test_sets(self, now: Signature) -> bool:
        """Whether there is a test set, given or in the folder, that the old pairs have not been held to."""
        stored = self.old.manifest.signature
        read = {name for part in stored["input"]["resolved"]["found"].values() for name in part["files"]}
        unread = [each for each in stored["input"]["files"] if each["part"] not in read]
        known = {each["hash"] for each in (*stored["against"], *unread)} - {None}
        held_out = {file.path for file in self._whole.reader.layout.held_out}
        own = zip(self._whole.inputs.files, now["input"]["files"], strict=True)
        tests = [*now["against"], *(entry for each, entry in own if each.file.path in held_out)]
        return any(each["hash"] not in known for each in tests)

    def kept_keys(self, now: Signature, workers: int) -> np.ndarray:
        """The `KEYS` of the rows that stay. Only a new test set has their text read again."""
        if not self.has_new_test_sets(now):
            return self.kept.keys(None)
        faults = survey(self.scored, against=self.against, workers=workers, original=self._whole).faults
        return self.kept.keys(faults[: self.kept.pairs] & Fault.TEST_OVERLAP.value != 0)

    def fit_of(self, languages: Languages) -> Fit | None:
        """What the old run fitted for this language pair in this direction."""
        if self.kept.pairs and not (self._whole.language_pairs or self.old.manifest.fits):
            return self.old.fits[0]  # its languages may have been stated only now, or no longer be
        return next((fit for fit in self.old.fits if _are_alike(fit.languages, languages)), None)

    def carry_fits(self, settings: Settings, stage: Path) -> Iterator[Fit]:
        """The old fits whose language pairs are still there. Those within the run are copied to the stage."""
        apart = self.added.language_pairs
        for languages in directed_pairs(apart, settings, ()) if apart else self._pairs:
            if not (fit := self.fit_of(languages)):
                continue
            name, folder = fit.fitted, Path(fit.fitted)
            if not folder.is_absolute():
                name = f"{folder.parts[0]}/{languages.name}" if apart else name
                (stage / name).mkdir(parents=True, exist_ok=True)
                for file in (self.old.path / each for each in self.old.manifest.files):
                    if file.parent == self.old.path / folder and file.exists():
                        shutil.copy(file, stage / name)
            yield replace(fit, languages=languages, fitted=name)

    def carry_mended(self, spool: Path) -> dict[str, Any]:
        """The descriptions, by name, of the mended files whose corpora stay. They are copied to `spool`."""
        reader = self._whole.reader
        assert isinstance(reader, PartsReader)
        new = {file for name in self.new_parts for file in reader.found[name].files}
        staying = {file for name in reader.parts.keys() - self.new_parts for file in reader.found[name].files}
        files = self.old.manifest.signature[MENDED]["input"]["files"]
        copies = {entry["part"]: entry for entry in files if entry["copied"] and entry["part"] in staying}
        if shared := new & copies.keys():
            raise UsageError(
                f"{min(shared)} was mended for its old partner, and a new corpus has it too. Give that a "
                "copy of its own, or score with --overwrite in place of --update."
            )
        spool.mkdir(exist_ok=True)
        for entry in copies.values():
            shutil.copy(self.old.spool / entry["path"], spool)
        return copies

    def findings(self, merged: RunFolder) -> Iterator[Finding]:
        """What the update did, what the added pairs showed, and the old findings whose pairs stay."""
        old, pairs = self.old.manifest, merged.manifest.pairs
        sizes = {"added": pairs - self.kept.pairs, "removed": old.pairs - self.kept.pairs}
        clauses = [
            f"{verb} {counted(size, 'pair')} ({printable(_listed(parts))})"
            for (verb, size), parts in zip(sizes.items(), (self.new_parts, self.gone_parts), strict=True)
            if parts
        ] + ["checked every pair against the new test sets"] * self.has_new_test_sets(
            merged.manifest.signature
        )
        yield from _refit_due(merged)
        yield Finding(UPDATED, f"The last update {' and '.join(clauses)}.", sizes)
        first, last = self.old.numbering.last + 1, merged.numbering.last
        for each in merged.manifest.findings:
            if each.kind in _OF_THE_FOLDER:
                yield each
            elif sizes["added"] and each not in old.findings:
                share = each.details.get("input_share", 1) * sizes["added"] / pairs
                details = {**each.details, "input_share": share, "span": [first, last]}
                message = f"Added as pairs {first:,} to {last:,}: {each.message}"
                yield Finding(each.kind, message + _ONE_CUT * (each.kind == BETTER_CUT), details)
        for each in _with_pairs_left(old.findings, merged) if self.kept.pairs else ():
            details = dict(each.details)
            if each.kind == BETTER_CUT:  # which says nothing of the pairs that came after it
                details.setdefault("span", [1, first - 1])
            if "input_share" in details:
                details["input_share"] = min(details["input_share"] * old.pairs / pairs, 1)
            if each.kind not in _OF_THE_FOLDER or (each.kind == "test_sets" and not sizes["added"]):
                yield replace(each, details=details)

    def _faced(self, languages: Languages) -> Languages:
        turned = languages.reversed()
        return turned if self.fit_of(turned) and not self.fit_of(languages) else languages


def _with_pairs_left(findings: Sequence[Finding], run: RunFolder) -> Iterator[Finding]:
    """The findings that still speak of some pair of the run."""
    has_pairs = np.zeros(len(findings), bool)
    for rows in run.batches(["line", *run.label_columns]):
        has_pairs |= np.array([own.any() for own in run.subjects(findings, rows)], bool)
    for each in compress(findings, has_pairs):
        lines = each.details.get("lines") or [each.details.get("first_line")]
        if lines == [None] or run.numbering.exists(lines).any():
            yield each


def _are_alike(old: Languages, new: Languages) -> bool:
    """A name changes when a second script of a language comes or goes, and the tags then tell."""
    return old.names == new.names or bool(
        {*old.forward} & {*new.forward} or {*old.backward} & {*new.backward}
    )


def _refit_due(merged: RunFolder) -> Iterator[Finding]:
    """A finding on the language pairs whose models have seen too little of what they now judge."""
    signature, fits = merged.manifest.signature, merged.fits
    fitted_at = np.array([signature["fitted_at"][fit.languages.name] for fit in fits])
    pairs, later = np.zeros((2, len(fits)))
    for rows in merged.batches(["line", *merged.label_columns]):
        numbers = merged.fits_of(rows)[0]
        pairs += np.bincount(numbers, minlength=len(fits))
        later += np.bincount(numbers, rows["line"].to_numpy() > fitted_at[numbers], len(fits))
    due = [
        fit.languages.name
        for fit, size, new in zip(fits, pairs, later, strict=True)
        if not Path(fit.fitted).is_absolute()
        and size >= MIN_PAIRS
        and new
        and (fit.too_small or new >= REFIT_SHARE * size)
    ]
    if due and not signature["trusted"]:
        message = (
            f"A refit is due for {_listed(due)}: its model has not seen most of these pairs, and may flag "
            "good ones. Score with --overwrite in place of --update. That keeps your decisions, and gives "
            "new scores and numbers."
        )
        yield Finding(REFIT_DUE, message, {"language_pairs": due})


def _listed(names: Iterable[str]) -> str:
    return shortened(", ".join(names), _LISTED_CHARACTERS)
