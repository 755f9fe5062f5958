"""A pool of single-threaded processes on this machine.

Each is a new interpreter that answers over its standard input and output. So it never imports the caller's
`__main__`, it may be started by a daemon, and it sees the end of its input when its parent dies.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from queue import LifoQueue
from threading import Lock
from typing import Any

from corpusscore.errors import CorpusScoreError
from corpusscore.executors.executor import Call, Executor
from corpusscore.executors.pool_worker import write_mappable
from corpusscore.parallel import available_memory
from corpusscore.progress import say

# A worker takes a few seconds to start, which about this many pairs repay.
PAIRS_A_WORKER = 40_000
# What a worker adds, and what is left for the parent's fit.
WORKER_BYTES, PARENT_BYTES = 500 * 2**20, 2 * 2**30

_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "RAYON")},
    # With one heap for all threads and for Arrow, each step reuses what the last has freed. It saves 70 MB.
    "MALLOC_ARENA_MAX": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_SERVE = "from corpusscore.executors.pool_worker import serve; serve()"


def local_executor(pairs: int, workers: int, scratch: Path) -> Executor:
    """A pool, as large as the pairs repay and the memory holds, or else this process."""
    processes = min(workers, pairs // PAIRS_A_WORKER, (available_memory() - PARENT_BYTES) // WORKER_BYTES)
    return Pool(workers, processes, scratch) if processes > 1 else Executor(workers)


class Pool(Executor):
    """An executor of processes, each started on first use. They map what is shared from `scratch`."""

    def __init__(self, workers: int, processes: int, scratch: Path) -> None:
        super().__init__(workers)
        self._scratch, self._names, self._lock = scratch, count(), Lock()
        self._workers = [_Worker() for _ in range(processes)]
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._closed = False

    @contextmanager
    def sharing(self, fitted: object) -> Iterator[Call]:
        path = self._scratch / f"shared-{next(self._names)}"
        write_mappable(fitted, path)
        try:
            yield partial(self._call, path)
        finally:
            with suppress(OSError):  # Windows keeps a file that is mapped
                path.unlink()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.stop()

    def _at_once(self) -> int:
        return 2 * len(self._workers)

    def _call(self, shared: Path, function: Callable[..., Any], *arguments: Any) -> Any:
        """A worker that dies is started again. If the same call ends another, the pool shrinks."""
        request, deaths = pickle.dumps((shared, function, arguments), pickle.HIGHEST_PROTOCOL), 0
        while True:
            worker = self._idle.get()
            try:
                with self._lock:
                    if self._closed:
                        raise CancelledError
                    process = worker.started()
                reply = _ask(process, request)
                if reply is not None:
                    break
                deaths += 1
                self._bury(worker, for_good=deaths > 1)
            finally:
                if worker in self._workers:
                    self._idle.put(worker)
        result, error = reply
        if error:
            raise error
        return result

    def _bury(self, worker: "_Worker", for_good: bool) -> None:
        with self._lock:
            if self._closed:
                return
            worker.stop()
            if for_good and len(self._workers) == 1:
                raise CorpusScoreError(
                    "one worker after another died, perhaps short of memory. Give the same command again, "
                    "with more memory or with --workers 1."
                )
            if for_good:
                self._workers.remove(worker)
            left = f", by the {len(self._workers)} that are left" if for_good else ""
            say(f"A worker died, perhaps short of memory. Its pairs are done again{left}.")


class _Worker:
    """A place in the pool, with its process if that is running."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def started(self) -> "subprocess.Popen[bytes]":
        # In a process group of its own, which Ctrl-C does not reach: the parent stops it.
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,
        )
        return self._process

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:  # closing its input may find the pipe broken
                process.kill()


def _ask(process: Any, request: bytes) -> tuple[Any, Exception | None] | None:
    """The worker's result and its error, or None if it has died."""
    try:
        pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
        process.stdin.flush()
        reply: bytes = pickle.load(process.stdout)
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        return None
    return pickle.loads(reply)
