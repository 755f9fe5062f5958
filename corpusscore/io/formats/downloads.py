"""The corpora among a folder's files, as OPUS and mtdata leave them: which files are two sides of one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e|copying|changelog|citation|notice|(md5|sha\d*)sums?)(\.(txt|rst))?"
    r"|.*\.(md|crc|tmp|bak|lock|log|md5|sha\d*|ya?ml|html?|py|sh|pot|bib)|(dataset_infos?|run)\.json",
    re.IGNORECASE,
)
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

    files: Sequence[str]
    corpus: str
    options: Mapping[str, Any] = field(default_factory=dict)  # of `InputOptions`, for this part alone

    @property
    def name(self) -> str:
        return " + ".join(self.files)


class _Side(NamedTuple):
    name: str
    stem: str  # what the other side's name has too
    tag: str  # its language, or a key of `_ROLES`
    is_reference: bool = False  # as WMT's name says, beside the language


def sorted_out(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The files that may hold pairs, with part-2 before part-10, and the others that a user may miss.

    By name, a file is none if it is paperwork, ids or scores of line-aligned files, or mtdata's merged copy.
    """
    ordered = sorted(names, key=lambda name: (re.sub(r"[0-9]+", lambda run: run[0].zfill(20), name), name))
    visible = [name for name in ordered if not is_hidden(name)]
    sides = {name: side for name in visible if (side := _as_side(name))}
    stems = Counter(side.stem for side in sides.values())
    roots = (name.removesuffix(MTDATA_SIGNATURE) for name in visible if name.endswith(MTDATA_SIGNATURE))
    mtdata = "|".join(
        rf"{re.escape(root)}(mono-.*/.*|errors\.tsv|{MTDATA_SIGNATURE}"
        + r"|train\.[^/]*" * any(name.startswith(f"{root}train-parts/") for name in visible)
        + ")"
        for root in roots
    )

    def may_hold_pairs(name: str) -> bool:
        about = _ABOUT_THE_SIDES.search(plain := without_compression_suffix(name))
        if (about and stems[plain[: about.start()]] > 1) or re.fullmatch(mtdata, name):
            return False
        # Bashkir is bak, and Serbo-Croatian sh.
        return not is_paperwork(name) or bool(language_suffix(name) and stems[sides[name].stem] > 1)

    data = dict.fromkeys(filter(may_hold_pairs, visible))
    return list(data), [*filter(may_be_hidden_data, ordered), *(name for name in visible if name not in data)]


def is_hidden(name: str) -> bool:
    """Whether tools left it beside the data: .DS_Store, _SUCCESS, __MACOSX/, Excel's ~$ files."""
    return any(part.startswith((".", "_", "~$")) for part in PurePosixPath(name).parts)


def may_be_hidden_data(name: str) -> bool:
    """Whether only Spark's custom hides it, as it does _old.tsv and _old/, which its owner may not know."""
    return bool(re.search(r"(^|/)_[^/]*[./]", name)) and "__MACOSX/" not in name


def is_paperwork(name: str) -> bool:
    """Whether the name is that of a README, a licence, a checksum, a backup or the like."""
    return bool(_PAPERWORK.fullmatch(PurePosixPath(name).name))


def find_parts(
    names: Sequence[str], sides_among: Callable[[list[str]], list[str]], where: str, options: InputOptions
) -> list[Part]:
    """The parts that these files make, in their order. `sides_among` judges namesakes by their content."""
    by_stem: dict[str, dict[str, _Side]] = defaultdict(dict)
    for side in filter(None, map(_as_side, names)):
        by_stem[side.stem][side.name] = side
    paired: dict[str, list[Part]] = {name: [] for name in names if is_paperwork(name)}
    for stem, named in by_stem.items():
        if len(named) > 1 and len(sides := [named[name] for name in sides_among(list(named))]) > 1:
            paired |= {side.name: [] for side in sides}
            paired[sides[0].name] = _pair_up(stem, sides, where, options)
    parts = [part for name in names for part in paired.get(name, [Part((name,), _stem_of_table(name))])]
    return _named(parts, PurePosixPath(where).name)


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


