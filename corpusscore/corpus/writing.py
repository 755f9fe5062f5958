"""Write some of a corpus's pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpusscore.atomic import replacing
from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.lines import TextFile


@dataclass(frozen=True)
class Written:
    pairs: int
    notes: tuple[str, ...] = ()


def write_lines(
    sides: Sequence[TextFile], keeps: Sequence[NDArray[np.bool_]], outputs: Sequence[Path]
) -> Written:
    with replacing(*outputs) as temporaries:
        for side, keep, path in zip(sides, keeps, temporaries, strict=True):
            path.write_bytes(b"".join(compress(side.raw_lines(), keep)))
    return Written(int(keeps[0].sum()))


def write_selection(corpus: Corpus, keep: NDArray[np.bool_], outputs: Sequence[Path]) -> Written:
    rows = np.concatenate([np.ones(corpus.header, bool), keep])
    write_lines([TextFile(path) for path in corpus.paths], [rows] * len(outputs), outputs)
    return Written(int(keep.sum()))
