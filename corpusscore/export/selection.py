"""Which pairs an export keeps, and on whose word. It holds a few numbers for each pair, and no text."""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.errors import UsageError
from corpusscore.export import quotas
from corpusscore.export.criteria import Criteria, line_mask
from corpusscore.export.order import Order, best_first, informative_first
from corpusscore.progress import say
from corpusscore.rank.reason_lists import has_reason
from corpusscore.reasons import INFORMING, REASONS, SCORED, UNJUDGED
from corpusscore.run_files import SIDES
from corpusscore.store import repeats
from corpusscore.store.decisions import carried_over, content_hashes, decision_files, read_decisions
from corpusscore.store.folder import RunFolder
from corpusscore.store.numbering import Numbering
from corpusscore.text.display import counted
from corpusscore.text.words import count_spaced_words, count_words

# Only its own name lets such a pair in, since one that slips through spoils every later evaluation.
TEST_OVERLAP = "test_overlap"

Choices = NDArray[np.uint8]  # one Choice for each pair, in input order
# Takes a budget, each pair's cost and which pairs compete, and gives those that it cannot pay for.
_OverBudget = Callable[[int, NDArray[np.uint32], NDArray[np.bool_]], NDArray[np.bool_]]


class Choice(IntEnum):
    """Whether a pair is kept or dropped, and why. Those that keep it come first."""

    KEPT = 0
    KEPT_BY_REASON = 1
    KEPT_BY_DECISION = 2
    DROPPED_BY_DECISION = 3
    DROPPED_BY_REASON = 4
    DROPPED_BY_STATUS = 5  # it has no loss
    DROPPED_BY_CUT = 6
    DROPPED_AS_REPEAT = 7
    DROPPED_BY_FORMAT = 8
    DROPPED_BY_LENGTH = 9


# The name of each `Choice` that drops a pair.
DROPPED_BY = (None, None, None, "decision", "reason", "status", "cut", "repeat", "format", "word_limits")


def select(
    folder: RunFolder,
    criteria: Criteria,
    barred: NDArray[np.bool_] | None = None,
    word: Choices | None = None,
) -> Choices:
    """The choice for each pair of a run. `barred` are those that the output cannot hold as they are.

    `word` stands in for what is `decided`.
    Each step overrules those before it, up to the test sets. The later ones choose among what is left.
    """
    folder.verify_table()
    balanced = None if criteria.balance is None else quotas.balanced_column(folder, criteria.balance_by)
    choices = np.zeros(folder.manifest.pairs, np.uint8)
    columns = ["status", "flagged", "score", "loss", "rank", "reasons"]
    for batch, own in batches_beside(folder, columns, choices):
        own[:] = choose(batch, criteria, len(choices))
    if criteria.min_words is not None or criteria.max_words is not None:
        _apply_lengths(folder, criteria, choices)
    if barred is not None:
        choices[barred & is_kept(choices)] = Choice.DROPPED_BY_FORMAT
    word = decided(folder, criteria) if word is None else word
    np.copyto(choices, word, where=word != Choice.KEPT.value)
    if TEST_OVERLAP not in criteria.keep:
        _drop_test_pairs(folder, choices)
    best = _best(criteria, len(choices))
    if criteria.unique or best is not None or criteria.word_budget is not None:
        order = best_first(folder, criteria.by)
        if criteria.unique:
            _drop_repeats(folder, criteria, order, choices)
        if criteria.best is not None or criteria.word_budget is not None:
            order = informative_first(folder, order, is_kept(choices))
        groups = quotas.group_numbers(folder, balanced) if balanced else np.zeros(len(choices), np.uint16)
        over_budget = partial(
            quotas.over_budget, best_first=order, groups=groups, power=float(criteria.balance or 0)
        )
        if best is not None:
            _apply_best(best, criteria.best == best, over_budget, choices)
        if criteria.word_budget is not None:
            _apply_word_budget(folder, criteria.word_budget, criteria.word_side, over_budget, choices)
    return choices


