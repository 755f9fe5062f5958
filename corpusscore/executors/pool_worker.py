"""What runs in a process of the pool, and the file through which it shares its parent's tables."""

import gc
import mmap
import os
import pickle
import traceback
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from corpusscore.progress import showing_progress

# Vector instructions like their arrays to begin on a cache line.
_ALIGNMENT = 64


def write_mappable(value: object, path: Path) -> None:
    """Write a pickle, and after it the content of its arrays."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    with path.open("wb") as file:
        pickle.dump((pickled, [buffer.raw().nbytes for buffer in buffers]), file)
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(buffer.raw())


@lru_cache(maxsize=1)
def read_mapped(path: Path) -> Any:
    """What `write_mappable` wrote. Its arrays are the file's pages, which all processes share."""
    with path.open("rb") as file:
        pickled, sizes = pickle.load(file)
        # Not read-only, for which numba would compile every kernel again.
        at, content = file.tell(), memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    buffers = []
    for size in sizes:
        at += -at % _ALIGNMENT + size
        buffers.append(content[at - size : at])
    return pickle.loads(pickled, buffers=buffers)


def serve() -> None:
    """Answer the parent's requests until it has gone."""
    gc.set_threshold(50_000)  # as on the command line
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not pass for a reply
    requests: SimpleQueue[bytes] = SimpleQueue()
    Thread(target=_listen, args=(requests,), daemon=True).start()
    try:
        with showing_progress(False):
            while True:
                pickle.dump(_answer(requests.get()), replies, pickle.HIGHEST_PROTOCOL)
                replies.flush()
    except (MemoryError, BrokenPipeError):
        os._exit(1)


def _listen(requests: SimpleQueue[bytes]) -> None:
    """Pass the requests on. Their end is the parent's, and ends this process in the middle of its work."""
    try:
        with open(0, "rb") as stream:
            while True:
                requests.put(pickle.load(stream))
    finally:
        os._exit(0)


def _answer(request: bytes) -> bytes:
    try:
        shared, function, arguments = pickle.loads(request)
        return pickle.dumps((function(read_mapped(shared), *arguments), None), pickle.HIGHEST_PROTOCOL)
    except MemoryError:
        raise
    except Exception as error:
        error.add_note(f"In a worker:\n{traceback.format_exc()}")
        return pickle.dumps((None, error))
