"""Sections on a terminal, and results that show themselves. rich is given `Text`, and never markup."""

import re
from collections.abc import Iterable
from io import StringIO
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from corpusscore.views.document import ISOLATES, Example, Section

# A terminal's theme is unknown, so a shade sets both colours. The faintest would only be clutter.
_SHADE_STYLES = ("", "", "color(16) on color(230)", "color(16) on color(222)", "bold color(16) on color(214)")
_OPENING_STYLES = {"Warning:": "bold yellow", "Passed.": "bold green", "Failed:": "bold red"}
_ISOLATE = re.compile(f"[{ISOLATES}]")


class Document:
    """A headline and its sections. Print it, or leave it as a cell's result."""

    def __init__(self, headline: str, *sections: Section, scale: object = None) -> None:
        """`scale` says what the shades of its pairs stand for."""
        self._headline, self._sections, self._scale = headline, list(filter(None, sections)), scale

    def __repr__(self) -> str:
        text = StringIO()
        print_document(self, text)
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        from corpusscore.views.rendering import render

        return render("notebook.html", headline=self._headline, sections=self._sections, scale=self._scale)


def print_document(document: Document, file: TextIO | None = None) -> None:
    print_sections(document._headline, document._sections, file)


def print_sections(headline: str, sections: Iterable[Section], file: TextIO | None = None) -> None:
    """Print each section as it comes. One without a title goes on from the one before."""
    printer = _Printer(file)
    if headline:
        printer.line(Text(headline, "bold"))
    for section in filter(None, sections):
        printer.section(section)


class _Printer:
    """Wraps with a hanging indent on a terminal. Elsewhere a line stays one line, for grep."""

    def __init__(self, file: TextIO | None) -> None:
        # A notebook's kernel sets FORCE_COLOR, which must not put escapes into a repr.
        terminal = False if isinstance(file, StringIO) else None
        self.console = Console(file=file, force_terminal=terminal, force_jupyter=False, highlight=False)

    def section(self, section: Section) -> None:
        if section.title:
            self.line(Text())
            self.line(Text(section.title, "bold"))
        for line in section.lines:
            self.line(_sentence(line), "  " if section.title else "")
        for first, *others in (bullet.split("\n") for bullet in section.bullets):
            self.line(_sentence(first), "  - ")
            for line in others:
                self.unbroken(Text(f"    {line}"))
        self.table(section)
        for example in section.examples:
            self.example(example)
        for purpose, command in section.commands:
            self.unbroken(Text.assemble((f"  {purpose:<18}", "dim"), command))
        if section.footnote:
            self.line(Text(section.footnote, "dim"), "  ")

    def table(self, section: Section) -> None:
        """A last column of words is a remark, which wraps."""
        rows, figures = [*filter(None, [section.header]), *section.rows], section.figures
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            *cells, last = (
                gaps[at] + cell if at in figures else cell + gaps[at] for at, cell in enumerate(row)
            )
            style = "dim" if row is section.header else ""
            self.line(
                Text(last, style if len(cells) in figures else "dim"), "  ".join(["", *cells, ""]), style
            )

    def example(self, example: Example) -> None:
        parts = [
            (example.name, "bold"),
            (example.score, ""),
            (example.reasons, "red" if example.flagged else "dim"),
            (example.remark, ""),
            *((f"{name}={value}", "dim") for name, value in example.meta.items()),
        ]
        self.line(Text("  ").join(Text(*part) for part in parts if part[0]), "  ")
        for label, side in example.sides.items():
            text = Text.assemble(*((each.text, _SHADE_STYLES[each.shade]) for each in side.stretches))
            self.line(text if side.plain.strip() else Text("(empty)", "dim"), f"    {label:<6}  ", "dim")

    def line(self, text: Text, lead: str = "", lead_style: str = "") -> None:
        room = self.console.width - cell_len(lead)
        for part in text.wrap(self.console, room) if self.console.is_terminal and room > 20 else [text]:
            whole, lead = Text.assemble((lead, lead_style), part), " " * cell_len(lead)
            whole.rstrip()
            self.unbroken(whole)

    def unbroken(self, text: Text) -> None:
        with self.console.capture() as captured:
            self.console.print(text, soft_wrap=True)
        # Written here so that a stream that is not UTF-8 gets escapes, and a closed pipe an ordinary error.
        encoding = self.console.encoding
        self.console.file.write(captured.get().encode(encoding, "backslashreplace").decode(encoding))


def _sentence(text: str) -> Text:
    opening, space, rest = _ISOLATE.sub("", text).partition(" ")
    return Text.assemble((opening, _OPENING_STYLES.get(opening, "")), space, rest)
