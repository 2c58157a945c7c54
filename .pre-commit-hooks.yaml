- id: ckpt-lint
  name: ckpt-lint
  description: Check Stable-Baselines3 checkpoints for code, and for what fails on other machines
  language: python
  # `--scan` leaves alone a zip or a pickle that is none of SB3's.
  entry: ckpt-lint --scan
  # A backup holds the old code, and fails in CI too. A name without a suffix may be a checkpoint.
  files: (?i)\.(zip|pkl|pickle|pth|pt|bak)$|(^|/)((config|args)\.yml|[^./]+)$
  # It runs in parallel itself.
  require_serial: true
