"""The tables that compare a run's corpora and its language pairs, in the words that every view uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from rich.text import Text

from corpusscore.store.manifest import Manifest, Tally
from corpusscore.text.display import printable, share, shortened
from corpusscore.views.printer import Printer

ROWS_SHOWN = 40
FAULTS_NAMED = 2
LANGUAGES_NAMED = 2
NAME_CHARACTERS = 48


@dataclass(frozen=True)
class Comparison:
    """A table of text. The first cell of a row is its name, and the columns in `numbers` align right."""

    title: str
    header: tuple[str, ...]
    numbers: frozenset[int]
    rows: tuple[tuple[str, ...], ...]
    more: int  # smaller ones, left out

    def print(self, printer: Printer) -> None:
        printer.heading(self.title)
        printer.grid(self.header, self.rows, self.numbers)
        if self.more:
            printer.line(Text(f"and {self.more:,} more", "dim"), "  ")


def comparisons(manifest: Manifest) -> tuple[Comparison, ...]:
    """A table of the corpora and one of the language pairs, as far as there are several."""
    small = {frozenset(fit.languages.names) for fit in manifest.fits if fit.too_small}
    corpora = [
        (
            _name(each.name),
            _languages(each),
            *_sizes(each),
            share(each.shared, each.pairs),
            _partner(each),
            _faults(each),
        )
        for each in _largest(manifest.corpora)
    ]
    languages = [
        (each.name, *_sizes(each), _faults(each, frozenset(each.name.split("-")) in small))
        for each in _largest(manifest.language_pairs)
    ]
    tables = (
        Comparison(
            "Corpora",
            ("", "languages", "pairs", "flagged", "shared", "mostly with", "main faults"),
            frozenset({2, 3, 4}),
            tuple(corpora),
            len(manifest.corpora) - len(corpora),
        ),
        Comparison(
            "Language pairs",
            ("", "pairs", "flagged", "main faults"),
            frozenset({1, 2}),
            tuple(languages),
            len(manifest.language_pairs) - len(languages),
        ),
    )
    return tuple(table for table in tables if table.rows)


def _largest(tallies: Sequence[Tally]) -> list[Tally]:
    return sorted(tallies, key=lambda tally: -tally.pairs)[:ROWS_SHOWN]


def _name(name: str) -> str:
    return printable(shortened(name, NAME_CHARACTERS))


def _languages(tally: Tally) -> str:
    return (
        ", ".join(tally.languages)
        if len(tally.languages) <= LANGUAGES_NAMED
        else f"{len(tally.languages):,} language pairs"
    )


def _sizes(tally: Tally) -> tuple[str, str]:
    return f"{tally.pairs:,}", share(tally.flagged, tally.pairs)


def _partner(tally: Tally) -> str:
    return _name(next(iter(tally.shared_with), ""))


def _faults(tally: Tally, is_too_small: bool = False) -> str:
    commonest = islice(tally.first_reasons.items(), FAULTS_NAMED)
    faults = ", ".join(f"{reason} {share(pairs, tally.pairs)}" for reason, pairs in commonest)
    return f"{faults} (too small: only the guards flag)".lstrip() if is_too_small else faults
