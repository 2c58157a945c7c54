"""Wrappers that behave as RL Zoo's and sb3-contrib's do, so that neither they nor torch need be
there.
"""

from __future__ import annotations

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from ._vec_envs import method

#: The features that RL Zoo hides, by the id without its version.
VELOCITIES = {
    "CartPole": [1, 3],
    "LunarLander": [2, 3, 5],
    "LunarLanderContinuous": [2, 3, 5],
    "MountainCar": [1],
    "MountainCarContinuous": [1],
    "Pendulum": [2],
}


class Stateful(gymnasium.Wrapper):  # type: ignore[misc]
    """A wrapper whose state begins anew with each episode."""

    def begin(self, observation: Any) -> Any:
        raise NotImplementedError

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        return self.begin(observation), info


class EpisodeTotals(Stateful):
    """It lies innermost, as SB3's Monitor does, so that it sees raw rewards and whole games."""

    counts_episodes = True

    def begin(self, observation: Any) -> Any:
        self.totals = {"r": 0.0, "l": 0}
        return observation

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.totals["r"] += float(reward)
        self.totals["l"] += 1
        if terminated or truncated:
            info["episode"] = self.totals
        return observation, reward, terminated, truncated, info


class EpisodeEnds(gymnasium.Wrapper):  # type: ignore[misc]
    """It lies outermost, and reports an episode that a wrapper has ended. A lost life is none."""

    def __init__(self, env: Any, counter: EpisodeTotals, has_lives: bool) -> None:
        super().__init__(env)
        self.counter, self.has_lives = counter, has_lives

    def step(self, action: Any) -> Any:
        outcome = _, _, terminated, truncated, info = self.env.step(action)
        if truncated or (terminated and not self.has_lives):
            info.setdefault("episode", self.counter.totals)
        return outcome


class Widening(Stateful):
    """It replaces a vector, which in a Dict is the entry `observation`."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.is_dict = isinstance(env.observation_space, Dict)
        self.inner = env.observation_space["observation"] if self.is_dict else env.observation_space
        if not isinstance(self.inner, Box) or len(self.inner.shape) != 1:
            raise TypeError(f"{type(self).__name__} needs a vector, not {self.inner}")

    def set_bounds(self, lows: list[Any], highs: list[Any]) -> None:
        low, high = (np.concatenate(side).astype(self.inner.dtype) for side in (lows, highs))
        self.observation_space = box = Box(low, high, dtype=self.inner.dtype)
        if self.is_dict:
            self.observation_space = copy.deepcopy(self.env.observation_space)
            self.observation_space.spaces["observation"] = box

    def widened(self, observation: Any, action: Any) -> Any:
        if self.is_dict:
            return {**observation, "observation": self.vector(observation["observation"], action)}
        return self.vector(observation, action)

    def vector(self, features: Any, action: Any) -> Any:
        """`action` is None at the start of an episode."""
        raise NotImplementedError

    def begin(self, observation: Any) -> Any:
        return self.widened(observation, None)

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return (self.widened(observation, action), *rest)


class TimeFeatureWrapper(Widening):
    def __init__(self, env: Any, max_steps: int = 1000, test_mode: bool = False) -> None:
        super().__init__(env)
        self.set_bounds([self.inner.low, [0]], [self.inner.high, [1]])
        self._max_steps = getattr(env.spec, "max_episode_steps", None) or max_steps
        self._test_mode = test_mode

    def vector(self, features: Any, action: Any) -> Any:
        self.steps: int = 0 if action is None or self._test_mode else self.steps + 1
        return np.append(features, self.inner.dtype.type(1 - self.steps / self._max_steps))


class HistoryWrapper(Widening):
    """The last observations, and then the last actions."""

    def __init__(self, env: Any, horizon: int = 2) -> None:
        super().__init__(env)
        self.horizon = horizon
        spaces = [self.inner] * horizon + [env.action_space] * horizon
        self.set_bounds([space.low for space in spaces], [space.high for space in spaces])

    def vector(self, features: Any, action: Any) -> Any:
        if action is None:
            spaces = self.inner, self.action_space
            self.pasts = [np.zeros((self.horizon, *space.shape), space.dtype) for space in spaces]
        for past, newest in zip(self.pasts, (features, 0 if action is None else action)):
            past[:-1] = past[1:]
            past[-1] = newest
        return np.concatenate(self.pasts, axis=None)


class FrameSkip(gymnasium.Wrapper):  # type: ignore[misc]
    def __init__(self, env: Any, skip: int = 4) -> None:
        super().__init__(env)
        self._skip = skip

    def step(self, action: Any) -> Any:
        outcomes = [self.env.step(action)]
        while len(outcomes) < self._skip and not any(outcomes[-1][2:4]):
            outcomes.append(self.env.step(action))
        total = 0.0
        for outcome in outcomes:
            total += float(outcome[1])
        return (outcomes[-1][0], total, *outcomes[-1][2:])


class MaskVelocityWrapper(gymnasium.ObservationWrapper):  # type: ignore[misc]
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.hidden = VELOCITIES[env.unwrapped.spec.name]

    def observation(self, observation: Any) -> Any:
        masked = observation.copy()
        masked[self.hidden] = 0
        return masked


class DelayedRewardWrapper(Stateful):
    def __init__(self, env: Any, delay: int = 10) -> None:
        super().__init__(env)
        self.delay = delay

    def begin(self, observation: Any) -> Any:
        self.waited, self.owed = 0, 0.0
        return observation

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.waited += 1
        self.owed += float(reward)
        paid = 0.0
        if self.waited == self.delay or terminated or truncated:
            paid, self.waited, self.owed = self.owed, 0, 0.0
        return observation, paid, terminated, truncated, info


class ActionSmoothingWrapper(Stateful):
    def __init__(self, env: Any, smoothing_coef: float = 0.0) -> None:
        super().__init__(env)
        self.smoothing_coef = smoothing_coef

    def begin(self, observation: Any) -> Any:
        self.average: Any = 0.0
        return observation

    def step(self, action: Any) -> Any:
        self.average = self.smoothing_coef * self.average + (1 - self.smoothing_coef) * action
        return self.env.step(self.average)


class ActionNoiseWrapper(gymnasium.ActionWrapper):  # type: ignore[misc]
    """RL Zoo's draws from numpy's global generator. This has its own, so a seed repeats a run."""

    def __init__(self, env: Any, noise_std: float = 0.1) -> None:
        super().__init__(env)
        self.noise_std = noise_std
        self.generator = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.generator = np.random.default_rng([seed, 1])
        return self.env.reset(seed=seed, options=options)

    def action(self, action: Any) -> Any:
        return self.generator.normal(action, self.noise_std).clip(
            self.action_space.low, self.action_space.high
        )


class TruncatedOnSuccessWrapper(Stateful):
    terminates = False

    def __init__(self, env: Any, reward_offset: float = 0.0, n_successes: int = 1) -> None:
        super().__init__(env)
        self.reward_offset, self.n_successes = reward_offset, n_successes

    def begin(self, observation: Any) -> Any:
        self.streak = 0
        return observation

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.streak = self.streak + 1 if info.get("is_success") else 0
        if self.streak >= self.n_successes:
            terminated, truncated = (True, truncated) if self.terminates else (terminated, True)
        return observation, float(reward) + self.reward_offset, terminated, truncated, info

    def compute_reward(self, *goals: Any) -> Any:
        return method(self.env, "compute_reward")(*goals) + self.reward_offset


class DoneOnSuccessWrapper(TruncatedOnSuccessWrapper):
    """RL Zoo's before 2.0."""

    terminates = True
