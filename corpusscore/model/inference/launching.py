"""Forward passes, queued batch by batch on a model's replicas, and read back without holding up the queue."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from queue import SimpleQueue

import numpy as np
import torch
from torch import Tensor

from corpusscore.hardware import torch_settings
from corpusscore.model.encoded import Encoded
from corpusscore.model.inference.batching import TAPER, distinct_pairs, plan_batches
from corpusscore.model.inference.losses import Losses
from corpusscore.model.inference.replica import Replica
from corpusscore.parallel import stop_if_unwanted
from corpusscore.progress import Advance
from corpusscore.text.ragged import Ragged, starts_of


class Transfer:
    """A batch's losses on their way to the host. Waiting for them waits for nothing that was queued later."""

    def __init__(self, losses: Tensor) -> None:
        self._losses = losses.to("cpu", non_blocking=True)
        self._arrival = None
        if losses.is_cuda:
            self._arrival = torch.cuda.Event(blocking=True)
            self._arrival.record(torch.cuda.current_stream(losses.device))

    def wait(self) -> np.ndarray:
        if self._arrival is not None:
            self._arrival.synchronize()
        return self._losses.numpy()


class Pass:
    """One forward pass over some pairs, of which only the `distinct` ones reach the model."""

    def __init__(self, encoded: Encoded, advance: Advance = lambda pairs: None) -> None:
        self.encoded = encoded
        self.firsts, self.places = distinct_pairs(encoded)
        self.launched: list[tuple[np.ndarray, Transfer]] = []  # each batch's rows, and its losses
        self._advance, self._untold = advance, np.bincount(self.places)

    @property
    def distinct(self) -> Encoded:
        return self.encoded.select(self.firsts)

    def add(self, rows: np.ndarray, losses: Transfer) -> None:
        self.launched.append((rows, losses))
        self._advance(int(self._untold[rows].sum()))
        self._untold[rows] = 0  # in case the pass starts again elsewhere

    def read_back(self) -> Losses:
        """The losses of the distinct pairs."""
        order = np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in self.launched)])
        values = np.concatenate([np.zeros(0, np.float32), *(losses.wait() for _, losses in self.launched)])
        lengths = self.encoded.result_lengths[self.firsts[order]]
        return Losses.of(Ragged(values, starts_of(lengths)).select(np.argsort(order)))


def launch(replicas: list[Replica], passes: Sequence[Pass], batch_tokens: int) -> None:
    """Queue every batch of the passes, with a thread for each replica. A CPU also runs them."""
    # The Triton kernels pay nothing for uneven lengths, and a card wants every batch full.
    taper = 1 if replicas[0].route == "triton" else TAPER
    batches = []
    for each in passes:
        each.launched.clear()
        sources, targets = (lengths[each.firsts] for lengths in each.encoded.stack_lengths)
        batches += [(each, rows) for rows in plan_batches(sources, targets, batch_tokens, taper)]
    idle: SimpleQueue[Replica] = SimpleQueue()
    for replica in replicas:
        idle.put(replica)
    caller = copy_context()  # which says whether messages are shown

    def work(batch: tuple[Pass, np.ndarray]) -> Transfer:
        replica, encoded = idle.get(), batch[0].encoded.select(batch[0].firsts[batch[1]])
        try:
            return Transfer(caller.copy().run(replica.within_memory, encoded))
        finally:
            idle.put(replica)

    with torch_settings(threads=1), _single_threaded_workers(len(replicas)) as pool:
        for (each, rows), losses in zip(batches, pool.map(work, batches), strict=True):
            stop_if_unwanted()
            each.add(rows, losses)


@contextmanager
def _single_threaded_workers(workers: int) -> Iterator[ThreadPoolExecutor]:
    """A pool of threads. Even one worker gets its own, where a caller's autocast does not reach."""
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
