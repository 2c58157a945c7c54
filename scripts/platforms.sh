#!/usr/bin/env bash
# usage: scripts/platforms.sh [check|windows|arm|wheels]...
# Checks the other platforms from x86-64 Debian or Ubuntu. It needs micromamba, and installs the rest.
#   check    type-checks Windows and macOS, with warnings denied
#   windows  runs the Rust tests under Wine, and then `windows-python`: the module's torch-free tests
#   arm      runs the Rust tests under qemu
#   wheels   builds a wheel for each platform into dist
# With CORPUS=FOLDER, `windows` and `arm` also compare what they migrate with .ci/hashes.txt.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/cross.sh
. scripts/cross.sh

check() {
  local target
  for target in "$windows" "${macos[0]}"; do
    # pyo3 needs no interpreter of the target for the stable ABI.
    CARGO_BUILD_RUSTFLAGS=-Dwarnings CARGO_TARGET_DIR=$cross/check \
      cargo check --locked --quiet --workspace --target "$target"
  done
}

same_hashes() {
  if [ -n "${CORPUS:-}" ]; then python3 .ci/hashes.py "$1" "$CORPUS"; fi
}

windows() {
  use_windows_linker
  use_wine
  cargo test --locked --no-fail-fast --target "$windows" --lib --tests
  same_hashes "$(launchers wine "$windows" .exe)"
  windows-python
}

windows-python() {
  use_windows_linker
  use_wine
  local tools wheel=$cross/wheels
  tools=$(scripts/venv.sh tools)/bin
  rm -rf "$wheel"
  windows_wheel dev "$wheel"
  "$tools/uv" pip install --quiet --system-certs --reinstall-package ckpt-migrate --python-platform windows --python-version 3.10 \
    --target "$cross/venv/Lib/site-packages" 'numpy<2' gymnasium pip pytest "$wheel"/*.whl
  WHEELS=Z:$wheel in_wine "$cross/venv/Scripts/python.exe" -m pytest --quiet -o pythonpath= -p no:cacheprovider tests/python/test_wheel.py
}

arm() {
  use_qemu
  EMULATED_PROGRAMS=$(launchers qemu-aarch64 "$arm")
  export EMULATED_PROGRAMS
  # qemu can deadlock in the child when one thread of several forks.
  cargo test --locked --no-fail-fast --target "$arm" --lib --tests -- --test-threads=1
  same_hashes "$EMULATED_PROGRAMS"
}

wheels() {
  local tools target
  tools=$(scripts/venv.sh wheels)/bin
  build() { PATH=$tools:$PATH maturin build --quiet --locked --release --interpreter "$tools/python" --out dist "$@"; }
  # The first target is also the host, and zig must link for it.
  (unset CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER && build --zig --target x86_64-unknown-linux-gnu --compatibility manylinux2014)
  build --zig --target "$arm" --compatibility manylinux2014
  for target in "${macos[@]}"; do
    build --zig --target "$target"
  done
  use_windows_linker
  windows_wheel release dist
  for wheel in dist/*manylinux*.whl; do
    "$tools/auditwheel" show "$wheel" | tr '\n' ' ' | grep -o 'platform tag: *"manylinux_2_17_[a-z0-9_]*"'
  done
}

use_rust
[ $# -gt 0 ] || set -- check windows arm wheels
for job in "$@"; do
  case $job in
    check | windows | windows-python | arm | wheels) echo "== $job" && ("$job") ;;
    *) echo "no job is named $job" >&2 && exit 2 ;;
  esac
done
