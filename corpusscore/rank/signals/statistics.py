"""The lexicons and n-gram models that are fitted on the sample, and the signals that they give."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import sentencepiece
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from corpusscore.align.coverage import learn_coverage, score_words
from corpusscore.align.lexicon import MAX_WORDS, Lexicon, Links, fit_lexicon
from corpusscore.guards.numbers import number_agreement
from corpusscore.io.chunk import Pairs
from corpusscore.model.pieces import WordEncoder
from corpusscore.model.tokenizer import learn_vocabulary
from corpusscore.parallel import ordered_map
from corpusscore.rank.signals import fluency
from corpusscore.rank.signals.adequacy import adequacy_clues, adequacy_signals, stray_share
from corpusscore.rank.signals.fluency import Ngrams
from corpusscore.rank.signals.measurements import Measurements, WordClues, piece_sizes
from corpusscore.rank.signals.surface import surface_clues, surface_signals
from corpusscore.rank.signals.texts import (
    MINHASH_KEYS,
    Sides,
    Texts,
    keys_of_words,
    minhash_keys,
    select_pairs,
)
from corpusscore.run_files import SIDES
from corpusscore.text.hashing import Keys, entries, is_among, tabulate
from corpusscore.text.ragged import Floats, Ragged, lengths_of
from corpusscore.text.words import Words, split_words
from corpusscore.upgrade import model_version, upgrade

# A piece should be seen often enough to learn its translation, so the vocabulary grows with the text.
PIECES_PER_ROOT_CHARACTER = 6
MIN_PIECES, MAX_PIECES = 1000, 16000

COUNTS_FILE = "statistics.safetensors"
SUBWORDS_FILE = "statistics.spm"

# The counts take in the sample's first pairs, up to this many characters and this sum of source words ×
# target words. That keeps the fit near 1 GB.
MAX_CHARACTERS = 12_000_000
MAX_CELLS = 24_000_000
# Pairs in one piece of work: enough to hide its set-up, and few enough for its arrays to stay in cache.
BLOCK_PAIRS = 1024


class Subwords:
    """The BPE vocabulary of the second lexicon, which splits compounds, affixes and unspaced scripts."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self._encode = WordEncoder(processor)
        self._sizes = piece_sizes(np.arange(len(processor)), processor.id_to_piece)

    @classmethod
    def fit(cls, sources: Sequence[str], targets: Sequence[str]) -> Self:
        texts = [text for pair in zip(sources, targets, strict=True) for text in pair]
        size = PIECES_PER_ROOT_CHARACTER * sum(map(len, texts)) ** 0.5
        return cls(learn_vocabulary(texts, int(np.clip(size, MIN_PIECES, MAX_PIECES))))

    def split(self, texts: Sequence[str]) -> Ragged:
        pieces = self._encode(texts)
        return Ragged(pieces.values.astype(np.uint32), pieces.starts)

    def sizes(self, pieces: Ragged) -> Ragged:
        """The visible characters of each piece."""
        return Ragged(self._sizes[pieces.values], pieces.starts)


