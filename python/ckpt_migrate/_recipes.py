"""From the record of an environment to that environment, and back.

The library checks a record before it comes here. Nothing is imported but what the tables below
name.
"""

from __future__ import annotations

import importlib
import json
import re
from typing import Any, Callable

import gymnasium

from . import _wrappers
from ._vec_envs import Plain, Served, Vectorized, is_monitor, layers, sb3

#: A pattern of ids, the module that registers them, and what to install.
SIMULATORS = (
    (r"ALE/.*|.*(NoFrameskip|Deterministic)-v\d", "ale_py", "ale-py opencv-python-headless"),
    (r".*BulletEnv-v\d", "pybullet_envs_gymnasium", "pybullet_envs_gymnasium"),
    (r"Panda.*", "panda_gym", "panda-gym"),
    (r"(Fetch|Hand|AdroitHand|PointMaze|AntMaze).*", "gymnasium_robotics", "gymnasium-robotics"),
    (r"(parking|highway|merge|roundabout|intersection|racetrack).*", "highway_env", "highway-env"),
    (r"(MiniGrid|BabyAI)-.*", "minigrid", "minigrid"),
)
#: Gymnasium's own simulators, by a part of their entry point.
EXTRAS = {".box2d": "box2d pygame", ".mujoco": '"gymnasium[mujoco]"'}

#: For each wrapper of `_wrappers`, and of SB3's for Atari: the attribute that holds each argument.
OWN = {
    "ActionNoiseWrapper": {"noise_std": "noise_std"},
    "ActionSmoothingWrapper": {"smoothing_coef": "smoothing_coef"},
    "DelayedRewardWrapper": {"delay": "delay"},
    "DoneOnSuccessWrapper": {"reward_offset": "reward_offset", "n_successes": "n_successes"},
    "FrameSkip": {"skip": "_skip"},
    "HistoryWrapper": {"horizon": "horizon"},
    "HistoryWrapperObsDict": {"horizon": "horizon"},
    "MaskVelocityWrapper": {},
    "TimeFeatureWrapper": {"max_steps": "_max_steps", "test_mode": "_test_mode"},
    "TruncatedOnSuccessWrapper": {"reward_offset": "reward_offset", "n_successes": "n_successes"},
}
OWN_MODULES = ("rl_zoo3.wrappers", "sb3_contrib.common.wrappers.time_feature", _wrappers.__name__)
ATARI = {
    "ClipRewardEnv": {},
    "EpisodicLifeEnv": {},
    "FireResetEnv": {},
    "MaxAndSkipEnv": {"skip": "_skip"},
    "NoopResetEnv": {"noop_max": "noop_max"},
    "StickyActionEnv": {"action_repeat_probability": "action_repeat_probability"},
    "WarpFrame": {"width": "width", "height": "height"},
}
TIME_LIMITS = (("gymnasium", "TimeLimit"), ("rl_zoo3", "PatchedTimeLimit"))
#: They change nothing. AtariWrapper only holds the others.
IDLE = (
    "AtariWrapper",
    "EpisodeEnds",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
)
IDLE_VEC = ("VecCheckNan", "VecMonitor", "VecNormalize", "VecTransposeImage", "VecVideoRecorder")


class Unavailable(ValueError):
    """The environment cannot be made here, and the message says what to do."""

    is_explained = True


def make(record: dict[str, Any], **rendering: str) -> Any:
    name, steps = record["id"], [(each["name"], each["arguments"]) for each in record["wrappers"]]
    # RL Zoo registers these when it is imported.
    plain = re.fullmatch(r"(\w+)NoVel(-v\d)", name)
    hides_velocity = plain is not None and plain[1] in _wrappers.VELOCITIES
    env = simulator(
        "".join(plain.groups()) if plain and hides_velocity else name,
        {**record["arguments"], **rendering},
    )
    if hides_velocity:
        env = _wrappers.MaskVelocityWrapper(env)
    if not steps:
        return env
    env = counter = _wrappers.EpisodeTotals(env)
    for wrapper, arguments in steps:
        try:
            env = wrapper_class(wrapper)(env, **fitted(wrapper, arguments))
        except (ImportError, AssertionError, gymnasium.error.DependencyNotInstalled) as error:
            if isinstance(error, AssertionError) and "opencv" not in str(error).lower():
                raise
            raise Unavailable(
                f"{wrapper} needs more packages ({error}): pip install stable-baselines3 "
                "opencv-python-headless"
            ) from error
    has_lives = any("was_real_done" in vars(layer) for layer in layers(env))
    return _wrappers.EpisodeEnds(env, counter, has_lives)


def wrapper_class(name: str) -> Callable[..., Any]:
    if name in OWN:
        owner, name = _wrappers, name.replace("ObsDict", "")
    elif name in ATARI or name == "AtariWrapper":
        owner = sb3("atari_wrappers")
    else:
        owner, name = gymnasium.wrappers, name.replace("YAMLCompat", "")
    found: Callable[..., Any] | None = getattr(owner, name, None)
    if found is None:
        raise Unavailable(
            f"Gymnasium {gymnasium.__version__} has no {name}: pip install --upgrade gymnasium"
        )
    return found


