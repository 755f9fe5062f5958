"""The language pairs of an input: which tags name one language, and which pairs run the other way round."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.io.languages import LanguagePair, broadened, primary, subtags

UNSTATED = "und"


@dataclass(frozen=True)
class Languages:
    """One language pair, with each way in which the input tags it."""

    source: str | None
    target: str | None
    names: tuple[str, str]  # of the two languages, without regions
    forward: tuple[LanguagePair, ...]
    backward: tuple[LanguagePair, ...] = ()  # these have the target first

    @property
    def name(self) -> str:
        """Such as en-de or en-zh_Hant. It is safe as a folder's name."""
        return "-".join(self.names)

    def reversed(self) -> "Languages":
        return Languages(self.target, self.source, self.names[::-1], self.backward, self.forward)

    def facing(self, source: str | None, target: str | None) -> "Languages":
        """The pair in the direction of these tags, if they are its own the other way round."""
        is_reversed = self.reversed().runs_as(source, target) and not self.runs_as(source, target)
        return self.reversed() if is_reversed else self

    def runs_as(self, source: str | None, target: str | None) -> bool:
        """Whether these are its languages in its direction, whatever their regions."""
        return _primaries(source, target) == _primaries(self.source, self.target)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        forward, backward = (tuple(map(tuple, stored[way])) for way in ("forward", "backward"))
        return cls(stored["source"], stored["target"], tuple(stored["names"]), forward, backward)


def group_directions(directions: Iterable[LanguagePair], *, directed: bool = False) -> list[Languages]:
    """The language pairs of these tags, each in the direction met first. `directed` parts the directions."""
    directions = list(dict.fromkeys(directions))
    name_of = language_names(tag for direction in directions for tag in direction)
    ways: dict[tuple[str, str], tuple[list[LanguagePair], list[LanguagePair]]] = {}
    for source, target in directions:
        names = name_of[source], name_of[target]
        is_backward = not directed and names not in ways and names[::-1] in ways
        ways.setdefault(names[::-1] if is_backward else names, ([], []))[is_backward].append((source, target))
    grouped = []
    for names, (forward, backward) in ways.items():
        sides = zip(*forward, *(tags[::-1] for tags in backward), strict=True)
        source, target = (_common_tag(tags, name) for tags, name in zip(sides, names, strict=True))
        grouped.append(Languages(source, target, names, tuple(forward), tuple(backward)))
    return grouped


def language_names(tags: Iterable[str | None]) -> dict[str | None, str]:
    """A name for each tag's language. It has the script only where the tags give the language several."""
    scripts = {tag: broadened(tag)[1].partition("-")[2] for tag in set(tags) if tag}
    in_use: dict[str, set[str]] = defaultdict(set)
    for tag, script in scripts.items():
        in_use[primary(tag)] |= {script} - {""}
    names: dict[str | None, str] = {None: UNSTATED}
    for tag, script in scripts.items():
        name = (
            f"{primary(tag)}_{script.title()}" if script and len(in_use[primary(tag)]) > 1 else primary(tag)
        )
        names[tag] = re.sub(r"\W", "_", name)
    return names


def respellings(directions: Iterable[LanguagePair]) -> dict[str | None, str]:
    """One spelling for each tag. Where the input mixes OPUS's codes with mtdata's, deu becomes de."""
    tags = {tag for pair in directions for tag in pair if tag}
    known = tags | ({primary(tag) for tag in tags} if any(len(tag) == 2 for tag in tags) else set())
    shortest = {subtags(tag): tag for tag in sorted(known, key=lambda tag: (-len(tag), tag))}
    return {tag: shortest[subtags(tag)] for tag in tags if tag != shortest[subtags(tag)]}


class LanguageIndex:
    """From rows' tags to their language pairs. A row that is too broken to have any goes with the first."""

    def __init__(self, pairs: Sequence[Languages]) -> None:
        self._codes = {
            tags: 2 * number + is_backward
            for number, pair in enumerate(pairs)
            for is_backward, directions in enumerate((pair.forward, pair.backward))
            for tags in directions
        }

    def look_up(
        self, source_langs: Sequence[str | None], target_langs: Sequence[str | None]
    ) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """The number of each row's language pair, and whether the row runs against its direction."""
        rows = zip(source_langs, target_langs, strict=True)
        codes = np.fromiter((self._codes.get(tags, 0) for tags in rows), np.int32, len(source_langs))
        return codes // 2, codes % 2 == 1


def _primaries(source: str | None, target: str | None) -> tuple[str, str]:
    return primary(source or UNSTATED), primary(target or UNSTATED)


def _common_tag(tags: Sequence[str | None], name: str) -> str | None:
    return tags[0] if len(set(tags)) == 1 else name.replace("_", "-")
