"""What a lesson reads in a run's table: the signals, the largest groups, and any scores of the user's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.errors import UsageError
from corpusscore.guards.pairs import guard_chunk
from corpusscore.io.chunk import Chunk
from corpusscore.progress import progress
from corpusscore.rank.lesson import (
    CERTAIN,
    HELD_REASONS,
    INDICATOR,
    Features,
    Scale,
    reason_input,
    signal_inputs,
)
from corpusscore.rank.reason_lists import has_reason
from corpusscore.rank.signals.catalogue import SIGNALS, Columns
from corpusscore.reasons import SCORED
from corpusscore.review.first_ranking import first_batches
from corpusscore.review.learning import scale_of
from corpusscore.run_files import CORPUS, META_PREFIX
from corpusscore.store.folder import LANGUAGES, RunFolder
from corpusscore.store.table import evidence_of
from corpusscore.store.user_scores import input_column, numbers_in

# A review has too few marks to tell more corpora, or more language pairs, apart.
GROUPS_LEARNT = 12


@dataclass(frozen=True)
class LessonInputs:
    """The reader of one run's features. `use` names columns of the input, without their prefix."""

    folder: RunFolder
    use: tuple[str, ...]
    scales: Mapping[str, Scale]

    @classmethod
    def named(cls, folder: RunFolder, use: Sequence[str]) -> Self:
        """A reader that knows its columns, and not yet their scales."""
        columns = (input_column(folder, name, "--use").removeprefix(META_PREFIX) for name in use)
        return cls(folder, tuple(dict.fromkeys(columns)), {})

    @property
    def columns(self) -> list[str]:
        """Those of the table that `features` needs."""
        own = ["line", "source", "target", "status", "score", "reasons", *self.folder.label_columns]
        signals = [name for name in self.folder.schema.names if name in SIGNALS]
        return [*own, *signals, *(META_PREFIX + name for name in self.use)]

    def scaled_to(self, sample: pa.Table) -> Self:
        """The reader with a scale for each input that varies in these rows."""
        scales = {name: scale_of(values) for name, values in self._numbers(sample).items()}
        for name in self.use:
            if len(sample) and scales[column_input(name)] is None:
                raise UsageError(f"--use {name}: the column holds no numbers, or always the same one.")
        reasons = [reason_input(reason) for reason in HELD_REASONS]
        groups = [group_input(by, name) for by, names in self._groups.items() for name in names]
        known = {name: scale for name, scale in scales.items() if scale}
        return replace(self, scales=known | dict.fromkeys([*reasons, *groups], INDICATOR))

    def features(self, rows: pa.Table) -> Features:
        """Those of rows of the first ranking."""
        inputs = self._numbers(rows)
        for by, names in self._groups.items():
            own = np.array(self.folder.group_names(rows, by), object)
            inputs |= {group_input(by, name): own == name for name in names}
        return Features.measure(self.scales, inputs, evidence_of(rows), rows["reasons"], _is_certain(rows))

    def of_every_pair(self) -> Iterator[Features]:
        """The features of the whole run, a piece at a time."""
        with progress("Reading", self.folder.manifest.pairs) as advance:
            for rows in first_batches(self.folder, self.columns):
                yield self.features(rows)
                advance(len(rows))

    @property
    def portable(self) -> list[str]:
        """The inputs that another corpus has too: not its columns or its corpora."""
        return [
            name for name in self.scales if not name.startswith((column_input(""), group_input(CORPUS, "")))
        ]

    @property
    def _groups(self) -> dict[str, list[str]]:
        manifest = self.folder.manifest
        return {
            by: [each.name for each in sorted(tallies, key=lambda each: -each.pairs)[:GROUPS_LEARNT]]
            for by, tallies in ((LANGUAGES, manifest.language_pairs), (CORPUS, manifest.corpora))
            if tallies
        }

    def _numbers(self, rows: pa.Table) -> Columns:
        signals = {name: rows[name].to_numpy() for name in rows.column_names if name in SIGNALS}
        own: dict[str, np.ndarray] = {
            column_input(name): numbers_in(rows, META_PREFIX + name, "--use") for name in self.use
        }
        return signal_inputs(signals) | own


def column_input(name: str) -> str:
    return f"column:{name}"


def group_input(by: str, name: str) -> str:
    return f"{by}:{name}"


def _is_certain(rows: pa.Table) -> NDArray[np.bool_]:
    """Which rows have a `CERTAIN` fault. The signals can give two of the reasons too, so the guards say."""
    certain = np.array(pc.not_equal(rows["status"], SCORED))
    certain |= has_reason(rows["reasons"], "shifted", "test_overlap", "non_linguistic")
    unclear = np.flatnonzero(has_reason(rows["reasons"], "untranslated", "garbled") & ~certain)
    if len(unclear):
        sides = (rows[side].take(unclear).to_pylist() for side in ("source", "target"))
        certain[unclear] = guard_chunk(Chunk(1, *sides)) & CERTAIN.value != 0
    return certain
