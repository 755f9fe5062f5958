"""Sets of repeats in a run's table, and the one pair of each that stays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.guards.duplicates import members_by_key, near_duplicate_keys
from corpusscore.guards.scan import combine_keys, scan_texts
from corpusscore.guards.templates import template_keys
from corpusscore.progress import progress
from corpusscore.run_files import SIDES
from corpusscore.store.folder import Rows, RunFolder
from corpusscore.text.hashing import pair_hashes

# The claim of a pair to stay. Of a set of repeats, a higher claim wins over a better rank.
OUT, ORDINARY, DECIDED, NAMED = range(4)


def _repeat_keys(folder: RunFolder, kind: str, wanted: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """A hash for each of the `wanted` pairs, equal for repeats of this kind in the same direction."""
    keys, start = np.zeros(len(wanted), np.uint64), 0
    sides = [kind] if kind in SIDES else SIDES
    with progress(f"Finding repeats of a {kind}", len(wanted)) as advance:
        for batch in folder.batches([*sides, *folder.label_columns]):
            own = slice(start, start + len(batch))
            rows = batch.filter(wanted[own])
            numbers, turned = folder.languages_of(rows)
            directions = (2 * numbers + turned).astype(np.uint64)
            keys[own][wanted[own]] = combine_keys(_text_keys(rows, kind), directions)
            start += len(batch)
            advance(len(batch))
    return keys


def find_repeats(
    folder: RunFolder, kinds: Sequence[str], claims: NDArray[np.uint8], best_first: NDArray[np.uint32]
) -> NDArray[np.bool_]:
    """True for each pair that repeats one that stays, in any of these ways. A `NAMED` pair always stays."""
    # Pairs that are the same have the same sides too, but their capitals may part their templates.
    kinds = sorted({*kinds} - {"pair"} if {*kinds} & {*SIDES} else {*kinds, "pair"})
    sets = np.zeros((len(kinds), len(claims)), np.uint32)
    wanted = claims != OUT
    for kind, firsts in zip(kinds, sets, strict=True):
        _name_sets(_repeat_keys(folder, kind, wanted), wanted, firsts)
    repeats = np.zeros(len(claims), bool)
    _walk(sets, claims, best_first, np.zeros(sets.shape, bool), repeats)
    return repeats


def _text_keys(rows: Rows, kind: str) -> NDArray[np.uint64]:
    """A hash for each row, equal for repeats of this kind."""
    if kind in SIDES:
        texts = rows[kind].to_pylist()
        side = scan_texts(texts)
        return near_duplicate_keys(side, side, pair_hashes(texts, texts))
    sources, targets = (rows[side].to_pylist() for side in SIDES)
    source, target = scan_texts(sources), scan_texts(targets)
    if kind == "template":
        return template_keys(source, target)
    return near_duplicate_keys(source, target, pair_hashes(sources, targets))


def _name_sets(keys: NDArray[np.uint64], wanted: NDArray[np.bool_], firsts: NDArray[np.uint32]) -> None:
    """Give each pair the index of the first one with its key, which takes half the room of the key."""
    for members in members_by_key(keys, wanted.__getitem__):
        _, starts, sizes = np.unique(keys[members], return_index=True, return_counts=True)
        firsts[members] = np.repeat(members[starts], sizes)


@compiled()
def _walk(
    sets: NDArray[np.uint32],
    claims: NDArray[np.uint8],
    best_first: NDArray[np.uint32],
    taken: NDArray[np.bool_],
    repeats: NDArray[np.bool_],
) -> None:
    for claim in (NAMED, DECIDED, ORDINARY):
        for row in best_first:
            if claims[row] != claim:
                continue
            for kind in range(len(sets)):
                repeats[row] |= claim != NAMED and taken[kind, sets[kind, row]]
            for kind in range(len(sets)):
                taken[kind, sets[kind, row]] |= not repeats[row]
