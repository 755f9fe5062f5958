"""The files of a repair: the pairs, the lines that were set aside, and the log. All appear, or none."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, islice, tee
from pathlib import Path
from typing import IO, TypeVar

from corpusscore.align.realigning import Arrangement, LineOutcome
from corpusscore.align.sides import SIDE_NAMES, SOURCE, TARGET
from corpusscore.atomic import replacing
from corpusscore.errors import InputError, UsageError
from corpusscore.export.mended_files import Record, records, records_of, with_changes
from corpusscore.export.mended_records import json_editor, move_cells
from corpusscore.guards.mending import Change
from corpusscore.io.chunk import UNNUMBERED, Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.io.files import without_compression_suffix
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.jsonl import JsonLinesReader
from corpusscore.io.lines import TextForm
from corpusscore.io.outputs import check_outputs, check_writable, input_paths, is_stream, open_outputs
from corpusscore.io.reader import BATCH_ROWS, Keep
from corpusscore.io.writing import Output
from corpusscore.reasons import Fault

Line = TypeVar("Line")


@dataclass(frozen=True)
class RepairPaths:
    """Where a repair is written."""

    outputs: tuple[Path, ...]
    unpaired: tuple[Path, ...]  # one for each output
    log: Path


def repair_paths(corpus: Corpus, outputs: Sequence[Path], overwrite: bool) -> RepairPaths:
    """The files that go with `outputs`. Raises, before any work is done, for one that may not be written."""
    for path in outputs:
        if is_stream(path) or path.is_dir():
            raise UsageError(f"repair writes its log beside its output, so {path} must be a file.")
    if check_outputs(corpus, outputs) in ("folder", "zip"):
        raise UsageError(
            f"Give two paths in place of {outputs[0]}, or one that ends in .tsv, .jsonl or .tmx."
        )
    log = _beside(outputs[0], "log", ".tsv")
    paths = RepairPaths(tuple(outputs), tuple(_beside(path, "unpaired") for path in outputs), log)
    every = [*paths.outputs, *paths.unpaired, paths.log]
    check_writable(every, input_paths(corpus), overwrite=overwrite)
    for path in every:
        if path.is_dir():
            raise UsageError(f"{path} is a folder, and repair would write a file there. Give another path.")
    return paths


def _beside(output: Path, word: str, suffix: str | None = None) -> Path:
    stem = Path(without_compression_suffix(output.name)).stem
    return output.with_name(f"{stem}.{word}{suffix or output.name.removeprefix(stem)}")


def write_repair(corpus: Corpus, rows: Arrangement, paths: RepairPaths) -> Sequence[str]:
    """Write every file of a repair, and return notes on what the output's format changed."""
    count = len(paths.outputs)

    def write(keep: Keep, outputs: Sequence[Path]) -> Sequence[str]:
        output = Output(corpus, outputs)
        if rows.changes_nothing:
            output.write(keep)
        elif output.is_own_format and can_rearrange(corpus):
            with output.copying() as sinks:
                copy_arranged(corpus, rows, keep, sinks, with_blanks=False)
        else:
            output.convert(arranged_chunks(corpus, rows, keep))
        return list(output.notes)

    with replacing(*paths.outputs, *paths.unpaired, paths.log) as temporaries:
        notes = write(rows.is_pair, temporaries[:count])
        write(~rows.is_pair, temporaries[count:-1])
        with open_outputs(temporaries[-1:]) as (sink,):
            sink.writelines(row.encode() for row in _log(rows))
    return notes


def _log(rows: Arrangement) -> Iterator[str]:
    """The log, in the order of the input. A line set aside has no output line."""
    yield "output_line\tsource_lines\ttarget_lines\toutcome\n"
    names = [outcome.name.lower() for outcome in LineOutcome]
    columns = accumulate(rows.is_pair.tobytes()), rows.numbers(SOURCE), rows.numbers(TARGET)
    for written, sources, targets, outcome in zip(*columns, rows.outcomes.tobytes(), strict=True):
        yield f"{written if sources and targets else ''}\t{sources}\t{targets}\t{names[outcome]}\n"


def can_rearrange(corpus: Corpus) -> bool:
    """Whether sides can be moved in the corpus's own format."""
    if isinstance(reader := corpus.reader, DelimitedReader):
        return reader.table.source != reader.table.target  # one cell may hold both
    return bool(corpus.sides) or isinstance(reader, JsonLinesReader)


