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
from ._notebook import framed
from ._options import Allowed, Imports, Statistics, optional_whole, reading, whole, with_allowed
from ._progress import Progress
from ._signals import raising_signals
from ._vec_envs import is_made

REWARD = "rollout/ep_rew_mean"


@dataclass(frozen=True)
class Evaluation:
    """The raw rewards of some episodes."""

    mean_reward: float
    std_reward: float
    #: That of the mean. One episode gives none.
    standard_error: float | None
    rewards: list[float]

    def _repr_html_(self) -> str:
        return framed(_native.episodes_page(self.rewards), 600)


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
    env: Any = None,
    episodes: int = 10,
    *,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
    use_masking: bool = True,
    vecnormalize: Statistics = None,
    frame_stack: int | None = None,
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
        options = reading(
            call,
            vecnormalize,
            allow,
            set,
            drop,
            max_size,
            with_allowed(imports, allow),
            frame_stack,
        )
        settings = {
            "episodes": whole("episodes", episodes, 1),
            "seed": whole("seed", seed, 0),
            "max_steps": optional_whole("max_steps", max_steps, 1),
            "use_masking": use_masking,
            "deterministic": deterministic,
        }
        report = _native.evaluate(file, options, envs, settings, call.warn)
        return Evaluation(**report)


def resume(
    path: Source,
    out: Target,
    env: Any = None,
    timesteps: int | None = None,
    callback: Any = None,
    *,
    continue_run: bool = False,
    until: int | None = None,
    n_envs: int | None = None,
    seed: int | None = None,
    use_masking: bool = True,
    vecnormalize: Statistics = None,
    frame_stack: int | None = None,
    replay_buffer: Source | Literal[False] | None = None,
    refill: int | None = None,
    save_every: int | None = None,
    save_buffers: bool = False,
    keep: int | None = None,
    eval_episodes: int | None = None,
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

    `env` is an id, a gymnasium.Env or VectorEnv, an SB3 VecEnv, or a function that makes one. By
    default it is the one that the agent has on record. `callback` is an SB3 callback, a list of
    those, or a function. That gets what SB3 logs after each update, under its tags, and stops the
    run by returning False. The bar is shown in a terminal and in a notebook. False for
    `vecnormalize` or `replay_buffer` goes on without one. `continue_run` is --continue, and
    `eval_episodes` choose the best of the periodic saves.

    However the run ends, `out` is first written with the last finished update. Then Ctrl-C, another
    signal, or what the environment or the callback raised, comes through.
    """
    is_sb3s = callback is not None and not callable(callback)
    if is_sb3s and not (isinstance(callback, list) or hasattr(callback, "on_step")):
        raise TypeError(
            f"callback must be a function or an SB3 callback, not {type(callback).__name__}"
        )
    if is_sb3s and (save_every or continue_run or until):
        raise Error(
            "with an SB3 callback there is no save_every, continue_run or until; "
            "CheckpointCallback saves on the way"
        )
    if (save_every or continue_run) and not is_path(out):
        raise Error("save_every and continue_run need a path as `out`")
    if (keep or eval_episodes) and not save_every:
        raise Error("keep and eval_episodes need save_every")
    if eval_episodes and is_made(env):
        raise Error("eval_episodes needs a second environment; pass an id or a function as `env`")
    with raising_signals(), Call() as call:
        old, new = call.source(path), call.target(zipped(out), force)
        envs = Environments(call, env, n_envs)
        settings = {
            "timesteps": optional_whole("timesteps", timesteps, 1),
            "until": optional_whole("until", until, 1),
            "replay_buffer": call.source(replay_buffer, "buffer.pkl") if replay_buffer else None,
            "without_replay_buffer": replay_buffer is False,
            "refill": optional_whole("refill", refill, 0),
            "save_every": optional_whole("save_every", save_every, 1),
            "save_buffers": save_buffers,
            "keep": optional_whole("keep", keep, 1),
            "continues": continue_run,
            "eval_episodes": optional_whole("eval_episodes", eval_episodes, 1),
            "tensorboard": tensorboard,
            "force": force,
            "use_masking": use_masking,
            "seed": optional_whole("seed", seed, 0),
            "threads": optional_whole("threads", threads, 1),
        }
        options = reading(
            call,
            vecnormalize,
            allow,
            set,
            drop,
            max_size,
            with_allowed(imports, allow),
            frame_stack,
        )
        if is_sb3s:
            from ._callbacks import resume_in_sb3

            return Resumed(
                *resume_in_sb3(
                    call, old, new, options, settings, envs, callback, bool(progress_bar)
                )
            )
        judges = Environments(call, env, None) if eval_episodes else None
        run = _native.Run(old, new, options, settings, envs, judges)
        call.stack.callback(run.release)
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
