"""A process that makes a share of the environments, and serves them over its pipes.

A request has its uint32 length in front. An answer has "+" and its length, "*" and the length of
what lies in shared memory, or "-" and the length of a text that says what failed.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import select
import signal
import struct
import sys
import threading
import time
import traceback
from typing import TYPE_CHECKING, Any, BinaryIO, Callable

from ._vec_envs import (
    Plain,
    Served,
    Vectorized,
    from_vector,
    is_env,
    is_vec_env,
    is_vector_env,
    layers,
)

if TYPE_CHECKING:
    from ._bridge import Server

# Waking a core can take longer than a step, so a request is first awaited awake, for this long.
VIGIL_SECONDS = 300e-6
LONGEST_REST = 64
#: A vigil of this length has yielded its core to other work, where a sleeper would have been woken.
LOST_CORE_SECONDS = 1e-3
#: There is then no vigil for this long.
BUSY_REST_SECONDS = 0.25
#: A larger answer could fill the pipe, and hold this process up until the trainer reads it.
LARGEST_PIPED = 16384
#: A further process pays once it takes this much of each step off the others.
WORTHWHILE_SECONDS = 100e-6
TRIAL_STEPS = 9
#: Their environments and wrappers leave no trace outside themselves, and share no state.
SIMULATORS = (
    "ale_py.",
    "ckpt_bridge._wrappers",
    "gymnasium.envs.",
    "gymnasium.wrappers.",
    "gymnasium_robotics.",
    "highway_env.",
    "minigrid.",
    "panda_gym.",
    "pybullet_envs_gymnasium.",
    "stable_baselines3.common.atari_wrappers",
)
pack_head = struct.Struct("<cI").pack


def maker(job: dict[str, Any]) -> Callable[[], Any]:
    from . import _recipes

    if job["is_named"]:
        sys.path.insert(0, "")
    rendering = {"render_mode": "rgb_array"} if job["video"] else {}
    if job["factory"] is None:
        return lambda: _recipes.make(job["environment"], **rendering)
    module, _, attribute = job["factory"].partition(":")
    if not attribute:
        raise ValueError(f"expected module:function, not {job['factory']}")
    factory = getattr(importlib.import_module(module), attribute)
    offered = {"n_envs": job["count"], **rendering}
    arguments = {
        name: offered[name] for name in inspect.signature(factory).parameters if name in offered
    }
    return lambda: factory(**arguments)


def share(job: dict[str, Any], workers: int) -> range:
    return range(
        job["count"] * job["worker"] // workers, job["count"] * (job["worker"] + 1) // workers
    )


def make(job: dict[str, Any]) -> tuple[Served, int]:
    """This process's environments, and how many processes there are to be."""
    make_one = maker(job)
    first = make_one()
    if is_vec_env(first):
        return Vectorized(first, lambda text: print(f"warning: {text}", file=sys.stderr)), 1
    if is_vector_env(first):
        return from_vector(first), 1
    if not is_env(first):
        raise TypeError(
            f"{job['factory']} returned {type(first).__name__}, which is neither a gymnasium.Env, "
            "a VectorEnv nor an SB3 VecEnv"
        )
    seconds = step_seconds(first) if job["worker"] == 0 and job["count"] > 1 else 0.0
    worthwhile = min(job["cores"], int(job["count"] * seconds / WORTHWHILE_SECONDS))
    workers = max(1, min(job["workers"] or worthwhile, job["count"]))
    own = share(job, workers)
    envs = [first]
    # A factory may count its calls, so every process makes the same ones up to its own.
    for index in range(1, own.stop if job["factory"] else len(own)):
        if job["factory"] and index <= own.start:
            envs.pop().close()
        envs.append(make_one())
        if envs[-1] is first:
            raise ValueError(f"{job['factory']} must return a new environment each time")
    return Plain(envs), workers


