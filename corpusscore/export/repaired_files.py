"""The files of a repair: the pairs, the lines that were set aside, and the log. All appear, or none."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice
from pathlib import Path
from typing import IO, TypeVar

from corpusscore.align.realigning import LineOutcome, LineOutcomes, Realignment, log_rows
from corpusscore.align.sides import SOURCE, TARGET
from corpusscore.atomic import replacing
from corpusscore.errors import InputError, UsageError
from corpusscore.io.chunk import UNNUMBERED, Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.io.files import without_compression_suffix
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formulas import Formulas
from corpusscore.io.lines import runs_of_lines
from corpusscore.io.options import MAX_RECORD_BYTES, MIB
from corpusscore.io.outputs import check_outputs, check_writable, input_paths, is_stream, open_outputs
from corpusscore.io.reader import BATCH_ROWS
from corpusscore.io.writing import copying, write_chunks, write_lines, write_selection
from corpusscore.reasons import Fault

Row = TypeVar("Row")
_Cells = tuple[str, tuple[str | None, ...]]  # one side's text, and the other columns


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


def write_repair(corpus: Corpus, realignment: Realignment, paths: RepairPaths) -> tuple[str, ...]:
    """Write every file of a repair, and return notes on what the output's format changed."""
    count = len(paths.outputs)
    with replacing(*paths.outputs, *paths.unpaired, paths.log) as temporaries:
        notes = _write_pairs(corpus, realignment, temporaries[:count], temporaries[count:-1])
        with open_outputs(temporaries[-1:]) as (sink,):
            sink.writelines(row.encode() for row in log_rows(realignment))
        corpus.check_unchanged()
    return notes


def _beside(output: Path, word: str, suffix: str | None = None) -> Path:
    stem = Path(without_compression_suffix(output.name)).stem
    return output.with_name(f"{stem}.{word}{suffix or output.name.removeprefix(stem)}")


def _write_pairs(
    corpus: Corpus, realignment: Realignment, outputs: Sequence[Path], unpaired: Sequence[Path]
) -> tuple[str, ...]:
    """Write the pairs and the unpaired lines by the first route that applies.

    All but the last keep every byte except a line separator, in the input's own format.
    """
    if corpus.sides and len(outputs) == 2:
        joins = [outcomes == LineOutcome.JOINED.value for outcomes in realignment.outcomes]
        with open_outputs(unpaired) as sinks:
            for side, kept, sink in zip(corpus.sides, realignment.kept, sinks, strict=True):
                side.copy(~kept, sink)
        return write_lines(corpus.sides, realignment.kept, outputs, joins).notes
    if realignment.changes_nothing:
        write_selection(corpus, ~realignment.kept[SOURCE], unpaired)
        return write_selection(corpus, realignment.kept[SOURCE], outputs).notes
    if _can_splice(corpus) and check_outputs(corpus, outputs) == "tsv":
        notes: list[str] = []
        with (
            open_outputs([*outputs, *unpaired]) as sinks,
            copying(corpus.reader, sinks[0], Formulas(escape=False), notes) as pairs,
        ):
            _splice(corpus, realignment, pairs, sinks[1])
        return tuple(notes)
    write_chunks(corpus, _unpaired_chunks(corpus, realignment), unpaired)
    return write_chunks(corpus, _paired_chunks(corpus, realignment), outputs).notes


def _can_splice(corpus: Corpus) -> bool:
    """Whether the corpus is a TSV file whose cells can be moved as bytes."""
    reader = corpus.reader
    return (
        isinstance(reader, DelimitedReader)
        and reader.layout.format == "tsv"
        and len(reader.text.form.newline) == 1
    )


