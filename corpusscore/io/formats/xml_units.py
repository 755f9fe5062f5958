"""Walk the units of a TMX or XLIFF file in bounded memory.

Each unit is cut out of the text and parsed alone, so a broken one costs only itself, and an export can copy
the rest exactly. What lies around the units goes through a parser too, which notices a file that is cut
short. Neither parser sees an entity that it could expand, and no DTD is fetched.
"""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from corpusscore.errors import InputError
from corpusscore.io.lines import SURROGATE, TextFile, changed_while_read
from corpusscore.io.options import MAX_RECORD_BYTES, MAX_XML_DEPTH, MIB
from corpusscore.io.reader import Keep
from corpusscore.reasons import Fault

WMT_ROOTS = ("srcset", "refset", "tstset", "mteval", "dataset")

_PROLOG = re.compile(r"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>)*+", re.DOTALL)
_ROOT = re.compile(rf"<(?:[\w.-]+:)?(tmx|xliff)[\s>]|<(?i:{'|'.join(WMT_ROOTS)})(?:\s[^<>]*)?>\s*<")
# The longest tag that may straddle two blocks.
_TAG_CHARACTERS = 65_536
# Outside a unit, these would be text that no row accounts for.
_ONLY_IN_UNITS = frozenset({"tuv", "seg", "segment", "seg-source"})


@dataclass(frozen=True)
class Unit:
    """One translation unit, as the file has it."""

    text: str
    line: int
    context: dict[str, str]  # the attributes of the root, and of the latest header or file element
    translate: str  # "yes" or "no", as the nearest element around it says


def root_of(start: str) -> str | None:
    """The format, "tmx", "xliff" or "wmt", of text that starts such a document."""
    prolog = _PROLOG.match(start)
    root = _ROOT.match(start, prolog.end() if prolog else 0)
    return (root[1] or "wmt") if root else None


class XmlFile:
    """An XML file as a series of units, whose element names match the pattern `unit_names`."""

    def __init__(self, text: TextFile, unit_names: str) -> None:
        self.text, self.file, self.form = text, text.file, text.form
        self._tokens = re.compile(
            r"<(?:!--.*?(?:-->|(?P<open_comment>\Z))|!\[CDATA\[.*?(?:\]\]>|(?P<open_data>\Z))"
            rf"""|(?P<slash>/?)(?:[\w.-]++:)?(?:{unit_names})(?=[\s/>])(?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+>)""",
            re.DOTALL,
        )

    def units(self) -> Iterator[Unit]:
        frame = _Frame(self.file.name)
        line = 1
        for text, is_unit in self._pieces():
            lines = text.count("\n")
            if is_unit:
                yield Unit(text, line, frame.context, frame.translate[-1])
            frame.feed("\n" * lines if is_unit else text)
            line += lines
        frame.close()

    def copy(self, keep: Keep, sink: IO[bytes], edit: Callable[[int, str], str] | None = None) -> None:
        """Write the file without the dropped units and the white space before each.

        `edit` takes a kept unit's number from 1 and its text, and gives what to write.
        """
        sink.write(self.form.bom)
        index, space = 0, ""
        for text, is_unit in self._pieces():
            if is_unit:
                index += 1
                is_kept = index <= len(keep) and keep[index - 1]
                text, space = space + (edit(index, text) if edit else text) if is_kept else "", ""
            else:
                content = text.rstrip(" \t\r\n")
                if content or len(space) > _TAG_CHARACTERS:
                    text, space = space + content, text[len(content) :]
                else:
                    text, space = "", space + text
            sink.write(self.text.encoded(text))
        sink.write(self.text.encoded(space))
        if index != len(keep):
            raise changed_while_read(self.file.name)

    def parse(self, unit: Unit) -> tuple[Element | None, Fault | None]:
        """The unit's tree, or None if it is not well-formed."""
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
        if text.count("<") > MAX_XML_DEPTH and _is_too_deep(tree):
            raise _too_deep(self.file.name, unit.line)
        if ":" in tree.tag:
            for element in tree.iter():
                element.tag = element.tag.rpartition(":")[2]
        return tree, Fault.UNDECODABLE if undecodable else None

    def _pieces(self) -> Iterator[tuple[str, bool]]:
        """The whole text in order, each piece with whether it is a unit."""
        held = ""
        for block in self.text.decoded():
            text, done, opened = held + block, 0, None
            unfinished = None
            for token in self._tokens.finditer(text):
                if token["slash"] is None:
                    if token["open_comment"] is not None or token["open_data"] is not None:
                        unfinished = token.start()
                    elif opened is None:
                        yield text[done : token.end()], False
                        done = token.end()
                elif not token["slash"]:
                    # A unit that is still open here lacks its end tag, and will be found malformed.
                    yield text[done : token.start()], opened is not None
                    done = opened = token.start()
                    if token[0].endswith("/>"):
                        yield token[0], True
                        done, opened = token.end(), None
                elif opened is not None:
                    yield text[done : token.end()], True
                    done, opened = token.end(), None
            if opened is None:
                last_tag = text.rfind("<", max(done, len(text) - _TAG_CHARACTERS))
                safe = unfinished if unfinished is not None else last_tag if last_tag >= 0 else len(text)
                yield text[done:safe], False
                done = safe
            held = text[done:]
            if len(held) > MAX_RECORD_BYTES:
                raise InputError(
                    f"{self.file.name} has a unit or comment over the limit of {MAX_RECORD_BYTES // MIB} MiB."
                )
        yield held, False


