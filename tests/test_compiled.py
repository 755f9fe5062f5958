import runpy

import numba
import pytest

from corpusscore import compiled

KERNEL = """
from corpusscore.compiled import compiled

@compiled()
def triple(number):
    return 3 * number
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Calls the kernel as a new process would, and says whether its code came from the cache."""
    (tmp_path / "kernel.py").write_text(KERNEL)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def start():
        triple = runpy.run_path(str(tmp_path / "kernel.py"), run_name=__name__)["triple"]
        assert triple(14) == 42
        return bool(triple.stats.cache_hits)

    return start


def test_a_second_start_compiles_nothing(start):
    assert [start(), start()] == [False, True]


def test_without_any_folder_to_write_it_compiles_and_says_so_once(start, tmp_path, monkeypatch, caplog):
    # A file in a folder's place stops root too, which a mode would not.
    (tmp_path / "__pycache__").touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "__pycache__"))
    compiled._explain_slow_start.cache_clear()
    assert [start(), start()] == [False, False]
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1
