"""`export`: choose the pairs, count them, and write them with their rejects and weights."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from corpusscore import run_files
from corpusscore.arguments import several
from corpusscore.atomic import replacing
from corpusscore.commands.options import ExportOptions
from corpusscore.errors import CorpusScoreError, UsageError
from corpusscore.export.counts import ExportResult, count_export
from corpusscore.export.criteria import Criteria
from corpusscore.export.rejects import rejects_writer, write_rejects
from corpusscore.export.selection import Choice, Choices, batches_beside, is_kept, select
from corpusscore.export.sentences import Sentences
from corpusscore.io.chunk import Chunk
from corpusscore.io.conversion import Converter
from corpusscore.io.corpus import Corpus
from corpusscore.io.outputs import (
    check_outputs,
    check_writable,
    input_paths,
    is_stream,
    open_output_folder,
    open_outputs,
)
from corpusscore.io.prompt import Prompt
from corpusscore.io.unwritable import OutputLimits
from corpusscore.io.writing import (
    check_messages,
    names_of_parts,
    write_chunks,
    write_messages,
    write_parts,
    write_selection,
)
from corpusscore.progress import say
from corpusscore.reasons import UNJUDGED
from corpusscore.store.decisions import decisions_path
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import counted
from corpusscore.text.hashing import hash_files
from corpusscore.views.card import data_card
from corpusscore.views.export import print_export


def run(options: ExportOptions) -> int:
    result = export(RunFolder(options.run), options)
    print_export(result, sys.stderr if any(map(is_stream, result.files)) else sys.stdout)
    for note in result.notes:
        say(note)
    return 0


def export(folder: RunFolder, options: ExportOptions) -> ExportResult:
    criteria = options.criteria
    prompt = None if options.prompt is None else Prompt(options.prompt)
    rows = Sentences(folder) if options.sentences else folder
    if options.dry_run:
        limits = None
        with suppress(CorpusScoreError):  # only the input tells what an output cannot hold. It may be gone.
            limits = _limits(folder.corpus(options.input), options) if options.outputs else None
        choices, notes = _choose(rows, criteria, limits)
        return ExportResult(count_export(rows, criteria, choices), (), tuple(notes))
    _check_destinations(folder, options)
    corpus = folder.corpus(options.input)
    if options.sentences:  # they have no tags to tell their languages by
        corpus = corpus.revised(lambda prompts: replace(prompts, is_plain=False))
    if prompt:
        check_messages(corpus, options.outputs, prompt)
    is_folder = _check_paths(folder, corpus, options)
    choices, notes = _choose(rows, criteria, _limits(corpus, options) if options.outputs else None)
    counts = count_export(rows, criteria, choices)
    words = [
        *options.outputs,
        *options.as_words("sentences", "rejects", "weights", "card", "prompt", "escape_formulas", "input"),
    ]
    # The files appear together or not at all. Those inside a new folder appear with it.
    with ExitStack() as stack:
        inside = _inside(options) if is_folder else {}
        outside = [path for path in options.extras if path not in inside]
        places = dict(zip(outside, stack.enter_context(replacing(*outside)), strict=True))
        if is_folder:
            filling = stack.enter_context(open_output_folder(options.outputs[0]))
            places |= {path: filling / name for path, name in inside.items()}
        if options.rejects:
            notes += write_rejects(rows, choices, places[options.rejects])
        if options.weights:
            _write_weights(rows, choices, places[options.weights], every_line=not options.outputs)
        if options.card:
            with open_outputs([places[options.card]]) as (sink,):
                sink.write(data_card(folder, criteria, counts, words).encode())
        kept = is_kept(choices)
        if isinstance(rows, Sentences) and options.outputs:
            notes += _write_sentences(corpus, rows.chunks(choices), options, prompt)
        elif is_folder:
            notes += write_parts(corpus, kept, filling, escape_formulas=options.escape_formulas).notes
        elif prompt:
            notes += write_messages(corpus, kept, options.outputs[0], prompt).notes
        elif options.outputs:
            notes += write_selection(
                corpus, kept, options.outputs, escape_formulas=options.escape_formulas
            ).notes
    if "duplicate" in criteria.drop and criteria.keep_fraction is not None:
        notes.append(
            "--drop duplicate keeps first copies, and misses the fraction. --unique pair keeps the best."
        )
    if not counts.kept:
        notes.append("Warning: no pair is kept, so the export is empty.")
    return ExportResult(counts, options.paths, tuple(notes))


def _limits(corpus: Corpus, options: ExportOptions) -> OutputLimits:
    return OutputLimits(corpus, is_copy=False) if options.prompt else OutputLimits.of(corpus, options.outputs)


def _choose(folder: RunFolder, criteria: Criteria, limits: OutputLimits | None) -> tuple[Choices, list[str]]:
    """Each pair's choice, and notes on what the output must leave out."""
    if isinstance(folder, Sentences):
        records = counted(folder.records.manifest.pairs, "record")
        return folder.select(criteria), [f"The counts are of the sentence pairs in {records}."]
    if limits is None:
        return select(folder, criteria), []
    unjudged = np.zeros(folder.manifest.pairs, bool)
    for batch, own in batches_beside(folder, ["status"], unjudged):
        own[:] = pc.equal(batch["status"], UNJUDGED)
    choices = select(folder, criteria, limits.barred(unjudged, criteria.keep))
    barred, lone_forms = choices == Choice.DROPPED_BY_FORMAT, limits.lone_forms(is_kept(choices))
    choices[lone_forms] = Choice.DROPPED_BY_FORMAT
    return choices, limits.notes(barred, lone_forms)


