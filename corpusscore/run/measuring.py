"""Score the chunks that are not yet done, and store each as it comes."""

from collections.abc import Callable, Container, Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.corpus import Corpus
from corpusscore.errors import InputError
from corpusscore.guards.hashes import pair_hashes
from corpusscore.hardware import Hardware
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress, say
from corpusscore.run.parts import Task, make_part
from corpusscore.run.tokens import Leaders
from corpusscore.run.workspace import Plan, Workspace

if TYPE_CHECKING:
    from corpusscore.ranking.judge import Judge

# Takes tasks, and gives their parts in any order.
Scoring = Callable[[Iterator[Task]], Generator[pa.Table, None, None]]

# Fewer pairs than this sort into ragged batches.
FEWEST_CHUNK_PAIRS = 1024
# More would not be faster, and a kill would lose more. A GPU needs many full batches from each chunk.
MOST_CHUNK_PAIRS = {"cpu": 8192, "cuda": 32768}
# A middling corpus is cut into at least this many, for the progress bar and for a cluster.
FEWEST_CHUNKS = 12
# A pretrained model on a CPU is a hundred times slower. This is a few batches, and some ten seconds, a core.
PRETRAINED_PAIRS_A_CORE = 192


def choose_chunk_pairs(pairs: int, hardware: Hardware, pretrained: bool) -> int:
    """Chosen once and stored, so that a resumed run cuts the corpus at the same places."""
    if pretrained and hardware.device_type == "cpu":
        return min(PRETRAINED_PAIRS_A_CORE * hardware.workers, MOST_CHUNK_PAIRS["cpu"])
    return min(max(pairs // FEWEST_CHUNKS, FEWEST_CHUNK_PAIRS), MOST_CHUNK_PAIRS[hardware.device_type])


def score_here(judge: "Judge", hardware: Hardware, tasks: Iterator[Task]) -> Generator[pa.Table, None, None]:
    """One chunk is decided in the background while the next is measured."""
    measured = ((task, judge.measure(task.chunk, task.faults)) for task in tasks)
    yield from ordered_map(lambda pair: make_part(judge, *pair), measured, min(hardware.workers, 2))


def score_chunks(corpus: Corpus, plan: Plan, workspace: Workspace, scoring: Scoring) -> None:
    finished = workspace.finished_chunks()
    done = sum(finished.values())
    if done:
        say(f"{done:,} of {plan.pairs:,} pairs are already scored.")
    if done == plan.pairs:
        return
    leaders = Leaders()

    def tasks() -> Iterator[Task]:
        for chunk in _chunks_to_do(corpus, plan, workspace, finished):
            yield Task(chunk, workspace.faults(chunk.first_line, len(chunk)), plan.pairs, leaders)

    with progress("Scoring", plan.pairs - done) as advance, closing(scoring(tasks())) as parts:
        for part in parts:
            workspace.store_part(part)
            leaders = leaders.joined(part)
            advance(len(part))


def _chunks_to_do(
    corpus: Corpus, plan: Plan, workspace: Workspace, finished: Container[int]
) -> Iterator[Chunk]:
    """Each is compared with what the guards saw, so that no pair can get another's faults."""
    pairs = 0
    for chunk in corpus.chunks(plan.chunk_pairs):
        pairs += len(chunk)
        if chunk.first_line in finished:
            continue
        surveyed = workspace.hashes(chunk.first_line, len(chunk))
        if not np.array_equal(pair_hashes(chunk.sources, chunk.targets), surveyed):
            raise _changed(corpus)
        yield chunk
    if pairs != plan.pairs:
        raise _changed(corpus)


def _changed(corpus: Corpus) -> InputError:
    return InputError(
        f"{corpus.name} changed while it was being scored. Once it is complete, run again with --overwrite."
    )
