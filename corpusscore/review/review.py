"""A review of one run: its marks, what they teach, the pairs to judge next, and how much is bad.

Every other pair that is offered comes from one random order of the corpus. However a user chooses the rest,
the decided beginning of that order is a fair sample. It follows from the run alone, so nothing has to record
it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.export.selection import TEST_OVERLAP
from corpusscore.rank.estimate import (
    BAD,
    CENTRES,
    GOOD,
    UNDECIDED,
    UNFIT,
    Estimate,
    bands_of,
    count_codes,
    estimate_shares,
)
from corpusscore.rank.lesson import Features, Lesson
from corpusscore.rank.logistic import sigmoid
from corpusscore.rank.reason_lists import has_reason
from corpusscore.reasons import SCORED, UNJUDGED
from corpusscore.review.first_ranking import first_batches, first_rows
from corpusscore.review.learning import fit_lesson, flags_when_left_out
from corpusscore.review.lesson_inputs import LessonInputs
from corpusscore.store.decisions import Decision, content_hashes, keyed_anew, read_decisions
from corpusscore.store.duplicate_ranks import PairIndex
from corpusscore.store.folder import RunFolder
from corpusscore.store.table import evidence_of
from corpusscore.text.ragged import Floats

# The beginning of the random order. Pairs are offered from it, and it stands for the corpus in setting the
# cut.
POOL_PAIRS = 10_000
# A doubtful pair is drawn about five times as readily as a sure one.
_LEAST_WEIGHT = 0.1
# Whatever their number, the flagged pairs get between these shares of the sample.
_FLAGGED_SHARES = 0.25, 0.5
# The sample ends where the order goes on to have more than this share of undecided pairs.
SKIPPED_SHARE = 0.35
# In log odds. Without it, pairs that a guard puts at one score would fill the offers at the cut.
_CUT_SPREAD = 0.3
# The cut has settled if the last so many marks, of at least so many, moved this share of the flagged pairs.
RECENT_MARKS, FEWEST_TO_SETTLE, SETTLED_SHARE = 20, 50, 0.08


@dataclass(frozen=True)
class Marks:
    """The decisions on a run's pairs, oldest first. A pair's first copy stands for it."""

    indices: NDArray[np.int64]
    bad: NDArray[np.bool_]
    verdicts: NDArray[np.uint8]  # for every pair of the run: UNDECIDED, GOOD or BAD
    sample: NDArray[np.int64]  # the indices of the decided pairs that were drawn at random
    decisions: Mapping[int, Decision]  # by hash, withdrawals too

    def __len__(self) -> int:
        return len(self.indices)

    def kept(self, dropped: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The pairs that an export keeps, if its cut drops these."""
        return (self.verdicts == GOOD) | ((self.verdicts == UNDECIDED) & ~dropped)


