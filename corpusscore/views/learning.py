"""What `learn` did, and what the marks say of a run, in words."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpusscore.rank.lesson import Lesson
from corpusscore.review.lesson_inputs import column_input
from corpusscore.review.review import FEWEST_TO_SETTLE, RECENT_MARKS, SETTLED_SHARE, Marks, Review
from corpusscore.review.taught_models import TaughtModel
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import Manifest
from corpusscore.text.display import command_line, counted, printable, share
from corpusscore.views.document import Section
from corpusscore.views.printer import Document
from corpusscore.views.summary import estimate_sentences, export_command

# With so many marks, of which such a share went against the first flags, a user has marked only corrections.
CORRECTIONS_FROM, CORRECTIONS_SHARE = 10, 0.85
# The cut leans so far only where the F1 to expect is about a half or less.
POOR_LEAN, POOR_FROM_DROPS = 1.1, 10
# A column whose spread moves the log odds by less than this has done next to nothing.
LITTLE_WEIGHT = 0.15


class LearnSummary(Document):
    """What learning changed. Print it, or leave it as a cell's result."""

    marks: int = 0
    flagged: int = 0
    flagged_before: int = 0

    def __init__(
        self, marks: int, now: Manifest, before: Manifest, said: Sequence[str], then: Section
    ) -> None:
        headline, *sentences = map(printable, said)
        super().__init__(headline, Section(bullets=sentences), then)
        self.marks, self.flagged, self.flagged_before = marks, now.flagged, before.flagged


def describe_learning(
    review: Review,
    marks: Marks,
    lesson: Lesson,
    flagged: NDArray[np.bool_],
    before: Manifest,
    models: Sequence[TaughtModel],
) -> LearnSummary:
    folder, first = review.folder, review.first_evidence >= 0
    manifest, drops = folder.manifest, int(marks.bad.sum())
    assert manifest.learnt
    forgotten = [name for name in before.learnt.use if name not in review.inputs.use] if before.learnt else []
    sentences = [
        f"Learnt from {counted(len(marks), 'mark')}: {len(marks) - drops:,} to keep and {drops:,} to drop.",
        f"{manifest.flagged:,} of {counted(manifest.pairs, 'pair')} are flagged "
        f"({share(manifest.flagged, manifest.pairs)}). Against the first ranking, "
        f"{(flagged & ~first).sum():,} are newly flagged and {(first & ~flagged).sum():,} are cleared.",
        *lesson_sentences(review, marks, lesson),
        *(f"{name} is no longer weighed. To go on with it, give --use again." for name in forgotten),
        *estimate_sentences(manifest.learnt.estimate),
        settling_sentence(review.recently_moved(marks, lesson)),
        *_model_sentences(folder, models, len(review.inputs.portable) < len(lesson.scales)),
    ]
    steps = [
        ("Keep the rest", export_command(folder)),
        ("Undo", command_line("learn", folder.path, "--undo")),
    ]
    return LearnSummary(len(marks), manifest, before, sentences, Section("Next", commands=steps))


def describe_undoing(folder: RunFolder, before: Manifest, models: Sequence[TaughtModel]) -> LearnSummary:
    flagged = folder.manifest.flagged
    state = "is back" if before.learnt else "already holds"
    sentences = [
        f"The first ranking {state}, with {flagged:,} flagged. Your decisions stay, and exports apply them."
    ]
    sentences += [
        f"{model.folder} is as it was when it scored this run." for model in models if not model.name
    ]
    return LearnSummary(0, folder.manifest, before, sentences, Section())


def lesson_sentences(review: Review, marks: Marks, lesson: Lesson) -> Iterator[str]:
    """What a user should know of a lesson, beside the flags that it moves."""
    against = marks.bad != (review.first_evidence[marks.indices] >= 0)
    if len(marks) >= CORRECTIONS_FROM and against.mean() >= CORRECTIONS_SHARE:
        yield (
            f"Warning: {against.sum():,} of the {len(marks):,} marks go against the first flags. If you "
            "marked only mistakes, the cut moves too far: mark the pairs that it got right too."
        )
    if lesson.lean >= POOR_LEAN and marks.bad.sum() >= POOR_FROM_DROPS:
        yield (
            "Warning: the signals tell your drops from your keeps poorly, so expect many good pairs among "
            "the flagged. Score with --encoder, or weigh a quality estimate with --use."
        )
    for reason in lesson.overruled:
        yield f"The reason {reason} no longer flags a pair by itself, since you kept most such pairs."
    weights = dict(zip(lesson.scales, lesson.weights, strict=True))
    for name in review.inputs.use:
        weight = weights.get(column_input(name), 0.0)
        if abs(weight) < LITTLE_WEIGHT:
            yield f"By your marks, {name} adds little to the other signals."
        else:
            way, factor = "higher" if weight > 0 else "lower", np.exp(abs(weight))
            yield f"A standard deviation {way} in {name} multiplies the odds of a drop by {factor:.1f}."


def settling_sentence(moved: float | None) -> str:
    """Whether more marks are worth a person's time, from `Review.recently_moved`."""
    if moved is None:
        return (
            f"With fewer than {FEWEST_TO_SETTLE} marks the cut is still rough. About 100 usually settle it."
        )
    recent = f"The last {RECENT_MARKS} marks moved {moved:.0%} of the flagged pairs across the cut"
    if moved <= SETTLED_SHARE:
        return f"{recent}, so more would change it little. They would still narrow the estimate."
    return f"{recent}, so more are worth giving."


def _model_sentences(folder: RunFolder, models: Sequence[TaughtModel], is_partial: bool) -> Iterator[str]:
    if models:
        place = folder.path / folder.manifest.fitted
        without = ", though without this input's own columns and corpora" if is_partial else ""
        yield f"The model in {place} follows the marks too, in `filter` and as --model{without}."
    elif Path(folder.manifest.fitted).is_absolute():
        yield f"The model in {folder.manifest.fitted} is unchanged. To teach it too, add --into-model."
