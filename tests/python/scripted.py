"""Environments for the tests of HER, ARS, workers and VectorEnv. They need no torch."""

import copy
import itertools
import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces

GOAL = spaces.Box(-9, 9, (2,))
calls = itertools.count()


class Reach(gymnasium.Env):
    """Move a point to a goal, within 12 steps."""

    observation_space = spaces.Dict(observation=GOAL, achieved_goal=GOAL, desired_goal=GOAL)
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, render_mode=None):
        # Some wrappers change a space in place.
        self.observation_space = copy.deepcopy(self.observation_space)

    def observe(self):
        return {
            "observation": self.place.copy(),
            "achieved_goal": self.place.copy(),
            "desired_goal": self.goal.copy(),
        }

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        return self.observe(), {}

    def step(self, action):
        self.place = self.place + np.float32(0.3) * action
        reward = float(self.compute_reward(self.place, self.goal, None))
        return self.observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved, desired, info):
        return -(np.linalg.norm(achieved - desired, axis=-1) > 0.2).astype(np.float32)


class OneStep(Reach):
    """Every episode is the same transition, so that any sample is the same."""

    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        self.place, self.goal = np.float32([[0.5, -1], [2, 1]])
        return self.observe(), {}

    def step(self, action):
        self.place = np.float32([1.5, 0.25])
        return (
            self.observe(),
            float(self.compute_reward(self.place, self.goal, None)),
            False,
            True,
            {},
        )

    def compute_reward(self, achieved, desired, info):
        return 1 - np.abs(achieved - desired).sum(-1)


class Probe(gymnasium.Env):
    """It shows one unit vector after another, so the actions are a linear policy's weights."""

    observation_space = spaces.Box(0, 1, (3,))
    action_space = spaces.Box(-100, 100, (2,))

    def __init__(self):
        self.actions = []

    def reset(self, seed=None, options=None):
        self.steps = 0
        return np.eye(3, dtype=np.float32)[0], {}

    def step(self, action):
        self.actions.append(action.copy())
        self.steps += 1
        reward = float(np.cos(self.steps * action).sum() + action[0])
        return np.eye(3, dtype=np.float32)[self.steps % 3], reward, self.steps == 3, False, {}


class Breaking(gymnasium.Wrapper):
    def __init__(self, env, is_broken):
        super().__init__(env)
        self.left = 150 if is_broken else -1

    def step(self, action):
        self.left -= 1
        if self.left == 0:
            time.sleep(600) if os.environ["FATE"] == "hangs" else os._exit(3)
        return self.env.step(action)


def counted():
    """Each call gives another gravity, and images that are too large for a pipe."""
    env = gymnasium.make("Pendulum-v1", g=5.0 + next(calls), max_episode_steps=20)
    wide = spaces.Box(-9, 9, (6000,))
    return gymnasium.wrappers.TransformObservation(env, lambda vector: np.tile(vector, 2000), wide)


def last_breaks():
    return Breaking(gymnasium.make("CartPole-v1"), next(calls) == 1)


gymnasium.register("Reach-v0", Reach, max_episode_steps=12)
