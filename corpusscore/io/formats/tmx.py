"""TMX translation memories, and the choice of two among their languages, which XLIFF and WMT share."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element

from corpusscore.errors import InputError
from corpusscore.io.formats.inline_codes import read_sides
from corpusscore.io.formats.units import Unit, UnitReader
from corpusscore.io.formats.xml_units import parse_unit, salvaged_text, xml_pieces
from corpusscore.io.languages import LanguagePair, best_matches, distance, primary, tidy
from corpusscore.io.lines import TextFile
from corpusscore.io.options import InputOptions
from corpusscore.io.reader import Layout, Row
from corpusscore.io.reading import Reading
from corpusscore.text.display import counted, printable

# Counting the tags needs no tree, which makes it several times faster than reading.
_VARIANT_TAG = re.compile(r"""<(?:[\w.-]+:)?tuv\s[^<>]*?(?<![\w-])lang\s*=\s*["']\s*([\w-]+)""")
_COMMENT = re.compile(r"<!--.*?-->|<!\[CDATA\[.*?\]\]>", re.DOTALL)
# The attributes and properties of the first units become columns.
_SAMPLE_UNITS, _MAX_PROPERTIES = 1_000, 30
_ALTERNATIVES = "alternatives"
_LISTED_TAGS = 40

_tidy = lru_cache(maxsize=1024)(tidy)

Tags = tuple[str, ...]  # those of one unit, in order


class SideVariants(NamedTuple):
    """Which of a unit's variants are its sides, by index."""

    source: int | None
    target: int | None
    alternatives: tuple[int, ...] = ()  # that match a side as well as the one taken


class TmxReader(UnitReader):
    """A TMX file, with a pair in each unit. If it has no two languages, each unit has its own."""

    def __init__(self, text: TextFile, reading: Reading) -> None:
        self.text, self.reading, self.lines, options = text, reading, array("q"), reading.options
        tag_counts: Counter[Tags] = Counter()
        first_lines: dict[Tags, int] = {}
        names: dict[str, str] = {}
        declared = ""
        for unit in self.units():
            xml = _COMMENT.sub("", unit.text) if "<!" in unit.text else unit.text
            tags = tuple(map(_tidy, _VARIANT_TAG.findall(xml)))
            tag_counts[tags] += 1
            first_lines.setdefault(tags, unit.line)
            self.lines.append(unit.line)
            declared = _tidy(unit.context.get("srclang", ""))
            if len(self.lines) <= _SAMPLE_UNITS and (tree := parse_unit(unit, text.name)[0]) is not None:
                names |= _properties(tree)
            elif "id" not in names and "tuid" in xml[: xml.find(">")]:
                names["id"] = ""
        if self.lines and not any(tag_counts):
            raise InputError(f"{text.name} has no <tuv> with an xml:lang, so its sides cannot be told apart.")

        def guess() -> LanguagePair:
            try:
                return choose_languages(tag_counts, declared, options, text.name)
            except InputError:
                if _have_own_pairs(tag_counts, options):
                    return None, None
                raise

        self._languages, self._first = reading.choose("languages", guess), options.source_lang or declared
        self._varies = not any(self._languages)
        self._choices = {tags: choose_variants(tags, *self._direction(tags)) for tags in tag_counts}
        meta_names = sorted(names, key=lambda name: name != "id")[:_MAX_PROPERTIES]
        if any(choice.alternatives for choice in self._choices.values()) and _ALTERNATIVES not in meta_names:
            meta_names.append(_ALTERNATIVES)
        sides = tuple(primary(tag or "") for tag in self._languages)
        both = (tags for tags, choice in self._choices.items() if self._varies and choice.target is not None)
        directions = tuple(dict.fromkeys(map(self._direction, both)))
        self.layout = Layout("tmx", "TMX", self._languages, sides, tuple(meta_names), directions)
        self._review(tag_counts, first_lines)

    def pieces(self) -> Iterator[str | Unit]:
        return xml_pieces(self.text, "tu")

    def pairs_in(self, unit: Unit) -> int:
        return 1

    def rows_of(self, unit: Unit) -> list[Row]:
        tree, fault = parse_unit(unit, self.text.name)
        names, options = self.layout.meta_names, self.reading.options
        if tree is None:
            return [Row(salvaged_text(unit), "", fault, [None] * (len(names) + 2 * self._varies), unit.text)]
        variants = tree.findall("tuv")
        tags = tuple(_tidy(variant.get("xml:lang") or variant.get("lang") or "") for variant in variants)
        choice = self._choices.get(tags) or choose_variants(tags, *self._direction(tags))
        sides = [None if at is None else variants[at].find("seg") for at in (choice.source, choice.target)]
        (source, target), lost_code = read_sides(tree, sides, options)
        properties = _properties(tree) if names else {}
        if choice.alternatives:
            texts, _ = read_sides(tree, [variants[at].find("seg") for at in choice.alternatives], options)
            others = (f"{tags[at]}: {text}" for at, text in zip(choice.alternatives, texts, strict=True))
            properties[_ALTERNATIVES] = " | ".join(others)
        languages = self._direction(tags) if self._varies else ()
        return [Row(source, target, fault or lost_code, [*map(properties.get, names), *languages], unit.text)]

    def _direction(self, tags: Tags) -> LanguagePair:
        """The languages of one unit. The source that the options or the header name goes first."""
        if not self._varies:
            return self._languages
        last = self.reading.options.target_lang
        ordered = sorted(tags, key=lambda tag: (_is_in(tag, last), not _is_in(tag, self._first)))
        source = next(iter(ordered), None)
        return source, next((tag for tag in ordered if not _is_in(tag, source)), None)

    def _review(self, tag_counts: Counter[Tags], first_lines: dict[Tags, int]) -> None:
        name, choices, note = self.text.name, self._choices, self.reading.note
        if doubled := [tags for tags in tag_counts if choices[tags].alternatives]:
            which = dict.fromkeys(tags[at] for tags in doubled for at in choices[tags].alternatives)
            note(
                "alternatives",
                f"{name} has alternative translations ({', '.join(which)}) in "
                f"{counted(sum(tag_counts[tags] for tags in doubled), 'unit')}, the first at line "
                f"{first_lines[doubled[0]]}. The first variant was read; meta_alternatives holds the others.",
            )
        if unread := dict.fromkeys(
            tag
            for tags, choice in choices.items()
            for at, tag in enumerate(tags)
            if at not in (choice.source, choice.target, *choice.alternatives)
        ):
            note(
                "alternatives",
                f"{name} also has text in {printable(', '.join(unread))}, which was not read. "
                "--source-lang and --target-lang choose among these alternatives; a TMX export keeps all.",
            )
        source, target = self._languages
        if source and not target:
            note("one_language", f"{name} has text in {source} only, so every target is empty.")


