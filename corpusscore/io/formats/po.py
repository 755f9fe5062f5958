"""gettext catalogues: a pair for each message, and for each of its plural forms.

The entries are cut out of the text before polib parses them, so a broken one costs only itself, and an export
can copy the rest exactly.
"""

import gettext
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import IO

import numpy as np
import polib

from corpusscore.findings import Finding
from corpusscore.io.chunk import TEXT_SEPARATOR, Chunk
from corpusscore.io.files import InputFile
from corpusscore.io.formats.decoded_text import DecodedText
from corpusscore.io.languages import language_of_catalogue, language_tag, pair_in_name, primary, settle
from corpusscore.io.lines import SURROGATE, changed_while_read
from corpusscore.io.options import InputOptions, Resolved
from corpusscore.io.reader import Keep, Layout, Reader, Row, batched, with_rest
from corpusscore.reasons import Fault
from corpusscore.text.display import counted

START = re.compile(r'(?:\s*+#[^\r\n]*+)*+\s*+(?:msgctxt|msgid)[ \t]*+"')

_META_NAMES = ("context", "plural_form", "state", "comment", "references")
_CHARSET = re.compile(rb'"Content-Type:[^"\n]*?charset=(?!CHARSET)([\w.:-]+)')
_LINE = re.compile(r"[^\r\n]*+(?:\r*\n|\r)|[^\r\n]++")
_KEYWORD = re.compile(r"\s*(?:#~\s*)?(msgctxt|msgid_plural|msgid|msgstr)")
_STRING = re.compile(r'\s*(msgctxt|msgid_plural|msgid|msgstr(?:\[\d\])?|)\s*("(?:[^"\\]++|\\.)*+")\s*')
# polib ends a line at each of these, so they pass through it as surrogates, which no text has by then.
_HIDDEN = {ord(character): 0xD800 + at for at, character in enumerate("\v\f\x1c\x1d\x1e\x85\u2028\u2029")}
_REVEALED = {hidden: code for code, hidden in _HIDDEN.items()}
# Starting polib costs as much as several entries, so it gets many at once.
_BATCH_ENTRIES = 256


@dataclass(frozen=True)
class _Entry:
    """One entry as the file has it, from its comments to the blank lines after it."""

    lines: list[str]
    line: int  # of its msgid, or 0 if it is obsolete or only comments


@dataclass(frozen=True)
class _Message:
    """An entry with its pairs, by the number of their plural form."""

    entry: _Entry
    rows: dict[int, Row]

    @property
    def text(self) -> str:
        """The entry as the file has it, and the sides of all its forms."""
        sides = (side for row in self.rows.values() for side in row[:2])
        return TEXT_SEPARATOR.join(["".join(self.entry.lines), *sides])


class PoReader(Reader):
    """A PO file, which is held in memory."""

    def __init__(self, file: InputFile, options: InputOptions, resolved: Resolved | None = None) -> None:
        self.text = DecodedText(file, options.encoding, resolved, _CHARSET)
        entries = list(_entries(self.text.whole()))
        first = _parse([entry for entry in entries if entry.line][:1])
        header = {
            name.lower(): value for name, value in (first.metadata if first is not None else {}).items()
        }
        found = _languages(header, file)
        languages = tuple(resolved["languages"]) if resolved else settle(found, options)
        source, target = (primary(tag or "") for tag in languages)
        # A catalogue that names no source language is still turned by --source-lang with its own.
        self._turned = bool(found[1]) and source == primary(found[1] or "") != target
        self._singular = _singular_form(header.get("plural-forms", ""))
        self.messages = [
            _Message(entry, self._rows(entry, message))
            for start in range(0, len(entries), _BATCH_ENTRIES)
            for entry, message in _parsed(entries[start : start + _BATCH_ENTRIES])
        ]
        summary = f"gettext PO in {self.text.form.encoding.upper()}"
        sides = ("msgstr", "msgid") if self._turned else ("msgid", "msgstr")
        findings = (*self.text.findings, *self._review())
        self.layout = Layout("po", summary, languages, sides, _META_NAMES, findings)

    def describe(self) -> Resolved:
        return {"reader": "po", **self.text.form.describe(), "languages": list(self.layout.languages)}

    def rows(self) -> Iterator[Chunk]:
        chunks = batched((row for message in self.messages for row in message.rows.values()), _META_NAMES)
        return with_rest(chunks, (message.text for message in self.messages for _ in message.rows))

    def locate(self, index: int) -> str:
        lines = (message.entry.line for message in self.messages for _ in message.rows)
        return f"{self.text.file.name}:{next(islice(lines, index, None))}"

    def count(self) -> int:
        return sum(len(message.rows) for message in self.messages)

    def can_copy(self) -> bool:
        return True

    def whole_entries(self, keep: Keep) -> Keep:
        """The kept pairs less the plural forms beside a dropped one, without which `ngettext` would fail."""
        if len(keep) != self.count():
            raise changed_while_read(self.text.file.name)
        entries = np.repeat(np.arange(len(self.messages)), [len(each.rows) for each in self.messages])
        return ~np.isin(entries, entries[~keep])

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        """Write the catalogue without the entries that have a dropped pair."""
        sink.write(self.text.form.bom)
        kept = iter(self.whole_entries(keep).tolist())
        for message in self.messages:
            if all(list(islice(kept, len(message.rows)))):
                sink.write(self.text.encoded("".join(message.entry.lines)))

    def _rows(self, entry: _Entry, message: polib.POEntry | None) -> dict[int, Row]:
        if not entry.line or (message is not None and not message.msgid):
            return {}
        text, undecodable = SURROGATE.subn("\ufffd", "".join(entry.lines))
        if message is None:
            words = " ".join(line.strip() for line in text.split("\n") if not line.startswith("#"))
            return {0: (words.strip(), "", Fault.MALFORMED, [None] * len(_META_NAMES))}
        forms = dict(sorted(message.msgstr_plural.items())) or {0: message.msgstr}
        references = " ".join(":".join(filter(None, place)) for place in message.occurrences)
        rows: dict[int, Row] = {}
        for form, translation in forms.items():
            # A language with one form has it for many things more often than for one.
            singular = not message.msgid_plural or (form == self._singular and len(forms) > 1)
            sides = [message.msgid if singular else message.msgid_plural, translation]
            source, target = (side.translate(_REVEALED) for side in (sides[::-1] if self._turned else sides))
            state = "untranslated" if not translation else "fuzzy" if message.fuzzy else "translated"
            meta = (message.msgctxt, message.msgid_plural and str(form), state, message.comment, references)
            fault = Fault.UNDECODABLE if undecodable and "\ufffd" in source + target else None
            rows[form] = source, target, fault, [cell.translate(_REVEALED) if cell else None for cell in meta]
        return rows

    def _review(self) -> Iterator[Finding]:
        state = _META_NAMES.index("state")
        if fuzzy := sum(
            row[3][state] == "fuzzy" for message in self.messages for row in message.rows.values()
        ):
            yield Finding(
                "fuzzy",
                f"{self.text.file.name} has {counted(fuzzy, 'fuzzy translation')}, often made for another "
                "source. They were read as pairs, with meta_state fuzzy. To leave them out, run msgattrib "
                "--no-fuzzy first.",
            )


