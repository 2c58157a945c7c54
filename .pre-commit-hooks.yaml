- id: ckpt-lint
  name: ckpt-lint
  description: Check Stable-Baselines3 checkpoints for code, and for what fails on other machines
  language: python
  # A checkpoint may have any name, as a `.bak` or `ppo_lr0.001` does. So, as in CI, content decides,
  # and `--scan` leaves alone what is none of SB3's.
  entry: ckpt-lint --scan
  files: .
  # It runs in parallel itself.
  require_serial: true
