"""What is published of a language's writing: its scripts, its alphabet and a sample of its text."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import regex

from corpusscore.io.languages import broadened, primary, subtags
from corpusscore.text.scripts import script_of_subtag

# With more letters it is a syllabary, or Han, and which of them a text has depends on its subject.
MAX_LETTERS = 100
# Modifier letters are left out, since apostrophes are typed for them, and so are the accents that NFC joins.
_LETTER = regex.compile(r"(?![\u0300-\u036f])[\p{Ll}\p{Lo}\p{M}]")


class Alphabet(NamedTuple):
    """A language's letters in one script, folded, and running text. Both are empty if it is not known."""

    letters: frozenset[str] = frozenset()
    sample: str = ""


def scripts_of_tag(tag: str | None) -> frozenset[str]:
    """The script that a tag states, as sat_Olck and zh-TW do, or else those of its language, if known."""
    parts = (part for each in broadened(tag) for part in subtags(each)[1:]) if tag else ()
    if stated := next(filter(None, map(script_of_subtag, parts)), None):
        return frozenset([stated])
    return frozenset(script for script, entry in _entries(primary(tag or "")).items() if not entry.historical)


@cache
def alphabet_of(tag: str | None, script: str) -> Alphabet:
    if entry := _entries(primary(tag or "")).get(script):
        letters = frozenset(_LETTER.findall(folded(entry.exemplar_chars.base + entry.exemplar_chars.marks)))
        if len(letters) <= MAX_LETTERS and "-" not in entry.exemplar_chars.base:
            return Alphabet(letters, " ".join(text for _, text in entry.sample_text.ListFields()))
    return Alphabet()


def folded(text: str) -> str:
    """The text in lower case. Turkish's own i's count as one, and Romanian's two forms of s and t."""
    return text.replace("İ", "ı").lower().replace("ș", "ş").replace("ț", "ţ")


@cache
def _entries(language: str) -> dict[str, Any]:
    """The language's entries in gflanguages, by script. Its own loader would parse all 1,700."""
    if not language:
        return {}
    from gflanguages import LanguageProto, text_format

    paths = (files("gflanguages.data") / "languages").iterdir()
    own = (path for path in paths if path.name.startswith(f"{language}_"))
    entries = (text_format.Parse(path.read_text("utf-8"), LanguageProto()) for path in own)
    return {entry.script: entry for entry in entries if script_of_subtag(entry.script) == entry.script}
