"""Shifts: the stretches in which the sides of a corpus are out of step, and where unequal files part."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.coarse_path import find_coarse_path
from corpusscore.align.fine_path import LIKELIER_THAN_NOT, find_fine_path
from corpusscore.align.sides import SIDE_NAMES, SOURCE, TARGET, Sides, read_sides, stored_side
from corpusscore.align.sketches import Integers, Sketches, is_blank
from corpusscore.align.stretches import MIN_SUPPORT, Stretch, bridged
from corpusscore.findings import Finding
from corpusscore.io.corpus import Corpus, UnequalLines
from corpusscore.io.lines import TextFile
from corpusscore.io.shards import Partition
from corpusscore.text.display import command_line, counted, printable, shortened

# Only the first slip is wanted, so only so many lines before the first changes of offset are aligned.
MAX_CHANGES_TRIED, PARTING_REACH_LINES = 20, 200
# With links for less than this share of one such reach, those that there are may be chance.
MIN_LINKED = 0.1
LINES_SHOWN_BEFORE, LINES_SHOWN_AFTER, CHARACTERS_SHOWN = 1, 2, 90

REPAIR_ADVICE = " `corpusscore repair` realigns them."
_MEND_ADVICE = "`corpusscore score --mend` takes the files as they are, and realigns them first."
_NEXT_STEP = "Then put the repaired files in place of the old ones, and give the same command again."

# Words find some short shifts that sketches miss. Up to this size they can be afforded for every line.
MAX_LINES_READ_WHOLE = 100_000
# Beyond it, only segments out of step are aligned: those of so many lines, and so many more around them.
MIN_SUSPECT_LINES, REACH_LINES = 3, 16
# Doubtful lines beside a shift are counted into it, up to this many more than the slip itself explains.
DOUBTFUL_LINES = 3


def find_shifts(partition: Partition, sketches: Sketches, workers: int) -> list[Finding]:
    """One finding for each shifted stretch, in order, with the partition's pairs numbered from 1."""
    shards = [(shard.path, len(shard.rows)) for shard in partition.shards]
    sides = Sides(*(stored_side(sketches[:, at], name, shards) for at, name in enumerate(SIDE_NAMES)))
    return _shifts(sides, workers) if partition.pairs > MIN_SUPPORT else []


def _shifts(sides: Sides, workers: int) -> list[Finding]:
    coarse = find_coarse_path(sides, workers, eager=True)
    starts, stops, offsets = coarse.segments
    suspect = (offsets != 0) & (stops - starts >= MIN_SUSPECT_LINES)
    wanted = _lines_within(starts[suspect] - REACH_LINES, stops[suspect] + REACH_LINES, len(sides.source))
    wanted |= len(wanted) <= MAX_LINES_READ_WHOLE
    stretches = find_fine_path(coarse, wanted, LIKELIER_THAN_NOT, workers)
    return _findings(bridged(each for each in stretches if each.is_firm or each.offset == 0), len(wanted))


def _lines_within(starts: Integers, stops: Integers, lines: int) -> NDArray[np.bool_]:
    within = np.zeros(lines, bool)
    for start, stop in zip(starts.clip(0), stops, strict=True):
        within[start:stop] = True
    return within


def in_the_input(shifts: Sequence[Finding], partition: Partition) -> Sequence[Finding]:
    """The shifts by the input's numbers and with their places, if it has many corpora or language pairs."""
    if not (shifts and partition.corpus.is_labelled):
        return shifts
    lines, placed = partition.numbers("line"), []
    for shift in shifts:
        first, last = int(lines[shift.first_line - 1]), int(lines[shift.last_line - 1])
        moved = _finding(first, last, shift.offset, partition.pairs_in_input)
        placed.append(
            replace(moved, message=f"{moved.message} It begins at {partition.corpus.locate(first)}.")
        )
    return placed


def _findings(stretches: Sequence[Stretch], lines: int) -> list[Finding]:
    """A finding for each stretch whose offset is not 0.

    A shift takes in the lines that its slips left without a partner: their pairs are wrong too.
    """
    findings, taken = [], 0
    for before, stretch, after in zip(stretches, stretches[1:], stretches[2:], strict=False):
        if stretch.offset == 0:
            continue
        start = _edge(stretch.start, before.stop, max(before.offset - stretch.offset, 0))
        stop = _edge(stretch.stop, after.start, max(stretch.offset - after.offset, 0))
        start = max(start, taken)
        if start < stop:
            findings.append(_finding(start + 1, stop, stretch.offset, lines))
            taken = stop
    return findings


def _edge(own: int, neighbours: int, unpaired: int) -> int:
    """Where a shift ends, given its own last link and the nearest link beyond it."""
    if abs(neighbours - own) <= unpaired + DOUBTFUL_LINES:
        return neighbours
    return own + unpaired if neighbours > own else own - unpaired


def _finding(first_line: int, last_line: int, offset: int, lines: int) -> Finding:
    until = f"the end ({last_line:,})" if last_line == lines else f"{last_line:,}"
    message = (
        f"From source line {first_line:,} to {until} the target is {counted(abs(offset), 'line')} "
        f"{'behind' if offset > 0 else 'ahead'}: source line n belongs with target line "
        f"n {'+' if offset > 0 else '-'} {abs(offset):,}.{REPAIR_ADVICE}"
    )
    return Finding("shift", message, {"first_line": first_line, "last_line": last_line, "offset": offset})