def decided(folder: RunFolder, criteria: Criteria) -> Choices:
    """The user's own word on each pair, by decision or by line. KEPT where there is none."""
    choices = np.zeros(folder.manifest.pairs, np.uint8)
    _apply_decisions(folder, criteria, choices)
    _apply_line_numbers(folder.numbering, criteria, choices)
    return choices


def choose(rows: pa.RecordBatch | pa.Table, criteria: Criteria, pairs: int) -> Choices:
    """The choices that follow from the rows alone, in a corpus of so many pairs. `filter` uses it too."""
    choices = np.full(len(rows), Choice.KEPT, np.uint8)
    choices[_over_the_cut(rows, criteria, pairs)] = Choice.DROPPED_BY_CUT
    choices[np.asarray(pc.not_equal(rows["status"], SCORED))] = Choice.DROPPED_BY_STATUS
    choices[np.asarray(pc.equal(rows["status"], UNJUDGED))] = Choice.KEPT
    for reason in criteria.drop:
        choices[has_reason(rows["reasons"], reason)] = Choice.DROPPED_BY_REASON
    if criteria.keep:
        others = {*(REASONS.keys() - INFORMING), *criteria.drop} - {*criteria.keep}
        forgiven = has_reason(rows["reasons"], *criteria.keep) & ~has_reason(rows["reasons"], *others)
        choices[forgiven] = Choice.KEPT_BY_REASON
    return choices


def unjudged_records(folder: RunFolder) -> NDArray[np.bool_]:
    """True for each record that is no pair."""
    return np.concatenate([pc.equal(batch["status"], UNJUDGED) for batch in folder.batches(["status"])])


def is_kept(choices: Choices) -> NDArray[np.bool_]:
    """True for each pair that stays."""
    return choices < Choice.DROPPED_BY_DECISION.value


