#!/usr/bin/env bash
# Set everything up, and score the sample corpus into sample-run/.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
.venv/bin/corpusscore score data_samples/sample.en data_samples/sample.de -o sample-run --overwrite
echo
echo "To have corpusscore on your PATH: source .venv/bin/activate"
