"""One rank of the watchdog's distributed test: python -m tests.support.two_ranks FOLDER RANK"""

import json
import logging
import sys
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from corpusscore import CorpusScoreError, Watchdog
from corpusscore.debug.watchdog import recorder, replay
from tests.support.training import adam, batches, poisoned, token_mean


def train(rank, folder, on_trip, accumulate, give_wrapper=True):
    model, pairs = poisoned(12 * 12)
    model.register_buffer("shared", torch.zeros(1))  # the wrapper sends buffers round in each forward pass
    wrapper, optimizer = DistributedDataParallel(model), adam(model)
    watchdog = Watchdog(wrapper if give_wrapper else model, on_trip=on_trip, folder=folder)
    steps = 0
    with suppress(CorpusScoreError):
        for number, batch in enumerate(list(batches(pairs))[rank::2], 1):
            with wrapper.no_sync() if number % accumulate else nullcontext():
                watchdog.watch(token_mean, wrapper, batch, lines=batch["line"]).backward()
            if number % accumulate == 0:
                watchdog.check()
                optimizer.step()
                optimizer.zero_grad()
                steps += 1
    assert all(weight.isfinite().all() for weight in model.parameters())
    incidents = [
        [each.step, each.cause, *[part for first in each.suspects[:1] for part in (first.line, first.rank)]]
        for each in watchdog.incidents
    ]
    return {
        "incidents": incidents,
        "steps": steps,
        "weights": model.output.weight.tolist(),
        "first step": sorted(watchdog.samples(1, all_ranks=True).lines),
        "highest": watchdog.highest_losses(200, all_ranks=True).lines,
        "own ranks": sorted({each.rank - rank for each in watchdog.samples(1)}),
    }


def main(folder, rank):
    logging.disable()
    store = distributed.FileStore(str(folder / "store"), 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(minutes=5))
    results = {
        "raise": train(rank, folder / "raise", "raise", 1),
        "skip": train(rank, None, "skip", 2, give_wrapper=False),
    }
    if rank == 1:  # the watchdog itself fails, on one rank only
        replay.replay = recorder.total_norm = None
    results["broken"] = train(rank, None, "skip", 2)
    (folder / f"{rank}.json").write_text(json.dumps(results))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
