"""A budget of pairs or words: its shares for groups of pairs, and the pairs that each share pays for."""

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.errors import UsageError
from corpusscore.run_files import CORPUS, META_PREFIX
from corpusscore.store.folder import LANGUAGES, RunFolder
from corpusscore.text.display import printable

# A group's number takes two bytes a pair.
MAX_GROUPS = 1 << 16


def balanced_column(folder: RunFolder, given: str | None) -> str:
    """What `--balance-by` names, as `RunFolder.group_names` takes it. By default, languages or corpora."""
    columns = [LANGUAGES, *folder.other_columns]
    if given is None and folder.label_columns:
        return LANGUAGES if len(folder.language_pairs) > 1 else CORPUS
    for name in (given, f"{META_PREFIX}{given}", f"{META_PREFIX}column_{given}"):
        if name in columns:
            return str(name)
    problem = (
        "--balance needs --balance-by" if given is None else f"--balance-by: there is no column {given!r}"
    )
    names = ", ".join(name.removeprefix(META_PREFIX) for name in columns)
    raise UsageError(printable(f"{problem}. Choose from {names}."))


def group_numbers(folder: RunFolder, column: str) -> NDArray[np.uint16]:
    """The number of each pair's group, in the order in which the groups first occur."""
    numbers: dict[str, int] = {}
    groups, start = np.empty(folder.manifest.pairs, np.uint16), 0
    for batch in folder.batches(["line", *(folder.label_columns if column == LANGUAGES else [column])]):
        own = [numbers.setdefault(name, len(numbers)) for name in folder.group_names(batch, column)]
        if len(numbers) > MAX_GROUPS:
            raise UsageError(printable(f"--balance-by {column}: that makes over {MAX_GROUPS:,} groups."))
        groups[start : start + len(own)] = own
        start += len(own)
    return groups


def share_out(total: int, sizes: NDArray[np.int64], power: float) -> NDArray[np.int64]:
    """Whole shares of `total` in proportion to size ** power. What a group cannot fill goes to the others."""
    if total >= sizes.sum():
        return sizes.copy()
    weights = np.where(sizes > 0, sizes.astype(np.float64) ** power, 0)
    is_full = sizes == 0
    while True:
        exact = np.where(is_full, sizes, (total - sizes[is_full].sum()) * weights / weights[~is_full].sum())
        if not (exact > sizes).any():
            break
        is_full |= exact > sizes
    shares = np.floor(exact).astype(np.int64)
    by_remainder = np.argsort(shares - exact, kind="stable")
    shares[by_remainder[: total - shares.sum()]] += 1
    return shares


def over_budget(
    budget: int,
    costs: NDArray[np.uint32],
    competing: NDArray[np.bool_],
    best_first: NDArray[np.uint32],
    groups: NDArray[np.uint16],
    power: float,
) -> NDArray[np.bool_]:
    """True for each competing pair from the first that its group's share of the budget cannot pay for."""
    sizes = np.bincount(groups[competing], costs[competing], int(groups.max()) + 1).astype(np.int64)
    over = np.zeros(len(costs), bool)
    _spend(costs, competing, groups, best_first, share_out(budget, sizes, power), over)
    return over


@compiled()
def _spend(
    costs: NDArray[np.uint32],
    competing: NDArray[np.bool_],
    groups: NDArray[np.uint16],
    best_first: NDArray[np.uint32],
    left: NDArray[np.int64],
    over: NDArray[np.bool_],
) -> None:
    for row in best_first:
        if competing[row]:
            left[groups[row]] -= costs[row]
            over[row] = left[groups[row]] < 0
