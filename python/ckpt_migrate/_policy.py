"""SB3's predict(), with numpy alone."""

from __future__ import annotations

import contextlib
import math
import random
from collections.abc import Iterable, Mapping
from typing import Any, Tuple

import numpy as np

from . import _native
from ._call import Call, Source
from ._options import Allowed, Imports, Statistics, allowed_names, reading, with_allowed

#: The LSTM's hidden and cell states, each with the axes layer, environment and unit. With single
#: frames, the history of each environment follows.
State = Tuple[np.ndarray, ...]
#: The key, the shape, and whether it is an image.
Part = Tuple[Any, Tuple[int, ...], bool]
NO_STATE = b"", b""

SINGLE = np.dtype(np.float32)
DOUBLE = np.dtype(np.float64)
#: A pickled policy has passed the size limit once already.
LARGEST_SIZE = "1T"


class Policy:
    """An agent that acts, from a legacy or a migrated file. Threads can share one.

    It can be pickled, with its weights and statistics, so other processes need no file.

    It takes raw observations, and applies the statistics of `vecnormalize`, of the archive or of
    its sidecar file. If it needs some and has none it raises RefusedError; with vecnormalize=False
    it applies none. `seed` is for sampled actions, which otherwise follow `random.seed`. The other
    arguments are as for migrate().
    """

    def __init__(
        self,
        path: Source,
        vecnormalize: Statistics = None,
        *,
        seed: int | None = None,
        frame_stack: int | None = None,
        time_limit: int | None = None,
        allow: Allowed = (),
        imports: Imports = (),
        set: Mapping[str, object] | None = None,
        drop: Iterable[str] = (),
        max_size: int | str | None = None,
    ) -> None:
        imports, allow = with_allowed(imports, allow), allowed_names(allow)
        with Call() as call:
            file = call.source(path)
            actor = _native.Actor(
                file,
                reading(
                    call, vecnormalize, allow, set, drop, max_size, imports, frame_stack, time_limit
                ),
            )
            for warning in actor.warnings:
                call.warn(warning)
        self._actor = actor
        self._name = call.subject
        self._parts, self._frame_parts = (
            [(part["key"], tuple(part["shape"]), part["is_image"]) for part in parts]
            for parts in (actor.parts, actor.frame_parts)
        )
        self._normalizes = actor.normalizes
        self._action_shape = tuple(actor.action_shape)
        self._action_dtype = np.dtype(np.int64 if actor.chooses else np.float32)
        self._wide_bounds = actor.wide_bounds and [
            np.reshape(bound, self._action_shape) for bound in actor.wide_bounds
        ]
        self._lstm_sizes = actor.lstm_sizes
        key, shape, _ = self._parts[0]
        is_plain = key is None and not self._lstm_sizes and not self._wide_bounds
        self._plain_shape = shape if is_plain else None
        self._random = None if seed is None else random.Random(int(seed))
        # The archive that is pickled has each class under its new name.
        self._allowed = [name.rpartition("=")[2] for name in allow]

    def __getstate__(self) -> dict[str, Any]:
        with Call():
            archive = self._actor.archive()
        return {**vars(self), "_actor": archive}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        statistics: Statistics = None if self._normalizes else False
        with Call() as call:
            options = reading(call, statistics, self._allowed, None, (), LARGEST_SIZE)
            self._actor = _native.Actor(call.source(state["_actor"]), options)

    def __repr__(self) -> str:
        return f"<{self._actor.algorithm} Policy of {self._name}>"

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, State | None]:
        """The action for one observation, or the actions for a batch, and the next state.

        If the agent's environment stacks frames or ends in a time feature, an observation may be
        one raw frame. The state then carries the others and the time, as it does an LSTM's. Unlike
        SB3's, it is deterministic by default. Raises ValueError for an argument that does not fit
        the agent.
        """
        if (
            type(observation) is np.ndarray
            and observation.shape == self._plain_shape
            and observation.dtype is SINGLE
            and deterministic
            and action_masks is None
        ):
            # The usual call of a control loop, where Python's own work is most of the time.
            answer = self._actor.act(observation.tobytes(), False, NO_STATE, None, None)
            return np.ndarray(self._action_shape, self._action_dtype, answer), state
        rows, given = self._given(observation, state, episode_start, action_masks)
        seed = None if deterministic else (self._random or random).getrandbits(64)
        answer = self._actor.act(*given, seed)
        action = np.ndarray(rows + self._action_shape, self._action_dtype, answer)
        memory, history = given[2]
        if memory or history:
            state = ()
        if memory:
            layers = np.frombuffer(answer, SINGLE, len(memory) // 4, action.nbytes)
            layers = layers.reshape(-1, len(self._lstm_sizes), 2, self._lstm_sizes[0])
            state = tuple(layers.transpose(2, 1, 0, 3).copy())
        if history:
            histories = np.frombuffer(answer, DOUBLE, offset=action.nbytes + len(memory))
            state = (*(state or ()), histories.reshape(-1, self._actor.history_len).copy())
        if self._wide_bounds:
            action = action.clip(*self._wide_bounds)
        return action, state

    def probabilities(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        action_masks: Any = None,
    ) -> np.ndarray:
        """The probability of each choice of an on-policy agent's discrete action, on the last axis.

        The groups of a MultiDiscrete follow each other. A MultiBinary element has the probability
        of a 1, or in MaskablePPO two entries. The arguments and errors are those of predict().
        """
        rows, given = self._given(observation, state, episode_start, action_masks)
        return with_rows(self._actor.estimate("probabilities", *given, None), rows)

    def q_values(
        self,
        observation: Any,
        action: Any = None,
        state: State | None = None,
        episode_start: Any = None,
    ) -> np.ndarray:
        """In DQN and QR-DQN, the Q-value of each action, on the last axis.

        With continuous actions it is each critic's Q-value of `action`, which is by default that of
        predict(). Quantiles are averaged. Raises ValueError for an on-policy agent.
        """
        rows, given = self._given(observation, state, episode_start, None)
        actions = None
        if action is not None:
            actions = np.asarray(action, SINGLE).reshape(math.prod(rows), -1).tolist()
        return with_rows(self._actor.estimate("q_values", *given, actions), rows)

    def value(
        self, observation: Any, state: State | None = None, episode_start: Any = None
    ) -> np.ndarray:
        """An on-policy critic's value, or the greatest Q-value in DQN and QR-DQN.

        It is in normalised rewards if training used those. `state` is only the actor's, so a critic
        with an LSTM of its own raises ValueError after the first step of an episode.
        """
        rows, given = self._given(observation, state, episode_start, None)
        return np.ndarray(rows, SINGLE, self._actor.estimate("value", *given, None))

    def _given(
        self, observation: Any, state: State | None, episode_start: Any, action_masks: Any
    ) -> tuple[tuple[int, ...], tuple[bytes, bool, tuple[bytes, bytes], bytes | None]]:
        """The axis of the batch if there is one, and the arguments of the native calls."""
        numbers, rows, is_frame = self._numbers(observation)
        are_doubles = self._normalizes and numbers.dtype != SINGLE
        has_state = self._lstm_sizes or is_frame
        return rows, (
            numbers.astype(DOUBLE if are_doubles else SINGLE, copy=False).tobytes(),
            are_doubles,
            self._state(state, episode_start, math.prod(rows), is_frame) if has_state else NO_STATE,
            None if action_masks is None else np.asarray(action_masks, bool).tobytes(),
        )

    def _numbers(self, observation: Any) -> tuple[np.ndarray, tuple[int, ...], bool]:
        """Also says whether they are single frames."""
        try:
            return (*joined(observation, self._parts), False)
        except ValueError as error:
            hint = (
                self._actor.frame_obstacle
                and f". It cannot be one frame, since {self._actor.frame_obstacle}"
            )
            if self._frame_parts:
                with contextlib.suppress(ValueError):
                    return (*joined(observation, self._frame_parts), True)
                shapes = " and ".join(str(shape) for _, shape, _ in self._frame_parts)
                hint = f". It may also be one frame, of {shapes}"
            raise ValueError(f"{error}{hint or ''}") from None

    def _state(
        self, state: State | None, episode_start: Any, rows: int, is_frame: bool
    ) -> tuple[bytes, bytes]:
        shapes: list[tuple[int, ...]] = [
            (len(self._lstm_sizes), rows, size) for size in self._lstm_sizes[:1] * 2
        ]
        shapes += [(rows, self._actor.history_len)] * is_frame
        arrays = (
            [np.zeros(shape) for shape in shapes]
            if state is None
            else [np.array(each, DOUBLE) for each in state]
        )
        if (given := [array.shape for array in arrays]) != shapes:
            raise ValueError(f"the state must be arrays of {shapes}, not {given}")
        if episode_start is not None:
            starts = np.asarray(episode_start, bool).reshape(-1)
            if len(starts) != rows:
                raise ValueError(f"episode_start needs {rows} entries, not {len(starts)}")
            for array in arrays:
                array[..., starts, :] = 0
        history = arrays.pop().tobytes() if is_frame else b""
        return np.array(arrays, SINGLE).transpose(2, 1, 0, 3).tobytes() if arrays else b"", history


def joined(observation: Any, parts: list[Part]) -> tuple[np.ndarray, tuple[int, ...]]:
    """As fitted(). The entries of a Dict come side by side, in the order of the space."""
    keys = [key for key, _, _ in parts]
    if keys == [None]:
        return fitted(observation, *parts[0][1:])
    if not isinstance(observation, Mapping) or observation.keys() != {*keys}:
        given = list(observation) if isinstance(observation, Mapping) else kind(observation)
        raise ValueError(f"the observation must be a dict with the keys {keys}, not {given}")
    columns, counts = [], {}
    for key, shape, is_image in parts:
        try:
            numbers, counts[key] = fitted(observation[key], shape, is_image)
        except ValueError as error:
            raise ValueError(f"{key!r}: {error}") from None
        columns.append(numbers.reshape(-1, math.prod(shape)))
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"the entries have batches of different sizes: {counts}")
    return np.concatenate(columns, axis=1), max(counts.values())


