"""The Python end of ckpt-resume's bridge. Arguments: make|factory NAME COUNT raw|as-is

All numbers are little-endian. After the greeting, each answer starts with "+", or is "-" and a line that says what failed.
The first answer is a line of JSON with the count and the spaces.

    "r", uint64 seed      an observation for each environment
    "s", float32 actions  for each: 5 float64 (reward, end, episode reward, episode length or 0, success or -1),
                          the observation, and the last one of the episode if a time limit ended it

An observation is its parts in the space's order: bytes for a Box of uint8, float64 for a Box whose numbers
float32 cannot hold, and float32 for any other.
"""

from __future__ import annotations

import copy
import importlib
import inspect
import json
import os
import signal
import struct
import sys
import threading
import time
import traceback
from typing import Any, BinaryIO

RUNNING, TERMINATED, TRUNCATED = range(3)


class Plain:
    """Gymnasium environments with the part of SB3's VecEnv that we use, so that SB3 need not be installed."""

    def __init__(self, envs: list[Any]) -> None:
        self.envs, self.num_envs = envs, len(envs)
        self.observation_space, self.action_space = envs[0].observation_space, envs[0].action_space

    def stored(self, observation: Any) -> Any:
        """As SB3's DummyVecEnv keeps it: in the dtype of its space. It leaves an episode's last observation as it is."""
        import numpy as np

        space = self.observation_space
        if hasattr(space, "spaces"):
            return {
                key: np.asarray(observation[key], part.dtype) for key, part in space.spaces.items()
            }
        return np.asarray(observation, space.dtype)

    def begin(self, seed: int) -> list[Any]:
        return [self.stored(env.reset(seed=seed + index)[0]) for index, env in enumerate(self.envs)]

    def advance(self, actions: Any) -> list[tuple[Any, float, int, dict[str, Any], Any]]:
        """For each environment: the observation, the reward, the end, the info and the episode's last observation."""
        results = []
        for env, action in zip(self.envs, actions):
            observation, reward, terminated, truncated, info = env.step(action)
            end, last = TERMINATED if terminated else TRUNCATED if truncated else RUNNING, None
            if end:
                # An environment may reuse its array.
                last, observation = copy.deepcopy(observation), env.reset()[0]
            results.append((self.stored(observation), reward, end, info, last))
        return results

    def is_monitored(self) -> bool:
        return "stable_baselines3" in sys.modules and sb3("env_util").is_wrapped(
            self.envs[0], sb3("monitor").Monitor
        )

    def close(self) -> None:
        for env in self.envs:
            env.close()


class Vectorized:
    """An SB3 VecEnv, with the same methods as Plain."""

    def __init__(self, venv: Any, is_raw: bool) -> None:
        self.venv, self.num_envs, self.close = venv, venv.num_envs, venv.close
        self.observation_space, self.action_space = venv.observation_space, venv.action_space
        normalizer = sb3("vec_env").unwrap_vec_normalize(venv)
        if normalizer is not None and is_raw:
            normalizer.norm_obs = normalizer.norm_reward = normalizer.training = False
        elif normalizer is not None:
            print(
                "warning: the factory's own VecNormalize is in use, and its statistics are not saved",
                file=sys.stderr,
            )

    def rows(self, batch: Any) -> list[Any]:
        return (
            [{key: part[index] for key, part in batch.items()} for index in range(self.num_envs)]
            if isinstance(batch, dict)
            else batch
        )

    def begin(self, seed: int) -> list[Any]:
        self.venv.seed(seed)
        return self.rows(self.venv.reset())

    def advance(self, actions: Any) -> list[tuple[Any, float, int, dict[str, Any], Any]]:
        observations, rewards, dones, infos = self.venv.step(actions)
        lasts = [info.get("terminal_observation") for info in infos]
        is_cut = [
            last is not None and info.get("TimeLimit.truncated", False)
            for last, info in zip(lasts, infos)
        ]
        ends = [
            (TRUNCATED if cut else TERMINATED) if done else RUNNING
            for done, cut in zip(dones, is_cut)
        ]
        return list(zip(self.rows(observations), rewards, ends, infos, lasts))

    def is_monitored(self) -> bool:
        vec_env = sb3("vec_env")
        return bool(
            vec_env.is_vecenv_wrapped(self.venv, vec_env.VecMonitor)
            or self.venv.env_is_wrapped(sb3("monitor").Monitor)[0]
        )


def sb3(module: str) -> Any:
    return importlib.import_module(f"stable_baselines3.common.{module}")


def make(kind: str, name: str, count: int, is_raw: bool) -> Plain | Vectorized:
    import gymnasium

    if kind == "make":
        return Plain([gymnasium.make(name) for _ in range(count)])
    module, _, attribute = name.partition(":")
    if not attribute:
        raise ValueError(f"expected module:function, not {name}")
    factory = getattr(importlib.import_module(module), attribute)
    arguments = {"n_envs": count} if "n_envs" in inspect.signature(factory).parameters else {}
    made = factory(**arguments)
    if isinstance(made, gymnasium.Env):
        others = [factory(**arguments) for _ in range(count - 1)]
        if any(other is made for other in others):
            raise ValueError(f"{name} must return a new environment each time")
        return Plain([made, *others])
    if "stable_baselines3" in sys.modules and isinstance(made, sb3("vec_env").VecEnv):
        return Vectorized(made, is_raw)
    raise TypeError(
        f"{name} returned {type(made).__name__}, which is neither a gymnasium.Env nor an SB3 VecEnv"
    )


