"""From the first rows of a text table or a sheet to its header, width and columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from corpusscore.corpus.cells import Content, columns_of, content_of
from corpusscore.corpus.columns import Columns, choose_columns
from corpusscore.corpus.files import InputFile
from corpusscore.corpus.headers import find_header
from corpusscore.corpus.options import InputOptions
from corpusscore.corpus.reader import Layout
from corpusscore.findings import Finding

# Where this share of the rows stops short of the last columns, their writer leaves out empty last cells.
_OFTEN_SHORT = 0.2


@dataclass(frozen=True)
class Table:
    first_row: int  # the number of rows that are title or header
    headed: bool
    names: tuple[str, ...]  # "" for a column without one
    least_width: int
    columns: Columns
    findings: tuple[Finding, ...]

    def layout(self, format: str, summary: str, findings: Sequence[Finding] = ()) -> Layout:
        header = "a header" if self.first_row == 1 else f"a header in row {self.first_row}"
        header = header if self.headed else "no header"
        return self.columns.layout(format, f"{summary} with {header}", [*findings, *self.findings])


def lay_out(
    rows: Sequence[Sequence[str]],
    options: InputOptions,
    file: InputFile,
    inherited: Sequence[str] = (),
    hints: int = 0,
) -> Table:
    """`inherited` names the columns of an earlier part, for a later one that lacks the header.

    The first `hints` rows are known to be no pairs.
    """
    header = find_header(rows, options, file.first_name)
    first_row = hints if header.row is None else header.row + 1
    body = [row for row in rows[first_row:] if any(map(str.strip, row))]
    width = usual_width(body)
    if header.row is not None:
        names = _fitted([name.strip() for name in rows[header.row]], body, width)
    else:
        names = list(inherited) if len(inherited) == width else [""] * width
    fitting = [row for row in body if len(row) <= len(names)]
    columns = choose_columns(names, columns_of(fitting, len(names)), options, file)

    needed = max(columns.source, columns.target) + 1
    short = sum(needed <= len(row) < len(names) for row in body)
    least_width = (
        needed if short >= max(2, _OFTEN_SHORT * len(body)) or 0 < short == len(body) else len(names)
    )
    findings = []
    if header.doubtful_row is not None:
        message = (
            f"Row {header.doubtful_row + 1} of {file.name} may be a header, but was read as a pair. "
            "If it is one, give its names to --source-column and --target-column."
        )
        findings.append(Finding("header", message))
    return Table(first_row, header.row is not None, tuple(names), least_width, columns, tuple(findings))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows if len(row) >= 2)
    return min(widths, key=lambda width: (-widths[width], width), default=2)


def _fitted(names: list[str], body: Sequence[Sequence[str]], width: int) -> list[str]:
    """Widen a header over columns that it leaves unnamed, unless they hold text."""
    if width <= len(names):
        return names
    contents = [content_of(cells) for cells in columns_of([row for row in body if len(row) == width], width)]
    if (
        width == len(names) + 1
        and contents[0] in (Content.DATA, Content.CODES)
        and contents[-1] is Content.TEXT
    ):
        return ["", *names]  # R writes no name above its row numbers
    if Content.TEXT not in contents[len(names) :]:
        return names + [""] * (width - len(names))
    return names
