"""Counts and examples of what the guards found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.corpus.corpus import Corpus
from corpusscore.guards.evidence import in_target
from corpusscore.guards.places import place
from corpusscore.reasons import REASON_OF_FAULT, Fault

EXAMPLES = 3
_CHUNK_PAIRS = 8192


class Example(NamedTuple):
    line: int
    place: str  # the file's own name and line
    source: str
    target: str


@dataclass(frozen=True)
class Kind:
    fault: Fault
    pairs: int
    examples: tuple[Example, ...]

    @property
    def reason(self) -> str:
        return REASON_OF_FAULT[self.fault]


def faults_behind(*reasons: str) -> int:
    return sum(fault.value for fault, reason in REASON_OF_FAULT.items() if reason in reasons)


def count_reasons(faults: NDArray[np.uint32]) -> dict[str, int]:
    """Of the reasons that occur, strongest first. A pair counts once under each reason that it has."""
    counts = {
        reason: int(np.count_nonzero(faults & faults_behind(reason))) for reason in REASON_OF_FAULT.values()
    }
    return {reason: count for reason, count in counts.items() if count}


def tally_kinds(corpus: Corpus, faults: NDArray[np.uint32]) -> tuple[Kind, ...]:
    """Each kind of fault that occurs, with its first few pairs. The corpus is read again as far as those."""
    counts, firsts = {}, {}
    for fault in REASON_OF_FAULT:
        if len(found := np.flatnonzero(faults & fault.value)):
            counts[fault], firsts[fault] = len(found), (found[:EXAMPLES] + 1).tolist()
    texts = _read_pairs(corpus, {line for lines in firsts.values() for line in lines})
    return tuple(
        Kind(fault, count, tuple(_example(corpus, fault, line, *texts[line]) for line in firsts[fault]))
        for fault, count in counts.items()
    )


def _example(corpus: Corpus, fault: Fault, line: int, source: str, target: str) -> Example:
    return Example(line, place(corpus, line, in_source=not in_target(fault, source, target)), source, target)


def _read_pairs(corpus: Corpus, lines: set[int]) -> dict[int, tuple[str, str]]:
    texts: dict[int, tuple[str, str]] = {}
    for chunk in corpus.chunks(_CHUNK_PAIRS) if lines else ():
        for line in lines:
            if 0 <= (index := line - chunk.first_line) < len(chunk):
                texts[line] = chunk.sources[index], chunk.targets[index]
        if len(texts) == len(lines):
            break
    return texts
