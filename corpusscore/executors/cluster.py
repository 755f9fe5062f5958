"""A Dask cluster as an executor. Shards, results and what was fitted all travel over its own connections."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Any

from corpusscore.errors import CorpusScoreError, UsageError
from corpusscore.executors.executor import POLL_SECONDS, Call, Executor
from corpusscore.parallel import stop_if_unwanted
from corpusscore.progress import say

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def connected(scheduler: Any) -> Iterator["Client | None"]:
    """A client of the scheduler at this address, or None without one. A `distributed.Client` stays open."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask. Install it with: pip install distributed") from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    # Given no address, a Client would start a cluster of its own.
    if not (isinstance(scheduler, str) and scheduler.strip()):
        raise UsageError(f"--scheduler takes an address such as tcp://node1:8786, not {scheduler!r}.")
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield client


class Cluster(Executor):
    """An executor of Dask workers, which may join and leave. A lost worker's calls go to the others."""

    def __init__(self, workers: int, client: "Client") -> None:
        super().__init__(workers)
        self._client = client

    @contextmanager
    def sharing(self, fitted: object) -> Iterator[Call]:
        from corpusscore.executors.cluster_worker import SharingPlugin

        plugin = SharingPlugin(fitted)
        with self._explaining_failure():
            self._client.register_plugin(plugin)
            try:
                if not self._client.nthreads():
                    say("The cluster has no workers yet. The work begins when one joins.")
                yield partial(self._call, plugin.name)
            finally:
                # Whatever stopped the work must not be hidden by a failure to tidy up after it.
                with suppress(Exception):
                    if self._client.status == "running":
                        self._client.unregister_worker_plugin(plugin.name)

    def _at_once(self) -> int:
        """For each of the workers' threads, one call at work and one on its way."""
        return 2 * max(sum(self._client.nthreads().values()), 1)

    def _call(self, plugin_name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        from corpusscore.executors.cluster_worker import call_on_shared

        # Dask would search the arguments for futures, and rebuild the containers among them.
        request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        future, done = self._client.submit(call_on_shared, plugin_name, request, pure=False), Event()
        future.add_done_callback(lambda _: done.set())
        try:
            while not done.wait(POLL_SECONDS) and self._client.status == "running":
                stop_if_unwanted()
            return future.result()
        finally:
            future.release()

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except Exception as error:
            lost = self._client.status != "running" or isinstance(error, CancelledError | CommClosedError)
            if not (lost or isinstance(error, KilledWorker)):
                raise
            died = "one worker after another died, perhaps short of memory"
            raise CorpusScoreError(
                f"the cluster failed: {'the scheduler has gone' if lost else died}. Give the same command "
                "again, with this cluster, another or none, and it goes on from where it was."
            ) from error
