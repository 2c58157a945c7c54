"""resume() with SB3's callbacks, which need a live model and SB3's own loop."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from . import _native
from ._call import Call
from ._environments import Environments, normalizer_of
from ._errors import Error
from ._jobs import inspect
from ._learn import learn
from ._load import load
from ._save import save
from ._spaces import NORMALIZER_SWITCHES
from ._vec_envs import is_env, is_monitor, is_vec_env, layers


def resume_in_sb3(
    call: Call,
    old: str,
    new: str,
    options: _native.Reading,
    settings: dict[str, Any],
    envs: Environments,
    callback: Any,
    progress_bar: bool,
) -> tuple[int, float, float | None, int]:
    """Returns the fields of `Resumed`."""
    _native.check_output(old, new, options, settings["force"])
    # A run of no steps makes the edits, and finds or refills the replay buffer.
    start = call.temporary("start.zip", call.subject)
    run = _native.Run(old, start, options, {**settings, "tensorboard": None}, envs, None)
    run.save()
    for text, is_warning in run.take_notices():
        if is_warning:
            call.warn(text)
    steps, seed, recipe = (
        round(run.last_step - run.num_timesteps),
        run.seed,
        run.record and json.loads(run.record),
    )
    del run

    summary = inspect(start)
    made = envs.all(
        summary["attributes"].get("n_envs", 1) if envs.count is None else envs.count, recipe
    )
    # A refilled buffer does not end in the agent's last observation, so load() would not find it.
    buffer = next(Path(start).parent.glob("*.replay_buffer.pkl"), None)
    venv = vectorized(made, summary)
    model = load(start, venv, replay_buffer=buffer, device="cpu", seed=seed)
    if settings["tensorboard"] is not None:
        folder = os.fspath(settings["tensorboard"])
        model.set_logger(Logger(folder, [TensorBoardOutputFormat(folder)]))
    masking = (
        {"use_masking": False}
        if not settings["use_masking"] and summary["algorithm"] == "MaskablePPO"
        else {}
    )
    first, started = model.num_timesteps, time.perf_counter()
    try:
        learn(
            model,
            steps,
            callback,
            reset_num_timesteps=False,
            progress_bar=progress_bar,
            threads=settings["threads"],
            **masking,
        )
    finally:
        seconds = time.perf_counter() - started
        write(call, model, new, settings["force"])
    rewards = [episode["r"] for episode in model.ep_info_buffer or ()]
    return (
        model.num_timesteps,
        (model.num_timesteps - first) / seconds,
        float(np.mean(rewards)) if rewards else None,
        seed,
    )


def vectorized(envs: list[Any], summary: dict[str, Any]) -> Any:
    """With the frames that the agent has on record. load() gives a VecNormalize its statistics."""
    if is_vec_env(envs[0]):
        # The run before has turned it off.
        if (normalizer := normalizer_of(envs[0])) is not None and not summary["has_statistics"]:
            vars(normalizer).update(dict.fromkeys(NORMALIZER_SWITCHES, False))
        return envs[0]
    record = summary["environment"] or {}
    if not is_env(envs[0]) or record.get("joins_goal"):
        raise Error(
            "SB3's callbacks need an environment that SB3 itself takes: a gymnasium.Env or a "
            "VecEnv with the agent's spaces"
        )
    monitored = [env if any(map(is_monitor, layers(env))) else Monitor(env) for env in envs]
    venv = DummyVecEnv([lambda env=env: env for env in monitored])
    if record.get("normalizes_frames"):
        venv = VecNormalize(venv)
    return VecFrameStack(venv, record["frame_stack"]) if record.get("frame_stack") else venv


def write(call: Call, model: Any, new: str, force: bool) -> None:
    end = call.temporary("end.zip", "the model")
    save(model, end)
    buffer = None
    if getattr(model, "replay_buffer", None) is not None:
        model.save_replay_buffer(buffer := call.temporary("buffer.pkl", "the replay buffer"))
    _native.place(end, buffer, new, force)
