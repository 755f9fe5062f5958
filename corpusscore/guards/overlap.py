"""Records that hold a sentence of a test set, compared by their letters and digits alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.corpus.chunk import TEXT_SEPARATOR, Chunk
from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.files import InputFile
from corpusscore.corpus.held_out import files_at, records_of, strings_in, texts_in_xml
from corpusscore.corpus.inputs import is_same_file
from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.guards import scan
from corpusscore.guards.decoration import without_list_number
from corpusscore.guards.held_out_text import held_out_text
from corpusscore.guards.markup import without_tags
from corpusscore.guards.mending import mend_text
from corpusscore.guards.sameness import plain_text
from corpusscore.progress import say
from corpusscore.text.characters import DENSE, DIGIT, LETTER, UNSPACED, UPPER, characters, pack
from corpusscore.text.display import counted, printable, shortened
from corpusscore.text.hashing import Keys, extended, slot_of, tabulate

TEST_SETS = "test_sets"  # a kind of finding

# A text of this weight is evidence wherever it stands: five words of 21 letters, or nine Han characters.
EVIDENCE = 72
LETTER_WEIGHT, WORD_WEIGHT, UNSPACED_WEIGHT, SYLLABLE_WEIGHT, HAN_WEIGHT = 2, 6, 3, 5, 8
MIN_LETTERS = EVIDENCE // HAN_WEIGHT
# Beside the sides, a text under this weight may be a label, such as a role or a domain.
MIN_OTHER_WEIGHT = 32

_SYLLABARIES = ((0x1200, 0x137F), (0x3040, 0x30FF), (0xAC00, 0xD7A3))  # Ethiopic, kana, Hangul
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
# An inline code, or a model's token for a language at the start.
_CODE = re.compile(r"\{\d+\}|\A\s*(?:>>[\w-]+<<|<2?[\w-]+>|__[\w-]+__|[a-z]{3}_[A-Z][a-z]{3}\b)")
_SIGNS = scan.MARKUP_SIGN | scan.PLACEHOLDER_SIGN | scan.MOJIBAKE_SIGN | scan.DECORATION_SIGN


@dataclass(frozen=True)
class HeldOutSentences:
    """Hash tables of the test sets' sentences, and a finding that names their files."""

    sentences: Keys
    beginnings: Keys  # their first MIN_LETTERS letters, and twice and four times as many, and so on
    phrases: Keys  # those too short to be evidence, which count only as a whole text
    findings: tuple[Finding, ...] = ()

    def overlaps(self, chunk: Chunk) -> NDArray[np.bool_]:
        """True for each pair whose record holds a test sentence anywhere."""
        found = self._holds(chunk.sources, 0) | self._holds(chunk.targets, 0)
        for cells in (*chunk.meta.values(), chunk.rest):
            inner = {cell: _texts_in_cell(cell) for cell in dict.fromkeys(cells) if cell}
            owners = (cell for cell, texts in inner.items() for _ in texts)
            holds = self._holds(list(chain.from_iterable(inner.values())), MIN_OTHER_WEIGHT)
            if hits := set(compress(owners, holds)) if holds.any() else None:
                found |= [cell in hits for cell in cells]
        return found

    def holds(self, texts: Sequence[str], side: object) -> NDArray[np.bool_]:
        return self._holds(texts, 0)

    def _holds(self, texts: Sequence[str], min_weight: int) -> NDArray[np.bool_]:
        found = np.zeros(len(texts), bool)
        for rows, forms in _forms(texts):
            found[rows] |= _search(
                *_letters(forms), min_weight, self.sentences, self.beginnings, self.phrases
            )
        return found


