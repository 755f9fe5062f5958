"""Records that hold a sentence of a test set, compared by their letters and digits alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.guards import scan
from corpusscore.guards.decoration import without_list_number
from corpusscore.guards.held_out_text import held_out_text
from corpusscore.guards.markup import without_tags
from corpusscore.guards.mending import mend_text
from corpusscore.guards.mojibake import find_mojibake
from corpusscore.guards.normalisation import plain_text
from corpusscore.io.chunk import TEXT_SEPARATOR, Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.io.files import InputFile
from corpusscore.io.held_out import files_at, records_of, strings_in, texts_in_xml
from corpusscore.io.inputs import is_same_file
from corpusscore.progress import say
from corpusscore.text.display import counted, printable, shortened
from corpusscore.text.sentence_index import EVIDENCE, SentenceIndex, index_sentences, letters_of, matches

TEST_SETS = "test_sets"  # a kind of finding

# Under this weight, a column may be a label such as a role, and a paragraph's sentence an aside: "Come on!"
MIN_PART_WEIGHT = 48

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_INLINE_CODE = re.compile(r"\{(?:\d+|\\[a-z]+\d*)\}")
_LANGUAGE_TOKEN = re.compile(r"\A\s*(?:>>[\w-]+<<|<[\w-]+>|__[\w-]+__|[a-z]{3}_[A-Z][a-z]{3}\b)")
_SIGNS = scan.MARKUP_SIGN | scan.PLACEHOLDER_SIGN | scan.MOJIBAKE_SIGN | scan.DECORATION_SIGN

Signs = NDArray[np.int64] | None  # the `holds` of a scan


@dataclass(frozen=True)
class HeldOutSentences:
    """The test sets' sentences, and a finding that names their files."""

    index: SentenceIndex
    findings: tuple[Finding, ...]

    def overlaps(self, chunk: Chunk, source: Signs = None, target: Signs = None) -> NDArray[np.bool_]:
        """True for each pair whose record holds a test sentence. The sides' signs save a scan."""
        found = self._holds(chunk.sources, 0, source) | self._holds(chunk.targets, 0, target)
        for cells in chunk.columns[2:]:
            inner = {cell: _texts_in_cell(cell) for cell in dict.fromkeys(cells) if cell}
            owners = (cell for cell, texts in inner.items() for _ in texts)
            holds = self._holds(list(chain.from_iterable(inner.values())), MIN_PART_WEIGHT)
            if hits := set(compress(owners, holds)) if holds.any() else None:
                found |= [cell in hits for cell in cells]
        return found

    def _holds(self, texts: Sequence[str], min_weight: int, signs: Signs = None) -> NDArray[np.bool_]:
        found, bare = matches(letters_of(texts), self.index, min_weight), _bare_forms(texts, signs)
        found[list(bare)] |= matches(letters_of(list(bare.values())), self.index, min_weight)
        return found


def read_held_out(paths: Sequence[Path], corpus: Corpus) -> HeldOutSentences | None:
    """The sentences of the test sets at `paths` and of those that the corpus's folder holds out, if any."""
    with TemporaryDirectory(prefix="corpusscore-") as spool:
        files = {(file.path.resolve(), file.member): file for file in corpus.reader.layout.held_out}
        for path in paths:
            named = files_at(path, Path(spool))
            for place in (path, *(file.path for file in named)):
                if any(is_same_file(place, own) for own in corpus.paths):
                    raise UsageError(
                        f"--against names {place}, which is the corpus itself. Give it the test set."
                    )
            if not named:
                raise InputError(f"The test set {path} holds no sentences.")
            files |= {(file.path.resolve(), None): file for file in named}
        read = [_read(file, corpus.options.encoding) for file in files.values()]
    if not read:
        return None
    index = index_sentences(*(list(chain(*column)) for column in zip(*read, strict=True)))
    names = [file.name for file in files.values()]
    message = f"Searched for the sentences of {shortened(', '.join(names), 400)}."
    return HeldOutSentences(index, (Finding(TEST_SETS, message, {"files": names}),))


def _read(file: InputFile, encoding: str | None) -> tuple[list[str], list[str]]:
    """A file's sentences and its paragraphs. It says what the file gave."""
    text = held_out_text(records_of(file, encoding))
    sentences = [*text.passages, *compress(text.inner, letters_of(text.inner).weights >= MIN_PART_WEIGHT)]
    bare = _bare_forms(sentences)
    shown = [bare.get(row, sentence) for row, sentence in enumerate(sentences)]
    weights = letters_of(shown).weights
    if not weights.any():
        raise InputError(f"The test set {file.name} holds no sentences.")
    gave = counted(int((weights >= EVIDENCE).sum()), "sentence")
    if short := int(((weights > 0) & (weights < EVIDENCE)).sum()):
        gave += f" and {counted(short, 'short phrase')}"
    gave += f', such as "{shortened(shown[np.minimum(weights, EVIDENCE).argmax()], 70)}"'
    if text.wording:
        gave += f', without the wording "{shortened(max(text.wording[:5], key=len), 70)}"'
    say(printable(f"Test set {file.name}: {gave}."))
    doubtful, paragraphs = ([*each, *_bare_forms(each).values()] for each in (text.doubtful, text.paragraphs))
    return [*sentences, *bare.values(), *doubtful], paragraphs


def _texts_in_cell(cell: str) -> list[str]:
    parts = cell.split(TEXT_SEPARATOR)
    return strings_in([[part, *texts_in_xml(part)] if part.startswith("<") else part for part in parts])


def _bare_forms(texts: Sequence[str], signs: Signs = None) -> dict[int, str]:
    """By index, the texts that differ without the traces of tools, in that form.

    A model learns a test sentence from a copy with tags, escapes or mojibake as well as from a clean one.
    """
    signs = scan.signs_of(texts) if signs is None else signs
    rows = np.flatnonzero(signs & (scan.NOT_PLAIN_SIGN | _SIGNS)).tolist()
    bare = map(_bare, (texts[row] for row in rows), signs[rows].tolist())
    return {row: text for row, text in zip(rows, bare, strict=True) if text != texts[row]}


def _bare(text: str, signs: int) -> str:
    if not signs & _SIGNS:
        return plain_text(text)
    if "\\" in text:
        text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "\n", text)
    text = plain_text(mend_text(text)[0] if signs & scan.MOJIBAKE_SIGN and find_mojibake(text) else text)
    text = _LANGUAGE_TOKEN.sub("", without_tags(text) if "<" in text or "[/" in text else text, 1)
    return without_list_number(_INLINE_CODE.sub(" ", text))
