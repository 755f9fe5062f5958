"""A user's text, made safe to show: it stays text on a terminal, in a shell and in a spreadsheet."""

import os
import re
import shlex

# What a terminal would obey, what would break a line, and what would reorder the text around it.
# Joiners and direction marks stay: Pashto, Persian and Hebrew are written with them.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

SURROGATE = re.compile("[\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@")

ELLIPSIS = "…"


def printable(text: str) -> str:
    r"""`text` on one line, with each control character spelt out, as in `\t` or `\x1b`."""
    if text.isprintable():
        return text
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode("ascii"), text)


def as_text(name: str) -> str:
    """A file's name as valid Unicode, whatever bytes it has."""
    return SURROGATE.sub("\ufffd", name)


def printable_lines(text: str) -> str:
    """`text` with its line feeds, and every other control character spelt out."""
    return "\n".join(map(printable, text.split("\n")))


def command_line(*words: str | os.PathLike[str]) -> str:
    """A corpusscore command that works as pasted into a shell. Give each path as a Path, and not as text."""
    return " ".join(["corpusscore", *map(_shell_word, words)])


def _shell_word(word: str | os.PathLike[str]) -> str:
    text = os.fspath(word)
    if not isinstance(word, str) and text.startswith("-") and text != "-":
        text = f"./{text}"  # or it would pass for an option
    if not _ACTIVE.search(text):
        return shlex.quote(text)
    quoted = text.replace("\\", "\\\\").replace("'", "\\'")
    spelt = _ACTIVE.sub(lambda found: "".join(f"\\{byte:03o}" for byte in os.fsencode(found[0])), quoted)
    return f"$'{spelt}'"


def shortened(text: str, limit: int) -> str:
    """At most `limit` characters, the last of them an ellipsis if any were left out."""
    return text if len(text) <= limit else text[: limit - 1] + ELLIPSIS


def share(part: float, whole: float) -> str:
    """A percentage that never rounds something to nothing, or nearly all to all."""
    fraction = part / whole if whole else 0.0
    if 0 < fraction < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def spreadsheet_cell(text: str) -> str:
    """`text` as one field of a TSV file that a spreadsheet neither evaluates nor splits."""
    text = printable(text)
    if text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{text}"
    # A quote has a meaning only at the start of a field, where it would swallow the fields after it.
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text
