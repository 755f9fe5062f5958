"""`show`: print a run's summary, some of its pairs, or one pair explained."""

import re

import numpy as np

from corpusscore.commands.options import ShowOptions
from corpusscore.errors import UsageError
from corpusscore.rank.reason_lists import has_reason
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import counted, printable
from corpusscore.views import terminal
from corpusscore.views.explanation import explain_pair
from corpusscore.views.pairs import PairViewer, worst_first
from corpusscore.views.printer import print_document
from corpusscore.views.search import holding

_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:(?:[-–]|to)\s*(\d{1,18})\s*)?")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


def run(options: ShowOptions) -> int:
    folder = RunFolder(options.run)
    if options.line is not None:
        print_document(explain_pair(PairViewer(folder, options.shade), options.line))
    elif options.reason or options.search is not None or options.lines is not None:
        _show_found(folder, options)
    else:
        terminal.print_summary(folder, options.top, shade=options.shade)
    return 0


def _show_found(folder: RunFolder, options: ShowOptions) -> None:
    """The worst pairs that meet every condition, or with --lines all of them, in order and whole."""
    numbering, wanted, conditions = folder.numbering, np.ones(folder.manifest.pairs, bool), []
    if options.lines is not None:
        first, last = _line_range(options.lines, numbering.last)
        start, stop = numbering.indices([first, last + 1])
        if start == stop:
            raise UsageError(numbering.why_missing(first))
        wanted[:start] = wanted[stop:] = False
        conditions.append(f"in lines {first:,} to {last:,}" if last > first else f"at line {first:,}")
    if reason := options.reason:
        wanted &= np.concatenate(
            [has_reason(rows["reasons"], reason) for rows in folder.batches(["reasons"])]
        )
        conditions.append(f"with the reason {reason}")
    if options.search is not None:
        wanted &= holding(folder, options.search)
        conditions.append(f"with “{printable(options.search)}”")
    lines = numbering.lines(np.flatnonzero(wanted))
    heading = " ".join([counted(len(lines), "pair"), *conditions])
    if options.lines is None:
        ranked = worst_first(folder)
        lines = numbering.lines(ranked[wanted[ranked]][: options.top])
    heading += f", of which the worst {len(lines):,}:" if len(lines) < wanted.sum() else "."
    terminal.print_found(
        PairViewer(folder, options.shade), heading, lines.tolist(), options.lines is not None
    )


def _line_range(text: str, end: int) -> tuple[int, int]:
    found = _RANGE.fullmatch(_THOUSANDS.sub("", text))
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 1 <= first <= min(last, end):
        raise UsageError(f"--lines takes a line from 1 to {end}, or a range such as 120-140, not {text!r}.")
    return first, min(last, end)
