"""Write some of a corpus's pairs: byte for byte in its own format, or converted to another."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import IO

import numpy as np

from corpusscore.errors import InputError, UsageError
from corpusscore.io.chunk import Chunk
from corpusscore.io.conversion import Converter
from corpusscore.io.corpus import Corpus
from corpusscore.io.files import SUFFIXES, format_suffix, opened_zip
from corpusscore.io.formats.downloads import is_hidden, is_paperwork
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.formats.wmt import WmtReader
from corpusscore.io.formulas import Formulas
from corpusscore.io.language_pairs import UNSTATED
from corpusscore.io.languages import primary
from corpusscore.io.lines import TextFile, TextForm, changed_while_read
from corpusscore.io.options import MAX_RECORD_BYTES, MIB
from corpusscore.io.outputs import (
    FORMATS,
    check_outputs,
    is_stream,
    open_output_folder,
    open_outputs,
)
from corpusscore.io.prompt import Prompt
from corpusscore.io.reader import Keep, LineReader, Reader
from corpusscore.io.separators import unbroken_lines
from corpusscore.reasons import Fault
from corpusscore.run_files import TARGET_LANG

# The files of an OPUS zip that have a line for each pair.
_BESIDE_THE_SIDES = (".ids", ".scores", ".domain")


@dataclass(frozen=True)
class Written:
    """How many pairs were written, and notes on what the format changed or left out."""

    pairs: int
    notes: tuple[str, ...] = ()


def write_selection(
    corpus: Corpus, keep: Keep, outputs: Sequence[Path], *, escape_formulas: bool = False
) -> Written:
    """Write the pairs where `keep` is true, in input order. The paths choose the format.

    `escape_formulas` puts an apostrophe before each cell of a CSV or TSV file that a spreadsheet would run.
    """
    outputs, keep = [Path(path) for path in outputs], np.asarray(keep, bool)
    format, reader = check_outputs(corpus, outputs), corpus.reader
    corpus.check_unchanged()
    if format == "folder":
        with open_output_folder(outputs[0]) as folder:
            return write_parts(corpus, keep, folder, escape_formulas=escape_formulas)
    formulas = Formulas(escape_formulas)
    notes: list[str] = []
    with open_outputs(outputs) as sinks:
        if format == "lines" and corpus.sides:
            with copying_sides(corpus.sides, sinks, notes) as watched:
                for side, sink in zip(corpus.sides, watched, strict=True):
                    side.copy(keep, sink)
        elif format == "lines" and isinstance(reader, WmtReader) and reader.fits(outputs):
            with copying_sides(reader.files, sinks, notes) as watched:
                reader.copy_files(keep, watched)
        elif format == "zip":
            notes = _write_zip(corpus, keep, sinks[0])
        elif format == reader.layout.format and reader.can_copy():
            with copying(reader, sinks[0], formulas, notes) as sink:
                reader.copy(keep, sink)
        else:
            converter = Converter(corpus)
            with formulas.watching(sinks[0], format) as sink:
                converter.write(format, kept_chunks(corpus.as_written(), keep), [sink, *sinks[1:]])
            notes = converter.notes()
            if format == reader.layout.format:
                notes.append(
                    "The parts differ, so they were converted. A folder as output keeps each as it is."
                )
        corpus.check_unchanged()
    return Written(int(keep.sum()), (*notes, *formulas.notes()))


def write_chunks(
    corpus: Corpus, chunks: Iterable[Chunk], outputs: Sequence[Path], *, escape_formulas: bool = False
) -> Written:
    """Write pairs made anew from a corpus, with its languages and any of its other columns."""
    format = check_outputs(corpus, outputs)
    if format not in ("lines", "quoted tsv", *FORMATS.values()):
        raise UsageError(
            f"Give two paths in place of {outputs[0]}, or one that ends in .tsv, .jsonl or .tmx."
        )
    converter = Converter(corpus)
    formulas = Formulas(escape_formulas)
    with open_outputs(outputs) as sinks, formulas.watching(sinks[0], format) as sink:
        converter.write(format, chunks, [sink, *sinks[1:]])
    return Written(converter.pairs, (*converter.notes(), *formulas.notes()))


def check_messages(corpus: Corpus, outputs: Sequence[Path], prompt: Prompt) -> None:
    """Refuse to write `messages` to anything but JSON Lines, or with the name of an unknown language."""
    if len(outputs) != 1 or not (
        is_stream(outputs[0]) or FORMATS.get(format_suffix(outputs[0].name)) == "jsonl"
    ):
        raise UsageError("--prompt writes JSON Lines. Give one output whose name ends in .jsonl.")
    check_outputs(corpus, outputs)
    targets = {target for _, target in corpus.reader.layout.directions} if corpus.language_pairs else set()
    if len({primary(tag or "") for tag in targets}) > 1 and TARGET_LANG not in prompt.languages:
        raise UsageError("The pairs have several target languages, so --prompt needs {target_lang}.")
    if not corpus.language_pairs and prompt.languages:
        try:
            prompt.around(corpus.source_lang, corpus.target_lang)
        except UsageError:
            raise UsageError(
                "--prompt has a field for a language that the run does not know. Write the language's name "
                "in its place, or score the corpus with --source-lang and --target-lang."
            ) from None


def write_messages(corpus: Corpus, keep: Keep, output: Path, prompt: Prompt) -> Written:
    """Write the kept pairs as records of a user's turn and a reply."""
    converter = Converter(corpus)
    with open_outputs([output]) as sinks:
        converter.write_messages(kept_chunks(corpus, keep), prompt, sinks[0])
    return Written(converter.pairs, tuple(converter.notes()))


