"""Keeps a live model's torch tensors and the runtime's flat arrays the same."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.save_util import recursive_getattr

from . import _native
from ._errors import RefusedError


class Shadow:
    """A torch tensor, and its bytes as the runtime last knew them."""

    def __init__(self, tensor: Any, start: int, end: int) -> None:
        if not tensor.is_contiguous():
            raise RefusedError(
                "learn() cannot train a tensor that is not contiguous, as with channels_last"
            )
        self.tensor, self.start, self.end = tensor, start, end
        self.look()

    def look(self) -> None:
        self.address = self.tensor.data_ptr()
        self.view = self.tensor.detach().numpy().reshape(-1)
        self.known = bytearray(self.view)

    def has_changed(self) -> bool:
        # A bytearray compares its bytes with any buffer's.
        return bool(self.tensor.data_ptr() != self.address or self.known != self.view.data)

    def take(self, flat: Any) -> None:
        self.view[:] = flat[self.start : self.end]
        self.known[:] = self.view.data


class Mirror:
    def __init__(self, model: Any, live: _native.Live) -> None:
        self.model, self.live = model, live
        tensors = model.policy.state_dict(keep_vars=True)
        self.weights = [
            Shadow(tensors[name] if name in tensors else getattr(model, name), start, end)
            for name, start, end in live.slots()
        ]
        self.optimizers = {key: recursive_getattr(model, key) for key, *_ in live.moved()}
        self.parameters = {
            key: [parameter for group in optimizer.param_groups for parameter in group["params"]]
            for key, optimizer in self.optimizers.items()
        }
        #: By the optimizer, the parameter's position and the state's key.
        self.moments: dict[tuple[str, int, str], Shadow] = {}
        self.steps: dict[tuple[str, int], float] = {}
        self.pull_optimizers()

    def push_weights(self) -> None:
        """Gives the runtime those that Python has changed."""
        for shadow in self.weights:
            if shadow.has_changed():
                shadow.look()
                self.live.write_weights(shadow.start, shadow.view.astype(np.float32).tobytes())

    def pull_weights(self) -> None:
        flat = np.frombuffer(self.live.read(None), np.float32)
        for shadow in self.weights:
            shadow.take(flat)

    def state(self, key: str, position: int) -> Any:
        return self.optimizers[key].state.get(self.parameters[key][position], {})

    def has_other_optimizer_state(self) -> bool:
        return any(
            self.state(key, position).get(name) is not shadow.tensor or shadow.has_changed()
            for (key, position, name), shadow in self.moments.items()
        ) or any(
            float(self.state(*place).get("step", 0)) != steps for place, steps in self.steps.items()
        )

    def pull_optimizers(self) -> None:
        flats = {}
        for key, position, start, end, steps, moments in self.live.moved():
            self.steps[key, position] = steps
            if not steps:
                continue
            optimizer, parameter = self.optimizers[key], self.parameters[key][position]
            state = optimizer.state[parameter]
            if torch.is_tensor(state.get("step")):
                state["step"].fill_(steps)
            elif "step" in state or type(optimizer).__name__ == "RMSpropTFLike":
                state["step"] = int(steps)
            else:
                state["step"] = torch.tensor(steps)
            for which, name in moments:
                if which not in flats:
                    flats[which] = np.frombuffer(self.live.read(which), np.float32)
                if (key, position, name) not in self.moments:
                    tensor = state.setdefault(name, torch.zeros_like(parameter))
                    self.moments[key, position, name] = Shadow(tensor, start, end)
                self.moments[key, position, name].take(flats[which])
