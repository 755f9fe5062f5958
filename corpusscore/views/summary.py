"""What a run found, in the order and the words that every view uses."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from corpusscore.io.files import without_compression_suffix
from corpusscore.rank.cut import BETTER_CUT, likely_range
from corpusscore.rank.estimate import CONFIDENCE, Estimate, Share
from corpusscore.rank.stored import MIN_PAIRS_WITH_ENCODER
from corpusscore.reasons import INFORMING, REASONS
from corpusscore.store.folder import RunFolder
from corpusscore.store.groups import FILE_COLUMN
from corpusscore.store.manifest import Grouping, Manifest, Tally
from corpusscore.text.display import command_line, counted, printable, share
from corpusscore.views.document import Section, count_table, findings_section, row_name, table
from corpusscore.views.printer import Document

GROUPS_SHOWN = 10
FAULTS_NAMED = 2
LANGUAGES_NAMED = 2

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


def summarise(manifest: Manifest, *more: Section) -> Document:
    return Document(f"{printable(manifest.name)}: {verdict(manifest)}", *summary_sections(manifest), *more)


def verdict(manifest: Manifest) -> str:
    flagged = f"{manifest.flagged:,} flagged ({share(manifest.flagged, manifest.pairs)})"
    return f"{counted(manifest.pairs, 'pair')}, {flagged if manifest.flagged else 'none flagged'}"


def summary_sections(manifest: Manifest) -> Iterator[Section]:
    if learnt := manifest.learnt:
        used = f" and from {printable(', '.join(learnt.use))}" if learnt.use else ""
        said = f"The ranking has learnt from {counted(learnt.marks, 'mark')}{used}."
        yield Section(lines=[f"{said} The first one flagged {learnt.first_flagged:,}."])
    informing = {name: count for name, count in manifest.counts.items() if name in INFORMING}
    yield count_table("Flagged, by first reason", _counts(manifest.first_reasons), manifest.pairs, "flagged")
    yield count_table("Only noted", _counts(informing), manifest.pairs, "noted")
    yield from _comparisons(manifest)
    yield Section("What is left", bullets=[*noise_left(manifest), *_encoder_advice(manifest)])
    yield run_findings(manifest)
    # The self-test is about the first ranking.
    weak = {kind: part for kind, part in manifest.self_test.items() if part < WELL_CAUGHT}
    if weak and not learnt:
        rows = [(kind.replace("_", " "), f"{part:.0%}") for kind, part in weak.items()]
        yield Section("Self-test", [SELF_TEST_MEANING], rows=rows, bars=list(weak.values()), kind="caught")
    for grouping in manifest.groups:
        if not (manifest.corpora and grouping.column == FILE_COLUMN):
            yield _group_table(grouping)


def run_findings(manifest: Manifest) -> Section:
    """The findings, less any advice on the cut of a first ranking that learning has replaced."""
    findings = (each for each in manifest.findings if not (manifest.learnt and each.kind == BETTER_CUT))
    return findings_section(findings, "run.json")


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


def _counts(counts: Mapping[str, int]) -> list[tuple[str, int, str]]:
    ordered = sorted(counts.items(), key=lambda item: -item[1])
    return [(name, pairs, REASONS.get(name, "")) for name, pairs in ordered if pairs]


def _group_table(grouping: Grouping) -> Section:
    """The groups that give the most flagged pairs, with the largest share first."""
    groups = sorted(grouping.groups, key=lambda group: -group.flagged)
    groups[:GROUPS_SHOWN] = sorted(groups[:GROUPS_SHOWN], key=lambda each: -each.flagged / max(each.pairs, 1))
    return table(
        f"Flagged by {'the host of ' * grouping.by_host}{row_name(grouping.column)}",
        [
            (each.name, share(each.flagged, each.pairs), f"{each.flagged:,} of {each.pairs:,}")
            for each in groups
        ],
        limit=GROUPS_SHOWN,
        rest=" in run.json",
        bars=[each.flagged / max(each.pairs, 1) for each in groups],
    )


def _comparisons(manifest: Manifest) -> Iterator[Section]:
    """A table of the corpora and one of the language pairs, as far as there are several."""
    corpora = [
        (
            each.name,
            _languages(each.languages),
            each.pairs,
            share(each.flagged, each.pairs),
            share(each.shared, each.pairs),
            next(map(row_name, each.shared_with), ""),
            _faults(each),
        )
        for each in sorted(manifest.corpora, key=lambda tally: -tally.pairs)
    ]
    header = "", "languages", "pairs", "flagged", "shared", "mostly with", "main faults"
    yield table("Corpora", corpora, header, rest=" in run.json")
    small = [set(fit.languages.names) for fit in manifest.fits if fit.too_small]
    languages = [
        (
            each.name,
            each.pairs,
            share(each.flagged, each.pairs),
            _faults(each, {*each.name.split("-")} in small),
        )
        for each in sorted(manifest.language_pairs, key=lambda tally: -tally.pairs)
    ]
    yield table("Language pairs", languages, ("", "pairs", "flagged", "main faults"), rest=" in run.json")


def _languages(names: Collection[str]) -> str:
    return printable(", ".join(names)) if len(names) <= LANGUAGES_NAMED else f"{len(names):,} language pairs"


def _faults(tally: Tally, is_too_small: bool = False) -> str:
    commonest = itertools.islice(tally.first_reasons.items(), FAULTS_NAMED)
    faults = ", ".join(f"{reason} {share(pairs, tally.pairs)}" for reason, pairs in commonest)
    return f"{faults} (too small: only the guards flag)".lstrip() if is_too_small else faults
