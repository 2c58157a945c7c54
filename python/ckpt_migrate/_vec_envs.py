"""The three kinds of environments that the bridge serves, behind the same methods."""

from __future__ import annotations

import contextlib
import copy
import importlib
import itertools
import sys
from typing import Any, Callable, Iterable, Iterator, Tuple, Union

from ._spaces import describe_normalizer

RUNNING, TERMINATED, TRUNCATED = 0, 1, 2
#: make_vec notes these among the arguments of a spec.
VECTOR_ARGUMENTS = ("num_envs", "vectorization_mode", "vector_kwargs")
COMMUTING_WRAPPERS = (
    "VecCheckNan",
    "VecFrameStack",
    "VecMonitor",
    "VecTransposeImage",
    "VecVideoRecorder",
)
# SB3 trains without most methods of a VecEnv, so some packages leave them out.
UNIMPLEMENTED = (NotImplementedError, AttributeError)

# The observation, the reward, the end, the info, and the last observation of an episode.
Outcome = Tuple[Any, Any, int, Any, Any]


class Plain:
    """Gymnasium environments with what we use of SB3's VecEnv, so that SB3 need not be there."""

    def __init__(self, envs: list[Any]) -> None:
        self.envs = envs
        self.num_envs = len(envs)
        self.observation_space = envs[0].observation_space
        self.action_space = envs[0].action_space
        self.monitored = any(is_monitor(layer) for layer in layers(envs[0]))

    def wrapper(self) -> None:
        return None

    def begin(self, seed: int, seeds_each: bool, _: bool) -> list[Any]:
        self.seeds: Iterator[int] | None = None
        if seeds_each:
            self.seeds = itertools.count(seed + self.num_envs)
        for env in self.envs:
            end_game(env)
        return [env.reset(seed=seed + index)[0] for index, env in enumerate(self.envs)]

    def advance(self, actions: Any) -> Iterable[Outcome]:
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = env.step(actions[index])
            if terminated or truncated:
                # An environment may reuse its array.
                last = copy.deepcopy(observation)
                # A lost life starts no new episode, so it takes no seed.
                is_over = "episode" in info or not self.monitored
                first, _ = (
                    env.reset(seed=next(self.seeds)) if self.seeds and is_over else env.reset()
                )
                yield first, reward, TERMINATED if terminated else TRUNCATED, info, last
            else:
                yield observation, reward, RUNNING, info, None

    def has_masks(self) -> bool:
        return method(self.envs[0], "action_masks") is not None

    def masks(self) -> list[Any]:
        return [method(env, "action_masks")() for env in self.envs]

    def reward_function(self) -> Any:
        return method(self.envs[0], "compute_reward")

    def render(self) -> Any:
        return self.envs[0].render()

    def is_monitored(self) -> bool:
        return self.monitored

    def close(self) -> None:
        for env in self.envs:
            env.close()


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment."""
    yield env
    while env is not getattr(env, "unwrapped", env) and "env" in vars(env):
        env = env.env
        yield env


def method(env: Any, name: str) -> Any:
    """The outermost of that name among the wrappers."""
    owners = (each for each in layers(env) if hasattr(type(each), name) or name in vars(each))
    return getattr(next(owners, None), name, None)


def is_monitor(layer: Any) -> bool:
    is_sb3s = "stable_baselines3" in sys.modules and isinstance(layer, sb3("monitor").Monitor)
    return is_sb3s or hasattr(type(layer), "counts_episodes")


def end_game(env: Any) -> None:
    """SB3's EpisodicLifeEnv would otherwise continue the last agent's game and ignore the seed."""
    for layer in layers(env):
        if "was_real_done" in vars(layer):
            layer.was_real_done = True


def rows(batch: Any, count: int) -> Any:
    if not isinstance(batch, dict):
        return batch
    return [{key: part[index] for key, part in batch.items()} for index in range(count)]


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
        return rows(self.venv.reset(), self.num_envs)

    def advance(self, actions: Any) -> Iterable[Outcome]:
        observations, rewards, dones, infos = self.venv.step(actions)
        for observation, reward, done, info in zip(
            rows(observations, self.num_envs), rewards, dones, infos
        ):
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
        return envs is None or method(envs[0], "action_masks") is not None

    def masks(self) -> Any:
        try:
            return self.venv.env_method("action_masks")
        except EOFError as error:
            raise RuntimeError("a worker died of action_masks(); does it have that?") from error

    def reward_function(self) -> Any:
        return lambda *goals: self.venv.env_method("compute_reward", *goals, indices=[0])[0]

    def render(self) -> Any:
        return self.venv.get_images()[0]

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


class Vector:
    """A Gymnasium VectorEnv in any autoreset mode, with the same methods as Plain."""

    def __init__(self, venv: Any) -> None:
        import gymnasium

        self.venv = venv
        self.num_envs = venv.num_envs
        self.observation_space = venv.single_observation_space
        self.action_space = venv.single_action_space
        # Before Gymnasium 1.0 a step always reset, and 1.0 has no other mode than the next step.
        usual = "SameStep" if gymnasium.__version__.startswith("0.") else "NextStep"
        mode = venv.metadata.get("autoreset_mode", usual)
        self.resets_itself = getattr(mode, "value", mode) == "SameStep"
        self.holds_envs = isinstance(
            venv.unwrapped, (gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv)
        )
        resets_singly = self.holds_envs and hasattr(gymnasium.vector, "AutoresetMode")
        self.is_usable = (
            self.resets_itself or resets_singly or getattr(mode, "value", mode) == "Disabled"
        )

    def wrapper(self) -> None:
        return None

    def begin(self, seed: int, *_: bool) -> Any:
        return rows(self.venv.reset(seed=seed)[0], self.num_envs)

    def advance(self, actions: Any) -> Iterable[Outcome]:
        observations, rewards, terminated, truncated, infos = self.venv.step(actions)
        firsts = lasts = rows(observations, self.num_envs)
        ended = terminated | truncated
        if ended.any() and self.resets_itself:
            lasts = infos.get("final_obs", infos.get("final_observation"))
            if lasts is None:
                raise ValueError("the VectorEnv resets in the same step, and gives no final_obs")
            infos = infos.get("final_info", {})
        elif ended.any():
            lasts = copy.deepcopy(lasts)
            fresh = rows(self.venv.reset(options={"reset_mask": ended.copy()})[0], self.num_envs)
            firsts = [new if is_over else old for new, old, is_over in zip(fresh, lasts, ended)]
        for index, reward in enumerate(rewards):
            if ended[index]:
                end = TERMINATED if terminated[index] else TRUNCATED
                yield firsts[index], reward, end, info_of(infos, index), lasts[index]
            else:
                yield firsts[index], reward, RUNNING, {}, None

    def has_masks(self) -> bool:
        envs = getattr(self.venv.unwrapped, "envs", None)
        return self.holds_envs if envs is None else method(envs[0], "action_masks") is not None

    def masks(self) -> Any:
        return self.venv.unwrapped.call("action_masks")

    def reward_function(self) -> Any:
        if not self.holds_envs:
            return None
        return lambda *goals: self.venv.unwrapped.call("compute_reward", *goals)[0]

    def render(self) -> Any:
        return self.venv.render()[0]

    def is_monitored(self) -> bool:
        return False

    def close(self) -> None:
        self.venv.close()


def info_of(infos: Any, index: int) -> Any:
    """What we read of one environment's info. Gymnasium 1 keeps a masked array for each key."""
    if not isinstance(infos, dict):
        return infos[index]
    has_verdict = "_is_success" in infos and infos["_is_success"][index]
    return {"is_success": infos["is_success"][index]} if has_verdict else {}


