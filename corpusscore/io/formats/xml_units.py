"""Walk the units of a TMX or XLIFF file in bounded memory.

What lies around the units goes through a parser too, which notices a file that is cut short. No parser sees
an entity that it could expand, and no DTD is fetched.
"""

import html
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from corpusscore.errors import InputError
from corpusscore.io.formats.units import Unit
from corpusscore.io.lines import TextFile
from corpusscore.io.options import MAX_RECORD_BYTES, MAX_XML_DEPTH, MIB
from corpusscore.reasons import Fault
from corpusscore.text.display import SURROGATE

WMT_ROOTS = ("srcset", "refset", "tstset", "mteval", "dataset")

_PROLOG = r"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>)*+"
_ROOT = re.compile(
    rf"{_PROLOG}<(?:(?:[\w.-]+:)?(tmx|xliff)[\s>]|(?i:{'|'.join(WMT_ROOTS)})(?:\s[^<>]*)?>\s*<)", re.DOTALL
)
_COMMENT_OR_DATA = r"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)"
# Between the units, a piece is a tag and the text after it, up to this size: a file may embed its original.
_PIECE_CHARACTERS = 65_536
# Outside a unit, these would be text that no row accounts for.
_ONLY_IN_UNITS = frozenset({"tuv", "seg", "segment", "seg-source"})


def root_of(start: str) -> str | None:
    """The format, "tmx", "xliff" or "wmt", of text that starts such a document."""
    return (root[1] or "wmt") if (root := _ROOT.match(start)) else None


def xml_pieces(text: TextFile, unit_names: str) -> Iterator[str | Unit]:
    """The whole text in order. The elements whose names match the pattern `unit_names` are its units."""
    contexts: list[dict[str, str]] = [{}]  # within each open element
    line, withheld = 1, 0  # the lines that the parser has not seen

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(contexts) > MAX_XML_DEPTH:
            raise _too_deep(text.name, line)
        if tag in _ONLY_IN_UNITS:
            raise InputError(f"{text.name}:{line}: <{tag}> stands outside a translation unit.")
        contexts.append(contexts[-1] | {name: html.unescape(value) for name, value in attributes.items()})
        if tag.rpartition(":")[2] == "header":  # it speaks for the body beside it
            contexts[-2] = contexts[-1]

    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: contexts.pop()
    if hasattr(parser, "SetReparseDeferralEnabled"):  # or a file's languages may arrive after its units
        parser.SetReparseDeferralEnabled(False)
    for piece, is_unit in _cut(text, unit_names):
        if is_unit or piece.isspace():  # a blank line before the declaration is common, and harmless
            withheld += piece.count("\n")
        else:
            try:
                parser.Parse(piece.replace("&", "&amp;").encode("utf-8", "replace"), False)
            except expat.ExpatError as error:
                cause = f"the XML is broken outside its units: {expat.ErrorString(error.code)}"
                raise InputError(f"{text.name}:{withheld + error.lineno}: {cause}.") from None
        yield Unit(piece, line, contexts[-1]) if is_unit else piece
        last, line = line, line + piece.count("\n")
    try:
        parser.Parse(b"", True)
    except expat.ExpatError:
        raise InputError(
            f"{text.name} is cut short, or a tag or comment at line {last} is never closed."
        ) from None


def parse_unit(unit: Unit, name: str) -> tuple[Element | None, Fault | None]:
    """The tree of a unit of the file `name`, or None if it is not well-formed."""
    text, undecodable = SURROGATE.subn("\ufffd", unit.text)
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text, True)
    except expat.ExpatError:
        return None, Fault.MALFORMED
    tree = builder.close()
    if text.count("<") > MAX_XML_DEPTH:
        level = [tree]
        for _ in range(MAX_XML_DEPTH):
            level = [child for element in level for child in element]
        if level:
            raise _too_deep(name, unit.line)
    if ":" in tree.tag:
        for element in tree.iter():
            element.tag = element.tag.rpartition(":")[2]
    return tree, Fault.UNDECODABLE if undecodable else None


def salvaged_text(unit: Unit) -> str:
    """The words of a unit that cannot be parsed, by which people can find it."""
    return SURROGATE.sub("\ufffd", " ".join(re.sub(r"<[^<>]*>", " ", unit.text).split()))


def _cut(text: TextFile, unit_names: str) -> Iterator[tuple[str, bool]]:
    """The pieces, each with whether it is a unit. A unit that lacks its end tag stops at the next one."""
    tag = rf"""(?:[\w.-]++:)?(?:{unit_names})(?=[\s/>])(?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+>"""
    unit = rf"<{tag}(?:(?<=/>)|[^<]*+(?:(?:{_COMMENT_OR_DATA}|<(?!/?{tag}))[^<]*+)*(?:</{tag})?)"
    pieces = re.compile(rf"({unit})|{_COMMENT_OR_DATA}|.[^<]{{0,{_PIECE_CHARACTERS}}}", re.DOTALL)
    held, is_unit = "", False  # the last piece, which may go on in the next block
    for block in text.decoded():
        *whole, (held, is_unit) = (
            (piece[0], bool(piece.lastindex)) for piece in pieces.finditer(held + block)
        )
        yield from whole
        if len(held) > MAX_RECORD_BYTES:
            raise InputError(
                f"{text.name} has a unit or comment over the limit of {MAX_RECORD_BYTES // MIB} MiB."
            )
    yield held, is_unit


def _too_deep(name: str, line: int) -> InputError:
    return InputError(f"{name}:{line}: the XML is nested past the depth limit of {MAX_XML_DEPTH} levels.")
