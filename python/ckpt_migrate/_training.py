"""Resuming and evaluating, on environments in this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._call import Call, Source, StrPath, Target, is_path, zipped
from ._environments import Environments
from ._errors import Error
from ._options import Imports, with_allowed, Allowed, Statistics, reading
from ._progress import Progress

REWARD = "rollout/ep_rew_mean"


@dataclass(frozen=True)
class Evaluation:
    """The raw rewards of some episodes, with deterministic actions."""

    mean_reward: float
    std_reward: float
    #: That of the mean. One episode gives none.
    standard_error: float | None
    rewards: list[float]


@dataclass(frozen=True)
class Resumed:
    """Where a run has ended."""

    num_timesteps: int
    steps_per_second: float
    #: That of the last episodes of training, if any has ended.
    mean_reward: float | None
    #: Pass it as `seed` to repeat the run.
    seed: int


def evaluate(
    path: Source,
    env: Any,
    episodes: int = 10,
    *,
    seed: int = 0,
    max_steps: int | None = None,
    use_masking: bool = True,
    vecnormalize: Statistics = None,
    allow: Allowed = (),
    imports: Imports = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    max_size: int | str | None = None,
) -> Evaluation:
    """Plays episodes, as ckpt-eval does. The arguments are as for resume().

    `max_steps` cuts each episode off.
    """
    with Call() as call:
        file = call.source(path)
        envs = Environments(call, env, None)
        options = reading(call, vecnormalize, allow, set, drop, max_size, with_allowed(imports, allow))
        settings = {
            "episodes": whole("episodes", episodes, 1),
            "seed": whole("seed", seed, 0),
            "max_steps": None if max_steps is None else whole("max_steps", max_steps, 1),
            "use_masking": use_masking,
        }
        report = _native.evaluate(file, options, lambda _: envs.start(1), settings, call.warn)
        return Evaluation(**report)


def resume(
    path: Source,
    out: Target,
    env: Any,
    timesteps: int | None = None,
    callback: Callable[[dict[str, float]], object] | None = None,
    *,
    until: int | None = None,
    n_envs: int | None = None,
    seed: int | None = None,
    use_masking: bool = True,
    vecnormalize: Statistics = None,
    replay_buffer: Source | Literal[False] | None = None,
    refill: int | None = None,
    save_every: int | None = None,
    save_buffers: bool = False,
    tensorboard: StrPath | None = None,
    progress_bar: bool | None = None,
    threads: int | None = None,
    allow: Allowed = (),
    imports: Imports = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    force: bool = False,
    max_size: int | str | None = None,
) -> Resumed:
    """Resumes training the agent in `path`, and writes it to `out`, as ckpt-resume does.

    `env` is an id, a gymnasium.Env, an SB3 VecEnv, or a function that makes one. After each update
    `callback` gets what SB3 logs, under its tags, and stops the run by returning False. The bar is
    shown in a terminal and in a notebook. False for `vecnormalize` or `replay_buffer` goes on
    without one.

    However the run ends, `out` is first written with the last finished update. Then Ctrl-C, or what
    the environment or the callback raised, comes through.
    """
    if callback is not None and not callable(callback):
        raise TypeError("callback must be a function of the logged values, not an SB3 callback")
    if save_every and not is_path(out):
        raise Error("save_every needs a path as `out`")
    with Call() as call:
        old, new = call.source(path), call.target(zipped(out), force)
        envs = Environments(call, env, n_envs)
        settings = {
            "timesteps": None if timesteps is None else whole("timesteps", timesteps, 1),
            "until": None if until is None else whole("until", until, 1),
            "replay_buffer": call.source(replay_buffer, "buffer.pkl") if replay_buffer else None,
            "without_replay_buffer": replay_buffer is False,
            "refill": None if refill is None else whole("refill", refill, 0),
            "save_every": None if save_every is None else whole("save_every", save_every, 1),
            "save_buffers": save_buffers,
            "tensorboard": tensorboard,
            "force": force,
            "use_masking": use_masking,
            "seed": None if seed is None else whole("seed", seed, 0),
            "threads": None if threads is None else whole("threads", threads, 1),
        }
        options = reading(call, vecnormalize, allow, set, drop, max_size, with_allowed(imports, allow))
        run = _native.Run(old, new, options, settings, envs.start)
        progress = Progress(run.num_timesteps, run.last_step, progress_bar)
        tell(call, run, progress)
        try:
            reward = train(call, run, progress, callback)
        finally:
            run.save()
            progress.end_line()
            tell(call, run, progress)
        if not is_path(out) and os.path.exists(new.replace("model.zip", "model.replay_buffer.pkl")):
            call.warn("the replay buffer is not saved, since `out` is not a path")
        return Resumed(run.num_timesteps, run.steps_per_second, reward, run.seed)


def train(
    call: Call,
    run: _native.Run,
    progress: Progress,
    callback: Callable[[dict[str, float]], object] | None,
) -> float | None:
    """Returns the last mean reward."""
    reward = None
    while run.num_timesteps < run.last_step:
        logged = dict(run.update())
        logged["time/fps"] = run.steps_per_second
        logged["time/total_timesteps"] = logged["num_timesteps"] = run.num_timesteps
        reward = logged.get(REWARD)
        progress.show(run.num_timesteps, run.steps_per_second, reward)
        tell(call, run, progress)
        verdict = callback(logged) if callback else None
        if verdict is not None and not verdict:
            break
    return reward


def tell(call: Call, run: _native.Run, progress: Progress) -> None:
    for text, is_warning in run.take_notices():
        if is_warning:
            progress.end_line()
            call.warn(text)
        else:
            progress.note(call.shown(text))


def whole(name: str, number: Any, least: int) -> int:
    """People write 1e5."""
    if isinstance(number, (str, bool)) or not least <= number < 2**63 or number != int(number):
        raise Error(f"{name} must be a whole number from {least} on, not {number!r}")
    return int(number)
