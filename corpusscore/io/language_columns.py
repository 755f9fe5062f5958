"""Columns that give each row of a table its own languages."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.headers import SOURCE, TARGET, declares_language, language_of, side_of
from corpusscore.io.identifier import identifier
from corpusscore.io.languages import LanguagePair, language_tag, pair_in_name, primary, tidy
from corpusscore.io.options import MAX_LANGUAGE_PAIRS

_BOTH = re.compile(r"lp|pair|direction|(lang|language)[ _-]?(pair|direction)|langs|languages", re.IGNORECASE)
_EITHER = re.compile(r"(lang|language)([ _-]?(code|id))?|locale", re.IGNORECASE)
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


def find_language_columns(
    rows: Callable[[], Iterable[Chunk]],
    meta_names: Sequence[str],
    known: LanguagePair,
    sides: Sequence[str],
    name: str,
) -> dict[str, Any] | None:
    """The fields of the `LanguageColumns`, if there are any, and the `directions` that the rows have.

    Blank cells beside one pair of languages add no other.
    """
    if not (names := _columns_named(rows, meta_names, known)):
        return None
    names = names[::-1] if side_of(sides[SOURCE]) == TARGET and names[SOURCE] != names[TARGET] else names
    columns, found = LanguageColumns(names, known), dict[LanguagePair, None]()
    for chunk in rows():
        for row, (source, target) in enumerate(zip(*columns.languages(chunk), strict=True)):
            is_new = (source, target) not in found
            if is_new and row not in chunk.faults and chunk.sources[row] and chunk.targets[row]:
                found[source, target] = None
        if len(found) > MAX_LANGUAGE_PAIRS:
            raise InputError(
                f"{name} names over {MAX_LANGUAGE_PAIRS:,} language pairs. If its columns are not languages, "
                "give --source-lang and --target-lang."
            )
    stated = [pair for pair in found if all(tag or not at for tag, at in zip(pair, names, strict=True))]
    if len(stated) <= 1 and (not stated or all(map(language_of, sides))):
        return None
    return {"names": names, "otherwise": known, "directions": stated if len(stated) == 1 else list(found)}


def _columns_named(
    rows: Callable[[], Iterable[Chunk]], meta_names: Sequence[str], known: LanguagePair
) -> tuple[str | None, str | None] | None:
    source, target = (
        next((name for name in meta_names if declares_language(name) == side), None)
        for side in (SOURCE, TARGET)
    )
    if source or target or all(known):
        return (source, target) if source or target else None
    both, lone = (next(filter(pattern.fullmatch, meta_names), None) for pattern in (_BOTH, _EITHER))
    if both or not lone:
        return (both, both) if both else None
    return {SOURCE: (lone, None), TARGET: (None, lone)}.get(_side_described(lone, rows()))


def _side_described(column: str, chunks: Iterable[Chunk]) -> int:
    """The side whose text changes its language with the column. It is -1 if the column is about neither."""
    texts: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for chunk in chunks:
        for cell, source, target in zip(chunk.meta[column], chunk.sources, chunk.targets, strict=True):
            if (tag := _tag_in(cell)) and len(texts[tag]) < _ROWS_READ:
                texts[tag].append((source[:_CHARACTERS_READ], target[:_CHARACTERS_READ]))
    for side in (TARGET, SOURCE) if len(texts) > 1 else ():
        read = {
            tag: identifier().classify(" ".join(row[side] for row in rows))[0] for tag, rows in texts.items()
        }
        if len({label for tag, label in read.items() if label == primary(tag)}) >= 2:
            return side
    return -1


@lru_cache(maxsize=4096)
def _tag_in(cell: str | None) -> str | None:
    text = (cell or "").strip()
    return language_tag(text) or (tidy(text) if _CODE.fullmatch(text) else None)


@lru_cache(maxsize=MAX_LANGUAGE_PAIRS)
def _pair_in(cell: str | None) -> LanguagePair:
    return pair_in_name(re.sub(r"\s*(->|→|[>|/,])\s*", "-", (cell or "").strip()))
