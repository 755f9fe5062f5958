"""The text of a segment in TMX or XLIFF, with its inline codes: the placeholders and tags of the original."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple
from xml.etree.ElementTree import Element

from corpusscore.io.options import CODES_AS_FIRST_READ, InputOptions
from corpusscore.reasons import Fault
from corpusscore.text.display import SURROGATE

_ALONE = frozenset({"ph", "x", "ut"})
_OPENING = frozenset({"bpt", "bx", "sc"})
_CLOSING = frozenset({"ept", "ex", "ec"})
_AROUND = frozenset({"g", "pc"})
_CODES = _ALONE | _OPENING | _CLOSING | {"it", "lb"}

_BREAK_TYPE = re.compile(r"(?:\w+[:-])?(?:lb|pb|cb|br|tab|line-?break)", re.IGNORECASE)
_BREAK = re.compile(r"(?:\s|</?(?:br|lb|w:br|tab)\b[^<>]*>|\\[nrt]|\\(?:line|par|tab)\b)++", re.IGNORECASE)


class _Piece(NamedTuple):
    """A stretch of a segment's text, or one inline code."""

    text: str
    is_code: bool = False
    stands_alone: bool = False  # as a placeholder does, and not as one of two tags
    is_break: bool = False


def read_sides(
    unit: Element, sides: Sequence[Element | None], options: InputOptions
) -> tuple[list[str], Fault | None]:
    """The text of each of a unit's `sides`, and PLACEHOLDERS if one has more placeholders than another."""
    if not any(side is not None and len(side) for side in sides):
        return ["" if side is None else side.text or "" for side in sides], None
    reading = _Reading(unit)
    pieces = [[] if side is None else reading.pieces(side) for side in sides]
    texts = [_joined(side, options.inline_codes) for side in pieces]
    counts = {
        sum(piece.stands_alone and not piece.is_break for piece in side)
        for side, text in zip(pieces, texts, strict=True)
        if text.strip()
    }
    return texts, Fault.PLACEHOLDERS if len(counts) > 1 and options.inline_codes in (None, "keep") else None


class _Reading:
    """The pieces of one unit's segments. A code that the file does not spell out is numbered alike in all."""

    def __init__(self, unit: Element) -> None:
        self._data = {data.get("id"): _content(data) for data in unit.iter("data")}
        text = "".join(unit.itertext())
        self._free = (number for number in count(1) if f"{{{number}}}" not in text)
        self._numbers: dict[tuple[bool, str | int], int] = {}

    def pieces(self, side: Element) -> list[_Piece]:
        self._unnamed = count()
        self._opened: dict[str | None, int] = {}
        return list(self._within(side))

    def _within(self, element: Element) -> Iterator[_Piece]:
        yield _Piece(element.text or "")
        for child in element:
            if child.tag == "cp":
                yield _Piece(_character(child))
            elif child.tag in _CODES:
                yield self._code(child)
            elif child.tag in _AROUND:
                number = self._number(child, stands_alone=False)
                yield _Piece(self._native(child, "Start") or f"<g{number}>", is_code=True)
                yield from self._within(child)
                yield _Piece(self._native(child, "End") or f"</g{number}>", is_code=True)
            elif child.get("mtype") != "x-sdl-deleted":
                yield from self._within(child)
            yield _Piece(child.tail or "")

    def _code(self, code: Element) -> _Piece:
        native = _content(code) or self._native(code)
        types = filter(None, map(code.get, ("type", "ctype", "subType")))
        if code.tag == "lb" or any(map(_BREAK_TYPE.fullmatch, types)) or _BREAK.fullmatch(native):
            return _Piece(native.strip(), is_code=True, stands_alone=True, is_break=True)
        if code.tag in _ALONE:
            return _Piece(
                native or f"{{{self._number(code, stands_alone=True)}}}", is_code=True, stands_alone=True
            )
        link = next(filter(None, map(code.get, ("i", "rid", "startRef", "id"))), None)
        if code.tag in _CLOSING or code.get("pos") in ("end", "close"):
            number = self._opened.pop(link, None) or self._number(code, stands_alone=False)
            return _Piece(native or f"</g{number}>", is_code=True)
        self._opened[link] = self._number(code, stands_alone=False)
        return _Piece(native or f"<g{self._opened[link]}>", is_code=True)

    def _native(self, code: Element, end: str = "") -> str:
        """What the original has in the code's place, where an attribute says so."""
        stated = map(code.get, (f"disp{end}", f"equiv{end}", f"equiv{end}-text"))
        return next(filter(None, (self._data.get(code.get(f"dataRef{end}", "")), *stated)), "")

    def _number(self, code: Element, *, stands_alone: bool) -> int:
        key = stands_alone, code.get("x") or code.get("id") or next(self._unnamed)
        if key not in self._numbers:
            self._numbers[key] = next(self._free)
        return self._numbers[key]


def _joined(pieces: Sequence[_Piece], inline_codes: str | None) -> str:
    """The pieces as one text, with a space wherever words would otherwise run together."""
    if inline_codes == CODES_AS_FIRST_READ:
        return "".join(piece.text for piece in pieces if not piece.is_code)
    parts: list[str] = []
    apart = left_out = False
    for text, is_code, stands_alone, is_break in pieces:
        if not text or (is_code and inline_codes == "drop"):
            apart, left_out = apart or is_break, left_out or stands_alone
            continue
        meeting = parts[-1][-1] + text[0] if parts else " "
        if (apart or is_break or (left_out and meeting.isalnum())) and not any(map(str.isspace, meeting)):
            parts.append(" ")
        parts.append(text)
        apart, left_out = is_break, False
    return "".join(parts)


def _content(element: Element) -> str:
    inner = (
        (_character(child) if child.tag == "cp" else _content(child)) + (child.tail or "")
        for child in element
    )
    return "".join([element.text or "", *inner])


def _character(element: Element) -> str:
    """The character of a <cp>, which is how XLIFF 2 writes one that XML forbids."""
    try:
        return SURROGATE.sub("\ufffd", chr(int(element.get("hex", ""), 16)))
    except (ValueError, OverflowError):
        return "\ufffd"
