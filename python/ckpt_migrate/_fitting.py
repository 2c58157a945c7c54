"""Fits an environment to a model that SB3 is about to load."""

from __future__ import annotations

import pickle
from typing import Any

from ._environments import normalizer_of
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
    """Wraps `env` as training did, and has `kwargs` spell the model's observation space as
    `env` does. `saved` has the model's attributes.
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
    if sizes(observations) != sizes(seen.observation_space):
        raise mismatch(subject, "observation_space", observations, seen.observation_space, "`env`")
    if actions != seen.action_space:
        raise mismatch(subject, "action_space", actions, seen.action_space, "`env`")
    normalizer = existing = None
    if statistics is not None:
        with open(statistics, "rb") as file:
            # Our own output, which names only SB3's, Gymnasium's and allowed classes.
            normalizer = pickle.load(file)
        existing = normalizer_of(env)
        if existing is None:
            env = wrapped(subject, env, normalizer)
    env = BaseAlgorithm._wrap_env(env)
    check_alike(subject, "observation_space", observations, env.observation_space, "`env`")
    check_bounds(subject, observations, env.observation_space)
    if existing is not None:
        take_statistics(existing, normalizer)
    kwargs["custom_objects"] = {
        "observation_space": with_bounds(observations, env.observation_space),
        **given,
    }
    return env


def wrapped(subject: str, env: Any, normalizer: Any) -> Any:
    """`env` inside the saved VecNormalize."""
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.base_class import BaseAlgorithm

    if not isinstance(env, vec_env.VecEnv):
        env = BaseAlgorithm._wrap_env(env)
        # The wrapper mostly saw images as the environment gives them.
        if isinstance(env, vec_env.VecTransposeImage) and not has_shapes(normalizer, env):
            env = env.venv
    if not has_shapes(normalizer, env):
        raise SpaceError(
            f"{subject}: the statistics are for {normalizer.observation_space}, and `env` "
            f"has {env.observation_space}. If frames were stacked after VecNormalize, "
            "put a VecNormalize below your VecFrameStack"
        )
    normalizer.observation_space = with_bounds(normalizer.observation_space, env.observation_space)
    normalizer.set_venv(env)
    return normalizer


def parts(space: Any) -> dict[str | None, Any]:
    return dict(getattr(space, "spaces", {None: space}))


def has_shapes(normalizer: Any, env: Any) -> bool:
    saved, offered = (parts(each.observation_space).items() for each in (normalizer, env))
    return {key: part.shape for key, part in saved} == {key: part.shape for key, part in offered}


def sizes(space: Any) -> object:
    """The shapes, whichever way an image is turned."""
    return {key: sorted(part.shape or ()) for key, part in parts(space).items()}


def check_bounds(subject: str, saved: Any, offered: Any) -> None:
    """Other bounds are mostly the only sign of a forgotten wrapper."""
    import numpy as np

    # The largest float32 stands for infinity.
    most = float(np.finfo(np.float32).max)
    for key, ours in parts(saved).items():
        theirs = parts(offered)[key]
        for side in ("low", "high") if hasattr(ours, "low") else ():
            a, b = (
                np.clip(getattr(box, side).astype(float), -most, most) for box in (ours, theirs)
            )
            if not np.allclose(a, b):
                raise SpaceError(
                    f"{subject}: Observation spaces do not match: the agent has {saved}, and `env` "
                    f"has {offered}. Wrap the environment as in training, "
                    "or accept its bounds with "
                    "set={'observation_space': env.observation_space}"
                )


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