Served = Union[Plain, Vectorized, Vector]


def from_vector(venv: Any) -> Plain | Vector:
    """One that resets in the next step, and only all together, would put that step into every
    episode.
    """
    import gymnasium

    if (vector := Vector(venv)).is_usable:
        return vector
    if type(venv) is gymnasium.vector.SyncVectorEnv:
        return Plain(venv.envs)
    spec = venv.spec
    if venv is venv.unwrapped and spec is not None and spec.entry_point is not None:
        # make_vec gives CartPole in this form. Its id also makes single ones.
        arguments = {
            key: value for key, value in spec.kwargs.items() if key not in VECTOR_ARGUMENTS
        }
        return Plain([gymnasium.make(spec.id, **arguments) for _ in range(venv.num_envs)])
    raise TypeError(
        f"{type(venv.unwrapped).__name__} resets in the next step, and cannot reset one "
        "environment alone; "
        "make it with autoreset_mode=AutoresetMode.SAME_STEP, or with vectorization_mode='sync'"
    )


def is_env(env: object) -> bool:
    has_gymnasium = "gymnasium" in sys.modules
    return (
        has_gymnasium and isinstance(env, sys.modules["gymnasium"].Env) and not is_vector_env(env)
    )


def is_vector_env(env: object) -> bool:
    return "gymnasium" in sys.modules and isinstance(env, sys.modules["gymnasium"].vector.VectorEnv)


def is_vec_env(env: object) -> bool:
    return "stable_baselines3" in sys.modules and isinstance(env, sb3("vec_env").VecEnv)


def is_made(env: object) -> bool:
    return is_env(env) or is_vec_env(env) or is_vector_env(env)
