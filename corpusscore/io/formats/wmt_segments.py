"""The segments of one of WMT's files: the SGML of mteval, IWSLT's XML form of it, or wmt-format-tools' XML.

No parser reads the SGML, whose text holds bare `&` and `<`. So all three are scanned for their few tags.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from html import unescape
from typing import IO

from corpusscore.errors import InputError
from corpusscore.io.files import NoCorpus
from corpusscore.io.formats.xml_units import WMT_ROOTS
from corpusscore.io.languages import language_tag, tidy
from corpusscore.io.lines import SURROGATE, TextFile
from corpusscore.reasons import Fault

SOURCE, REFERENCE, HYPOTHESIS = "source", "reference", "hypothesis"

_ROLES = {"src": SOURCE, "srcset": SOURCE, "ref": REFERENCE, "refset": REFERENCE}
_ROLES |= {"hyp": HYPOTHESIS, "tstset": HYPOTHESIS}
_NAMES = "|".join(sorted({*WMT_ROOTS, *_ROLES, "collection", "supplemental", "doc", "seg"}))
_TAG = re.compile(
    rf"""<!--.*?(?:-->|\Z)|<(/?)({_NAMES})(?=[\s/>])((?:[^<>"]++|"[^"<]*+")*+)>""", re.IGNORECASE | re.DOTALL
)
_SEGMENT_END = re.compile(r"<(/seg\s*>|seg[\s>]|/(?:p|doc)\s*>)|\Z", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(?<![\w:-])([\w:-]++)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
_ESCAPED = re.compile(
    r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\dA-Fa-f]{1,6});", re.DOTALL
)
_WRAPPING = re.compile(r"(?<![ \t])[ \t]*+\r?\n\s*")

# A segment's collection, document and id, and how often its author has used these before.
Key = tuple[str, str, str, int]


@dataclass(frozen=True, slots=True)
class Segment:
    """One `<seg>`: a source sentence, or one translation of it."""

    text: str
    key: Key
    role: str
    language: str  # "" if the file does not say
    author: str | None  # the translator or the system
    document: dict[str, str]  # its attributes
    line: int
    span: tuple[int, int]  # in the file's text
    fault: Fault | None


class WmtFile:
    """A file of segments, which is held in memory."""

    def __init__(self, file: TextFile) -> None:
        self.xml, self._text = file, file.whole()
        self.segments = list(_segments(self._text, file.name))
        if not self.segments:
            raise NoCorpus(f"{file.name} has no <seg>, so it is not in WMT's SGML or XML.")

    def copy(self, dropped: Container[tuple[int, int]], sink: IO[bytes]) -> None:
        """Write the file without the segments at these spans and the white space before each."""
        pieces, done = [], 0
        for start, end in (segment.span for segment in self.segments if segment.span in dropped):
            pieces.append(self._text[done:start].rstrip(" \t\r\n"))
            done = end
        sink.write(self.xml.form.bom + self.xml.encoded("".join([*pieces, self._text[done:]])))


def _segments(text: str, name: str) -> Iterator[Segment]:
    within: dict[str, dict[str, str]] = {}  # the open elements' attributes, outermost first
    seen: Counter[tuple[object, ...]] = Counter()
    at, line, counted_to = 0, 1, 0
    while tag := _TAG.search(text, at):
        at, element, is_empty = tag.end(), (tag[2] or "").lower(), tag[0].endswith("/>")
        if tag[1]:
            within.pop(element, None)
        elif element == "seg":
            end = _SEGMENT_END.search(text, at)
            assert end
            closed = is_empty or (end[1] or "").lower().startswith("/seg")
            content, bad_bytes = SURROGATE.subn("\ufffd", "" if is_empty else text[at : end.start()])
            at = at if is_empty else end.end() if closed else end.start()
            line, counted_to = line + text.count("\n", counted_to, tag.start()), tag.start()
            if "supplemental" in within:  # what the translators were shown, such as a glossary
                continue
            role, language, author = _speaker(within)
            document = within.get("doc", {})
            place = (
                within.get("collection", {}).get("id", ""),
                document.get("docid") or document.get("id", ""),
                _attributes(tag[3]).get("id", ""),
            )
            key = (*place, seen[role, language, author, place])
            seen[role, language, author, place] += 1
            fault = Fault.UNDECODABLE if bad_bytes else None if closed else Fault.MALFORMED
            span = (tag.start(), at)
            yield Segment(_plain(content), key, role, language, author, document, line, span, fault)
        elif element and not is_empty:
            within[element] = _attributes(tag[3])
    if unclosed := [element for element in within if element in WMT_ROOTS]:
        raise InputError(f"{name} is cut short: its <{unclosed[0]}> is never closed.")


def _speaker(within: dict[str, dict[str, str]]) -> tuple[str, str, str | None]:
    """The role, the language and the author of the segments inside these elements."""
    element = next((element for element in reversed(within) if element in _ROLES), "src")
    role = _ROLES[element]
    stated = within.get("doc", {}) | within.get(element, {})
    language = stated.get("lang") or stated.get("srclang" if role == SOURCE else "trglang") or "any"
    author = next(filter(None, map(stated.get, ("translator", "system", "refid", "sysid"))), None)
    return role, "" if language == "any" else language_tag(language) or tidy(language), author


def _attributes(text: str) -> dict[str, str]:
    found = _ATTRIBUTE.findall(SURROGATE.sub("\ufffd", text))
    return {name.lower(): _plain("".join(values)) for name, *values in found}


def _plain(text: str) -> str:
    """A segment's text. The white space around it, and a line break within it, are the file's layout."""
    text = _WRAPPING.sub(" ", text.strip(" \t\r\n"))
    return _ESCAPED.sub(lambda escaped: unescape(escaped[0]) if escaped[1] is None else escaped[1], text)
