"""PPO on Gymnasium's CartPole in a DummyVecEnv of 4, under model.learn and under
ckpt_migrate.learn.

usage: PYTHONPATH=target/site .venvs/newest/bin/python benchmarks/learn.py
"""

from __future__ import annotations

import statistics
import time
from typing import Any

import ckpt_migrate
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

REPEATS = 3
STEPS = 2 * 4 * 2048


class ReadsInfos(BaseCallback):  # type: ignore[misc]
    def _on_step(self) -> bool:
        self.ended = [info["episode"] for info in self.locals["infos"] if "episode" in info]
        return True


def speed(learn: Any, has_callback: bool) -> float:
    """Steps a second, with all that the call does before and after them."""
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 4), seed=0)
    start = time.perf_counter()
    learn(model, STEPS, ReadsInfos() if has_callback else None)
    return STEPS / (time.perf_counter() - start)


def main() -> None:
    # SB3 is faster this way than on all cores.
    torch.set_num_threads(1)
    for has_callback in False, True:
        runs = [
            [speed(learn, has_callback) for learn in (PPO.learn, ckpt_migrate.learn)]
            for _ in range(REPEATS)
        ]
        theirs, ours = map(statistics.median, zip(*runs))
        print(
            f"callback {has_callback}: SB3 {theirs:.0f} steps/s, learn {ours:.0f}, ratio "
            f"{ours / theirs:.1f}"
        )


if __name__ == "__main__":
    main()