@contextmanager
def copying(reader: Reader, sink: IO[bytes], formulas: Formulas, notes: list[str]) -> Iterator[IO[bytes]]:
    """The sink for pairs in the reader's own format. What it has to change goes into `notes`."""
    first = next(iter(reader.parts.values())) if isinstance(reader, PartsReader) else reader
    with ExitStack() as stack:
        sink = stack.enter_context(formulas.watching_copy(sink, first))
        if isinstance(first, LineReader):
            sink = stack.enter_context(unbroken_lines(sink, first.text.form, notes, first.layout.format))
        yield sink


@contextmanager
def copying_sides(
    sides: Sequence[object], sinks: Sequence[IO[bytes]], notes: list[str]
) -> Iterator[list[IO[bytes]]]:
    """The sinks for two files. In a side that is a `TextFile`, every reader will find the same lines."""
    with_lf = any(isinstance(side, TextFile) and side.form.line_end == "\n" for side in sides)
    with ExitStack() as stack:
        yield [
            stack.enter_context(unbroken_lines(sink, side.form, notes, with_lf=with_lf))
            if isinstance(side, TextFile)
            else sink
            for side, sink in zip(sides, sinks, strict=True)
        ]


def kept_chunks(corpus: Corpus, keep: Keep) -> Iterator[Chunk]:
    """The corpus read again, with only the kept pairs in each chunk."""
    done = 0
    for rows in corpus.rows():
        if done + len(rows) > len(keep):
            raise changed_while_read(corpus.name)
        kept = keep[done : done + len(rows)].tolist()
        places = np.cumsum(kept) - 1
        for at, fault in rows.faults.items():
            if kept[at] and Fault.TOO_LONG in fault:
                raise InputError(
                    f"{corpus.locate_and_number(done + at + 1)} is over {MAX_RECORD_BYTES // MIB} MiB, "
                    "and can be kept only in the input's own format."
                )
        yield Chunk(
            done + 1,
            list(compress(rows.sources, kept)),
            list(compress(rows.targets, kept)),
            {int(places[at]): fault for at, fault in rows.faults.items() if kept[at]},
            {name: list(compress(values, kept)) for name, values in rows.meta.items()},
            {name: list(compress(values, kept)) for name, values in rows.labels.items()},
        )
        done += len(rows)
    if done != len(keep):
        raise changed_while_read(corpus.name)


