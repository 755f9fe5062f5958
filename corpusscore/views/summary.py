"""What a run found, in the order and the words that every view uses."""

import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from corpusscore.findings import Finding
from corpusscore.io.files import without_compression_suffix
from corpusscore.rank.cut import BETTER_CUT, likely_range
from corpusscore.rank.estimate import CONFIDENCE, Estimate, Share
from corpusscore.rank.stored import MIN_PAIRS_WITH_ENCODER
from corpusscore.reasons import INFORMING, REASONS
from corpusscore.store.folder import RunFolder
from corpusscore.store.groups import FILE_COLUMN
from corpusscore.store.manifest import Grouping, Learnt, Manifest
from corpusscore.text.display import command_line, counted, printable, share, shortened
from corpusscore.views.comparison import Comparison, comparisons

# A badly damaged file has thousands of shifts. `run.json` lists them all.
FINDINGS_OF_A_KIND = 5
GROUPS_SHOWN = 10
NAME_CHARACTERS = 60

SELF_TEST_MEANING = (
    "The cut lets many of these faults through. It caught this share of those planted in your good pairs, "
    "and a lower --max-score catches more."
)
# A kind of fault of which it catches this share calls for nothing.
WELL_CAUGHT = 0.9
# For less noise than this among the kept pairs, neither a stricter cut nor an encoder is advised.
NOISE_WORTH_WORK = 0.05
# An estimate from fewer marks than this is mostly its prior.
FEWEST_SAMPLED = 10

_SUFFIX_OF_FORMAT = {
    **{format: f".{format}" for format in ("csv", "json", "jsonl", "parquet", "po", "tmx", "zip")},
    "bars": ".txt",
    "xliff": ".tmx",
    "xlsx": ".csv",
}


@dataclass(frozen=True)
class Count:
    name: str
    pairs: int
    among: int
    meaning: str = ""

    @property
    def share(self) -> str:
        return share(self.pairs, self.among)


@dataclass(frozen=True)
class GroupTable:
    title: str
    rows: tuple[Count, ...]  # flagged pairs among each group's pairs
    more: int  # groups left out


@dataclass(frozen=True)
class Summary:
    name: str
    verdict: str
    learnt: str  # that the ranking follows a user's marks, if it does
    reasons: tuple[Count, ...]  # flagged pairs by first reason, so they add up
    noted: tuple[Count, ...]  # reasons that flag nothing
    noise_left: tuple[str, ...]  # sentences on the noise that the cut keeps, and on what to do about it
    findings: tuple[str, ...]
    self_test: tuple[tuple[str, float], ...]
    groups: tuple[GroupTable, ...]
    comparisons: tuple[Comparison, ...]


def summarise(manifest: Manifest, findings_of_a_kind: int = FINDINGS_OF_A_KIND) -> Summary:
    pairs = manifest.pairs
    flagged = f"{manifest.flagged:,} flagged ({share(manifest.flagged, pairs)})"
    informing = {name: count for name, count in manifest.counts.items() if name in INFORMING}
    return Summary(
        name=printable(manifest.name),
        verdict=f"{counted(pairs, 'pair')}, {flagged if manifest.flagged else 'none flagged'}",
        learnt=_learnt(manifest.learnt) if manifest.learnt else "",
        reasons=_counts(manifest.first_reasons.items(), pairs),
        noted=_counts(informing.items(), pairs),
        noise_left=(*noise_left(manifest), *_encoder_advice(manifest)),
        # The self-test and the advice on the cut are about the first ranking.
        findings=_messages(
            (each for each in manifest.findings if not (manifest.learnt and each.kind == BETTER_CUT)),
            findings_of_a_kind,
        ),
        self_test=() if manifest.learnt else _weak_spots(manifest.self_test),
        groups=tuple(
            _group_table(each)
            for each in manifest.groups
            if not (manifest.corpora and each.column == FILE_COLUMN)
        ),
        comparisons=comparisons(manifest),
    )


def export_command(folder: RunFolder) -> str:
    """An export that keeps the input's shape, to names that no file has yet."""
    return command_line("export", folder.path, *_free_names("clean", _export_suffixes(folder)))


def learn_command(folder: RunFolder, use: Iterable[str]) -> str:
    return command_line("learn", folder.path, *(f"--use={name}" for name in use))


def training_command(folder: RunFolder) -> str | None:
    """An export as a trainer takes it, without repeats. None if the plain export is that already."""
    manifest = folder.manifest
    if not (folder.label_columns or manifest.counts.get("duplicate")):
        return None
    suffixes = _export_suffixes(folder)
    if manifest.fits:
        suffixes = [".jsonl"]
    elif folder.label_columns:
        tags = {
            tag: None for tag in (manifest.source_lang, manifest.target_lang) if tag and tag.isprintable()
        }
        suffixes = [f".{tag.replace('/', '-')}" for tag in tags] if len(tags) == 2 else [".source", ".target"]
    return command_line("export", folder.path, *_free_names("training", suffixes), "--unique", "pair")


def _free_names(stem: str, suffixes: list[str]) -> list[str]:
    stems = (stem if number == 1 else f"{stem}{number}" for number in itertools.count(1))
    names = ([each + suffix for suffix in suffixes] for each in stems)
    return next(each for each in names if not any(map(os.path.lexists, each)))


