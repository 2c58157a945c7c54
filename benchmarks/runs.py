"""A whole run: ckpt-eval beside a loop in SB3, and ckpt-inspect on 300 and 3,000 checkpoints.

usage: .venvs/newest/bin/python benchmarks/runs.py
"""

from __future__ import annotations

import json
import math
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from measure import measure
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

PROGRAMS = Path(__file__).resolve().parent.parent / "target/release"
EPISODES = 10


def train(folder: Path) -> list[Path]:
    PPO("MlpPolicy", "CartPole-v1", device="cpu", seed=0).save(folder / "first.zip")
    steps = ["--env=CartPole-v1", f"--timesteps={30 * 2048}", "--save-every=2048"]
    measure(PROGRAMS / "ckpt-resume", folder / "first.zip", folder / "run/ppo.zip", *steps)
    return sorted((folder / "run").glob("*_steps.zip"))


def ranking(paths: list[Path]) -> None:
    flags = ["--env=CartPole-v1", f"--episodes={EPISODES}", "--json"]
    ours = min(measure(PROGRAMS / "ckpt-eval", *paths, *flags) for _ in range(3))
    start = time.perf_counter()
    env = make_vec_env("CartPole-v1", seed=0)
    theirs = {
        str(path): evaluate_policy(
            PPO.load(path, device="cpu"), env, EPISODES, return_episode_rewards=True
        )[0]
        for path in paths
    }
    seconds = time.perf_counter() - start
    gaps = []
    for entry in json.loads(ours.stdout)["checkpoints"]:
        rewards = theirs[entry["path"]]
        error = math.hypot(entry["standard_error"], np.std(rewards, ddof=1) / EPISODES**0.5)
        gap = abs(entry["mean_reward"] - np.mean(rewards))
        gaps.append(gap and gap / error)
    print(
        f"{len(paths)} agents: {ours.seconds:.3f} s, "
        f"{seconds / ours.seconds:.0f} times as fast as SB3's {seconds:.1f} s"
    )
    print(
        f"{sum(gap <= 2 for gap in gaps)} means agree within two standard errors; "
        f"the largest gap is {max(gaps):.1f}"
    )


def scaling(folder: Path, paths: list[Path]) -> None:
    for count in 300, 3000:
        (folder / str(count)).mkdir()
        for index in range(count):
            os.link(paths[index % len(paths)], folder / str(count) / f"ppo_{index}_steps.zip")
    for name, *flags in (
        ["ckpt-inspect"],
        ["ckpt-inspect", "--json"],
        ["ckpt-eval", "--env=CartPole-v1", "--episodes=1"],
    ):
        few, many = (measure(PROGRAMS / name, folder / count, *flags) for count in ("300", "3000"))
        print(
            f"{' '.join([name, *flags])}: {few.seconds:.2f} s and {many.seconds:.2f} s, "
            f"{many.seconds / few.seconds:.1f} times; "
            f"{few.mebibytes:.1f} and {many.mebibytes:.1f} MiB"
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        checkpoints = train(Path(name))
        ranking(checkpoints)
        scaling(Path(name), checkpoints)
