"""The `reasons` column: a list of names for each pair."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.rank.combiner import KINDS
from corpusscore.reasons import OMISSION
from corpusscore.text.ragged import starts_of

# The reason of a pair that only a user's marks flag.
LEARNT = "learnt"
# These say why a pair is flagged, and nothing of a pair that is not.
VERDICTS = (*KINDS, OMISSION, LEARNT)

Reasons: TypeAlias = pa.Array | pa.ChunkedArray


def has_reason(reasons: Reasons, *names: str) -> NDArray[np.bool_]:
    """For each row, whether it holds one of these reasons."""
    reasons = _whole(reasons)
    found = np.zeros(len(reasons), bool)
    matches = pc.is_in(pc.list_flatten(reasons), pa.array(names, pa.string()))
    found[pc.list_parent_indices(reasons).filter(matches).to_numpy()] = True
    return found


def relabelled(reasons: Reasons, was_flagged: NDArray[np.bool_], flagged: NDArray[np.bool_]) -> pa.Array:
    """The reasons once the flags have moved. What a guard saw in a pair stays on its list."""
    reasons = _whole(reasons)
    names, owners = pc.list_flatten(reasons), pc.list_parent_indices(reasons).to_numpy()
    stays = flagged[owners] | ~np.asarray(pc.is_in(names, pa.array(VERDICTS)))
    return _edited(reasons, stays, LEARNT, flagged & ~was_flagged, leads=True)


def with_reason(reasons: Reasons, name: str, wanted: NDArray[np.bool_], leads: bool = False) -> pa.Array:
    """The reasons with this one on exactly the `wanted` rows. Where it is new, it `leads` or comes last."""
    reasons = _whole(reasons)
    is_other = np.asarray(pc.not_equal(pc.list_flatten(reasons), name))
    stays = is_other | wanted[pc.list_parent_indices(reasons).to_numpy()]
    return _edited(reasons, stays, name, wanted & ~has_reason(reasons, name), leads)


def _edited(
    reasons: pa.Array, stays: NDArray[np.bool_], name: str, gains: NDArray[np.bool_], leads: bool
) -> pa.Array:
    """The lists with the entries that stay, and with `name` in the rows that gain it."""
    names = [pa.repeat(name, int(gains.sum())), pc.list_flatten(reasons).filter(stays)]
    rows = [np.flatnonzero(gains), pc.list_parent_indices(reasons).to_numpy()[stays]]
    step = 1 if leads else -1
    owners = np.concatenate(rows[::step])
    starts = pa.array(starts_of(np.bincount(owners, minlength=len(reasons))), pa.int32())
    ordered = pa.concat_arrays(names[::step]).take(np.argsort(owners, kind="stable"))
    return pa.ListArray.from_arrays(starts, ordered).cast(reasons.type)


def _whole(reasons: Reasons) -> pa.Array:
    return reasons.combine_chunks() if isinstance(reasons, pa.ChunkedArray) else reasons
