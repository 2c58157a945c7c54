#!/usr/bin/env bash
# usage: scripts/resume.sh IN OUT --env ID [OPTIONS]
# Fetches libtorch, builds ckpt-resume with it, for --device cuda or mps, and runs that.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
exec "$root/scripts/cargo-torch.sh" run --release --manifest-path "$root/Cargo.toml" --features torch --bin ckpt-resume -- "$@"