def choose_languages(
    tag_counts: Counter[Tags], declared: str, options: InputOptions, name: str
) -> LanguagePair:
    """The source and target languages of a translation memory.

    `tag_counts` counts the units by their tags, and `declared` is the source language that the file names.
    """
    tags = list(dict.fromkeys(tag for unit in tag_counts for tag in unit))
    source, target = options.source_lang, options.target_lang
    for wanted in (source, target):
        if wanted and len(tags) > 1 and not best_matches(wanted, enumerate(tags)):
            raise _refusal(tag_counts, name, f"has no text in {wanted}")
    if not source:
        others = _other_than(target, tags)
        if named := [tag for tag in others if _is_in(tag, declared)]:
            others = named if len(set(map(primary, tags))) > 1 else [named[0]]
            others = [declared] if declared in named and _occur_together(named, tag_counts) else others
        elif not target and len(set(map(primary, tags))) == 2:
            others = [tag for tag in tags if primary(tag) == primary(tags[0])]
        elif not target and len(tags) == 2:
            others = tags[:1]
        source = _one_language(others, tag_counts, name, "source")
    return source, target or _one_language(_other_than(source, tags), tag_counts, name, "target")


def choose_variants(tags: Tags, source: str | None, target: str | None) -> SideVariants:
    """The variants of a unit to read. An exact tag beats a prefix, and no variant serves both sides."""
    sources, targets = (_candidates(tags, *languages) for languages in ((source, target), (target, source)))
    targets = [at for at in targets if at not in sources[:1]]
    alternatives = tuple(at for at in dict.fromkeys(sources[1:] + targets[1:]) if at not in targets[:1])
    return SideVariants(next(iter(sources), None), next(iter(targets), None), alternatives)


def _have_own_pairs(tag_counts: Counter[Tags], options: InputOptions) -> bool:
    """Whether the units are in several pairs of languages, among which the options do not choose."""
    pairs = {frozenset(map(primary, tags)) for tags in tag_counts}
    wanted = {primary(tag) for tag in (options.source_lang, options.target_lang) if tag}
    is_open = len(wanted) < 2 and wanted <= frozenset().union(*pairs)
    return is_open and max(map(len, pairs)) == 2 and sum(len(two) == 2 for two in pairs) > 1


def _is_in(tag: str, language: str | None) -> bool:
    return bool(language) and primary(tag) == primary(language or "")


def _properties(unit: Element) -> dict[str, str]:
    found = {"id" if name == "tuid" else name: value for name, value in unit.attrib.items()}
    for child in unit:
        if child.tag in ("prop", "note"):
            name = child.get("type") or child.tag
            found[name] = f"{found[name]} | {child.text or ''}" if name in found else child.text or ""
    return found


def _candidates(tags: Tags, wanted: str | None, other: str | None) -> list[int]:
    if wanted is None:
        return []
    taken = other if other and distance(wanted, other) != 0 else None
    return best_matches(
        wanted, [(at, tag) for at, tag in enumerate(tags) if not taken or distance(taken, tag) != 0]
    )


def _other_than(taken: str | None, tags: Sequence[str]) -> list[str]:
    """The other languages, or in a memory of one language its other regions."""
    if not taken:
        return list(tags)
    others = [tag for tag in tags if primary(tag) != primary(taken)]
    return others or [tag for tag in tags if distance(taken, tag) != 0 and len(tags) > 1]


def _one_language(tags: Sequence[str], tag_counts: Counter[Tags], name: str, side: str) -> str | None:
    if len(tags) <= 1:
        return next(iter(tags), None)
    languages = set(map(primary, tags))
    if len(languages) > 1 or (_occur_together(tags, tag_counts) and not languages & set(tags)):
        raise _refusal(tag_counts, name, f"has several languages that may be the {side}")
    return languages.pop()


def _occur_together(tags: Sequence[str], tag_counts: Counter[Tags]) -> bool:
    return any(len(set(unit) & set(tags)) > 1 for unit in tag_counts)


def _refusal(tag_counts: Counter[Tags], name: str, problem: str) -> InputError:
    counts: Counter[str] = Counter()
    for unit, count in tag_counts.items():
        counts.update(dict.fromkeys(unit, count))
    listed = ", ".join(
        f"{printable(tag)} ({counted(n, 'unit')})" for tag, n in counts.most_common(_LISTED_TAGS)
    )
    return InputError(f"{name} {problem}. Choose with --source-lang and --target-lang among: {listed}.")