def describe_array(array: Any, dtype: Any) -> dict[str, Any]:
    return {
        "dtype": dtype.name,
        "shape": array.shape,
        "bytes": list(array.astype(dtype.newbyteorder("<")).tobytes()),
    }


def describe(space: Any) -> dict[str, Any]:
    from gymnasium import spaces

    if isinstance(space, spaces.Box):
        return {
            "Box": {
                "low": describe_array(space.low, space.dtype),
                "high": describe_array(space.high, space.dtype),
            }
        }
    if isinstance(space, spaces.Discrete):
        return {
            "Discrete": {"n": int(space.n), "start": int(space.start), "dtype": space.dtype.name}
        }
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        has_start = hasattr(space, "start") and space.start.any()
        start = describe_array(space.start, space.dtype) if has_start else None
        return {
            "MultiDiscrete": {"counts": describe_array(space.nvec, space.dtype), "start": start}
        }
    if isinstance(space, spaces.MultiBinary):
        return {
            "MultiBinary": {
                "shape": [int(size) for size in space.shape],
                "is_count": isinstance(space.n, int),
            }
        }
    if isinstance(space, spaces.Dict):
        return {"Dict": [(key, describe(part)) for key, part in space.spaces.items()]}
    raise TypeError(f"PPO cannot use the space {space}")


def wire_type(space: Any) -> str:
    import numpy as np

    if not hasattr(space, "low"):
        return "<f4"
    if space.dtype == np.uint8:
        return "u1"
    return "<f4" if np.can_cast(space.dtype, np.float32) else "<f8"


def serve(envs: Plain | Vectorized, requests: BinaryIO, answers: BinaryIO) -> None:
    import numpy as np

    def answer(*pieces: bytes) -> None:
        answers.write(b"".join((b"+", *pieces)))
        answers.flush()

    def pack(observation: Any) -> bytes:
        pieces = []
        for key, dtype, size in parts:
            array = np.asarray(observation if key is None else observation[key], dtype)
            if array.size != size:
                raise ValueError(
                    f"an observation of shape {array.shape} is not in {envs.observation_space}"
                )
            pieces.append(array.tobytes())
        return b"".join(pieces)

    hello = {
        "count": envs.num_envs,
        "observation_space": describe(envs.observation_space),
        "action_space": describe(envs.action_space),
    }
    answer(json.dumps(hello).encode(), b"\n")
    entries = getattr(envs.observation_space, "spaces", {None: envs.observation_space}).items()
    parts = [(key, wire_type(part), int(np.prod(part.shape))) for key, part in entries]
    action_shape = (envs.num_envs, *envs.action_space.shape)
    action_bytes = 4 * int(np.prod(action_shape))
    # These are the types that SB3's policies give.
    action_dtype = (
        np.int64
        if describe(envs.action_space).keys() & {"Discrete", "MultiDiscrete"}
        else np.float32
    )
    # SB3 clips to the bounds in their own type, which makes the actions float64 if that is wider.
    has_wide_bounds = wire_type(envs.action_space) == "<f8"
    # A Monitor knows the real episodes behind wrappers that clip rewards or end one at each lost life.
    is_monitored = envs.is_monitored()

    while kind := requests.read(1):
        if kind == b"r":
            totals = [[0.0, 0] for _ in range(envs.num_envs)]
            answer(*map(pack, envs.begin(struct.unpack("<Q", requests.read(8))[0])))
            continue
        actions = (
            np.frombuffer(requests.read(action_bytes), "<f4")
            .reshape(action_shape)
            .astype(action_dtype)
        )
        if has_wide_bounds:
            actions = np.clip(actions, envs.action_space.low, envs.action_space.high)
        pieces = []
        for total, (observation, reward, end, info, last) in zip(totals, envs.advance(actions)):
            reward = reward if isinstance(reward, float) else np.asarray(reward).item()
            total[0] += float(reward)
            total[1] += 1
            episode = [0.0, 0]
            if is_monitored and "episode" in info:
                episode = [info["episode"]["r"], info["episode"]["l"]]
            elif end and not is_monitored:
                episode, total[:] = total[:], [0.0, 0]
            success = info.get("is_success") if end else None
            pieces += [
                struct.pack("<5d", reward, end, *episode, -1 if success is None else bool(success)),
                pack(observation),
            ]
            if end == TRUNCATED:
                pieces.append(pack(last))
        answer(*pieces)


def leave_with(parent: int) -> None:
    """A trainer that is killed cannot end us, and an environment that hangs would never see the closed pipe."""
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(2)
    os._exit(1)


def main() -> None:
    threading.Thread(target=leave_with, args=(os.getppid(),), daemon=True).start()
    # Ctrl-C is for the trainer, which saves and then closes our pipe.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # An environment may print or read, so the pipes move to descriptors of their own.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):
        # A forked worker that held the pipe open would hide our death from the trainer.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, answers.fileno()))
    answers.write(b"ckpt-resume bridge\n")
    kind, name, count, mode = sys.argv[1:]
    del sys.argv[1:]
    try:
        envs = make(kind, name, int(count), mode == "raw")
        serve(envs, requests, answers)
    except Exception as error:
        traceback.print_exc()
        answers.write(
            " ".join(f"-{type(error).__name__}: {error}".split()).encode(errors="replace") + b"\n"
        )
        answers.flush()
        sys.exit(1)
    envs.close()


if __name__ == "__main__":
    main()