@dataclass(frozen=True)
class Statistics:
    """The two lexicons and the n-gram counts."""

    counted: NDArray[np.uint64]  # the sorted wording keys of the pairs that were counted
    near: NDArray[np.uint64]  # the sorted MinHash keys of those, and of their near duplicates
    stems: Lexicon
    subwords: Subwords
    subword_lexicon: Lexicon
    ngrams: dict[str, Ngrams]

    @classmethod
    def fit(cls, sources: Sequence[str], targets: Sequence[str], workers: int) -> Self:
        """Count the first of these pairs, which must be in random order, with no two of one wording."""
        counted, near, firsts = _pairs_to_count(sources, targets)
        sources, targets = select_pairs((sources, targets), firsts)

        def on_words() -> tuple[Lexicon, dict[str, Ngrams]]:
            sides = Texts.of(sources), Texts.of(targets)
            return _learn(sides[0].words.stems, sides[1].words.stems), fluency.fit_fluency(sides)

        def on_subwords() -> tuple[Subwords, Lexicon]:
            subwords = Subwords.fit(sources, targets)
            return subwords, _learn(subwords.split(sources), subwords.split(targets))

        with ThreadPoolExecutor(min(workers, 2)) as pool:
            words, pieces = pool.submit(on_words), pool.submit(on_subwords)
        (stems, ngrams), (subwords, lexicon) = words.result(), pieces.result()
        return cls(counted, near, stems, subwords, lexicon, ngrams)

    def measure(
        self, sources: Sequence[str], targets: Sequence[str], workers: int, originals: Pairs | None = None
    ) -> Measurements:
        """The signals and word clues of these pairs. `originals` is as for `NoiseScorer.score_chunk`."""
        measure = partial(self._measure_block, (sources, targets), originals)
        firsts = range(0, max(len(sources), 1), BLOCK_PAIRS)
        return Measurements.concatenate(list(ordered_map(measure, firsts, workers)))

    def _measure_block(self, pairs: Pairs, originals: Pairs | None, first: int) -> Measurements:
        texts = [side[first : first + BLOCK_PAIRS] for side in pairs]
        sides, pieces = own, own_pieces = self._split(texts)
        if originals:
            own, own_pieces = self._split([side[first : first + BLOCK_PAIRS] for side in originals])
        counted = self._was_counted(own[0].words, own[1].words)

        signals = surface_signals(sides) | fluency.fluency_signals(self.ngrams, sides, own, counted)
        signals["number_conflict"] = _number_conflicts(texts, signals["number_mismatch"] > 0)
        stems, own_stems = ((each[0].words.stems, each[1].words.stems) for each in (sides, own))
        by_word = score_words(self.stems, *stems, counted, own_stems if originals else None)
        by_piece = score_words(self.subword_lexicon, *pieces, counted, own_pieces if originals else None)
        clues = []
        for number, (side, other) in enumerate((sides, sides[::-1])):
            of_side = adequacy_signals(by_word[number], side.words.starts)
            of_side["strays"] = stray_share(by_word[number], side.words)
            of_pieces = adequacy_signals(by_piece[number], pieces[number].starts)
            of_side |= {f"subword_{name}": of_pieces[name] for name in ("lexicon", "coverage", "gap")}
            signals |= {f"{SIDES[number]}_{name}": values for name, values in of_side.items()}

            words = WordClues(side.words.starts, side.words.spans, surface_clues(side, other))
            of_pieces = adequacy_clues(by_piece[number])
            means = words.average_tokens(self.subwords.sizes(pieces[number]), np.stack([*of_pieces.values()]))
            from_pieces = {f"subword_{name}": values for name, values in zip(of_pieces, means, strict=True)}
            clues.append(words.with_clues(adequacy_clues(by_word[number]) | from_pieces))
        return Measurements(signals, *clues)

    def _split(self, texts: Sequence[Sequence[str]]) -> tuple[Sides, tuple[Ragged, Ragged]]:
        sources, targets = texts
        return (Texts.of(sources), Texts.of(targets)), (
            self.subwords.split(sources),
            self.subwords.split(targets),
        )

    def _was_counted(self, source: Words, target: Words) -> NDArray[np.bool_]:
        """Whether each pair is in the counts, or a near duplicate of it, whose counts are nearly its own."""
        near = is_among(minhash_keys(source, target).ravel(), self.near).reshape(-1, MINHASH_KEYS)
        return is_among(keys_of_words(source, target), self.counted) | near.any(axis=1)

    def save(self, folder: Path) -> None:
        tables = {name: entries(*ngrams) for name, ngrams in self.ngrams.items()}
        arrays: dict[str, np.ndarray] = {"counted": self.counted, "near": self.near}
        for name, lexicon in (("stems", self.stems), ("subwords", self.subword_lexicon)):
            tables[f"{name}.words"] = entries(lexicon.word_table, lexicon.words)
            tables[f"{name}.links"] = lexicon.all_links().keys(), lexicon.links
            arrays[f"{name}.totals"] = lexicon.totals
        for name, (keys, values) in tables.items():
            arrays |= {f"{name}.keys": keys, f"{name}.values": values}
        (folder / COUNTS_FILE).write_bytes(save(arrays))
        (folder / SUBWORDS_FILE).write_bytes(self.subwords.model)

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = upgrade(COUNTS_FILE, load_file(folder / COUNTS_FILE), model_version(folder))

        def stored(name: str) -> tuple[NDArray[np.uint64], Floats]:
            return arrays[f"{name}.keys"], arrays[f"{name}.values"]

        def lexicon(name: str) -> Lexicon:
            links = Links.from_keys(*stored(f"{name}.links"))
            return Lexicon.of(*stored(f"{name}.words"), links, arrays[f"{name}.totals"])

        subwords = Subwords((folder / SUBWORDS_FILE).read_bytes())
        ngrams = {name: Ngrams(*tabulate(*stored(name))) for name in fluency.NAMES}
        return cls(arrays["counted"], arrays["near"], lexicon("stems"), subwords, lexicon("subwords"), ngrams)


def _number_conflicts(texts: Sequence[Sequence[str]], digits_differ: NDArray[np.bool_]) -> Floats:
    """The share of each pair's numbers whose value only one side has. Reading the values is slow."""
    rows, shares = np.flatnonzero(digits_differ).tolist(), np.zeros(len(digits_differ), np.float32)
    matched, unmatched = number_agreement(*select_pairs((texts[0], texts[1]), rows))
    shares[rows] = unmatched / (2 * matched + unmatched + 1)
    return shares


def _pairs_to_count(sources: Sequence[str], targets: Sequence[str]) -> tuple[Keys, Keys, list[int]]:
    """The sorted wording keys and MinHash keys of the pairs within the limits, and the rows to count.

    Those are the rows that share no MinHash key with an earlier one.
    """
    size = int(np.searchsorted(np.cumsum(lengths_of(sources) + lengths_of(targets)), MAX_CHARACTERS))
    words = split_words(sources[:size]), split_words(targets[:size])
    rows, columns = (side.stems.lengths.clip(max=MAX_WORDS) for side in words)
    size = int(np.searchsorted(np.cumsum(rows * columns), MAX_CELLS))
    keys = minhash_keys(*words)[:size]
    distinct, firsts, places = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    owners = (firsts[places] // MINHASH_KEYS).reshape(keys.shape)
    is_first = (keys[:, 0] == 0) | (owners.min(axis=1) == np.arange(len(keys)))
    return np.sort(keys_of_words(*words)[:size]), distinct[distinct != 0], np.flatnonzero(is_first).tolist()


def _learn(source: Ragged, target: Ragged) -> Lexicon:
    lexicon = fit_lexicon(source, target)
    learn_coverage(lexicon, source, target)
    return lexicon
