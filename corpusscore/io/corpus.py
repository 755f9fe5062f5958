"""A corpus: opening what a user names or passes, opening it again for export, and reading its chunks."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.arguments import as_path
from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.io.chunk import Chunk
from corpusscore.io.contents import NEARLY_ALL
from corpusscore.io.files import InputFile, read_blocks
from corpusscore.io.formats.aligned import AlignedReader, UnequalLines
from corpusscore.io.formats.delimited import split_rows
from corpusscore.io.formats.dialect import Dialect
from corpusscore.io.formats.folders import open_files, open_folder
from corpusscore.io.formats.jsonl import JsonRows, holds_objects
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.inputs import Inputs, copied_input, find_again, find_inputs
from corpusscore.io.language_pairs import Languages, group_directions, respellings
from corpusscore.io.lines import SAMPLE_LINES, TextFile, find_form
from corpusscore.io.options import CODES_AS_FIRST_READ, MAX_RECORD_BYTES, InputOptions
from corpusscore.io.reader import Reader
from corpusscore.io.reading import Reading
from corpusscore.io.records.findings import listed_templates
from corpusscore.io.records.prompts import Revision
from corpusscore.io.records.stream import StreamWording
from corpusscore.io.separators import lines_to_pass
from corpusscore.io.table import find_table
from corpusscore.progress import say
from corpusscore.reasons import FLAGGING, REASON_OF_FAULT, Fault
from corpusscore.run_files import CORPUS, LABELS, SOURCE_LANG, TARGET_LANG
from corpusscore.text.display import as_text, printable, shortened

__all__ = ["Corpus", "UnequalLines", "open_corpus", "reopen_corpus", "stream_pairs"]

# These faults say nothing of the reading, and fewer failed pairs than this may all be noise.
_OF_NO_READING, _FEW_PAIRS = Fault.TEST_OVERLAP | Fault.TOO_LONG | Fault.SHIFTED, 5

_STANDARD_INPUT = "standard input"
_TABS = Dialect("\t", quoted=False)


class Corpus:
    """Pairs that can be read any number of times, in order, and written back."""

    def __init__(self, reader: Reader, inputs: Inputs, options: InputOptions) -> None:
        self.reader, self.inputs, self.options = reader, inputs, options
        layout = reader.layout
        self.meta_names: tuple[str, ...] = layout.meta_names
        self.findings: tuple[Finding, ...] = tuple(reader.reading.findings)
        self._spellings = respellings(layout.directions)
        pairs = group_directions(
            (self._spellings.get(source, source), self._spellings.get(target, target))
            for source, target in layout.directions or [layout.languages]
        )
        is_one = len(pairs) == 1 and not pairs[0].backward
        # Empty if all the pairs run from `source_lang` to `target_lang`, which are otherwise None.
        self.language_pairs: tuple[Languages, ...] = () if is_one else tuple(pairs)
        self.source_lang, self.target_lang = (pairs[0].source, pairs[0].target) if is_one else (None, None)
        self.first_line = 1
        self.is_labelled = bool(self.language_pairs) or len(layout.corpora) > 1

    @property
    def name(self) -> str:
        if folder := self.inputs.listed_in or self.inputs.folder:
            return folder.name
        files = self.inputs.files
        return " and ".join(each.file.name if each.copied else Path(each.file.name).name for each in files)

    @property
    def needs_labels(self) -> bool:
        """Whether its lines could not be told apart by language, as they can by their own tags."""
        prompts = self.reader.prompts
        return bool(self.language_pairs) and not (prompts and prompts.is_plain and prompts.templates)

    @property
    def paths(self) -> tuple[Path, ...]:
        """What opens this corpus again: its folder, its files, or the copies made of them."""
        return (
            (self.inputs.folder,)
            if self.inputs.folder
            else tuple(each.file.path for each in self.inputs.files)
        )

    @property
    def sides(self) -> tuple[TextFile, TextFile] | None:
        """The two files of a line-aligned corpus."""
        return self.reader.sides if isinstance(self.reader, AlignedReader) else None

    def chunks(self, size: int) -> Iterator[Chunk]:
        """The sides and faults alone, cut to the limit: `size` pairs at a time, or fewer of huge ones."""
        held = Chunk(self.first_line, [], [])
        for chunk in map(Chunk.cut_to_limit, self.rows()):
            for start in range(-len(held), len(chunk), size):
                own = slice(max(start, 0), start + size)
                held.faults.update(
                    {at - start: each for at, each in chunk.faults.items() if 0 <= at - start < size}
                )
                held.sources.extend(chunk.sources[own])
                held.targets.extend(chunk.targets[own])
                if len(held) == size or sum(map(len, held.sources + held.targets)) > MAX_RECORD_BYTES:
                    yield held
                    held = Chunk(held.first_line + len(held), [], [])
        yield from filter(None, [held])

    def rows(self) -> Iterator[Chunk]:
        """Every pair with its text uncut, in chunks of whatever size suits the reader."""
        self.check_unchanged()
        line = self.first_line
        for chunk in self.reader.labelled_rows() if self.is_labelled else self.reader.sentences():
            yield replace(chunk, first_line=line, labels=self._labels(chunk) if self.is_labelled else {})
            line += len(chunk)
        self.check_unchanged()

    def _labels(self, chunk: Chunk) -> dict[str, list[str | None]]:
        """The chunk's labels. One table may name its pairs' corpora in a column."""
        labels = {CORPUS: chunk.meta.get(CORPUS) or [self.name] * len(chunk), **chunk.labels}
        for side in (SOURCE_LANG, TARGET_LANG) if self._spellings else ():
            labels[side] = [self._spellings.get(tag, tag) for tag in labels[side]]
        return {name: labels[name] for name in LABELS}

    def parts(self) -> list["Corpus"]:
        """Each part of a folder, as a corpus of its own."""
        reader, files = self.reader, {each.part: each for each in self.inputs.files}
        if not isinstance(reader, PartsReader):
            return []
        parts = []
        for name in filter(reader.found.__contains__, reader.parts):
            part = reader.found[name]
            own = tuple(files[file] for file in part.files) if self.inputs.folder else self.inputs.files
            parts.append(Corpus(reader.parts[name], Inputs(own), replace(self.options, **part.options)))
        return parts

    def only(self, parts: Sequence[str], first_line: int) -> Self:
        """These parts of a folder, numbered from `first_line`. It is still described as the whole."""
        corpus, reader = copy(self), copy(self.reader)
        assert isinstance(reader, PartsReader)
        reader.parts = {name: reader.parts[name] for name in parts}
        corpus.reader, corpus.first_line = reader, first_line
        return corpus

    def check_unchanged(self) -> None:
        for each in self.inputs.files:
            each.check_unchanged()

    def require_sound_reading(self, faults: NDArray[np.uint32], pairs: int) -> None:
        """Raise if the reading is a guess, and nearly all of the `pairs` have these `faults` under it."""
        if self.options.template or not self.reader.layout.is_guess:
            return
        judged = faults[faults & Fault.UNJUDGED.value == 0] & (FLAGGING & ~_OF_NO_READING).value
        failed, pairs = int(np.count_nonzero(judged)), pairs - len(faults) + len(judged)
        if failed < max(NEARLY_ALL * pairs, _FEW_PAIRS):
            return
        usual = max(REASON_OF_FAULT, key=lambda fault: np.count_nonzero(judged & fault.value))
        first = next(self.rows())
        source, target = (printable(shortened(side[0], 100)) for side in (first.sources, first.targets))
        raise InputError(
            f"{self.name} seems to be read in the wrong way: {failed:,} of {pairs:,} pairs fail, most "
            f"often as {REASON_OF_FAULT[usual]}. The reading was: "
            f"{self.reader.layout.summary}. Its first pair is\n  source: {source}\n  target: {target}\n"
            "Say how to read it with --source-column and --target-column, or with --template, as in "
            "--template 'Translate: {source}'. A reading that you state is never refused."
        )

    def locate(self, line: int) -> str:
        """Where the pair with this number from 1 stands in its file, such as "train.en:12"."""
        return self.reader.locate(line - self.first_line)

    def locate_and_number(self, line: int) -> str:
        """Where a pair stands, with its number if that is not its line, as under a header."""
        place = self.locate(line)
        return place if place.endswith((f":{line}", f"row {line}")) else f"Pair {line} at {place}"

    def locator(self) -> Callable[[Chunk], list[str | None]]:
        """For a folder: a function that is given the chunks in turn, and says where each pair stands."""
        parts = self.locations_by_part()
        return lambda chunk: [next(parts[name or ""]) for name in chunk.meta[self.meta_names[0]]]

    def locations_by_part(self) -> dict[str, Iterator[str]]:
        """By a part's name in the first column, its pairs' locations, with files named within the folder."""
        reader, given = self.reader, {each.part: each.file.name for each in self.inputs.files}
        assert isinstance(reader, PartsReader)

        def within(name: str, file: str) -> Iterator[str]:
            folder = len(given[file]) - len(file)
            yield from (as_text(place[folder:]) for place in reader.parts[name].locations())

        return {as_text(name): within(name, part.files[0]) for name, part in reader.found.items()}

    def revised(self, revise: Revision) -> Self:
        """A copy that reads its prompts in another way."""
        corpus = copy(self)
        corpus.reader = self.reader.revised(revise)
        return corpus

    def as_written(self) -> Self:
        """The same pairs for an export, in which plain pairs keep their wording and their tags."""
        return self.revised(lambda prompts: replace(prompts, keeps_wording=prompts.is_plain))

    def as_first_read(self) -> "Corpus":
        """The same pairs without inline codes, as decisions saved before those were kept know them."""
        options = replace(self.options, inline_codes=CODES_AS_FIRST_READ)
        return Corpus(
            _reader(self.inputs, Reading(options, self.reader.reading.choices)), self.inputs, options
        )

    def describe(self) -> dict[str, Any]:
        """As JSON, what `reopen_corpus` needs and what was chosen. Only "path" values depend on place."""
        layout = self.reader.layout
        return {
            "files": [each.describe() for each in self.inputs.files],
            "folder": {"path": str(self.inputs.folder)} if self.inputs.folder else None,
            **({"listed_in": {"path": str(listed.absolute())}} if (listed := self.inputs.listed_in) else {}),
            "options": self.options.describe(),
            "format": layout.format,
            "sides": list(layout.sides),
            "source_lang": self.source_lang,
            "target_lang": self.target_lang,
            "resolved": json.loads(json.dumps(self.reader.reading.choices)),
        }


def open_corpus(
    inputs: Sequence[Any], options: InputOptions, spool: Path, earlier: Mapping[str, Any] | None = None
) -> Corpus:
    """Open one or two paths ("-" is standard input), two lists, a DataFrame or a Dataset, and say how.

    What cannot be read twice is copied into the folder `spool`, which is made on need. Given an
    `earlier` description of a folder, the parts that have not changed come first, and are read as they were.
    """
    if len(inputs) not in (1, 2):
        raise UsageError(
            f"A corpus is two files, one file with both sides, or a folder, but {len(inputs)} were given."
        )
    if all(isinstance(each, str | os.PathLike) for each in inputs):
        found = find_inputs([as_path(each) for each in inputs], spool, options)
    else:
        from corpusscore.io.formats.memory import name_of, write_parquet

        name = name_of(inputs)
        copy = copied_input(partial(write_parquet, inputs), name, name, spool)
        found = Inputs((replace(copy, file=replace(copy.file, from_memory=True)),))
    reader = _reader(found, _reading_after(earlier, found, options) if earlier else Reading(options))
    unread = {name for each in reader.reading.findings for name in each.details.get("files", ())}
    used = tuple(each for each in found.files if each.part not in unread)
    corpus = Corpus(reader, replace(found, files=used), options)
    say(printable(_choices(corpus)))
    for line in listed_templates(corpus.findings):
        say(line)
    return corpus


def reopen_corpus(description: Mapping[str, Any], spool: Path, moved: Sequence[Path] = ()) -> Corpus:
    """Open what `Corpus.describe` described, where it was or at `moved`. A changed input is refused.

    It is read as it was when described. If "resolved" is None, that is found anew, and no wording is cut off.
    """
    found = find_again(description, spool, list(map(as_path, moved)))
    options = InputOptions(**description["options"], as_written=description["resolved"] is None)
    corpus = Corpus(_reader(found, Reading(options, description["resolved"] or {})), found, options)
    layout = corpus.reader.layout
    if [layout.format, list(layout.sides)] != [description["format"], description["sides"]]:
        raise InputError(f"This version of corpusscore reads {corpus.name} in another way. Score it again.")
    return corpus


def stream_pairs(
    stream: IO[bytes],
    options: InputOptions,
    preamble: IO[bytes] | None = None,
    revise: Revision | None = None,
) -> Iterator[tuple[Chunk, list[bytes]]]:
    """Each chunk of TSV or JSON Lines, with its lines as they came. A BOM and a header go to `preamble`."""
    if options.quoting == "csv":
        raise UsageError("A stream is read line by line, so --quoting csv cannot apply. Use check --to.")
    blocks = read_blocks(stream, _STANDARD_INPUT)
    head = next(blocks, b"")
    form = find_form(_STANDARD_INPUT, head, options.encoding)
    if b"\n" not in head and b"\r" in head[:-1]:
        form = replace(form, line_end="\r")
    file = InputFile(Path("-"), _STANDARD_INPUT, _STANDARD_INPUT)
    table, line = None, 1
    for data, whole in form.runs(chain([head], blocks)):
        # An over-long line is never passed on, so its bytes need not be held.
        lines, raws = form.lines(data, whole), form.split(data) if whole else [b""]
        if table is None:
            if objects := holds_objects(lines.texts) and JsonRows(lines.with_faults, Reading(options), file):
                table = objects.table
            else:
                table = find_table(_TABS.rows(lines.texts[:SAMPLE_LINES]), Reading(options), file)
            wording = StreamWording(table.records, table.languages, options, _STANDARD_INPUT, revise)
            if preamble:
                preamble.write(form.bom + b"".join(raws[: table.skipped_rows]))
            lines, raws = lines[table.skipped_rows :], raws[table.skipped_rows :]
        chunks = objects.chunks(lines.with_faults()) if objects else split_rows(lines, _TABS, table)
        first, raws = line, lines_to_pass(raws, form, is_json=bool(objects))
        for chunk in wording.pairs(chunks):
            yield (
                replace(chunk.cut_to_limit(), first_line=line),
                raws[line - first : line - first + len(chunk)],
            )
            line += len(chunk)


def _reading_after(earlier: Mapping[str, Any], found: Inputs, options: InputOptions) -> Reading:
    hashes = {entry["part"]: entry["hash"] for entry in earlier["files"]}
    same = {each.part for each in found.files if each.part in hashes and each.hash == hashes[each.part]}
    stored = earlier["resolved"]
    parts = {
        name: stored["parts"][name] for name, part in stored["found"].items() if same >= {*part["files"]}
    }
    return Reading(options, earlier=parts, directions=earlier["directions"])


def _reader(inputs: Inputs, reading: Reading) -> Reader:
    if not inputs.folder:
        return open_files([each.file for each in inputs.files], reading)
    files = {each.part or "": each.file for each in inputs.files}
    return open_folder(files, inputs.skipped, str(inputs.listed_in or inputs.folder), reading, inputs.listed)


def _choices(corpus: Corpus) -> str:
    """The line that tells the user how the corpus is read."""
    summary = corpus.reader.layout.summary
    if corpus.inputs.files[0].copied:
        summary = summary.removeprefix("Parquet; ")  # the format of our copy is of no interest
    languages = "languages not stated"
    if len(corpora := corpus.reader.layout.corpora) > 1:
        summary = f"{len(corpora):,} corpora ({shortened(', '.join(corpora), 400)})"
    if corpus.language_pairs:
        languages = shortened(", ".join(pair.name for pair in corpus.language_pairs), 200)
        languages += " in both directions" if len(corpus.language_pairs) == 1 else ""
    elif corpus.source_lang or corpus.target_lang:
        languages = f"{corpus.source_lang or 'unstated'} to {corpus.target_lang or 'unstated'}"
    return f"Reading {corpus.name}: {summary}; {languages}."
