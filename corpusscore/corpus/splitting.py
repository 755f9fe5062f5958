"""An input of many language pairs as a corpus for each, in one direction, however its rows are mixed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.corpus import Corpus, Lines
from corpusscore.corpus.language_pairs import LanguageIndex, Languages
from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.piles import Piles
from corpusscore.progress import progress
from corpusscore.reasons import Fault
from corpusscore.run_files import LABELS, META_PREFIX, SOURCE_LANG, TARGET_LANG

# Many, so that each of hundreds of language pairs gets more than a few rows at a time.
_DEALT_PAIRS = 65_536


class LanguagePairCorpus(Corpus):
    """The pairs of one language pair, numbered anew. Their labels stay as the input has them."""

    def __init__(
        self, whole: Corpus, languages: Languages, piles: Piles, pile: int, sizes: np.ndarray
    ) -> None:
        super().__init__(whole.reader, whole.inputs, whole.options)
        self.languages, self.pairs = languages, int(sizes[pile])
        self.source_lang, self.target_lang = languages.source, languages.target
        self.language_pairs, self.findings = (), ()
        self._piles, self._pile, self._pairs_in_input = piles, pile, int(sizes.sum())

    @property
    def name(self) -> str:
        return f"{self.languages.name} in {super().name}"

    @cached_property
    def lines(self) -> NDArray[np.int64]:
        """Each pair's number in the input."""
        return np.concatenate([np.array(batch["line"]) for batch in self._piles.batches(self._pile)])

    def rows(self) -> Iterator[Chunk]:
        line = 1
        for batch in self._piles.batches(self._pile):
            sources, targets = batch["source"].to_pylist(), batch["target"].to_pylist()
            for row in np.flatnonzero(batch["turned"]).tolist():
                sources[row], targets[row] = targets[row], sources[row]
            bits = batch["fault"].to_numpy()
            faults = {row: Fault(int(bits[row])) for row in np.flatnonzero(bits).tolist()}
            meta = {name: batch[META_PREFIX + name].to_pylist() for name in self.meta_names}
            labels = {name: batch[name].to_pylist() for name in LABELS}
            yield Chunk(line, sources, targets, faults, meta, labels, batch["rest"].to_pylist())
            line += len(batch)

    def number(self, lines: Lines) -> Lines:
        numbers = self.lines[lines - 1]
        return int(numbers) if isinstance(lines, int) else numbers

    def pairs_in_input(self, own_pairs: int) -> int:
        return self._pairs_in_input

    def turned(self) -> NDArray[np.bool_] | None:
        turned = np.concatenate([np.array(batch["turned"]) for batch in self._piles.batches(self._pile)])
        return turned if turned.any() else None

    def own_finding(self, finding: Finding) -> Finding:
        """A finding on this corpus, as one on the input."""
        details = {"languages": self.languages.name, "input_share": self.pairs / self._pairs_in_input}
        message = f"{self.languages.name}: {finding.message}"
        return replace(finding, message=message, details={**finding.details, **details})


def split_corpus(corpus: Corpus, pairs: Sequence[Languages], folder: Path) -> list[LanguagePairCorpus]:
    """A corpus for each of the language pairs that has a row. Their text lies in `folder`, after one pass."""
    texts = ["source", "target", "rest", *LABELS, *(META_PREFIX + name for name in corpus.meta_names)]
    numbers = [("line", pa.int64()), ("turned", pa.bool_()), ("fault", pa.uint32())]
    piles = Piles(folder, pa.schema([*numbers, *((name, pa.string()) for name in texts)]))
    index, sizes = LanguageIndex(pairs), np.zeros(len(pairs), np.int64)
    with progress("Sorting by language") as advance:
        for chunk in corpus.chunks(_DEALT_PAIRS):
            codes, turned = index.look_up(chunk.labels[SOURCE_LANG], chunk.labels[TARGET_LANG])
            faults = np.zeros(len(chunk), np.uint32)
            faults[list(chunk.faults)] = list(chunk.faults.values())
            lines = np.arange(len(chunk)) + chunk.first_line
            columns = [
                chunk.sources,
                chunk.targets,
                chunk.rest or [""] * len(chunk),
                *chunk.labels.values(),
                *map(chunk.meta.get, corpus.meta_names),
            ]
            piles.deal(pa.table([lines, turned, faults, *columns], schema=piles.schema), codes)
            sizes += np.bincount(codes, minlength=len(pairs))
            advance(len(chunk))
    if not sizes.any():
        raise InputError(f"There are no pairs in {corpus.name}.")
    return [
        LanguagePairCorpus(corpus, pair, piles, pile, sizes) for pile, pair in enumerate(pairs) if sizes[pile]
    ]


def only_pair(corpus: Corpus, like: Corpus, folder: Path) -> LanguagePairCorpus:
    """Of many language pairs, the one that another corpus is in, and in its direction."""
    tags = like.source_lang, like.target_lang
    folder.mkdir(exist_ok=True)
    for part in split_corpus(corpus, [pair.facing(*tags) for pair in corpus.language_pairs], folder):
        if part.languages.runs_as(*tags):
            return part
    raise UsageError(
        f"{corpus.name} has many language pairs, and none is known to be that of {like.name}. "
        "Name it with --source-lang and --target-lang."
    )
