"""XLIFF 1.2 and 2, for reading only: a pair for each segment."""

import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from corpusscore.io.formats.inline_codes import read_sides
from corpusscore.io.formats.tmx import SideVariants, Tags, choose_languages, choose_variants
from corpusscore.io.formats.units import Unit, UnitReader
from corpusscore.io.formats.xml_units import parse_unit, salvaged_text, xml_pieces
from corpusscore.io.languages import LanguagePair, primary, settle, tidy
from corpusscore.io.lines import TextFile
from corpusscore.io.options import InputOptions
from corpusscore.io.reader import Layout, Row
from corpusscore.io.reading import Reading
from corpusscore.text.display import counted

_META_NAMES = ("id", "segment", "state", "original")
_TRANSLATE = re.compile(r"""<(?:[^>"']|"[^"]*+"|'[^']*+')*?\stranslate\s*=\s*["'](\w+)""")
_WITHOUT_CODES = InputOptions(inline_codes="drop")

# The source, the target, the segment's id and its state.
_Segment = tuple[Element | None, Element | None, str | None, str | None]


class XliffReader(UnitReader):
    """An XLIFF file, with a pair in each segment."""

    def __init__(self, text: TextFile, reading: Reading) -> None:
        self.text, self.reading = text, reading
        tag_counts, untranslatable = Counter[Tags](), 0
        for unit in self.units():
            tag_counts[_tags(unit)] += 1
            untranslatable += not _is_translatable(unit)
        # A run that took such units for pairs has numbered them, and must go on doing so.
        if skipped := reading.choose("untranslatable_units", lambda: untranslatable):
            reading.note(
                "skipped", f'Not read in {text.name}: {counted(skipped, "unit")} with translate="no".'
            )
        self._skips = bool(skipped)
        declared = Counter({tags: count for tags, count in tag_counts.items() if all(tags)})
        if len(declared) == 1 and len(set(next(iter(declared)))) == 1:  # such as an English review of English
            declared.clear()
        first = next(iter(declared or tag_counts), ("", ""))

        def guess() -> LanguagePair:
            if declared:
                return choose_languages(declared, first[0], reading.options, text.name)
            return settle((first[0] or None, first[1] or None), reading.options)

        languages = reading.choose("languages", guess)
        self._choices = {tags: choose_variants(tags, *languages) for tags in declared}
        # For a file that does not declare both its languages, beside others that do.
        self._usual = self._choices.get(first, SideVariants(0, 1))
        sides = tuple(primary(tag or "") for tag in languages)
        self.layout = Layout("xliff", "XLIFF", languages, sides, _META_NAMES)

    def pieces(self) -> Iterator[str | Unit]:
        return xml_pieces(self.text, "trans-unit|unit")

    def can_copy(self) -> bool:
        return False

    def rows_of(self, unit: Unit) -> list[Row]:
        if self._skips and not _is_translatable(unit):
            return []
        tree, fault = parse_unit(unit, self.text.name)
        original = unit.context.get("original")
        if tree is None:
            return [Row(salvaged_text(unit), "", fault, (None, None, None, original), unit.text)]
        choice, rows = self._choices.get(_tags(unit), self._usual), []
        for *sides, segment, state in _segments_2(tree) if tree.tag == "unit" else _segments_1(tree):
            chosen = [None if at is None else sides[at] for at in (choice.source, choice.target)]
            (source, target), lost_code = read_sides(tree, chosen, self.reading.options)
            cells = tree.get("id"), segment, state, original
            rows.append(Row(source, target, fault or lost_code, cells, unit.text))
        return rows


def _is_translatable(unit: Unit) -> bool:
    own = _TRANSLATE.match(unit.text)
    return (own[1] if own else unit.context.get("translate")) != "no"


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
