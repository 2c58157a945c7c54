"""Resumes agents with a user's own extractor in SB3 and in ckpt-resume, on one thread and without
start-up.

usage: .venvs/newest/bin/python benchmarks/networks.py
"""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from measure import measure

PROGRAMS = Path(__file__).resolve().parent.parent / "target/release"
REPEATS = 3
STEPS = 2048


class Recorded(gymnasium.Env):  # type: ignore[misc]
    """It costs nothing to step, so that only the trainers are compared."""

    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.observation_space = gymnasium.spaces.Box(-1, 1, shape)
        self.frames = np.random.default_rng(0).uniform(-1, 1, (50, *shape)).astype(np.float32)
        self.steps = 0

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        return self.frames[0], {}

    def step(self, action: int) -> Any:
        self.steps += 1
        return self.frames[self.steps % 50], float(action == 1), self.steps % 50 == 0, False, {}


gymnasium.register("Grid-v0", Recorded, kwargs={"shape": (3, 7, 7)})
gymnasium.register("Window-v0", Recorded, kwargs={"shape": (16, 8)})


def extractors() -> dict[str, Any]:
    """They are defined here, so that a checkpoint holds them by value and the environment needs no
    torch.
    """
    import torch
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from torch import nn

    class Cnn(BaseFeaturesExtractor):  # type: ignore[misc]
        def __init__(self, space: Any) -> None:
            super().__init__(space, 128)
            convolutions = [nn.Conv2d(3, 16, 2), nn.Conv2d(16, 32, 2), nn.Conv2d(32, 64, 2)]
            layers = [each for layer in convolutions for each in (layer, nn.ReLU())]
            self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 128), nn.ReLU())

        def forward(self, x: torch.Tensor) -> Any:
            return self.layers(x)

    class Transformer(BaseFeaturesExtractor):  # type: ignore[misc]
        def __init__(self, space: Any) -> None:
            super().__init__(space, 32)
            self.lift = nn.Linear(8, 32)
            self.positions = nn.Parameter(torch.zeros(16, 32))
            layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
            self.encoder = nn.TransformerEncoder(layer, 2)

        def forward(self, x: torch.Tensor) -> Any:
            return self.encoder(self.lift(x) + self.positions).mean(1)

    return {"Grid-v0": Cnn, "Window-v0": Transformer}


def compare(env: str, extractor: Any, folder: Path) -> None:
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", env, policy_kwargs={"features_extractor_class": extractor}, seed=0)
    model.save(old := folder / "old.zip")
    flags = [
        "--env",
        f"networks:{env}",
        "--python",
        sys.executable,
        "--threads=1",
        "--force",
        "--json",
    ]
    speeds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        model.learn(STEPS)
        theirs = STEPS / (time.perf_counter() - start)
        report = measure(
            PROGRAMS / "ckpt-resume", old, folder / "new.zip", f"--timesteps={STEPS}", *flags
        )
        speeds.append((theirs, json.loads(report.stdout)["steps_per_second"]))
    theirs, ours = map(statistics.median, zip(*speeds))
    print(
        f"{extractor.__name__}: SB3 {theirs:.0f} steps/s, ckpt-resume {ours:.0f}, ratio "
        f"{ours / theirs:.1f}",
        flush=True,
    )


def main() -> None:
    import torch

    torch.set_num_threads(1)
    for env, extractor in extractors().items():
        with tempfile.TemporaryDirectory() as folder:
            compare(env, extractor, Path(folder))


if __name__ == "__main__":
    main()
