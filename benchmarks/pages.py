"""The time and the size of a large run's page, and of one a tenth as large.

usage: python3 benchmarks/pages.py
"""

from __future__ import annotations

import random
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "target/release"
MONITORS = 16
SPIKE = 7777


def write_run(folder: Path, checkpoints: int, episodes: int) -> None:
    every = 20 * episodes // checkpoints // 100 * 100
    flags = [
        "--env=CartPole-v1",
        "--n-envs=1",
        "--set=n_steps=100",
        "--set=n_epochs=1",
        f"--timesteps={checkpoints * every}",
        f"--save-every={every}",
    ]
    subprocess.run(
        [
            PROGRAMS / "ckpt-resume",
            ROOT / "fixtures/legacy/ppo-cartpole.zip",
            folder / "agent.zip",
            *flags,
        ],
        check=True,
        capture_output=True,
    )
    draws = random.Random(0)
    for monitor in range(MONITORS):
        rewards = [draws.gauss(200, 50) for _ in range(episodes // MONITORS)]
        rewards[len(rewards) // 3] = SPIKE if monitor == 0 else 0
        lines = (f"{reward:.2f},20,{place}\n" for place, reward in enumerate(rewards))
        (folder / f"{monitor}.monitor.csv").write_text('#{"t_start": 0}\nr,l,t\n' + "".join(lines))


def main() -> None:
    for checkpoints, episodes in (300, 100_000), (3000, 1_000_000):
        with tempfile.TemporaryDirectory() as name:
            write_run(folder := Path(name), checkpoints, episodes)
            start = time.perf_counter()
            subprocess.run(
                [PROGRAMS / "ckpt-inspect", folder, "--html", folder / "run.html"],
                check=True,
                capture_output=True,
            )
            seconds, page = time.perf_counter() - start, (folder / "run.html").read_bytes()
        print(
            f"{checkpoints} checkpoints, {episodes} episodes: {seconds:.2f} s, {len(page)} bytes, "
            f"spike kept: {f'to {SPIKE}'.encode() in page}"
        )


if __name__ == "__main__":
    main()
