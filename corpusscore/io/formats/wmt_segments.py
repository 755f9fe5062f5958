"""The segments of one of WMT's files: the SGML of mteval, IWSLT's XML form of it, or wmt-format-tools' XML.

No parser reads the SGML, whose text holds bare `&` and `<`. So all three are scanned for their few tags.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from html import unescape
from typing import NamedTuple

from corpusscore.errors import InputError
from corpusscore.io.files import NoCorpus
from corpusscore.io.formats.xml_units import WMT_ROOTS
from corpusscore.io.languages import language_tag, tidy
from corpusscore.io.lines import TextFile
from corpusscore.reasons import Fault
from corpusscore.text.display import SURROGATE

SOURCE, REFERENCE, HYPOTHESIS = "source", "reference", "hypothesis"

_ROLES = {"src": SOURCE, "srcset": SOURCE, "ref": REFERENCE, "refset": REFERENCE}
_ROLES |= {"hyp": HYPOTHESIS, "tstset": HYPOTHESIS}
_NAMES = "|".join(sorted({*WMT_ROOTS, *_ROLES, "collection", "supplemental", "doc"}))
# A comment, a tag, or a whole segment. One that lacks its end tag stops where another or its document does.
_TOKEN = re.compile(
    rf"""<!--.*?(?:-->|\Z) | <(?:(?P<seg>seg)|(?P<slash>/?)(?P<name>{_NAMES}))(?=[\s/>])
    (?P<attributes>(?:[^<>"]++|"[^"<]*+")*+)>
    (?(seg)(?:(?<=/>)|(?P<text>.*?)(?:</seg\s*>|(?P<unclosed>)(?=<seg[\s>]|</(?:p|doc)\s*>|\Z))))""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""(?<![\w:-])([\w:-]++)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
_ESCAPED = re.compile(
    r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\dA-Fa-f]{1,6});", re.DOTALL
)
_WRAPPING = re.compile(r"(?<![ \t])[ \t]*+\r?\n\s*")

# A segment's collection, document and id, and how often its author has used these before.
Key = tuple[str, str, str, int]


class Segment(NamedTuple):
    """One `<seg>`, or a line of plain text: a source sentence, or one translation of it."""

    text: str
    fault: Fault | None
    line: int
    span: tuple[int, int] = (0, 0)  # in the file's text
    key: Key = ("", "", "", -1)
    document: Mapping[str, str] = {}  # its attributes
    role: str = SOURCE
    language: str = ""  # if the file says
    author: str | None = None  # the translator or the system


def segments_in(file: TextFile) -> Iterator[Segment]:
    within: dict[str, dict[str, str]] = {}  # the open elements' attributes, outermost first
    seen: Counter[tuple[object, ...]] = Counter()
    text, line, counted_to = file.whole(), 1, 0
    for token in _TOKEN.finditer(text):
        if token["slash"]:
            within.pop(token["name"].lower(), None)
        elif token["name"] and not token[0].endswith("/>"):
            within[token["name"].lower()] = _attributes(token["attributes"])
        elif token["seg"] and "supplemental" not in within:  # what the translators were shown
            line, counted_to = line + text.count("\n", counted_to, token.start()), token.start()
            content, bad_bytes = SURROGATE.subn("\ufffd", token["text"] or "")
            fault = Fault.UNDECODABLE if bad_bytes else None if token["unclosed"] is None else Fault.MALFORMED
            speaker, document = _speaker(within), within.get("doc", {})
            place = (
                within.get("collection", {}).get("id", ""),
                document.get("docid") or document.get("id", ""),
                _attributes(token["attributes"]).get("id", ""),
            )
            key = (*place, seen[speaker, place])
            seen[speaker, place] += 1
            yield Segment(_plain(content), fault, line, token.span(), key, document, *speaker)
    if unclosed := [element for element in within if element in WMT_ROOTS]:
        raise InputError(f"{file.name} is cut short: its <{unclosed[0]}> is never closed.")
    if not seen:
        raise NoCorpus(f"{file.name} has no <seg>, so it is not in WMT's SGML or XML.")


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
