"""An export's data card, in Markdown: what went in, what was dropped and why, and how to repeat it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpusscore.arguments import several
from corpusscore.export.counts import ExportCounts, Outcome
from corpusscore.export.criteria import Criteria
from corpusscore.export.mended_files import MENDED
from corpusscore.guards.overlap import TEST_SETS
from corpusscore.options import flag_with
from corpusscore.settings import Settings
from corpusscore.store.decisions import decision_files
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import Manifest
from corpusscore.text.display import command_line, counted, printable, share
from corpusscore.version import __version__
from corpusscore.views.export import MEANINGS, listed_causes
from corpusscore.views.summary import learn_command, noise_left

_MARKUP = re.compile(r"([\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w))")

Words = list[str | Path]


def data_card(folder: RunFolder, criteria: Criteria, counts: ExportCounts, files: Words) -> str:
    """The card of an export. `files` are the words of its command that say what it writes."""
    manifest, signature = folder.manifest, folder.manifest.signature
    languages = [name for name, outcome in counts.by_languages.items() if outcome.kept]
    sections = [
        f"# Data card: {_text(manifest.name)}",
        f"{counts.kept:,} of {counted(counts.pairs, 'pair')} were kept, "
        f"with {counts.words['source']:,} source words and {counts.words['target']:,} target words. "
        f"Languages: {_text(', '.join(languages)) or 'none'}.",
        *(
            [f"The pairs are the sentences of {counted(manifest.pairs, 'record')}."]
            * ("--sentences" in files)
        ),
        # The estimate is for the default cut.
        *(map(_text, noise_left(manifest)[:1]) if counts.kept == manifest.pairs - manifest.flagged else ()),
        *(f"**Warning:** {_text(doubt)}" for doubt in counts.doubts),
        "## By corpus",
        _outcomes("Corpus", counts.by_corpus),
        "## By language pair",
        _outcomes("Languages", counts.by_languages),
        "## Why pairs were dropped",
        _table(
            ["Cause", "Pairs", "Meaning"],
            ([cause, f"{pairs:,}", MEANINGS.get(cause, "")] for cause, pairs in counts.by_reason.items()),
        ),
        _test_sets(manifest, counts),
        "## What went in",
        _table(
            ["File", "Bytes", "XXH3-128"],
            ([_name_of(file), f"{file['bytes']:,}", file["hash"]] for file in signature["input"]["files"]),
        ),
        *(["## What was mended"] if signature.get(MENDED) else []),
        *(_text(each.message) for each in manifest.findings if each.kind == MENDED),
        "## To repeat it",
        f"With corpusscore {signature.get('package_version', __version__)}:",
        _indented(
            [
                score_command(folder, folder.path, bool(signature.get(MENDED))),
                *([learn_command(folder, manifest.learnt.use)] if manifest.learnt else []),
                command_line("export", folder.path, *files, *_options(criteria)),
            ]
        ),
        *_beyond_the_commands(folder, criteria),
    ]
    return "\n\n".join(sections) + "\n"


def _outcomes(title: str, outcomes: Mapping[str, Outcome]) -> str:
    rows = (
        [
            name,
            f"{each.pairs:,}",
            f"{each.kept:,}",
            share(each.kept, each.pairs),
            listed_causes(each.by_reason),
        ]
        for name, each in outcomes.items()
    )
    return _table([title, "Pairs", "Kept", "Share kept", "Dropped"], rows)


def _test_sets(manifest: Manifest, counts: ExportCounts) -> str:
    searched = (each.details.get("files", ()) for each in manifest.findings if each.kind == TEST_SETS)
    if names := ", ".join(dict.fromkeys(Path(name).name for files in searched for name in files)):
        return (
            f"Test sets: {_text(names)}. Pairs kept that hold one of their sentences: {counts.test_pairs:,}. "
            "A phrase of about five words or fewer counts only as a whole side."
        )
    if names := ", ".join(Path(each["path"]).name for each in manifest.signature.get("against", ())):
        return (
            f"Test sets: {_text(names)}. Pairs kept that share a side with them: {counts.test_pairs:,}. "
            "To search within the records, score the corpus again."
        )
    return "The pairs were compared with no test set."


def score_command(folder: RunFolder, out: Path, mend: bool) -> str:
    """The command that scores the run's input again, with its settings."""
    signature = folder.manifest.signature
    words: Words = ["score", *_places(signature["input"], folder), "-o", out, *["--mend"] * mend]
    given = {
        **signature["input"]["options"],
        **signature["settings"],
        "precision": signature.get("precision"),
    }
    defaults = {**Settings().to_json(), "recipe": given.get("recipe")}
    for name, value in given.items():
        for each in several(value) if value != defaults.get(name) else ():
            words += flag_with(name, each)
    if against := signature.get("against"):
        words += ["--against", *(Path(each["path"]) for each in against)]
    if signature.get("trusted"):
        words += ["--trusted", *_places(signature["trusted"], folder)]
    return command_line(*words, *(["--config", "recipe.yaml"] if given.get("recipe") else []))


def _places(described: Mapping[str, Any], folder: RunFolder) -> list[Path]:
    """What opens a corpus again. Of a pipe, or of what was in memory, that is the run's copy."""
    if whole := described.get("listed_in") or described["folder"]:
        return [Path(whole["path"])]
    return [
        folder.spool / file["path"] if file["copied"] else Path(file["path"]) for file in described["files"]
    ]


def _options(criteria: Criteria) -> Words:
    files: dict[str, Any] = {name: f"{name}.txt" for name in _listed_lines(criteria)}
    return replace(criteria, **files).as_words()


def _listed_lines(criteria: Criteria) -> dict[str, tuple[int, ...]]:
    """The lists of pair numbers that were given from Python, which a command takes as files."""
    lists = {"keep_lines": criteria.keep_lines, "drop_lines": criteria.drop_lines}
    return {name: lines for name, lines in lists.items() if isinstance(lines, tuple)}


def _beyond_the_commands(folder: RunFolder, criteria: Criteria) -> Iterable[str]:
    """What was given in no file, or applies unasked."""
    if recipe := folder.manifest.signature["settings"].get("recipe"):
        yield "recipe.yaml holds:"
        yield _indented(["recipe:", *(f"  {name}: {value}" for name, value in recipe.items())])
    for name, lines in _listed_lines(criteria).items():
        yield f"{name}.txt holds these numbers, one on each line: {' '.join(map(str, lines))}"
    for path in decision_files(folder):
        yield f"The decisions in {_text(str(path))} apply too."
    if learnt := folder.manifest.learnt:
        yield f"The ranking was learnt from the {counted(learnt.marks, 'decision')} of that time."


def _name_of(file: Mapping[str, Any]) -> str:
    return str(file["part"] or Path(file["first_read"]["path"]).name)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *(list(map(_text, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if len(lines) > 2 else "None."


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _text(text: str) -> str:
    """A user's name for something, which stays text in Markdown."""
    return _MARKUP.sub(r"\\\1", printable(text))
