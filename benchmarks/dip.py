"""How far the reward of an off-policy agent dips when it resumes without its replay buffer.

Each agent trains on with an empty buffer, and with one that `--refill` has filled. Ten saves on the
way each play 20 episodes, and the worst and the mean of those count, averaged over the seeds.

usage: python3 benchmarks/dip.py ZOO [--bin FOLDER] [--seeds N]
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import mean

# The agent, its task and the steps to train.
AGENTS = [("dqn", "CartPole-v1", 5120), ("sac", "Pendulum-v1", 500), ("ddpg", "Pendulum-v1", 2000)]
SAVES = 10


def resume(program: Path, *arguments: object) -> dict[str, float]:
    command = [str(word) for word in (program, *arguments, "--json", "--threads=1")]
    summary: dict[str, float] = json.loads(
        subprocess.run(command, capture_output=True, check=True).stdout
    )
    return summary


def reward(program: Path, agent: Path, task: str) -> float:
    return resume(program, agent, "--env", task, "--timesteps=0", "--eval-episodes=20")[
        "mean_reward"
    ]


def rewards_on_the_way(
    program: Path, agent: Path, task: str, steps: int, *flags: str
) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        plan = [f"--timesteps={steps}", f"--save-every={steps // SAVES}"]
        resume(program, agent, Path(folder, "new.zip"), "--env", task, *plan, *flags)
        return [reward(program, save, task) for save in Path(folder).glob("*_steps.zip")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--bin", type=Path, default=Path("target/release"))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    program = options.bin / "ckpt-resume"
    for algorithm, task, steps in AGENTS:
        agent = options.zoo / f"{algorithm}-{task}.zip"
        print(f"{agent.stem}: {reward(program, agent, task):.0f} before")
        for refill in 0, 10_000:
            flags = [[f"--seed={seed}", f"--refill={refill}"] for seed in range(options.seeds)]
            runs = [rewards_on_the_way(program, agent, task, steps, *own) for own in flags]
            worst = mean(map(min, runs))
            print(f"  --refill {refill}: worst {worst:.0f}, mean {mean(map(mean, runs)):.0f}")


if __name__ == "__main__":
    main()
