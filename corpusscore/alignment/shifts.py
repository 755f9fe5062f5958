"""Find the stretches in which the sides of a corpus are out of step."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from corpusscore.alignment.guide import find_guide
from corpusscore.alignment.sketches import sketch_lines
from corpusscore.alignment.surface import assume_surface
from corpusscore.corpus.chunk import Chunk
from corpusscore.findings import Finding

if TYPE_CHECKING:
    from corpusscore.corpus.corpus import Corpus


def sketch(chunk: Chunk) -> NDArray[np.uint8]:
    """[pairs, source or target, byte]: 16 bytes a pair."""
    return np.stack([sketch_lines(chunk.sources), sketch_lines(chunk.targets)], axis=1)


def find_shifts(corpus: "Corpus", sketches: NDArray[np.uint8], workers: int) -> list[Finding]:
    sources, targets = sketches[:, 0], sketches[:, 1]
    return [
        Finding(
            "shift",
            f"From source line {leg.start + 1:,} to {leg.stop:,} the target is off by {leg.offset}.",
            {"first_line": leg.start + 1, "last_line": leg.stop, "offset": leg.offset},
        )
        for leg in find_guide(sources, targets, assume_surface(sources, targets), 10.0)
        if leg.offset and len(leg) >= 6
    ]
