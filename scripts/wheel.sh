#!/usr/bin/env bash
# Builds the wheel, and unpacks it into target/site. It is abi3, so every Python of the tests takes it from there.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$(scripts/venv.sh tools)/bin
rm -rf target/wheels target/site
"$tools/maturin" build --quiet --release --locked --interpreter "$tools/python" --out target/wheels
"$tools/python" -m zipfile -e target/wheels/*.whl target/site
