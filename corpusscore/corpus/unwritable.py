"""The pairs that a byte-for-byte copy must leave out, since its format would not hold them soundly."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.formats.aligned import AlignedReader
from corpusscore.corpus.formats.parts import PartsReader
from corpusscore.corpus.formats.po import PoReader
from corpusscore.corpus.outputs import check_outputs
from corpusscore.corpus.reader import Keep, LineReader, Reader
from corpusscore.corpus.separators import lines_with_separators
from corpusscore.text.display import counted

# To keep the pairs with this reason is to ask for a space in place of their line separators.
FORGIVING = "control_characters"


def is_copy(corpus: Corpus, outputs: Sequence[Path]) -> bool:
    """Whether these paths get the input's own bytes."""
    format = check_outputs(corpus, outputs)
    if corpus.sides:
        return format in ("lines", "zip")
    return format == "folder" or (format == corpus.reader.layout.format and corpus.reader.can_copy())


def shifting_pairs(corpus: Corpus, pairs: int) -> Keep:
    """True for each pair whose line in the input holds a line separator. JSON can escape one."""
    found = np.zeros(pairs, bool)
    for reader, own in _parts_beside(corpus.reader, found):
        if isinstance(reader, AlignedReader):
            own[[line for side in reader.sides for line in lines_with_separators(side)]] = True
        elif isinstance(reader, LineReader) and (format := reader.layout.format) != "jsonl":
            lines = np.fromiter(lines_with_separators(reader.text, format), np.int64)
            if len(rows := lines[lines >= reader.skipped_lines] - reader.skipped_lines):
                own[reader.kept_lines(np.arange(len(own)))[rows]] = True
    return found


def lone_plural_forms(corpus: Corpus, keep: Keep) -> Keep:
    """True for each kept form of a PO entry that has a dropped one."""
    whole = keep.copy()
    for reader, own in _parts_beside(corpus.reader, whole):
        if isinstance(reader, PoReader):
            own[:] = reader.whole_entries(own)
    return keep & ~whole


def unwritable_notes(corpus: Corpus, shifting: Keep, lone_forms: Keep) -> list[str]:
    """Sentences on the pairs that were left out for these two causes."""
    causes = {
        "with a line separator, such as a lone CR or U+2028, at which a trainer would lose step. "
        f"--keep {FORGIVING} writes a space in its place": shifting,
        "that shared a PO entry with a dropped plural form": lone_forms,
    }
    return [
        f"Left out {counted(int(found.sum()), 'pair')} {cause}. The first: "
        f"{corpus.locate_and_number(int(found.argmax()) + 1)}."
        for cause, found in causes.items()
        if found.any()
    ]


def _parts_beside(reader: Reader, values: Keep) -> Iterator[tuple[Reader, Keep]]:
    """Each file's reader beside a view of its own pairs' values."""
    if isinstance(reader, PartsReader):
        for part, own in zip(reader.parts.values(), reader.split(values), strict=True):
            yield from _parts_beside(part, own)
    else:
        yield reader, values
