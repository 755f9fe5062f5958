"""What runs on a Dask worker."""

import pickle
import uuid
from threading import Lock
from typing import Any

from distributed import WorkerPlugin, get_worker

from corpusscore.errors import UsageError
from corpusscore.parallel import worker_threads
from corpusscore.version import __version__


class SharingPlugin(WorkerPlugin):
    """A plug-in that carries what was fitted to every worker, late ones too."""

    def __init__(self, fitted: object) -> None:
        self.name = f"corpusscore-{uuid.uuid4().hex}"
        self.version = __version__
        # Loading may take seconds, for which neither the scheduler nor a worker's event loop can stop.
        self.pickled = pickle.dumps(fitted, pickle.HIGHEST_PROTOCOL)

    def setup(self, worker: Any) -> None:
        self.lock = Lock()
        self.fitted: object = None

    def loaded(self) -> object:
        with self.lock:
            if self.version != __version__:
                raise UsageError(
                    f"the worker at {get_worker().address} has corpusscore {__version__}, and the run is "
                    f"made with {self.version}. Install the same version everywhere."
                )
            if self.fitted is None:
                self.fitted = pickle.loads(self.pickled)
                get_worker().log_event("corpusscore", {"loaded": self.name})
        return self.fitted


def call_on_shared(plugin_name: str, request: bytes) -> Any:
    fitted = get_worker().plugins[plugin_name].loaded()
    worker_threads.set(get_worker().state.nthreads)
    function, arguments = pickle.loads(request)
    return function(fitted, *arguments)
