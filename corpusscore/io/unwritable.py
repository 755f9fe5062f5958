"""The pairs that an output must leave out, since its format would not hold them soundly."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from corpusscore.io.corpus import Corpus
from corpusscore.io.formats.aligned import AlignedReader
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.formats.po import PoReader
from corpusscore.io.outputs import check_outputs
from corpusscore.io.reader import Keep, LineReader, Reader
from corpusscore.io.separators import lines_with_separators
from corpusscore.reasons import UNJUDGED
from corpusscore.text.display import counted

# To keep the pairs with this reason is to ask for a space in place of their line separators.
FORGIVING = "control_characters"
_SHIFTING = (
    "pair",
    "with a line separator, such as a lone CR or U+2028, at which a trainer would lose step. "
    f"--keep {FORGIVING} writes a space in its place",
)
_UNJUDGED = ("unjudged record", "that only the input's own format can hold")


@dataclass(frozen=True)
class OutputLimits:
    """What an output cannot hold, be it a copy of the corpus's bytes or a conversion."""

    corpus: Corpus
    is_copy: bool

    @classmethod
    def of(cls, corpus: Corpus, outputs: Sequence[Path]) -> Self:
        format, reader = check_outputs(corpus, outputs), corpus.reader
        if corpus.sides:
            return cls(corpus, format in ("lines", "zip"))
        return cls(corpus, format == "folder" or (format == reader.layout.format and reader.can_copy()))

    def barred(self, unjudged: Keep, forgiven: Collection[str]) -> Keep:
        """The pairs that would shift a copy, or the unjudged records, which a conversion would make pairs."""
        if (FORGIVING if self.is_copy else UNJUDGED) in forgiven:
            return np.zeros_like(unjudged)
        return shifting_pairs(self.corpus, len(unjudged)) if self.is_copy else unjudged

    def lone_forms(self, keep: Keep) -> Keep:
        """The kept forms of each PO entry that has a dropped one."""
        whole = keep.copy()
        for reader, own in _parts_beside(self.corpus.reader, whole) if self.is_copy else ():
            if isinstance(reader, PoReader):
                own[:] = reader.whole_entries(own)
        return keep & ~whole

    def notes(self, barred: Keep, lone_forms: Keep) -> list[str]:
        """Sentences on the pairs that were left out."""
        causes = [
            (barred, *(_SHIFTING if self.is_copy else _UNJUDGED)),
            (lone_forms, "pair", "that shared a PO entry with a dropped plural form"),
        ]
        return [
            f"Left out {counted(int(found.sum()), noun)} {cause}. "
            f"The first: {self.corpus.locate_and_number(int(found.argmax()) + 1)}."
            for found, noun, cause in causes
            if found.any()
        ]


def shifting_pairs(corpus: Corpus, pairs: int) -> Keep:
    """True for each pair whose line in the input holds a line separator. JSON can escape one."""
    found = np.zeros(pairs, bool)
    for reader, own in _parts_beside(corpus.reader, found):
        if isinstance(reader, AlignedReader):
            own[[line for side in reader.sides for line in lines_with_separators(side)]] = True
        elif isinstance(reader, LineReader) and (format := reader.layout.format) != "jsonl":
            lines = np.fromiter(lines_with_separators(reader.text, format), np.int64)
            if len(rows := lines[lines >= reader.skipped_lines] - reader.skipped_lines):
                numbers: np.ndarray = np.arange(len(own))
                own[reader.kept_lines(numbers)[rows]] = True
    return found


def _parts_beside(reader: Reader, values: Keep) -> Iterator[tuple[Reader, Keep]]:
    """Each file's reader beside a view of its own pairs' values."""
    if isinstance(reader, PartsReader):
        for part, own in zip(reader.parts.values(), reader.split(values), strict=True):
            yield from _parts_beside(part, own)
    else:
        yield reader, values
