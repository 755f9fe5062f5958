"""What `score` ends with, and what `show` prints."""

from collections import Counter
from collections.abc import Sequence
from typing import TextIO

from corpusscore import run_files
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import command_line, printable
from corpusscore.views.document import Section
from corpusscore.views.pairs import SIDE_CHARACTERS, WHOLE_TEXT, PairViewer, worst_first, worst_of_each_reason
from corpusscore.views.printer import print_document, print_sections
from corpusscore.views.summary import export_command, summarise, training_command

PRINTED_AT_ONCE = 2000
CLOSING_PAIRS = 5
CLOSING_CHARACTERS = 300


def print_summary(
    folder: RunFolder, top: int | None = None, file: TextIO | None = None, shade: str = "words"
) -> None:
    """The counts, the findings, the `top` worst pairs and the next commands.

    Without `top` each common reason shows its worst pair, since the very worst are often all alike.
    """
    viewer = PairViewer(folder, shade)
    if top is None:
        # To shade so few pairs is not worth loading the lexicons.
        pairs = viewer.at(_one_of_each(folder), CLOSING_CHARACTERS, only_stored=True)
        worst = Section("Worst pairs of the commonest reasons", examples=pairs)
    else:
        title = "Worst pairs" if folder.manifest.flagged else "Highest scores"
        worst = Section(title, examples=viewer.at(folder.worst_lines(top)))
    print_document(summarise(folder.manifest, worst, Section("Next", commands=_next_steps(folder))), file)


def print_found(viewer: PairViewer, heading: str, lines: Sequence[int], whole: bool = False) -> None:
    parts = (lines[start : start + PRINTED_AT_ONCE] for start in range(0, len(lines), PRINTED_AT_ONCE))
    characters = WHOLE_TEXT if whole else SIDE_CHARACTERS
    print_sections(heading, (Section(examples=viewer.at(part, characters)) for part in parts))


def _one_of_each(folder: RunFolder) -> list[int]:
    worst, ranks = worst_of_each_reason(folder, CLOSING_PAIRS), list[int]()
    for reason, _ in Counter(folder.manifest.first_reasons).most_common(CLOSING_PAIRS):
        ranks += [rank for rank in worst[reason].tolist() if rank not in ranks][:1]
    return folder.numbering.lines(worst_first(folder)[ranks]).tolist()


def _next_steps(folder: RunFolder) -> list[tuple[str, str]]:
    manifest, run = folder.manifest, folder.path
    steps = [("Read the report", printable(str(folder.path / run_files.REPORT)))]
    if manifest.statuses.get("nonfinite") or manifest.counts.get("overflow"):
        steps.append(("Trace the NaNs", command_line("diagnose", run)))
    for commonest, _ in Counter(manifest.first_reasons).most_common(1):
        steps.append(("See more pairs", command_line("show", run, "--reason", commonest)))
    steps.append(("Keep the rest", export_command(folder)))
    return [*steps, ("Train on", training)] if (training := training_command(folder)) else steps
