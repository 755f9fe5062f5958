"""CPU clocks around the model and each stage, for `benchmark.py scale`.

With this folder on its path, Python runs this file at the start of a run and of each worker. Workers end by a
kill, so each reading goes at once to cpu_seconds.tsv in the working folder.
"""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

gc.disable()  # the command, too, spares itself most collections while it imports torch
from corpusscore.rank.models import Models  # noqa: E402
from corpusscore.store.workspace import Workspace  # noqa: E402

gc.enable()
_timing = Workspace.timing


@contextmanager
def _clock(name: str) -> Iterator[None]:
    began = time.process_time()
    yield
    with Path("cpu_seconds.tsv").open("a") as file:
        file.write(f"{name}\t{time.process_time() - began}\n")


@contextmanager
def _clocked_timing(workspace: Workspace, stage: str) -> Iterator[None]:
    with _clock(stage), _timing(workspace, stage):
        yield


Models.losses = _clock("model")(Models.losses)
Workspace.timing = _clocked_timing
