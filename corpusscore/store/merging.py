"""What an update keeps of a run: the rows of the corpora that are still there."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore import run_files
from corpusscore.rank.fault_weights import GUARD_EVIDENCE
from corpusscore.reasons import Fault
from corpusscore.store.folder import RunFolder
from corpusscore.store.numbering import Gaps


class KeptRows:
    """The rows of a folder's run, but for those of the parts that are `gone`.

    `part_column` is the name that the column of parts has from now on. `labels` are those of every row, if
    the run had no need of any so far.
    """

    def __init__(
        self, old: RunFolder, gone: Collection[str], part_column: str, labels: Mapping[str, str | None]
    ) -> None:
        self._old, self._labels = old, labels
        parts = next(name for name in old.schema.names if name.startswith(run_files.META_PREFIX))
        # The update ranks from the first ranking, which a table that has learnt keeps in further columns.
        firsts = {name: name.removeprefix("first_") for name in old.schema.names if name.startswith("first_")}
        self._names = {name: name for name in old.schema.names if name not in firsts.values()}
        self._names |= firsts | {parts: run_files.META_PREFIX + part_column}
        is_gone = (pc.is_in(rows[0], pa.array(gone, pa.string())) for rows in old.batches([parts]))
        self.stays = ~np.concatenate(list(is_gone))  # for each old row
        self.pairs = int(self.stays.sum())
        self.overlaps = np.zeros(self.pairs, bool)  # for each kept row: a new test set flags it

    @property
    def gaps(self) -> Gaps:
        """The ranges of numbers that are retired."""
        numbering = self._old.numbering
        lines = np.r_[0, numbering.lines(np.flatnonzero(self.stays)), numbering.last + 1]
        return tuple(
            (int(lines[at]) + 1, int(lines[at + 1]) - 1) for at in np.flatnonzero(np.diff(lines) > 1)
        )

    def keys(self, overlaps: NDArray[np.bool_] | None) -> np.ndarray:
        """Their `KEYS`. The evidence stays, unless a row is among the `overlaps` with a test set only now."""
        keys = self._old.keys()[self.stays]
        if overlaps is not None:
            self.overlaps = new = overlaps & (keys["faults"] & Fault.TEST_OVERLAP.value == 0)
            keys["faults"][new] |= Fault.TEST_OVERLAP.value
            keys["evidence"][new] = np.logaddexp(keys["evidence"][new], GUARD_EVIDENCE[Fault.TEST_OVERLAP])
        return keys

    def rows(self, columns: Sequence[str] = ()) -> Iterator[pa.Table]:
        """All their columns or these, a piece at a time."""
        names = {old: new for old, new in self._names.items() if new in columns or not columns}
        start = 0
        for batch in self._old.batches(list(names)):
            stays, start = self.stays[start : start + len(batch)], start + len(batch)
            rows = pa.table(batch if stays.all() else batch.filter(stays))
            rows = rows.rename_columns(list(names.values()))
            for name, value in self._labels.items():
                rows = rows.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(rows)))
            if len(rows):
                yield rows

    def tokens(self) -> Iterator[pa.Table]:
        """Their token losses, as far as the run has them."""
        for batch in self._old.batches_of(run_files.TOKENS):
            yield pa.table(batch.filter(self.stays[self._old.numbering.indices(batch["line"])]))
