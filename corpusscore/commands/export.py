"""The steps of `export`: choose the pairs, count them, and write them with their rejects and weights."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from corpusscore import run_files
from corpusscore.arguments import several
from corpusscore.atomic import replacing
from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.outputs import (
    check_outputs,
    check_writable,
    input_paths,
    is_stream,
    open_output_folder,
    open_outputs,
)
from corpusscore.corpus.prompt import Prompt
from corpusscore.corpus.unwritable import OutputLimits
from corpusscore.corpus.writing import (
    check_messages,
    names_of_parts,
    write_messages,
    write_parts,
    write_selection,
)
from corpusscore.errors import CorpusScoreError, UsageError
from corpusscore.reasons import UNJUDGED
from corpusscore.run.criteria import Criteria
from corpusscore.run.decisions import decisions_path
from corpusscore.run.export_counts import ExportResult, count_export
from corpusscore.run.folder import RunFolder
from corpusscore.run.rejects import rejects_writer, write_rejects
from corpusscore.run.selection import Choice, Choices, batches_beside, is_kept, select
from corpusscore.text.hashing import hash_files
from corpusscore.views.card import data_card


@dataclass(frozen=True)
class Destinations:
    """The files that an export writes."""

    outputs: tuple[Path, ...] = ()
    rejects: Path | None = None
    weights: Path | None = None
    overwrite: bool = False
    escape_formulas: bool = False
    card: Path | None = None
    prompt: str | None = None  # the template, if the outputs are to hold `messages`

    @property
    def extras(self) -> tuple[Path, ...]:
        """The rejects, the weights and the card, as far as they are asked for."""
        return tuple(path for path in (self.rejects, self.weights, self.card) if path)

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.outputs + self.extras

    def as_words(self) -> list[str | Path]:
        """What a command says to write these files."""
        named = {"--rejects": self.rejects, "--weights": self.weights, "--card": self.card}
        words: list[str | Path] = [word for option, path in named.items() if path for word in (option, path)]
        words += [f"--prompt={self.prompt}"] if self.prompt else []
        return [*self.outputs, *words, *(["--escape-formulas"] if self.escape_formulas else [])]


def export(
    folder: RunFolder, criteria: Criteria, to: Destinations, moved: Sequence[Path] = (), dry_run: bool = False
) -> ExportResult:
    """Export a run. `moved` says where its corpus is now, if not where it was scored."""
    prompt = None if to.prompt is None else Prompt(to.prompt)
    if dry_run:
        limits = None
        with suppress(CorpusScoreError):  # only the input tells what an output cannot hold. It may be gone.
            limits = _limits(folder.corpus(moved), to) if to.outputs else None
        choices, notes = _choose(folder, criteria, limits)
        return ExportResult(count_export(folder, criteria, choices), (), tuple(notes))
    _check_destinations(folder, criteria, to)
    corpus = folder.corpus(moved)
    if prompt:
        check_messages(corpus, to.outputs, prompt)
    is_folder = _check_paths(folder, corpus, to)
    choices, notes = _choose(folder, criteria, _limits(corpus, to) if to.outputs else None)
    counts = count_export(folder, criteria, choices)
    words = [*to.as_words(), "--input", *moved] if moved else to.as_words()
    # The files appear together or not at all. Those inside a new folder appear with it.
    with ExitStack() as stack:
        inside = _inside(to) if is_folder else {}
        outside = [path for path in to.extras if path not in inside]
        places = dict(zip(outside, stack.enter_context(replacing(*outside)), strict=True))
        if is_folder:
            filling = stack.enter_context(open_output_folder(to.outputs[0]))
            places |= {path: filling / name for path, name in inside.items()}
        if to.rejects:
            notes += write_rejects(folder, choices, places[to.rejects])
        if to.weights:
            _write_weights(folder, choices, places[to.weights], every_line=not to.outputs)
        if to.card:
            with open_outputs([places[to.card]]) as (sink,):
                sink.write(data_card(folder, criteria, counts, words).encode())
        kept = is_kept(choices)
        if is_folder:
            notes += write_parts(corpus, kept, filling, escape_formulas=to.escape_formulas).notes
        elif prompt:
            notes += write_messages(corpus, kept, to.outputs[0], prompt).notes
        elif to.outputs:
            notes += write_selection(corpus, kept, to.outputs, escape_formulas=to.escape_formulas).notes
    if "duplicate" in criteria.drop and criteria.keep_fraction is not None:
        notes.append(
            "--drop duplicate keeps first copies, and misses the fraction. --unique pair keeps the best."
        )
    if not counts.kept:
        notes.append("Warning: no pair is kept, so the export is empty.")
    return ExportResult(counts, to.paths, tuple(notes))


def _limits(corpus: Corpus, to: Destinations) -> OutputLimits:
    return OutputLimits(corpus, is_copy=False) if to.prompt else OutputLimits.of(corpus, to.outputs)


def _choose(folder: RunFolder, criteria: Criteria, limits: OutputLimits | None) -> tuple[Choices, list[str]]:
    """Each pair's choice, and notes on what the output must leave out."""
    if limits is None:
        return select(folder, criteria), []
    unjudged = np.zeros(folder.manifest.pairs, bool)
    for batch, own in batches_beside(folder, ["status"], unjudged):
        own[:] = pc.equal(batch["status"], UNJUDGED)
    choices = select(folder, criteria, limits.barred(unjudged, criteria.keep))
    barred, lone_forms = choices == Choice.DROPPED_BY_FORMAT, limits.lone_forms(is_kept(choices))
    choices[lone_forms] = Choice.DROPPED_BY_FORMAT
    return choices, limits.notes(barred, lone_forms)


