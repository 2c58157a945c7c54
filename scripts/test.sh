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
# Each of these uses one core, so they run two at a time. The wheel's test builds, and runs alone.
"$newest/bin/python" -m pytest --quiet tests/python/test_{runtime,export}.py &
training=$!
"$newest/bin/python" -m pytest --quiet --ignore=tests/python/test_{runtime,export,package}.py
"$oldest/bin/python" -m pytest --quiet tests/python/test_{view,round_trip,edits,schedules}.py
wait "$training"
"$newest/bin/python" -m pytest --quiet tests/python/test_package.py
