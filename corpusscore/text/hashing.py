"""Hashes of pairs, files and word sequences, and tables keyed by them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusscore.compiled import compiled

Keys = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

_BLOCK_BYTES = 1 << 20


@compiled()
def extended(key: np.uint64, symbol: np.uint64) -> np.uint64:
    """The key of a sequence that is one symbol longer. Never 0."""
    mixed = (key ^ (key >> np.uint64(29)) ^ symbol) * _GOLDEN + _GOLDEN
    return mixed | np.uint64(1)


@compiled(inline="always")
def slot_of(table: Keys, key: np.uint64) -> int:
    """Where `key` is, or the free slot where it would go."""
    mask = len(table) - 1
    slot = np.int64((key * _GOLDEN) >> np.uint64(34)) & mask
    while min(table[slot] ^ key, table[slot]):  # one branch, which is predictable whether or not it is there
        slot = (slot + 1) & mask
    return int(slot)


@compiled()
def slots_of(table: Keys, keys: Keys) -> NDArray[np.int32]:
    slots = np.empty(len(keys), np.int32)
    for index in range(len(keys)):
        slots[index] = slot_of(table, keys[index])
    return slots


@compiled()
def _insert(table: Keys, keys: Keys, slots: NDArray[np.int64]) -> None:
    for index in range(len(keys)):
        slots[index] = slot_of(table, keys[index])
        table[slots[index]] = keys[index]


def tabulate(keys: Keys, values: NDArray[np.float32]) -> tuple[Keys, NDArray[np.float32]]:
    """A table of distinct, non-zero `keys`, at most half full, and `values` moved to their slots."""
    table = np.zeros(1 << (2 * len(keys) + 1).bit_length(), np.uint64)
    slots = np.empty(len(keys), np.int64)
    _insert(table, np.ascontiguousarray(keys), slots)
    placed = np.zeros((len(table), *values.shape[1:]), np.float32)
    placed[slots] = values
    return table, placed


def entries(table: Keys, values: NDArray[np.float32]) -> tuple[Keys, NDArray[np.float32]]:
    """What `tabulate` needs to build this table again: the form to store."""
    used = table != 0
    return table[used], values[used]


def pair_hashes(sources: Sequence[str], targets: Sequence[str]) -> NDArray[np.uint64]:
    """XXH3-64 of each pair's UTF-8 sides, joined by the byte 0xFF, which UTF-8 never holds.

    Samples and users' decisions are keyed by these values, so they must never change.
    """
    sides = ([text.encode("utf-8", "surrogatepass") for text in side] for side in (sources, targets))
    return utf8_pair_hashes(*sides)


def utf8_pair_hashes(sources: Sequence[bytes], targets: Sequence[bytes]) -> NDArray[np.uint64]:
    """The `pair_hashes` of sides that are encoded already."""
    joined = map(b"\xff".join, zip(sources, targets, strict=True))
    return np.fromiter(map(xxh3_64_intdigest, joined), np.uint64, len(sources))


def hash_files(paths: Iterable[Path]) -> str:
    """XXH3-128 of the files' bytes, end to end. Runs store these values, so they must never change."""
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
    return digest.hexdigest()


def is_among(keys: NDArray[np.uint64], ordered: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """For each key, whether the sorted array has it."""
    if not len(ordered):
        return np.zeros(len(keys), np.bool_)
    return ordered[np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)] == keys
