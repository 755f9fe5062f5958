"""Language tags: recognising them, comparing them, and finding them in file names."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from corpusscore.corpus.compression import without_compression_suffix
from corpusscore.corpus.language_codes import LANGUAGES, SCRIPTS
from corpusscore.corpus.options import InputOptions

LanguagePair = tuple[str | None, str | None]

_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?", re.IGNORECASE | re.ASCII)
_NAME = re.compile(r"([^\s(]+)\s*(?:\(([^()]*)\))?")
_SIDE = r"[a-z]{2,3}(?:[-_][A-Z][a-z]{3})?(?:[-_][A-Z]{2})?"
_PAIR = re.compile(rf"(?<![^\W_])(?=({_SIDE})[-_2]({_SIDE})(?:\.|$))")


def language_tag(text: str) -> str | None:
    """The tag for a known language's tag or name ("EN-gb", "eng_Latn", "German"), else None."""
    if tag := _TAG.fullmatch(text):
        if tag[1].lower() in LANGUAGES and (not tag[2] or tag[2].lower() in SCRIPTS):
            return tidy(text)
    elif (name := _NAME.fullmatch(text)) and (code := LANGUAGES.get(name[1].lower())):
        region = name[2] or ""
        return f"{code}-{region}" if re.fullmatch("[A-Z]{2}", region) else code
    return None


def tidy(tag: str) -> str:
    """A tag in its usual letter case: en-GB, zh-Hant."""
    first, *rest = re.split(r"(?=[-_])", tag.strip().lower())
    return first + "".join({3: part.upper(), 5: part.title()}.get(len(part), part) for part in rest)


def subtags(tag: str) -> tuple[str, ...]:
    first, *rest = re.split(r"[-_]", tag.strip().lower())
    return (LANGUAGES.get(first, first), *rest)


def primary(tag: str) -> str:
    """The language alone, by its shortest code: "de" for de-AT, deu_Latn and German."""
    return subtags(tag)[0]


def distance(wanted: str, tag: str) -> int | None:
    """0 for the same tag, 1 for fr-CA where fr is wanted, 2 for the reverse, and None for no match."""
    want, have = subtags(wanted), subtags(tag)
    if want == have:
        return 0
    if have[: len(want)] == want:
        return 1
    return 2 if want[: len(have)] == have else None


def best_matches(wanted: str, tags: Iterable[tuple[int, str]]) -> list[int]:
    """Of numbered tags, the numbers of those that match best."""
    matches = [(gap, index) for index, tag in tags if (gap := distance(wanted, tag)) is not None]
    return [index for gap, index in matches if gap == min(matches)[0]]


def settle(found: LanguagePair, options: InputOptions) -> LanguagePair:
    """The options, filled in from what was found. One that names the other side's language turns the pair."""
    given = (options.source_lang, options.target_lang)
    for side, tag in enumerate(given):
        same, other = found[side], found[1 - side]
        if tag and other and primary(tag) == primary(other) and not (same and primary(same) == primary(tag)):
            found = (found[1], found[0])
            break
    return given[0] or found[0], given[1] or found[1]


def pair_in_name(name: str) -> LanguagePair:
    """The languages of a file named like corpus.en-de.tsv."""
    for source, target in reversed(_PAIR.findall(PurePath(name).name)):
        if language_tag(source) and language_tag(target) and subtags(source) != subtags(target):
            return source, target
    return None, None


def language_suffix(name: str) -> str | None:
    """The language of a file named like train.en or train.de.gz."""
    suffix = PurePath(without_compression_suffix(name)).suffix[1:]
    return None if pair_in_name(suffix)[0] else language_tag(suffix)


def languages_of_sides(source_name: str, target_name: str) -> LanguagePair:
    """The languages in the last part in which two paths differ: train.en.txt, train_de.txt or de/train."""
    parts = [
        re.split(r"[./\\]", without_compression_suffix(name))[::-1] for name in (source_name, target_name)
    ]
    for source, target in zip(*parts, strict=False):
        if source == target:
            continue
        found = _tag_at_an_end(source), _tag_at_an_end(target)
        # One code alone may be chance, as in train.src and train.mt. English is the exception.
        if (all(found) and found[0] != found[1]) or [primary(tag) for tag in found if tag] == ["en"]:
            return found
        break
    return None, None


def _tag_at_an_end(part: str) -> str | None:
    words = re.split(r"(?<=[-_])", part)
    if pair_in_name(part)[0]:  # "en-de" is no English of Germany
        return None
    endings = ["".join(words[start:]) for start in range(len(words))]
    return next(filter(None, map(language_tag, [*endings, words[0].rstrip("-_")])), None)