def _entries(text: str) -> Iterator[_Entry]:
    """The whole text, cut where a comment or a message begins after a message."""
    lines: list[str] = []
    seen: set[str] = set()
    first = 0
    for number, line in enumerate(_LINE.findall(text), 1):
        found = _KEYWORD.match(line)
        keyword = found[1] if found else None
        is_comment = line.lstrip().startswith("#")
        continues = is_comment and not first and line.lstrip("#~ \t").startswith('"')
        if (keyword in ("msgctxt", "msgid") and "msgid" in seen) or (
            is_comment and not keyword and not continues and "msgstr" in seen
        ):
            yield _Entry(lines, first)
            lines, seen, first = [], set(), 0
        lines.append(line)
        seen.update([keyword] if keyword else [])
        if not is_comment and line.strip() and (not first or keyword == "msgid"):
            first = number
    yield _Entry(lines, first)


def _parsed(entries: Sequence[_Entry]) -> Iterator[tuple[_Entry, polib.POEntry | None]]:
    """Each entry with its message, or with None if it is broken or holds none."""
    live = [entry for entry in entries if entry.line]
    catalogue = _parse(live)
    if catalogue is not None and len(catalogue) == len(live):
        messages = iter(catalogue)
        yield from ((entry, next(messages) if entry.line else None) for entry in entries)
    elif len(entries) == 1:  # polib takes a header out of the catalogue
        yield entries[0], None if catalogue is None else polib.POEntry()
    else:
        yield from _parsed(entries[: len(entries) // 2])
        yield from _parsed(entries[len(entries) // 2 :])


def _parse(entries: Sequence[_Entry]) -> polib.POFile | None:
    """The entries as a catalogue, or None if one is broken, as by a quote that polib would not miss."""
    lines = [""]  # so that it cannot be taken for a file's name
    for entry in entries:
        keywords = []
        for line in entry.lines:
            line = SURROGATE.sub("\ufffd", line).translate(_HIDDEN).strip()
            if string := _STRING.fullmatch(line):
                lines.append(f"{string[1]} {string[2]}")
                keywords.append(string[1])
            elif line.startswith(("#,", "#.", "#:")):
                lines += [] if keywords else [f"{line[:2]} {line[2:].strip()}"]
            elif line and not line.startswith("#"):
                return None
        named = list(filter(None, keywords))
        if len(set(named)) < len(named) or not any(keyword.startswith("msgstr") for keyword in named):
            return None
    try:
        return polib.pofile("\n".join([*lines, ""]), encoding="utf-8")
    except OSError:
        return None


def _singular_form(plural_forms: str) -> int:
    """The form that a language uses for one thing. It is the second in Arabic."""
    rule = re.search(r"plural\s*=([^;]+)", plural_forms)
    try:
        return int(gettext.c2py(rule[1].strip())(1)) if rule else 0
    except (ValueError, ArithmeticError):
        return 0


def _languages(header: dict[str, str], file: InputFile) -> tuple[str | None, str | None]:
    """The languages that the header states, or else the path. Few catalogues name their source's."""
    source, target = (
        language_tag(re.split(r"[@.]", header.get(name, ""))[0]) for name in ("x-source-language", "language")
    )
    named = pair_in_name(file.first_name)
    return source or named[0], target or named[1] or language_of_catalogue(PurePath(file.first_name))
