"""A whole `score`, training included, with a reading for each of its stages."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

import corpusscore
from corpusscore.hardware import Hardware
from corpusscore.store.workspace import Workspace
from proof.corpus import MadeUpCorpus
from proof.meter import Reading, metered

# Of the misaligned pairs, the share that must be flagged. They are easy to tell in these languages.
MIN_CAUGHT = 0.8
# Of the other pairs, the share that may be.
MAX_FALSE_ALARMS = 0.1


@dataclass(frozen=True)
class WholeRun:
    whole: Reading
    stages: dict[str, Reading]  # by their names in run.json
    caught: float
    false_alarms: float
    all_scored: bool

    @property
    def passed(self) -> bool:
        return self.all_scored and self.caught >= MIN_CAUGHT and self.false_alarms <= MAX_FALSE_ALARMS


def score_with_training(corpus: MadeUpCorpus, hardware: Hardware, config: Path, work: Path) -> WholeRun:
    files = [work / "source.txt", work / "target.txt"]
    for path, side in zip(files, (corpus.sources, corpus.targets), strict=True):
        path.write_text("\n".join(side) + "\n")
    stages: dict[str, Reading] = {}
    timing = Workspace.timing

    @contextmanager
    def metered_timing(workspace: Workspace, stage: str) -> Iterator[None]:
        with timing(workspace, stage), metered(hardware) as stages[stage]:
            yield

    options = {"device": hardware.devices[0], "precision": hardware.precision, "workers": hardware.workers}
    with patch.object(Workspace, "timing", metered_timing), metered(hardware) as whole:
        run = corpusscore.score(*files, out=work / "run", config=config, **options)
    flagged = run.table["flagged"].to_numpy()
    shares = float(flagged[corpus.misaligned].mean()), float(flagged[~corpus.misaligned].mean())
    return WholeRun(whole, stages, *shares, bool(np.isfinite(run.table["loss"]).all()))
