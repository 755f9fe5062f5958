"""gettext catalogues: a pair for each message, and for each of its plural forms.

polib is of no use here: it leaves octal and hex escapes as they are, and one broken entry stops it.
"""

import gettext
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

import numpy as np

from corpusscore.io.chunk import TEXT_SEPARATOR
from corpusscore.io.formats.units import Unit, UnitReader
from corpusscore.io.languages import language_of_catalogue, language_tag, pair_in_name, primary, settle
from corpusscore.io.lines import TextFile, changed_while_read
from corpusscore.io.reader import Keep, Layout, Row
from corpusscore.io.reading import Reading
from corpusscore.reasons import Fault
from corpusscore.text.display import SURROGATE, counted

START = re.compile(r'(?:\s*+#[^\r\n]*+)*+\s*+(?:msgctxt|msgid)\s*+"')

_META_NAMES = ("context", "plural_form", "state", "comment", "references")
_LINE = re.compile(r"[^\r\n]*+(?:\r*\n|\r)|[^\r\n]++")
_KEYWORD = re.compile(r"\s*(?:#~\s*)?(msgctxt|msgid_plural|msgid|msgstr)")
_STRING = re.compile(r'"((?:[^"\\\n]++|\\.)*+)"')
_FIELD = re.compile(
    rf"\s*+(msgctxt|msgid_plural|msgid|msgstr)\s*+(?:\[(\d{{1,3}})\])?((?:\s*+{_STRING.pattern})++)"
)
_NO_FIELD = re.compile(rf'({_STRING.pattern})|#[^\r\n]*|domain\s*"[^"]*"')
_ESCAPE = re.compile(r"((?:\\[0-3]?[0-7]{1,2}|\\x[0-9A-Fa-f]{1,2})++)|\\(.)")
_ESCAPED = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))

Fields = dict[str | int, str]  # an entry's strings, by keyword or by the number of their plural form


