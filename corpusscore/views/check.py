"""What `check` found, on a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import takewhile
from operator import eq
from typing import TextIO

from rich.text import Text

from corpusscore.findings import Finding
from corpusscore.guards.check_result import UNEQUAL_LINES, CheckResult, FaultCount
from corpusscore.guards.locations import short_places
from corpusscore.guards.mending import FIXES, Change
from corpusscore.guards.pairs import quote_fault
from corpusscore.reasons import FAULTS, FLAGGING
from corpusscore.text.display import ELLIPSIS, counted, printable, share, shortened
from corpusscore.views.printer import Printer

EXAMPLE_CHARACTERS = 140
MAX_FINDINGS_OF_A_KIND = 5


def print_check(result: CheckResult, file: TextIO | None = None) -> None:
    """Print the counts, an example of each fault, the findings, and whether the corpus passed."""
    printer = Printer(file)
    name = printable(result.name)
    if UNEQUAL_LINES in result.failures:
        printer.line(Text(f"{name}: the line counts differ, so no pair can be trusted.", "bold"))
    else:
        flagged = f"{result.flagged:,} ({share(result.flagged, result.pairs)})" if result.flagged else "none"
        printer.line(
            Text(f"{name}: {counted(result.pairs, 'pair')}, {flagged} flagged by the guards.", "bold")
        )
    if result.fix_counts is not None:
        _print_fixes(printer, result)
    for title, flagging in (("Flagged", True), ("Only noted", False)):
        if counts := [count for count in result.fault_counts if (count.fault in FLAGGING) == flagging]:
            printer.heading(title)
            printer.table(
                [
                    [
                        count.reason,
                        f"{count.pairs:,}",
                        share(count.pairs, result.pairs),
                        FAULTS[count.fault].meaning,
                    ]
                    for count in counts
                ]
            )
    if result.fault_counts:
        printer.heading("Examples")
        for count in result.fault_counts:
            _print_example(printer, count)
    if result.findings:
        printer.heading("Findings")
        for message in _finding_messages(result.findings):
            first, *rest = message.split("\n")
            printer.line(printable(first), "  - ")
            for line in rest:
                printer.unbroken("    " + printable(line))
    printer.line()
    printer.line(_passed_or_failed(result))


def check_text(result: CheckResult) -> str:
    """What `print_check` prints, without colour."""
    file = StringIO()
    print_check(result, file)
    return file.getvalue().rstrip()


def _print_fixes(printer: Printer, result: CheckResult) -> None:
    if not result.fix_counts:
        printer.line("There is nothing that --fix can mend.")
        return
    printer.heading("Mended before judging")
    printer.table(
        [
            [count.fix, f"{count.pairs:,}", share(count.pairs, result.pairs), FIXES[count.fix]]
            for count in result.fix_counts
        ]
    )
    if result.written is None:
        printer.heading("Examples of the changes, which --to would write")
        for change in dict.fromkeys(change for count in result.fix_counts for change in count.examples):
            _print_change(printer, change)


def _print_change(printer: Printer, change: Change) -> None:
    printer.line(
        Text.assemble((f"pair {change.line}, {change.side}", "bold"), "  ", ", ".join(change.fixes)), "  "
    )
    same = sum(1 for _ in takewhile(bool, map(eq, change.before, change.after)))
    start = max(same - EXAMPLE_CHARACTERS // 2, 0) if len(change.before) > EXAMPLE_CHARACTERS else 0
    for name, text in (("before", change.before), ("after ", change.after)):
        shown = shortened((ELLIPSIS if start else "") + text[start:], EXAMPLE_CHARACTERS)
        printer.line(printable(shown), Text(f"    {name}  ", "dim"))


def _print_example(printer: Printer, count: FaultCount) -> None:
    first = count.examples[0]
    head = Text.assemble(
        (printable(first.place), "bold"), "  ", (count.reason, "red" if count.fault in FLAGGING else "")
    )
    if seen := quote_fault(count.fault, first.source, first.target):
        head.append(": " + printable(shortened(seen, EXAMPLE_CHARACTERS // 2)))
    places = [example.place for example in count.examples]
    if len(places) > 1:
        more = " and more" if count.pairs > len(count.examples) else ""
        head.append(f"  (also {printable(', '.join(short_places(places)[1:]))}{more})", "dim")
    printer.line(head, "  ")
    for side, text in (("source", first.source), ("target", first.target)):
        shown = printable(shortened(text, EXAMPLE_CHARACTERS)) if text.strip() else Text("(empty)", "dim")
        printer.line(shown, Text(f"    {side}  ", "dim"))


def _finding_messages(findings: Sequence[Finding]) -> Iterator[str]:
    totals, shown = Counter(finding.kind for finding in findings), Counter[str]()
    for finding in findings:
        shown[finding.kind] += 1
        if shown[finding.kind] <= MAX_FINDINGS_OF_A_KIND:
            yield finding.message
        elif shown[finding.kind] == MAX_FINDINGS_OF_A_KIND + 1:
            hidden = totals[finding.kind] - MAX_FINDINGS_OF_A_KIND
            yield f"And {hidden:,} more of this kind, which --json lists."


def _passed_or_failed(result: CheckResult) -> Text:
    if not result.failures:
        return Text.assemble(
            ("Passed.", "bold green"), " To find mistranslations too, run `corpusscore score`."
        )
    failed = ", ".join(f"{reason} ({found})" for reason, found in result.failures.items())
    return Text.assemble(("Failed:", "bold red"), f" {failed}.")
