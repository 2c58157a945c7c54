"""The Python end of the trainer's bridge. As a program it takes: make|factory NAME COUNT

All numbers are little-endian. A `Server` answers four requests:

    "h"      JSON with the count, the spaces, whether there is a Monitor, and any VecNormalize
    "m"      bool whether the environments have action masks
    "r", uint64 seed, uint64 length of a mask or 0, bool whether all last observations are wanted,
         bool whether each episode gets the next seed, bool whether a VecNormalize stays on
             an observation for each environment, then the masks
    "s", float32 actions
             for each environment: float64 reward, uint8 flags, with MONITORED the episode's float64
             reward and length, the observation, and an episode's last one if that is wanted or a
             time limit ended it. Then the masks

An observation is its parts in the space's order: bytes for a Box of uint8, float64 for a Box whose
numbers float32 cannot hold, and float32 for any other. A mask has a byte for each choice.

On a pipe, a request has its uint32 length in front. An answer has "+" and its length, or "-" and
the length of a text that says what failed.
"""

from __future__ import annotations

import contextlib
import copy
import importlib
import inspect
import itertools
import json
import os
import select
import signal
import struct
import sys
import threading
import time
import traceback
from typing import Any, BinaryIO, Callable, Iterable, Iterator, Tuple

RUNNING, TERMINATED, TRUNCATED, MONITORED, FAILED, SUCCEEDED = 0, 1, 2, 4, 8, 16
# Waking a core can take longer than a step, so a request is first awaited awake, for this long.
VIGIL_SECONDS = 300e-6
LONGEST_REST = 64
NORMALIZER_SWITCHES = ("norm_obs", "norm_reward", "training")
COMMUTING_WRAPPERS = (
    "VecCheckNan",
    "VecFrameStack",
    "VecMonitor",
    "VecTransposeImage",
    "VecVideoRecorder",
)
# SB3 trains without most methods of a VecEnv, so some packages leave them out.
UNIMPLEMENTED = (NotImplementedError, AttributeError)
pack_step = struct.Struct("<dB").pack
pack_head = struct.Struct("<cI").pack

# The observation, the reward, the end, the info, and the last observation of an episode.
Outcome = Tuple[Any, Any, int, Any, Any]


class Plain:
    """Gymnasium environments with what we use of SB3's VecEnv, so that SB3 need not be there."""

    def __init__(self, envs: list[Any]) -> None:
        self.envs = envs
        self.num_envs = len(envs)
        self.observation_space = envs[0].observation_space
        self.action_space = envs[0].action_space

    def wrapper(self) -> None:
        return None

    def begin(self, seed: int, seeds_each: bool, _: bool) -> list[Any]:
        self.seeds: Iterator[int] | None = None
        if seeds_each:
            self.seeds = itertools.count(seed + self.num_envs)
        return [env.reset(seed=seed + index)[0] for index, env in enumerate(self.envs)]

    def advance(self, actions: Any) -> Iterable[Outcome]:
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = env.step(actions[index])
            if terminated or truncated:
                # An environment may reuse its array.
                last = copy.deepcopy(observation)
                first, _ = env.reset(seed=next(self.seeds)) if self.seeds else env.reset()
                yield first, reward, TERMINATED if terminated else TRUNCATED, info, last
            else:
                yield observation, reward, RUNNING, info, None

    def has_masks(self) -> bool:
        return mask_method(self.envs[0]) is not None

    def masks(self) -> list[Any]:
        return [mask_method(env)() for env in self.envs]

    def is_monitored(self) -> bool:
        if "stable_baselines3" not in sys.modules:
            return False
        return bool(sb3("env_util").is_wrapped(self.envs[0], sb3("monitor").Monitor))

    def close(self) -> None:
        for env in self.envs:
            env.close()