def step_seconds(env: Any) -> float:
    """The median of some trial steps, or 0 where steps that nobody asked for could do harm."""
    for layer in layers(env):
        module = type(layer).__module__
        if (
            not module.startswith(SIMULATORS)
            or module.endswith("rendering")
            or layer.render_mode == "human"
        ):
            return 0.0
    env.reset(seed=0)
    env.action_space.seed(0)
    seconds = []
    for action in [env.action_space.sample() for _ in range(TRIAL_STEPS)]:
        start = time.perf_counter()
        outcome = env.step(action)
        seconds.append(time.perf_counter() - start)
        if any(outcome[2:4]):
            env.reset()
    return sorted(seconds)[TRIAL_STEPS // 2]


def start(job: dict[str, Any]) -> Server:
    from ._bridge import Server
    from ._recipes import record_of

    if job["video"]:
        # No display is needed, if the renderers are told before they are imported.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        if sys.platform == "linux" and "DISPLAY" not in os.environ:
            os.environ.setdefault("MUJOCO_GL", "egl")
    envs, workers = make(job)
    if job["video"]:
        from ._video import film

        envs = film(envs, job["video"])
    server = Server(envs, record_of(envs, job["environment"]))
    server.hello["workers"] = workers
    return server


def serve(server: Server, requests: BinaryIO, answers: BinaryIO, shared: BinaryIO | None) -> None:
    vigil = Vigil(requests) if hasattr(select, "poll") else None
    while head := requests.read(4):
        answer = server.answer(requests.read(int.from_bytes(head, "little")))
        if shared and len(answer) > LARGEST_PIPED and is_written(shared, answer):
            answers.write(pack_head(b"*", len(answer)))
        else:
            answers.write(pack_head(b"+", len(answer)) + answer)
        answers.flush()
        if vigil:
            vigil.keep()


def is_written(shared: BinaryIO, answer: bytes) -> bool:
    """A container may have little shared memory."""
    with contextlib.suppress(OSError):
        shared.seek(0)
        return shared.write(answer) == len(answer)
    return False


class Vigil:
    """Stays awake for the next request, as long as that pays."""

    def __init__(self, requests: BinaryIO) -> None:
        self.watcher = select.poll()
        self.watcher.register(requests, select.POLLIN)
        # After each vigil in vain, twice as many requests are awaited asleep.
        self.asleep = self.rest = 0
        self.busy_until = 0.0

    def keep(self) -> None:
        if self.asleep:
            self.asleep -= 1
            return
        start = now = time.perf_counter()
        while start >= self.busy_until and not self.watcher.poll(0):
            if now - start > VIGIL_SECONDS:
                self.asleep = self.rest
                self.rest = min(2 * self.rest + 1, LONGEST_REST)
                return
            # The trainer, or another worker, may be waiting for this core.
            os.sched_yield()
            now = time.perf_counter()
            if now - start > LOST_CORE_SECONDS:
                self.busy_until = now + BUSY_REST_SECONDS
        self.rest = 0


def leave_with(parent: int) -> None:
    """A killed trainer cannot end us, and a hung environment would never see the closed pipe."""
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(2)
    if hasattr(os, "killpg"):
        # The trainer gave us a group of our own, which any workers are in.
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def main(job: dict[str, Any]) -> None:
    threading.Thread(target=leave_with, args=(os.getppid(),), daemon=True).start()
    # Ctrl-C, Ctrl-Break and a scheduler's warning are for the trainer, which saves and then closes
    # our pipe.
    # Outside the terminal's own group, printing could stop us with SIGTTOU.
    for name in ("SIGINT", "SIGBREAK", "SIGUSR1", "SIGTTOU"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    # An environment may print or read, so the pipes move to descriptors of their own.
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):
        # A forked worker that held the pipe open would hide our death from the trainer.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, answers.fileno()))
    shared = open(job["shared"], "r+b", buffering=0) if job["shared"] else None  # noqa: SIM115
    answers.write(b"ckpt-resume bridge\n")
    answers.flush()
    try:
        # All processes import at once, and then make their environments in turn.
        importlib.import_module("gymnasium")
        requests.peek(1)
        server = start(job)
        serve(server, requests, answers, shared)
    except Exception as error:
        if not getattr(error, "is_explained", False):
            traceback.print_exc()
        kind = "" if getattr(error, "is_explained", False) else f"{type(error).__name__}: "
        text = " ".join(f"{kind}{error}".split()).encode(errors="replace")
        answers.write(pack_head(b"-", len(text)) + text)
        answers.flush()
        sys.exit(1)
    server.envs.close()
