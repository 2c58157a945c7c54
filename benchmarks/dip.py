"""How far the reward of an off-policy agent dips when it resumes without its replay buffer.

Each agent is trained here, so that its own buffer is at hand as the control. It then resumes with
that, with an empty one, and with refills of several sizes. Ten saves on the way each play 20
episodes, and the worst and the mean of those count, averaged over the seeds.

usage: python3 benchmarks/dip.py [--bin FOLDER] [--seeds N]
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.noise import NormalActionNoise

SMALL = {"learning_rate": 1e-3, "batch_size": 64, "policy_kwargs": {"net_arch": [64, 64]}}
NOISE = NormalActionNoise(np.zeros(1), np.full(1, 0.1))
# The algorithm, its task, its settings, the steps to train first, and the steps to resume.
AGENTS: list[tuple[Any, str, dict[str, Any], int, int]] = [
    (DQN, "Acrobot-v1", {**SMALL, "target_update_interval": 250}, 100_000, 5000),
    (DQN, "CartPole-v1", {**SMALL, "target_update_interval": 250}, 100_000, 5000),
    (TD3, "Pendulum-v1", {**SMALL, "action_noise": NOISE}, 30_000, 2000),
    (SAC, "Pendulum-v1", SMALL, 30_000, 2000),
]
REFILLS = 0, 1000, 10_000, 30_000
SAVES = 10


def run(program: Path, *arguments: object) -> Any:
    command = [str(word) for word in (program, *arguments, "--json")]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def rewards(programs: Path, task: str, *agents: Path) -> list[float]:
    ranking = run(programs / "ckpt-eval", *agents, "--env", task, "--episodes=20", "--jobs=1")
    return [entry["mean_reward"] for entry in ranking["checkpoints"]]


def on_the_way(programs: Path, agent: Path, task: str, end: int, *flags: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        new = Path(folder, "new.zip")
        run(programs / "ckpt-resume", agent, new, "--env", task, f"--until={end}", *flags)
        return rewards(programs, task, *Path(folder).glob("*_steps.zip"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("target/release"))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    starts: dict[str, list[str]] = {"own buffer": []}
    starts |= {f"refill {steps}": ["--no-replay-buffer", f"--refill={steps}"] for steps in REFILLS}
    for algorithm, task, settings, trained, steps in AGENTS:
        with tempfile.TemporaryDirectory() as folder:
            start, agent = Path(folder, "start.zip"), Path(folder, "agent.zip")
            algorithm("MlpPolicy", task, buffer_size=trained, seed=0, **settings).save(start)
            run(options.bin / "ckpt-resume", start, agent, "--env", task, "--timesteps", trained)
            print(
                f"{algorithm.__name__}, {task}: {rewards(options.bin, task, agent)[0]:.0f} before"
            )
            for name, flags in starts.items():
                flags = [*flags, f"--save-every={steps // SAVES}"]
                runs = [
                    on_the_way(options.bin, agent, task, trained + steps, *flags, f"--seed={seed}")
                    for seed in range(options.seeds)
                ]
                print(
                    f"  {name}: worst {mean(map(min, runs)):.0f}, mean {mean(map(mean, runs)):.0f}"
                )


if __name__ == "__main__":
    main()
