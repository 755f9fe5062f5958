"""A sink for text that guards against line separators and spreadsheet formulas, and notes on what changed."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import IO, Any

from corpusscore.io.lines import TextForm
from corpusscore.io.options import MAX_RECORD_BYTES
from corpusscore.io.separators import has_separator, without_separators
from corpusscore.text.display import counted

# Single records are gathered into so much. A whole block is more, and is not copied for that.
_BUFFER_BYTES = 65_536
# The start of a cell that a spreadsheet would run. A plain number such as -0.5 is none.
_FORMULA = re.compile(r"\s*+(?![-+]?+\d*+[.,]?+\d*+(?:[eE][-+]?\d++)?+\s*+\Z)[-+=@]")
_SPACED = "Wrote a space for the line separators in {}.", "line"
_JSON_ESCAPED = "Escaped the line separators in {}. No value changed.", "record"
_ESCAPED = "Put an apostrophe before {} starting with =, +, - or @, so that a spreadsheet runs no formula."
_NOT_ESCAPED = (
    "Wrote {} starting with =, +, - or @, which a spreadsheet would run as a formula. To open the file in "
    "one, give --escape-formulas to `export` or `check --to`."
)


class Notes:
    """Sentences for the user on what an output's format changed or left out."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, sentence: str, noun: str = "", count: int = 1) -> None:
        """With a `noun`, the counts add up, and stand in the sentence's braces as in "3 lines"."""
        if count:
            self._counts[sentence, noun] += count

    def __iter__(self) -> Iterator[str]:
        for (sentence, noun), count in self._counts.items():
            yield sentence.replace("{}", counted(count, noun), 1) if noun else sentence


@dataclass(eq=False)
class Guard(io.RawIOBase):
    """A sink that passes whole lines on to another. Write to its `opened()`."""

    sink: IO[bytes]
    notes: Notes
    form: TextForm = field(default_factory=TextForm)
    copied: str | None = None  # the format of lines that are copied, and so may hold line separators
    with_lf: bool = False  # the lines of an old Mac file end with LF
    delimiter: str | None = None  # of cells that may be formulas
    escape_formulas: bool = False
    _held, _open_cell = b"", ""

    def opened(self) -> IO[bytes]:
        return io.BufferedWriter(self, _BUFFER_BYTES)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._held += data
        if end := self.form.last_end(self._held):
            self._pass_on(self._unbroken(self._held[:end]))
        elif len(self._held) > MAX_RECORD_BYTES:  # too long to hold, so it is written only on request
            self._pass_on(self._held[: (end := len(self._held))])
        self._held = self._held[end:]
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._pass_on(self._unbroken(self._held))

    def _unbroken(self, data: bytes) -> bytes:
        """The lines `without_separators`."""
        form, with_lf = self.form, self.with_lf and self.form.line_end == "\r"
        if not (self.copied and (with_lf or has_separator(data, form))):
            return data
        lines = form.split(data)
        edited = [without_separators(line, form, self.copied) for line in lines]
        changed = sum(map(bytes.__ne__, lines, edited))
        self.notes.add(*(_JSON_ESCAPED if self.copied == "jsonl" else _SPACED), changed)
        if with_lf:
            self.notes.add("Ended one side's lines with LF in place of CR, as the other side's are.")
            lf, cr = "\n".encode(form.encoding), form.newline
            edited = [line.removesuffix(cr) + lf if line.endswith(cr) else line for line in edited]
        return b"".join(edited)

    def _pass_on(self, data: bytes) -> None:
        """Write the lines. Their formulas are counted, and on request each gets an apostrophe before it."""
        # TSV is meant for trainers, so it is looked at only on request.
        if self.delimiter and (self.escape_formulas or self.delimiter != "\t"):
            start, encoding = len(self._open_cell), (self.form.encoding, self.form.lenient)
            text = self._open_cell + data.decode(*encoding)
            cuts = list(self._formulas(text))
            self.notes.add(_ESCAPED if self.escape_formulas else _NOT_ESCAPED, "cell", len(cuts))
            if cuts and self.escape_formulas:
                data = "'".join(text[slice(*span)] for span in pairwise([start, *cuts, None])).encode(
                    *encoding
                )
        self.sink.write(data)

    def _formulas(self, text: str) -> Iterator[int]:
        """Where each starts. A quoted cell that goes on in the next lines leaves a start for them."""
        ends, self._open_cell = rf"\r\n{re.escape(self.delimiter or '')}", ""
        # In TSV a quote may be text, so it hides no cell after it.
        inside = r'[^"\t\n]' if self.delimiter == "\t" else '[^"]'
        quoted, bare = rf' *+"((?:{inside}++|"")*+)(")?', rf"([^\S{ends}]*+[-+=@][^{ends}]*+)"
        for cell in re.finditer(rf"(?<![^\ufeff{ends}])(?:{quoted}|{bare})", text):
            group = 1 if cell[3] is None else 3
            if _FORMULA.match(cell[group]):
                yield cell.start(group)
            if group == 1 and not cell[2] and cell.end() == len(text):
                self._open_cell = '"x' if cell[1].strip() else '"'
