"""Tags and character references that are left on one side of a pair."""

import re
from html.entities import html5

# A word in angle brackets may be a key, a slot or a model's token, as in <Enter>, <name> and <s>. So a bare
# opening tag counts only under one of these names.
_HTML = (
    "a|b|blockquote|body|br|center|code|div|em|font|h[1-6]|hr|html|i|img|li|ol|p|pre|script|small|span|"
    "strong|style|sub|sup|table|tbody|td|th|tr|u|ul"
)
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
_LIKE_A_TAG = re.compile(r"<[^<>]{1,500}>|&lt;|\[/\w+\]|\{\\")
_REFERENCE = re.compile(r"&(#\d{2,7}|#[xX][0-9a-fA-F]{2,6}|[A-Za-z][A-Za-z0-9]{1,30});")
# The Moses tokenizer writes these on purpose, and one language has apostrophes where the other has none.
MOSES_ESCAPES = frozenset({"amp", "lt", "gt", "apos", "quot", "#91", "#93", "#124"})


def lone_markup(source: str, target: str) -> str | None:
    """A tag or a character reference of one side, where the other side has nothing of the kind."""
    for side, other in ((source, target), (target, source)):
        if (tag := _TAG.search(side)) and not (_LIKE_A_TAG.search(other) or _TAG.search(other)):
            return tag[0]
        if "&" in side and not _REFERENCE.search(other):
            for name in _REFERENCE.findall(side):
                if name not in MOSES_ESCAPES and (name.startswith("#") or f"{name};" in html5):
                    return f"&{name};"
    return None


def without_markup(text: str) -> str:
    return _REFERENCE.sub(" ", _TAG.sub(" ", text)) if "<" in text or "&" in text or "{" in text else text
