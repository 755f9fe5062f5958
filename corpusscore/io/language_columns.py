"""Columns that give each row of a table its own languages."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.headers import SOURCE, TARGET, bare_name, declares_language
from corpusscore.io.languages import LanguagePair, language_tag, pair_in_name, primary, tidy
from corpusscore.io.options import MAX_LANGUAGE_PAIRS, Resolved

_BOTH = re.compile(r"lp|pair|direction|(lang|language)[ _-]?(pair|direction)|langs|languages")
_NUMBERED = re.compile(r"(?:lang|language)[ _-]?([12])")
_EITHER = re.compile(r"(lang|language)([ _-]?(code|id))?|locale")
# Under such a column's name, a code need not be in our table.
_CODE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{2,8}){0,2}", re.IGNORECASE | re.ASCII)
# So many rows of each language show which side a lone column speaks of.
_ROWS_READ, _CHARACTERS_READ = 10, 200


@dataclass(frozen=True)
class LanguageColumns:
    """The columns of the source's and of the target's language, or one column twice if it holds both."""

    names: tuple[str | None, str | None]
    otherwise: LanguagePair  # for a side without a column

    def languages(self, chunk: Chunk) -> list[list[str | None]]:
        """The sources' tags, and the targets'."""
        if self.names[SOURCE] == self.names[TARGET]:
            pairs = list(map(_pair_in, chunk.meta[self.names[SOURCE] or ""]))
            return [[pair[side] for pair in pairs] for side in (SOURCE, TARGET)]
        return [
            list(map(_tag_in, chunk.meta[name])) if name else [tag] * len(chunk)
            for name, tag in zip(self.names, self.otherwise, strict=True)
        ]

    def describe(self) -> Resolved:
        return {"names": list(self.names), "otherwise": list(self.otherwise)}

    @classmethod
    def restore(cls, resolved: Resolved) -> Self:
        return cls(tuple(resolved["names"]), tuple(resolved["otherwise"]))


def find_language_columns(
    meta_names: Sequence[str], known: LanguagePair, chunks: Iterable[Chunk]
) -> LanguageColumns | None:
    """The columns that name languages, if any. Only a lone column such as `lang` makes it read `chunks`."""
    names = {name: bare_name(name).lower() for name in meta_names}
    source, target = (
        next((name for name, plain in names.items() if _side_named(plain) == side), None)
        for side in (SOURCE, TARGET)
    )
    if source or target:
        return LanguageColumns((source, target), known)
    if all(known):
        return None
    for name, plain in names.items():
        if _BOTH.fullmatch(plain):
            return LanguageColumns((name, name), known)
    lone = next((name for name, plain in names.items() if _EITHER.fullmatch(plain)), None)
    if lone is None or (side := _side_described(lone, chunks)) is None:
        return None
    return LanguageColumns((lone, None) if side == SOURCE else (None, lone), known)


def directions_in(chunks: Iterable[Chunk], columns: LanguageColumns, name: str) -> list[LanguagePair]:
    """The tags of the rows that hold a pair, in the order met. Blank cells beside one pair add no other."""
    found: dict[LanguagePair, None] = {}
    for chunk in chunks:
        for row, (source, target) in enumerate(zip(*columns.languages(chunk), strict=True)):
            is_new = (source, target) not in found
            if is_new and row not in chunk.faults and chunk.sources[row] and chunk.targets[row]:
                found[source, target] = None
        if len(found) > MAX_LANGUAGE_PAIRS:
            raise InputError(
                f"{name} names over {MAX_LANGUAGE_PAIRS:,} language pairs. If its columns are not languages, "
                "give --source-lang and --target-lang."
            )
    stated = [
        pair for pair in found if all(tag or not at for tag, at in zip(pair, columns.names, strict=True))
    ]
    return stated if len(stated) <= 1 else list(found)


def _side_named(name: str) -> int | None:
    numbered = _NUMBERED.fullmatch(name)
    return int(numbered[1]) - 1 if numbered else declares_language(name)


def _side_described(column: str, chunks: Iterable[Chunk]) -> int | None:
    """The side whose text changes its language with the column. The column may be about neither."""
    texts: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for chunk in chunks:
        for cell, source, target in zip(chunk.meta[column], chunk.sources, chunk.targets, strict=True):
            if (tag := _tag_in(cell)) and len(texts[tag]) < _ROWS_READ:
                texts[tag].append((source[:_CHARACTERS_READ], target[:_CHARACTERS_READ]))
    if len(texts) < 2:
        return None

    import py3langid

    for side in (TARGET, SOURCE):
        read = {
            tag: py3langid.classify(" ".join(row[side] for row in rows))[0] for tag, rows in texts.items()
        }
        if len({label for tag, label in read.items() if label == primary(tag)}) >= 2:
            return side
    return None


@lru_cache(maxsize=4096)
def _tag_in(cell: str | None) -> str | None:
    text = (cell or "").strip()
    return language_tag(text) or (tidy(text) if _CODE.fullmatch(text) else None)


@lru_cache(maxsize=MAX_LANGUAGE_PAIRS)
def _pair_in(cell: str | None) -> LanguagePair:
    return pair_in_name(re.sub(r"\s*(->|→|[>|/,])\s*", "-", (cell or "").strip()))
