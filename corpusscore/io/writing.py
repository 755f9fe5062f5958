"""Write some of a corpus's pairs: byte for byte in its own format, or converted to another."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import compress
from pathlib import Path
from typing import IO

import numpy as np

from corpusscore.errors import InputError, UsageError
from corpusscore.io.chunk import Chunk
from corpusscore.io.conversion import Converter
from corpusscore.io.corpus import Corpus
from corpusscore.io.files import SUFFIXES, opened_zip
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.downloads import is_hidden, is_paperwork
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.formats.wmt import WmtReader
from corpusscore.io.language_pairs import UNSTATED
from corpusscore.io.lines import TextFile, TextForm, changed_while_read
from corpusscore.io.options import MAX_RECORD_BYTES, MIB
from corpusscore.io.outputs import CONVERTED, check_outputs, open_output_folder, open_outputs
from corpusscore.io.prompt import Prompt
from corpusscore.io.reader import Keep, LineReader, Reader
from corpusscore.io.sinks import Guard, Notes
from corpusscore.reasons import Fault

_DELIMITERS = {"csv": ",", "tsv": "\t", "quoted tsv": "\t"}
# The files of an OPUS zip that have a line for each pair.
_BESIDE_THE_SIDES = (".ids", ".scores", ".domain")


class Output:
    """The paths that some of a corpus's pairs go to, and the format that they ask for. Raises for wrong ones.

    `escape_formulas` puts an apostrophe before each cell of a CSV or TSV file that a spreadsheet would run.
    A `prompt` asks for chat records. Afterwards `notes` tell what the format changed or left out.
    """

    def __init__(
        self,
        corpus: Corpus,
        paths: Sequence[Path],
        escape_formulas: bool = False,
        prompt: Prompt | None = None,
    ) -> None:
        self.corpus, self.paths, self.notes = corpus, [Path(path) for path in paths], Notes()
        self.escape_formulas, self.prompt = escape_formulas, prompt
        self.format = check_outputs(corpus, self.paths, prompt)
        self.is_own_format = self.format == ("lines" if corpus.sides else corpus.reader.layout.format)
        can_copy = self.is_own_format and not prompt and bool(corpus.sides or corpus.reader.can_copy())
        self.is_copy = can_copy or self.format in ("folder", "zip")

    def write(self, keep: Keep) -> None:
        """Write the pairs where `keep` is true, in input order."""
        corpus, reader = self.corpus, self.corpus.reader
        if self.format == "folder":
            with open_output_folder(self.paths[0]) as folder:
                self.write_parts(keep, folder)
        elif self.format == "zip":
            with self.opened() as (sink,):
                _write_zip(corpus, keep, sink, self.notes)
        elif self.format == "lines" and isinstance(reader, WmtReader) and reader.fits(self.paths):
            with self.copying() as sinks:
                reader.copy_files(keep, sinks)
        elif self.is_copy:
            copiers = [side.copy for side in corpus.sides] if corpus.sides else [reader.copy]
            with self.copying() as sinks:
                for copy, sink in zip(copiers, sinks, strict=True):
                    copy(keep, sink)
        else:
            self.convert(kept_chunks(corpus if self.prompt else corpus.as_written(), keep))
            if self.is_own_format and not self.prompt:
                self.notes.add(
                    "The parts differ, so they were converted. A folder as output keeps each as it is."
                )

    def convert(self, chunks: Iterable[Chunk]) -> None:
        """Write pairs made anew from the corpus, with its languages and any of its other columns."""
        if self.format not in CONVERTED:
            raise UsageError(
                f"Give two paths in place of {self.paths[0]}, or one that ends in .tsv, .jsonl or .tmx."
            )
        with self.opened() as sinks, ExitStack() as stack:
            if delimiter := _DELIMITERS.get(self.format):
                guard = Guard(sinks[0], self.notes, delimiter=delimiter, escape_formulas=self.escape_formulas)
                sinks = [stack.enter_context(guard.opened())]
            Converter(self.corpus, self.notes, self.prompt).write(self.format, chunks, sinks)

    def write_parts(self, keep: Keep, folder: Path) -> None:
        """Write each part of a folder into `folder`, under its own name and in its own format."""
        corpus, reader = self.corpus, self.corpus.reader
        assert isinstance(reader, PartsReader)
        for names, part, kept in zip(names_of_parts(corpus), corpus.parts(), reader.split(keep), strict=True):
            paths, notes = [folder / name for name in names], Notes()
            if part.reader.can_copy():  # whatever its suffix says
                with (
                    open_outputs(paths) as sinks,
                    guarded(part, sinks, notes, self.escape_formulas) as (sink,),
                ):
                    part.reader.copy(kept, sink)
            else:
                (output := Output(part, paths, self.escape_formulas)).write(kept)
                notes = output.notes
            for note in notes:
                self.notes.add(f"{names[0]}: {note}")
            if _is_converted(part.reader, names):
                self.notes.add(f"{part.name} cannot be written in its own format, and became {names[0]}.")
        corpus.check_unchanged()

    @contextmanager
    def opened(self) -> Iterator[list[IO[bytes]]]:
        """A sink for each path. No file appears if the input has changed by the end."""
        self.corpus.check_unchanged()
        with open_outputs(self.paths) as sinks:
            yield sinks
            self.corpus.check_unchanged()

    @contextmanager
    def copying(self) -> Iterator[list[IO[bytes]]]:
        """The `guarded` sinks, for bytes in the corpus's own format."""
        with self.opened() as sinks, guarded(self.corpus, sinks, self.notes, self.escape_formulas) as own:
            yield own


@contextmanager
def guarded(
    corpus: Corpus, sinks: Sequence[IO[bytes]], notes: Notes, escape_formulas: bool = False
) -> Iterator[list[IO[bytes]]]:
    """The sinks for pairs in the corpus's own format, in which every reader will find the same lines."""
    reader = corpus.reader
    reader = next(iter(reader.parts.values())) if isinstance(reader, PartsReader) else reader
    texts: Sequence[TextFile | None] = [reader.text] if isinstance(reader, LineReader) else corpus.sides or []
    texts = reader.files if isinstance(reader, WmtReader) and len(sinks) == 2 else texts
    format, with_lf = reader.layout.format, any(text and text.form.line_end == "\n" for text in texts)
    delimiter = reader.dialect.separator if isinstance(reader, DelimitedReader) and format != "bars" else None
    with ExitStack() as stack:
        own = list(sinks)
        for at, text in enumerate(texts):
            if text:
                guard = Guard(sinks[at], notes, text.form, format, with_lf, delimiter, escape_formulas)
                own[at] = stack.enter_context(guard.opened())
        yield own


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


def _write_zip(corpus: Corpus, keep: Keep, sink: IO[bytes], notes: Notes) -> None:
    """Write an OPUS zip with the kept lines of each file."""
    assert corpus.sides
    file, left_out = corpus.inputs.files[0].file, []
    texts = {side.file.member: side for side in corpus.sides}
    with opened_zip(file) as original:
        members = [each for each in original.infolist() if not each.is_dir() and not is_hidden(each.filename)]
    with_lf = any(side.form.line_end == "\n" for side in corpus.sides)
    with zipfile.ZipFile(sink, "w") as archive:
        for member in members:
            text = texts.get(name := member.filename)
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
                    with Guard(stream, notes, text.form, "lines", with_lf).opened() as lines:
                        text.copy(keep, lines)
                else:
                    stream.writelines(file.inside(name).blocks())
    if left_out:
        notes.add(f"Left out {', '.join(left_out)}, which would no longer fit the lines.")
