"""The corpora among a folder's files, as OPUS and mtdata leave them: which files are two sides of one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import commonpath
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from corpusscore.errors import InputError
from corpusscore.io.files import without_compression_suffix
from corpusscore.io.languages import (
    LanguagePair,
    best_matches,
    language_suffix,
    language_tag,
    pair_in_name,
    primary,
)
from corpusscore.io.options import InputOptions
from corpusscore.text.display import shortened

MTDATA_SIGNATURE = "mtdata.signature.txt"

_ROLES = {"src": 0, "source": 0, "tgt": 1, "trg": 1, "target": 1}
_PLAIN_SUFFIX = re.compile(r"\.(txt|sgm)$", re.IGNORECASE)
_ABOUT_THE_SIDES = re.compile(r"\.(ids|xml|scores?|domains?|meta(\.jsonl|\.tsv)?|stats\.json)$")
_SHARD = re.compile(
    r"((^|[-_.])(part|shard|chunk)[-_.]?\d+.*|[-_.]?\d+-of-\d+.*|(^|[-_.])0\d{2,})$", re.IGNORECASE
)
_TEST_SET = re.compile(
    r"(?<![a-z])((news)?(dev|test|devtest)s?|val|valid|validation)(?![a-z])", re.IGNORECASE
)
_TRAINING_SET = re.compile(r"(?<![a-z])train(ing)?(?![a-z])", re.IGNORECASE)
_LISTED_CHARACTERS = 200


@dataclass(frozen=True)
class Part:
    """One file that holds both sides, or a source's and a target's, by their names in the folder."""

    files: tuple[str, ...]
    corpus: str
    options: Mapping[str, Any] = field(default_factory=dict)  # of `InputOptions`, for this part alone

    @property
    def name(self) -> str:
        return " + ".join(self.files)


class _Side(NamedTuple):
    name: str
    stem: str  # what the other side's name has too
    tag: str  # its language, or a key of `_ROLES`


def find_parts(
    names: Sequence[str], is_one_side: Callable[[str], bool], where: str, options: InputOptions
) -> list[Part]:
    """The parts that these files make, in their order. `is_one_side` judges a file by its content."""
    by_stem = defaultdict(list)
    for side in filter(None, map(_as_side, names)):
        by_stem[side.stem].append(side)
    paired: dict[str, list[Part]] = {}
    for stem, named in by_stem.items():
        sides = [side for side in named if len(named) > 1 and is_one_side(side.name)]
        if len(sides) > 1:
            paired |= {side.name: [] for side in sides}
            paired[sides[0].name] = _pair_up(stem, sides, where, options)
    parts = [part for name in names for part in paired.get(name, [Part((name,), _stem_of_table(name))])]
    return _named(parts, PurePosixPath(where).name)


def beside_the_data(names: Collection[str]) -> list[str]:
    """The files that hold ids and scores of line-aligned files, and mtdata's errors and merged copy."""
    stems = Counter(side.stem for side in map(_as_side, names) if side)
    plain = {name: without_compression_suffix(name) for name in names}
    found = [
        name
        for name, plain_name in plain.items()
        if (suffix := _ABOUT_THE_SIDES.search(plain_name)) and stems[plain_name[: suffix.start()]] > 1
    ]
    for root in (name.removesuffix(MTDATA_SIGNATURE) for name in names if name.endswith(MTDATA_SIGNATURE)):
        has_parts = any(name.startswith(f"{root}train-parts/") for name in names)
        unread = r"mono-.*/.*|errors\.tsv" + (r"|train\.[^/]*" if has_parts else "")
        found += [name for name in names if re.fullmatch(f"{re.escape(root)}({unread})", name)]
    return list(dict.fromkeys(found))


def held_out_among(names: Collection[str]) -> list[str]:
    """The files that are named like test or dev sets, unless all are."""
    shared = len(commonpath(names)) if names else 0
    found = [name for name in names if _TEST_SET.search(name, shared) and not is_training_name(name[shared:])]
    return found if len(found) < len(names) else []


def is_training_name(name: str) -> bool:
    """Whether a path says that it is training data. Of "train" and "test", the one nearer its end counts."""
    last = [*_TRAINING_SET.finditer(name)][-1:]
    return "train-parts/" in name or (bool(last) and not _TEST_SET.search(name, last[0].end()))


