"""The cores and the memory at hand, and threads for work that is free of the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# A container sees its own control group here. The files are those of version 2, then those of version 1.
CGROUP = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))

# The threads that a call from an executor may use, in the worker that runs it.
worker_threads: ContextVar[int] = ContextVar("worker_threads", default=1)
# For each `thread_pool` that this thread works for, the event of its end.
_closed_pools: ContextVar[tuple[Event, ...]] = ContextVar("closed_pools", default=())


def available_cores() -> int:
    """The cores that this process was given, which on a cluster node is fewer than the machine has."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(visible, _container_quota() or visible)


def _container_quota() -> int | None:
    """The cores' worth of time that a container may use. Docker and Kubernetes leave every core visible."""
    for names in _QUOTA_FILES:
        # Without a limit, the quota reads "max" in version 2 and -1 in version 1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((CGROUP / name).read_text() for name in names).split())
            if quota > 0 and period > 0:
                return -(-quota // period)
    return None


def available_memory() -> int:
    """The bytes that the machine has, or fewer if a container or a job's control group is held to fewer."""
    limits = [2**63]
    with suppress(AttributeError, ValueError, OSError):  # Windows tells nothing
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        for own in (Path(line.split(":", 2)[2].lstrip("/")) for line in OWN_CGROUPS.read_text().splitlines()):
            for group in (own, *own.parents):
                for path in (
                    CGROUP / group / "memory.max",
                    CGROUP / "memory" / group / "memory.limit_in_bytes",
                ):
                    with suppress(OSError, ValueError):
                        limits.append(int(path.read_text()))
    return min(limits)


@contextmanager
def thread_pool(threads: int) -> Iterator[Callable[..., Future[Any]]]:
    """A block with the `submit` of up to so many threads, which see the caller's context."""
    pool, context, closed = ThreadPoolExecutor(threads), copy_context(), Event()
    context.run(_closed_pools.set, (*_closed_pools.get(), closed))
    try:
        yield lambda work, item: pool.submit(context.copy().run, work, item)
    finally:
        closed.set()
        pool.shutdown(cancel_futures=True)


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Like `map`, on a `thread_pool`. It reads only a little ahead."""
    if workers <= 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    with thread_pool(workers) as submit:
        for item in items:
            stop_if_unwanted()
            pending.append(submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def stop_if_unwanted() -> None:
    """End long work for a `thread_pool` that was left, as on Ctrl-C, which reaches only the main thread."""
    if any(closed.is_set() for closed in _closed_pools.get()):
        raise CancelledError
