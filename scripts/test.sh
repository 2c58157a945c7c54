#!/usr/bin/env bash
# Runs every test. It needs cargo, python3 and a C++ compiler, and fetches the rest into .venvs.
set -euo pipefail
cd "$(dirname "$0")/.."
# Or every child process would compile torch again.
unset PYTHONDONTWRITEBYTECODE
newest=$(scripts/venv.sh newest)
oldest=$(scripts/venv.sh oldest)

cargo test --locked
# In release, since the Python tests train with it, and a second profile would compile libtorch's bindings again.
scripts/cargo-torch.sh build --locked --release --workspace --bins --examples
scripts/cargo-torch.sh test --locked --release --workspace --exclude ckpt-migrate
"$newest/bin/python" -m pytest --quiet
"$oldest/bin/python" -m pytest --quiet tests/python/test_{view,round_trip,edits,schedules}.py
