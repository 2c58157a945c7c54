name: ckpt-lint
description: Check Stable-Baselines3 checkpoints for code, and for what fails on other machines
inputs:
  paths:
    description: Files and folders to check, one on each line
    default: .
  args:
    description: More flags for ckpt-lint, such as `--sb3 2.0 --deny-warnings`
    default: ""
runs:
  using: composite
  steps:
    - name: Build ckpt-lint
      shell: bash
      # In the workspace, the user's rust-toolchain.toml and .cargo/config.toml would apply.
      working-directory: ${{ github.action_path }}
      run: cargo install --locked --quiet --path . --bin ckpt-lint --root "$RUNNER_TEMP/ckpt-lint"
    - name: Check
      shell: bash
      env:
        LINT_PATHS: ${{ inputs.paths }}
        LINT_ARGS: ${{ inputs.args }}
      run: |
        paths=()
        while IFS= read -r path; do
          if [ -n "$path" ]; then paths+=("$path"); fi
        done <<<"$LINT_PATHS"
        set -f
        # shellcheck disable=SC2086 # the flags are meant to be split
        "$RUNNER_TEMP/ckpt-lint/bin/ckpt-lint" --format github $LINT_ARGS -- "${paths[@]}"
