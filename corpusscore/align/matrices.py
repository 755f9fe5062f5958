"""Kernels on one pair's links, as a matrix with a row for each source word and a column for each target word.

A matrix is float32, and zeros pad its rows to whole vectors. Values for each word are float32 [2, words], the
source's first, and must be finite in their padding too.
"""

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.text.ragged import Floats
from corpusscore.vectors import LANES, filled, gather, larger, load, load_one, store, total, where_larger


@compiled()
def padded(words: int) -> int:
    return (words + LANES - 1) // LANES * LANES


@compiled()
def for_each_word(cells: Floats, value: float) -> Floats:
    return np.full((2, max(padded(len(cells)), cells.shape[1])), value, np.float32)


@compiled()
def product(one: Floats, other: Floats) -> Floats:
    cells = np.empty_like(one)
    for at in range(0, one.size, LANES):
        store(cells, at, load(one, at) * load(other, at))
    return cells


@compiled()
def scale(cells: Floats, factors: Floats) -> None:
    """Multiply each cell by the factors of both its words."""
    (rows, width), second = cells.shape, factors.shape[1]
    for i in range(rows):
        factor = load_one(factors, i)
        for j in range(0, width, LANES):
            store(cells, i * width + j, load(cells, i * width + j) * (factor * load(factors, second + j)))


@compiled()
def weighted_sums(cells: Floats, weights: Floats) -> Floats:
    """For each word, the sum of its cells, each times the weight of the other word."""
    (rows, width), second, sums = cells.shape, weights.shape[1], for_each_word(cells, 0.0)
    for i in range(rows):
        weight, of_row = load_one(weights, i), filled(0)
        for j in range(0, width, LANES):
            values = load(cells, i * width + j)
            of_row = of_row + values * load(weights, second + j)
            store(sums, second + j, load(sums, second + j) + values * weight)
        sums[0, i] = total(of_row)
    return sums


@compiled()
def weighted_maxima(cells: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each word, the largest of those products, and the first other word that gives it, or else -1."""
    (rows, width), second = cells.shape, weights.shape[1]
    maxima, places = for_each_word(cells, 0.0), for_each_word(cells, 0.0)
    for side, (words, others) in enumerate(((rows, width), (width, rows))):
        for word in range(0, words, LANES):
            best, place, here = filled(0), filled(-1), filled(0)
            for other in range(others):
                if side:
                    values = load(cells, other * width + word) * load_one(weights, other)
                else:
                    column = gather(cells, word * width + other, width, rows - 1 - word)
                    values = column * load_one(weights, second + other)
                best, place = larger(values, best), where_larger(values, best, here, place)
                here = here + filled(1)
            store(maxima, side * second + word, best)
            store(places, side * second + word, place)
    return maxima, places
