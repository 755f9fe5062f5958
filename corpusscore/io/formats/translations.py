"""Hugging Face's `translation` object, where its keys vary by row."""

from collections.abc import Iterable, Sequence

from corpusscore.io.columns import Columns
from corpusscore.io.headers import TRANSLATION, bare_name, translation_language
from corpusscore.io.languages import LanguagePair, distance
from corpusscore.io.options import InputOptions, Resolved

# A row's source and target, and the tag of each.
Sides = tuple[str | None, str | None, str | None, str | None]


class Translations:
    """The keys of the languages, of which each row has two. The earlier key is a row's source."""

    def __init__(self, keys: Sequence[str], directions: Iterable[Sequence[str | None]]) -> None:
        self.keys = list(keys)
        self.directions: tuple[LanguagePair, ...] = tuple((pair[0], pair[1]) for pair in directions)
        self._tags = {key: translation_language(key) for key in keys}
        self._places = {key: place for place, key in enumerate(keys)}

    def sides(self, texts: dict[str, str]) -> Sides:
        """The pair in a row, given its texts by key. None stands for a side that it lacks."""
        source, target, *_ = (*sorted(texts, key=self._places.__getitem__), "", "")
        return texts.get(source), texts.get(target), self._tags.get(source), self._tags.get(target)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def columns(self, names: Sequence[str]) -> Columns:
        """The table's columns, in which every language counts as a side."""
        places = [names.index(key) for key in self.keys]
        return Columns(tuple(names), places[0], places[1], (None, None), frozenset(places))

    def describe(self) -> Resolved:
        return {"translations": {"keys": self.keys, "directions": list(map(list, self.directions))}}


def restore_translations(resolved: Resolved) -> Translations | None:
    return Translations(**resolved["translations"]) if "translations" in resolved else None


def find_translations(
    names: Sequence[str], filled: Iterable[Sequence[str]], options: InputOptions
) -> Translations | None:
    """The varying keys among `names`, or None if the sides are two columns, or are for the user to choose.

    `filled` gives the names of each row's filled columns. It is read only if there are three languages.
    """
    keys = [name for name in names if name.startswith(TRANSLATION) and translation_language(name)]
    chosen = (options.source_lang and options.target_lang) or options.source_column or options.target_column
    if len(keys) < 3 or chosen:
        return None
    known = set(keys)
    rows: dict[tuple[str, ...], None] = {}
    for row in filled:
        own = tuple(filter(known.__contains__, row))
        if len(own) > 2:
            return None
        rows[own] = None

    def is_wanted(key: str, tag: str | None) -> bool:
        return bool(tag and distance(tag, bare_name(key)) is not None)

    keys.sort(key=lambda key: (not is_wanted(key, options.source_lang), is_wanted(key, options.target_lang)))
    ordered = Translations(keys, ())
    directions = dict.fromkeys(ordered.sides(dict.fromkeys(row, ""))[2:] for row in rows if len(row) == 2)
    return Translations(keys, directions) if len(directions) > 1 else None