class Review:
    """A run's first ranking, in 21 bytes a pair, and the features of the pairs that may be offered."""

    def __init__(self, folder: RunFolder, use: Sequence[str] = (), seed: int | None = None) -> None:
        self.folder, self._inputs = folder, LessonInputs.named(folder, use)
        self._seed = folder.manifest.signature["settings"]["seed"] if seed is None else seed
        pairs = folder.manifest.pairs
        hashes, self.first_evidence = np.empty(pairs, np.uint64), np.empty(pairs, np.float32)
        self.bands, self.sizes = np.empty(pairs, np.uint8), np.empty(pairs, np.uint32)  # bytes of text
        in_test_set, unjudged = [], []
        for rows in first_batches(folder, ["line", "source", "target", "status", "score", "reasons"]):
            own = folder.numbering.indices(rows["line"])
            hashes[own], self.first_evidence[own] = content_hashes(rows), evidence_of(rows)
            self.sizes[own] = pc.add(pc.binary_length(rows["source"]), pc.binary_length(rows["target"]))
            # A test sentence is a good translation, and to keep it would leak it.
            is_test = has_reason(rows["reasons"], TEST_OVERLAP)
            unfit = is_test | np.asarray(pc.not_equal(rows["status"], SCORED))
            self.bands[own] = bands_of(self.first_evidence[own], unfit)
            in_test_set.append(own[is_test])
            unjudged.append(own[np.asarray(pc.equal(rows["status"], UNJUDGED))])
        # Indices of the unfit: those that no decision keeps, and those that every cut does.
        self.in_test_set, self.unjudged = np.concatenate(in_test_set), np.concatenate(unjudged)
        self.index = PairIndex(hashes)
        self._order, self._counts = self._random_order()
        self._known: tuple[NDArray[np.int64], Features] | None = None
        self._carried: tuple[dict[int, Decision], dict[int, Decision]] = {}, {}

    @property
    def unfit(self) -> NDArray[np.bool_]:
        """The pairs that are never offered: those without a loss, and those of a test set."""
        return self.bands == UNFIT

    @cached_property
    def _pool_rows(self) -> pa.Table:
        return first_rows(self.folder, self.folder.numbering.lines(self._order), self._inputs.columns)

    @cached_property
    def inputs(self) -> LessonInputs:
        return self._inputs.scaled_to(self._pool_rows)

    def marks(self, decisions: Mapping[int, Decision] | None = None) -> Marks:
        """The run's decisions as they stand on disk, or those given."""
        latest = self._keyed_anew(read_decisions(self.folder) if decisions is None else dict(decisions))
        decisions = {pair: decision for pair, decision in latest.items() if decision.keep is not None}
        bad = np.array([not decision.keep for decision in decisions.values()], bool)
        indices, owners = self.index.find(np.fromiter(decisions, np.uint64, len(decisions)))
        verdicts = np.zeros(len(self.bands), np.uint8)
        verdicts[indices] = np.where(bad[owners], BAD, GOOD)
        found, firsts = np.unique(owners, return_index=True)
        decided = verdicts[self._order] != UNDECIDED
        reach = np.append(0, decided - (1 - SKIPPED_SHARE)).cumsum().argmax()
        return Marks(indices[firsts], bad[found], verdicts, self._order[:reach][decided[:reach]], latest)

    def lesson(self, marks: Marks, inputs: Sequence[str] | None = None) -> Lesson:
        """What the marks teach, from every input or from those named."""
        scales, marked, pool = self.inputs.scales, self.features_at(marks.indices), self._pool
        if inputs is not None:
            chosen = [list(scales).index(name) for name in inputs]
            scales = {name: scales[name] for name in inputs}
            marked, pool = (replace(each, steps=each.steps[:, chosen]) for each in (marked, pool))
        return fit_lesson(scales, marked, marks.bad, pool, self._counts)

    def recently_moved(self, marks: Marks, lesson: Lesson) -> float | None:
        """The pairs that the last marks moved across the cut, as a share of the flagged. None if too few."""
        if len(marks) < FEWEST_TO_SETTLE:
            return None
        earlier = replace(marks, indices=marks.indices[:-RECENT_MARKS], bad=marks.bad[:-RECENT_MARKS])
        before, now = (each.evidence(self._pool) >= 0 for each in (self.lesson(earlier), lesson))
        return float(self._counts[before != now].sum() / max(self._counts[before | now].sum(), 1))

    def to_judge(self, marks: Marks, count: int, passed: Collection[int] = ()) -> NDArray[np.int64]:
        """The lines of so many undecided pairs, none of them `passed`: at the cut and at random, by turns."""
        # Without marks there is nothing to fit, and the pool need not be read.
        evidence = self.first_evidence[self._order]
        if len(marks):
            evidence = np.where(self._pool.certain, evidence, self.lesson(marks).own_evidence(self._pool))
        jitter = np.random.default_rng(len(marks)).normal(0, _CUT_SPREAD, len(evidence))
        at_cut = self._order[np.argsort(np.abs(evidence + jitter))]
        queues = [iter(each[marks.verdicts[each] == UNDECIDED].tolist()) for each in (at_cut, self._order)]
        hashes, skipped = self.index.hashes, self.folder.numbering.indices(list(passed))
        seen = set(hashes[skipped].tolist())
        untouched = (marks.verdicts[self._order] == UNDECIDED) & ~np.isin(self._order, skipped)
        drawn = max(len(marks.sample), int(np.append(untouched, True).argmax()))
        given, chosen = len(marks) + len(passed), list[int]()
        while len(chosen) < count:
            # After many marks of a user's own choosing the sample catches up, but leaves one turn in four.
            draws = 2 * drawn <= given + len(chosen) and (given + len(chosen)) % 4 != 3
            fresh = (
                at for queue in queues[:: -1 if draws else 1] for at in queue if int(hashes[at]) not in seen
            )
            if (index := next(fresh, None)) is None:
                break
            seen.add(int(hashes[index]))
            chosen.append(index)
            drawn += draws
        return self.folder.numbering.lines(chosen)

    def estimate(
        self, marks: Marks, flagged: NDArray[np.bool_], kept: NDArray[np.bool_], taught: int, lean: float
    ) -> Estimate:
        """The shares of bad pairs. The flags were learnt from the first `taught` marks, with this `lean`."""
        hashes, sample_flagged = self.index.hashes, flagged[marks.sample]
        places = {pair: at for at, pair in enumerate(hashes[marks.indices[:taught]].tolist())}
        rows = np.array([places.get(pair, -1) for pair in hashes[marks.sample].tolist()], np.int64)
        if (rows >= 0).any():
            marked, bad = self.features_at(marks.indices[:taught]), marks.bad[:taught]
            sample_flagged[rows >= 0] = flags_when_left_out(
                self.inputs.scales, marked, bad, rows[rows >= 0], lean
            )
        return estimate_shares(self.bands, flagged, kept, marks.verdicts, marks.sample, sample_flagged)

    def features_at(self, indices: NDArray[np.int64]) -> Features:
        """The features of these pairs. Each is read from the table once at most."""
        # One tuple, replaced whole, since the live view asks from two threads.
        known, features = self._known or (self._order, self._pool)
        if len(missing := np.setdiff1d(indices, known)):
            parts = np.array_split(self.folder.numbering.lines(missing), -(-len(missing) // POOL_PAIRS))
            read = [
                self.inputs.features(first_rows(self.folder, part, self.inputs.columns)) for part in parts
            ]
            known, features = self._known = np.append(known, missing), Features.concatenate([features, *read])
        order = known.argsort()
        return features.select(order[known.searchsorted(indices, sorter=order)])

    @cached_property
    def _pool(self) -> Features:
        return self.inputs.features(self._pool_rows)

    def _random_order(self) -> tuple[NDArray[np.int64], Floats]:
        """The indices of the pool, in order, and how many pairs of the corpus each stands for."""
        chance, flagged = sigmoid(CENTRES), CENTRES > 0
        weights = np.sqrt(chance * (1 - chance)) + _LEAST_WEIGHT
        masses = weights * count_codes(self.bands, UNFIT + 1)[:UNFIT]
        if (over := masses[flagged].sum()) and (under := masses[~flagged].sum()):
            share = np.clip(over / (over + under), *_FLAGGED_SHARES)
            weights[flagged] *= share / (1 - share) * under / over
        keys = np.random.default_rng(self._seed).random(len(self.bands), np.float32) + np.float32(1e-9)
        keys *= np.append(1 / weights, np.inf).astype(np.float32)[self.bands]
        limit = np.partition(keys, POOL_PAIRS)[POOL_PAIRS] if len(keys) > POOL_PAIRS else np.inf
        order = np.flatnonzero(keys < limit)
        order = order[np.argsort(keys[order], kind="stable")]
        return order, 1 / np.minimum(weights[self.bands[order]] * limit, 1)

    def _keyed_anew(self, decisions: dict[int, Decision]) -> dict[int, Decision]:
        """The decisions under today's hashes. Those on unknown text are looked for once, in the input."""
        owners = self.index.find(np.fromiter(decisions, np.uint64, len(decisions)))[1]
        keys = list(decisions)
        unknown = {keys[at]: decisions[keys[at]] for at in np.setdiff1d(range(len(keys)), owners).tolist()}
        if unknown != self._carried[0]:
            self._carried = unknown, keyed_anew(self.folder, unknown)
        return self._carried[1] | decisions
