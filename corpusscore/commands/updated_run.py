"""The run that an update makes, from the old run and that of the added corpora."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusscore import run_files
from corpusscore.atomic import replacing
from corpusscore.checksums import files_under
from corpusscore.commands.language_pairs import directed_pairs
from corpusscore.commands.learn import record_of, set_edited_views_aside
from corpusscore.commands.update import Update, fits_in
from corpusscore.errors import InputError
from corpusscore.findings import Finding
from corpusscore.guards.survey import survey
from corpusscore.rank.stored import MIN_PAIRS
from corpusscore.reasons import Fault
from corpusscore.review.first_ranking import first_batches, rewrite_table
from corpusscore.review.review import Review
from corpusscore.store.decisions import decisions_path
from corpusscore.store.folder import RunFolder
from corpusscore.store.integrity import with_checksums
from corpusscore.store.manifest import Fit, Manifest, write_manifest
from corpusscore.store.merging import write_merged, write_merged_tokens
from corpusscore.store.table import evidence_of
from corpusscore.store.table_counts import with_tallies
from corpusscore.text.display import counted, printable, shortened
from corpusscore.views.outliers import write_outliers
from corpusscore.views.report import write_report

UPDATED, REFIT_DUE = "updated", "refit_due"
# A refit is due once so large a share of a language pair has come after its fit.
REFIT_SHARE = 0.5
# The findings that each opening of the input gives again, and those that only a whole run can give.
_OF_THE_FOLDER = ("skipped", "held_out", "test_sets", UPDATED, REFIT_DUE)
_NOT_OF_A_PART = ("mendable",)
_LISTED_CHARACTERS = 200


def write_updated_run(update: Update, added: Manifest | None) -> None:
    """Make the whole run in the stage, where that of the `added` pairs is. The manifest comes last."""
    old, stage = update.old, update.stage
    new = [RunFolder(stage, added)] if added else []
    stage.mkdir(parents=True, exist_ok=True)
    manifest = _manifest(update, added)
    overlaps = np.zeros(manifest.pairs, bool)
    if update.has_new_test_sets:
        faults = survey(update.whole, against=update.job.against, workers=update.workers).faults
        overlaps = faults & Fault.TEST_OVERLAP.value != 0

    def rows() -> Iterator[pa.Table]:
        return chain(update.old_rows(), (pa.table(batch) for each in new for batch in each.batches()))

    merged = RunFolder(stage, manifest)
    manifest = replace(manifest, **write_merged(rows, merged, overlaps).for_manifest())
    write_merged_tokens([old.table_path.parent, *(stage for _ in new)], merged)
    decisions_path(merged).unlink(missing_ok=True)
    if decisions_path(old).exists():
        shutil.copy(decisions_path(old), decisions_path(merged))  # for the views and the lesson alone
    if old.manifest.learnt:
        manifest = _learnt_again(update, RunFolder(stage, manifest))
    manifest = with_tallies(RunFolder(stage, manifest))
    due = _refit_due(RunFolder(stage, manifest))
    merged = RunFolder(stage, replace(manifest, findings=(*due, *manifest.findings)))
    merged.path = old.path
    write_outliers(merged, stage / run_files.OUTLIERS)
    write_report(merged, stage / run_files.REPORT)
    files = (name for name in files_under(stage) if Path(name).parts[0] in run_files.MADE_BY_SCORE)
    manifest = with_checksums(replace(merged.manifest, files=tuple(files)), stage)
    set_edited_views_aside(old, [old.manifest])
    write_manifest(manifest, stage / run_files.MANIFEST)


def _manifest(update: Update, added: Manifest | None) -> Manifest:
    """The updated run's manifest, but for what is counted in its table. The old models join the stage."""
    old, corpus = update.old.manifest, update.added
    if not (pairs := int(update.stays.sum()) + (added.pairs if added else 0)):
        raise InputError(f"There are no pairs in {corpus.name}.")
    fitted_at = dict(old.signature.get("fitted_at", {}))
    last, fits = update.old.numbering.last, {fit.languages.name: fit for fit in added.fits} if added else {}
    if corpus.language_pairs:
        for languages in directed_pairs(corpus.language_pairs, update.settings, ()):
            if fit := update.fit_of(languages):
                name = f"{Path(fit.fitted).parts[0]}/{languages.name}"
                fits[languages.name] = replace(fit, languages=languages, fitted=_carried(update, fit, name))
                fitted_at.setdefault(languages.name, last)
        base = replace(old, source_lang=None, target_lang=None, fits=tuple(fits.values()))
    elif (
        update.stays.any()
        or not added
        or (added.source_lang, added.target_lang) == (old.source_lang, old.target_lang)
    ):
        base = replace(old, fitted=_carried(update, update.fits[0], old.fitted))
        fitted_at.setdefault(update.fits[0].languages.name, last)
    else:
        base = added
    signature = {**base.signature, **update.signature, "fitted_at": fitted_at}
    merged = replace(base, name=corpus.name, pairs=pairs, gaps=update.gaps, signature=signature, learnt=None)
    merged = replace(merged, checksums={}, seconds=added.seconds if added else {})
    return replace(merged, findings=tuple(_findings(update, added, RunFolder(update.stage, merged))))


