"""The kernel's side of the live view: an answer to each question that its script asks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from time import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.progress import showing_progress
from corpusscore.rank.estimate import UNDECIDED
from corpusscore.rank.lesson import Features, Lesson, lessons_hash
from corpusscore.rank.reason_lists import LEARNT, has_reason, relabelled
from corpusscore.rank.verdicts import Verdicts
from corpusscore.review.first_ranking import first_batches, first_columns, first_rows, reranked
from corpusscore.review.review import Marks, Review
from corpusscore.store import decisions
from corpusscore.store.integrity import state_of
from corpusscore.store.temporary import is_temporary
from corpusscore.text.display import command_line, printable
from corpusscore.text.ragged import Floats
from corpusscore.views.learning import lesson_sentences, settling_sentence
from corpusscore.views.overview import overview_of
from corpusscore.views.page import Fates, PairColumns, Record, decided_record, run_record, standings
from corpusscore.views.rendering import render
from corpusscore.views.search import holding
from corpusscore.views.summary import (
    FEWEST_SAMPLED,
    export_command,
    learn_command,
    run_findings,
    with_interval,
)

# A list goes on for so many pairs. Its count is of all that match.
LISTED = 5000
QUICKLY_READ = 200_000


@dataclass(frozen=True)
class _Ranking:
    """Every pair under the lesson of some marks, as `learn` would rank it."""

    marks: Marks
    lesson: Lesson
    evidence: Floats
    fates: Fates


class LiveReview:
    """It holds every pair's features, so that its counts are those of the run once that has learnt.

    `decide` and `offer` read no more than the pool, and may be called while another thread is in the others.
    """

    def __init__(self, review: Review, learn: Callable[[bool], object]) -> None:
        """`learn` teaches the run, or when given True undoes that."""
        self._review, self.folder, self._learn = review, review.folder, learn
        self._numbering = review.folder.numbering
        # A bar that has ended leaves an empty red line in a notebook.
        with showing_progress(self.folder.manifest.pairs > QUICKLY_READ):
            self._features = Features.concatenate(list(review.inputs.of_every_pair()))
        first = pa.concat_tables(first_batches(self.folder, ["reasons"]))
        self._first_reasons = first["reasons"].combine_chunks()
        self._columns, self._overview = PairColumns(self.folder, review), overview_of(self.folder)
        self._holding = lru_cache(maxsize=1)(partial(holding, self.folder))
        self._latest = self._rank(review.marks())

    def start(self) -> Record:
        """The page, and what holds for the run throughout."""
        manifest = self.folder.manifest
        reasons = dict.fromkeys([LEARNT, *pc.list_flatten(self._first_reasons).unique().to_pylist()])
        page = render(
            "live.html",
            name=printable(manifest.name),
            findings=run_findings(manifest).bullets,
            reasons=reasons,
            scales=self._columns.scales,
            overview=self._overview,
            is_temporary=is_temporary(self.folder),
            fewest=FEWEST_SAMPLED,
        )
        run = run_record(self.folder, self._overview, self._review.first_evidence)
        return {"html": page, "run": run, "now": time() * 1000}

    def decide(self, rows: Sequence[str]) -> None:
        """Save these rows of a decisions file."""
        decisions.adopt_rows(self.folder, rows)

    def offer(self, count: int, passed: Sequence[int]) -> Record:
        """The next pairs to judge, other than those that the page has skipped or is showing."""
        marks = self._review.marks()
        undecided = [line for line in passed if marks.verdicts[self._numbering.indices(line)] == UNDECIDED]
        return self._pairs(self._review.to_judge(marks, count, undecided), replace(self._latest, marks=marks))

    def pairs(self, lines: Sequence[int]) -> Record:
        return self._pairs(np.array(lines, np.int64), self._ranking())

    def outward_state(self) -> tuple[object, ...]:
        """What changes when a cell does anything that the view shows."""
        files = [*decisions.decision_files(self.folder), self.folder.table_path]
        return *(state_of(path) for path in files if path.exists()), export_command(self.folder)

    def status(self, step: int | None, lines: Sequence[int]) -> Record:
        """The counts, the estimate and the command at this cut, and how the pairs on the page stand now."""
        review, now = self._review, self._ranking()
        marks, lesson = now.marks, now.lesson
        found = review.estimate(
            marks, now.fates.flagged, now.fates.kept(step, marks), len(marks), lesson.lean
        )
        parts = {"export": found.export, "dropped": found.dropped, "corpus": found.corpus}
        teaching, own = self._teaching(now), self._numbering.indices(lines)
        scores = Verdicts(now.evidence[own], []).score
        shown = pa.table(
            {"line": self._numbering.lines(own), "score": scores, "reasons": self._reasons(own, now)}
        )
        return {
            **now.fates.counts(marks.verdicts),
            "marks": len(marks),
            "sampled": found.corpus.marks,
            "estimate": found.corpus.marks >= FEWEST_SAMPLED
            and {name: with_interval(part) if part.pairs else "none" for name, part in parts.items()},
            "advice": [
                settling_sentence(review.recently_moved(marks, lesson)),
                *(lesson_sentences(review, marks, lesson) if len(marks) else ()),
            ],
            "isApplied": not teaching,
            "command": " && ".join(filter(None, [teaching, export_command(self.folder)])),
            "standings": standings(shown, own, now.fates),
            "decided": decided_record(marks, review.index.hashes[own].tolist()),
            "now": time() * 1000,
        }

    def find(self, text: str, first: int, last: int, reason: str, fate: str, step: int | None) -> Record:
        """The lines from `first` to `last` in their order, and then those that hold `text`, worst first."""
        now, pairs = self._ranking(), self.folder.manifest.pairs
        kept = now.fates.kept(step, now.marks)
        wanted = {"": True, "goes": ~kept, "stays": kept, "decided": now.marks.verdicts != UNDECIDED}[fate]
        if reason:
            wanted = wanted & has_reason(self._reasons(slice(None), now), reason)
        within = np.zeros(pairs, bool)
        within[slice(*self._numbering.indices([max(first, 1), last + 1]))] = True
        with_text = wanted & ~within & (self._holding(text) if text else not last)
        in_range = np.flatnonzero(wanted & within)
        listed = np.concatenate([in_range[:LISTED], _worst(with_text, now.evidence, LISTED)])[:LISTED]
        return {
            "total": len(in_range) + int(with_text.sum()),
            "lines": self._numbering.lines(listed).tolist(),
        }

    def at_cut(self, step: int | None, each_side: int) -> list[list[int]]:
        """The last lines to go at this cut, and the first to stay."""
        now = self._ranking()
        over = now.fates.over(step)
        sides = _worst(over, -now.evidence, each_side)[::-1], _worst(~over, now.evidence, each_side)
        return [self._numbering.lines(side).tolist() for side in sides]

    def apply(self) -> None:
        self._learn(not len(self._review.marks()))

    def _ranking(self) -> _Ranking:
        """The ranking under the decisions on disk, which any process may have changed."""
        marks, known = self._review.marks(), self._latest.marks
        is_same = np.array_equal(marks.indices, known.indices) and np.array_equal(marks.bad, known.bad)
        self._latest = replace(self._latest, marks=marks) if is_same else self._rank(marks)
        return self._latest

    def _rank(self, marks: Marks) -> _Ranking:
        lesson = self._review.lesson(marks)
        verdicts = Verdicts(lesson.evidence(self._features) if len(marks) else self._features.evidence, [])
        return _Ranking(
            marks, lesson, verdicts.evidence, Fates.of(verdicts.score, verdicts.flagged, self._review)
        )

    def _teaching(self, now: _Ranking) -> str | None:
        """The command that gives the run this ranking, unless it has it."""
        learnt = self.folder.manifest.learnt
        if not len(now.marks):
            return command_line("learn", self.folder.path, "--undo") if learnt else None
        is_stored = learnt and learnt.lesson == lessons_hash([now.lesson])
        return None if is_stored else learn_command(self.folder, self._review.inputs.use)

    def _pairs(self, lines: NDArray[np.int64], now: _Ranking) -> Record:
        rows = first_rows(self.folder, lines, first_columns(self.folder))
        evidence = now.evidence[self._numbering.indices(lines)]
        rows = reranked(rows, evidence, rows["rank"].to_numpy()).drop_columns("rank")
        return self._columns.of(self.folder.with_tokens(rows), now.fates, now.marks)

    def _reasons(self, indices: NDArray[np.int64] | slice, now: _Ranking) -> pa.Array:
        first = self._first_reasons if isinstance(indices, slice) else self._first_reasons.take(indices)
        return relabelled(first, self._features.evidence[indices] >= 0, now.fates.flagged[indices])


def _worst(among: NDArray[np.bool_], evidence: Floats, count: int) -> NDArray[np.int64]:
    """The indices of those of these pairs that have the strongest evidence, worst first."""
    indices = np.flatnonzero(among)
    if len(indices) > count:
        indices = np.sort(indices[np.argpartition(-evidence[indices], count)[:count]])
    return indices[np.argsort(-evidence[indices], kind="stable")]
