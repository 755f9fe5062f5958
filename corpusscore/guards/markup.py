"""Tags and character references, and whether both sides have the same."""

import re
from collections import Counter
from collections.abc import Hashable
from html import unescape
from html.entities import html5

from corpusscore.guards.mismatch import NO_MISMATCH, Mismatch

# A word in angle brackets may be a key, a slot or a model's token, as in <Enter>, <name> and <s>. So a bare
# opening tag counts only under one of these names, or where the pair closes it.
_HTML = (
    "a|b|blockquote|body|br|center|code|div|em|font|h[1-6]|hr|html|i|img|li|ol|p|pre|script|small|span|"
    "strong|style|sub|sup|table|tbody|td|th|tr|u|ul"
)
# A stored signal reads numbers through `without_markup`, so these two patterns never change.
_TAG = re.compile(
    rf"""<(?:{_HTML})>
    | </(?!s>)[a-z][\w:-]*>
    | <[a-z][\w:-]*\s?/>
    | <[a-z][\w:-]*\s+[\w:-]+=[^<>]{{0,500}}>
    | <!--
    | \[/(?:b|i|u|url|img|quote|code|color|size|caption)\]
    | \{{\\[a-z]+\d*\}}""",
    re.IGNORECASE | re.VERBOSE,
)
_REFERENCE = re.compile(r"&(#\d{2,7}|#[xX][0-9a-fA-F]{2,6}|[A-Za-z][A-Za-z0-9]{1,30});")

_BBCODE = "b|i|u|url|img|quote|code|color|size|caption"
# Tokenisers leave spaces inside the brackets.
_LIKE_A_TAG = re.compile(
    rf"""<\ ?(?P<closing>/?)\ ?(?P<name>[a-z][\w:-]*|\d{{1,2}})(?P<rest>(?:\s[^<>]{{0,500}}|/\ ?)?)>
    | \[(?P<bb_closing>/?)(?P<bb_name>{_BBCODE})(?:=[^\[\]]{{0,500}})?\]
    | <!-- | \{{\\[a-z]+\d*\}}""",
    re.IGNORECASE | re.VERBOSE,
)
_ID = re.compile(r"""\b(?:id|i|x|data-l10n-name)=["']?([\w-]+)""")
_SYNONYMS = {"strong": "b", "em": "i"}
# HTML lets these go without an end tag.
_NEED_NO_END = frozenset({"br", "hr", "img", "p", "li", "td", "th", "tr", "dd", "dt"})

# The Moses tokenizer writes these on purpose, and one language has apostrophes where the other has none.
_MOSES_ESCAPES = frozenset({"amp", "lt", "gt", "apos", "quot", "#91", "#93", "#124"})
_ANY_REFERENCE = re.compile(r"&(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,30});")
# Text that passed through several tools is escaped several times over, as in &amp;apos;.
MAX_ESCAPINGS = 3
# Pairing them is quadratic, and a side with more is a whole page.
MAX_TAGS = 200


def markup_mismatch(source: str, target: str) -> Mismatch:
    """The tags that one side lacks or leaves unpaired, or else a character reference of one side only."""
    return _tag_mismatch(source, target) or Mismatch(
        _lone_references(source, target), _lone_references(target, source)
    )


def has_tags(text: str) -> bool:
    return bool(_TAG.search(text))


def without_markup(text: str) -> str:
    """The text with a space in place of each tag and character reference."""
    return _REFERENCE.sub(" ", _TAG.sub(" ", text)) if "<" in text or "&" in text or "{" in text else text


def without_tags(text: str) -> str:
    """The text with a space in place of each tag, those of its own making included."""
    return _LIKE_A_TAG.sub(" ", text) if has_tags(text) else text


def unescaped(text: str, spared: str = "") -> str:
    """The text with its character references decoded, but for those of the `spared` characters."""

    def decode(found: re.Match[str]) -> str:
        characters = unescape(found[0]) if _is_known(found[1]) else ""
        return found[0] if characters in ("", "\ufffd", *spared) else characters

    for _ in range(MAX_ESCAPINGS):
        if "&" in text:
            text = _ANY_REFERENCE.sub(decode, text)
    return text


def _is_known(name: str) -> bool:
    return name.startswith("#") or f"{name};" in html5


def _lone_references(side: str, other: str) -> list[str]:
    if "&" not in side or _REFERENCE.search(other):
        return []
    names = dict.fromkeys(_REFERENCE.findall(side))
    return [f"&{name};" for name in names if name not in _MOSES_ESCAPES and _is_known(name)]


def _tag_mismatch(source: str, target: str) -> Mismatch:
    source, target = unescaped(source), unescaped(target)
    if not has_tags(source) and not has_tags(target) and not re.search(r"</\d", source + target):
        return NO_MISMATCH
    sides = [list(_LIKE_A_TAG.finditer(text)) for text in (source, target)]
    names = {_name(tag) for side in sides for tag in side if has_tags(tag[0]) or _closes(tag)}
    return Mismatch.between(*(_tags([tag for tag in side if _name(tag) in names]) for side in sides))


def _tags(tags: list[re.Match[str]]) -> dict[Hashable, str]:
    """Which tags a side has, and which of them lack their partner. Their order and number are free."""
    present: dict[Hashable, str] = {}
    unpaired: list[re.Match[str]] = []
    opened: list[re.Match[str]] = []
    for tag in tags[:MAX_TAGS]:
        name, rest = _name(tag), tag["rest"] or ""
        if not _closes(tag):
            present.setdefault((name, *_ID.findall(rest)), tag[0])
        if name in _NEED_NO_END or rest.rstrip().endswith("/") or name == tag[0]:
            continue
        if not _closes(tag):
            opened.append(tag)
        elif name in map(_name, opened):
            while _name(innermost := opened.pop()) != name:
                unpaired.append(innermost)
        else:
            unpaired.append(tag)
    seen: Counter[Hashable] = Counter()
    for tag in unpaired + opened:
        kind = _name(tag), _closes(tag)
        seen[kind] += 1
        present[kind, seen[kind]] = f"unpaired {tag[0]}"
    return present


def _name(tag: re.Match[str]) -> str:
    name = (tag["name"] or tag["bb_name"] or "").lower()
    return _SYNONYMS.get(name, name) or tag[0]


def _closes(tag: re.Match[str]) -> bool:
    """Whether this is an end tag. </s> is a model's token."""
    return bool(tag["closing"] or tag["bb_closing"]) and tag[0] != "</s>"