def mask_method(env: Any) -> Any:
    """The outermost `action_masks` among the wrappers."""
    while not (hasattr(type(env), "action_masks") or "action_masks" in vars(env)):
        if "env" not in vars(env):
            return None
        env = env.env
    return env.action_masks


class Vectorized:
    """An SB3 VecEnv, with the same methods as Plain."""

    def __init__(self, venv: Any, warn: Callable[[str], None]) -> None:
        self.venv = venv
        self.warn = warn
        self.num_envs = venv.num_envs
        self.observation_space = venv.observation_space
        self.action_space = venv.action_space
        self.normalizer = sb3("vec_env").unwrap_vec_normalize(venv)
        self.norm_obs = self.normalizer is not None and self.normalizer.norm_obs
        self.can_seed = True

    def wrapper(self) -> dict[str, Any] | None:
        if self.normalizer is None:
            return None
        return {**describe_normalizer(self.normalizer), "obstacle": obstacle(self.venv)}

    def rows(self, batch: Any) -> Any:
        if not isinstance(batch, dict):
            return batch
        return [{key: part[index] for key, part in batch.items()} for index in range(self.num_envs)]

    def begin(self, seed: int, _: bool, keeps_normalizer: bool) -> Any:
        if self.normalizer is not None:
            # The trainer normalises by itself. A wrapper that stays on is frozen, so that one
            # agent's evaluation does not change what the next one sees.
            self.normalizer.norm_obs = keeps_normalizer and self.norm_obs
            self.normalizer.norm_reward = self.normalizer.training = False
        try:
            if self.can_seed:
                self.venv.seed(seed)
        except UNIMPLEMENTED:
            self.can_seed = False
            self.warn("the environment has no seed(), so its episodes cannot be repeated")
        return self.rows(self.venv.reset())

    def advance(self, actions: Any) -> Iterable[Outcome]:
        observations, rewards, dones, infos = self.venv.step(actions)
        for observation, reward, done, info in zip(self.rows(observations), rewards, dones, infos):
            last = info.get("terminal_observation")
            if not done:
                yield observation, reward, RUNNING, info, None
            elif last is None:
                yield observation, reward, TERMINATED, info, observation
            else:
                end = TRUNCATED if info.get("TimeLimit.truncated") else TERMINATED
                yield observation, reward, end, info, last

    def has_masks(self) -> bool:
        with contextlib.suppress(*UNIMPLEMENTED):
            return bool(self.venv.has_attr("action_masks"))
        # Before SB3 2.6 a worker dies of being asked for what it lacks.
        envs = getattr(self.venv.unwrapped, "envs", None)
        return envs is None or mask_method(envs[0]) is not None

    def masks(self) -> Any:
        try:
            return self.venv.env_method("action_masks")
        except EOFError as error:
            raise RuntimeError("a worker died of action_masks(); does it have that?") from error

    def is_monitored(self) -> bool:
        vec_env = sb3("vec_env")
        if vec_env.is_vecenv_wrapped(self.venv, vec_env.VecMonitor):
            return True
        with contextlib.suppress(*UNIMPLEMENTED, TypeError, IndexError):
            return bool(self.venv.env_is_wrapped(sb3("monitor").Monitor)[0])
        return False

    def close(self) -> None:
        with contextlib.suppress(*UNIMPLEMENTED):
            self.venv.close()


def obstacle(venv: Any) -> str | None:
    """Why normalising after all the wrappers would differ from what its VecNormalize does."""
    vec_env = sb3("vec_env")
    commuting = [getattr(vec_env, name) for name in COMMUTING_WRAPPERS]
    while not isinstance(venv, vec_env.VecNormalize):
        if type(venv) not in commuting:
            return f"the environment has a {type(venv).__name__} above its VecNormalize"
        venv = venv.venv
    if type(venv) is not vec_env.VecNormalize:
        return f"the environment's {type(venv).__name__} may normalise in its own way"
    if vec_env.unwrap_vec_normalize(venv.venv) is not None:
        return "the environment has two VecNormalize wrappers"
    return None


