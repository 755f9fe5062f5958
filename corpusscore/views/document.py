"""What a command says, as sections. A terminal, a notebook and the report each lay them out in their way.

Whoever makes a section makes the user's text in it printable, apart from the names of a table's rows.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from corpusscore.findings import Finding
from corpusscore.text.display import counted, printable, printable_lines, share, shortened

ROWS_SHOWN = 40
NAME_CHARACTERS = 60
# A badly damaged file has thousands of shifts.
FINDINGS_OF_A_KIND = 5

# What `isolated` puts around text. A user's own are spelt out, so a terminal can do without these.
ISOLATES = "\u2066\u2067\u2069"
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U0001e900-\U0001e95f]")
_FIGURE = re.compile(r"(of )?[-+<>\d,.%e]*")


class Stretch(NamedTuple):
    """Characters of one shade."""

    text: str
    shade: int = 0
    value: float | None = None  # the loss, or the highest score of its words


class ShadedText(NamedTuple):
    """One side of a pair, safe to print. `end` is the end token, when the model did not expect it."""

    stretches: tuple[Stretch, ...]
    end: Stretch | None = None

    @property
    def plain(self) -> str:
        return "".join(stretch.text for stretch in self.stretches)

    @property
    def direction(self) -> str:
        return "rtl" if _runs_leftward(self.plain) else "ltr"


@dataclass(frozen=True)
class Example:
    """A pair under its name, such as "line 12"."""

    name: str
    sides: Mapping[str, ShadedText]  # by label
    reasons: str = ""
    flagged: bool = False
    score: str = ""
    remark: str = ""
    meta: Mapping[str, str] = field(default_factory=dict)
    picked: bool = False  # among its neighbours


@dataclass(frozen=True)
class Section:
    """A title over any of these parts, which come in this order. A section without any is not shown."""

    title: str = ""
    lines: Sequence[str] = ()
    bullets: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()  # the first cell is a name
    examples: Sequence[Example] = ()
    commands: Sequence[tuple[str, str]] = ()  # each after its purpose
    footnote: str = ""
    # For pages: a bar from 0 to 1 beside each row, and a name by which to style the section.
    bars: Sequence[float] = ()
    kind: str = ""

    def __bool__(self) -> bool:
        return bool(
            self.lines or self.bullets or self.rows or self.examples or self.commands or self.footnote
        )

    @property
    def figures(self) -> set[int]:
        """The columns that hold figures, and so align right."""
        columns = enumerate(zip(*self.rows, strict=True))
        return {at for at, cells in columns if at and all(map(_FIGURE.fullmatch, cells))}


def table(
    title: str,
    rows: Sequence[Sequence[str | int]],
    header: Sequence[str] = (),
    *,
    limit: int = ROWS_SHOWN,
    rest: str = "",
    bars: Sequence[float] = (),
    kind: str = "",
) -> Section:
    """A table of the first rows. `rest` says where the others are."""
    cells = [
        [row_name(str(name)), *(f"{cell:,}" if isinstance(cell, int) else cell for cell in others)]
        for name, *others in rows[:limit]
    ]
    footnote = f"and {len(rows) - limit:,} more{rest}" if len(rows) > limit else ""
    return Section(title, header=header, rows=cells, footnote=footnote, bars=bars, kind=kind)


def count_table(title: str, counts: Sequence[tuple[str, int, str]], among: int, kind: str = "") -> Section:
    """A table of names, each with its pairs, their share `among` all, and its meaning."""
    rows = [(name, pairs, share(pairs, among), meaning) for name, pairs, meaning in counts]
    most = max((pairs for _, pairs, _ in counts), default=0) or 1
    return table(title, rows, limit=len(rows), bars=[pairs / most for _, pairs, _ in counts], kind=kind)


def findings_section(findings: Iterable[Finding], listed_by: str) -> Section:
    """The first few findings of each kind."""
    by_kind: dict[str, list[str]] = {}
    for kind, message in dict.fromkeys((finding.kind, finding.message) for finding in findings):
        by_kind.setdefault(kind, []).append(message)
    shown: list[str] = []
    for kind, messages in by_kind.items():
        shown += map(printable_lines, messages[:FINDINGS_OF_A_KIND])
        if more := len(messages[FINDINGS_OF_A_KIND:]):
            shown.append(f"{listed_by} lists {counted(more, 'more finding')} of kind {kind}.")
    return Section("Findings", bullets=shown)


def unshaded(limit: int, **sides: str) -> dict[str, ShadedText]:
    """The sides of an example, each of at most `limit` characters."""
    return {name: ShadedText((Stretch(printable(shortened(text, limit))),)) for name, text in sides.items()}


def row_name(name: str) -> str:
    return printable(shortened(name, NAME_CHARACTERS)) or "(blank)"


def isolated(text: str) -> str:
    """A user's text made printable, with a direction of its own inside a sentence."""
    return f"{ISOLATES[_runs_leftward(text)]}{printable(text)}{ISOLATES[2]}"


def _runs_leftward(text: str) -> bool:
    """Whether a third of the letters do. The first letter is often a name's."""
    leftward = 0 if text.isascii() else len(_RIGHT_TO_LEFT.findall(text))
    return leftward > 0 and 3 * leftward > sum(map(str.isalpha, text))
