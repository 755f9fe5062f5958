"""XLIFF 1.2 and 2, for reading only: a pair for each segment."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse, tee
from xml.etree.ElementTree import Element

from corpusscore.findings import Finding
from corpusscore.io.chunk import Chunk
from corpusscore.io.files import InputFile
from corpusscore.io.formats.inline_codes import ANY_CODE, read_sides
from corpusscore.io.formats.tmx import SideVariants, Tags, choose_languages, choose_variants
from corpusscore.io.formats.xml_units import Unit, XmlFile, salvaged_text
from corpusscore.io.languages import primary, settle, tidy
from corpusscore.io.options import InputOptions, Resolved
from corpusscore.io.reader import Layout, Reader, Row, batched, with_rest
from corpusscore.text.display import counted

_META_NAMES = ("id", "segment", "state", "original")
_TRANSLATE = re.compile(r"""<(?:[^>"']|"[^"]*+"|'[^']*+')*?\stranslate\s*=\s*["'](\w+)""")
_WITHOUT_CODES = InputOptions(inline_codes="drop")

# The source, the target, the segment's id and its state.
_Segment = tuple[Element | None, Element | None, str | None, str | None]


class XliffReader(Reader):
    """An XLIFF file, with a pair in each segment."""

    def __init__(self, file: InputFile, options: InputOptions, resolved: Resolved | None = None) -> None:
        self.xml = XmlFile(file, options.encoding, "trans-unit|unit", resolved)
        self._lines: array[int] | None = None
        self.options, self._has_codes = options, False
        # A run that took such units for pairs has numbered them, and must go on doing so.
        self._skipping = not resolved or "untranslatable_units" in resolved
        self._skipped = 0
        tag_counts: Counter[Tags] = Counter()
        for unit in self.xml.units():
            tag_counts[_tags(unit)] += 1
            self._skipped += self._skips(unit)
            self._has_codes = self._has_codes or bool(ANY_CODE.search(unit.text))
        declared = Counter({tags: count for tags, count in tag_counts.items() if all(tags)})
        if len(declared) == 1 and len(set(next(iter(declared)))) == 1:  # such as an English review of English
            declared.clear()
        first = next(iter(declared or tag_counts), ("", ""))
        if resolved:
            languages = tuple(resolved["languages"])
        elif declared:
            languages = choose_languages(declared, first[0], options, file.name)
        else:
            languages = settle((first[0] or None, first[1] or None), options)
        self._choices = {tags: choose_variants(tags, *languages) for tags in declared}
        # For a file that does not declare both its languages, beside others that do.
        self._usual = self._choices.get(first, SideVariants(0, 1, ()))
        sides = tuple(primary(tag or "") for tag in languages)
        findings = list(self.xml.findings)
        if self._skipped:
            message = f'Not read in {file.name}: {counted(self._skipped, "unit")} with translate="no".'
            findings.append(Finding("skipped", message))
        self.layout = Layout("xliff", "XLIFF", languages, sides, _META_NAMES, tuple(findings))

    def describe(self) -> Resolved:
        described = {"reader": "xliff", **self.xml.form.describe(), "languages": list(self.layout.languages)}
        found = {"inline_codes": self._has_codes, "untranslatable_units": self._skipped}
        return described | {name: value for name, value in found.items() if value}

    def rows(self) -> Iterator[Chunk]:
        rows, again = tee(self._each_row())
        return with_rest(batched((row for row, _ in rows), _META_NAMES), (unit.text for _, unit in again))

    def locate(self, index: int) -> str:
        if self._lines is None:
            self.count()
        assert self._lines is not None
        return f"{self.xml.file.name}:{self._lines[index]}"

    def _skips(self, unit: Unit) -> bool:
        own = _TRANSLATE.match(unit.text)
        return self._skipping and (own[1] if own else unit.translate) == "no"

    def _each_row(self) -> Iterator[tuple[Row, Unit]]:
        lines = array("q")
        for unit in filterfalse(self._skips, self.xml.units()):
            for row in self._rows_of(unit):
                lines.append(unit.line)
                yield row, unit
        self._lines = lines

    def _rows_of(self, unit: Unit) -> Iterator[Row]:
        tree, fault = self.xml.parse(unit)
        original = unit.context.get("original")
        if tree is None:
            yield salvaged_text(unit), "", fault, (None, None, None, original)
            return
        choice = self._choices.get(_tags(unit), self._usual)
        for *sides, segment, state in _segments_2(tree) if tree.tag == "unit" else _segments_1(tree):
            chosen = [None if at is None else sides[at] for at in (choice.source, choice.target)]
            (source, target), lost_code = read_sides(tree, chosen, self.options)
            yield source, target, fault or lost_code, (tree.get("id"), segment, state, original)


def _tags(unit: Unit) -> Tags:
    names = (("source-language", "srcLang"), ("target-language", "trgLang"))
    return tuple(tidy(unit.context.get(old) or unit.context.get(new) or "") for old, new in names)


def _segments_2(unit: Element) -> list[_Segment]:
    return [
        (segment.find("source"), segment.find("target"), segment.get("id"), segment.get("state"))
        for segment in unit.findall("segment")
    ]


def _segments_1(unit: Element) -> list[_Segment]:
    """The marked segments if the target follows them, or else the whole unit."""
    target = unit.find("target")
    state = None if target is None else target.get("state")
    sources, targets = _marked(unit.find("seg-source")), _marked(target)
    by_id = {mark.get("mid"): mark for mark in targets}
    ids = {mark.get("mid") for mark in sources}
    in_step = len(ids) == len(sources) and len(by_id) == len(targets) and by_id.keys() <= ids
    if sources and in_step and (targets or not read_sides(unit, [target], _WITHOUT_CODES)[0][0].strip()):
        return [(mark, by_id.get(mark.get("mid")), mark.get("mid"), state) for mark in sources]
    return [(unit.find("source"), target, None, state)]


def _marked(side: Element | None) -> list[Element]:
    return [] if side is None else [mark for mark in side.iter("mrk") if mark.get("mtype") == "seg"]
