"""Hands SB3 a migrated copy of a checkpoint, so that it never sees the original."""

from __future__ import annotations

import importlib
import os
import pickle
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._programs import Allowed, Error, RefusedError, StrPath, allow_flags, dotted, findings, listed, migrate, run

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
    **kwargs: Any,
) -> BaseAlgorithm:
    """Returns the model in `path`, of the right class of SB3 or sb3-contrib, without running any of the file.

    `allow`, `set`, `drop` and `vecnormalize` are as for migrate(), and other arguments, such as `device`, go to SB3's load().
    The model takes the observation bounds of `env`. If there are statistics, `env` is wrapped in their VecNormalize,
    or the one that it has takes them. Whatever is lost on the way gives a warning.
    """
    import stable_baselines3

    with tempfile.TemporaryDirectory() as folder:
        copy, twin = os.path.join(folder, "model.zip"), os.path.join(folder, "model.vecnormalize.pkl")
        release = ".".join(stable_baselines3.__version__.split(".")[:2])
        try:
            allow = allow if isinstance(allow, Mapping) else with_old_names(path, listed(allow))
            found = migrate(path, copy, allow=allow, set=set, drop=drop, vecnormalize=vecnormalize, format="sb3", sb3=release)
        except RefusedError as refusal:
            raise reworded(path, refusal) from None
        _, summary, _ = run("ckpt-inspect", ["--json"], [copy])
        if not summary:
            raise Error(f"{os.fspath(path)} is not one model")
        name = summary["algorithm"]
        algorithm = getattr(stable_baselines3, name, None) or getattr(importlib.import_module("sb3_contrib"), name)

        is_normalized = False
        if env is not None:
            env = fitted(env, copy, twin if os.path.exists(twin) else None, kwargs)
            is_normalized = stable_baselines3.common.vec_env.unwrap_vec_normalize(env) is not None
        for finding in found:
            if finding.outcome == "loss" or (finding.rule == "missing-statistics" and not is_normalized):
                warnings.warn(f"{os.fspath(path)}: {finding.key} {finding.message}", stacklevel=2)
        if env is None and os.path.exists(twin):
            warnings.warn(f"{os.fspath(path)}: the model needs normalised observations; pass env to get its VecNormalize", stacklevel=2)
        return algorithm.load(copy, env=env, **kwargs)


def with_old_names(path: StrPath, allow: list[type | str]) -> list[type | str]:
    """A class that a script saved is `__main__.Name` in the file. That can only mean the allowed class of that name."""
    classes = [entry for entry in allow if isinstance(entry, type)]
    report = run("ckpt-lint", ["--format=json", "--no-config", *allow_flags(allow)], [path])[1] if classes else {}
    wanted = [finding.remedy[1] for finding in findings(report) if finding.remedy[:1] == ("--allow",)]
    matches = {old: [new for new in classes if new.__name__ == old.rpartition(".")[2]] for old in wanted}
    return [*allow, *(f"{old}={dotted(new[0])}" for old, new in matches.items() if len(new) == 1)]


def reworded(path: StrPath, refusal: RefusedError) -> RefusedError:
    """The program's advice is a command for a temporary file, where the caller needs arguments."""
    lines = [f"{os.fspath(path)} was refused:"]
    for finding in (finding for finding in refusal.findings if finding.outcome == "refused"):
        flag, value = (*finding.remedy, "", "")[:2]
        key, _, text = value.partition("=")
        advice = {"--allow": f"allow=[{value!r}]", "--drop": f"drop=[{value!r}]", "--set": f"set={ {key: text}!r}"}.get(flag)
        lines.append(f"  {finding.key} {finding.message}" + (f"; pass {advice}" if advice else ""))
    return RefusedError("\n".join(lines), refusal.findings)


def fitted(env: Any, archive: str, statistics: str | None, kwargs: dict[str, Any]) -> Any:
    """Wraps `env` as training did, and has `kwargs` give the model its observation bounds."""
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.base_class import BaseAlgorithm, maybe_make_env
    from stable_baselines3.common.save_util import load_from_zip_file

    env = maybe_make_env(env, verbose=0)
    if statistics is not None:
        if not isinstance(env, vec_env.VecEnv):
            monitored = BaseAlgorithm._wrap_env(env)
            env = monitored.venv if isinstance(monitored, vec_env.VecTransposeImage) else monitored
        with open(statistics, "rb") as file:
            normalizer = pickle.load(file)  # our own output, which names only SB3's and Gymnasium's classes
        existing = vec_env.unwrap_vec_normalize(env)
        if existing is not None:
            existing.ret_rms = normalizer.ret_rms
            if normalizer.norm_obs:
                existing.obs_rms = normalizer.obs_rms
        else:
            normalizer.observation_space = with_bounds(normalizer.observation_space, env.observation_space)
            normalizer.set_venv(env)
            env = normalizer
    env = BaseAlgorithm._wrap_env(env)
    saved = load_from_zip_file(archive, device="cpu")[0]["observation_space"]
    kwargs["custom_objects"] = {"observation_space": with_bounds(saved, env.observation_space), **(kwargs.get("custom_objects") or {})}
    return env


def with_bounds(saved: Any, offered: Any) -> Any:
    """`saved` with the bounds of `offered`, where nothing else differs. The keys keep their order, which the weights follow."""
    from gymnasium import spaces
    from stable_baselines3.common.preprocessing import is_image_space

    if isinstance(saved, spaces.Dict) and isinstance(offered, spaces.Dict):
        return spaces.Dict([(key, with_bounds(part, offered.spaces.get(key))) for key, part in saved.spaces.items()])
    are_boxes = isinstance(saved, spaces.Box) and isinstance(offered, spaces.Box)
    return offered if are_boxes and saved.shape == offered.shape and is_image_space(saved) == is_image_space(offered) else saved