def _export_suffixes(folder: RunFolder) -> list[str]:
    described = folder.manifest.signature["input"]
    format = described["format"]
    if described["folder"] and (folder.label_columns or format == "mixed"):
        return [""]
    if format != "lines":
        return [_SUFFIX_OF_FORMAT.get(format, ".tsv")]
    ends = [Path(without_compression_suffix(file["path"])).suffix for file in described["files"]]
    return ends if all(ends) and len(set(ends)) == 2 else [".source", ".target"]


def estimate_sentences(estimate: Estimate) -> list[str]:
    """What the random sample among the marks says, or that it is too small to say anything."""
    marks = estimate.corpus.marks
    if marks < FEWEST_SAMPLED:
        return [
            f"To say how clean the export is takes {FEWEST_SAMPLED} marks on pairs drawn at random, and "
            f"there are {marks}. Judge what `run.review()` or the report's “To review” offers, in its order, "
            "and skip no more than one pair in three."
        ]
    parts = {
        "the export": estimate.export,
        "the dropped pairs": estimate.dropped,
        "the corpus": estimate.corpus,
    }
    shares = [f"{with_interval(part)} of {name}" for name, part in parts.items() if part.pairs]
    return [
        f"By your {marks:,} marks on pairs drawn at random, the bad pairs are {', '.join(shares[:-1])} and "
        f"{shares[-1]}. The ranges are {CONFIDENCE:.0%} intervals."
    ]


def with_interval(part: Share) -> str:
    middle, low, high = (_percent(each or 0.0) for each in (part.share, part.low, part.high))
    return f"{middle} ({low} to {high})"


def _percent(fraction: float) -> str:
    return f"{fraction:.0%}" if 0.02 <= fraction <= 0.98 or fraction in (0, 1) else share(fraction, 1)


def _learnt(learnt: Learnt) -> str:
    used = f" and from {', '.join(learnt.use)}" if learnt.use else ""
    return printable(
        f"The ranking has learnt from {counted(learnt.marks, 'mark')}{used}. "
        f"The first one flagged {learnt.first_flagged:,}."
    )


def noise_left(manifest: Manifest) -> tuple[str, ...]:
    """How much noise the default export keeps, and then what to do about it."""
    if manifest.learnt and manifest.learnt.estimate.corpus.marks >= FEWEST_SAMPLED:
        return tuple(estimate_sentences(manifest.learnt.estimate))
    left, kept = manifest.noise_left, counted(manifest.pairs - manifest.flagged, "pair")
    if left is None:
        return ()
    sentences = [
        f"By their scores, {_between(left.share)} of the {kept} that the export keeps are noise, "
        "apart from what no score shows, such as a fluent mistranslation.",
        "A hundred marks under the report's “To review”, and then `corpusscore learn`, narrow that range.",
    ]
    if left.stricter_score is not None and left.share >= NOISE_WORTH_WORK:
        sentences.append(
            f"If that is too much, export with `--max-score {left.stricter_score}`: it drops "
            f"{counted(left.stricter_drops, 'more pair')}, and leaves {_between(left.stricter_share)}."
        )
    return tuple(sentences)


def _between(estimate: float) -> str:
    low, high = likely_range(estimate)
    return f"{low:.0%} to {high:.0%}"


def _encoder_advice(manifest: Manifest) -> tuple[str, ...]:
    """The run's advice, if it could not judge the corpus well or leaves much noise."""
    kinds, left = {finding.kind for finding in manifest.findings}, manifest.noise_left
    is_small = "too_small" in kinds and manifest.pairs >= MIN_PAIRS_WITH_ENCODER
    helps = is_small or "too_noisy" in kinds or (left and left.share >= NOISE_WORTH_WORK)
    applies = manifest.encoder_advice and "one_language" not in kinds
    return (manifest.encoder_advice,) if applies and helps else ()


def _weak_spots(caught: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
    return tuple((kind.replace("_", " "), part) for kind, part in caught.items() if part < WELL_CAUGHT)


def _counts(counts: Iterable[tuple[str, int]], among: int) -> tuple[Count, ...]:
    ordered = sorted(counts, key=lambda item: -item[1])
    return tuple(Count(name, pairs, among, REASONS.get(name, "")) for name, pairs in ordered if pairs)


def _messages(findings: Iterable[Finding], of_a_kind: int) -> tuple[str, ...]:
    by_kind: dict[str, list[str]] = {}
    for kind, message in dict.fromkeys((finding.kind, finding.message) for finding in findings):
        by_kind.setdefault(kind, []).append(printable(" ".join(message.split("\n"))))
    shown = []
    for kind, messages in by_kind.items():
        shown += messages[:of_a_kind]
        if more := len(messages[of_a_kind:]):
            shown.append(f"run.json lists {counted(more, 'more finding')} of kind {kind}.")
    return tuple(shown)


def _group_table(grouping: Grouping) -> GroupTable:
    """The groups that give the most flagged pairs, with the largest share first."""
    chosen = sorted(grouping.groups, key=lambda group: -group.flagged)[:GROUPS_SHOWN]
    chosen.sort(key=lambda group: -group.flagged / max(group.pairs, 1))
    column = printable(shortened(grouping.column, NAME_CHARACTERS))
    return GroupTable(
        title=f"Flagged by the host of {column}" if grouping.by_host else f"Flagged by {column}",
        rows=tuple(
            Count(printable(shortened(group.name, NAME_CHARACTERS)) or "(blank)", group.flagged, group.pairs)
            for group in chosen
        ),
        more=len(grouping.groups) - len(chosen),
    )
