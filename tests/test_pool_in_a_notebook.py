"""The pool of processes under a real Jupyter kernel, whose `__main__` and standard streams are no files."""

from pathlib import Path

import nbclient
import nbformat

CELL = """
import os, pathlib
from contextlib import closing
from corpusscore.executors.pool import Pool
from tests.support import pool_work

with closing(Pool(2, 2, pathlib.Path({scratch!r}))) as executor, executor.sharing(None) as call:
    workers = set(executor.map(lambda item: call(pool_work.process, item), range(8)))
    echoed = sorted(executor.map(lambda item: call(pool_work.print_and_refuse, item), range(4)))
bool(workers) and os.getpid() not in workers, echoed
"""


def test_a_notebook_may_have_a_pool(tmp_path):
    cell = nbformat.v4.new_code_cell(CELL.format(scratch=str(tmp_path)))
    place = {"metadata": {"path": Path(__file__).parents[1]}}
    nbclient.NotebookClient(nbformat.v4.new_notebook(cells=[cell]), resources=place).execute()
    (result,) = (output for output in cell.outputs if output.output_type == "execute_result")
    assert result.data["text/plain"] == "(True, [0, 1, 2, 3])"