def write_parts(corpus: Corpus, keep: Keep, folder: Path, *, escape_formulas: bool = False) -> Written:
    """Write each part of a folder into `folder`, under its own name and in its own format."""
    reader, formulas = corpus.reader, Formulas(escape_formulas)
    assert isinstance(reader, PartsReader)
    notes: list[str] = []
    for names, part, kept in zip(names_of_parts(corpus), corpus.parts(), reader.split(keep), strict=True):
        paths = [folder / name for name in names]
        own: list[str] = []
        if part.reader.can_copy():
            with open_outputs(paths) as (sink,), copying(part.reader, sink, formulas, own) as watched:
                part.reader.copy(kept, watched)
        else:
            own += write_selection(part, kept, paths, escape_formulas=escape_formulas).notes
        notes += [f"{names[0]}: {note}" for note in own]
        if _is_converted(part.reader, names):
            notes.append(f"{part.name} cannot be written in its own format, and became {names[0]}.")
    corpus.check_unchanged()
    return Written(int(keep.sum()), (*notes, *formulas.notes()))


def names_of_parts(corpus: Corpus) -> Iterator[list[Path]]:
    """The names that each part's files get. One that must change takes no other part's place."""
    reader = corpus.reader
    assert isinstance(reader, PartsReader)
    uses = Counter(name for part in reader.found.values() for name in part.files)
    taken = {place for name in uses for place in (Path(name), *Path(name).parents)}

    def free(path: Path, prefix: str) -> Path:
        while path in taken:
            path = path.with_name(f"{prefix}-{path.name}")
        taken.add(path)
        return path

    for part, own in zip(reader.found.values(), reader.parts.values(), strict=True):
        names = list(map(Path, part.files))
        if any(uses[name] > 1 for name in part.files):  # each of its partners keeps other lines of it
            pair = "-".join(tag or UNSTATED for tag in own.layout.languages)
            yield [free(_with_pair(name, pair), "paired") for name in names]
        elif _is_converted(own, names):
            suffix = ".tmx" if own.layout.format == "xliff" else ".csv"
            yield [free(names[0].with_suffix(suffix), "converted")]
        elif names[0].suffix.lower() == ".zip" and own.can_copy():
            yield [free(names[0].with_suffix(""), "unzipped")]
        else:
            yield names


def _with_pair(name: Path, pair: str) -> Path:
    """A name such as news.en-de.en, for news.en."""
    suffixes = "".join(name.suffixes[-2:] if name.suffix.lower() in SUFFIXES else name.suffixes[-1:])
    return name.with_name(f"{name.name.removesuffix(suffixes)}.{pair}{suffixes}")


def _is_converted(reader: Reader, names: Sequence[Path]) -> bool:
    return len(names) == 1 and not reader.can_copy() and reader.layout.format != "zip"


def _write_zip(corpus: Corpus, keep: Keep, sink: IO[bytes]) -> list[str]:
    """Write an OPUS zip with the kept lines of each file, and return a note on any file left out."""
    assert corpus.sides
    file = corpus.inputs.files[0].file
    texts = {side.file.member: side for side in corpus.sides}
    with opened_zip(file) as original:
        members = [each for each in original.infolist() if not each.is_dir() and not is_hidden(each.filename)]
    left_out = []
    notes: list[str] = []
    with_lf = any(side.form.line_end == "\n" for side in corpus.sides)
    with zipfile.ZipFile(sink, "w") as archive:
        for member in members:
            name = member.filename
            text = texts.get(name)
            if name.endswith(_BESIDE_THE_SIDES) and not text:
                beside = TextFile(file.inside(name), TextForm())
                text = beside if beside.count() == len(keep) else None
            if not text and not is_paperwork(name):
                left_out.append(name)
                continue
            entry = zipfile.ZipInfo(name, member.date_time)
            entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, member.file_size
            with archive.open(entry, "w") as stream:
                if text:
                    with unbroken_lines(stream, text.form, notes, with_lf=with_lf) as lines:
                        text.copy(keep, lines)
                else:
                    stream.writelines(file.inside(name).blocks())
    if left_out:
        notes.append(f"Left out {', '.join(left_out)}, which would no longer fit the lines.")
    return notes