def batches_beside(
    folder: RunFolder, columns: Sequence[str], choices: np.ndarray
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Each batch of the table beside a view of its own choices, or of other values for each pair."""
    start = 0
    for batch in folder.batches(columns):
        yield batch, choices[start : start + len(batch)]
        start += len(batch)


def _over_the_cut(rows: pa.RecordBatch | pa.Table, criteria: Criteria, pairs: int) -> NDArray[np.bool_]:
    if not criteria.replaces_cut:
        return np.asarray(rows["flagged"])
    over = np.zeros(len(rows), bool)
    for column, limit in (("score", criteria.max_score), ("loss", criteria.max_loss)):
        if limit is not None:
            over |= rows[column].to_numpy(zero_copy_only=False) > float(limit)
    if criteria.keep_fraction is not None and not criteria.fills_fraction:
        over |= rows["rank"].to_numpy() <= pairs - round(criteria.keep_fraction * pairs)
    return over


def _apply_lengths(folder: RunFolder, criteria: Criteria, choices: Choices) -> None:
    for batch, own in batches_beside(folder, SIDES, choices):
        for side in SIDES:
            # The second count is the larger only in a script without spaces.
            words = np.maximum(count_spaced_words(batch[side]), count_words(batch[side].to_pylist()).words)
            outside = (words < (criteria.min_words or 0)) | (words > (criteria.max_words or np.inf))
            own[outside & is_kept(own)] = Choice.DROPPED_BY_LENGTH


def _apply_decisions(folder: RunFolder, criteria: Criteria, choices: Choices) -> None:
    decisions = carried_over(folder, read_decisions(folder, criteria.decisions))
    if not decisions:
        return
    keys = np.array(sorted(decisions), np.uint64)
    keeps = np.array([decisions[key].keep for key in keys.tolist()], bool)
    given = np.where(keeps, Choice.KEPT_BY_DECISION, Choice.DROPPED_BY_DECISION)
    used = np.zeros(len(keys), bool)
    for batch, own in batches_beside(folder, ["source", "target"], choices):
        hashes = content_hashes(batch)
        places = np.searchsorted(keys, hashes).clip(max=len(keys) - 1)
        decided = keys[places] == hashes
        own[decided] = given[places[decided]]
        used[places[decided]] = True
    if unused := int((~used).sum()):
        files = " and ".join(map(str, decision_files(folder, criteria.decisions)))
        say(f"Passing over {counted(unused, 'decision')} on text that is not in this corpus, in {files}.")


def _apply_line_numbers(numbering: Numbering, criteria: Criteria, choices: Choices) -> None:
    if criteria.keep_lines is None and criteria.drop_lines is None:
        return
    listed = [
        line_mask(() if lines is None else lines, numbering.last)
        for lines in (criteria.keep_lines, criteria.drop_lines)
    ]
    kept, dropped = map(numbering.by_row, listed)
    if (both := kept & dropped).any():
        raise UsageError(f"line {numbering.lines(both.argmax())} is in both --keep-lines and --drop-lines.")
    choices[kept], choices[dropped] = Choice.KEPT_BY_DECISION, Choice.DROPPED_BY_DECISION
    if retired := int((listed[0] | listed[1]).sum() - (kept | dropped).sum()):
        say(f"Passing over {counted(retired, 'listed line')} whose corpus was removed.")


def _drop_test_pairs(folder: RunFolder, choices: Choices) -> None:
    asked_for = 0
    for batch, own in batches_beside(folder, ["reasons"], choices):
        overlaps = has_reason(batch["reasons"], TEST_OVERLAP)
        asked_for += int((own[overlaps] == Choice.KEPT_BY_DECISION).sum())
        own[overlaps] = Choice.DROPPED_BY_REASON
    if asked_for:
        say(
            f"Leaving out {counted(asked_for, 'pair')} with a test sentence that you keep by line or "
            f"decision. Only --keep {TEST_OVERLAP} lets those in."
        )


def _best(criteria: Criteria, pairs: int) -> int | None:
    """How many pairs to keep, if a number is asked for."""
    fraction = round((criteria.keep_fraction or 0) * pairs) if criteria.fills_fraction else None
    return min((int(size) for size in (criteria.best, fraction) if size is not None), default=None)


def _drop_repeats(folder: RunFolder, criteria: Criteria, order: Order, choices: Choices) -> None:
    """Leave one of each set of repeats. A decision covers every copy, and a line number only one."""
    claims = np.full(len(choices), repeats.OUT, np.uint8)
    claims[is_kept(choices)] = repeats.ORDINARY
    claims[choices == Choice.KEPT_BY_DECISION.value] = repeats.DECIDED
    if criteria.keep_lines is not None:
        named = folder.numbering.by_row(line_mask(criteria.keep_lines, folder.numbering.last))
        claims[named & is_kept(choices)] = repeats.NAMED
    choices[repeats.find_repeats(folder, criteria.unique, claims, order)] = Choice.DROPPED_AS_REPEAT


def _apply_best(best: int, is_named: bool, over_budget: _OverBudget, choices: Choices) -> None:
    """Keep so many pairs: the user's own, and then the best by rank."""
    left = int(np.count_nonzero(is_kept(choices)))
    own = int(np.count_nonzero(choices == Choice.KEPT_BY_DECISION.value))
    if left < best and is_named:
        say(f"Warning: --best asks for {counted(best, 'pair')}, and the other options leave only {left:,}.")
    if own > best:
        say(f"Warning: you keep {counted(own, 'pair')} by line or decision, which is more than {best:,}.")
    competing = choices < Choice.KEPT_BY_DECISION.value
    choices[over_budget(max(best - own, 0), np.ones(len(choices), np.uint32), competing)] = (
        Choice.DROPPED_BY_CUT
    )


def _apply_word_budget(
    folder: RunFolder, budget: float, side: str, over_budget: _OverBudget, choices: Choices
) -> None:
    """Spend the word budget on the user's own pairs, then on the best by rank, and drop the rest."""
    words, competing = np.zeros(len(choices), np.uint32), choices == Choice.KEPT.value
    for batch, own in batches_beside(folder, [side], words):
        own[:] = count_spaced_words(batch[side])
    left = int(min(budget, words.sum(dtype=np.int64))) - int(
        words.sum(dtype=np.int64, where=is_kept(choices) & ~competing)
    )
    if left < 0:
        say(f"The pairs that you keep are {counted(-left, 'word')} over the budget on their own.")
    choices[competing if left < 0 else over_budget(left, words, competing)] = Choice.DROPPED_BY_CUT