def read_held_out(paths: Sequence[Path], corpus: Corpus) -> HeldOutSentences | None:
    """The sentences of the test sets at `paths` and of those that the corpus's folder holds out, if any."""
    with TemporaryDirectory(prefix="corpusscore-") as spool:
        files = {(file.path.resolve(), file.member): file for file in corpus.reader.layout.held_out}
        own = set(files)
        for path in paths:
            named = {(file.path.resolve(), None): file for file in files_at(path, Path(spool))}
            for place in named.keys() - own:
                if any(is_same_file(place[0], each.file.path) for each in corpus.inputs.files):
                    name = named[place].name
                    raise UsageError(
                        f"--against names {name}, which is the corpus itself. Give it the test set."
                    )
            if not named:
                raise InputError(f"The test set {path} holds no sentences.")
            files |= named
        keys = [_read(file, corpus.options.encoding) for file in files.values()]
    if not keys:
        return None
    distinct = [np.unique(np.concatenate(column)) for column in zip(*chain(*keys), strict=True)]
    sentences, beginnings, phrases = (
        tabulate(each, np.empty((len(each), 0), np.float32))[0] for each in distinct
    )
    names = [file.name for file in files.values()]
    message = f"Searched for the sentences of {shortened(', '.join(names), 400)}."
    return HeldOutSentences(sentences, beginnings, phrases, (Finding(TEST_SETS, message, {"files": names}),))


def _read(file: InputFile, encoding: str | None) -> list[tuple[Keys, Keys, Keys]]:
    """The keys of each form of a file's sentences. It says what the file gave."""
    texts, prompts, wording = held_out_text(records_of(file, encoding))
    forms = [_letters(forms) for _, forms in _forms(texts + prompts)]
    weights = forms[0][-1][: len(texts)]
    if not weights.any():
        raise InputError(f"The test set {file.name} holds no sentences.")
    gave = counted(int((weights >= EVIDENCE).sum()), "sentence")
    if short := int(((weights > 0) & (weights < EVIDENCE)).sum()):
        gave += f" and {counted(short, 'short phrase')}"
    gave += f', such as "{shortened(texts[np.minimum(weights, EVIDENCE).argmax()], 70)}"'
    if wording:
        gave += f', without the wording "{shortened(max(wording[:5], key=len), 70)}"'
    say(printable(f"Test set {file.name}: {gave}."))
    return [_keys(*letters) for letters in forms]


def _texts_in_cell(cell: str) -> list[str]:
    parts = cell.split(TEXT_SEPARATOR)
    return strings_in([[part, *texts_in_xml(part)] if part.startswith("<") else part for part in parts])


def _forms(texts: Sequence[str]) -> Iterator[tuple[slice | list[int], Sequence[str]]]:
    """The texts as they stand, and then the rows that differ without the traces of tools, in that form.

    A model learns a test sentence from a copy with tags, escapes or mojibake as well as from a clean one.
    """
    yield slice(None), texts
    signs = scan.signs_of(texts)
    rows = np.flatnonzero(signs & (scan.NOT_PLAIN_SIGN | _SIGNS)).tolist()
    cleaned = ((row, (_bare if signs[row] & _SIGNS else plain_text)(texts[row])) for row in rows)
    changed = {row: text for row, text in cleaned if text != texts[row]}
    yield list(changed), list(changed.values())


def _bare(text: str) -> str:
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    text = without_tags(plain_text(mend_text(text)[0]))
    return without_list_number(_CODE.sub(" ", text))


def _letters(
    texts: Sequence[str],
) -> tuple[NDArray[np.uint32], NDArray[np.bool_], NDArray[np.int64], NDArray[np.int64]]:
    return _fold(*pack(texts), *characters(), _weights())


@cache
def _weights() -> NDArray[np.uint8]:
    classes = characters().classes
    weights = np.where(classes & (LETTER | DIGIT), LETTER_WEIGHT, 0).astype(np.uint8)
    weights[classes & UNSPACED != 0] = UNSPACED_WEIGHT
    for first, last in _SYLLABARIES:
        weights[first : last + 1][weights[first : last + 1] > 0] = SYLLABLE_WEIGHT
    weights[classes & DENSE != 0] = HAN_WEIGHT
    return weights


