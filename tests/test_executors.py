"""The pool of processes, on made-up work."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

from corpusscore import parallel
from corpusscore.errors import CorpusScoreError, InputError
from corpusscore.executors import pool
from corpusscore.executors.pool import Pool, local_executor
from tests.support import pool_work


@pytest.fixture
def executor(tmp_path):
    with closing(Pool(2, 2, tmp_path)) as executor:
        yield executor


def results(executor, fitted, function, items):
    with executor.sharing(fitted) as call:
        return sorted(executor.map(lambda item: call(function, item), items))


def test_other_processes_do_the_work_on_what_was_shared_last(executor, tmp_path):
    for table in (np.arange(9.0), np.arange(9) * 2):
        assert results(
            executor, {"odd": np.ones(3, np.uint8), "table": table}, pool_work.look_up, range(9)
        ) == list(table)
    assert os.getpid() not in results(executor, None, pool_work.process, range(4))
    assert not any(tmp_path.iterdir())


def test_tables_are_mapped_and_can_be_written(executor):
    (place,) = results(executor, np.ones(1_000_000), pool_work.place_of_table, [0])
    assert Path(place).name.startswith("shared-")


def test_a_worker_has_one_thread_whatever_the_parent_has(executor, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    assert results(executor, None, pool_work.threads, [0]) == [{1}]


def test_an_error_comes_back_as_it_was_raised_and_printing_does_no_harm(executor):
    with pytest.raises(InputError, match="item 3") as raised:
        results(executor, 3, pool_work.print_and_refuse, range(5))
    assert "print_and_refuse" in raised.value.__notes__[0]


@pytest.mark.parametrize("how", ["killed", "out of memory"])
@pytest.mark.parametrize("deaths", [1, 2])
def test_a_dead_worker_loses_no_item(executor, tmp_path, how, deaths, capsys):
    assert results(executor, (tmp_path, how, deaths), pool_work.die_on_three, range(8)) == list(range(8))
    said = capsys.readouterr().err
    assert said.count("A worker died") == deaths and ("the 1 that" in said) == (deaths == 2)


def test_an_item_that_ends_every_worker_gets_a_message(executor, tmp_path):
    with pytest.raises(CorpusScoreError, match="one worker after another died"):
        results(executor, (tmp_path, "killed", 99), pool_work.die_on_three, range(8))


SCRIPT_WITHOUT_A_GUARD = """
import pathlib, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
from corpusscore.executors.pool import Pool
from tests.support import pool_work
executor = Pool(2, 2, pathlib.Path(sys.argv[1]))
with executor.sharing(None) as call:
    list(executor.map(lambda item: call(pool_work.say_process_and_wait, item), range(2)))
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_busy_workers_end_with_their_parent(tmp_path, stop):
    (tmp_path / "script.py").write_text(SCRIPT_WITHOUT_A_GUARD)
    words, root = [sys.executable, tmp_path / "script.py", tmp_path], str(Path(__file__).parents[1])
    with subprocess.Popen(words, stderr=subprocess.PIPE, env=os.environ | {"PYTHONPATH": root}) as parent:
        workers = [psutil.Process(int(parent.stderr.readline())) for _ in range(2)]
        parent.send_signal(stop)
        parent.stderr.read()  # it ends once no process holds it
    for worker in workers:
        while worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
    assert parent.returncode == -stop


def test_a_daemon_may_have_a_pool(tmp_path):
    with multiprocessing.get_context("spawn").Pool(1) as daemons:
        assert daemons.apply(pool_work.in_a_pool, [tmp_path]) == [0, 1, 2]


def test_the_pool_is_as_large_as_pairs_cores_and_memory_allow(tmp_path, monkeypatch):
    def processes(pairs, workers):
        executor = local_executor(pairs, workers, tmp_path)
        return len(executor._workers) if isinstance(executor, Pool) else 0

    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "job" / "memory.max").write_text(str(pool.PARENT_BYTES + 3 * pool.WORKER_BYTES))
    monkeypatch.setattr(parallel, "CGROUP", tmp_path)
    monkeypatch.setattr(parallel, "OWN_CGROUPS", tmp_path / "own")
    assert [processes(1000, 64), processes(10**8, 1), processes(10**8, 2), processes(10**8, 64)] == [
        0,
        0,
        2,
        3,
    ]


def test_jobs_are_gathered_in_their_order(executor):
    assert executor.gather(partial(time.sleep, 0.2), *(partial(pow, n, 2) for n in (3, 2, 1))) == (
        None,
        9,
        4,
        1,
    )