def with_rows(numbers: bytearray, rows: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(numbers, SINGLE).reshape(*rows, -1 if numbers else 0)


def fitted(
    observation: Any, shape: tuple[int, ...], is_image: bool
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Returns it in the layout of the space, and the axis of its batch if it has one."""
    is_array = type(observation) is np.ndarray
    numbers = observation if is_array else as_array(observation)
    if numbers.dtype.kind not in "fiub":
        raise ValueError(f"the observation must be numbers, not {numbers.dtype}")
    if numbers.shape == shape:
        return numbers, ()
    if numbers.shape[1:] == shape:
        return numbers, numbers.shape[:1]
    if is_image and numbers.ndim in (3, 4) and numbers.shape[-3:] == (*shape[1:], shape[0]):
        return np.moveaxis(numbers, -1, -3), numbers.shape[:-3]
    batch = ", ".join(map(str, ("n", *shape)))
    raise ValueError(
        f"the observation must have the shape {shape}, or ({batch}) for a batch, "
        f"not {numbers.shape}"
    )


def as_array(observation: Any) -> np.ndarray:
    if isinstance(observation, Mapping) or is_with_info(observation):
        raise ValueError(f"the observation must be an array, not {kind(observation)}")
    return np.asarray(observation)


def is_with_info(observation: object) -> bool:
    return isinstance(observation, tuple) and any(isinstance(item, dict) for item in observation)


def kind(observation: object) -> str:
    if is_with_info(observation):
        return "all that Gymnasium's reset() returns; write `observation, info = env.reset()`"
    return type(observation).__name__