def _splice(corpus: Corpus, realignment: Realignment, pairs: IO[bytes], unpaired: IO[bytes]) -> None:
    """Move the target cells of a TSV file. Its header, its other cells and all their bytes stay."""
    reader = corpus.reader
    assert isinstance(reader, DelimitedReader)
    form, columns = reader.text.form, (reader.table.columns.source, reader.table.columns.target)

    def raw_lines() -> Iterator[bytes]:
        for data, whole in runs_of_lines(form.content(reader.text.file.blocks()), form):
            if not whole:
                raise InputError(f"{corpus.name} has a row of over {MAX_RECORD_BYTES // MIB} MiB.")
            yield from form.split(data)

    def rows() -> Iterator[list[bytes]]:
        """The cells, and last of all the line's end."""
        for line in islice(raw_lines(), reader.skipped_lines, None):
            content = line.removesuffix(form.newline).removesuffix(b"\r")
            # As the reader has it: cells too many belong to the last, and move with it.
            cells = content.split(b"\t", len(reader.table.names) - 1)
            yield [*cells, *[b""] * (max(columns) + 1 - len(cells)), line[len(content) :]]

    def put(row: list[bytes], side: int, cell: bytes) -> list[bytes]:
        return [*row[: columns[side]], cell, *row[columns[side] + 1 :]]

    def kept(side: int) -> Iterator[list[bytes]]:
        column = columns[side]
        return _kept(
            rows(), realignment.outcomes[side], lambda a, b: put(a, side, a[column] + b" " + b[column])
        )

    for sink in (pairs, unpaired):
        sink.writelines([form.bom, *islice(raw_lines(), reader.skipped_lines)])
    for source, target in zip(kept(SOURCE), kept(TARGET), strict=True):
        *cells, end = put(source, TARGET, target[columns[TARGET]])
        pairs.write(b"\t".join(cells) + end)
    for side, other in ((SOURCE, TARGET), (TARGET, SOURCE)):
        for row in compress(rows(), ~realignment.kept[side]):
            *cells, end = put(row, other, b"")
            unpaired.write(b"\t".join(cells) + (end or form.newline))


def _paired_chunks(corpus: Corpus, realignment: Realignment) -> Iterator[Chunk]:
    sources, targets = (
        _kept(_cells(corpus, side), outcomes, lambda a, b: (f"{a[0]} {b[0]}", a[1]))
        for side, outcomes in enumerate(realignment.outcomes)
    )
    pairs = zip(sources, targets, strict=True)
    return _chunks(corpus, ((source, target, *meta) for (source, meta), (target, _) in pairs))


def _unpaired_chunks(corpus: Corpus, realignment: Realignment) -> Iterator[Chunk]:
    """The lines set aside, each in its own column, with the other side empty."""
    sources, targets = (compress(_cells(corpus, side), ~kept) for side, kept in enumerate(realignment.kept))
    rows = chain(((text, "", *meta) for text, meta in sources), (("", text, *meta) for text, meta in targets))
    return _chunks(corpus, rows)


def _kept(rows: Iterable[Row], outcomes: LineOutcomes, join: Callable[[Row, Row], Row]) -> Iterator[Row]:
    """The rows of one side that are kept, joined where their outcome says so."""
    remaining = zip(rows, outcomes.tobytes(), strict=False)
    for row, outcome in remaining:
        if outcome == LineOutcome.JOINED:
            yield join(row, next(remaining)[0])
        elif outcome >= LineOutcome.PAIRED:
            yield row


def _cells(corpus: Corpus, side: int) -> Iterator[_Cells]:
    """Each line's text on one side, with its other columns."""
    batches = (
        (Chunk(UNNUMBERED, lines.texts, lines.texts, lines.faults) for lines in corpus.sides[side].blocks())
        if corpus.sides
        else corpus.as_written().rows()
    )
    done = 0
    for rows in batches:
        if unreadable := [index for index, fault in rows.faults.items() if fault != Fault.PLACEHOLDERS]:
            index = min(unreadable)
            raise _unmovable(corpus, side, done + index + 1, rows.faults[index])
        for text, *meta in zip((rows.sources, rows.targets)[side], *rows.meta.values(), strict=True):
            yield text, tuple(meta)
        done += len(rows)


def _unmovable(corpus: Corpus, side: int, line: int, fault: Fault) -> InputError:
    """The error for a row with a fault, which could not be written anew from its text without loss."""
    cause = "has undecodable bytes" if Fault.UNDECODABLE in fault else "is malformed"
    if Fault.TOO_LONG in fault:
        cause = f"is over {MAX_RECORD_BYTES // MIB} MiB"
    where = f"{corpus.sides[side].name}:{line}" if corpus.sides else corpus.locate_and_number(line)
    if corpus.sides:
        remedy = "Give two output paths, which keep every byte."
    elif _can_splice(corpus):
        remedy = "Give one output path that ends in .tsv, which keeps every byte."
    else:
        remedy = "Mend or remove that row first."
    return InputError(f"{where} {cause}, and could not be written unaltered. {remedy}")


def _chunks(corpus: Corpus, rows: Iterator[tuple[str | None, ...]]) -> Iterator[Chunk]:
    line = 1
    while batch := list(islice(rows, BATCH_ROWS)):
        sources, targets, *others = map(list, zip(*batch, strict=True))
        yield Chunk(line, sources, targets, meta=dict(zip(corpus.meta_names, others, strict=True)))
        line += len(batch)
