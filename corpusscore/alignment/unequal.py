"""Say where two files of unequal length part, and what to do about it."""

import shlex
from collections.abc import Iterator
from dataclasses import fields
from itertools import pairwise
from pathlib import Path

import numpy as np

from corpusscore.alignment.aligning import align
from corpusscore.alignment.outline import outline
from corpusscore.alignment.sides import Sides, sketch_sides
from corpusscore.alignment.sketches import is_blank
from corpusscore.alignment.stretches import LIKELIER_THAN_NOT, Stretch
from corpusscore.corpus.corpus import Corpus, UnequalLines
from corpusscore.corpus.lines import TextFile
from corpusscore.text import counted, printable, shortened

# Only the first slip is wanted, so only the guide's first turns are aligned, and only this far around them.
MOST_TURNS, REACH_LINES = 20, 200
# With links for less than this share of one such reach, those that there are may be chance.
LEAST_LINKED = 0.1
LINES_SHOWN_BEFORE, LINES_SHOWN_AFTER, CHARACTERS_SHOWN = 1, 2, 90


def explain_unequal(corpus: Corpus, error: UnequalLines, workers: int = 1) -> str:
    """The whole message: both counts, the first place where the files part, its lines, and the remedy."""
    assert corpus.sides
    names = [printable(side.name) for side in corpus.sides]
    counts = (
        f"{names[0]} has {counted(error.source_lines, 'line')}, but {names[1]} has {error.target_lines:,}."
    )
    if not (error.source_lines and error.target_lines):
        return f"{counts} An empty file cannot be aligned."
    sides = sketch_sides(corpus, workers)
    line, suspicion = _padding(sides, names) if sides.padded else _first_slip(sides, workers)
    shown = [] if line is None else list(_lines_around(sides, names, line))
    remedy = ["To realign them, run:", f"  {_repair_command(corpus, corpus.sides)}"]
    return "\n".join([counts, suspicion, *shown, *remedy])


def _padding(sides: Sides, names: list[str]) -> tuple[int, str]:
    side = int(sides.last_offset > 0)
    blank = [is_blank(sketches) for sketches in (sides.sources, sides.targets)]
    common = min(map(len, blank))
    line = int(np.append(blank[0][:common] != blank[1][:common], True).argmax())
    surplus = int(blank[side].sum() - blank[1 - side].sum())
    return line, f"They part at line {line + 1:,}. {names[side]} has {surplus:,} more blank lines."


def _first_slip(sides: Sides, workers: int) -> tuple[int | None, str]:
    rough, lines = outline(sides, workers), len(sides.sources)
    turns = [leg for leg in rough.guide if leg.offset or leg.adrift][:MOST_TURNS]
    wanted = [(leg.start - REACH_LINES, min(leg.stop, leg.start + REACH_LINES)) for leg in turns]
    stretches = align(rough, [*wanted, (lines - REACH_LINES, lines)], LIKELIER_THAN_NOT, workers)
    if sum(stretch.links for stretch in stretches) < LEAST_LINKED * min(lines, REACH_LINES):
        return None, "No stretch of one looks like a translation of the other, so where they part is unknown."
    before, after = next(pair for pair in pairwise(stretches) if pair[1].offset or pair[1].is_join)
    suspicion = _suspicion(sides, before.stop, after)
    if (after.target_stop - after.stop) != sides.last_offset:
        suspicion += " They slip again further on."
    return before.stop, suspicion


def _suspicion(sides: Sides, line: int, after: Stretch) -> str:
    """What seems to have happened at `line` (from 0), the first that is not paired in place."""
    if min(after.start, after.target_start) > line:
        resumed = f" Source line {after.start + 1:,} belongs with target line {after.target_start + 1:,}."
        return f"They part at line {line + 1:,} or soon after.{resumed if after.links else ''}"
    side, spare = int(after.target_stop > after.stop), abs(after.offset)
    suspect = f"{('source', 'target')[side]} line {line + 1:,}"
    if spare == 0:
        what = f"{suspect} and the next seem to be one line on the other side"
    elif spare > 1:
        what = f"{spare:,} lines from {suspect} have no partner"
    elif is_blank((sides.sources, sides.targets)[side][line : line + 1])[0]:
        what = f"{suspect} is blank, and has no partner"
    else:
        what = f"{suspect} has no partner"
    return f"They part at line {line + 1:,}: {what}."


def _lines_around(sides: Sides, names: list[str], line: int) -> Iterator[str]:
    start = max(line - LINES_SHOWN_BEFORE, 0)
    stops = [min(line + 1 + LINES_SHOWN_AFTER, len(side)) for side in (sides.sources, sides.targets)]
    (texts,) = sides.excerpts([((start, stops[0]), (start, stops[1]))])
    for name, lines in zip(names, texts, strict=True):
        yield f"{name}:"
        for number, text in enumerate(lines, start):
            shown = printable(shortened(text, CHARACTERS_SHOWN))
            yield f"{'>' if number == line else ' '} {number + 1:>{len(str(max(stops)))}}  {shown}".rstrip()


def _repair_command(corpus: Corpus, files: tuple[TextFile, TextFile]) -> str:
    inputs = [each.file.name for each in corpus.inputs.files]
    outputs = [f"repaired.{Path(side.file.first_name).name}" for side in files]
    if outputs[0] == outputs[1] or any(each.copied for each in corpus.inputs.files):
        outputs = ["repaired.source", "repaired.target"]
    words = ["corpusscore", "repair", *inputs, "--to", *outputs]
    for option in fields(corpus.options):
        if (value := getattr(corpus.options, option.name)) is not None:
            words += [f"--{option.name.replace('_', '-')}", str(value)]
    return printable(shlex.join(words))
