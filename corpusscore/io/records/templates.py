"""A template: the wording around a sentence, in which the names of languages may vary."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from corpusscore.errors import UsageError
from corpusscore.io.languages import LATIN_NAMES, language_tag
from corpusscore.io.options import InputOptions
from corpusscore.text.display import shortened
from corpusscore.text.translation_words import speaks_of_translating

# Stand-ins for a language's name, for a tag such as >>deu<<, and for other text that varies, such as
# examples. None is a character.
LANGUAGE, GAP, TAG = "\ufdd0", "\ufdd1", "\ufdd2"
QUOTES = "\"'“”„‘’«»「」『』`"

# In lower case a short name is often another word, as is "polish".
_SURE_LETTERS = 6
_WORD = r"[A-Za-zÀ-ž]+"
_PHRASES = "|".join(name for name in LATIN_NAMES if " " in name)
_NAME = rf"(?<![A-Za-zÀ-ž])((?i:{_PHRASES})|[a-z]{{3}}_[A-Z][a-z]{{3}}|{_WORD})"
_VARIETY = r"(?: \(([\w -]{2,24})\))?"
_ANY_NAME = re.compile(_NAME + _VARIETY)
_CODE = r"[a-z]{2,3}(?:[_-][A-Za-z]{2,4})?"
_NO_HTML = r"(?!br|hr|li|t[dhrt]>|h\d|div|em>)"
# The tags of Marian, MADLAD, M2M100 and mBART, and home-made ones that are not HTML's.
_TAG = (
    rf">>{_CODE}<<|<(?:2|to_|lang:){_CODE}>|__{_CODE}__|｟{_CODE}｠|\b[a-z]{{2}}_[A-Z]{{2}}\b|\[{_CODE}\]"
    rf"|<{_NO_HTML}[a-z]{{2}}>(?= )"
)
_OPENING_TAG = rf"{_TAG}|[a-z]{{3}}_[A-Z][a-z]{{3}}(?= )"  # NLLB's is a name anywhere else
# What opens a masked text with tags of any kind: of a language, of a domain, of back-translation.
TAGS = re.compile(rf"(?:{TAG} ?|(?:<{_NO_HTML}\w{{2,}}>|\[[A-Z]{{2,}}\]) )+")
_ANY_TAG = re.compile(_OPENING_TAG)
_OUTER_TAGS = re.compile(rf"\A\s*+(?:(?:{_OPENING_TAG}) *+)+|(?:{_TAG})\s*+\Z")
_CODE_IN_TAG = re.compile(rf"(?:<2|<to_|<lang:|\W+|__)?({_CODE})[\W_]*")
_PATTERNS = {LANGUAGE: _NAME + _VARIETY, GAP: ".*", TAG: f"({_OPENING_TAG})()"}
_SHOWN = str.maketrans({LANGUAGE: "{language}", GAP: "{…}", TAG: "{tag}"})
_FIELDS = dict.fromkeys(("{language}", "{source_lang}", "{target_lang}"), LANGUAGE)
_FIELDS |= {"{…}": GAP, "{...}": GAP, "{tag}": TAG, "\\n": "\n", "\\t": "\t"}
_FIELD = re.compile("|".join(map(re.escape, _FIELDS)))
_SCRIPTS = {"simplified": "zh-Hans", "traditional": "zh-Hant"}


class Found(NamedTuple):
    """Where the sentence is in a text, and the tags of the languages that the wording names, in order."""

    start: int
    end: int
    languages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Template:
    """The wording before a sentence and after it. Without any, the whole text is the sentence."""

    before: str = ""
    after: str = ""
    is_given: bool = False  # by the user, so any word may stand for a language

    def __len__(self) -> int:
        return len(self.before) + len(self.after)

    @cached_property
    def unquoted(self) -> "Template":
        """The same wording without quotes around the sentence."""
        return Template(self.before.rstrip(QUOTES), self.after.lstrip(QUOTES))

    def find(self, text: str) -> Found | None:
        """The sentence in a text that has this wording."""
        if self._longest_word not in text:
            return None
        closing = None
        if self.after.strip() and GAP in self.before:  # the gap would reach into the closing words
            closing = self._closing.search(text)
        if not (opening := self._opening.match(text, 0, closing.start() if closing else len(text))):
            return None
        start, end, names = opening.end(), len(text), opening.groups()
        if self.after.strip():
            if not (closing := closing or self._closing.search(text, start)):
                return None
            end, names = closing.start(), names + closing.groups()
        if (languages := _tags(names)) is None and not self.is_given:
            return None
        inside, (left, right) = text[start:end], self._spaces
        start += len(left) if inside.startswith(left) else len(inside) - len(inside.lstrip())
        end -= len(right) if inside.endswith(right) else len(inside) - len(inside.rstrip())
        return Found(start, max(start, end), languages or ())

    def shown(self, field: str = "{source}") -> str:
        return (self.before + field + self.after).translate(_SHOWN)

    @cached_property
    def asks(self) -> bool:
        """Whether the wording asks for a translation or for a language."""
        return asks(self.before + self.after)

    @cached_property
    def is_tags(self) -> bool:
        return bool(TAGS.fullmatch(self.before)) and not self.after

    @cached_property
    def _longest_word(self) -> str:
        return max(re.split(rf"[\s{LANGUAGE}{GAP}{TAG}]", f"{self.before} {self.after}"), key=len)

    @cached_property
    def _spaces(self) -> tuple[str, str]:
        """What sets the sentence off from the wording."""
        return self.before[len(self.before.rstrip()) :], self.after[: -len(self.after.lstrip()) or None]

    @cached_property
    def _opening(self) -> re.Pattern[str]:
        apart = r"(?!\w)" if re.search(r"\w\s+\Z", self.before) else ""
        if self.before.rstrip() == GAP:  # white space is all that ends the gap
            apart = re.escape(self.before[1:])
        return re.compile(r"\s*+" + _pattern(self.before) + apart if self.before.strip() else "", re.DOTALL)

    @cached_property
    def _closing(self) -> re.Pattern[str]:
        apart = r"(?<!\w)" if re.match(r"\s+\w", self.after) else ""
        return re.compile(apart + _pattern(self.after) + r"\s*+\Z", re.DOTALL)


class Given(NamedTuple):
    """A template of `--template`. With {target}, it also has the wording before the reply and after it."""

    prompt: Template
    reply_mark: Template
    reply: Template


def given_templates(options: InputOptions) -> list[Given]:
    """The user's templates, which may be written as they are printed."""
    found = []
    for text in options.template:
        if text.count("{source}") != 1 or "{target}" in text.partition("{source}")[0]:
            raise UsageError(
                f"--template needs {{source}} once, before any {{target}}, and {shortened(text, 60)!r} does "
                "not have that. For example: --template 'Translate into {language}: {source}'"
            )
        before, after = map(masked, _FIELD.sub(lambda field: _FIELDS[field[0]], text).split("{source}"))
        between, has_reply, end = after.partition("{target}")
        if has_reply and not between.strip(" "):
            raise UsageError("--template needs some wording between {source} and {target}.")
        mark = Template(GAP + between, "", True) if has_reply else Template()
        found.append(Given(Template(before, between, True), mark, Template("", end, True)))
    return found


