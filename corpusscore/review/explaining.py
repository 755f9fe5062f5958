"""The explainer of a run, which takes each row to the norms and lexicons of its own languages."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusscore.rank.explaining import Explainer
from corpusscore.store.folder import RunFolder
from corpusscore.text.ragged import Ragged


class RunExplainer:
    """An `Explainer` for each language pair. One is loaded at a time."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._loaded = run, dict[tuple[int, bool], Explainer]()

    @property
    def has_model(self) -> bool:
        """A folder given with --model lies outside the run, and may be gone."""
        return self._run.fitted_folder.is_dir()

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
        for key in sorted(set(zip(numbers.tolist(), turned.tolist(), strict=True))):
            number, is_turned = key
            explainer = self._loaded.get(key) or Explainer(
                self._run.folder_of(self._run.fits[number]), is_turned
            )
            self._loaded = {key: explainer}
            yield explainer, np.flatnonzero((numbers == number) & (turned == is_turned))
