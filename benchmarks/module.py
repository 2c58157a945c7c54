"""The wheel: a command's start beside a bare Python's, and resume() beside ckpt-resume's bridge.

usage: .venvs/newest/bin/python benchmarks/module.py
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "target/site"))
STEPS = 100_000


def seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.check_output(command)
    return time.perf_counter() - start


def starts(folder: Path) -> None:
    subprocess.check_call([sys.executable, "-m", "venv", folder / "venv"])
    programs = folder / "venv/bin"
    (wheel,) = (ROOT / "target/wheels").glob("*.whl")
    subprocess.check_output([programs / "pip", "install", "--no-index", wheel])
    turns = [
        (seconds(programs / "python", "-c", "pass"), seconds(programs / "ckpt-lint", "--version"))
        for _ in range(41)
    ]
    bare, ours = map(statistics.median, zip(*turns))
    print(f"start: {ours * 1e3:.1f} ms, {ours / bare:.2f} times Python's {bare * 1e3:.1f} ms")


def training(folder: Path) -> None:
    import ckpt_migrate
    import gymnasium
    from stable_baselines3 import PPO

    old, new = folder / "old.zip", folder / "new.zip"
    PPO("MlpPolicy", "CartPole-v1", device="cpu").save(old)
    command = [str(ROOT / "target/release/ckpt-resume"), str(old), str(new), "--force", "--json"]
    command += ["--env=CartPole-v1", f"--python={sys.executable}", f"--timesteps={STEPS}"]
    turns = []
    for _ in range(3):
        printed = subprocess.check_output(command, stderr=subprocess.DEVNULL)
        resumed = ckpt_migrate.resume(old, new, gymnasium.make("CartPole-v1"), STEPS, force=True)
        turns.append((json.loads(printed)["steps_per_second"], resumed.steps_per_second))
    bridge, ours = map(statistics.median, zip(*turns))
    print(f"resume(): {ours:.0f} steps/s, {ours / bridge:.2f} times the bridge's {bridge:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        starts(Path(name))
        training(Path(name))
