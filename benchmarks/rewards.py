"""Evaluates RL Zoo's PPO agents in SB3 and in ckpt-resume, before and after each of them trains
20,000 more steps.

usage: .venvs/newest/bin/python benchmarks/rewards.py FOLDER [SEED]

FOLDER holds ppo-ENV.zip for the five native environments, with ppo-ENV.vecnormalize.pkl where the
agent needs it.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

PROGRAMS = Path(__file__).resolve().parent.parent / "target/release"
ENVS = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"]
EPISODES = 500
STEPS = 20_000
SEED = int(sys.argv[2]) if len(sys.argv) > 2 else 0


def run(program: str, *arguments: object) -> str:
    return subprocess.run(
        [PROGRAMS / program, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


def shown(mean: float, deviation: float) -> str:
    return f"{mean:.1f} ± {deviation / EPISODES**0.5:.1f}"


def here(agent: Path, env_id: str, steps: int) -> str:
    flags = [
        "--env",
        env_id,
        f"--timesteps={steps}",
        f"--eval-episodes={EPISODES}",
        f"--seed={SEED}",
        "--json",
    ]
    summary = json.loads(run("ckpt-resume", agent, agent.with_name("resumed.zip"), *flags))
    return shown(summary["mean_reward"], summary["std_reward"])


def in_sb3(agent: Path, env_id: str, steps: int) -> str:
    env = make_vec_env(
        env_id, json.loads(run("ckpt-inspect", agent, "--json"))["attributes"]["n_envs"], seed=SEED
    )
    if (statistics := agent.with_suffix(".vecnormalize.pkl")).exists():
        env = VecNormalize.load(str(statistics), env)
    model = PPO.load(
        agent,
        env,
        device="cpu",
        custom_objects={"observation_space": env.observation_space, "verbose": 0, "seed": SEED},
    )
    if steps:
        model.learn(steps, reset_num_timesteps=False)
    env.training = False
    return shown(*evaluate_policy(model, env, EPISODES))


def main() -> None:
    torch.set_num_threads(1)
    print(
        "| agent | SB3 | `ckpt-resume` | SB3, trained on | `ckpt-resume`, trained on |\n"
        "|---|--:|--:|--:|--:|"
    )
    for env_id in ENVS:
        with tempfile.TemporaryDirectory() as folder:
            old = Path(sys.argv[1], f"ppo-{env_id}.zip")
            agent = Path(folder, "agent.zip")
            statistics = old.with_suffix(".vecnormalize.pkl")
            run(
                "ckpt-migrate",
                old,
                agent,
                "--set=tensorboard_log=None",
                *(["--vecnormalize", statistics] if statistics.exists() else []),
            )
            cells = [
                evaluate(agent, env_id, steps)
                for steps in (0, STEPS)
                for evaluate in (in_sb3, here)
            ]
            print(f"| {env_id} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
