"""The pairs that a diagnosis can draw on, from a run or a corpus, and the choice among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from corpusscore.errors import InputError, UsageError
from corpusscore.guards.pairs import guard_chunk
from corpusscore.hardware import Hardware
from corpusscore.io.corpus import Corpus
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.pairs import score_pairs
from corpusscore.model.translator import Translator
from corpusscore.progress import progress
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


@dataclass(frozen=True)
class NumberedPairs:
    """Pairs that need not be consecutive, each with its line number and the guards' faults."""

    lines: np.ndarray  # int64
    sources: list[str]
    targets: list[str]
    faults: np.ndarray  # uint32

    def only(self, lines: Sequence[int]) -> "NumberedPairs":
        rows = np.flatnonzero(np.isin(self.lines, lines))
        sources, targets = ([side[row] for row in rows] for side in (self.sources, self.targets))
        return NumberedPairs(self.lines[rows], sources, targets, self.faults[rows])


@dataclass(frozen=True)
class LossScan:
    """How bad each pair of a corpus is, under one model and precision."""

    badness: np.ndarray  # float: higher is worse, NaN where the pair has no loss, -inf if it is no candidate
    nonfinite: np.ndarray  # bool
    losses: np.ndarray  # float: of the candidates, NaN where there is none

    def worst_lines(self, worst: int, max_nonfinite: int) -> list[int]:
        """The lines of the non-finite pairs, sampled evenly if too many, and of the `worst` others."""
        nonfinite = spread(np.flatnonzero(self.nonfinite), max_nonfinite)
        finite = np.flatnonzero(~self.nonfinite & (self.badness > -np.inf))
        worst_first = finite[np.argsort(-self.badness[finite], kind="stable")]
        return (np.concatenate([nonfinite, worst_first[:worst]]) + 1).tolist()

    @property
    def unscorable(self) -> np.ndarray:
        """The line numbers of the pairs that never reach the model."""
        return np.flatnonzero(np.isnan(self.badness) & ~self.nonfinite) + 1


def spread(values: np.ndarray, most: int) -> np.ndarray:
    """The values, or an even sample of them if they are more than `most`."""
    return values[np.linspace(0, len(values) - 1, most).astype(int)] if len(values) > most else values


class Candidates(Protocol):
    """A source of pairs to examine."""

    @property
    def count(self) -> int | None:
        """The number of pairs, or None if only reading them all would tell."""

    def read(self, lines: Sequence[int] | None = None) -> Iterator[NumberedPairs]:
        """The pairs on these lines, or all pairs, in input order."""


@dataclass(frozen=True)
class RunCandidates:
    """The pairs of a run's table, or those of one of its `fits`, in the direction of that model."""

    folder: RunFolder
    fit: int | None = None

    @property
    def count(self) -> int:
        return self.folder.manifest.pairs

    def read(self, lines: Sequence[int] | None = None) -> Iterator[NumberedPairs]:
        columns = ["line", "source", "target", "status", *self.folder.label_columns]
        chunks = self.folder.batches(columns) if lines is None else [self.folder.rows(sorted(lines), columns)]
        return map(_from_table if self.fit is None else self._of_fit, chunks)

    def _of_fit(self, rows: pa.Table | pa.RecordBatch) -> NumberedPairs:
        numbers, turned = self.folder.fits_of(rows)
        pairs = _from_table(rows.filter(numbers == self.fit))
        for row in np.flatnonzero(turned[numbers == self.fit]).tolist():
            pairs.sources[row], pairs.targets[row] = pairs.targets[row], pairs.sources[row]
        return pairs

    def stored_scan(self) -> LossScan:
        """The scan that the run itself made, in which badness goes by rank."""
        losses = self.folder.column("loss")
        badness = np.where(np.isnan(losses), np.nan, -self.folder.column("rank").astype(float))
        return LossScan(badness, self.folder.column("nonfinite"), losses)


def _from_table(table: pa.Table | pa.RecordBatch) -> NumberedPairs:
    faults = np.array([_FAULT_OF_STATUS.get(status, 0) for status in table["status"].to_pylist()], np.uint32)
    return NumberedPairs(
        table["line"].to_numpy(), table["source"].to_pylist(), table["target"].to_pylist(), faults
    )


@dataclass(frozen=True)
class CorpusCandidates:
    """The pairs of a corpus."""

    corpus: Corpus
    count: None = None

    def read(self, lines: Sequence[int] | None = None) -> Iterator[NumberedPairs]:
        last = 0
        for chunk in self.corpus.chunks(CHUNK_PAIRS):
            numbers = np.arange(len(chunk)) + chunk.first_line
            last += len(chunk)
            if lines is None or np.isin(numbers, lines).any():
                pairs = NumberedPairs(numbers, chunk.sources, chunk.targets, guard_chunk(chunk))
                yield pairs if lines is None else pairs.only(lines)
        if not last:
            raise InputError(f"{self.corpus.name} holds no pairs.")
        if lines and max(lines) > last:
            raise UsageError(f"there is no line {max(lines)}: {self.corpus.name} has lines 1 to {last}.")


def scan_losses(
    candidates: Candidates, translator: Translator, max_length: int, hardware: Hardware
) -> LossScan:
    """The loss of every pair, from a forward pass of the inference engine."""
    engine, lines, losses, nonfinite = Engine(translator.transformer, hardware), [], [], []
    with progress(f"Scoring in {hardware.precision}", candidates.count) as advance:
        for pairs in candidates.read():
            sides = (pairs.sources, pairs.targets)
            scores = score_pairs(engine, translator.tokenizer, *sides, max_length, pairs.faults, advance)
            lines.append(pairs.lines)
            losses.append(scores.loss.astype(np.float32))
            nonfinite.append(scores.nonfinite)
    rows = np.concatenate(lines) - 1
    size, every = rows[-1] + 1, np.concatenate(losses)
    scan = LossScan(np.full(size, -np.inf, np.float32), np.zeros(size, bool), every)
    scan.badness[rows], scan.nonfinite[rows] = every, np.concatenate(nonfinite)
    return scan
