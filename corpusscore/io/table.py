"""A table's shape: its header, its width, and which of its columns are the sides."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from corpusscore.io.columns import column_label, find_sides
from corpusscore.io.contents import Content, columns_of, content_of
from corpusscore.io.files import InputFile
from corpusscore.io.headers import TRANSLATION, bare_name, find_header
from corpusscore.io.languages import LanguagePair
from corpusscore.io.reader import Layout
from corpusscore.io.reading import Reading
from corpusscore.io.records.shapes import CHAT
from corpusscore.text.display import SURROGATE

# Where this share of the rows stops short of the last columns, their writer leaves out empty last cells.
_OFTEN_SHORT = 0.2


@dataclass(frozen=True)
class Table:
    """A table's columns, and which two of them, by index from 0, are the sides."""

    names: tuple[str, ...] = field(metadata={"key": "columns"})  # "" for a column without one
    source: int = field(metadata={"key": "source_index"})
    target: int = field(metadata={"key": "target_index"})
    languages: LanguagePair = (None, None)
    records: str | None = None  # their shape, if the sides are a prompt and its reply
    is_guess: bool = False  # neither options, names nor the lack of others made these columns the sides
    # If each row has another two keys of `translation`: those `keys`, and the `directions` that they make.
    translations: dict[str, list] | None = None
    header_row: int | None = None  # from 1
    skipped_rows: int = 0  # of title and header
    min_width: int = 0  # a row with fewer cells is malformed

    @cached_property
    def meta(self) -> dict[str, int]:
        """The index of each column that is no side, under a name of its own."""
        varying = set(self.translations["keys"] if self.translations else ())
        others = [
            at
            for at, name in enumerate(self.names)
            if at not in (self.source, self.target) and name not in varying
        ]
        return dict(
            zip(
                distinct((at, SURROGATE.sub("\ufffd", bare_name(self.names[at]))) for at in others),
                others,
                strict=True,
            )
        )

    def layout(self, format: str, summary: str) -> Layout:
        sides = source, target = tuple(column_label(self.names[at], at) for at in (self.source, self.target))
        if self.min_width:
            header = "a header" if self.header_row == 1 else f"a header in row {self.header_row}"
            summary += f" with {header if self.header_row else 'no header'}"
        if self.translations:
            summary += f'; the sides in "{TRANSLATION[:-1]}"'
        elif self.records == CHAT or source == target:
            summary += f"; turns in {' and '.join(dict.fromkeys(sides))}"
        else:
            summary += f"; source in column {source}, target in column {target}"
        directions = tuple(map(tuple, self.translations["directions"] if self.translations else ()))
        layout = Layout(format, summary, self.languages, sides, tuple(self.meta), directions)
        return replace(layout, records=self.records, is_guess=self.is_guess)


def find_table(
    rows: Sequence[Sequence[str]],
    reading: Reading,
    file: InputFile,
    inherited: Sequence[str] = (),
    hints: int = 0,
) -> Table:
    """The header and the sides of a table that starts with `rows`.

    `inherited` names the columns of an earlier part, for a later one that lacks the header.
    The first `hints` rows are known to be no pairs.
    """
    row, is_header = find_header(rows, reading.options, file.first_name)
    skipped = row + 1 if row is not None and is_header else hints
    body = [cells for cells in rows[skipped:] if any(map(str.strip, cells))]
    width = usual_width(body)
    if is_header:
        names = _fitted([name.strip() for name in rows[skipped - 1]], body, width)
    else:
        names = list(inherited) if len(inherited) == width else [""] * width
    fitting = [cells for cells in body if len(cells) <= len(names)]
    table = Table(tuple(names), *find_sides(names, columns_of(fitting, len(names)), reading.options, file))
    needed = max(table.source, table.target) + 1
    short = sum(needed <= len(cells) < len(names) for cells in body)
    min_width = needed if short >= max(2, _OFTEN_SHORT * len(body)) or 0 < short == len(body) else len(names)
    if row is not None and not is_header:
        reading.note(
            "header",
            f"Row {row + 1} of {file.name} may be a header, but was read as a pair. "
            "If it is one, give its names to --source-column and --target-column.",
        )
    return replace(
        table, header_row=skipped if is_header else None, skipped_rows=skipped, min_width=min_width
    )


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest number of cells in a row, leaving out rows of one."""
    widths = Counter(len(row) for row in rows if len(row) >= 2)
    return min(widths, key=lambda width: (-widths[width], width), default=2)


def distinct(names: Iterable[tuple[int, str]]) -> list[str]:
    """A name of its own for each column, given their indices and names."""
    found: dict[str, None] = {}
    for at, name in names:
        name = name or f"column_{at + 1}"
        while name in found:
            name = f"{name}_{at + 1}"
        found[name] = None
    return list(found)


def _fitted(names: list[str], body: Sequence[Sequence[str]], width: int) -> list[str]:
    """Widen a header over columns that it leaves unnamed, unless they hold text."""
    if width <= len(names):
        return names
    contents = [content_of(cells) for cells in columns_of([row for row in body if len(row) == width], width)]
    is_numbered = contents[0] in (Content.DATA, Content.CODES)
    if width == len(names) + 1 and is_numbered and contents[-1] <= Content.NOTICE:
        return ["", *names]  # R writes no name above its row numbers
    return names if min(contents[len(names) :]) is Content.TEXT else names + [""] * (width - len(names))
