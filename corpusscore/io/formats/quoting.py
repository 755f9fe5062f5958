"""Whether a TSV file quotes as CSV does, like those of spreadsheets, pandas and R. Most do not."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, tee

from corpusscore.io.columns import usual_width
from corpusscore.io.formats.dialect import QUOTED_CELL, Dialect
from corpusscore.io.headers import find_header
from corpusscore.io.lines import SAMPLE_LINES, TextFile
from corpusscore.io.options import InputOptions
from corpusscore.reasons import Fault

# So many rows in a row with every cell in quotes are not dialogue.
_ALL_QUOTED_ROWS = 10

_QUOTED_TABS = Dialect("\t", quoted=True)


def has_quoted_cells(text: TextFile, sample: Sequence[str], options: InputOptions) -> bool:
    """Whether the first rows that have quotes, wherever they are, follow CSV's rules, and one needs to."""
    rows = _QUOTED_TABS.rows(sample)
    width, shown = usual_width(rows), False
    for lines, cells in islice(_rows_with_quotes(text), SAMPLE_LINES):
        if not _is_strictly_quoted("\n".join(lines), cells):
            return False
        # A quote was doubled, or the row has its cells only if a tab or a line break is inside one.
        mends = len(cells) == width and any(line.count("\t") + 1 != width for line in lines)
        # A cell with both is more likely the rows between two stray quotes.
        swallows = any("\t" in cell and "\n" in cell for cell in cells)
        shown = shown or (mends and not swallows) or any('"' in cell for cell in cells)
    if shown or not any('"' in line for line in sample):
        return shown
    header = find_header(rows, options, text.file.first_name).row
    if header is not None and '"' in sample[header]:
        return True
    wordy = [cell for line in sample for cell in line.split("\t") if re.search(r"[^\W\d]", cell)]
    return len(rows) >= _ALL_QUOTED_ROWS and bool(wordy) and all(map(QUOTED_CELL.fullmatch, wordy))


def _rows_with_quotes(text: TextFile) -> Iterator[tuple[list[str], list[str]]]:
    """The lines of each such row, and its cells if it is quoted."""
    blocks = (block for block in text.blocks() if '"' in "".join(block.texts))
    lines, again = tee(
        (line, block.faults.get(at)) for block in blocks for at, line in enumerate(block.texts)
    )
    for cells, fault, spanned in _QUOTED_TABS.records(lines):
        texts = [line for line, _ in islice(again, spanned)]
        if '"' in texts[0] and fault != Fault.TOO_LONG:
            yield texts, cells


def _is_strictly_quoted(text: str, cells: Sequence[str]) -> bool:
    """Whether writing the cells out again, in quotes where they need them or had them, gives the text."""
    at = 0
    for cell in cells:
        written = '"' + cell.replace('"', '""') + '"' if '"' in cell or text.startswith('"', at) else cell
        if not text.startswith(written, at):
            return False
        at += len(written) + 1
    return True
