#!/usr/bin/env bash
# Run tests on the oldest release of each dependency that pyproject.toml allows. Arguments replace the tests.
# Torch and the test tools come from .venv. Not every old release has a wheel for a Python after 3.12.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh test,lint
source .venv/bin/activate

oldest="$PWD/.venv/oldest"
if ! cmp -s pyproject.toml "$oldest/installed"; then
    rm -rf "$oldest"
    python - <<'PINS' | xargs pip install --quiet --disable-pip-version-check --no-warn-conflicts --no-compile --target "$oldest"
import pathlib, tomllib
needs = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["dependencies"]
print(*(need.replace(">=", "==").split(",")[0] for need in needs if not need.startswith("torch")))
PINS
    cp pyproject.toml "$oldest/installed"
fi

# Few, since old numba compiles every kernel anew. They train, score, show and export once, and reach each
# reader's library. transformers and datasets would not import beside the old releases.
[ $# -gt 0 ] || set -- \
    tests/test_{compiled,settings}.py tests/guards/test_language_id.py \
    tests/io/test_{files,lines}.py tests/io/formats/test_{parquet,po,xlsx}.py \
    tests/guards/test_mending.py::test_what_is_mended \
    tests/store/test_damage.py::test_damage_anywhere_gives_the_right_result_or_names_the_file \
    -k "not string_views and not keeps_its_schema"  # old pyarrow cannot make these tests' files
export PYTHONPATH="$oldest" NUMBA_CACHE_DIR="$oldest/numba-cache"
# The newer releases in .venv announce plug-ins that the old ones lack.
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 pytest -q "$@"
