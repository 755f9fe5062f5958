"""The rows of a repaired table. The other columns of a row stay with its source."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress, islice
from typing import IO, TypeVar

from corpusscore.alignment.repair.fates import Fate, Fates, Realignment
from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.formats.delimited import DelimitedReader
from corpusscore.corpus.limits import MAX_RECORD_BYTES, MIB
from corpusscore.corpus.lines import runs_of_lines
from corpusscore.corpus.reader import BATCH_ROWS, Rows
from corpusscore.errors import InputError
from corpusscore.reasons import Fault

Row = TypeVar("Row")
_Cells = tuple[str, tuple[str | None, ...]]  # one side's text, and the other columns


def can_splice(corpus: Corpus) -> bool:
    """Whether the corpus is a TSV file whose cells can be moved as bytes."""
    reader = corpus.reader
    return (
        isinstance(reader, DelimitedReader)
        and reader.layout.format == "tsv"
        and len(reader.text.form.newline) == 1
    )


def splice(corpus: Corpus, realignment: Realignment, pairs: IO[bytes], unpaired: IO[bytes]) -> None:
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
        return _kept(rows(), realignment.fates[side], lambda a, b: put(a, side, a[column] + b" " + b[column]))

    for sink in (pairs, unpaired):
        sink.writelines([form.mark, *islice(raw_lines(), reader.skipped_lines)])
    for source, target in zip(kept(0), kept(1), strict=True):
        *cells, end = put(source, 1, target[columns[1]])
        pairs.write(b"\t".join(cells) + end)
    for side in range(2):
        for row in compress(rows(), ~realignment.kept[side]):
            *cells, end = put(row, 1 - side, b"")
            unpaired.write(b"\t".join(cells) + (end or form.newline))


def paired_chunks(corpus: Corpus, realignment: Realignment) -> Iterator[Chunk]:
    sources, targets = (
        _kept(_cells(corpus, side), fates, lambda a, b: (f"{a[0]} {b[0]}", a[1]))
        for side, fates in enumerate(realignment.fates)
    )
    pairs = zip(sources, targets, strict=True)
    return _chunks(corpus, ((source, target, *meta) for (source, meta), (target, _) in pairs))


def unpaired_chunks(corpus: Corpus, realignment: Realignment) -> Iterator[Chunk]:
    """Each line in its own column, with the other side empty."""
    sources, targets = (compress(_cells(corpus, side), ~kept) for side, kept in enumerate(realignment.kept))
    rows = chain(((text, "", *meta) for text, meta in sources), (("", text, *meta) for text, meta in targets))
    return _chunks(corpus, rows)


def _kept(rows: Iterable[Row], fates: Fates, join: Callable[[Row, Row], Row]) -> Iterator[Row]:
    remaining = zip(rows, fates.tobytes(), strict=False)
    for row, fate in remaining:
        if fate == Fate.JOINED:
            yield join(row, next(remaining)[0])
        elif fate >= Fate.PAIRED:
            yield row


def _cells(corpus: Corpus, side: int) -> Iterator[_Cells]:
    batches = (
        (Rows(lines.texts, lines.texts, lines.faults) for lines in corpus.sides[side].blocks())
        if corpus.sides
        else corpus.rows()
    )
    done = 0
    for rows in batches:
        if rows.faults:
            index = min(rows.faults)
            raise _unmovable(corpus, side, done + index + 1, rows.faults[index])
        for text, *meta in zip((rows.sources, rows.targets)[side], *rows.meta.values(), strict=True):
            yield text, tuple(meta)
        done += len(rows)


def _unmovable(corpus: Corpus, side: int, line: int, fault: Fault) -> InputError:
    """A row is written anew from its text, and a fault means that its text is not all of it."""
    cause = "has undecodable bytes" if Fault.UNDECODABLE in fault else "is malformed"
    if Fault.TOO_LONG in fault:
        cause = f"is over {MAX_RECORD_BYTES // MIB} MiB"
    if corpus.sides:
        where, remedy = f"{corpus.sides[side].name}:{line}", "Give two output paths, which keep every byte."
    elif can_splice(corpus):
        where, remedy = corpus.locate(line), "Give one output path that ends in .tsv, which keeps every byte."
    else:
        where, remedy = corpus.locate(line), "Mend or remove that row first."
    return InputError(f"{where} {cause}, and could not be written unaltered. {remedy}")


def _chunks(corpus: Corpus, rows: Iterator[tuple[str | None, ...]]) -> Iterator[Chunk]:
    line = 1
    while batch := list(islice(rows, BATCH_ROWS)):
        sources, targets, *others = map(list, zip(*batch, strict=True))
        yield Chunk(line, sources, targets, meta=dict(zip(corpus.meta_names, others, strict=True)))
        line += len(batch)