class PoReader(UnitReader):
    """A PO file, which is held in memory."""

    def __init__(self, text: TextFile, reading: Reading) -> None:
        self.text, self.reading = text, reading
        entries = list(_entries(text.whole()))
        first = next((self._fields(entry.text) for entry in entries if entry.line), None) or {}
        stated = re.findall(r"(?m)^([\w-]+): *(.*)$", "" if first.get("msgid") else first.get(0, ""))
        header = {name.lower(): value.strip() for name, value in stated}
        found = _languages(header, text.file.first_name)
        languages = reading.choose("languages", lambda: settle(found, reading.options))
        source, target = (primary(tag or "") for tag in languages)
        # A catalogue that names no source language is still turned by --source-lang with its own.
        self._turned = bool(found[1]) and source == primary(found[1] or "") != target
        self._singular = _singular_form(header.get("plural-forms", ""))
        self._entries = entries
        self._rows_at = {entry.line: self._parsed(entry.text) for entry in entries if entry.line}
        sides = ("msgstr", "msgid") if self._turned else ("msgid", "msgstr")
        self.layout = Layout(
            "po", f"gettext PO in {text.form.encoding.upper()}", languages, sides, _META_NAMES
        )
        if fuzzy := sum(row.cells[2] == "fuzzy" for rows in self._rows_at.values() for row in rows):
            reading.note(
                "fuzzy",
                f"{text.name} has {counted(fuzzy, 'fuzzy translation')}, often made for another source. They "
                "were read as pairs, with meta_state fuzzy. To leave them out, run msgattrib --no-fuzzy "
                "first.",
            )

    def pieces(self) -> Iterator[Unit]:
        return iter(self._entries)

    def rows_of(self, unit: Unit) -> list[Row]:
        return self._rows_at.get(unit.line, [])

    def whole_entries(self, keep: Keep) -> Keep:
        """The kept pairs less the plural forms beside a dropped one, without which `ngettext` would fail."""
        if len(keep) != len(lines := np.array(self.lines)):
            raise changed_while_read(self.text.name)
        return ~np.isin(lines, lines[~keep])

    def _fields(self, entry: str) -> Fields | None:
        """An entry's strings, or None if it is broken."""
        text = _NO_FIELD.sub(r"\1", entry).rstrip()
        fields: Fields = {}
        at = 0
        while found := _FIELD.match(text, at):
            if (key := int(found[2] or 0) if found[1] == "msgstr" else found[1]) in fields:
                return None
            fields[key], at = _ESCAPE.sub(self._unescaped, "".join(_STRING.findall(found[3]))), found.end()
        return fields if at == len(text) and "msgid" in fields and int in map(type, fields) else None

    def _unescaped(self, escape: re.Match[str]) -> str:
        if escape[2]:
            return _ESCAPED.get(escape[2], escape[0])
        codes = escape[1].split("\\")[1:]
        data = bytes(int(code[1:], 16) if code[0] == "x" else int(code, 8) for code in codes)
        form = self.text.form
        return data.decode(form.encoding if len(form.newline) == 1 else "utf-8", "surrogateescape")

    def _parsed(self, entry: str) -> list[Row]:
        whole = SURROGATE.sub("\ufffd", entry)
        if (fields := self._fields(entry)) is None:
            words = " ".join(line.strip() for line in _LINE.findall(whole) if not line.startswith("#"))
            return [Row(words.strip(), "", Fault.MALFORMED, [None] * len(_META_NAMES), whole)]
        flags, comments, places = (
            re.findall(rf"(?:^|[\r\n])\s*#[{mark}]([^\r\n]*)", whole) for mark in ",.:"
        )
        texts = {key: SURROGATE.sub("\ufffd", text) for key, text in fields.items()}
        forms, plural = sorted(key for key in fields if isinstance(key, int)), "msgid_plural" in fields
        state = "fuzzy" if re.search(r"\bfuzzy\b", " ".join(flags)) else "translated"
        notes = "\n".join(filter(None, map(str.strip, comments))), " ".join(" ".join(places).split())
        rest = TEXT_SEPARATOR.join([whole, *texts.values()])
        rows = []
        for form in forms if texts["msgid"] else ():
            # A language with one form has it for many things more often than for one.
            is_singular = not plural or (form == self._singular and len(forms) > 1)
            keys = "msgid" if is_singular else "msgid_plural", form
            source, target = (texts[key] for key in (keys[::-1] if self._turned else keys))
            meta = texts.get("msgctxt"), str(form) * plural, state if texts[form] else "untranslated", *notes
            fault = Fault.UNDECODABLE if any(texts[key] != fields[key] for key in keys) else None
            rows.append(Row(source, target, fault, [cell or None for cell in meta], rest))
        return rows


def _entries(text: str) -> Iterator[Unit]:
    """Each entry, from its comments to the blank lines after it. Its line is its msgid's, or else 0."""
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
            yield Unit("".join(lines), first)
            lines, seen, first = [], set(), 0
        lines.append(line)
        seen.update([keyword] if keyword else [])
        if not is_comment and line.strip() and (not first or keyword == "msgid"):
            first = number
    yield Unit("".join(lines), first)


def _singular_form(plural_forms: str) -> int:
    """The form that a language uses for one thing. It is the second in Arabic."""
    if rule := re.search(r"plural\s*=([^;]+)", plural_forms):
        with suppress(ValueError, ArithmeticError):
            return int(gettext.c2py(rule[1].strip())(1))
    return 0


def _languages(header: dict[str, str], name: str) -> tuple[str | None, str | None]:
    """The languages that the header states, or else the path. Few catalogues name their source's."""
    source, target = (language_tag(header.get(key, "")) for key in ("x-source-language", "language"))
    named = pair_in_name(name)
    return source or named[0], target or named[1] or language_of_catalogue(PurePath(name))
