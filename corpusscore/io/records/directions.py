"""Which way records translate: from the languages that their wording names, and from their text."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from corpusscore.io.identifier import NO_LANGUAGE, identifier, known_group, language_group, likelihoods
from corpusscore.io.languages import LanguagePair

CHARACTERS_READ = 200
MIN_CONFIDENCE = 0.8
# With fewer votes than this, a wording runs as the others do.
MIN_VOTES = 5
# A direction needs so many votes and this share of them: with fewer, the identifier may have erred.
MIN_OWN_VOTES, MIN_OWN_SHARE = 3, 0.02
# Pairs that run against what their wording asks for are noise for `score` to find, up to this share.
MAX_SWAPPED_SHARE = 0.2

_IMPOSSIBLE = 1e-20


@dataclass(frozen=True)
class Wording:
    """The languages that some records name, in the order of their wording, and a sample of their pairs."""

    names: tuple[str, ...]
    pairs: Sequence[tuple[str, str]]
    records: int
    systems: Sequence[str]  # each pair's system prompt
    asks_one_way: bool  # it says which way to translate, as "Translate: " does not
    has_columns: bool  # that state each record's languages

    @cached_property
    def readings(self) -> list[LanguagePair]:
        """What each pair's sides read as, where that is sure."""
        return [(_if_sure(*source), _if_sure(*target)) for source, target in self._guesses]

    @cached_property
    def _guesses(self) -> list[list[tuple[str, float]]]:
        return [[identifier().classify(text[:CHARACTERS_READ]) for text in pair] for pair in self.pairs]

    @property
    def stays_in_one_language(self) -> bool:
        """Whether most pairs read as one language, unless they are said to be in two that may look alike."""
        names = self.names
        if self.has_columns or (len(names) == 2 and (_is_same(*names) or not all(map(known_group, names)))):
            return False
        return 2 * sum(_is_same(one, other) for (one, _), (other, _) in self._guesses) > len(self.pairs)

    @cached_property
    def votes(self) -> list[LanguagePair | None]:
        """The direction that each pair shows, if any."""
        return [None if _is_same(*pair) else self._vote(*pair) for pair in self.readings]

    @property
    def is_one_way(self) -> bool:
        """Whether the wording asks for one direction, and under each system prompt for the same."""
        counts = Counter(compress(zip(self.systems, self.votes, strict=True), self.votes))
        leads = {
            system: vote for (system, vote), count in counts.most_common()[::-1] if count >= MIN_OWN_VOTES
        }
        return self.asks_one_way and len({*leads.values()}) <= 1

    def _vote(self, source: str | None, target: str | None) -> LanguagePair | None:
        if len(self.names) == 2:
            first, second = self.names
            lead = _is_same(source, first) + _is_same(target, second)
            lead -= _is_same(source, second) + _is_same(target, first)
            return ((first, second) if lead > 0 else (second, first)) if lead else None
        if not self.names:
            return (source, target) if source and target else None
        (named,) = self.names
        if _is_same(source, named) or (not known_group(named) and target == "en"):
            return (named, target) if target else None
        return (source, named) if source else None


def find_directions(
    wordings: Sequence[Wording], known: Iterable[LanguagePair] = ()
) -> tuple[list[list[LanguagePair]], dict[str, str]]:
    """Each wording's directions, and what the identifier takes a language for if it does not know it."""
    aliases = _aliases(wordings)
    # A language keeps the tag under which any wording names it.
    tags = {language_group(name): name for wording in wordings for name in wording.names}
    tags = {label: name for name, label in aliases.items()} | tags
    votes = [Counter(_respelt(vote, each.names, tags) for vote in each.votes if vote) for each in wordings]
    found = [_voted(each, wording.is_one_way) for each, wording in zip(votes, wordings, strict=True)]
    usual = Counter(known)
    for wording, directions in zip(wordings, found, strict=True):
        usual.update(dict.fromkeys(directions, wording.records))
    for at in sorted(range(len(wordings)), key=lambda at: (-len(wordings[at].names), -wordings[at].records)):
        if not found[at]:
            found[at] = [_like_the_others(wordings[at], votes[at], usual)]
            usual[found[at][0]] += wordings[at].records
    return found, aliases


def likeliest(
    directions: Sequence[LanguagePair], aliases: Mapping[str, str], source: str, target: str
) -> int:
    """The number of the direction in which a pair reads best."""
    chances = [likelihoods(text[:CHARACTERS_READ], _IMPOSSIBLE) for text in (source, target)]

    def fit(at: int) -> float:
        groups = (aliases.get(tag or "") or known_group(tag) or "" for tag in directions[at])
        return sum(
            math.log(side.get(group, _IMPOSSIBLE)) for side, group in zip(chances, groups, strict=True)
        )

    return max(range(len(directions)), key=fit)


def _respelt(vote: LanguagePair, names: Sequence[str], tags: Mapping[str, str]) -> LanguagePair:
    source, target = (tag and (tag if tag in names else tags.get(language_group(tag), tag)) for tag in vote)
    return source, target


def _voted(votes: Counter[LanguagePair], is_one_way: bool) -> list[LanguagePair]:
    """The directions that the votes bear out, the commonest first."""
    if votes.total() < MIN_VOTES:
        return []
    (usual, _), *others = votes.most_common()

    def least_share(pair: LanguagePair) -> float:
        if is_one_way and (pair[0] == usual[1] or pair[1] == usual[0]):
            return MAX_SWAPPED_SHARE
        return 0 if pair == usual[::-1] else MIN_OWN_SHARE

    own = (pair for pair, count in others if count >= max(MIN_OWN_VOTES, least_share(pair) * votes.total()))
    return [usual, *own]


def _like_the_others(
    wording: Wording, votes: Counter[LanguagePair], usual: Counter[LanguagePair]
) -> LanguagePair:
    """The direction of a wording that has too few records to show it, or too short ones."""
    names = wording.names
    own = [pair for pair, _ in votes.most_common()]
    if len(names) == 2:
        return own[0] if own else (names[0], names[1])
    # One name is mostly the target's.
    fitting = sorted(
        (pair for pair in usual if {*names} <= {*pair}), key=lambda pair: (pair[1] not in names, -usual[pair])
    )
    choices = [pair for pair in own if pair in usual] + fitting + (own if names else [])
    return choices[0] if choices else (None, names[0] if names else None)


def _aliases(wordings: Sequence[Wording]) -> dict[str, str]:
    labels: dict[str, Counter[str]] = {}
    for wording in wordings:
        for direction, _ in Counter(filter(None, wording.votes)).most_common(1):
            for side, tag in enumerate(direction):
                if tag and not known_group(tag):
                    read = (label for pair in wording.readings if (label := pair[side]))
                    labels.setdefault(tag, Counter()).update(map(language_group, read))
    return {tag: counts.most_common(1)[0][0] for tag, counts in labels.items() if counts}


def _if_sure(label: str, confidence: float) -> str | None:
    return language_group(label) if confidence >= MIN_CONFIDENCE and label != NO_LANGUAGE else None


def _is_same(tag: str | None, other: str | None) -> bool:
    return bool(tag and other and language_group(tag) == language_group(other))
