"""Factories for `ckpt-resume --env-factory`."""

import itertools
import json
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize
from support import Toy

VECTOR = spaces.Box(-5, 5, (3,))
WIDE = spaces.Box(-100, 100, (2,))
IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
numbers = itertools.count()


class Recorded(Toy):
    """Writes its actions down, so that SB3 can be made to take the same."""

    def __init__(self, index, *spaces):
        super().__init__(*spaces)
        self.episodes = index
        self.log = f"{index}.actions"

    def step(self, action):
        if folder := os.environ.get("ACTIONS"):
            with Path(folder, self.log).open("a") as log:
                print(json.dumps(np.asarray(action).tolist()), file=log)
        return super().step(action)


def recorded(*spaces, vector=DummyVecEnv):
    return vector([lambda index=index: Recorded(index, *spaces) for index in range(2)])


def box():
    return recorded(VECTOR, WIDE)


def squashed():
    return recorded(VECTOR, spaces.Box(-1, 1, (2,)))


def stacked_images():
    return VecFrameStack(recorded(IMAGE, spaces.Discrete(3), vector=SubprocVecEnv), 3)


def normalized_then_stacked():
    return VecFrameStack(VecNormalize(box()), 2)


def image_and_vector():
    return VecNormalize(
        recorded(spaces.Dict([("z", VECTOR), ("a", IMAGE)]), WIDE), norm_obs_keys=["z"]
    )


class Faulty(gymnasium.Wrapper):
    """CartPole, until step 80."""

    def step(self, action):
        print("an environment may print")
        observation, *rest = super().step(action)
        fault = os.environ["FAULT"] if next(numbers) == 80 else None
        if fault == "raise":
            raise OSError("the simulator is gone")
        if fault == "exit":
            os._exit(3)
        if fault == "hang":
            print("hanging", flush=True)
            time.sleep(600)
        return observation * (np.nan if fault == "nan" else 1), *rest


def faulty():
    return Faulty(gymnasium.make("CartPole-v1"))


def slow():
    print(os.getpid(), flush=True)
    time.sleep(600)


SPACES = {
    "discrete-start": spaces.Discrete(5, start=1),
    "discrete-int32": spaces.Discrete(5, dtype=np.int32),
    "multi-discrete-start": spaces.MultiDiscrete([3, 3], start=[0, 1], dtype=np.int32),
    "multi-binary-list": spaces.MultiBinary([4]),
    "mixed": spaces.Dict(
        [("z", spaces.MultiBinary([2])), ("a", spaces.Box(-9, 9, (2,), np.int32))]
    ),
    "box-int32": spaces.Box(-9, 9, (2,), np.int32),
    "box-bool": spaces.Box(0, 1, (2,), bool),
    "box-float64": spaces.Box(0, 2e9, (2,), np.float64),
}


class Sloppy(gymnasium.Env):
    """Gives float64, whatever its space says, and pays for the action as it arrives."""

    action_space = spaces.Box(-0.1, 0.1, (1,), np.float64)

    def __init__(self, name):
        self.observation_space = SPACES[name]

    def observe(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self.observe(part) for key, part in space.items()}
        if space.dtype == np.float64:
            return 1e9 + np.sin(self.steps + np.arange(2))
        return np.full(space.shape, 1.0 + 0.3 * (self.steps % 3))

    def reset(self, seed=None, options=None):
        self.steps = 0
        return self.observe(self.observation_space), {}

    def step(self, action):
        assert action.dtype == np.float64
        self.steps += 1
        return self.observe(self.observation_space), 1e3 * action.item(), self.steps == 6, False, {}


def sloppy():
    return Sloppy(os.environ["SPACE"])
