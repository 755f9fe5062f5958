"""Say in sentences which of a pair's signals are unusual. No torch."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from corpusscore.corpus.chunk import Chunk
from corpusscore.ranking.groups import groups_of
from corpusscore.ranking.signals import SIGNALS
from corpusscore.ranking.stored import DESCRIPTION_FILE, Fitted

UNUSUAL_SPREADS = 3.0
MOST_SENTENCES = 4


def unusual_signals(row: Mapping[str, Any], judge_folder: Path) -> list[str]:
    """For a scored row of the table: its signals that lie far out on the suspect side, the farthest first."""
    fitted = _load(judge_folder, (judge_folder / DESCRIPTION_FILE).stat().st_mtime_ns)
    meta = {name.removeprefix("meta_"): [value] for name, value in row.items() if name.startswith("meta_")}
    groups = groups_of(Chunk(1, [""], [""], meta=meta), fitted.origin.group_by)
    norms = fitted.norms.usual(np.array([row["length"]], np.float32), np.zeros(1, bool), groups)
    found = []
    for name, usual in norms.items():
        if name in SIGNALS and row.get(name) is not None:
            signal, value, centre = SIGNALS[name], row[name], float(usual.centre[0])
            z = (value - centre) / float(usual.spread[0])
            suspicion = {"higher": z, "lower": -z, "either": abs(z)}[signal.direction]
            if suspicion >= UNUSUAL_SPREADS:
                sentence = (
                    f"{name} is {value:.2f}, far {'above' if z > 0 else 'below'} the usual {centre:.2f}. "
                    f"It measures {signal.meaning} ({signal.unit})."
                )
                found.append((-suspicion, sentence))
    return [sentence for _, sentence in sorted(found)[:MOST_SENTENCES]]


@lru_cache(maxsize=2)
def _load(folder: Path, modified: int) -> Fitted:
    return Fitted.load(folder)
