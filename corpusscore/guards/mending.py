"""Mend the text that can be mended without a guess."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from corpusscore.guards import scan
from corpusscore.guards.decoration import lone_decoration
from corpusscore.guards.escapes import without_escapes
from corpusscore.guards.markup import has_tags, unescaped
from corpusscore.guards.mojibake import find_mojibake, without_mojibake
from corpusscore.guards.normalisation import composed
from corpusscore.guards.scan import CONTROLS, LINE_SEPARATORS
from corpusscore.guards.spelling import without_look_alikes
from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.run_files import SIDES

# Each kind of fix with what it does, in the order in which they are tried.
FIXES = {
    "escapes": 'decoded escapes such as "" and \\u00e9',
    "character_references": "decoded references such as &eacute;",
    "mojibake": "reversed a wrong decoding",
    "control_characters": "removed control characters, and made line separators spaces",
    "composition": "composed letters and their accents (NFC)",
    "look_alikes": "replaced letters of another script that look the same",
    "decoration": "removed a dash, bullet, number or emoji that the other side lacks",
}

_SEPARATORS = re.compile(rf" *(?:(?!\r\n)[{''.join(sorted(LINE_SEPARATORS - {chr(10)}))}] *)+")
# Where a character was lost or misread, these stand for it. To remove one would hide the damage.
_SUBSTITUTE = "\x1a"
_IN_PLACE_OF_TEXT = {_SUBSTITUTE, *map(chr, range(0x80, 0xA0))}
# A terminal's colour codes go whole.
_CONTROLS = re.compile(rf"\x1b\[[\d;]*[A-Za-z]|[{''.join(sorted(CONTROLS - _IN_PLACE_OF_TEXT))}]")
# Quotes and dashes of Windows-1252 that was read as Latin-1. Within a word these may be Mac Roman's letters.
_MISREAD_PUNCTUATION = re.compile(r"\x92|(?<!\w)[\x80\x84\x91-\x97]|[\x80\x84\x91-\x95](?!\w)")
_C1 = re.compile(r"[\x80-\x9f]")
_SIGNS = scan.NOT_PLAIN_SIGN | scan.MOJIBAKE_SIGN | scan.CONTROL | scan.LINE_SEPARATOR | scan.DECORATION_SIGN
_SIGNS |= scan.ESCAPE_SIGN


@dataclass(frozen=True)
class Change:
    """One side of one pair, before and after."""

    line: int
    side: str
    fixes: tuple[str, ...]
    before: str
    after: str


class MendedCorpus(Corpus):
    """A corpus whose pairs come mended. Its files are as they were."""

    def __init__(self, original: Corpus) -> None:
        super().__init__(original.reader, original.inputs, original.options)

    def rows(self) -> Iterator[Chunk]:
        for chunk in super().rows():
            sides = {"source": list(chunk.sources), "target": list(chunk.targets)}
            meta = {name: list(cells) for name, cells in chunk.meta.items()}
            for change in _changes(chunk):
                row = change.line - chunk.first_line
                sides[change.side][row] = change.after
                for cells in meta.values():
                    cells[row] = change.after if cells[row] == change.before else cells[row]
            yield replace(chunk, sources=sides["source"], targets=sides["target"], meta=meta)

    def changes(self) -> Iterator[Change]:
        """Every change, in input order."""
        for chunk in super().rows():
            yield from _changes(chunk)


def mend_text(text: str, partner: str = "") -> tuple[str, list[str]]:
    """The mended text, and the fixes that changed it. Mojibake that stays keeps all its characters."""
    steps: dict[str, Callable[[str], str]] = {
        "escapes": lambda text: _unless_it_splits(text, without_escapes(text, partner)),
        "character_references": _without_references,
        "mojibake": _without_mojibake,
        "control_characters": _without_controls,
        "composition": composed,
        "look_alikes": without_look_alikes,
    }
    fixes = []
    for fix, step in steps.items():
        if (mended := step(text)) != text:
            text = mended
            fixes.append(fix)
        if fix == "mojibake" and find_mojibake(text):
            break
    return text, fixes


def _changes(chunk: Chunk) -> Iterator[Change]:
    """The changes to a chunk. A row that the reader could not make out is left alone."""
    signs = scan.signs_of(chunk.sources) | scan.signs_of(chunk.targets)
    for row in np.flatnonzero(signs & _SIGNS).tolist():
        if chunk.faults.get(row, Fault(0)) & UNSCORABLE:
            continue
        before = chunk.sources[row], chunk.targets[row]
        mended = mend_text(*before), mend_text(*before[::-1])
        for at, side in enumerate(SIDES):
            text, fixes = mended[at]
            if (decoration := lone_decoration(text, mended[1 - at][0])) and not decoration.is_doubtful:
                text = text.removeprefix(decoration.opening).removesuffix(decoration.closing)
                fixes = [*fixes, "decoration"]
            if fixes:
                yield Change(chunk.first_line + row, side, tuple(fixes), before[at], text)


def _without_references(text: str) -> str:
    """The text with its references decoded. Among tags, &lt; and &amp; are how those signs are written."""
    if "&" not in text:
        return text
    return _unless_it_splits(text, unescaped(text, "<>&" if has_tags(text) else ""))


def _unless_it_splits(text: str, decoded: str) -> str:
    """The decoded text, with nothing new that would split its row: a tab, a line end or |||."""
    for separator in ("\t", "\r", "\n"):
        if decoded.count(separator) > text.count(separator):
            decoded = decoded.replace(separator, " ")
    return text if decoded.count("|||") > text.count("|||") else decoded


def _without_mojibake(text: str) -> str:
    if find_mojibake(text):
        return text if _SUBSTITUTE in text else without_mojibake(text)
    mended = _MISREAD_PUNCTUATION.sub(lambda found: found[0].encode("latin-1").decode("cp1252"), text)
    return text if _C1.search(mended) else mended


def _without_controls(text: str) -> str:
    if text.isprintable():
        return text
    return _SEPARATORS.sub(
        lambda found: " " if found.start() > 0 and found.end() < len(found.string) else "",
        _CONTROLS.sub("", text),
    )