def _carried(update: Update, fit: Fit, name: str) -> str:
    """The name of an old fit's folder from now on. One within the run is copied to the stage."""
    if Path(fit.fitted).is_absolute():
        return fit.fitted
    (update.stage / name).mkdir(parents=True, exist_ok=True)
    for file in map(Path, update.old.manifest.files):
        if file.parent == Path(fit.fitted):
            shutil.copy(update.old.table_path.parent / file, update.stage / name)
    return name


def _findings(update: Update, added: Manifest | None, merged: RunFolder) -> Iterator[Finding]:
    """What the update did, what the added pairs showed, and the old findings that still have their pairs."""
    old, removed = update.old.manifest, int((~update.stays).sum())
    clauses = [
        f"{verb} {counted(pairs, 'pair')} ({printable(shortened(', '.join(parts), _LISTED_CHARACTERS))})"
        for verb, pairs, parts in (
            ("added", added.pairs if added else 0, update.new_parts),
            ("removed", removed, update.gone_parts),
        )
        if parts
    ] + ["checked every pair against the new test sets"] * update.has_new_test_sets
    details = {"added": added.pairs if added else 0, "removed": removed}
    yield Finding(UPDATED, f"The last update {' and '.join(clauses)}.", details)
    fresh = added.findings if added else update.whole.findings
    for each in fresh:
        if each.kind in _OF_THE_FOLDER:
            yield each
        elif added and each.kind not in _NOT_OF_A_PART and each not in old.findings:
            share = each.details.get("input_share", 1) * added.pairs / merged.manifest.pairs
            yield Finding(each.kind, f"Added: {each.message}", {**each.details, "input_share": share})
    names = {pair.name for pair in merged.language_pairs}
    for each in old.findings if update.stays.any() else ():
        lines = each.details.get("lines") or [each.details.get("first_line")]
        has_pairs = lines == [None] or merged.numbering.exists(lines).any()
        is_current = each.kind not in _OF_THE_FOLDER or (each.kind == "test_sets" and not added)
        if is_current and has_pairs and each.details.get("languages", next(iter(names))) in names:
            yield each


def _learnt_again(update: Update, merged: RunFolder) -> Manifest:
    """Rank the added pairs by the user's marks too. The old pairs keep the scores that `learn` gave them."""
    learnt = update.old.manifest.learnt
    assert learnt
    known = np.concatenate([evidence_of(batch) for batch in update.old.batches(["score"])])[update.stays]
    if not {run_files.META_PREFIX + name for name in learnt.use} <= set(merged.schema.names):
        return merged.manifest
    review = Review(merged, learnt.use)
    marks = review.marks()
    lesson = review.lesson(marks)
    evidence = np.concatenate([lesson.evidence(each) for each in review.inputs.of_every_pair()])
    before = np.concatenate(list(map(evidence_of, first_batches(update.old, ["score"]))))[update.stays]
    is_as_it_was = review.first_evidence[: len(known)] == before
    evidence[: len(known)][is_as_it_was] = known[is_as_it_was]
    with replacing(merged.table_path) as (table,):
        counts = rewrite_table(merged, evidence, table)
    return replace(
        merged.manifest, learnt=record_of(review, marks, lesson, evidence >= 0), **counts.for_manifest()
    )


def _refit_due(merged: RunFolder) -> list[Finding]:
    """A finding on the language pairs whose models have seen too little of what they now judge."""
    manifest, fits = merged.manifest, fits_in(merged.manifest)
    stored = manifest.signature["fitted_at"]
    fitted_at = np.array([stored.get(fit.languages.name, merged.numbering.last) for fit in fits])
    pairs, later = np.zeros((2, len(fits)))
    for batch in merged.batches(["line", *merged.label_columns]):
        numbers = merged.fits_of(batch)[0] if manifest.fits else np.zeros(len(batch), int)
        pairs += np.bincount(numbers, minlength=len(fits))
        later += np.bincount(numbers, batch["line"].to_numpy() > fitted_at[numbers], len(fits))
    due = [
        fit.languages.name
        for fit, size, new in zip(fits, pairs, later, strict=True)
        if not Path(fit.fitted).is_absolute()
        and size >= MIN_PAIRS
        and new
        and (fit.too_small or new >= REFIT_SHARE * size)
    ]
    message = (
        f"A refit is due for {shortened(', '.join(due), _LISTED_CHARACTERS)}: its model has not seen most of "
        "these pairs, and may flag good ones. Score with --overwrite in place of --update. That keeps your "
        "decisions, and gives new scores and numbers."
    )
    return (
        [Finding(REFIT_DUE, message, {"language_pairs": due})]
        if due and not manifest.signature["trusted"]
        else []
    )
