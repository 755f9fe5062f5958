"""How long a run without `out` lasts."""

import copy
import gc
import pickle
import shutil
import subprocess
import sys
import tempfile

import pytest

from corpusscore.errors import CorpusScoreError
from corpusscore.store.folder import RunFolder
from corpusscore.store.temporary import temporary_run
from tests.support.made_runs import make_run, varied_pairs

ACROSS_PROCESSES = """
import gc, multiprocessing, os, shutil, sys
from corpusscore.commands.load import Run
from corpusscore.store.folder import RunFolder
from corpusscore.store.temporary import temporary_run

def score(_):
    return Run(temporary_run(lambda out: RunFolder(shutil.copytree(sys.argv[1], out))))

own = score(0)
if not os.fork():
    sys.exit()
os.wait()
with multiprocessing.get_context("fork").Pool(1) as pool:
    runs = pool.map(score, range(2))
    lengths = pool.map(len, [own, *runs])
    pool.apply(gc.collect)
    pool.close()
    pool.join()
print(*lengths, *(len(run.table) for run in [own, *runs]))
"""


@pytest.fixture
def made(tmp_path):
    return make_run(tmp_path, varied_pairs(5)).path


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / "scratch"


def test_it_outlives_forked_children_and_workers_and_goes_at_exit(made, scratch):
    result = subprocess.run([sys.executable, "-c", ACROSS_PROCESSES, made], capture_output=True, text=True)
    assert result.stdout.split() == ["5"] * 6, result.stderr
    assert not any(scratch.iterdir())


def test_it_goes_with_its_last_holder(made, scratch):
    first = temporary_run(lambda out: RunFolder(shutil.copytree(made, out)))
    second, pickled = copy.deepcopy(first), pickle.dumps(first)
    del first
    assert len(second.column("line")) == 5
    del second
    gc.collect()
    assert len(pickle.loads(pickled).column("line")) == 5
    gc.collect()
    assert not any(scratch.iterdir())
    with pytest.raises(CorpusScoreError, match="was temporary"):
        pickle.loads(pickled)


def test_a_failure_leaves_nothing(made, scratch):
    def fail(out):
        shutil.copytree(made, out)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        temporary_run(fail)
    assert not any(scratch.iterdir())