def sb3(module: str) -> Any:
    return importlib.import_module(f"stable_baselines3.common.{module}")


def make(kind: str, name: str, count: int) -> Plain | Vectorized:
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
        return Vectorized(made, lambda text: print(f"warning: {text}", file=sys.stderr))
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
    raise TypeError(f"SB3 cannot use the space {space}")


def describe_normalizer(normalizer: Any) -> dict[str, Any]:
    import numpy as np

    def doubles(numbers: Any) -> dict[str, Any]:
        return describe_array(np.asarray(numbers), np.dtype(np.float64))

    def moments(key: str | None, rms: Any) -> dict[str, Any]:
        return {"key": key, "mean": doubles(rms.mean), "var": doubles(rms.var), "count": rms.count}

    # A wrapper passes an attribute that it lacks on to the one below.
    observations = vars(normalizer).get("obs_rms") or {}
    if not isinstance(observations, dict):
        observations = {None: observations}
    return {
        "observation_space": describe(normalizer.observation_space),
        "action_space": describe(normalizer.action_space),
        "observations": [moments(key, rms) for key, rms in observations.items()],
        "returns": moments(None, normalizer.ret_rms),
        "clip_obs": doubles(normalizer.clip_obs),
        "clip_reward": doubles(normalizer.clip_reward),
        "gamma": float(normalizer.gamma),
        "epsilon": float(normalizer.epsilon),
        **{name: bool(getattr(normalizer, name)) for name in NORMALIZER_SWITCHES},
    }


def wire_type(space: Any) -> str:
    import numpy as np

    if not hasattr(space, "low"):
        return "<f4"
    if space.dtype == np.uint8:
        return "u1"
    return "<f4" if np.can_cast(space.dtype, np.float32) else "<f8"


def packer(space: Any, is_cast: bool) -> Callable[[Any], bytes]:
    """With `is_cast` numbers first get the space's type, as DummyVecEnv gives all but the last."""
    from numpy import asarray, dtype, prod

    if hasattr(space, "spaces"):
        parts = [(key, packer(part, is_cast)) for key, part in space.spaces.items()]
        return lambda observation: b"".join([pack(observation[key]) for key, pack in parts])
    wire = dtype(wire_type(space))
    is_cast &= wire != space.dtype
    size = int(prod(space.shape))

    def pack(observation: Any) -> bytes:
        array = asarray(asarray(observation, space.dtype) if is_cast else observation, wire)
        if array.size != size:
            raise ValueError(f"an observation of shape {array.shape} is not in {space}")
        packed: bytes = array.tobytes()
        return packed

    return pack


