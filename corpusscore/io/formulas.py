"""Cells of an exported table that a spreadsheet would run as formulas."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import IO, Any, cast

from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.lines import TextForm
from corpusscore.io.options import MAX_RECORD_BYTES
from corpusscore.io.reader import Reader
from corpusscore.text.display import counted

_SEPARATORS = {"csv": ",", "tsv": "\t", "quoted tsv": "\t"}
_FORMULA = re.compile(r"\s*+(?![-+]?+\d*+[.,]?+\d*+(?:[eE][-+]?\d++)?+\s*+\Z)[-+=@]")


class Formulas:
    """Such cells in one export. With `escape`, each gets an apostrophe before it."""

    def __init__(self, escape: bool) -> None:
        self.escape, self.cells = escape, 0

    def watching(self, sink: IO[bytes], format: str) -> AbstractContextManager[IO[bytes]]:
        """The sink for pairs that are converted to this format."""
        return self._watching(sink, TextForm(), _SEPARATORS.get(format))

    def watching_copy(self, sink: IO[bytes], table: Reader) -> AbstractContextManager[IO[bytes]]:
        """The sink for pairs in this reader's own format."""
        if isinstance(table, DelimitedReader) and table.layout.format != "bars":
            return self._watching(sink, table.text.form, table.dialect.separator)
        return nullcontext(sink)

    @contextmanager
    def _watching(self, sink: IO[bytes], form: TextForm, separator: str | None) -> Iterator[IO[bytes]]:
        # TSV is meant for trainers, so it is looked at only on request.
        if separator is None or (separator == "\t" and not self.escape):
            yield sink
            return
        guard = _Guard(sink, form, separator, escape=self.escape)
        yield cast(IO[bytes], guard)
        guard.finish()
        self.cells += guard.cells

    def notes(self) -> list[str]:
        if not self.cells:
            return []
        which = f"{counted(self.cells, 'cell')} starting with =, +, - or @"
        if self.escape:
            return [f"Put an apostrophe before {which}, so that a spreadsheet runs no formula."]
        return [
            f"Wrote {which}, which a spreadsheet would run as a formula. To open the file in one, "
            "give --escape-formulas to `export` or `check --to`."
        ]


class _Guard(io.RawIOBase):
    """A sink that counts such cells on their way to another, and with `escape` puts ' before each."""

    def __init__(self, sink: IO[bytes], form: TextForm, separator: str, *, escape: bool) -> None:
        self.cells = 0
        self._sink, self._form, self._escape = sink, form, escape
        self._decoder = codecs.getincrementaldecoder(form.encoding)(form.lossless)
        self._held = ""
        ends = rf"\r\n{re.escape(separator)}"
        # In TSV a quote may be text, so it hides no cell after it.
        inside = r'[^"\t\n]' if separator == "\t" else '[^"]'
        self._cell = re.compile(
            rf'(?<![^\ufeff{ends}])(?: *+"(?P<quoted>(?:{inside}++|"")*+)(?P<closed>")?'
            rf"|(?P<bare>[^\S{ends}]*+[-+=@][^{ends}]*+))"
        )

    def write(self, data: Any) -> int:
        if not self._escape:
            self._sink.write(data)
        self._pass_on(self._held + self._decoder.decode(data), final=False)
        return len(data)

    def finish(self) -> None:
        self._pass_on(self._held + self._decoder.decode(b"", final=True), final=True)

    def _pass_on(self, text: str, *, final: bool) -> None:
        """Deal with the whole cells in `text`, and hold the rest."""
        final = final or len(text) > 2 * MAX_RECORD_BYTES
        end = len(text) if final else text.rfind(self._form.line_end) + 1
        cuts = [0]
        for cell in self._cell.finditer(text, 0, end):
            kind = "quoted" if cell["bare"] is None else "bare"
            if kind == "quoted" and not cell["closed"] and cell.end() == end and not final:
                end = cell.start()
            elif _FORMULA.match(cell[kind]):
                cuts.append(cell.start(kind))
        self.cells += len(cuts) - 1
        self._held = text[end:]
        if self._escape:
            pieces = (text[start:stop] for start, stop in zip(cuts, [*cuts[1:], end], strict=True))
            self._sink.write("'".join(pieces).encode(self._form.encoding, self._form.lossless))
