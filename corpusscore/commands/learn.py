"""`learn`: fit a lesson to the marks, rank the table by it, and put all in place together."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX, replacing
from corpusscore.commands.options import LearnOptions
from corpusscore.errors import UsageError
from corpusscore.progress import say
from corpusscore.rank.lesson import Lesson, lessons_hash
from corpusscore.review.first_ranking import rewrite_table
from corpusscore.review.review import Marks, Review
from corpusscore.review.taught_models import TaughtModel, models_to_teach
from corpusscore.store import ownership
from corpusscore.store.comparison import with_tallies
from corpusscore.store.decisions import adopt
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import Learnt
from corpusscore.store.merging import KeptRows
from corpusscore.store.replacement import replace_run
from corpusscore.store.table import evidence_of
from corpusscore.text.hashing import hash_files
from corpusscore.text.ragged import Floats
from corpusscore.views.learning import LearnSummary, describe_learning, describe_undoing
from corpusscore.views.printer import print_document
from corpusscore.views.report import write_views


def run(options: LearnOptions) -> int:
    print_document(learn(RunFolder(options.run), options))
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
        _replace_ranking(review, evidence, _record(review, marks, lesson, flagged), models)
        if models:
            _teach(models, review.lesson(marks, review.inputs.portable))
        return describe_learning(review, marks, lesson, flagged, before, models)


def learnt_again(folder: RunFolder, old: RunFolder, kept: KeptRows) -> RunFolder:
    """An updated run with its added pairs ranked by the marks too. The others keep what `learn` gave them."""
    learnt = old.manifest.learnt
    if not (learnt and {run_files.META_PREFIX + name for name in learnt.use} <= set(folder.schema.names)):
        return folder
    review = Review(folder, learnt.use)
    marks = review.marks()
    lesson = review.lesson(marks)
    evidence = np.concatenate([lesson.evidence(each) for each in review.inputs.of_every_pair()])
    known = np.concatenate(list(map(evidence_of, old.batches(["score"]))))[kept.stays]
    np.copyto(evidence[: kept.pairs], known, where=~kept.overlaps)
    return _reranked(folder, evidence, _record(review, marks, lesson, evidence >= 0))


def _marks_to_learn(review: Review) -> Marks:
    marks = review.marks()
    if not len(marks):
        raise UsageError(
            f"no pair of {review.folder.path} is marked, so there is nothing to learn. Judge some in the "
            "report and give the saved file as --decisions, or in a notebook with `run.review()` or "
            "`run.mark`."
        )
    return marks


def _record(review: Review, marks: Marks, lesson: Lesson, flagged: np.ndarray) -> Learnt:
    return Learnt(
        marks=len(marks),
        drops=int(marks.bad.sum()),
        use=list(review.inputs.use),
        first_flagged=int((review.first_evidence >= 0).sum()),
        lesson=str(lessons_hash([lesson])),
        lean=lesson.lean,
        estimate=review.estimate(marks, flagged, marks.kept(flagged), len(marks), lesson.lean),
    )


def _reranked(folder: RunFolder, evidence: Floats | None, learnt: Learnt | None) -> RunFolder:
    with replacing(folder.stage / run_files.TABLE) as (table,):
        counts = rewrite_table(folder, evidence, table)
    return folder.staged(learnt=learnt, **counts.for_manifest())


def _replace_ranking(
    review: Review, evidence: Floats | None, learnt: Learnt | None, models: Sequence[TaughtModel]
) -> None:
    """Write the table and the views in a stage, and then move them in."""
    folder, run = review.folder, review.folder.table_path.parent
    stage = Path(mkdtemp(prefix=TEMPORARY_PREFIX, dir=run))
    staged = with_tallies(_reranked(folder.staged(stage), evidence, learnt))
    write_views(staged, stage / run_files.OUTLIERS, stage / run_files.REPORT, review)
    set_edited_views_aside(folder)
    kept, lessons = ownership.owned_files(run), {model.name for model in models if model.name}
    replace_run(run, stage, staged.manifest, kept | lessons if learnt else kept - lessons)
    folder.follow_learning()


def set_edited_views_aside(folder: RunFolder) -> None:
    """People write notes into the outliers, and those must outlive a new ranking."""
    for name in (run_files.OUTLIERS, run_files.REPORT):
        path, known = folder.table_path.with_name(name), folder.manifest.checksums.get(name)
        if known and path.is_file() and not path.is_symlink() and hash_files([path]) != known:
            names = (path.with_suffix(f".edited{number}{path.suffix}") for number in itertools.count(1))
            aside = path.rename(next(each for each in names if not each.exists()))
            say(f"{folder.path / name} was not as corpusscore wrote it, and is kept as {aside.name}.")


def _teach(models: Sequence[TaughtModel], lesson: Lesson | None) -> None:
    for model in models:
        model.teach(lesson)
