"""What SB3's own loop gets in place of a model and its policy. Callbacks get the real ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from . import _absent
from ._session import Session

SINGLE = np.dtype(np.float32)


class Acting:
    """It acts on our runtime. Everything else is the real policy's."""

    def __init__(self, session: Session, real: Any) -> None:
        self.session, self.real = session, real
        space = session.model.action_space
        self.shape = (-1, *space.shape)
        self.width = math.prod(space.shape)
        self.chooses = isinstance(space, (spaces.Discrete, spaces.MultiDiscrete))
        self.squash_output = real.squash_output
        self.distributions = _absent.action_distributions(real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def __deepcopy__(self, _: object) -> Candidate:
        return Candidate(self.session, self.real)

    def set_training_mode(self, mode: bool) -> None:
        if self.real.training != mode:
            self.real.set_training_mode(mode)

    def reset_noise(self, n_envs: int = 1) -> None:
        self.session.mirror.push_weights()
        self.session.live.reset_noise(n_envs)

    def answer(self, observations: Any, memory: bytes = b"", masks: Any = None) -> Any:
        session = self.session
        if session.is_watched:
            session.mirror.push_weights()
            for attributes, key in self.distributions:
                attributes[key] = _absent.DISTRIBUTION
        allowed = b"" if masks is None else np.asarray(masks, bool).tobytes()
        return np.frombuffer(session.live.act(session.flat(observations), memory, allowed), SINGLE)

    def actions(self, numbers: Any) -> Any:
        return (numbers.astype(np.int64) if self.chooses else numbers).reshape(self.shape)

    def forward(
        self,
        observations: Any,
        lstm_states: Any = None,
        episode_starts: Any = None,
        action_masks: Any = None,
    ) -> tuple[Any, ...]:
        memory = None if lstm_states is None else self.memory(lstm_states, episode_starts)
        answer = self.answer(
            observations, b"" if memory is None else memory.tobytes(), action_masks
        )
        rows = (len(answer) - (0 if memory is None else memory.size)) // (self.width + 2)
        end = rows * self.width
        result = (
            torch.from_numpy(self.actions(answer[:end])),
            torch.from_numpy(answer[end : end + rows, None]),
            torch.from_numpy(answer[end + rows : end + 2 * rows]),
        )
        if memory is None:
            return result
        # The axes become hidden or cell, layer, environment and unit.
        states = torch.from_numpy(
            answer[end + 2 * rows :].reshape(memory.shape).transpose(2, 1, 0, 3).copy()
        )
        layers = len(lstm_states.pi[0])
        return (*result, type(lstm_states)(tuple(states[:, :layers]), tuple(states[:, -layers:])))

    __call__ = forward

    def memory(self, states: Any, episode_starts: Any) -> Any:
        memory = self.session.memory(*states)
        memory[episode_starts.numpy() != 0] = 0
        return memory

    def predict_values(
        self, observations: Any, lstm_states: Any = None, episode_starts: Any = None
    ) -> Any:
        session = self.session
        if session.is_watched:
            session.mirror.push_weights()
        memory = (
            b""
            if lstm_states is None
            else self.memory((lstm_states, lstm_states), episode_starts).tobytes()
        )
        return torch.from_numpy(
            np.frombuffer(session.live.values(session.flat(observations), memory), SINGLE)[:, None]
        )

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        **more: Any,
    ) -> Any:
        model = self.session.model
        if (
            deterministic
            or observation is not model._last_obs
            or not hasattr(model, "replay_buffer")
        ):
            return self.real.predict(observation, state, episode_start, deterministic, **more)
        return self.actions(self.answer(observation)), state


class Candidate(Acting):
    """ARS's copy of its policy, which takes one set of weights after another."""

    def load_from_vector(self, vector: Any) -> None:
        starts = {id(shadow.tensor): shadow.start for shadow in self.session.mirror.weights}
        parameters = list(self.real.parameters())
        for parameter, values in zip(
            parameters, vector.split([each.numel() for each in parameters])
        ):
            self.session.live.write_weights(starts[id(parameter)], self.session.flat(values))

    def predict(self, observation: Any, state: Any = None, *_: Any, **__: Any) -> Any:
        return self.actions(
            np.frombuffer(self.session.live.act(self.session.flat(observation), b"", b""), SINGLE)
        ), state


class Exploring:
    """An off-policy actor, whose gSDE noise is the runtime's."""

    def __init__(self, acting: Acting) -> None:
        self.actor, self.reset_noise = acting.real.actor, acting.reset_noise

    def __getattr__(self, name: str) -> Any:
        return getattr(self.actor, name)


def stand_in(session: Session) -> Any:
    """It shares all attributes with the model, so what SB3's loop sets is the model's at once."""
    model = session.model
    acting = Acting(session, model.policy)
    members = {
        "policy": property(lambda _: acting),
        "train": lambda self, **sizes: session.train(self, **sizes),
        "_init_callback": lambda _, *arguments, **keywords: model._init_callback(
            *arguments, **keywords
        ),
    }
    if model.use_sde and hasattr(model, "actor"):
        exploring = Exploring(acting)
        members["actor"] = property(lambda _: exploring)
    metaclass: Any = type(type(model))
    double: Any = object.__new__(metaclass(type(model).__name__, (type(model),), members))
    double.__dict__ = vars(model)
    return double
