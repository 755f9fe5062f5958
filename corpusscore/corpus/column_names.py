"""What a column's name says about it."""

import re

from corpusscore.corpus.languages import language_tag

SOURCE, TARGET = 0, 1
# Hugging Face keeps the sides in an object of this name.
TRANSLATION = "translation."

_FILLER = "text|string|sentence|segment|seg|sent|content|phrase|term|side"
_PLAIN = ("source|src", "target|tgt|trg")
_OTHER = (
    "original|orig|input|quelle|quell|ausgangs|origen",
    "translation|translated|output|reference|ziel|übersetzung|cible|traduction|destino|traducción",
)
_LANGUAGE = "lang|language|locale|langcode|languagecode"
_DROPPED = re.compile(
    rf"(?<![^\W_])({'|'.join([_FILLER, *_PLAIN, *_OTHER, _LANGUAGE])})s?(?![^\W_])", re.IGNORECASE
)
_NUMBERED = re.compile(r"(text|sentence|sent|segment|lang|language|col|column|side|l)_?([012ab])")
_ABOUT = re.compile(
    r"(\w*[ _.-])?(id|idx|index|key|no|nr|num|number|line|row|score|label|url|domain|date|status|comments?"
    r"|notes?|description|context|author|file|licen[cs]e|category)|(string|doc|sent|seg|segment|tu|u|uu)id|#"
)


def bare(name: str) -> str:
    return name.removeprefix(TRANSLATION).strip().strip("\"'")


def role_of(name: str, *, plainly: bool = False) -> int | None:
    """SOURCE or TARGET for a name such as src, Target text, sourceString or "Source (en)"."""
    name = bare(name)
    for role in (SOURCE, TARGET):
        words = _PLAIN[role] if plainly else f"{_PLAIN[role]}|{_OTHER[role]}"
        if re.fullmatch(rf"({_FILLER})?({words})s?({_FILLER})?s?", _squashed(name)):
            return role
        if re.search(rf"(?<![^\W_])({words})(?![^\W_])", name.lower()) and language_of(name):
            return role
    return None


def language_of(name: str) -> str | None:
    """The language in a name such as de, en-US, German, text_fr or "Source (en)"."""
    name = bare(name)
    return language_tag(name) or language_tag(_DROPPED.sub("", name).strip(" _-.:#()[]"))


def declares_language(name: str) -> int | None:
    """SOURCE or TARGET for a name such as sourceLang."""
    matches = [re.fullmatch(rf"({words})({_LANGUAGE})", _squashed(name)) for words in _PLAIN]
    return next((role for role, match in enumerate(matches) if match), None)


def is_plain_text_name(name: str) -> bool:
    return bool(re.fullmatch(_FILLER, bare(name).lower()))


def numbered_stem(name: str) -> str | None:
    """ "sentence" for sentence1 or sentence_b."""
    match = _NUMBERED.fullmatch(bare(name).lower())
    return match[1] if match else None


def is_about_the_pair(name: str) -> bool:
    """Whether the name is one of those for what is known of a pair: id, score, comment."""
    return bool(_ABOUT.fullmatch(bare(name).lower()))


def same_name(given: str, name: str) -> bool:
    return bare(given).casefold() == bare(name).casefold()


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())
