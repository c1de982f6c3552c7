#!/usr/bin/env bash
# Set up .venv, index some sample pictures, and query them.
set -euo pipefail
cd "$(dirname "$0")/.."
python3 -m venv .venv
.venv/bin/python -m pip install --quiet --editable .
.venv/bin/python -m tools.samples samples
set -x
.venv/bin/cloudindex build samples samples.index
.venv/bin/cloudindex query samples.index samples/flower/22.jpg -k 5 --sheet sheet.png