def pair_in_path(name: str) -> LanguagePair:
    """The languages in a file's name, or else in that of the nearest folder that has any."""
    pairs = map(pair_in_name, reversed(PurePosixPath(name).parts))
    return next((pair for pair in pairs if all(pair)), (None, None))


def language_of_side(name: str) -> str | None:
    """The language of a file named like train.de, or like Books.en-gez.gez, whose pair confirms it."""
    *_, pair, suffix = ["", *without_compression_suffix(name).split(".")]
    return suffix if "-" in pair and suffix in pair.split("-") else language_suffix(name)


def _as_side(name: str) -> _Side | None:
    """The file as one side, if it is named like train.de, train.src, train_de.txt or de/train.txt."""
    path = PurePosixPath(without_compression_suffix(name))
    plain = _PLAIN_SUFFIX.sub("", str(path))
    stem, _, suffix = plain.rpartition(".")
    if stem and (tag := suffix if suffix in _ROLES else language_of_side(PurePosixPath(plain).name)):
        return _Side(name, re.sub(r"[-.](src|ref)$", "", stem), tag)
    if plain == str(path) and path.suffix:
        return None
    ending = re.fullmatch(r"(?:(.*)[-_/])?([A-Za-z]+)", plain)
    if ending and (tag := ending[2] if ending[2] in _ROLES else language_tag(ending[2])):
        return _Side(name, ending[1] or "", tag)
    if tag := language_tag(path.parent.name):
        return _Side(name, str(path.parent.parent / PurePosixPath(plain).name), tag)
    return None


def _pair_up(stem: str, sides: Sequence[_Side], where: str, options: InputOptions) -> list[Part]:
    """The pair of two sides. Of more languages, each is paired with the one asked for, or with English."""
    tags = [side.tag for side in sides]
    if sorted(_ROLES.get(tag, -1) for tag in tags) == [0, 1]:
        files = tuple(side.name for side in sorted(sides, key=lambda side: _ROLES[side.tag]))
        named = dict(zip(("source_lang", "target_lang"), pair_in_path(stem), strict=True))
        return [Part(files, stem, named if all(named.values()) else {})]

    def matching(wanted: str | None) -> list[int]:
        return best_matches(wanted, enumerate(tags))[:1] if wanted else []

    sources, targets = matching(options.source_lang), matching(options.target_lang)
    if not (sources or targets):
        in_stem = re.findall(r"([^-./]+)-([^-./]+)$", stem)
        first = pair_in_path(stem)[0] or (in_stem[0][0] if in_stem and {*in_stem[0]} == {*tags} else None)
        sources = matching(first) or matching("en") or ([0] if len(sides) == 2 else [])
    if not (sources or targets) or len(set(tags)) < len(tags) or _ROLES.keys() & set(tags):
        names = shortened(", ".join(side.name for side in sides), _LISTED_CHARACTERS)
        raise InputError(
            f"It is not clear which of {names} in {where} are each other's translations. Choose with "
            "--source-lang, or list the corpora in a config file."
        )
    rest = [at for at in range(len(sides)) if at not in (*sources, *targets)]
    return [
        Part(
            (sides[source].name, sides[target].name),
            stem
            if len(sides) == 2
            else f"{stem}.{primary(tags[source])}-{primary(tags[target])}".lstrip("."),
            {"source_lang": tags[source], "target_lang": tags[target]},
        )
        for source in sources or rest
        for target in targets or rest
    ]


def _stem_of_table(name: str) -> str:
    """The name without the suffixes of its format. That of corpus.en-de is none."""
    path = PurePosixPath(without_compression_suffix(name))
    stem = str(path) if all(pair_in_name(path.suffix[1:])) else str(path.with_suffix(""))
    return re.sub(r"\.(txt|tmx|tsv|snappy)$", "", stem)


def _named(parts: Sequence[Part], folder: str) -> list[Part]:
    """The parts with the shards of a corpus under one name. Others that share a name keep their suffixes."""
    uses = Counter(part.corpus for part in parts)
    named = []
    for part in parts:
        parent, _, stem = part.corpus.rpartition("/")
        if _SHARD.search(stem):
            corpus = "/".join(filter(None, [parent, _SHARD.sub("", stem)]))
        else:
            corpus = part.corpus if uses[part.corpus] == 1 else part.name
        named.append(replace(part, corpus=corpus or folder))
    return named
