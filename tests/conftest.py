import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from filelock import FileLock

REPOSITORY = Path(__file__).resolve().parents[1]
SHARED_DATA = REPOSITORY.parent / "shared" / "data"

# It trains in about a second. The lexicon and the guards do the ranking.
TINY_RECIPE = {
    "vocabulary": 400,
    "width": 32,
    "heads": 2,
    "feed_forward": 64,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "token_budget": 20_000,
}


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run a test of Triton's interpreter in a process of its own: Triton chooses it once, on import."""
    if not pyfuncitem.get_closest_marker("interpreted") or os.environ.get("TRITON_INTERPRET") == "1":
        return None
    # As a worker's, its temporary folder lies beside the sample run that all test processes share.
    base = pyfuncitem.config._tmp_path_factory.getbasetemp()
    own = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"interpreted-{os.getpid()}"
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            f"--basetemp={own}",
            pyfuncitem.nodeid,
        ],
        cwd=REPOSITORY,
        env=os.environ | {"TRITON_INTERPRET": "1", "PYTEST_XDIST_WORKER": "interpreted"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
    return True


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real corpora, which is not part of the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def sample_corpus():
    """The paths of the two sides of the sample that ships with the repository."""
    return [str(REPOSITORY / "data_samples" / f"sample.{language}") for language in ("en", "de")]


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    """A file for `--config`."""
    path = tmp_path_factory.mktemp("config") / "tiny.yaml"
    path.write_text(yaml.safe_dump({"preset": "fast", "recipe": TINY_RECIPE}))
    return path


@pytest.fixture(scope="session")
def sample_run(tmp_path_factory, sample_corpus, tiny_config):
    """The folder of a finished run on the sample. All test processes share it: copy it before any change."""
    import corpusscore

    base = tmp_path_factory.getbasetemp()
    run = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "sample-run"
    with FileLock(run.with_suffix(".lock")):
        if not (run / "run.json").exists():
            corpusscore.score(
                *sample_corpus, out=run, config=tiny_config, device="cpu", precision="fp32", progress=False
            )
    return run


@pytest.fixture(scope="session")
def sample_model(sample_run):
    """A folder for `--model`."""
    return sample_run / "model"
