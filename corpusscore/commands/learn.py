"""`learn`: fit a lesson to the marks, rank the table by it, and put all in place together."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from corpusscore import run_files
from corpusscore.atomic import replacing
from corpusscore.commands.options import LearnOptions
from corpusscore.errors import UsageError
from corpusscore.progress import say
from corpusscore.rank.lesson import Lesson, lessons_hash
from corpusscore.review.first_ranking import rewrite_table
from corpusscore.review.review import Marks, Review
from corpusscore.review.taught_models import TaughtModel, models_to_teach
from corpusscore.store import ownership
from corpusscore.store.decisions import adopt
from corpusscore.store.folder import RunFolder
from corpusscore.store.integrity import with_new_files
from corpusscore.store.manifest import Learnt, Manifest, read_manifest, write_manifest
from corpusscore.store.table_counts import with_tallies
from corpusscore.text.hashing import hash_files
from corpusscore.text.ragged import Floats
from corpusscore.views.learning import LearnSummary, describe_learning, describe_undoing, print_learning
from corpusscore.views.outliers import write_outliers
from corpusscore.views.report import write_report


def run(options: LearnOptions) -> int:
    print_learning(learn(RunFolder(options.run), options))
    return 0


def learn(folder: RunFolder, options: LearnOptions) -> LearnSummary:
    """Rank the run by all its marks, starting from the first ranking, or restore that."""
    with ownership.locked_folder(folder.table_path.parent):
        folder.follow_learning()
        folder.verify_table()
        models, before = models_to_teach(folder, options.into_model), folder.manifest
        if options.undo:
            if before.learnt:
                _replace_ranking(Review(folder), None, None, models)
            _teach(models, None)
            return describe_undoing(folder, before, models)
        review = Review(folder, options.use)
        if options.decisions:
            adopt(folder, options.decisions)
        marks = _marks_to_learn(review)
        lesson = review.lesson(marks)
        evidence = np.concatenate([lesson.evidence(each) for each in review.inputs.of_every_pair()])
        flagged = evidence >= 0
        _replace_ranking(review, evidence, record_of(review, marks, lesson, flagged), models)
        if models:
            _teach(models, review.lesson(marks, review.inputs.portable))
        return describe_learning(review, marks, lesson, flagged, before, models)


def _marks_to_learn(review: Review) -> Marks:
    marks = review.marks()
    if not len(marks):
        raise UsageError(
            f"no pair of {review.folder.path} is marked, so there is nothing to learn. Judge some in the "
            "report and give the saved file as --decisions, or in a notebook with `run.review()` or "
            "`run.mark`."
        )
    return marks


def record_of(review: Review, marks: Marks, lesson: Lesson, flagged: np.ndarray) -> Learnt:
    return Learnt(
        marks=len(marks),
        drops=int(marks.bad.sum()),
        use=list(review.inputs.use),
        first_flagged=int((review.first_evidence >= 0).sum()),
        lesson=str(lessons_hash([lesson])),
        lean=lesson.lean,
        estimate=review.estimate(marks, flagged, marks.kept(flagged), len(marks), lesson.lean),
    )


def _replace_ranking(
    review: Review, evidence: Floats | None, learnt: Learnt | None, models: Sequence[TaughtModel]
) -> None:
    """Write the table and the views beside the old ones, and then move them in.

    The new manifest is there before the table moves, under another name. Readers take the one that fits.
    """
    folder, run = review.folder, review.folder.table_path.parent
    # After a kill the table may fit only the next manifest, and the views only the one before.
    manifests = [folder.manifest, read_manifest(run / run_files.MANIFEST)]
    if (run / run_files.NEXT_MANIFEST).exists():
        write_manifest(folder.manifest, run / run_files.MANIFEST)
    with replacing(run / run_files.REPORT) as (report,), replacing(run / run_files.OUTLIERS) as (outliers,):
        with replacing(folder.table_path) as (table,):
            counts = rewrite_table(folder, evidence, table)
            manifest = replace(folder.manifest, learnt=learnt, **counts.for_manifest())
            manifest = with_tallies(folder.with_manifest(manifest, table))
            staged = folder.with_manifest(manifest, table)
            write_outliers(staged, outliers)
            write_report(staged, report, review)
            written = {run_files.TABLE: table, run_files.OUTLIERS: outliers, run_files.REPORT: report}
            manifest = _listing(with_new_files(manifest, written), models)
            write_manifest(manifest, run / run_files.NEXT_MANIFEST)
        set_edited_views_aside(folder, manifests)
    write_manifest(manifest, run / run_files.MANIFEST)
    (run / run_files.NEXT_MANIFEST).unlink()
    folder.follow_learning()


def _listing(manifest: Manifest, models: Sequence[TaughtModel]) -> Manifest:
    """The manifest with the lessons of the run's own models among its files, while it has learnt any."""
    lessons = {model.name for model in models if model.name}
    files = {*manifest.files, *lessons} if manifest.learnt else set(manifest.files) - lessons
    return replace(manifest, files=tuple(sorted(files)))


def set_edited_views_aside(folder: RunFolder, manifests: Sequence[Manifest]) -> None:
    """People write notes into the outliers, and those must outlive a new ranking."""
    for name in (run_files.OUTLIERS, run_files.REPORT):
        path, known = folder.table_path.with_name(name), [each.checksums.get(name) for each in manifests]
        if known[0] and path.is_file() and not path.is_symlink() and hash_files([path]) not in known:
            names = (path.with_suffix(f".edited{number}{path.suffix}") for number in itertools.count(1))
            aside = path.rename(next(each for each in names if not each.exists()))
            say(f"{folder.path / name} was not as corpusscore wrote it, and is kept as {aside.name}.")


def _teach(models: Sequence[TaughtModel], lesson: Lesson | None) -> None:
    for model in models:
        model.teach(lesson)
