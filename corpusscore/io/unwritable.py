"""The pairs that an output must leave out, since its format would not hold them soundly."""

from collections.abc import Collection, Iterator

import numpy as np

from corpusscore.io.corpus import Corpus
from corpusscore.io.formats.aligned import AlignedReader
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.formats.po import PoReader
from corpusscore.io.reader import Keep, LineReader, Reader
from corpusscore.io.separators import lines_with_separators
from corpusscore.io.writing import Output
from corpusscore.reasons import UNJUDGED

# To keep the pairs with this reason is to ask for a space in place of their line separators.
FORGIVING = "control_characters"
_SHIFTING = (
    "pair",
    "with a line separator, such as a lone CR or U+2028, at which a trainer would lose step. "
    f"--keep {FORGIVING} writes a space in its place",
)
_UNJUDGED = ("unjudged record", "that only the input's own format can hold")
_LONE_FORM = ("pair", "that shared a PO entry with a dropped plural form")


def barred_pairs(output: Output, unjudged: Keep, forgiven: Collection[str]) -> Keep:
    """The pairs that would shift a copy, or the unjudged records, which a conversion would make pairs."""
    if (FORGIVING if output.is_copy else UNJUDGED) in forgiven:
        return np.zeros_like(unjudged)
    return shifting_pairs(output.corpus, len(unjudged)) if output.is_copy else unjudged


def writable_pairs(output: Output, keep: Keep, barred: Keep) -> Keep:
    """The kept pairs, less the `barred` ones and the PO entries that lose a form. Both get a note."""
    whole = keep & ~barred
    for reader, own in _parts_beside(output.corpus.reader, whole) if output.is_copy else ():
        if isinstance(reader, PoReader):
            own[:] = reader.whole_entries(own)
    causes = {_SHIFTING if output.is_copy else _UNJUDGED: barred, _LONE_FORM: keep & ~barred & ~whole}
    for (noun, cause), found in causes.items():
        if found.any():
            first = output.corpus.locate_and_number(int(found.argmax()) + 1)
            output.notes.add(f"Left out {{}} {cause}. The first: {first}.", noun, int(found.sum()))
    return whole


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
