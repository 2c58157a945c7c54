#!/usr/bin/env bash
# Runs every test. It needs cargo, python3, and cc and c++ for exported headers, and fetches the rest into .venvs.
set -euo pipefail
cd "$(dirname "$0")/.."
# Or every child process would compile torch again.
unset PYTHONDONTWRITEBYTECODE
newest=$(scripts/venv.sh newest)
oldest=$(scripts/venv.sh oldest)

cargo test --locked
# In release, since the Python tests train with it.
cargo build --locked --release --package ckpt-migrate --bins --examples
"$newest/bin/python" -m pytest --quiet
"$oldest/bin/python" -m pytest --quiet tests/python/test_{view,round_trip,edits,schedules}.py