def _write_sentences(
    corpus: Corpus, chunks: Iterator[Chunk], options: ExportOptions, prompt: Prompt | None
) -> Sequence[str]:
    if not prompt:
        return write_chunks(corpus, chunks, options.outputs, escape_formulas=options.escape_formulas).notes
    converter = Converter(corpus)
    with open_outputs(options.outputs) as (sink,):
        converter.write_messages(chunks, prompt, sink)
    return converter.notes()


def _write_weights(folder: RunFolder, choices: Choices, path: Path, every_line: bool) -> None:
    """Write 1 - score. A pair kept on the user's word counts in full, and a dropped one not at all."""
    with open_outputs([path]) as (sink,):
        for batch, own in batches_beside(folder, ["score"], choices):
            weights = np.where(own == Choice.KEPT, 1 - batch["score"].to_numpy(), is_kept(own))
            written = weights if every_line else weights[is_kept(own)]
            sink.write(b"".join(b"%.4f\n" % weight for weight in written.tolist()))


def _check_destinations(folder: RunFolder, options: ExportOptions) -> None:
    """Refuse the names that are wrong whatever the corpus is."""
    if not options.paths:
        raise UsageError("name one or two files to write, or add --dry-run to count only.")
    if options.rejects:
        rejects_writer(options.rejects)
    needed = _needed_files(folder, options.criteria)
    for path in options.paths:
        if any(Path(os.path.realpath(path)).is_relative_to(other) for other in needed):
            raise UsageError(f"{path} is part of the run, or is read by this export. Choose another name.")
        if path not in options.outputs and (is_stream(path) or path.is_dir()):
            raise UsageError(f"{path} is not a file's name, which --rejects, --weights and --card need.")


def _check_paths(folder: RunFolder, corpus: Corpus, options: ExportOptions) -> bool:
    """Refuse a path that would replace an input or another output. True if the output is a folder."""
    is_folder = bool(options.outputs) and check_outputs(corpus, options.outputs) == "folder"
    if is_folder and options.sentences:
        raise UsageError("--sentences writes no folder. Give two paths, or one such as sentences.jsonl.")
    inside = _inside(options) if is_folder else {}
    inputs = [*input_paths(corpus), *_made_from(folder, options.paths)]
    for is_inside in (False, True):
        check_writable(
            [path for path in options.paths if (path in inside) == is_inside],
            inputs,
            overwrite=options.overwrite,
        )
    for part in (name for names in names_of_parts(corpus) for name in names) if inside else ():
        for path, name in inside.items():
            if name.is_relative_to(part) or part.is_relative_to(name):
                raise UsageError(f"{path} clashes with the part {part} of the export. Choose another name.")
    return is_folder


def _inside(options: ExportOptions) -> dict[Path, Path]:
    """The extras that lie inside the output, with their names there."""
    output = options.outputs[0].resolve()
    return {
        path: path.resolve().relative_to(output)
        for path in options.extras
        if output in path.resolve().parents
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
