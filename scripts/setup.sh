#!/usr/bin/env bash
# Install corpusscore into .venv, with the extras named in the first argument (such as "test,lint").
# Set PYTHON to choose the interpreter. Running it again does nothing until pyproject.toml changes.
set -euo pipefail
cd "$(dirname "$0")/.."

# The release that the tests pass on. The package itself takes 2.11 or newer.
TORCH="torch==2.13.0"
extras="${1:-}"
python="${PYTHON:-python3}"

stamp=".venv/installed-${extras:-plain}"
if cmp -s pyproject.toml "$stamp"; then
    exit 0
fi
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "corpusscore needs Python 3.11 or newer. Name one, as in: PYTHON=python3.12 $0" >&2
    exit 2
fi
echo "Installing corpusscore into .venv" >&2
[ -x .venv/bin/pip ] || "$python" -m venv .venv
install=(.venv/bin/pip install --quiet --disable-pip-version-check)
"${install[@]}" "$TORCH"
"${install[@]}" "$TORCH" --editable ".${extras:+[$extras]}"
cp pyproject.toml "$stamp"
