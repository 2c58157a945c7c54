"""Hands SB3 a migrated copy of a checkpoint, so that it never sees the original."""

from __future__ import annotations

import functools
import importlib
import json
import os
import pickle
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._programs import (
    Allowed,
    Error,
    Finding,
    RefusedError,
    StrPath,
    allow_flags,
    dotted,
    findings,
    listed,
    migrate,
    run,
    size_flags,
)

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


def load(
    path: StrPath,
    env: Any = None,
    *,
    allow: Allowed = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    vecnormalize: StrPath | None = None,
    max_size: int | str | None = None,
    **kwargs: Any,
) -> BaseAlgorithm:
    """Returns the model in `path`, as the right class of SB3 or sb3-contrib, and runs none of it.

    `allow`, `set`, `drop`, `vecnormalize` and `max_size` are as for migrate(). Other arguments,
    such as `device`, go to SB3's load(). The model takes the observation bounds of `env`. If there
    are statistics, `env` is wrapped in their VecNormalize, or the one that it has takes them and
    their settings. Whatever is lost on the way gives a warning. A class that cannot be imported
    raises Error, where SB3 would build its default in that place.
    """
    import stable_baselines3

    with tempfile.TemporaryDirectory() as folder:
        copy, twin = (
            os.path.join(folder, "model.zip"),
            os.path.join(folder, "model.vecnormalize.pkl"),
        )
        release = ".".join(stable_baselines3.__version__.split(".")[:2])
        try:
            allow = (
                allow
                if isinstance(allow, Mapping)
                else with_old_names(path, listed(allow), max_size)
            )
            found = migrate(
                path,
                copy,
                allow=allow,
                set=set,
                drop=drop,
                vecnormalize=vecnormalize,
                format="sb3",
                sb3=release,
                max_size=max_size,
            )
        except RefusedError as refusal:
            raise reworded(path, refusal) from None
        _, summary, _ = run("ckpt-inspect", ["--json", *size_flags(max_size)], [copy])
        if not summary:
            raise Error(f"{os.fspath(path)} is not one model")
        name = summary["algorithm"]
        algorithm = getattr(stable_baselines3, name, None) or getattr(
            importlib.import_module("sb3_contrib"), name
        )
        check_classes(path, summary["refused"])
        saved = read_data(path, copy)

        is_normalized = False
        if env is not None:
            env = fitted(
                env, saved["observation_space"], twin if os.path.exists(twin) else None, kwargs
            )
            is_normalized = has_statistics(env)
        for finding in found:
            if is_worth_a_warning(finding, is_normalized):
                advice = f"; {argument_for(finding)} changes that" if argument_for(finding) else ""
                warnings.warn(
                    f"{os.fspath(path)}: {finding.key} {finding.message}{advice}", stacklevel=2
                )
        if env is None and os.path.exists(twin):
            warnings.warn(
                f"{os.fspath(path)}: the model needs normalised observations; "
                "pass env to get its VecNormalize",
                stacklevel=2,
            )
        return algorithm.load(copy, env=env, **kwargs)


def has_statistics(env: Any) -> bool:
    """A VecNormalize that has seen no step is no stand-in for the one of training."""
    from stable_baselines3.common.vec_env import unwrap_vec_normalize

    wrapper = unwrap_vec_normalize(env)
    if wrapper is None:
        return False
    observations = vars(wrapper).get("obs_rms") or {}
    moments = list(observations.values()) if isinstance(observations, dict) else [observations]
    return any(each.count > 1 + env.num_envs for each in [*moments, wrapper.ret_rms])


def is_worth_a_warning(finding: Finding, is_normalized: bool) -> bool:
    if finding.rule == "missing-statistics":
        return not is_normalized
    if finding.rule == "type-changed":
        # SB3's notes on the last steps, and the statistics, which are only ever computed with.
        return not finding.key.startswith(("_", "ep_", "statistics"))
    if finding.rule in ("random-generator", "follows-edit"):
        return False
    return (
        finding.outcome == "loss"
        or finding.rule in ("statistics-mismatch", "odd-setting")
        or "_orig_mod." in finding.message
    )


def check_classes(path: StrPath, classes: list[dict[str, Any]]) -> None:
    """Each class of the caller's must be where the archive names it. SB3 would only warn, and build
    its own in that place.
    """
    for needed in classes:
        if needed["rule"] != "user-class":
            continue
        name = needed["remedy"][-1]
        module, _, qualified = name.partition(":") if ":" in name else name.rpartition(".")
        try:
            functools.reduce(getattr, qualified.split("."), importlib.import_module(module))
        except (ImportError, AttributeError) as error:
            advice = f"define it there first, or pass allow={{{name!r}: YourClass}}"
            raise Error(
                f"{os.fspath(path)}: {needed['key']} needs the class {name}, "
                f"which cannot be imported ({error}); {advice}"
            ) from error


