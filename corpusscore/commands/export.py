"""`export`: choose the pairs, count them, and write them with their rejects and weights."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpusscore.arguments import several
from corpusscore.atomic import replacing
from corpusscore.commands.options import ExportOptions
from corpusscore.errors import CorpusScoreError, UsageError
from corpusscore.export.counts import ExportResult, count_export
from corpusscore.export.criteria import Criteria
from corpusscore.export.rejects import rejects_suffix, write_rejects
from corpusscore.export.selection import Choice, Choices, batches_beside, is_kept, select, unjudged_records
from corpusscore.export.sentences import Sentences
from corpusscore.io.corpus import Corpus
from corpusscore.io.outputs import check_writable, input_paths, is_stream, open_output_folder, open_outputs
from corpusscore.io.prompt import Prompt
from corpusscore.io.sinks import Notes
from corpusscore.io.unwritable import barred_pairs, writable_pairs
from corpusscore.io.writing import Output, names_of_parts
from corpusscore.progress import say
from corpusscore.run_files import DIAGNOSIS, MANIFEST, OUTLIERS, REPORT, SPOOL, TABLE, TOKENS
from corpusscore.store.decisions import decisions_path
from corpusscore.store.folder import RunFolder
from corpusscore.text.hashing import hash_files
from corpusscore.views.card import data_card
from corpusscore.views.export import print_export

_RUN_FILES = (MANIFEST, TABLE, TOKENS, OUTLIERS, REPORT, DIAGNOSIS, SPOOL)
_OPTIONS_ON_FILES = ("sentences", "rejects", "weights", "card", "prompt", "escape_formulas", "input")


def run(options: ExportOptions) -> int:
    result = export(RunFolder(options.run), options)
    print_export(result, sys.stderr if any(map(is_stream, result.files)) else sys.stdout)
    for note in result.notes:
        say(note)
    return 0


def export(folder: RunFolder, options: ExportOptions) -> ExportResult:
    criteria, output = options.criteria, None
    prompt = None if options.prompt is None else Prompt(options.prompt)
    if options.dry_run:
        with suppress(CorpusScoreError):  # only the input tells what an output cannot hold. It may be gone.
            output = _output(folder.corpus(options.input), options, prompt) if options.outputs else None
    else:
        _check_destinations(folder, options)
        output = _output(corpus := folder.corpus(options.input), options, prompt)
        inside = _check_paths(folder, corpus, options, is_folder=bool(output and output.format == "folder"))
    rows, notes = Sentences(folder) if options.sentences else folder, output.notes if output else Notes()
    choices = _choose(rows, criteria, output, notes)
    counts = count_export(rows, criteria, choices)
    if options.dry_run:
        return ExportResult(counts, (), tuple(notes))
    # The files appear together or not at all. Those inside a new folder appear with it.
    with ExitStack() as stack:
        outside = [path for path in options.extras if path not in inside]
        places = dict(zip(outside, stack.enter_context(replacing(*outside)), strict=True))
        if output and output.format == "folder":
            filling = stack.enter_context(open_output_folder(options.outputs[0]))
            places |= {path: filling / name for path, name in inside.items()}
        if options.rejects:
            write_rejects(rows, choices, places[options.rejects], notes)
        if options.weights:
            _write_weights(rows, choices, places[options.weights], every_line=not output)
        if options.card:
            words = [*options.outputs, *options.as_words(*_OPTIONS_ON_FILES)]
            with open_outputs([places[options.card]]) as (sink,):
                sink.write(data_card(folder, criteria, counts, words).encode())
        if output and isinstance(rows, Sentences):
            output.convert(rows.chunks(choices))
        elif output and output.format == "folder":
            output.write_parts(is_kept(choices), filling)
        elif output:
            output.write(is_kept(choices))
    if "duplicate" in criteria.drop and criteria.keep_fraction is not None:
        notes.add(
            "--drop duplicate keeps first copies, and misses the fraction. --unique pair keeps the best."
        )
    if not counts.kept:
        notes.add("Warning: no pair is kept, so the export is empty.")
    return ExportResult(counts, options.paths, tuple(notes))


def _output(corpus: Corpus, options: ExportOptions, prompt: Prompt | None) -> Output | None:
    if options.sentences:  # they have no tags to tell their languages by
        corpus = corpus.revised(lambda prompts: replace(prompts, is_plain=False))
    return (
        Output(corpus, options.outputs, options.escape_formulas, prompt)
        if options.outputs or prompt
        else None
    )


def _choose(folder: RunFolder, criteria: Criteria, output: Output | None, notes: Notes) -> Choices:
    """Each pair's choice, given what the output cannot hold."""
    if isinstance(folder, Sentences):
        notes.add("The counts are of the sentence pairs in {}.", "record", folder.records.manifest.pairs)
        return folder.select(criteria)
    if not output:
        return select(folder, criteria)
    choices = select(folder, criteria, barred_pairs(output, unjudged_records(folder), criteria.keep))
    keep = is_kept(choices)
    choices[keep & ~writable_pairs(output, keep, choices == Choice.DROPPED_BY_FORMAT)] = (
        Choice.DROPPED_BY_FORMAT
    )
    return choices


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
        rejects_suffix(options.rejects)
    needed = _needed_files(folder, options.criteria)
    for path in options.paths:
        if any(Path(os.path.realpath(path)).is_relative_to(other) for other in needed):
            raise UsageError(f"{path} is part of the run, or is read by this export. Choose another name.")
        if path not in options.outputs and (is_stream(path) or path.is_dir()):
            raise UsageError(f"{path} is not a file's name, which --rejects, --weights and --card need.")


def _check_paths(
    folder: RunFolder, corpus: Corpus, options: ExportOptions, is_folder: bool
) -> dict[Path, Path]:
    """Refuse a path that would replace an input or another output.

    Returns the extras that lie inside an output that `is_folder`, with their names there.
    """
    if is_folder and options.sentences:
        raise UsageError("--sentences writes no folder. Give two paths, or one such as sentences.jsonl.")
    inside = {
        path: path.resolve().relative_to(root)
        for path in options.extras
        if is_folder and (root := options.outputs[0].resolve()) in path.resolve().parents
    }
    inputs = [*input_paths(corpus), *_made_from(folder, options.paths)]
    for is_inside in (False, True):
        paths = [path for path in options.paths if (path in inside) == is_inside]
        check_writable(paths, inputs, overwrite=options.overwrite)
    for part in (name for names in names_of_parts(corpus) for name in names) if inside else ():
        for path, name in inside.items():
            if name.is_relative_to(part) or part.is_relative_to(name):
                raise UsageError(f"{path} clashes with the part {part} of the export. Choose another name.")
    return inside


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
    own = [folder.table_path.parent / name for name in _RUN_FILES]
    lists = [lines for lines in (criteria.keep_lines, criteria.drop_lines) if isinstance(lines, str | Path)]
    paths = [*own, folder.fitted_folder, decisions_path(folder), *criteria.decisions, *lists]
    return [Path(path).resolve() for path in paths]
