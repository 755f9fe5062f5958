"""What `check` found."""

from collections.abc import Iterator
from itertools import takewhile
from operator import eq
from typing import TextIO

from corpusscore.guards.check_result import UNEQUAL_LINES, CheckResult, FaultCount
from corpusscore.guards.locations import short_places
from corpusscore.guards.mending import FIXES, Change
from corpusscore.guards.pairs import quote_fault
from corpusscore.reasons import FAULTS, FLAGGING
from corpusscore.text.display import ELLIPSIS, counted, printable, share, shortened
from corpusscore.views.document import Example, Section, count_table, findings_section, unshaded
from corpusscore.views.printer import Document, print_sections

EXAMPLE_CHARACTERS = 140


def print_check(result: CheckResult, file: TextIO | None = None) -> None:
    """Print the counts, an example of each fault, the findings, and whether the corpus passed."""
    print_sections(_headline(result), _sections(result), file)


def check_text(result: CheckResult) -> str:
    """What `print_check` prints, without colour."""
    return repr(Document(_headline(result), *_sections(result)))


def _headline(result: CheckResult) -> str:
    if UNEQUAL_LINES in result.failures:
        return f"{printable(result.name)}: the line counts differ, so no pair can be trusted."
    flagged = f"{result.flagged:,} ({share(result.flagged, result.pairs)})" if result.flagged else "none"
    return f"{printable(result.name)}: {counted(result.pairs, 'pair')}, {flagged} flagged by the guards."


def _sections(result: CheckResult) -> Iterator[Section]:
    if fixes := result.fix_counts:
        counts = [(count.fix, count.pairs, FIXES[count.fix]) for count in fixes]
        yield count_table("Mended before judging", counts, result.pairs)
        if result.written is None:
            changes = map(_change, dict.fromkeys(change for count in fixes for change in count.examples))
            yield Section("Examples of the changes, which --to would write", examples=list(changes))
    elif fixes is not None:
        yield Section(lines=["There is nothing that --fix can mend."])
    for title, flagging in (("Flagged", True), ("Only noted", False)):
        own = (count for count in result.fault_counts if (count.fault in FLAGGING) == flagging)
        counts = [(count.reason, count.pairs, FAULTS[count.fault].meaning) for count in own]
        yield count_table(title, counts, result.pairs)
    yield Section("Examples", examples=list(map(_example, result.fault_counts)))
    yield findings_section(result.findings, "--json")
    failed = ", ".join(f"{reason} ({found})" for reason, found in result.failures.items())
    passed = "Passed. To find mistranslations too, run `corpusscore score`."
    yield Section(lines=["", f"Failed: {failed}." if failed else passed])


def _change(change: Change) -> Example:
    same = sum(takewhile(bool, map(eq, change.before, change.after)))
    start = max(same - EXAMPLE_CHARACTERS // 2, 0) if len(change.before) > EXAMPLE_CHARACTERS else 0
    before, after = (ELLIPSIS * (start > 0) + text[start:] for text in (change.before, change.after))
    sides = unshaded(EXAMPLE_CHARACTERS, before=before, after=after)
    return Example(f"pair {change.line}, {change.side}", sides, remark=", ".join(change.fixes))


def _example(count: FaultCount) -> Example:
    first, (_, *others) = count.examples[0], short_places([example.place for example in count.examples])
    seen = shortened(quote_fault(count.fault, first.source, first.target), EXAMPLE_CHARACTERS // 2)
    more = " and more" if count.pairs > len(count.examples) else ""
    return Example(
        printable(first.place),
        unshaded(EXAMPLE_CHARACTERS, source=first.source, target=first.target),
        printable(f"{count.reason}: {seen}" if seen else count.reason),
        count.fault in FLAGGING,
        remark=printable(f"(also {', '.join(others)}{more})") if others else "",
    )