def asks(text: str) -> bool:
    """Whether a masked text has a language, a tag or a word for translating."""
    return LANGUAGE in text or TAG in text or speaks_of_translating(text)


def masked(text: str) -> str:
    """The text with `TAG` for each language's tag at its ends, and `LANGUAGE` for each language's name."""
    text = _OUTER_TAGS.sub(
        lambda run: _ANY_TAG.sub(lambda tag: TAG if _tag(tag[0], None) else tag[0], run[0]), text
    )
    return _ANY_NAME.sub(lambda name: LANGUAGE if _tag(*name.groups()) else name[0], text)


@lru_cache(maxsize=1024)
def languages_named(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (_tag(*name.groups()) for name in _ANY_NAME.finditer(text)))))


@lru_cache(maxsize=4096)
def _tags(groups: tuple[str | None, ...]) -> tuple[str, ...] | None:
    """The distinct tags for the groups of a match, or None if one of its names is no language's."""
    tags = [_tag(name or "", variety) for name, variety in zip(groups[::2], groups[1::2], strict=True)]
    return tuple(dict.fromkeys(filter(None, tags))) if all(tags) else None


def _tag(name: str, variety: str | None) -> str | None:
    if not name.replace(" ", "").isalpha() and (code := _CODE_IN_TAG.fullmatch(name)):
        is_sure = "_" in name or name.startswith((">>", "<2"))
        return code[1].removesuffix("_XX") if is_sure else language_tag(code[1])
    if name.islower() and (len(name) < _SURE_LETTERS or name == "polish"):
        return None
    tag = LATIN_NAMES.get(name.lower())
    return _SCRIPTS.get((variety or "").lower(), tag) if tag == "zh" else tag


def _pattern(wording: str) -> str:
    """The expression for a wording, whatever the amount of white space."""
    pieces = []
    for piece in re.split(rf"(\s+|[{LANGUAGE}{GAP}{TAG}])", wording.strip()):
        if piece.isspace():
            pieces.append(r"[ \t\r]{0,4}\n\s*" if "\n" in piece else r"\s++")
        else:
            pieces.append(_PATTERNS.get(piece) or re.escape(piece))
    return "".join(pieces)
