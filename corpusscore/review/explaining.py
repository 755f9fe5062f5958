"""The explainer of a run, which takes each row to the norms and lexicons of its own languages."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusscore.rank.explaining import Explainer
from corpusscore.store.folder import RunFolder
from corpusscore.text.ragged import Ragged


def explainer_of(folder: RunFolder) -> Explainer:
    return _ManyExplainers(folder) if folder.manifest.fits else Explainer(folder.fitted_folder)


class _ManyExplainers(Explainer):
    """An explainer for each language pair. One is loaded at a time."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__(run.fitted_folder)
        self._run = run

    def oddities(self, rows: pa.Table) -> list[list[str]]:
        found: dict[int, list[str]] = {}
        for explainer, own in self._shares(rows):
            found.update(zip(own.tolist(), explainer.oddities(rows.take(own)), strict=True))
        return [found[row] for row in range(len(rows))]

    def word_scores(self, rows: pa.Table) -> list[Ragged]:
        shares = [(own, explainer.word_scores(rows.take(own))) for explainer, own in self._shares(rows)]
        order = np.argsort(np.concatenate([own for own, _ in shares]))
        return [Ragged.concatenate(sides[side] for _, sides in shares).select(order) for side in range(2)]

    def _shares(self, rows: pa.Table) -> Iterator[tuple[Explainer, np.ndarray]]:
        numbers, turned = self._run.fits_of(rows)
        for number, is_turned in sorted(set(zip(numbers.tolist(), turned.tolist(), strict=True))):
            explainer = Explainer(self._run.folder_of(self._run.manifest.fits[number]), is_turned)
            yield explainer, np.flatnonzero((numbers == number) & (turned == is_turned))
