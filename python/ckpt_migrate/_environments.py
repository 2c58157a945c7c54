"""The caller's environments, served to the trainer in this process."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from . import _bridge, _native
from ._call import Call
from ._errors import Error


class Environments:
    """It closes those that it has made, and leaves the caller's as they were."""

    def __init__(self, call: Call, env: Any, count: int | None) -> None:
        self.call = call
        self.env = env
        self.count = count
        if not (isinstance(env, str) or is_env(env) or is_vec_env(env) or callable(env)):
            raise TypeError(
                "env must be an id, a gymnasium.Env, an SB3 VecEnv or a function that makes one, "
                f"not {type(env).__module__}.{type(env).__name__}"
            )
        if count is not None and count < 1:
            raise Error(f"n_envs must be at least 1, not {count}")
        #: The caller's own, or the first that their function makes. An id waits for the checkpoint.
        self.first = self.made() if callable(env) and not (is_env(env) or is_vec_env(env)) else env

    def start(self, saved_count: int) -> tuple[str, int] | Callable[[bytes], bytes]:
        count = self.count or saved_count
        if isinstance(self.env, str) and self.env in _native.native_ids():
            return self.env, count
        if is_env(self.env) or is_vec_env(self.env):
            envs = [self.env]
        else:
            envs = [self.made() if isinstance(self.env, str) else self.first]
            envs += [self.made() for _ in range(count - 1) if is_env(envs[0])]
            if any(other is envs[0] for other in envs[1:]):
                raise Error("the function in `env` must return a new environment each time")
        served = _bridge.Plain(envs) if is_env(envs[0]) else self.served(envs[0])
        if self.count not in (None, served.num_envs):
            raise Error(
                f"n_envs is {self.count}, and `env` has {served.num_envs}; "
                "pass an id, or a function that makes one environment"
            )
        return _bridge.Server(served).answer

    def made(self) -> Any:
        if isinstance(self.env, str):
            import gymnasium

            env = gymnasium.make(self.env)
        else:
            env = self.env()
        if not (is_env(env) or is_vec_env(env)):
            raise TypeError(f"the function in `env` returned {type(env).__name__}, not an Env")
        self.call.stack.callback(env.close)
        return env

    def served(self, venv: Any) -> _bridge.Vectorized:
        normalizer = normalizer_of(venv)
        if normalizer is not None:
            # The bridge turns it off, since the trainer applies the statistics.
            for name in _bridge.NORMALIZER_SWITCHES:
                self.call.stack.callback(setattr, normalizer, name, getattr(normalizer, name))
        return _bridge.Vectorized(venv, self.call.warn)


def is_env(env: object) -> bool:
    return "gymnasium" in sys.modules and isinstance(env, sys.modules["gymnasium"].Env)


def is_vec_env(env: object) -> bool:
    return "stable_baselines3" in sys.modules and isinstance(env, _bridge.sb3("vec_env").VecEnv)


def normalizer_of(env: object) -> Any:
    return _bridge.sb3("vec_env").unwrap_vec_normalize(env) if is_vec_env(env) else None


def has_statistics(env: Any) -> bool:
    """A VecNormalize that has seen no step is no stand-in for the one of training."""
    wrapper = normalizer_of(env)
    if wrapper is None:
        return False
    observations = vars(wrapper).get("obs_rms") or {}
    moments = list(observations.values()) if isinstance(observations, dict) else [observations]
    return any(each.count > 1 + env.num_envs for each in [*moments, wrapper.ret_rms])