def read_data(path: StrPath, archive: str) -> dict[str, Any]:
    """SB3 leaves out an attribute that it cannot build, and then takes its default."""
    from stable_baselines3.common.save_util import json_to_data

    with zipfile.ZipFile(archive) as members:
        text = members.read("data").decode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data: dict[str, Any] = json_to_data(text)
    missing = [key for key in json.loads(text) if key not in data]
    if missing:
        causes = " ".join(str(warning.message).rpartition("Exception: ")[2] for warning in caught)
        raise Error(f"{os.fspath(path)}: SB3 cannot build {', '.join(missing)} here: {causes}")
    return data


def with_old_names(
    path: StrPath, allow: list[type | str], max_size: int | str | None
) -> list[type | str]:
    """A class that a script saved is `__main__.Name` in the file. That can only mean the allowed
    class of that name.
    """
    classes = [entry for entry in allow if isinstance(entry, type)]
    flags = ["--format=json", "--no-config", *allow_flags(allow), *size_flags(max_size)]
    report = run("ckpt-lint", flags, [path])[1] if classes else {}
    wanted = [
        finding.remedy[1] for finding in findings(report) if finding.remedy[:1] == ("--allow",)
    ]
    matches = {
        old: [new for new in classes if new.__name__ == old.rpartition(".")[2]] for old in wanted
    }
    return [*allow, *(f"{old}={dotted(new[0])}" for old, new in matches.items() if len(new) == 1)]


def argument_for(finding: Finding) -> str | None:
    """A finding's remedy, as an argument of load()."""
    flag, value = (*finding.remedy, "", "")[:2]
    key, _, text = value.partition("=")
    arguments = {
        "--allow": f"allow=[{value!r}]",
        "--drop": f"drop=[{value!r}]",
        "--set": f"set={ {key: text}!r}",
        "--vecnormalize": f"vecnormalize={value!r}",
    }
    return arguments.get(flag)


def reworded(path: StrPath, refusal: RefusedError) -> RefusedError:
    """The program's advice is a command for a temporary file, where the caller needs arguments."""
    lines = [f"{os.fspath(path)} was refused:"]
    for finding in (finding for finding in refusal.findings if finding.outcome == "refused"):
        advice = argument_for(finding)
        lines.append(f"  {finding.key} {finding.message}" + (f"; pass {advice}" if advice else ""))
    return RefusedError("\n".join(lines), refusal.findings)


def take_statistics(wrapper: Any, saved: Any) -> None:
    """Gives a VecNormalize all that decides how the saved one normalised. Whether it goes on
    learning is the caller's choice.
    """
    if type(wrapper) is not type(saved):
        warnings.warn(
            f"the statistics are those of a {type(saved).__name__}, "
            f"and go into a {type(wrapper).__name__}",
            stacklevel=4,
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
        warnings.warn(
            "the statistics were saved with training=False, "
            "and the wrapper of `env` will go on changing them",
            stacklevel=4,
        )


def fitted(env: Any, saved: Any, statistics: str | None, kwargs: dict[str, Any]) -> Any:
    """Wraps `env` as training did, and has `kwargs` give its bounds to the model's observation
    space, `saved`.
    """
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.base_class import BaseAlgorithm, maybe_make_env

    env = maybe_make_env(env, verbose=0)
    if statistics is not None:
        if not isinstance(env, vec_env.VecEnv):
            monitored = BaseAlgorithm._wrap_env(env)
            env = monitored.venv if isinstance(monitored, vec_env.VecTransposeImage) else monitored
        with open(statistics, "rb") as file:
            normalizer = pickle.load(
                file
            )  # our own output, which names only SB3's, Gymnasium's and allowed classes
        existing = vec_env.unwrap_vec_normalize(env)
        if existing is not None:
            take_statistics(existing, normalizer)
        else:
            normalizer.observation_space = with_bounds(
                normalizer.observation_space, env.observation_space
            )
            normalizer.set_venv(env)
            env = normalizer
    env = BaseAlgorithm._wrap_env(env)
    kwargs["custom_objects"] = {
        "observation_space": with_bounds(saved, env.observation_space),
        **(kwargs.get("custom_objects") or {}),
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
