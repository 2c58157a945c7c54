"""Resumes the same checkpoints in SB3 and in ckpt-resume, with equal settings and threads.

Start-up is left out on both sides.

usage: .venvs/newest/bin/python benchmarks/runtime.py [--acrobot AGENT.zip] [--only NAME]

--acrobot takes RL Zoo's PPO agent, with AGENT.vecnormalize.pkl beside it. By default one with its
settings is made.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from measure import measure
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

PROGRAMS = Path(__file__).resolve().parent.parent / "target/release"
REPEATS = 3


class Frames(gymnasium.Env):  # type: ignore[misc]
    """Atari's stacked frames without the emulator, so that only the trainers are compared."""

    observation_space = gymnasium.spaces.Box(0, 255, (84, 84, 4), np.uint8)
    action_space = gymnasium.spaces.Discrete(6)
    frames = np.random.default_rng(0).integers(0, 256, (16, 84, 84, 4), np.uint8)
    steps = 0

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.steps = 0
        return self.frames[0], {}

    def step(self, action: int) -> Any:
        self.steps += 1
        return (
            self.frames[self.steps % 16],
            float(action == self.steps % 2),
            self.steps == 200,
            False,
            {},
        )


gymnasium.register("Frames-v0", Frames)


@dataclass
class Case:
    env: str
    steps: int
    policy: str = "MlpPolicy"
    n_envs: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    threads: int = 1
    is_bridged: bool = False
    is_normalized: bool = False


CASES = {
    "cartpole": Case("CartPole-v1", 10_240),
    "acrobot": Case(
        "Acrobot-v1",
        20_480,
        n_envs=16,
        settings={"n_steps": 256, "n_epochs": 4, "gae_lambda": 0.94},
        is_normalized=True,
    ),
    "bridge": Case("CartPole-v1", 10_240, is_bridged=True),
    "cnn": Case(
        "Frames-v0",
        2048,
        "CnnPolicy",
        8,
        {"n_steps": 128, "batch_size": 256, "n_epochs": 4},
        threads=2,
        is_bridged=True,
    ),
    "lstm": Case("CartPole-v1", 512, "MlpLstmPolicy", threads=2),
}


def resume(case: Case, old: Path, steps: int) -> tuple[float, float]:
    """Returns the steps a second and the peak memory in MiB."""
    flags = [f"--timesteps={steps}", f"--threads={case.threads}", "--force", "--json"]
    flags += (
        ["--env", f"runtime:{case.env}", "--python", sys.executable]
        if case.is_bridged
        else ["--env", case.env]
    )
    measured = measure(PROGRAMS / "ckpt-resume", old, old.with_name("new.zip"), *flags)
    return json.loads(measured.stdout)["steps_per_second"], measured.mebibytes


def compare(name: str, case: Case, folder: Path, agent: Path | None) -> None:
    algorithm = RecurrentPPO if "Lstm" in case.policy else PPO
    old = folder / f"{name}.zip"
    twin = folder / f"{name}.vecnormalize.pkl"
    torch.set_num_threads(case.threads)
    if agent is None:
        env = make_vec_env(case.env, case.n_envs)
        env = VecNormalize(env) if case.is_normalized else env
        algorithm(case.policy, env, seed=0, device="cpu", **case.settings).learn(1).save(
            agent := folder / "agent.zip"
        )
        if case.is_normalized:
            env.save(agent.with_suffix(".vecnormalize.pkl"))
    flags = (
        ["--vecnormalize", str(agent.with_suffix(".vecnormalize.pkl"))]
        if case.is_normalized
        else []
    )
    subprocess.run(
        [
            PROGRAMS / "ckpt-migrate",
            agent,
            old,
            "--set=verbose=0",
            "--set=tensorboard_log=None",
            *flags,
        ],
        check=True,
        capture_output=True,
    )

    def in_sb3() -> float:
        env = make_vec_env(case.env, case.n_envs)
        model = algorithm.load(
            old, VecNormalize.load(str(twin), env) if case.is_normalized else env, device="cpu"
        )
        start = time.perf_counter()
        model.learn(case.steps, reset_num_timesteps=False)
        return case.steps / (time.perf_counter() - start)

    pairs = [(in_sb3(), resume(case, old, case.steps)[0]) for _ in range(REPEATS)]
    theirs, ours = (statistics.median(speeds) for speeds in zip(*pairs))
    print(
        f"{name}: SB3 {theirs:.0f} steps/s, ckpt-resume {ours:.0f}, ratio {ours / theirs:.1f}",
        flush=True,
    )
    if name in ("cartpole", "lstm"):
        short, long = (resume(case, old, times * case.steps)[1] for times in (1, 10))
        print(
            f"{name}: peak memory {short:.0f} MiB, and {long:.0f} MiB over ten times the steps",
            flush=True,
        )


def main() -> None:
    warnings.filterwarnings("ignore", ".*render_mode")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--acrobot", type=Path)
    parser.add_argument("--only", choices=CASES)
    options = parser.parse_args()
    for name in [options.only] if options.only else CASES:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, CASES[name], Path(folder), options.acrobot if name == "acrobot" else None)


if __name__ == "__main__":
    main()