def _as_side(name: str) -> _Side | None:
    """The file as one side, if it is named like train.de, train.src, train_de.txt or de/train.txt."""
    path = PurePosixPath(without_compression_suffix(name))
    pieces = path.name.split(".")
    for at in range(len(pieces) - 1, 0, -1):
        # A pair such as that of Books.en-gez.gez confirms a code that is not in our table.
        is_sure = pieces[at] in _ROLES or ("-" in pieces[at - 1] and pieces[at] in pieces[at - 1].split("-"))
        if tag := pieces[at] if is_sure else language_suffix(f"a.{pieces[at]}"):
            stem, is_wmts = re.subn(r"[-.](src|ref)$", "", ".".join(pieces[:at]))
            steps = [piece for piece in pieces[at + 1 :] if piece.lower() not in ("txt", "sgm")]
            is_reference = bool(is_wmts) and pieces[at - 1].endswith("ref")
            return _Side(name, str(path.parent / ".".join([stem, *steps])), tag, is_reference)
    if path.suffix.lower() not in ("", ".txt", ".sgm"):
        return None
    ending = re.fullmatch(r"(?:(.*)[-_/])?([A-Za-z]+)", str(path.with_suffix("")))
    if ending and (tag := ending[2] if ending[2] in _ROLES else language_tag(ending[2])):
        return _Side(name, ending[1] or "", tag)
    tag = language_tag(path.parent.name)
    return _Side(name, str(path.parent.parent / path.stem), tag) if tag else None


def _pair_up(stem: str, sides: Sequence[_Side], where: str, options: InputOptions) -> list[Part]:
    """The pair of two sides. Of more languages, each is paired with the one asked for, or with English."""
    by_role = {_ROLES[side.tag]: side.name for side in sides if side.tag in _ROLES}
    if len(by_role) == 2 == sum(side.tag in _ROLES for side in sides):
        named = dict(zip(("source_lang", "target_lang"), pair_in_path(stem), strict=True))
        return [Part((by_role[0], by_role[1]), stem, named if all(named.values()) else {})]
    tags = [side.tag for side in sides]

    def matching(wanted: str | None) -> list[_Side]:
        return [sides[at] for at in best_matches(wanted, enumerate(tags))] if wanted else []

    sources, targets = matching(options.source_lang), matching(options.target_lang)
    if not (sources or targets):
        in_stem = re.findall(r"([^-./]+)-([^-./]+)$", stem)
        first = in_stem[0][0] if in_stem and {*in_stem[0]} == {*tags} else pair_in_path(f"{where}/{stem}")[0]
        sources = (
            matching(pair_in_path(stem)[0] or first)
            or matching("en")
            or matching(tags[0] * (len({*tags}) == 2))
        )
    if not (sources or targets) or len({side[2:] for side in sides}) < len(sides) or by_role:
        names = shortened(", ".join(side.name for side in sides), _LISTED_CHARACTERS)
        raise InputError(
            f"It is not clear which of {names} in {where} are each other's translations. Choose with "
            "--source-lang and --target-lang, or list the corpora in a config file."
        )
    # WMT may give each language twice, as a source and as a reference.
    sources, targets = (
        sorted(sources, key=lambda side: side.is_reference)[:1],
        sorted(targets, key=lambda side: not side.is_reference)[:1],
    )
    taken = {side.tag for side in (*sources, *targets)}
    rest = {
        side.tag: side
        for side in sorted(sides, key=lambda side: side.is_reference == bool(sources))
        if side.tag not in taken
    }
    return [
        Part(
            (source.name, target.name),
            stem if len({*tags}) == 2 else f"{stem}.{primary(source.tag)}-{primary(target.tag)}".lstrip("."),
            {"source_lang": source.tag, "target_lang": target.tag},
        )
        for source in sources or rest.values()
        for target in targets or rest.values()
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
