"""Sources that are translated in more than one way."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from corpusscore.findings import Finding
from corpusscore.guards import scan
from corpusscore.guards.pairs import GuardedChunk
from corpusscore.io.chunk import Chunk
from corpusscore.io.shards import Partition
from corpusscore.reasons import FLAGGING, UNSCORABLE
from corpusscore.text.display import counted, shortened
from corpusscore.text.hashing import pair_hashes

# Any large corpus has a few such sources, so they are reported from this share of its sources up.
# In localisation data each one is a mistake.
MIN_SHARE = 0.005
_LOCALISATION_FORMATS = ("po", "tmx", "xliff")
# Of a larger corpus a share of the sources is followed, each with all its pairs.
MAX_PAIRS_HELD = 1 << 19
MAX_SOURCES_NAMED = 3
CHARACTERS_QUOTED = 40

# A source with another context or plural form is another message.
_CONTEXT_COLUMNS = ("context", "msgctxt", "plural_form")
# The keys of a pair's sides, and whether its source has letters.
TRANSLATION = np.dtype([("source", np.uint64), ("target", np.uint64), ("counts", np.bool_)])
_ENTRY = np.dtype([("source", np.uint64), ("target", np.uint64), ("row", np.int64)])


def translation_keys(chunk: Chunk, guarded: GuardedChunk) -> NDArray[np.void]:
    """A `TRANSLATION` for each pair. A question is another source than its statement."""
    entries = np.empty(len(chunk), TRANSLATION)
    keys = scan.combine_keys(guarded.source.key(), guarded.source.last.astype(np.uint64))
    for name in _CONTEXT_COLUMNS:
        if name in chunk.meta:
            contexts = [value or "" for value in chunk.meta[name]]
            keys = scan.combine_keys(keys, pair_hashes(contexts, contexts))
    entries["source"], entries["target"] = keys, guarded.target.key()
    entries["counts"] = guarded.source.having(scan.LETTERS)
    return entries


def inconsistency_finding(
    partition: Partition, keys: Iterable[NDArray[np.void]], faults: NDArray[np.uint32]
) -> Finding | None:
    """A finding on the sources with several translations, among the pairs that no guard flags.

    `keys` has the `translation_keys` of each shard.
    """
    entries, halvings = _followed(partition, keys, faults)
    _, starts, counts = np.unique(entries["source"], return_index=True, return_counts=True)
    varied = np.flatnonzero(counts > 1)
    share = 0 if partition.corpus.reader.layout.format in _LOCALISATION_FORMATS else MIN_SHARE
    if not len(varied) or len(varied) < share * len(counts):
        return None
    first_rows = np.minimum.reduceat(entries["row"], starts)
    named = varied[np.lexsort((first_rows[varied], -counts[varied]))[:MAX_SOURCES_NAMED]]
    rows = [np.sort(entries["row"][starts[at] :][: counts[at]])[:2].tolist() for at in named]
    found = partition.look_up((row for both in rows for row in both), as_given=False)
    pairs = [(found[one], found[other]) for one, other in rows]
    examples = "; ".join(
        f"{_quoted(source)} as {_quoted(target)} in pair {line:,} and {_quoted(other)} in pair {other_line:,}"
        for (line, source, target), (other_line, _, other) in pairs
    )
    sources = len(varied) << halvings
    message = (
        f"{'About ' if halvings else ''}{counted(sources, 'source')} "
        f"{'is' if sources == 1 else 'are'} translated in more than one way: {examples}."
    )
    lines = [[one[0], other[0]] for one, other in pairs]
    return Finding("inconsistent_translations", message, {"sources": sources, "lines": lines})


def _followed(
    partition: Partition, keys: Iterable[NDArray[np.void]], faults: NDArray[np.uint32]
) -> tuple[NDArray[np.void], int]:
    """The distinct translations of as many sources as may be held, and how often their share was halved."""
    parts: list[NDArray[np.void]] = []
    halvings = 0
    for shard, own in zip(partition.shards, keys, strict=True):
        passed = own["counts"] & (shard.part_of(faults) & (FLAGGING | UNSCORABLE).value == 0)
        rows = np.flatnonzero(passed & _is_followed(own, halvings))
        parts.append(
            np.rec.fromarrays([own["source"][rows], own["target"][rows], shard.rows.start + rows], _ENTRY)
        )
        if sum(map(len, parts)) > MAX_PAIRS_HELD:
            held = _distinct(np.concatenate(parts))
            while len(held) > MAX_PAIRS_HELD // 2:
                halvings += 1
                held = held[_is_followed(held, halvings)]
            parts = [held]
    return _distinct(np.concatenate(parts)), halvings


def _is_followed(entries: NDArray[np.void], halvings: int) -> NDArray[np.bool_]:
    return entries["source"] <= np.uint64((2**64 - 1) >> halvings)


def _distinct(entries: NDArray[np.void]) -> NDArray[np.void]:
    """The first entry for each source and target, in order of source."""
    _, firsts = np.unique(
        scan.combine_keys(entries["source"].copy(), entries["target"].copy()), return_index=True
    )
    return entries[firsts[np.argsort(entries["source"][firsts])]]


def _quoted(text: str) -> str:
    return f'"{shortened(" ".join(text.split()), CHARACTERS_QUOTED)}"'
