#!/usr/bin/env bash
# usage: scripts/cargo-torch.sh ARGUMENTS...
# Runs cargo with libtorch, which it fetches unless LIBTORCH names a copy.
set -euo pipefail
if [ -z "${LIBTORCH:-}" ]; then
  venv=$("$(dirname "$0")/venv.sh" libtorch)
  LIBTORCH=$(echo "$venv"/lib/python*/site-packages/torch)
  export LIBTORCH
fi
exec cargo "$@"
