"""Keep pairs whose sides have changed places out of the fit.

A corpus joined from parts can have a third of its pairs the wrong way round. Learnt from, they would teach
that either language belongs on either side.
"""

import numpy as np

from corpusscore.ranking.fluency import preferences
from corpusscore.ranking.ngrams import count_ngrams
from corpusscore.ranking.sample import Sample
from corpusscore.ranking.spans import means
from corpusscore.ranking.texts import letters_of

# Enough to know two languages apart.
LEARNT_PAIRS = 4000
BLOCK_PAIRS = 8192
# Nats a letter by which both sides must fit the other side better. Sides in one language stay within it.
CLEAR_PREFERENCE = 0.08


def without_swapped(sample: Sample) -> Sample:
    """A sample in groups is left as it is, since a group may well run the other way."""
    if sample.groups is not None or not len(sample):
        return sample
    counts = [count_ngrams(letters_of(side[:LEARNT_PAIRS])) for side in sample.pairs]
    kept = []
    for first in range(0, len(sample), BLOCK_PAIRS):
        letters = [letters_of(side[first : first + BLOCK_PAIRS]) for side in sample.pairs]
        rows = first + np.arange(len(letters[0].starts) - 1)
        for_own_side = [
            means(
                preferences(counts, letters, letters, rows < LEARNT_PAIRS, side)[1],
                letters[side].ended_starts,
            )
            for side in range(2)
        ]
        kept += rows[np.maximum(*for_own_side) > -CLEAR_PREFERENCE].tolist()
    return sample.select(kept) if 2 * len(kept) >= len(sample) else sample
