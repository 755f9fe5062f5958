"""Overlap with a test set: a pair overlaps when either side is one of the test set's sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.opening import open_corpus
from corpusscore.corpus.options import InputOptions
from corpusscore.errors import InputError, UsageError
from corpusscore.guards.traits import LETTERS, Traits, read_traits

_TEXTS_PER_BATCH = 8192
# A file with one of these suffixes holds both sides. Any other holds sentences, a line or a cell each.
_CORPUS_SUFFIXES = frozenset(
    {".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".sdlxliff", ".tmx", ".xlf", ".xliff", ".xlsx", ".zip"}
)


@dataclass(frozen=True)
class HeldOut:
    """The sentences of the test sets, compared without regard to case, punctuation and spacing."""

    keys: NDArray[np.uint64]  # sorted, and never empty

    def holds(self, side: Traits) -> NDArray[np.bool_]:
        keys = side.key()
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.asarray(self.keys[places] == keys)


def read_held_out(paths: Sequence[Path], corpus: Corpus) -> HeldOut:
    keys = []
    for path in paths:
        if any(path.exists() and own.exists() and path.samefile(own) for own in corpus.paths):
            raise UsageError(f"--against names {path}, which is the corpus itself. Give it the test set.")
        found = [side.key()[side.having(LETTERS)] for side in map(read_traits, _batches(path, corpus))]
        if not any(map(len, found)):
            raise InputError(f"The test set {path} holds no sentences.")
        keys += found
    return HeldOut(np.unique(np.concatenate(keys)))


def _batches(path: Path, corpus: Corpus) -> Iterator[list[str]]:
    if path.is_dir() or _CORPUS_SUFFIXES.intersection(suffix.lower() for suffix in path.suffixes[-2:]):
        with TemporaryDirectory(prefix="corpusscore-") as spool:
            for chunk in _open_test_corpus(path, corpus, Path(spool)).chunks(_TEXTS_PER_BATCH):
                yield chunk.sources + chunk.targets
        return
    from corpusscore.corpus.lines import open_text

    lines = open_text(path).texts()
    while batch := list(islice(lines, _TEXTS_PER_BATCH)):
        cells = (line.replace("|||", "\t").split("\t") for line in batch)
        yield batch + [cell for row in cells if len(row) > 1 for cell in row]


def _open_test_corpus(path: Path, corpus: Corpus, spool: Path) -> Corpus:
    """As it stands, or where its sides are ambiguous, by the corpus's own languages."""
    try:
        return open_corpus([path], InputOptions(), spool)
    except (InputError, UsageError):
        if not (corpus.source_lang and corpus.target_lang):
            raise
    return open_corpus(
        [path], InputOptions(source_lang=corpus.source_lang, target_lang=corpus.target_lang), spool
    )
