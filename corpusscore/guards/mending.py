"""Mend the text that can be mended without a guess."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from corpusscore.guards import scan
from corpusscore.guards.bad_characters import (
    CONTROLS,
    LINE_SEPARATORS,
    MISREAD_SEQUENCE,
    REPLACEMENT,
    find_mojibake,
)
from corpusscore.guards.decoration import lone_decoration
from corpusscore.guards.markup import has_tags, unescaped
from corpusscore.guards.normalisation import composed
from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.reasons import UNSCORABLE, Fault

SIDES = ("source", "target")
# Each kind of fix with what it does, in the order in which they are tried.
FIXES = {
    "character_references": "decoded references such as &eacute;",
    "mojibake": "reversed a wrong decoding",
    "control_characters": "removed control characters, and made line separators spaces",
    "composition": "composed letters and their accents (NFC)",
    "decoration": "removed a dash, bullet, number or emoji that the other side lacks",
}

_SEPARATORS = re.compile(rf" *(?:(?!\r\n)[{''.join(sorted(LINE_SEPARATORS - {chr(10)}))}] *)+")
# Where a character was lost or misread, these stand for it. To remove one would hide the damage.
_SUBSTITUTE = "\x1a"
_IN_PLACE_OF_TEXT = {_SUBSTITUTE, *map(chr, range(0x80, 0xA0))}
# A terminal's colour codes go whole.
_CONTROLS = re.compile(rf"\x1b\[[\d;]*[A-Za-z]|[{''.join(sorted(CONTROLS - _IN_PLACE_OF_TEXT))}]")
# Quotes and dashes of Windows-1252 that was read as Latin-1.
_MISREAD_PUNCTUATION = re.compile(r"[\x80\x84\x91-\x97]")
_SIGNS = scan.NOT_PLAIN_SIGN | scan.MOJIBAKE_SIGN | scan.CONTROL | scan.LINE_SEPARATOR | scan.DECORATION_SIGN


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


def mend_text(text: str) -> tuple[str, list[str]]:
    """The mended text, and the fixes that changed it. Mojibake that stays keeps all its characters."""
    steps: dict[str, Callable[[str], str]] = {
        "character_references": _without_references,
        "mojibake": _without_mojibake,
        "control_characters": _without_controls,
        "composition": composed,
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
        mended = [mend_text(text) for text in before]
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
    decoded = unescaped(text, "<>&" if has_tags(text) else "")
    # A decoded tab, line end or ||| would split the row that holds it.
    for separator in ("\t", "\r", "\n"):
        if decoded.count(separator) > text.count(separator):
            decoded = decoded.replace(separator, " ")
    return text if decoded.count("|||") > text.count("|||") else decoded


def _without_mojibake(text: str) -> str:
    if text.isascii() or not (find_mojibake(text) or _MISREAD_PUNCTUATION.search(text)):
        return text
    if REPLACEMENT in text or _SUBSTITUTE in text:  # ftfy would turn one into the other
        return text

    import ftfy

    exact = ftfy.TextFixerConfig(restore_byte_a0=False, replace_lossy_sequences=False, fix_c1_controls=False)
    mended, plan = ftfy.fix_encoding_and_explain(text, exact._replace(decode_inconsistent_utf8=False))
    # Western mojibake beside a sound apostrophe can pass for Mac Roman.
    if ("encode", "macroman") in (plan or ()) and (find_mojibake(text) or "").startswith("Ã"):
        mended = text
    if mended == text:  # ftfy wants more evidence than a short text has, and the guard has given that
        with suppress(UnicodeError):
            mended = ftfy.apply_plan(text, [("encode", "sloppy-windows-1252"), ("decode", "utf-8")])
    if mended == text and MISREAD_SEQUENCE.search(text):  # only a part is broken, and all of that must mend
        mended = ftfy.fix_encoding(ftfy.fixes.decode_inconsistent_utf8(text), exact)
        mended = text if MISREAD_SEQUENCE.search(mended) else mended
    return text if find_mojibake(mended) else mended


def _without_controls(text: str) -> str:
    if text.isprintable():
        return text
    return _SEPARATORS.sub(
        lambda found: " " if found.start() > 0 and found.end() < len(found.string) else "",
        _CONTROLS.sub("", text),
    )
