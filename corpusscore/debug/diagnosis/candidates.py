"""The pairs that a diagnosis can draw on, from a run or a corpus, and the choice among them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpusscore.errors import InputError, UsageError
from corpusscore.guards.pairs import guard_chunk
from corpusscore.hardware import Hardware
from corpusscore.io.corpus import Corpus
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.pairs import TokenisedPairs, prepare_pairs
from corpusscore.model.translator import Translator
from corpusscore.progress import Advance, progress
from corpusscore.reasons import REASON_OF_FAULT, UNSCORABLE
from corpusscore.store.folder import RunFolder

# Enough for the engine to fill its batches with pairs of like length.
CHUNK_PAIRS = 8192

# What keeps a pair from any model. Its length is judged again, by the tokenizer at hand.
_FAULT_OF_STATUS = {
    reason: fault.value
    for fault, reason in REASON_OF_FAULT.items()
    if fault & UNSCORABLE and reason != "too_long"
}

# The numbers of some pairs, or None for all.
Lines = list[int] | None


class NumberedPairs(NamedTuple):
    """Pairs that need not be consecutive, each with its line number and the guards' faults."""

    lines: np.ndarray  # int64
    sources: list[str]
    targets: list[str]
    faults: np.ndarray  # uint32


def read_run(folder: RunFolder, fit: int, lines: Lines) -> Iterator[NumberedPairs]:
    """The pairs of one of a run's `fits`, in the direction of that model."""
    columns = ["line", "source", "target", "status", *folder.label_columns]
    for rows in folder.batches(columns) if lines is None else [folder.rows(sorted(lines), columns)]:
        numbers, turned = folder.fits_of(rows)
        rows, turned = rows.filter(numbers == fit), turned[numbers == fit]
        sources, targets = rows["source"].to_pylist(), rows["target"].to_pylist()
        for row in np.flatnonzero(turned).tolist():
            sources[row], targets[row] = targets[row], sources[row]
        faults = [_FAULT_OF_STATUS.get(status, 0) for status in rows["status"].to_pylist()]
        yield NumberedPairs(rows["line"].to_numpy(), sources, targets, np.array(faults, np.uint32))


def read_corpus(corpus: Corpus, lines: Lines) -> Iterator[NumberedPairs]:
    last = 0
    for chunk in corpus.chunks(CHUNK_PAIRS):
        numbers, last = np.arange(len(chunk)) + chunk.first_line, last + len(chunk)
        if rows := np.flatnonzero(np.isin(numbers, numbers if lines is None else lines)).tolist():
            sources, targets = ([side[row] for row in rows] for side in (chunk.sources, chunk.targets))
            yield NumberedPairs(numbers[rows], sources, targets, guard_chunk(chunk)[rows])
    if not last:
        raise InputError(f"{corpus.name} holds no pairs.")
    if lines and max(lines) > last:
        raise UsageError(f"there is no line {max(lines)}: {corpus.name} has lines 1 to {last}.")


@dataclass(frozen=True)
class Candidates:
    """The pairs that can be examined, as one model reads them."""

    read: Callable[[Lines], Iterator[NumberedPairs]]  # in input order
    count: int | None  # None if only reading them all would tell
    translator: Translator
    max_length: int | None

    def tokenised(self, task: str, lines: Lines) -> Iterator[tuple[NumberedPairs, TokenisedPairs, Advance]]:
        """Chunks of the pairs, under a progress bar that the caller advances for those that fit the model."""
        tokenizer, limit = self.translator.tokenizer, self.max_length or self.translator.max_length
        with progress(task, self.count if lines is None else len(lines)) as advance:
            for pairs in self.read(lines):
                ready = prepare_pairs(tokenizer, pairs.sources, pairs.targets, limit, pairs.faults)
                advance(len(pairs.lines) - len(ready.rows))
                yield pairs, ready, advance


class LossScan(NamedTuple):
    """How bad each candidate is, under one model and precision."""

    lines: np.ndarray
    losses: np.ndarray  # NaN where there is none
    nonfinite: np.ndarray  # bool
    ranks: np.ndarray  # the lowest is the worst

    @classmethod
    def of_run(cls, folder: RunFolder) -> "LossScan":
        return cls(*map(folder.column, ("line", "loss", "nonfinite", "rank")))

    @classmethod
    def of(cls, candidates: Candidates, hardware: Hardware) -> "LossScan":
        """From a forward pass of the inference engine over every pair."""
        engine, parts = Engine(candidates.translator.transformer, hardware), []
        for pairs, ready, advance in candidates.tokenised(f"Scoring in {hardware.precision}", None):
            scores = ready.scores(engine.losses(ready.encoded, advance))
            parts.append((pairs.lines, scores.loss.astype(np.float32), scores.nonfinite))
        lines, losses, nonfinite = map(np.concatenate, zip(*parts, strict=True))
        return cls(lines, losses, nonfinite, -losses)

    def worst_lines(self, worst: int, max_nonfinite: int) -> list[int]:
        """The lines of the non-finite pairs, sampled evenly if too many, and of the `worst` others."""
        finite = ~self.nonfinite & ~np.isnan(self.losses)
        worst_first = self.lines[finite][np.argsort(self.ranks[finite], kind="stable")]
        return spread(self.lines[self.nonfinite], max_nonfinite) + worst_first[:worst].tolist()

    @property
    def unscorable(self) -> np.ndarray:
        """The lines of the pairs that never reach the model."""
        return self.lines[np.isnan(self.losses) & ~self.nonfinite]


def spread(lines: np.ndarray, most: int) -> list[int]:
    """The lines, or an even sample of them if they are more than `most`."""
    return lines[np.linspace(0, len(lines) - 1, min(most, len(lines))).round().astype(int)].tolist()
