import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scripts.benchmarks.columns import unfilled_columns

ROOT = Path(__file__).parents[1]
SAMPLE = [ROOT / "data_samples" / name for name in ("sample.en", "sample.de")]


def benchmark(*words):
    command = [sys.executable, ROOT / "scripts" / "benchmark.py", *words]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_every_command_is_timed(tiny_config):
    narrowed = ["--pairs", "600", "--inputs", "text", "--interfaces", "cli", "--no-warm-up"]
    rows = benchmark("commands", *SAMPLE, "--config", tiny_config, *narrowed).splitlines()[3:]
    timed = [row.split("`")[1] for row in rows]
    assert timed == ["check", "repair", "score", "show", "export", "learn", "filter", "loss"]


def test_runs_killed_at_random_moments_resume_to_the_same_files():
    assert "2 of 2 killed runs resumed" in benchmark("kills", *SAMPLE, "--kills", "2")


@pytest.mark.parametrize("damage", ["none", "lost", "null", "nan"])
def test_a_documented_column_that_is_not_filled_is_named(sample_run, tmp_path, damage):
    path = Path(shutil.copy(sample_run / "scores.parquet", tmp_path))
    table = pq.read_table(path)
    values = table["target_lexicon"].to_pylist()
    values[table["status"].to_pylist().index("scored")] = {"null": None, "nan": float("nan")}.get(damage, 1.0)
    table = table.drop_columns("target_lexicon")
    pq.write_table(
        table if damage == "lost" else table.append_column("target_lexicon", pa.array(values)), path
    )
    assert unfilled_columns(tmp_path, ROOT) == {"none": [], "lost": ["lexicon"]}.get(
        damage, ["target_lexicon"]
    )
