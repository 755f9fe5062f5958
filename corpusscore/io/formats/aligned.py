"""Two line-aligned files."""

from collections.abc import Iterator

from corpusscore.errors import InputError, UsageError
from corpusscore.io.chunk import UNNUMBERED, Chunk
from corpusscore.io.formats import po
from corpusscore.io.formats.xml_units import root_of
from corpusscore.io.languages import languages_of_sides, settle
from corpusscore.io.lines import Lines, TextFile
from corpusscore.io.reader import Layout, Reader
from corpusscore.io.reading import Reading
from corpusscore.reasons import Fault

_TABLE_MARKS = {".tsv": "\t", ".csv": ",", ".jsonl": "{", ".json": "{"}
# Fewer lines than this may all hold a tab by chance.
_ENOUGH_LINES = 5


class UnequalLines(InputError):
    """The two sides differ in their numbers of lines."""

    def __init__(self, message: str, source_lines: int, target_lines: int) -> None:
        super().__init__(message)
        self.source_lines, self.target_lines = source_lines, target_lines

    def __reduce__(self) -> tuple[type, tuple[str, int, int]]:
        return type(self), (str(self), self.source_lines, self.target_lines)


class AlignedReader(Reader):
    """Two files whose lines are each other's translations."""

    def __init__(self, source: TextFile, target: TextFile, reading: Reading) -> None:
        self.sides, self.reading = (source, target), reading
        if not reading.is_stored:
            _review(self.sides, reading)
        named = languages_of_sides(source.file.first_name, target.file.first_name)
        languages = reading.choose("languages", lambda: settle(named, reading.options))
        encodings = dict.fromkeys(side.form.encoding.upper() for side in self.sides)
        self.layout = Layout("lines", f"line-aligned text in {' and '.join(encodings)}", languages)

    def rows(self) -> Iterator[Chunk]:
        return (
            Chunk(UNNUMBERED, source.texts, target.texts, faults) for source, target, faults in self.lines()
        )

    def lines(self) -> Iterator[tuple[Lines, Lines, dict[int, Fault]]]:
        """As many lines of each file, not yet decoded, and the faults of their pairs."""
        blocks, held = [side.blocks() for side in self.sides], [Lines([]), Lines([])]
        while True:  # each file's blocks end elsewhere
            held = [lines or next(more, lines) for lines, more in zip(held, blocks, strict=True)]
            if not (count := min(map(len, held))):
                break
            (source, target), held = (lines[:count] for lines in held), [lines[count:] for lines in held]
            both = {at: source.faults.get(at, fault) | fault for at, fault in target.faults.items()}
            yield source, target, source.faults | both
        if any(held):
            counts = [side.count() for side in self.sides]
            names = [side.name for side in self.sides]
            message = (
                f"The line counts differ: {names[0]} has {counts[0]:,} and {names[1]} has {counts[1]:,}."
            )
            raise UnequalLines(message, *counts)

    def count(self) -> int:
        return sum(len(source) for source, _, _ in self.lines())

    def locate(self, index: int) -> str:
        return f"{self.sides[0].name}:{index + 1}"


def _review(sides: tuple[TextFile, TextFile], reading: Reading) -> None:
    """Refuse or report two files that each hold both sides, which would pass for one corpus."""
    samples = [[line for line in side.sample() if line.strip()] for side in sides]
    remedy = "Give one such file, or a folder of them."
    for side, sample in zip(sides, samples, strict=True):
        start = "\n".join(sample[:100])
        if root := "po" if po.START.match(start) else root_of(start):
            raise UsageError(f"{side.name} is {root.upper()}, which holds both sides. {remedy}")
    names = f"{sides[0].name} and {sides[1].name}"
    marks = [_TABLE_MARKS.get(side.file.suffix) for side in sides]
    if all(
        mark and sample and all(mark in line for line in sample)
        for mark, sample in zip(marks, samples, strict=True)
    ):
        raise UsageError(f"{names} are tables, but two files are read as a source and a target. {remedy}")
    if all(len(sample) >= _ENOUGH_LINES and all("\t" in line for line in sample) for sample in samples):
        reading.note("tabs", f"Every line at the start of {names} has a tab, which was read as text.")
