"""A table's dialect: how its lines are split into cells, and which dialect a file's first lines fit."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice, tee

from corpusscore.io.contents import NEARLY_ALL, columns_of, parallelism
from corpusscore.io.files import InputFile, NoCorpus
from corpusscore.io.headers import find_header
from corpusscore.io.languages import language_suffix
from corpusscore.io.lines import SAMPLE_LINES, Line, TextFile
from corpusscore.io.options import MAX_COLUMNS, MAX_LINES_IN_CELL, MAX_RECORD_BYTES, InputOptions
from corpusscore.io.table import usual_width
from corpusscore.reasons import Fault

# The cells, what is wrong with them, and the number of lines that they span.
Record = tuple[list[str], Fault | None, int]

# No real row has more cells with line breaks. Without an end, each line of such a run would scan the rest.
_SPANNING_CELLS = 16
_JUDGED_LINES, _JUDGED_COLUMNS = 500, 8
# Fewer rows may have the same number of commas by chance, or all their cells in quotes as dialogue does.
_ENOUGH_ROWS, _ALL_QUOTED_ROWS = 3, 10

_OPENING = re.compile(r' *"')
_UP_TO_QUOTE = re.compile(r'(?:[^"]++|"")*+')
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')
# A separator of a writer's own making, such as ||, => or <sep>, with any spaces that are part of it.
_HOME_MADE = re.compile(r" ?(?:[|#@=>~*^+&%$§¦:;/\\_-]{2,}+|[§¦→⇒\x1f]|<\w+>|\[[A-Z]+\]) ?")


@dataclass(frozen=True)
class Dialect:
    """How a line is split into cells. The last of `MAX_COLUMNS` holds the rest of its line."""

    separator: str
    quoted: bool = False
    padded: bool = False  # spaces around a cell are not text

    def split(self, line: str) -> list[str]:
        """The cells, with quotes as text. A separator needs no space at either end of the line."""
        if self.separator[0] == self.separator[-1] == " ":
            mark = self.separator.strip(" ")
            line = " " * line.startswith(mark) + line + " " * line.endswith(mark)
        cells = line.split(self.separator, MAX_COLUMNS - 1)
        return [cell.strip(" ") for cell in cells] if self.padded else cells

    def records(self, lines: Iterable[Line], widths: range = range(1, MAX_COLUMNS + 1)) -> Iterator[Record]:
        rest = iter(lines)
        ahead: deque[Line] = deque()
        while line := ahead.popleft() if ahead else next(rest, None):
            text, fault = line
            if not self.quoted or '"' not in text or fault == Fault.TOO_LONG:
                yield self.split(text), fault, 1
                continue
            cells, spanned = self._parse(text, _looking_ahead(ahead, rest))
            if cells is None or (spanned > 1 and len(cells) not in widths):
                cells = self.split(text)
                # Quotes that pair up, as in `"Go," he said`, are text from a writer that knows no quoting.
                are_text = all(cell.count('"') % 2 == 0 and '\\"' not in cell for cell in cells)
                yield cells, fault or (None if are_text else Fault.MALFORMED), 1
                continue
            for _ in range(spanned - 1):
                fault = ahead.popleft()[1] or fault
            yield cells, fault, spanned

    def rows(self, lines: Iterable[str]) -> list[list[str]]:
        return [cells for cells, _, _ in self.records((line, None) for line in lines)]

    def _parse(self, text: str, following: Iterator[str]) -> tuple[list[str] | None, int]:
        cells: list[str] = []
        at, spanned, spanning_cells = 0, 1, 0
        while spanning_cells <= _SPANNING_CELLS:
            if len(cells) == MAX_COLUMNS - 1:
                return [*cells, text[at:]], spanned
            if opening := _OPENING.match(text, at):
                pieces, at = [], opening.end()
                while (end := _UP_TO_QUOTE.match(text, at).end()) == len(text):  # type: ignore[union-attr]
                    pieces.append(text[at:])
                    if (line := next(following, None)) is None:
                        return None, spanned
                    text, at, spanned = line, 0, spanned + 1
                cells.append("\n".join([*pieces, text[at:end]]).replace('""', '"'))
                spanning_cells += bool(pieces)
                end += 1
                while self.padded and text.startswith(" ", end):
                    end += 1
                if not text.startswith(self.separator, end):
                    return (None if text[end:].strip(" ") else cells), spanned
            else:
                end = text.find(self.separator, at)
                cell = text[at:] if end < 0 else text[at:end]
                cells.append(cell.strip(" ") if self.padded else cell)
                if end < 0:
                    return cells, spanned
            at = end + len(self.separator)
        return None, spanned


def find_dialect(text: TextFile, sample: Sequence[str], options: InputOptions) -> Dialect:
    """The separator that fits the first lines best, and its quoting."""
    lines, is_csv = [line for line in sample if line.strip(" ")], text.file.suffix == ".csv"
    if not lines or (stated := stated_separator(sample)):
        return Dialect(stated, options.quoting != "none") if lines and stated else Dialect("\t")
    tabs, bars = (sum(mark in line for line in lines) for mark in ("\t", "|||"))
    spaced = 2 * sum(" ||| " in f" {line} " for line in lines) >= bars
    # No prose has these, so a few lines with one will do.
    sure = Dialect(" ||| " if spaced else "|||") if bars > tabs else Dialect("\t") if tabs else None
    is_usual = 2 * max(tabs, bars) >= len(lines)
    if sure and is_usual and not (is_csv and sure.separator.strip(" ") not in lines[0]):
        dialect = sure
    else:
        needs_header = is_usual or (text.file.suffix == ".tsv" and tabs > 0)
        fits = {
            each: _fit(each, sample, text.file, options)
            for each in _doubtful_dialects(lines[:_JUDGED_LINES], options)
        }
        fitting = [each for each, fit in fits.items() if fit and (fit[0] or not needs_header)]
        if not (best := max(fitting, key=fits.__getitem__, default=sure)):
            raise NoCorpus(
                f"{text.name} does not hold two sides: no tab, |||, comma, semicolon or bar splits its lines "
                "into columns. If it is one side of a corpus, give the other as a second file."
                + ("" if is_csv else " If it is CSV, name it .csv or give it a header.")
            )
        dialect = best
    if options.quoting:
        return replace(dialect, quoted=options.quoting == "csv")
    if dialect.separator == "\t" or (dialect.separator == "|" and not (is_csv or dialect.padded)):
        return replace(dialect, quoted=_shows_quoting(Dialect(dialect.separator, True), text, options))
    return dialect


def stated_separator(sample: Sequence[str]) -> str | None:
    """The separator that a first line such as sep=; states, as Excel allows."""
    stated = re.fullmatch(r'"?sep=([^"\w])"?', sample[0]) if sample else None
    return stated[1] if stated else None


def _doubtful_dialects(lines: Sequence[str], options: InputOptions) -> Iterator[Dialect]:
    """The dialects whose separators may as well be text."""
    marks = Counter(mark for line in lines for mark in dict.fromkeys(_HOME_MADE.findall(line[:10_000])))
    for mark, _ in marks.most_common(3):
        yield Dialect(mark if mark[0] == mark[-1] == " " else mark.strip(" "))
    unquoted = _QUOTED_CELL.sub("", "\n".join(lines))
    for mark in ";|,":
        is_padded = f"{mark} " in unquoted and not re.search(rf"[{mark}][^\s{mark}]", unquoted)
        yield Dialect(mark, options.quoting != "none", is_padded)


def _fit(
    dialect: Dialect, sample: Sequence[str], file: InputFile, options: InputOptions
) -> tuple[float, ...]:
    """What speaks for a dialect, the strongest evidence first. It is empty if too little does."""
    rows = replace(dialect, padded=False).rows(sample[:_JUDGED_LINES])
    header, is_headed = find_header(rows, options, file.first_name)
    is_headed = is_headed and len(rows[header or 0]) >= 2
    body = [row for row in rows[header if is_headed else 0 :] if any(map(str.strip, row))]
    width = usual_width(body)
    regular = sum(len(row) == width for row in body) / max(len(body), 1)
    is_headed = is_headed and regular >= (1 / 2 if dialect.separator in ",;|" else NEARLY_ALL)
    columns = columns_of([row for row in body if len(row) == width], min(width, _JUDGED_COLUMNS))
    is_parallel = regular >= NEARLY_ALL and any(parallelism(*two) > 1 / 2 for two in combinations(columns, 2))
    later_cells = [cell for row in body for cell in row[1:] if cell]
    # In prose a space follows a comma.
    is_tight = 2 * sum(not cell.startswith(" ") for cell in later_cells) >= len(later_cells)
    if not dialect.separator.strip("| "):
        is_likely = regular >= NEARLY_ALL
    elif dialect.separator not in ";,":
        is_likely = is_parallel
    elif file.suffix == ".csv":
        is_likely = regular >= (1 / 2 if is_tight else NEARLY_ALL)
    else:
        is_likely = regular >= NEARLY_ALL and len(body) >= _ENOUGH_ROWS and (is_tight or is_parallel)
    is_likely = is_likely and not language_suffix(file.first_name)
    return (is_headed, is_parallel, is_tight, regular) if is_headed or is_likely else ()


def _shows_quoting(quoted: Dialect, text: TextFile, options: InputOptions) -> bool:
    """Whether the first rows that have quotes, wherever they are, follow CSV's rules, and one needs to."""
    separator, rows = quoted.separator, quoted.rows(sample := text.sample())
    cell = rf'(?:{_QUOTED_CELL.pattern}|[^"{separator}]*+)'
    strict_row = re.compile(rf"(?:{cell}[{separator}])*+{cell}")
    width, shown = usual_width(rows), False
    for lines, cells in islice(_rows_with_quotes(quoted, text), SAMPLE_LINES):
        if not strict_row.fullmatch("\n".join(lines)):
            return False
        # A quote was doubled, or the row has its cells only if a separator or a line break is inside one.
        mends = len(cells) == width and any(line.count(separator) + 1 != width for line in lines)
        # A cell with both is more likely the rows between two stray quotes.
        swallows = any(separator in cell and "\n" in cell for cell in cells)
        shown = shown or (mends and not swallows) or any('"' in cell for cell in cells)
    if shown or not any('"' in line for line in sample):
        return shown
    header, is_headed = find_header(rows, options, text.file.first_name)
    wordy = [cell for line in sample for cell in line.split(separator) if re.search(r"[^\W\d]", cell)]
    are_all_quoted = len(rows) >= _ALL_QUOTED_ROWS and bool(wordy) and all(map(_QUOTED_CELL.fullmatch, wordy))
    return are_all_quoted or (is_headed and '"' in sample[header or 0])


def _rows_with_quotes(quoted: Dialect, text: TextFile) -> Iterator[tuple[list[str], list[str]]]:
    """The lines of each such row, and its cells if it is quoted."""
    blocks = (block for block in text.blocks() if '"' in "".join(block.texts))
    lines, again = tee(line for block in blocks for line in block.with_faults())
    for cells, fault, spanned in quoted.records(lines):
        texts = [line for line, _ in islice(again, spanned)]
        if '"' in texts[0] and fault != Fault.TOO_LONG:
            yield texts, cells


def _looking_ahead(ahead: deque[Line], rest: Iterator[Line]) -> Iterator[str]:
    """The next lines, which stay in `ahead` until the caller claims them."""
    size = 0
    for index in range(MAX_LINES_IN_CELL):
        if index == len(ahead):
            if (line := next(rest, None)) is None:
                return
            ahead.append(line)
        text, fault = ahead[index]
        size += len(text)
        if size > MAX_RECORD_BYTES or fault == Fault.TOO_LONG:
            return
        yield text