def copy_arranged(
    corpus: Corpus, rows: Arrangement, keep: Keep, sinks: Sequence[IO[bytes]], with_blanks: bool = True
) -> None:
    """Copy the kept rows to `guarded` sinks, if `can_rearrange`.

    `with_blanks` keeps two files in step, by a blank line beside each line that has no partner.
    """
    if corpus.sides:
        for text, sizes, sink in zip(corpus.sides, rows.sizes, sinks, strict=True):
            space = " ".encode(text.form.encoding)
            joined = (
                (space.join(each.content for each in own), own[-1].end if own else text.form.newline)
                for own in compress(_grouped(records(text), sizes), keep)
                if own or with_blanks
            )
            _write(joined, text.form, sink)
    else:
        reader = corpus.reader
        assert isinstance(reader, DelimitedReader | JsonLinesReader)
        _write(_arranged_records(corpus, reader, rows, keep), reader.text.form, sinks[0])


def _write(lines: Iterable[tuple[bytes, bytes]], form: TextForm, sink: IO[bytes]) -> None:
    """Write contents with their line ends. The file's last line, which may lack one, can come earlier now."""
    sink.write(form.bom)
    lacking = b""
    for content, end in lines:
        sink.write(lacking + content + end)
        lacking = b"" if end.endswith(form.newline) else form.newline


def _arranged_records(
    corpus: Corpus, reader: DelimitedReader | JsonLinesReader, rows: Arrangement, keep: Keep
) -> Iterator[tuple[bytes, bytes]]:
    """The header, and for each row the record of its source, or else of its target, with the row's sides."""
    form, pairs = reader.text.form, int(rows.sizes[SOURCE].sum())
    edit = json_editor(reader) if isinstance(reader, JsonLinesReader) else None

    read = (pair for chunk in corpus.rows() for pair in zip(chunk.sources, chunk.targets, strict=True))
    # One reading serves both sides. Only the records between the two are held.
    lines = tee(zip((each for each in records_of(reader, pairs) if each.pair), read, strict=True))

    def decoded(record: Record) -> str:
        return record.content.decode(form.encoding, form.lossless)

    yield from (header[1:] for header in islice(records_of(reader, pairs), bool(reader.skipped_lines)))
    for row in compress(zip(*map(_grouped, lines, rows.sizes), strict=True), keep):
        own, texts = (row[SOURCE] or row[TARGET])[0]
        record = decoded(own)
        for side, donors in enumerate(row):
            if (text := " ".join(sides[side] for _, sides in donors)) == texts[side]:
                continue
            if edit:
                record = with_changes(
                    record, [Change(own.pair, SIDE_NAMES[side], (), texts[side], text)], edit
                )
            elif isinstance(reader, DelimitedReader):
                record = move_cells(reader, record, side, [decoded(donor) for donor, _ in donors])
        yield record.encode(form.encoding, form.lossless), own.end


def arranged_chunks(corpus: Corpus, rows: Arrangement, keep: Keep) -> Iterator[Chunk]:
    """The kept rows as text. The other columns are those of the source, or else of the target."""
    sides = zip(
        *(_grouped(_cells(corpus, side), sizes) for side, sizes in enumerate(rows.sizes)), strict=True
    )
    cells = (
        (*(" ".join(text for text, _ in own) for own in row), *(row[SOURCE] or row[TARGET])[0][1])
        for row in compress(sides, keep)
    )
    while batch := list(islice(cells, BATCH_ROWS)):
        sources, targets, *others = map(list, zip(*batch, strict=True))
        yield Chunk(UNNUMBERED, sources, targets, meta=dict(zip(corpus.meta_names, others, strict=True)))


def _grouped(lines: Iterator[Line], sizes: Iterable[int]) -> Iterator[list[Line]]:
    return (list(islice(lines, size)) for size in bytes(sizes))


def _cells(corpus: Corpus, side: int) -> Iterator[tuple[str, list[str | None]]]:
    """Each line's text on one side, with its other columns. It refuses a row that its text does not hold."""
    batches = (
        (Chunk(UNNUMBERED, lines.texts, lines.texts, lines.faults) for lines in corpus.sides[side].blocks())
        if corpus.sides
        else corpus.as_written().rows()
    )
    done = 0
    for rows in batches:
        for index, fault in sorted(rows.faults.items()):
            if fault != Fault.PLACEHOLDERS:
                line = done + index + 1
                where = (
                    f"{corpus.sides[side].name}:{line}" if corpus.sides else corpus.locate_and_number(line)
                )
                remedy = (
                    "Keep the input's own format." if can_rearrange(corpus) else "Mend or remove it first."
                )
                cause = "has undecodable bytes" if Fault.UNDECODABLE in fault else "is no readable pair"
                raise InputError(f"{where} {cause}, and could not be written unaltered. {remedy}")
        for text, *meta in zip((rows.sources, rows.targets)[side], *rows.meta.values(), strict=True):
            yield text, meta
        done += len(rows)
