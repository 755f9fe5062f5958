"""The executor that is this process itself, and what the others have in common with it."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits

from corpusscore.parallel import Item, Result, thread_pool

# `call(function, *arguments)` gives `function(fitted, *arguments)`, from wherever the executor ran it.
Call = Callable[..., Any]

# More would only queue for the interpreter's lock.
MAX_BUSY_THREADS = 8
# Threads that wait for other processes cost little. This many keep a thousand cores at work.
MAX_WAITING_THREADS = 2048
# So often it looks whether a cluster has grown.
POLL_SECONDS = 1.0


class Executor:
    """An executor that works in this process, on threads. It costs nothing to start."""

    def __init__(self, workers: int) -> None:
        self.workers = workers  # the cores of this machine that may be used

    @contextmanager
    def sharing(self, fitted: object) -> Iterator[Call]:
        """A block in which functions can be called on `fitted`, which each worker is given only once.

        For other processes all must pickle: `fitted`, the functions, their arguments and their results.
        """
        yield lambda function, *arguments: function(fitted, *arguments)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """The results in any order. `work` runs here, on enough threads for its calls to fill the workers."""
        waiting = iter(items)
        pending: set[Future[Result]] = set()
        # Each thread has a core's worth of work, so numpy must start none of its own.
        with threadpool_limits(1, "blas"), thread_pool(MAX_WAITING_THREADS) as submit:
            try:
                while True:
                    room = max(self._at_once() - len(pending), 0)
                    pending |= {submit(work, item) for item in islice(waiting, room)}
                    if not pending:
                        return
                    done, pending = wait(pending, POLL_SECONDS, FIRST_COMPLETED)
                    yield from (future.result() for future in done)
            except BaseException:
                self.close()
                raise

    def gather(self, *jobs: Callable[[], Any]) -> tuple[Any, ...]:
        """The results of jobs that run side by side, in their order. They must pickle."""
        with self.sharing(jobs) as call:
            results = dict(self.map(lambda index: (index, call(_run_job, index)), range(len(jobs))))
        return tuple(results[index] for index in range(len(jobs)))

    def close(self) -> None:
        """Stop the workers, whatever they are doing."""

    def _at_once(self) -> int:
        """How many items are under way. With one more than the cores, a model need not wait for its text."""
        return 1 if self.workers == 1 else min(self.workers + 1, MAX_BUSY_THREADS)


def _run_job(jobs: Sequence[Callable[[], Any]], index: int) -> Any:
    return jobs[index]()
