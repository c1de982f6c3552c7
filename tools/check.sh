#!/usr/bin/env bash
# Set up .venv (or $VENV), and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --editable ".[test]"
"$venv/bin/python" -m pytest --quiet --numprocesses 2 --dist loadfile "$@"
