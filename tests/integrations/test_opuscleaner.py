"""The filter definition, run by OpusCleaner itself."""

import json
import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from tests.support.streams import sample_pairs

DEFINITION = files("corpusscore.integrations") / "opuscleaner" / "corpusscore.json"
# OpusCleaner's pins conflict with ours, so the set-up gives it an environment of its own within this one.
PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), f"{sys.prefix}/opuscleaner/bin", os.environ["PATH"]]
)
CLEANER = shutil.which("opuscleaner-clean", path=PATH)


@pytest.mark.skipif(CLEANER is None, reason="needs OpusCleaner, which the test set-up installs")
def test_a_pipeline_keeps_what_the_run_did_not_flag(sample_run, sample_model, tmp_path):
    pairs, model = sample_pairs(sample_run), tmp_path / "my model's folder"
    model.symlink_to(sample_model)
    steps = [
        {"filter": "corpusscore", "parameters": {"MODEL": str(model), "MAX_SCORE": cut}} for cut in ("1", "")
    ]
    pipeline = tmp_path / "corpus.filters.json"
    pipeline.write_text(
        json.dumps({"version": 1, "files": ["corpus.en.gz", "corpus.de.gz"], "filters": steps})
    )
    result = subprocess.run(
        [CLEANER, "--filters", str(DEFINITION), "--input", "-", pipeline, "en", "de"],
        input=b"".join(pair.line for pair in pairs),
        capture_output=True,
        env={**os.environ, "PATH": PATH},
    )
    assert result.returncode == 0, result.stderr.decode()
    assert f"Passed {len(pairs)} of {len(pairs)} pairs".encode() in result.stderr
    assert result.stdout == b"".join(pair.line for pair in pairs if not pair.flagged)
