"""The cost of a program in a fresh process, with all the processes that it starts. It needs Linux."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

import psutil

REPOSITORY = Path(__file__).resolve().parents[2]
CORPUSSCORE = (sys.executable, "-m", "corpusscore")
SECONDS_BETWEEN_LOOKS = 0.2
# A user sets none of these, and they would hide a library that starts too many threads.
_THREAD_VARIABLES = ("_NUM_THREADS", "_MAX_THREADS", "_MAXIMUM_THREADS", "TOKENIZERS_PARALLELISM")


@dataclass(frozen=True)
class Cost:
    seconds: float  # wall time, start-up included
    cpu_seconds: float  # of all processes
    parent_cpu_seconds: float  # of the first alone
    memory: int  # the peak of all processes together, in bytes
    largest_memory: int  # the exact peak of the largest process, or 0 if the benchmark's own hides it
    worker_memory: int  # the most that one child held, less the files that it mapped


class _MemoryWatcher(Thread):
    """A thread that samples the memory of a process and its children, less the files that those map."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.process, self.stop = psutil.Process(pid), Event()
        self.together = self.worker = 0

    def run(self) -> None:
        while not self.stop.wait(SECONDS_BETWEEN_LOOKS):
            with suppress(psutil.Error):  # one has just ended
                own = self.process.memory_info()
                children = [child.memory_info() for child in self.process.children(recursive=True)]
                # Until it has started its own program, a child shows its parent's memory.
                private = [each.rss - each.shared for each in children if each.vms != own.vms]
                self.together = max(self.together, own.rss + sum(private))
                self.worker = max([self.worker, *private])


def user_variables(path: Sequence[Path]) -> dict[str, str]:
    """This environment without thread settings, in which Python imports first from the folders of `path`."""
    variables = {name: value for name, value in os.environ.items() if not name.endswith(_THREAD_VARIABLES)}
    return variables | {"PYTHONPATH": os.pathsep.join(str(folder.resolve()) for folder in path)}


def measure(
    command: Sequence[object], folder: Path, path: Sequence[Path] = (REPOSITORY,), stdin: str | None = None
) -> Cost:
    """Run a command in `folder`, with the corpusscore that is on `path`. A failure ends the benchmark."""
    words, variables, errors = list(map(str, command)), user_variables(path), folder / "stderr"
    with (
        (folder / (stdin or os.devnull)).open("rb") as given,
        (folder / "stdout").open("wb") as out,
        errors.open("wb") as log,
    ):
        began = time.monotonic()
        process = subprocess.Popen(words, cwd=folder, env=variables, stdin=given, stdout=out, stderr=log)
        watcher = _MemoryWatcher(process.pid)
        watcher.start()
        # Until it is reaped, an ended process still tells its own time apart from its children's.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        seconds, own = time.monotonic() - began, watcher.process.cpu_times()
        watcher.stop.set()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        said = (folder / "stdout").read_bytes()[-1000:] + errors.read_bytes()[-2000:]
        raise SystemExit(
            f"{' '.join(words)} exited with {process.returncode}:\n{said.decode(errors='replace')}"
        )
    # A process inherits its parent's peak, so only a higher one is its own. Failing that, the samples tell.
    is_own = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    largest, cpu_seconds = usage.ru_maxrss * 1024 * is_own, usage.ru_utime + usage.ru_stime
    return Cost(
        seconds, cpu_seconds, own.user + own.system, max(largest, watcher.together), largest, watcher.worker
    )
