"""Fits an environment to a model that SB3 is about to load."""

from __future__ import annotations

import pickle
from typing import Any

from ._errors import SpaceError, warn


def take_statistics(wrapper: Any, saved: Any) -> None:
    """Gives a VecNormalize all that decides how the saved one normalised. Whether it goes on
    learning is the caller's choice.
    """
    if type(wrapper) is not type(saved):
        warn(
            f"the statistics are those of a {type(saved).__name__}, "
            f"and go into a {type(wrapper).__name__}",
        )
    for name in (
        "obs_rms",
        "ret_rms",
        "norm_obs",
        "norm_obs_keys",
        "obs_spaces",
        "clip_obs",
        "clip_reward",
        "gamma",
        "epsilon",
    ):
        if name in vars(saved):
            setattr(wrapper, name, vars(saved)[name])
    # People turn off norm_reward to see the real rewards, which changes nothing that the agent
    # sees.
    if wrapper.training:
        wrapper.norm_reward = saved.norm_reward
    if wrapper.training and not saved.training:
        warn(
            "the statistics were saved with training=False, "
            "and the wrapper of `env` will go on changing them",
        )


def fitted(
    subject: str, env: Any, saved: dict[str, Any], statistics: str | None, kwargs: dict[str, Any]
) -> Any:
    """Wraps `env` as training did, and has `kwargs` give its bounds to the model's observation
    space. `saved` has the model's attributes.
    """
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.base_class import BaseAlgorithm, maybe_make_env

    env = maybe_make_env(env, verbose=0)
    given = kwargs.get("custom_objects") or {}
    observations, actions = (
        given.get(kind, saved[kind]) for kind in ("observation_space", "action_space")
    )
    # An old gym's spaces are not Gymnasium's until SB3 has wrapped its Env.
    seen = env if isinstance(env, vec_env.VecEnv) else BaseAlgorithm._wrap_env(env)
    check_alike(subject, "observation_space", observations, seen.observation_space, "`env`")
    if actions != seen.action_space:
        raise mismatch(subject, "action_space", actions, seen.action_space, "`env`")
    if statistics is not None:
        if not isinstance(env, vec_env.VecEnv):
            monitored = BaseAlgorithm._wrap_env(env)
            env = monitored.venv if isinstance(monitored, vec_env.VecTransposeImage) else monitored
        with open(statistics, "rb") as file:
            # Our own output, which names only SB3's, Gymnasium's and allowed classes.
            normalizer = pickle.load(file)
        existing = vec_env.unwrap_vec_normalize(env)
        if existing is not None:
            take_statistics(existing, normalizer)
        else:
            normalizer.observation_space = with_bounds(
                normalizer.observation_space, env.observation_space
            )
            try:
                normalizer.set_venv(env)
            except AssertionError:
                raise SpaceError(
                    f"{subject}: the statistics are for {normalizer.observation_space}, and `env` "
                    f"has {env.observation_space}. If frames were stacked after VecNormalize, "
                    "put a VecNormalize below your VecFrameStack"
                ) from None
            env = normalizer
    env = BaseAlgorithm._wrap_env(env)
    kwargs["custom_objects"] = {
        "observation_space": with_bounds(observations, env.observation_space),
        **given,
    }
    return env


def with_bounds(saved: Any, offered: Any) -> Any:
    """`saved` with the bounds of `offered`, where nothing else differs. The keys keep their order,
    which the weights follow.
    """
    from gymnasium import spaces
    from stable_baselines3.common.preprocessing import is_image_space

    if isinstance(saved, spaces.Dict) and isinstance(offered, spaces.Dict):
        return spaces.Dict(
            [
                (key, with_bounds(part, offered.spaces.get(key)))
                for key, part in saved.spaces.items()
            ]
        )
    are_boxes = isinstance(saved, spaces.Box) and isinstance(offered, spaces.Box)
    return (
        offered
        if are_boxes
        and saved.shape == offered.shape
        and is_image_space(saved) == is_image_space(offered)
        else saved
    )


def check_alike(subject: str, kind: str, ours: Any, theirs: Any, whose: str) -> None:
    """The same kind of space, with the same shapes and choices. Bounds may differ."""
    if outline(ours) != outline(theirs):
        raise mismatch(subject, kind, ours, theirs, whose)


def outline(space: Any) -> object:
    from gymnasium import spaces
    from stable_baselines3.common import preprocessing

    if isinstance(space, spaces.Dict):
        return {key: outline(part) for key, part in space.spaces.items()}
    if not isinstance(space, spaces.Box):
        return space
    is_image = preprocessing.is_image_space(space)
    if is_image and not preprocessing.is_image_space_channels_first(space):
        return is_image, (space.shape[2], *space.shape[:2])
    return is_image, space.shape


def mismatch(subject: str, kind: str, ours: Any, theirs: Any, whose: str) -> SpaceError:
    what = kind.partition("_")[0]
    return SpaceError(
        f"{subject}: {what.capitalize()} spaces do not match: the agent has {ours}, and {whose} "
        f"has {theirs}. Wrap the environment as in training; if it has changed since, "
        f"migrate({what}s=...) carries the agent over"
    )
