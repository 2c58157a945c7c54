#!/usr/bin/env bash
# Runs every test. It needs cargo, python3, and cc and c++ for exported headers, and fetches the rest into .venvs.
set -euo pipefail
cd "$(dirname "$0")/.."
# Or every child process would compile torch again.
unset PYTHONDONTWRITEBYTECODE
newest=$(scripts/venv.sh newest)
oldest=$(scripts/venv.sh oldest)
slim=$(scripts/venv.sh slim)

cargo test --locked
# In release, since the Python tests train with them. Naming the binding gives the features that the wheel's build has.
cargo build --locked --release --package ckpt-migrate --package ckpt-migrate-python --bins
scripts/wheel.sh
# Each of these uses one core, so they run two at a time.
"$newest/bin/python" -m pytest --quiet tests/python/test_{runtime,export,live,networks,random_networks}.py &
training=$!
"$newest/bin/python" -m pytest --quiet --ignore=tests/python/test_{runtime,export,live,networks,random_networks,wheel}.py
"$oldest/bin/python" -m pytest --quiet tests/python/test_{view,outputs,round_trip,edits,schedules,reshape}.py
"$slim/bin/python" -m pytest --quiet tests/python/test_wheel.py
wait "$training"
