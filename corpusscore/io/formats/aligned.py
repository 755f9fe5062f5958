"""Two line-aligned files."""

from collections.abc import Iterator

from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.io.chunk import UNNUMBERED, Chunk
from corpusscore.io.files import InputFile
from corpusscore.io.formats import po
from corpusscore.io.formats.xml_units import root_of
from corpusscore.io.languages import languages_of_sides, settle
from corpusscore.io.lines import TextFile, open_text
from corpusscore.io.options import InputOptions, Resolved
from corpusscore.io.reader import Layout, Reader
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

    def __init__(
        self, source: InputFile, target: InputFile, options: InputOptions, resolved: Resolved | None = None
    ) -> None:
        findings: tuple[Finding, ...] = ()
        if resolved:
            self.sides = (
                TextFile.restore(source, resolved["source"]),
                TextFile.restore(target, resolved["target"]),
            )
            languages = tuple(resolved["languages"])
        else:
            self.sides = open_text(source, options.encoding), open_text(target, options.encoding)
            languages = settle(languages_of_sides(source.first_name, target.first_name), options)
            findings = (*self.sides[0].findings, *self.sides[1].findings, *_review(self.sides))
        encodings = dict.fromkeys(side.form.encoding.upper() for side in self.sides)
        summary = f"line-aligned text in {' and '.join(encodings)}"
        self.layout = Layout("lines", summary, languages, findings=findings)

    def describe(self) -> Resolved:
        source, target = ({"member": side.file.member, **side.form.describe()} for side in self.sides)
        return {
            "reader": "lines",
            "source": source,
            "target": target,
            "languages": list(self.layout.languages),
        }

    def rows(self) -> Iterator[Chunk]:
        source, target = (_Queue(side) for side in self.sides)
        while count := min(source.ready(), target.ready()):
            (sources, faults), (targets, target_faults) = source.take(count), target.take(count)
            for index, fault in target_faults.items():
                faults[index] = faults.get(index, fault) | fault
            yield Chunk(UNNUMBERED, sources, targets, faults)
        if source.ready() or target.ready():
            counts = [side.count() for side in self.sides]
            names = [side.name for side in self.sides]
            message = (
                f"The line counts differ: {names[0]} has {counts[0]:,} and {names[1]} has {counts[1]:,}."
            )
            raise UnequalLines(message, *counts)

    def locate(self, index: int) -> str:
        return f"{self.sides[0].name}:{index + 1}"


class _Queue:
    """A file's lines, to be taken in step with those of another whose blocks end elsewhere."""

    def __init__(self, side: TextFile) -> None:
        self.blocks = side.blocks()
        self.texts: list[str] = []
        self.faults: dict[int, Fault] = {}
        self.taken = 0

    def ready(self) -> int:
        if self.taken == len(self.texts) and (lines := next(self.blocks, None)):
            self.texts, self.faults, self.taken = lines.texts, lines.faults, 0
        return len(self.texts) - self.taken

    def take(self, count: int) -> tuple[list[str], dict[int, Fault]]:
        start, self.taken = self.taken, self.taken + count
        faults = {index - start: fault for index, fault in self.faults.items() if start <= index < self.taken}
        return self.texts[start : self.taken], faults


def _review(sides: tuple[TextFile, TextFile]) -> list[Finding]:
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
        return [Finding("tabs", f"Every line at the start of {names} has a tab, which was read as text.")]
    return []
