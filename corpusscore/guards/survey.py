"""The one pass over a corpus that `check` and `score` share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.alignment.shifts import find_shifts, sketch
from corpusscore.alignment.unequal import explain_unequal
from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.corpus import Corpus, UnequalLines
from corpusscore.errors import InputError
from corpusscore.findings import Finding
from corpusscore.guards.controls import character_notes
from corpusscore.guards.duplicates import mark_duplicates, near_keys
from corpusscore.guards.hashes import pair_hashes
from corpusscore.guards.languages import language_findings
from corpusscore.guards.overlap import HeldOut, read_held_out
from corpusscore.guards.pairs import MOST_WORDS, guard_with_traits
from corpusscore.guards.preprocessing import preprocessing_findings
from corpusscore.guards.specimens import Specimens
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress
from corpusscore.reasons import Fault

# Large enough to hide the cost of each call, and small enough for the code points to stay in cache.
CHUNK_PAIRS = 8192


@dataclass(frozen=True)
class Survey:
    pairs: int
    faults: NDArray[np.uint32]  # `Fault` bits; entry i is line i + 1
    hashes: NDArray[np.uint64]
    findings: tuple[Finding, ...]  # the reader's included


class _Part(NamedTuple):
    chunk: Chunk
    faults: NDArray[np.uint32]
    hashes: NDArray[np.uint64]
    near: NDArray[np.uint64]
    sketches: NDArray[Any]


class _Column:
    """An array that grows in place, where joining its parts would hold it twice."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def extend(self, part: NDArray[Any]) -> None:
        self._bytes += part.tobytes()
        self._dtype, self._shape = part.dtype, part.shape[1:]

    def take(self) -> NDArray[Any]:
        taken, self._bytes = self._bytes, bytearray()
        return np.frombuffer(taken, self._dtype).reshape(-1, *self._shape)


def survey(
    corpus: Corpus, *, against: Sequence[Path] = (), workers: int, most_words: int = MOST_WORDS
) -> Survey:
    """Run every guard. A side of more than `most_words` words is too long for any tokenizer to save."""
    held_out = read_held_out(against, corpus) if against else None
    columns = {name: _Column() for name in ("faults", "hashes", "near", "sketches")}
    specimens, notes, pairs = Specimens(), character_notes(), 0
    for part in _parts(corpus, held_out, most_words, workers):
        pairs += len(part.chunk)
        for name, column in columns.items():
            column.extend(getattr(part, name))
        specimens.offer(part.chunk, part.faults, part.hashes)
        for note in notes:
            note.add(part.chunk, part.faults)
    if not pairs:
        raise InputError(f"There are no pairs in {corpus.name}.")

    faults, hashes = columns["faults"].take(), columns["hashes"].take()
    mark_duplicates(faults, hashes, columns["near"].take())
    shifts = find_shifts(corpus, columns["sketches"].take(), workers)
    _mark_shifts(faults, shifts)
    sources, targets = specimens.sides()
    findings = (
        *corpus.findings,
        *([] if sources else [Finding("no_usable_pairs", f"No pair of {corpus.name} has two usable sides.")]),
        *language_findings(sources, targets, corpus.source_lang, corpus.target_lang),
        *shifts,
        *preprocessing_findings(sources, targets),
        *(note.finding(corpus) for note in notes if note.pairs),
    )
    return Survey(pairs, faults, hashes, findings)


def _parts(corpus: Corpus, held_out: HeldOut | None, most_words: int, workers: int) -> Iterator[_Part]:
    work = partial(_survey_chunk, held_out=held_out, most_words=most_words)
    try:
        with progress("Checking") as advance:
            for part in ordered_map(work, corpus.chunks(CHUNK_PAIRS), workers):
                advance(len(part.chunk))
                yield part
    except UnequalLines as error:
        message = explain_unequal(corpus, error, workers)
        raise UnequalLines(message, error.source_lines, error.target_lines) from None


def _survey_chunk(chunk: Chunk, held_out: HeldOut | None, most_words: int) -> _Part:
    guarded = guard_with_traits(chunk, most_words)
    faults, hashes = guarded.faults, pair_hashes(chunk.sources, chunk.targets)
    if held_out:
        faults[held_out.holds(guarded.source) | held_out.holds(guarded.target)] |= Fault.TEST_OVERLAP.value
    return _Part(chunk, faults, hashes, near_keys(guarded, hashes), sketch(chunk))


def _mark_shifts(faults: NDArray[np.uint32], findings: Sequence[Finding]) -> None:
    for shift in findings:
        if shift.kind == "shift":
            faults[shift.first_line - 1 : shift.last_line] |= Fault.SHIFTED.value