def salvaged_text(unit: Unit) -> str:
    """The words of a unit that cannot be parsed, by which people can find it."""
    return SURROGATE.sub("\ufffd", " ".join(re.sub(r"<[^<>]*>", " ", unit.text).split()))


class _Frame:
    """A parser that checks what surrounds the units, and notes the languages that it declares."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.context: dict[str, str] = {}
        self._root: dict[str, str] = {}
        self.translate = ["yes"]  # for each open element
        self._started = False
        self._stray: InputError | None = None
        self._parser = expat.ParserCreate("utf-8")
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        # Otherwise a file's languages may arrive after its units.
        if hasattr(self._parser, "SetReparseDeferralEnabled"):
            self._parser.SetReparseDeferralEnabled(False)

    def feed(self, text: str) -> None:
        if not self._started:  # a blank line before the declaration is common, and harmless
            text, self._started = (
                re.sub(r"\A(\s+)(<\?xml\s.*?\?>)", r"\2\1", text, flags=re.DOTALL),
                bool(text),
            )
        try:
            self._parser.Parse(text.replace("&", "&amp;").encode("utf-8", "replace"), False)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise InputError(
                f"{self.name}:{error.lineno}: the XML is broken outside its units: {cause}."
            ) from None

    def close(self) -> None:
        try:
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            raise InputError(
                f"{self.name} is cut short: the XML stops at line {error.lineno}, unclosed."
            ) from None
        if self._stray:
            raise self._stray

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.translate.append(attributes.get("translate", self.translate[-1]))
        line, depth = self._parser.CurrentLineNumber, len(self.translate) - 1
        if depth > MAX_XML_DEPTH:
            raise _too_deep(self.name, line)
        if tag in _ONLY_IN_UNITS and not self._stray:
            self._stray = InputError(f"{self.name}:{line}: <{tag}> stands outside a translation unit.")
        if depth == 1 or (depth == 2 and tag.rpartition(":")[2] in ("header", "file")):
            self.context = self._root | {name: html.unescape(value) for name, value in attributes.items()}
            self._root = self.context if depth == 1 else self._root

    def _end(self, tag: str) -> None:
        self.translate.pop()


def _is_too_deep(tree: Element) -> bool:
    level = [tree]
    for _ in range(MAX_XML_DEPTH):
        level = [child for element in level for child in element]
    return bool(level)


def _too_deep(name: str, line: int) -> InputError:
    return InputError(f"{name}:{line}: the XML is nested past the depth limit of {MAX_XML_DEPTH} levels.")
