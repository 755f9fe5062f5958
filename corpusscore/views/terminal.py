"""Summaries and pairs on a terminal."""

from collections import Counter
from collections.abc import Iterable, Sequence
from io import StringIO
from typing import TYPE_CHECKING, TextIO

from rich.style import Style
from rich.text import Text

from corpusscore import run_files
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import command_line, printable
from corpusscore.views.pairs import SIDE_CHARACTERS, WHOLE_TEXT, PairViewer, ShownPair
from corpusscore.views.printer import Printer
from corpusscore.views.shading import ISOLATES, ShadedText
from corpusscore.views.summary import (
    SELF_TEST_MEANING,
    Count,
    Summary,
    export_command,
    summarise,
    training_command,
)

if TYPE_CHECKING:
    from corpusscore.views.explanation import PairExplanation

PRINTED_AT_ONCE = 2000
CLOSING_PAIRS = 5
CLOSING_CHARACTERS = 300

# A terminal's theme is unknown, so a shade sets both colours. The faintest would only be clutter.
_SHADE_STYLES = (
    Style.null(),
    Style.null(),
    Style(color="color(16)", bgcolor="color(230)"),
    Style(color="color(16)", bgcolor="color(222)"),
    Style(color="color(16)", bgcolor="color(214)", bold=True),
)


def print_summary(
    folder: RunFolder, top: int | None = None, file: TextIO | None = None, shade: str = "words"
) -> None:
    """The counts, the findings, the `top` worst pairs and the next commands.

    Without `top` each common reason shows its worst pair, since the very worst are often all alike.
    """
    printer = Printer(file)
    _summary(printer, summarise(folder.manifest))
    if top:
        printer.heading("Worst pairs" if folder.manifest.flagged else "Highest scores")
        _pairs(printer, PairViewer(folder, shade).at(folder.worst_lines(top)))
    elif top is None and folder.manifest.flagged:
        printer.heading("Worst pairs of the commonest reasons")
        _pairs(printer, PairViewer(folder, shade).at(_one_of_each(folder), CLOSING_CHARACTERS))
    printer.heading("Next")
    for purpose, what in _next_steps(folder):
        printer.unbroken(Text.assemble((f"  {purpose:<18}", "dim"), what))


def print_found(viewer: PairViewer, heading: str, lines: Sequence[int], whole: bool = False) -> None:
    printer = Printer()
    printer.line(Text(heading, "bold"))
    for start in range(0, len(lines), PRINTED_AT_ONCE):
        _pairs(
            printer,
            viewer.at(lines[start : start + PRINTED_AT_ONCE], WHOLE_TEXT if whole else SIDE_CHARACTERS),
        )


def print_explanation(account: "PairExplanation", file: TextIO | None = None) -> None:
    printer = Printer(file)
    verdict, *sentences = account.sentences
    printer.line(Text(verdict, "bold"))
    _pairs(printer, [account.pair])
    for title, said in (("Why", sentences), ("Diagnosis", account.diagnosis)):
        if said:
            printer.heading(title)
            printer.bullets(each.translate(dict.fromkeys(map(ord, ISOLATES))) for each in said)
    printer.heading("Neighbouring lines")
    _pairs(printer, account.neighbours)


def summary_text(summary: Summary) -> str:
    file = StringIO()
    _summary(Printer(file), summary)
    return file.getvalue().rstrip()


def count_rows(counts: Iterable[Count]) -> list[list[str]]:
    return [[count.name, f"{count.pairs:,}", count.share, count.meaning] for count in counts]


def _summary(printer: Printer, summary: Summary) -> None:
    printer.line(Text(f"{summary.name}: {summary.verdict}", "bold"))
    if summary.learnt:
        printer.line(summary.learnt)
    for title, counts in (("Flagged, by first reason", summary.reasons), ("Only noted", summary.noted)):
        if counts:
            printer.heading(title)
            printer.table(count_rows(counts))
    for table in summary.comparisons:
        table.print(printer)
    for title, sentences in (("What is left", summary.noise_left), ("Findings", summary.findings)):
        if sentences:
            printer.heading(title)
            printer.bullets(sentences)
    if summary.self_test:
        printer.heading("Self-test")
        printer.line(Text(SELF_TEST_MEANING, "dim"), "  ")
        printer.line(", ".join(f"{kind} {caught:.0%}" for kind, caught in summary.self_test), "  ")
    for group in summary.groups:
        printer.heading(group.title)
        printer.table([[row.name, row.share, f"{row.pairs:,} of {row.among:,}"] for row in group.rows])
        if group.more:
            printer.line(Text(f"and {group.more:,} more in run.json", "dim"), "  ")


def _one_of_each(folder: RunFolder) -> list[int]:
    lines: list[int] = []
    for reason, _ in Counter(folder.manifest.first_reasons).most_common(CLOSING_PAIRS):
        worst = folder.worst_lines(CLOSING_PAIRS, reason).tolist()
        lines += [line for line in worst if line not in lines][:1]
    return lines


def _pairs(printer: Printer, pairs: Iterable[ShownPair]) -> None:
    for pair in pairs:
        head = Text.assemble((f"line {pair.line}", "bold"), f"  score {pair.score:.2f}")
        if pair.reasons:
            head.append("  " + ", ".join(pair.reasons), "red" if pair.flagged else "dim")
        if pair.place:
            head.append(f"  {pair.place}")
        if pair.decision is not None:
            head.append("  (you keep it)" if pair.decision else "  (you drop it)")
        for name, value in pair.meta.items():
            head.append(f"  {name}={value}", "dim")
        printer.line(head, "  ")
        printer.line(_shaded(pair.source), Text("    source  ", "dim"))
        printer.line(_shaded(pair.target), Text("    target  ", "dim"))


def _shaded(side: ShadedText) -> Text:
    if not side.plain.strip():
        return Text("(empty)", "dim")
    return Text.assemble(*((each.text, _SHADE_STYLES[each.shade]) for each in side.stretches))


def _next_steps(folder: RunFolder) -> list[tuple[str, str]]:
    manifest, run = folder.manifest, folder.path
    steps = [("Read the report", printable(str(folder.path / run_files.REPORT)))]
    if manifest.statuses.get("nonfinite") or manifest.counts.get("overflow"):
        steps.append(("Trace the NaNs", command_line("diagnose", run)))
    if manifest.first_reasons:
        commonest, _ = Counter(manifest.first_reasons).most_common(1)[0]
        steps.append(("See more pairs", command_line("show", run, "--reason", commonest)))
    steps.append(("Keep the rest", export_command(folder)))
    return [*steps, ("Train on", training)] if (training := training_command(folder)) else steps
