"""How often RL Zoo's agents keep their reward when they are trained on, here and in SB3.

usage: rewards.py ZOO [--bin FOLDER] [--seeds N] [--side ours|sb3] [--only GLOB]

Both sides train for the same steps, and ckpt-resume then plays 100 episodes with each result.
"""

from __future__ import annotations

import argparse
import fnmatch
import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import sb3_contrib
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

# Each agent, the reward above which it still counts as trained, and the steps to train.
AGENTS = {
    "ppo-MountainCarContinuous-v0": (80, 20_000),
    "ppo-CartPole-v1": (475, 20_000),
    "ppo-Acrobot-v1": (-100, 20_000),
    "ppo-MountainCar-v0": (-130, 20_000),
    "ppo-Pendulum-v1": (-250, 20_000),
    "a2c-CartPole-v1": (475, 4000),
    "a2c-Acrobot-v1": (-100, 4000),
    "a2c-Pendulum-v1": (-250, 4000),
    "trpo-CartPole-v1": (475, 2048),
    "dqn-CartPole-v1": (475, 1024),
    "qrdqn-CartPole-v1": (475, 1024),
    "ddpg-Pendulum-v1": (-250, 200),
    "sac-Pendulum-v1": (-250, 200),
    "sac-MountainCarContinuous-v0": (80, 200),
    "tqc-Pendulum-v1": (-250, 200),
}


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def statistics_flags(model: Path) -> list[object]:
    statistics = model.with_suffix(".vecnormalize.pkl")
    return ["--vecnormalize", statistics] if statistics.exists() else []


def train_in_sb3(start: Path, agent: str, seed: int, out: Path) -> None:
    name, task = agent.split("-", 1)
    kind = getattr(stable_baselines3, name.upper(), None) or getattr(sb3_contrib, name.upper())
    env: VecEnv = make_vec_env(task, kind.load(start, device="cpu").n_envs, seed=seed)
    if statistics_flags(start):
        env = VecNormalize.load(str(start.with_suffix(".vecnormalize.pkl")), env)
    spaces = {"observation_space": env.observation_space}
    model = kind.load(start, env, device="cpu", custom_objects=spaces, seed=seed, verbose=0)
    model.learn(AGENTS[agent][1], reset_num_timesteps=False).save(out)
    if isinstance(env, VecNormalize):
        env.save(str(out.with_suffix(".vecnormalize.pkl")))


def rewards(options: argparse.Namespace, agent: str, side: str, folder: Path) -> list[float]:
    original = options.zoo / f"{agent}.zip"
    start = folder / "start.zip"
    run(options.bin / "ckpt-migrate", original, start, *statistics_flags(original))
    resume = [options.bin / "ckpt-resume", "--env", agent.split("-", 1)[1], "--threads", 1]
    found = []
    for seed in range(options.seeds):
        out = folder / f"{seed}.zip"
        if side == "sb3":
            train_in_sb3(start, agent, seed, out)
        else:
            run(*resume, start, out, "--timesteps", AGENTS[agent][1], "--seed", seed)
        playing = ["--timesteps", 0, "--eval-episodes", 100, "--json", *statistics_flags(out)]
        found.append(json.loads(run(*resume, out, *playing))["mean_reward"])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--bin", type=Path, default=Path("target/release"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--side", choices=["ours", "sb3"], action="append")
    parser.add_argument("--only", default="*", help="a pattern for the agents' names")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for agent in fnmatch.filter(AGENTS, options.only):
        least = AGENTS[agent][0]
        for side in options.side or ["ours", "sb3"]:
            with tempfile.TemporaryDirectory() as folder:
                found = rewards(options, agent, side, Path(folder))
            kept = sum(reward > least for reward in found)
            shown = " ".join(f"{reward:.0f}" for reward in sorted(found))
            print(f"{agent} in {side}: {kept} of {len(found)} above {least}: {shown}", flush=True)


if __name__ == "__main__":
    main()