def explain_unequal(corpus: Corpus, error: UnequalLines, workers: int = 1) -> str:
    """The message for files of unequal length: both counts, where they first part, and the remedy."""
    if not corpus.sides:
        return "\n\n".join([*_explain_parts(corpus, workers), _NEXT_STEP, _MEND_ADVICE])
    names = [printable(side.name) for side in corpus.sides]
    counts = (
        f"{names[0]} has {counted(error.source_lines, 'line')}, but {names[1]} has {error.target_lines:,}."
    )
    if not (error.source_lines and error.target_lines):
        return f"{counts} An empty file cannot be aligned."
    with read_sides(corpus, workers) as sides:
        line, description = (
            _describe_padding(sides, names) if sides.spare_blanks else _first_slip(sides, workers)
        )
        shown = [] if line is None else list(_lines_around(sides, names, line))
    remedy = ["To write them realigned, run:", f"  {_repair_command(corpus, corpus.sides)}"]
    return "\n".join([counts, description, *shown, _MEND_ADVICE, *remedy])


def _explain_parts(corpus: Corpus, workers: int) -> Iterator[str]:
    """The message for each part of a folder whose files are of unequal length."""
    for part in corpus.parts():
        counts = [side.count() for side in part.sides or ()]
        if len(set(counts)) > 1:
            yield explain_unequal(part, UnequalLines("", *counts), workers)
        yield from _explain_parts(part, workers)


def _describe_padding(sides: Sides, names: list[str]) -> tuple[int, str]:
    """The first line (from 0) that is blank on one side only, and a sentence about it."""
    source, target = (is_blank(side.sketches[: min(map(len, sides))]) for side in sides)
    line, spare = int(np.append(source != target, True).argmax()), sides.spare_blanks
    return line, f"They part at line {line + 1:,}. {names[spare > 0]} has {abs(spare):,} more blank lines."


def _first_slip(sides: Sides, workers: int) -> tuple[int | None, str]:
    """The first line (from 0) that is not paired in place, if it can be told, and a sentence about it."""
    coarse, lines = find_coarse_path(sides, workers), len(sides.source)
    changes = np.unique([0, *coarse.segments.starts, *coarse.segments.stops])[:MAX_CHANGES_TRIED]
    changes = np.append(changes, lines)
    wanted = _lines_within(changes - PARTING_REACH_LINES, changes + REACH_LINES, lines)
    stretches = find_fine_path(coarse, wanted, LIKELIER_THAN_NOT, workers)
    if sum(stretch.links for stretch in stretches) < MIN_LINKED * min(lines, PARTING_REACH_LINES):
        return None, "No stretch of one looks like a translation of the other, so where they part is unknown."
    before, after = next(pair for pair in pairwise(stretches) if pair[1].offset or pair[1].is_join)
    description = _describe_slip(sides, before.stop, after)
    if (after.target_stop - after.stop) != sides.last_offset:
        description += " They slip again further on."
    return before.stop, description


def _describe_slip(sides: Sides, line: int, after: Stretch) -> str:
    """What seems to have happened at `line` (from 0), the first that is not paired in place."""
    if min(after.start, after.target_start) > line:
        resumed = f" Source line {after.start + 1:,} belongs with target line {after.target_start + 1:,}."
        return f"They part at line {line + 1:,} or soon after.{resumed if after.links else ''}"
    side, spare = TARGET if after.target_stop > after.stop else SOURCE, abs(after.offset)
    suspect = f"{SIDE_NAMES[side]} line {line + 1:,}"
    if spare == 0:
        what = f"{suspect} and the next seem to be one line on the other side"
    elif spare > 1:
        what = f"{spare:,} lines from {suspect} have no partner"
    elif is_blank(sides[side].sketches[line : line + 1])[0]:
        what = f"{suspect} is blank, and has no partner"
    else:
        what = f"{suspect} has no partner"
    return f"They part at line {line + 1:,}: {what}."


def _lines_around(sides: Sides, names: list[str], line: int) -> Iterator[str]:
    start, stop = max(line - LINES_SHOWN_BEFORE, 0), min(line + 1 + LINES_SHOWN_AFTER, max(map(len, sides)))
    for name, side in zip(names, sides, strict=True):
        yield f"{name}:"
        for number, text in enumerate(side.texts(np.arange(start, min(stop, len(side)))), start):
            shown = printable(shortened(text, CHARACTERS_SHOWN))
            yield f"{'>' if number == line else ' '} {number + 1:>{len(str(stop))}}  {shown}".rstrip()


def _repair_command(corpus: Corpus, files: tuple[TextFile, TextFile]) -> str:
    inputs = [Path(each.file.name) for each in corpus.inputs.files]
    outputs = [f"repaired.{Path(side.file.first_name).name}" for side in files]
    if outputs[0] == outputs[1] or any(each.copied for each in corpus.inputs.files):
        outputs = ["repaired.source", "repaired.target"]
    words: list[str | Path] = ["repair", *inputs, "--to", *outputs]
    return command_line(*words, *corpus.options.as_words())