@compiled()
def _fold(
    codes: NDArray[np.uint32],
    starts: NDArray[np.int64],
    classes: NDArray[np.uint16],
    folded: NDArray[np.uint32],
    weights: NDArray[np.uint8],
) -> tuple[NDArray[np.uint32], NDArray[np.bool_], NDArray[np.int64], NDArray[np.int64]]:
    """The letters and digits in lower case, which of them may start a word, and each text's start and weight.

    A text without a letter weighs nothing.
    """
    letters, opens = np.empty(len(codes) + 1, np.uint32), np.ones(len(codes) + 1, np.bool_)
    kept_starts, totals = np.zeros(len(starts), np.int64), np.zeros(len(starts) - 1, np.int64)
    kept = 0
    for text in range(len(totals)):
        before = seen = total = 0
        for code in codes[starts[text] : starts[text + 1]]:
            kind = classes[code]
            is_new = (before & kind & (LETTER | DIGIT) == 0) | ((before | kind) & UNSPACED != 0)
            letters[kept], opens[kept] = folded[code], is_new | (kind & ~before & UPPER != 0)
            kept += weights[code] > 0
            total += weights[code] + WORD_WEIGHT * (is_new & (kind & (LETTER | UNSPACED) == LETTER))
            before, seen = kind, seen | kind
        kept_starts[text + 1], totals[text] = kept, total if seen & LETTER else 0
    opens[kept] = True
    return letters, opens, kept_starts, totals


@compiled()
def _keys(
    letters: NDArray[np.uint32],
    opens: NDArray[np.bool_],
    starts: NDArray[np.int64],
    weights: NDArray[np.int64],
) -> tuple[Keys, Keys, Keys]:
    """The keys of the texts for each table of `HeldOutSentences`."""
    whole, beginnings = np.zeros(len(weights), np.uint64), np.zeros(len(letters) // MIN_LETTERS, np.uint64)
    count = 0
    for text in range(len(weights)):
        checked = MIN_LETTERS
        for at in range(starts[text], starts[text + 1]):
            whole[text] = extended(whole[text], np.uint64(letters[at]))
            if at + 1 - starts[text] == checked and weights[text] >= EVIDENCE:
                beginnings[count], count, checked = whole[text], count + 1, 2 * checked
    return whole[weights >= EVIDENCE], beginnings[:count], whole[(weights > 0) & (weights < EVIDENCE)]


@compiled()
def _search(
    letters: NDArray[np.uint32],
    opens: NDArray[np.bool_],
    starts: NDArray[np.int64],
    weights: NDArray[np.int64],
    min_weight: int,
    sentences: Keys,
    beginnings: Keys,
    phrases: Keys,
) -> NDArray[np.bool_]:
    """Which texts are a phrase, or hold a sentence: from each word, read on while a sentence begins so."""
    found = np.zeros(len(weights), np.bool_)
    for text in range(len(found)):
        first, stop = starts[text], starts[text + 1]
        if weights[text] >= min_weight and (stop - first) * LETTER_WEIGHT < EVIDENCE:
            key = np.uint64(0)
            for at in range(first, stop):
                key = extended(key, np.uint64(letters[at]))
            found[text] = phrases[slot_of(phrases, key)] != 0
        for start in range(first, stop - MIN_LETTERS + 1):
            if opens[start] and not found[text]:
                key, checked = np.uint64(0), MIN_LETTERS
                for at in range(start, start + MIN_LETTERS - 1):
                    key = extended(key, np.uint64(letters[at]))
                for end in range(start + MIN_LETTERS, stop + 1):
                    key = extended(key, np.uint64(letters[end - 1]))
                    if end - start == checked:
                        if not beginnings[slot_of(beginnings, key)]:
                            break
                        checked *= 2
                    if opens[end] and sentences[slot_of(sentences, key)]:
                        found[text] = True
                        break
    return found
