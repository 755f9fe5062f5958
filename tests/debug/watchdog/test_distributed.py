"""Two real processes, over gloo on the loopback interface."""

import json
import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]


def test_both_ranks_trip_together_and_neither_hangs(tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.support.two_ranks", str(tmp_path)]
    ranks = [subprocess.Popen([*command, str(rank)], env=environment, cwd=REPOSITORY) for rank in range(2)]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))

    assert first == second
    # Line 41 is in the fourth batch, which rank 1 takes.
    assert first["raise"]["incidents"] == [[2, "data", 41, 1]]
    assert first["skip"]["incidents"] == [[1, "data", 41, 1]]
    assert first["skip"]["steps"] == 3 and first["skip"]["weights"] == first["broken"]["weights"]
    assert [incident[0] for incident in first["broken"]["incidents"]] == [1]
    assert [folder.name for folder in (tmp_path / "raise").iterdir()] == ["step-0000002"]
    assert first["skip"]["first step"] == list(range(1, 49)) and first["skip"]["own ranks"] == [0]
    assert first["skip"]["highest"][0] == 41 and sorted(first["skip"]["highest"]) == list(range(1, 145))
