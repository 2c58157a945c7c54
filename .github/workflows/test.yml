name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup update stable
      - run: scripts/test.sh

  # The Rust tests, and the module's tests that need no torch.
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup update stable --no-self-update
      - run: pip install gymnasium numpy pytest
      - run: cargo test --locked --no-fail-fast --workspace --exclude ckpt-migrate-python
      - run: pip wheel --no-deps --wheel-dir dist . && pip install dist/*.whl
      - run: python -m pytest -o pythonpath= tests/python/test_wheel.py
        env:
          WHEELS: ${{ github.workspace }}/dist