def _write_weights(folder: RunFolder, choices: Choices, path: Path, every_line: bool) -> None:
    """Write 1 - score. A pair kept on the user's word counts in full, and a dropped one not at all."""
    with open_outputs([path]) as (sink,):
        for batch, own in batches_beside(folder, ["score"], choices):
            weights = np.where(own == Choice.KEPT, 1 - batch["score"].to_numpy(), is_kept(own))
            written = weights if every_line else weights[is_kept(own)]
            sink.write(b"".join(b"%.4f\n" % weight for weight in written.tolist()))


def _check_destinations(folder: RunFolder, criteria: Criteria, to: Destinations) -> None:
    """Refuse the names that are wrong whatever the corpus is."""
    if not to.paths:
        raise UsageError("name one or two files to write, or add --dry-run to count only.")
    if to.rejects:
        rejects_writer(to.rejects)
    needed = _needed_files(folder, criteria)
    for path in to.paths:
        if any(Path(os.path.realpath(path)).is_relative_to(other) for other in needed):
            raise UsageError(f"{path} is part of the run, or is read by this export. Choose another name.")
        if path not in to.outputs and (is_stream(path) or path.is_dir()):
            raise UsageError(f"{path} is not a file's name, which --rejects, --weights and --card need.")


def _check_paths(folder: RunFolder, corpus: Corpus, to: Destinations) -> bool:
    """Refuse a path that would replace an input or another output. True if the output is a folder."""
    is_folder = bool(to.outputs) and check_outputs(corpus, to.outputs) == "folder"
    inside = _inside(to) if is_folder else {}
    inputs = [*input_paths(corpus), *_made_from(folder, to.paths)]
    for is_inside in (False, True):
        check_writable(
            [path for path in to.paths if (path in inside) == is_inside], inputs, overwrite=to.overwrite
        )
    for part in (name for names in names_of_parts(corpus) for name in names) if inside else ():
        for path, name in inside.items():
            if name.is_relative_to(part) or part.is_relative_to(name):
                raise UsageError(f"{path} clashes with the part {part} of the export. Choose another name.")
    return is_folder


def _inside(to: Destinations) -> dict[Path, Path]:
    """The extras that lie inside the output, with their names there."""
    output = to.outputs[0].resolve()
    return {
        path: path.resolve().relative_to(output) for path in to.extras if output in path.resolve().parents
    }


def _made_from(folder: RunFolder, paths: Sequence[Path]) -> Iterator[Path]:
    """The run's inputs, test sets and models, and any of `paths` with the content of a test set."""
    signature = folder.manifest.signature
    tests = signature.get("against", ())
    yield from (Path(each["path"]) for each in tests)
    hashes = {each.get("hash") for each in tests}
    yield from (path for path in paths if hashes and path.is_file() and hash_files([path]) in hashes)
    for corpus in filter(None, (signature["input"], signature.get("trusted"))):
        yield from (Path(file["path"]) for file in corpus["files"] if not file["copied"])
    for setting in ("model", "reverse_model", "encoder", "tokenizer"):
        names = map(Path, filter(None, several(signature["settings"].get(setting))))
        yield from filter(Path.is_absolute, names)


def _needed_files(folder: RunFolder, criteria: Criteria) -> list[Path]:
    """The run's own files, and the lists that this export reads."""
    run = folder.table_path.parent
    names = (
        run_files.MANIFEST,
        run_files.TABLE,
        run_files.TOKENS,
        run_files.OUTLIERS,
        run_files.REPORT,
        run_files.DIAGNOSIS,
        run_files.SPOOL,
    )
    lists = [lines for lines in (criteria.keep_lines, criteria.drop_lines) if isinstance(lines, str | Path)]
    paths = [
        *(run / name for name in names),
        folder.fitted_folder,
        decisions_path(folder),
        *criteria.decisions,
        *lists,
    ]
    return [Path(path).resolve() for path in paths]