def fitted(wrapper: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """JSON has no tuples or arrays, and gym took one number for a square."""
    import numpy as np

    def fit(name: str, value: Any) -> Any:
        if name == "shape":
            return (
                tuple(value) if isinstance(value, list) else (value,) * (1 + ("Resize" in wrapper))
            )
        return (
            np.float32(value)
            if name.startswith(("min_", "max_")) and isinstance(value, list)
            else value
        )

    return {name: fit(name, value) for name, value in arguments.items()}


def simulator(name: str, arguments: dict[str, Any]) -> Any:
    if ":" in name:
        # Only the user can name such an id.
        return gymnasium.make(name, **arguments)
    for pattern, module, packages in SIMULATORS:
        if name not in gymnasium.registry and re.fullmatch(pattern, name):
            try:
                importlib.import_module(module)
            except ImportError as error:
                raise Unavailable(
                    f"{name} needs its simulator ({error}): pip install {packages}"
                ) from error
    if "-v" in name and not is_installed(name):
        family = name.rpartition("-v")[0] + "-v"
        others = [
            other
            for other in gymnasium.registry
            if other.startswith(family) and is_installed(other)
        ]
        if others:
            raise Unavailable(
                f"Gymnasium {gymnasium.__version__} does not make {name}. It has "
                f"{' and '.join(others)}. "
                "Another version may play differently, so name the one to use as the environment"
            )
        if name not in gymnasium.registry:
            raise Unavailable(
                f"{name} is not registered; name the environment as MODULE:{name}, with the "
                "module that registers it"
            )
    try:
        return gymnasium.make(name, **arguments)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        entry = str(getattr(gymnasium.registry.get(name), "entry_point", ""))
        for part, packages in EXTRAS.items():
            if f"gymnasium.envs{part}" in entry:
                raise Unavailable(f"{name} needs its simulator: pip install {packages}") from error
        raise


def is_installed(name: str) -> bool:
    """Gymnasium keeps a retired id, with a function of its own that only raises."""
    spec = gymnasium.registry.get(name)
    return spec is not None and not getattr(spec.entry_point, "__name__", "").startswith("_raise")


def record_of(envs: Served, made_from: dict[str, Any] | None = None) -> dict[str, Any] | None:
    """All that is needed to make `envs` again, or None. The library checks it in its turn."""
    if made_from is not None and isinstance(envs, Plain):
        spec = envs.envs[0].spec
        name = made_from["id"].rpartition(":")[2]
        return {**made_from, "id": name, "time_limit": getattr(spec, "max_episode_steps", None)}
    if isinstance(envs, Vectorized):
        return record_of_vec_env(envs.venv)
    return record_of_all(envs.envs) if isinstance(envs, Plain) else None


def record_of_vec_env(venv: Any) -> dict[str, Any] | None:
    stacks, is_known = [], True
    while "venv" in vars(venv):
        if type(venv) is sb3("vec_env").VecFrameStack:
            stacks.append(venv)
        else:
            is_known &= type(venv).__name__ in IDLE_VEC and type(venv).__module__.startswith(
                "stable_baselines3."
            )
        venv = venv.venv
    if not is_known or len(stacks) > 1 or not all(map(is_usual_stack, stacks)):
        return None
    record = record_of_all(venv.envs) if type(venv) is sb3("vec_env").DummyVecEnv else None
    if stacks:
        return {**(record or {}), "frame_stack": stacks[0].stacked_obs.n_stack}
    return record


def is_usual_stack(stack: Any) -> bool:
    """Whether it has the `channels_order` that SB3 chooses by itself."""
    usual = sb3("vec_env").VecFrameStack(stack.venv, stack.stacked_obs.n_stack)
    return bool(usual.observation_space == stack.observation_space)


def record_of_all(envs: list[Any]) -> dict[str, Any] | None:
    try:
        records = {json.dumps(record_of_env(env), allow_nan=False) for env in envs}
    except (AttributeError, KeyError, TypeError, ValueError):
        # It has a part that is not data.
        return None
    return json.loads(records.pop()) if len(records) == 1 else None


def record_of_env(env: Any) -> dict[str, Any] | None:
    *wrappers, _ = layers(env)
    spec = env.unwrapped.spec
    registered = gymnasium.registry[spec.id]
    arguments = {
        key: value
        for key, value in spec.kwargs.items()
        if key != "render_mode"
        and (key not in registered.kwargs or registered.kwargs[key] != value)
    }
    steps: list[dict[str, Any]] = []
    limit = None
    for layer in reversed(wrappers):
        module, name = type(layer).__module__, type(layer).__name__
        if is_monitor(layer) or (
            name in IDLE and module.startswith(("gymnasium.", "stable_baselines3.", *OWN_MODULES))
        ):
            continue
        # Importing RL Zoo puts its own in place of Gymnasium's.
        is_limit = (module.partition(".")[0], name) in TIME_LIMITS
        if is_limit and not steps and limit is None:
            limit = layer._max_episode_steps
            continue
        if module.startswith("gymnasium.wrappers."):
            given = layer._saved_kwargs
        else:
            table = (
                OWN
                if module in OWN_MODULES
                else ATARI
                if module.startswith("stable_baselines3.")
                else {}
            )
            given = {
                argument: getattr(layer, attribute) for argument, attribute in table[name].items()
            }
        steps.append({"name": name, "arguments": given})
    if limit != registered.max_episode_steps:
        # Gymnasium takes -1 for no limit.
        arguments["max_episode_steps"] = -1 if limit is None else limit
    return {
        "id": spec.id,
        "arguments": arguments,
        "wrappers": steps,
        "time_limit": getattr(env.spec, "max_episode_steps", None),
    }
