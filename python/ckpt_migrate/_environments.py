"""The caller's environments, served to the trainer in this process."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ._call import Call
from ._errors import Error
from ._spaces import NORMALIZER_SWITCHES
from ._vec_envs import (
    Plain,
    Served,
    Vectorized,
    from_vector,
    is_env,
    is_made,
    is_vec_env,
    is_vector_env,
    sb3,
)


class Environments:
    """It closes those that it has made, and leaves the caller's as they were.

    The library reads `id`, `is_complete` and `count`, and then calls `start`.
    """

    def __init__(self, call: Call, env: Any, count: int | None) -> None:
        self.call = call
        self.env = env
        self.count = count
        self.id = env if isinstance(env, str) else None
        #: If not, the agent's record gives the wrappers.
        self.is_complete = env is not None and self.id is None
        if self.is_complete and not (is_made(env) or callable(env)):
            raise TypeError(
                "env must be an id, a gymnasium.Env or VectorEnv, an SB3 VecEnv or a function "
                "that makes one, "
                f"not {type(env).__module__}.{type(env).__name__}"
            )
        if count is not None and count < 1:
            raise Error(f"n_envs must be at least 1, not {count}")
        #: What the caller's function has made before the checkpoint was read.
        self.spare = [self.made(None)] if self.is_complete and not is_made(env) else []

    def start(self, count: int, record: str | None) -> Callable[[bytes], bytes]:
        from ._bridge import Server
        from ._recipes import record_of

        recipe = record and json.loads(record)
        served = self.served(self.all(count, recipe))
        if self.count not in (None, served.num_envs):
            raise Error(
                f"n_envs is {self.count}, and `env` has {served.num_envs}; "
                "pass an id, or a function that makes one environment"
            )
        return Server(served, record_of(served, recipe or None)).answer

    def all(self, count: int, recipe: Any) -> list[Any]:
        """Gymnasium environments, or one vectorised one."""
        if is_made(self.env):
            return [self.env]
        envs = [self.spare.pop() if self.spare else self.made(recipe)]
        envs += [self.made(recipe) for _ in range(count - 1) if is_env(envs[0])]
        if any(other is envs[0] for other in envs[1:]):
            raise Error("the function in `env` must return a new environment each time")
        return envs

    def made(self, recipe: Any) -> Any:
        if self.is_complete:
            env = self.env()
        else:
            from ._recipes import Unavailable, make

            try:
                env = make(recipe)
            except Unavailable as error:
                raise Error(f"{self.call.subject}: {error}") from error
        if not is_made(env):
            raise TypeError(f"the function in `env` returned {type(env).__name__}, not an Env")
        self.call.stack.callback(env.close)
        return env

    def served(self, envs: list[Any]) -> Served:
        if is_env(envs[0]):
            return Plain(envs)
        if is_vector_env(envs[0]):
            return from_vector(envs[0])
        if (normalizer := normalizer_of(envs[0])) is not None:
            # The bridge turns it off, since the trainer applies the statistics.
            for name in NORMALIZER_SWITCHES:
                self.call.stack.callback(setattr, normalizer, name, getattr(normalizer, name))
        return Vectorized(envs[0], self.call.warn)


def normalizer_of(env: object) -> Any:
    return sb3("vec_env").unwrap_vec_normalize(env) if is_vec_env(env) else None


def has_statistics(env: Any) -> bool:
    """A VecNormalize that has seen no step is no stand-in for the one of training."""
    wrapper = normalizer_of(env)
    if wrapper is None:
        return False
    observations = vars(wrapper).get("obs_rms") or {}
    moments = list(observations.values()) if isinstance(observations, dict) else [observations]
    return any(each.count > 1 + env.num_envs for each in [*moments, wrapper.ret_rms])