class Server:
    def __init__(self, envs: Plain | Vectorized) -> None:
        import numpy as np

        self.np = np
        self.envs = envs
        actions = envs.action_space
        self.hello = {
            "count": envs.num_envs,
            "observation_space": describe(envs.observation_space),
            "action_space": describe(actions),
            "is_monitored": envs.is_monitored(),
            "wrapper": envs.wrapper(),
        }
        self.is_monitored = self.hello["is_monitored"]
        self.pack = packer(envs.observation_space, isinstance(envs, Plain))
        self.pack_last = packer(envs.observation_space, False)
        self.action_shape = (envs.num_envs, *actions.shape)
        # These are the types that SB3's policies give.
        is_choice = describe(actions).keys() & {"Discrete", "MultiDiscrete"}
        self.action_dtype = np.dtype(np.int64 if is_choice else np.float32)
        self.wire_dtype = np.dtype("<f4")
        # SB3 clips to the bounds in their own type, which makes actions float64 if that is wider.
        self.has_wide_bounds = wire_type(actions) == "<f8"
        self.mask_len = 0
        self.wants_last = False

    def answer(self, request: bytes) -> bytes:
        if request[:1] == b"s":
            return self.step(request)
        if request[:1] == b"h":
            return json.dumps(self.hello).encode()
        if request[:1] == b"m":
            return bytes([self.envs.has_masks()])
        seed, self.mask_len, self.wants_last, *modes = struct.unpack("<xQQ???", request)
        pieces = [self.pack(observation) for observation in self.envs.begin(seed, *modes)]
        return b"".join(pieces) + self.masks()

    def step(self, request: bytes) -> bytes:
        actions = self.np.ndarray(self.action_shape, self.wire_dtype, request, 1)
        actions = actions.astype(self.action_dtype)
        if self.has_wide_bounds:
            actions = actions.clip(self.envs.action_space.low, self.envs.action_space.high)
        pieces = []
        for observation, reward, end, info, last in self.envs.advance(actions):
            if not isinstance(reward, (float, int)):
                reward = self.np.asarray(reward).item()
            flags = end
            if end and info.get("is_success") is not None:
                flags |= SUCCEEDED if info["is_success"] else FAILED
            if self.is_monitored and "episode" in info:
                totals = info["episode"]["r"], info["episode"]["l"]
                pieces.append(struct.pack("<dBdd", reward, flags | MONITORED, *totals))
            else:
                pieces.append(pack_step(reward, flags))
            pieces.append(self.pack(observation))
            if end == TRUNCATED or (end and self.wants_last):
                pieces.append(self.pack_last(last))
        if self.mask_len:
            pieces.append(self.masks())
        return b"".join(pieces)

    def masks(self) -> bytes:
        if not self.mask_len:
            return b""
        masks = self.np.asarray(self.envs.masks(), bool)
        if masks.size != self.envs.num_envs * self.mask_len:
            raise ValueError(
                f"a mask needs {self.mask_len} entries, not the shape {masks.shape[1:]}"
            )
        return bytes(masks.tobytes())


def serve(server: Server, requests: BinaryIO, answers: BinaryIO) -> None:
    watcher = select.poll() if hasattr(select, "poll") else None
    if watcher:
        watcher.register(requests, select.POLLIN)
    # After each vigil in vain, twice as many requests are awaited asleep.
    asleep = rest = 0
    while head := requests.read(4):
        answer = server.answer(requests.read(int.from_bytes(head, "little")))
        answers.write(pack_head(b"+", len(answer)) + answer)
        answers.flush()
        if asleep:
            asleep -= 1
        elif not watcher or is_quick(watcher):
            rest = 0
        else:
            asleep = rest
            rest = min(2 * rest + 1, LONGEST_REST)


def is_quick(watcher: select.poll) -> bool:
    """Whether the next request comes within the vigil."""
    deadline = time.perf_counter() + VIGIL_SECONDS
    while not watcher.poll(0):
        if time.perf_counter() > deadline:
            return False
    return True


def leave_with(parent: int) -> None:
    """A killed trainer cannot end us, and a hung environment would never see the closed pipe."""
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(2)
    if hasattr(os, "killpg"):
        # The trainer gave us a group of our own, which any workers are in.
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def main() -> None:
    threading.Thread(target=leave_with, args=(os.getppid(),), daemon=True).start()
    # Ctrl-C and Ctrl-Break are for the trainer, which saves and then closes our pipe.
    # Outside the terminal's own group, printing could stop us with SIGTTOU.
    for name in ("SIGINT", "SIGBREAK", "SIGTTOU"):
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
    answers.write(b"ckpt-resume bridge\n")
    answers.flush()
    kind, name, count = sys.argv[1:]
    del sys.argv[1:]
    try:
        envs = make(kind, name, int(count))
        serve(Server(envs), requests, answers)
    except Exception as error:
        traceback.print_exc()
        text = " ".join(f"{type(error).__name__}: {error}".split()).encode(errors="replace")
        answers.write(pack_head(b"-", len(text)) + text)
        answers.flush()
        sys.exit(1)
    envs.close()


if __name__ == "__main__":
    main()
