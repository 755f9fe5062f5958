"""Sources that are translated in more than one way."""

import numpy as np
from numpy.typing import NDArray

from corpusscore.findings import Finding
from corpusscore.guards import scan
from corpusscore.guards.duplicates import members_by_key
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
MAX_SOURCES_NAMED = 3
CHARACTERS_QUOTED = 40

# A source with another context or plural form is another message.
_CONTEXT_COLUMNS = ("context", "msgctxt", "plural_form")


def source_keys(chunk: Chunk, guarded: GuardedChunk) -> NDArray[np.uint64]:
    """A hash of each source, or 0 if it has no letters. A question is another source than its statement."""
    keys = scan.combine_keys(guarded.source.key(), guarded.source.last.astype(np.uint64))
    for name in _CONTEXT_COLUMNS:
        if name in chunk.meta:
            contexts = [value or "" for value in chunk.meta[name]]
            keys = scan.combine_keys(keys, pair_hashes(contexts, contexts))
    return keys * guarded.source.having(scan.LETTERS)


def inconsistency_finding(
    partition: Partition, sources: NDArray[np.uint64], targets: NDArray[np.uint64], faults: NDArray[np.uint32]
) -> Finding | None:
    """A finding on the sources with several translations, among the pairs that no guard flags."""

    def counts(block: slice) -> NDArray[np.bool_]:
        return np.asarray((sources[block] != 0) & (faults[block] & (FLAGGING | UNSCORABLE).value == 0))

    distinct = varied = 0
    most_varied = []
    for members in members_by_key(sources, counts):
        translations = scan.combine_keys(sources[members], targets[members])
        firsts = members[np.sort(np.unique(translations, return_index=True)[1])]
        _, starts, sizes = np.unique(sources[firsts], return_index=True, return_counts=True)
        distinct, starts, sizes = distinct + len(sizes), starts[sizes > 1], sizes[sizes > 1]
        varied += len(sizes)
        named = np.lexsort((firsts[starts], -sizes))[:MAX_SOURCES_NAMED]
        most_varied += [(-sizes[at], firsts[starts[at] :][:2].tolist()) for at in named]
    share = 0 if partition.corpus.reader.layout.format in _LOCALISATION_FORMATS else MIN_SHARE
    if not varied or varied < share * distinct:
        return None
    rows = [both for _, both in sorted(most_varied)[:MAX_SOURCES_NAMED]]
    found = partition.look_up((row for both in rows for row in both), as_given=False)
    pairs = [(found[one], found[other]) for one, other in rows]
    examples = "; ".join(
        f"{_quoted(source)} as {_quoted(target)} in pair {line:,} and {_quoted(other)} in pair {other_line:,}"
        for (line, source, target), (other_line, _, other) in pairs
    )
    verb = "is" if varied == 1 else "are"
    message = f"{counted(varied, 'source')} {verb} translated in more than one way: {examples}."
    lines = [[one[0], other[0]] for one, other in pairs]
    return Finding("inconsistent_translations", message, {"sources": varied, "lines": lines})


def _quoted(text: str) -> str:
    return f'"{shortened(" ".join(text.split()), CHARACTERS_QUOTED)}"'
