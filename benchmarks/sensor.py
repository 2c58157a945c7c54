"""A Pendulum agent gets a new sensor: carried over, beside training from nothing.

usage: .venvs/newest/bin/python benchmarks/sensor.py
"""

from __future__ import annotations

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3 import PPO

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "target/site"))
import ckpt_migrate

#: RL Zoo's for this task.
SETTINGS = {
    "n_steps": 1024,
    "gamma": 0.9,
    "learning_rate": 1e-3,
    "use_sde": True,
    "sde_sample_freq": 4,
}
STEPS = 25 * 4096
STRETCH = 2 * 4096
LONGEST = 3 * STEPS
EPISODES = 30
#: A reward within this share of the old one counts as reached.
SLACK = 0.1


def plain() -> Any:
    return gymnasium.make("Pendulum-v1")


def with_sensor() -> Any:
    """Its first feature is the pendulum's energy."""
    env = plain()
    low, high = (
        np.append(np.float32(bound), side)
        for bound, side in [(-5, env.observation_space.low), (16, env.observation_space.high)]
    )
    return gymnasium.wrappers.TransformObservation(
        env,
        lambda seen: np.append(5 * seen[0] + seen[2] ** 2 / 6, seen).astype(np.float32),
        gymnasium.spaces.Box(low, high),
    )


def reward(path: Path, make: Any) -> float:
    return ckpt_migrate.evaluate(path, make, EPISODES).mean_reward


def untrained(path: Path, make: Any, seed: int) -> Path:
    PPO("MlpPolicy", make(), device="cpu", seed=seed, **SETTINGS).save(path)
    return path


def trained(path: Path, make: Any, steps: int, seed: int) -> Path:
    out = path.with_name(f"{path.stem}+.zip")
    ckpt_migrate.resume(path, out, make, steps, n_envs=4, seed=seed)
    return out


def steps_to(bar: float, folder: Path, seed: int) -> int:
    path = untrained(folder / f"fresh{seed}.zip", with_sensor, seed)
    for steps in range(STRETCH, LONGEST, STRETCH):
        path = trained(path, with_sensor, STRETCH, steps + seed)
        if reward(path, with_sensor) >= bar:
            return steps
    return LONGEST


def main(folder: Path) -> None:
    old = trained(untrained(folder / "old.zip", plain, 0), plain, STEPS, 0)
    new = folder / "new.zip"
    space = with_sensor().observation_space
    ckpt_migrate.migrate(old, new, observations="new,0:3", set={"observation_space": space})
    before = reward(old, plain)
    print(f"before: {before:.1f}; carried over: {reward(new, with_sensor):.1f}")
    more = trained(new, with_sensor, STRETCH, 0)
    print(f"after {STRETCH} more steps: {reward(more, with_sensor):.1f}")
    bar = before - SLACK * abs(before)
    steps = [steps_to(bar, folder, seed) for seed in range(5)]
    print(f"from nothing to {bar:.1f}: {statistics.median(steps)} steps, the median of {steps}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
