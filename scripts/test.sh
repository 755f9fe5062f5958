#!/usr/bin/env bash
# Set everything up, and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh test,lint
source .venv/bin/activate

# OpusCleaner pins old versions of libraries that corpusscore uses, so it gets an environment of its own.
if [ ! -x .venv/opuscleaner/bin/opuscleaner-clean ]; then
    python -m venv .venv/opuscleaner
    .venv/opuscleaner/bin/pip install --quiet --disable-pip-version-check opuscleaner==0.7.1
fi

# The pages are tested in Chromium, and the report also in the system's Firefox.
missing=()
command -v chromium chromium-browser google-chrome >/dev/null || missing+=(chromium)
command -v firefox-esr firefox >/dev/null || missing+=(firefox-esr)
if [ ${#missing[@]} != 0 ]; then
    if [ "$(id -u)" = 0 ] && [ -f /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
    elif [ "${missing[0]}" = chromium ]; then
        playwright install chromium
    fi
fi

# One test process for each core. Threads within them would only compete.
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 8 --dist worksteal -ra "$@"
