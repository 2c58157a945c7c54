"""How often RL Zoo's PPO agents keep their reward when they are trained on, here and in SB3.

usage: rewards.py ZOO [--bin FOLDER] [--seeds N] [--side ours|sb3]

Both sides train for 20,000 steps, and ckpt-resume then plays 100 episodes with each result.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

STEPS = 20_000
# Each task, and the reward above which an agent still counts as trained.
TASKS = {
    "MountainCarContinuous-v0": 80,
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "MountainCar-v0": -130,
    "Pendulum-v1": -250,
}


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def statistics_flags(model: Path) -> list[object]:
    statistics = model.with_suffix(".vecnormalize.pkl")
    return ["--vecnormalize", statistics] if statistics.exists() else []


def train_in_sb3(start: Path, task: str, seed: int, out: Path) -> None:
    env: VecEnv = make_vec_env(task, PPO.load(start, device="cpu").n_envs, seed=seed)
    if statistics_flags(start):
        env = VecNormalize.load(str(start.with_suffix(".vecnormalize.pkl")), env)
    spaces = {"observation_space": env.observation_space}
    model = PPO.load(start, env, device="cpu", custom_objects=spaces, seed=seed, verbose=0)
    model.learn(STEPS, reset_num_timesteps=False).save(out)
    if isinstance(env, VecNormalize):
        env.save(str(out.with_suffix(".vecnormalize.pkl")))


def rewards(options: argparse.Namespace, task: str, side: str, folder: Path) -> list[float]:
    original = options.zoo / f"ppo-{task}.zip"
    start = folder / "start.zip"
    run(options.bin / "ckpt-migrate", original, start, *statistics_flags(original))
    resume = [options.bin / "ckpt-resume", "--env", task]
    found = []
    for seed in range(options.seeds):
        out = folder / f"{seed}.zip"
        if side == "sb3":
            train_in_sb3(start, task, seed, out)
        else:
            run(*resume, start, out, "--timesteps", STEPS, "--seed", seed)
        playing = ["--timesteps", 0, "--eval-episodes", 100, "--json", *statistics_flags(out)]
        found.append(json.loads(run(*resume, out, *playing))["mean_reward"])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--bin", type=Path, default=Path("target/release"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--side", choices=["ours", "sb3"], action="append")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for task, least in TASKS.items():
        for side in options.side or ["ours", "sb3"]:
            with tempfile.TemporaryDirectory() as folder:
                found = rewards(options, task, side, Path(folder))
            kept = sum(reward > least for reward in found)
            shown = " ".join(f"{reward:.0f}" for reward in sorted(found))
            print(f"{task} in {side}: {kept} of {len(found)} above {least}: {shown}", flush=True)


if __name__ == "__main__":
    main()
