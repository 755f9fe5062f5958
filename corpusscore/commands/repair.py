"""`repair`: realign a corpus, write it anew, and say what was done."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from corpusscore.align.realigning import Arrangement, LineOutcome, realign
from corpusscore.align.sides import SIDE_NAMES, SOURCE, TARGET, read_sides, true_runs
from corpusscore.align.sketches import is_blank
from corpusscore.commands.options import RepairOptions
from corpusscore.errors import InputError, UsageError
from corpusscore.export.repaired_files import repair_paths, write_repair
from corpusscore.findings import Finding
from corpusscore.io.corpus import Corpus, UnequalLines, open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.options import taking
from corpusscore.parallel import available_cores
from corpusscore.progress import showing_progress
from corpusscore.stopping import tidying_before_stop
from corpusscore.text.display import counted, printable, share

# The share of the shorter side that must find a partner. With less, what was found is no repair.
MIN_PAIRED = 0.5
# Files that are left as they are pass with less, unless they are too short to tell.
MIN_CONFIRMED, MIN_LINES_TO_TELL = 0.1, 50
# So many lines set aside in one place are nothing to report. The log has them.
MAX_LINES_UNREPORTED = 5
FINDINGS_SHOWN = 10

_REPORTED = (
    (LineOutcome.NO_PARTNER, SOURCE, "the lines have no partner. They were set aside"),
    (LineOutcome.NO_PARTNER, TARGET, "the lines have no partner. They were set aside"),
    (LineOutcome.UNSURE, SOURCE, "the evidence is too weak to pair the lines. They were set aside"),
    (
        LineOutcome.UNCONFIRMED,
        SOURCE,
        "nothing confirms that the sides are in step. They were left as they were",
    ),
)


@dataclass(frozen=True, repr=False)
class Repair:
    """What `repair` did. Printing it gives the summary that the command prints.

    Attributes:
        pairs: The pairs written.
        changed: False if the output holds the input's pairs, all of them and as they were.
        joined: The pairs in which two lines of one side were joined.
        unpaired_sources, unpaired_targets: The lines set aside.
        findings: The longer stretches of kind `no_partner` or `unsure` (set aside) and `unconfirmed` (left
            as they were), each with its `side`, `first_line` and `last_line`; and, of kind `conversion`,
            what the output's format could not hold.
        outputs, unpaired_files, log: The files written.
    """

    pairs: int
    changed: bool
    joined: int
    unpaired_sources: int
    unpaired_targets: int
    findings: tuple[Finding, ...]
    outputs: tuple[Path, ...]
    unpaired_files: tuple[Path, ...]
    log: Path

    def __repr__(self) -> str:
        lines = [f"Wrote {counted(self.pairs, 'pair')} to {_listed(self.outputs)}."]
        if not self.changed:
            lines.append("No slip was found, so nothing was moved.")
        if self.joined:
            lines.append(f"In {self.joined:,} of them, two lines of one side were joined with a space.")
        if self.unpaired_sources or self.unpaired_targets:
            lines.append(
                f"Set aside {counted(self.unpaired_sources, 'source line')} and "
                f"{counted(self.unpaired_targets, 'target line')} without a sure partner, "
                f"in {_listed(self.unpaired_files)}."
            )
        lines += [finding.message for finding in self.findings[:FINDINGS_SHOWN]]
        if len(self.findings) > FINDINGS_SHOWN:
            lines.append(f"The log marks {len(self.findings) - FINDINGS_SHOWN:,} more such stretches.")
        lines.append(f"{self.log} gives the input lines of every pair.")
        return "\n".join(map(printable, lines))


@taking(RepairOptions)
@tidying_before_stop()
def repair(source: Any, target: Any = None, **keywords: Any) -> Repair:
    """Realign two sides that have slipped out of step, and write them anew. The input is never touched.

    It handles lines that were lost, added, left blank, split in two or merged, on either side, and jumps of
    up to 1,000 lines. It does not judge translations: a bad pair that is in step stays, for `score` to find.

    Beside `fixed.en` and `fixed.de` it writes `fixed.unpaired.en` and `fixed.unpaired.de`, with the lines
    that found no sure partner, and `fixed.log.tsv`, with the input lines of every pair.

    Raises:
        CorpusScoreError: For input that cannot be read, for bad options, and if too few lines find a
            partner. Nothing is written then.
    """
    options = RepairOptions.from_keywords({"source": source, "target": target, **keywords})
    with showing_progress(options.progress):
        return repair_corpus(options)


def run(options: RepairOptions) -> int:
    print(repair_corpus(options))
    return 0


def repair_corpus(options: RepairOptions) -> Repair:
    workers = options.hardware.workers or available_cores()
    with tempfile.TemporaryDirectory(prefix="corpusscore-") as spool:
        corpus, counts = open_unequal(options.inputs, options.reading, Path(spool))
        if corpus.language_pairs or any(part.sides for part in corpus.parts()):
            raise UsageError(
                "repair takes one corpus in one language pair: its two files, its zip or its table. "
                "`corpusscore score --mend` takes a folder."
            )
        paths = repair_paths(corpus, options.to, options.overwrite)
        rows = realign_corpus(corpus, workers, counts)
        notes = write_repair(corpus, rows, paths)
    unpaired_sources, unpaired_targets = rows.sizes[:, ~rows.is_pair].sum(axis=1).tolist()
    return Repair(
        pairs=int(rows.is_pair.sum()),
        changed=not rows.changes_nothing,
        joined=rows.count(LineOutcome.JOINED),
        unpaired_sources=unpaired_sources,
        unpaired_targets=unpaired_targets,
        findings=(*(Finding("conversion", note) for note in notes), *_long_stretches(rows)),
        outputs=paths.outputs,
        unpaired_files=paths.unpaired,
        log=paths.log,
    )


def open_unequal(
    inputs: Sequence[Any], options: InputOptions, spool: Path, earlier: Mapping[str, Any] | None = None
) -> tuple[Corpus, Sequence[int | None]]:
    """The corpus, and each side's true count of lines if one had to be padded.

    Two lists of unequal length can only open as a table, so the shorter is padded.
    """
    inputs = [list(each) if isinstance(each, Iterator) else each for each in inputs]
    try:
        return open_corpus(inputs, options, spool, earlier), (None, None)
    except UnequalLines as error:
        counts = error.source_lines, error.target_lines
    padded = [[*side, *[""] * (max(counts) - count)] for side, count in zip(inputs, counts, strict=True)]
    return open_corpus(padded, options, spool), counts


def realign_corpus(
    corpus: Corpus, workers: int, counts: Sequence[int | None], with_doubtful: bool = False
) -> Arrangement:
    """The corpus's lines, less the padding of `open_unequal`, in new rows. Raises if those are a guess."""
    with read_sides(corpus, workers, counts) as sides:
        if not all(map(len, sides)):
            raise InputError(f"There are no pairs in {corpus.name}.")
        rows = realign(sides, workers, with_doubtful)
    lines = min(int((~is_blank(side.sketches)).sum()) for side in sides)
    paired, min_share = rows.count(LineOutcome.PAIRED) + rows.count(LineOutcome.JOINED), MIN_PAIRED
    if rows.changes_nothing:
        min_share = MIN_CONFIRMED if lines >= MIN_LINES_TO_TELL else 0
    if paired < min_share * lines:
        raise InputError(
            f"The evidence in {corpus.name} is too weak for a repair: only {paired:,} of "
            f"{counted(lines, 'line')} ({share(paired, lines)}) found a sure partner. Check that the two "
            "sides are translations of each other, and in the same order."
        )
    return rows


def _long_stretches(rows: Arrangement) -> list[Finding]:
    """A finding for each long run of lines that was set aside or is unconfirmed, the longest first."""
    findings = [
        Finding(
            outcome.name.lower(),
            f"From {SIDE_NAMES[side]} line {run.start + 1:,} to {run.stop:,} {consequence}.",
            {"side": SIDE_NAMES[side], "first_line": run.start + 1, "last_line": run.stop},
        )
        for outcome, side, consequence in _REPORTED
        for run in true_runs(np.repeat(rows.outcomes == outcome.value, rows.sizes[side]))
        if run.stop - run.start > MAX_LINES_UNREPORTED
    ]
    return sorted(findings, key=lambda finding: finding.first_line - finding.last_line)


def _listed(paths: Sequence[Path]) -> str:
    return " and ".join(map(str, paths))
