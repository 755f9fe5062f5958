"""`run.json`: what a finished run was made from, and what it found."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from corpusscore.checksums import SEAL, seal_holds, write_sealed
from corpusscore.errors import DamagedFile, InputError
from corpusscore.findings import Finding
from corpusscore.io.language_pairs import Languages
from corpusscore.rank.cut import NoiseLeft
from corpusscore.rank.estimate import Estimate
from corpusscore.run_files import MANIFEST
from corpusscore.store.numbering import Gaps
from corpusscore.upgrade import FORMAT_VERSION, upgrade

Record = TypeVar("Record")

REMEDY = "Copy the run again, or score the corpus again with --overwrite."


@dataclass(frozen=True)
class Group:
    name: str
    pairs: int
    flagged: int


@dataclass(frozen=True)
class Grouping:
    """The flagged share by the values of one column, for the largest groups, largest first."""

    column: str  # without the table's `meta_` prefix
    by_host: bool  # the column holds URLs, and a group is a host
    groups: tuple[Group, ...]
    other_pairs: int = 0  # in groups too small to list


@dataclass(frozen=True)
class Tally:
    """The counts of one corpus or language pair, in an input that has several."""

    name: str
    pairs: int
    flagged: int
    first_reasons: Mapping[str, int]  # commonest first
    languages: Mapping[str, int]  # its pairs by language pair
    shared: int = 0  # of a corpus: its pairs that another has too
    shared_with: Mapping[str, int] = field(default_factory=dict)  # the same, for those that have most


@dataclass(frozen=True)
class Fit:
    """The model and the self-test of one language pair."""

    languages: Languages
    fitted: str  # as `Manifest.fitted`
    hashes: Mapping[str, str]  # of its models' files
    self_test: Mapping[str, float]
    too_small: bool


@dataclass(frozen=True)
class Learnt:
    """What the table has learnt from a user's marks."""

    marks: int
    drops: int  # of those marks
    use: Sequence[str]  # the input's columns that were weighed
    first_flagged: int
    lesson: str  # its hash
    lean: float  # as `Lesson.lean`
    estimate: Estimate  # with the decisions of that moment


@dataclass(frozen=True)
class Manifest:
    """The content of `run.json`."""

    name: str  # the corpus, as a title
    pairs: int
    flagged: int = 0
    counts: Mapping[str, int] = field(default_factory=dict)  # pairs with each reason, commonest first
    first_reasons: Mapping[str, int] = field(default_factory=dict)  # of the flagged, and so adding up to them
    statuses: Mapping[str, int] = field(default_factory=dict)
    gaps: Gaps = ()  # the numbers of the pairs that an update has removed
    source_lang: str | None = None
    target_lang: str | None = None
    findings: tuple[Finding, ...] = ()
    threshold: float | None = None  # the score from which a pair is flagged
    self_test: Mapping[str, float] = field(default_factory=dict)  # the share caught of each kind of probe
    noise_left: NoiseLeft | None = None  # None where there is no sound estimate
    encoder_advice: str = ""  # if the run had no encoder, and the recommended one knows its languages
    learnt: Learnt | None = None
    groups: tuple[Grouping, ...] = ()
    corpora: tuple[Tally, ...] = ()
    language_pairs: tuple[Tally, ...] = ()
    fits: tuple[Fit, ...] = ()
    signature: Mapping[str, Any] = field(default_factory=dict)
    fitted: str = ""  # the folder of what was fitted: a name within the run, or an absolute path
    seconds: Mapping[str, float] = field(default_factory=dict)  # by stage, over every start of the run
    files: tuple[str, ...] = ()  # what corpusscore wrote, and so what `--overwrite` may delete
    checksums: Mapping[str, str] = field(default_factory=dict)  # of those files


def read_manifest(path: Path) -> Manifest:
    try:
        stored = json.loads(path.read_bytes())
        if SEAL in stored and not seal_holds(stored):
            raise DamagedFile(
                f"{path} is damaged: it does not match its checksum. {REMEDY} If you changed it on purpose, "
                f'delete its entry "{SEAL}".'
            )
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {stored['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade corpusscore."
            )
        return from_json(Manifest, upgrade(MANIFEST, stored, stored["format_version"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedFile(f"{path} is damaged, or was not written by corpusscore. {REMEDY}") from None


def write_manifest(manifest: Manifest, path: Path) -> None:
    write_sealed(path, {"format_version": FORMAT_VERSION, **to_json(manifest)})


def to_json(value: Any) -> Any:
    """A dataclass as JSON, with all that it holds."""
    if isinstance(value, Finding):
        return value.to_json()
    if dataclasses.is_dataclass(value):
        return {each.name: to_json(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return list(map(to_json, value)) if isinstance(value, tuple) else value


def from_json(kind: type[Record], stored: Mapping[str, Any]) -> Record:
    """A dataclass from JSON, which must have all its fields. Keys that others have added are passed over."""
    return kind(**{name: _value(own, stored[name]) for name, own in get_type_hints(kind).items()})


def _value(kind: Any, stored: Any) -> Any:
    if get_origin(kind) is UnionType:  # with None
        return stored and _value(get_args(kind)[0], stored)
    if get_origin(kind) is tuple:
        return tuple(_value(get_args(kind)[0], each) for each in stored)
    if kind in (Finding, Languages):
        return kind.from_json(stored)
    return from_json(kind, stored) if isinstance(kind, type) and dataclasses.is_dataclass(kind) else stored
