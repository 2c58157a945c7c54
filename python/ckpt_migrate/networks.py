"""The classes with which stock SB3 builds a recovered network. An archive names them.

Each takes the description that docs/format.md explains. That is data from a file: the library
checks it first, and `_steps` runs it from a closed table. Loading an agent fills in the weights.
"""

from __future__ import annotations

import functools
import importlib
import json
from typing import Any

import torch
from stable_baselines3.common import policies
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from . import _native
from ._call import Call
from ._errors import Error
from ._steps import Trace

DTYPES = {
    "float32": torch.float32,
    "float64": torch.float64,
    "int64": torch.int64,
    "int32": torch.int32,
    "uint8": torch.uint8,
    "bool": torch.bool,
}
#: The policies of sb3-contrib, which need not be installed, by the module of their base.
CONTRIB = {
    "MaskableActorCriticPolicy": "sb3_contrib.common.maskable.policies",
    "RecurrentActorCriticPolicy": "sb3_contrib.common.recurrent.policies",
}


@functools.lru_cache(maxsize=8)
def _checked(text: str, outputs: int) -> dict[str, Any]:
    with Call():
        description: dict[str, Any] = json.loads(_native.checked_network(text))
    if len(description["widths"]) != outputs:
        raise Error(f"the description of {description['class']} is for another part of a policy")
    return description


class _Network(torch.nn.Module):  # type: ignore[misc]
    """It has the state dict of the user's class, in a tree of bare modules."""

    def _build(self, description: dict[str, Any]) -> None:
        self._class = description["class"]
        self._inputs = description["inputs"]
        self._paths = [tensor["name"].split(".") for tensor in description["tensors"]]
        self._traces = {
            name: [
                Trace(method.get(mode) or method["evaluation"])
                for mode in ("evaluation", "training")
            ]
            for name, method in description["methods"].items()
        }
        self._is_loaded = False
        made: list[torch.Tensor] = []
        for tensor, (*path, name) in zip(description["tensors"], self._paths):
            dtype, kind = DTYPES[tensor["dtype"]], tensor["kind"]
            blank = torch.full(
                tensor["shape"], torch.nan if dtype.is_floating_point else 0, dtype=dtype
            )
            if kind != "buffer":
                blank = torch.nn.Parameter(blank, requires_grad=kind == "parameter")
            made.append(made[tensor["same_as"]] if "same_as" in tensor else blank)
            # A name from the file never becomes an attribute, so it can hide none.
            owner: Any = self
            for part in path:
                owner = owner._modules.setdefault(part, torch.nn.Module())
            (owner._buffers if kind == "buffer" else owner._parameters)[name] = made[-1]

    def _tensor(self, position: int) -> torch.Tensor:
        *path, name = self._paths[position]
        owner: Any = self
        for part in path:
            owner = owner._modules[part]
        tensor: torch.Tensor = (
            owner._buffers[name] if name in owner._buffers else owner._parameters[name]
        )
        return tensor

    def _run(self, method: str, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        if not self._is_loaded:
            if self._paths and bool(self._tensor(0).isnan().all()):
                raise Error(f"{self._class} has no weights yet; load an agent, or its parameters")
            self._is_loaded = True
        return self._traces[method][self.training].run(inputs, self._tensor)

    def extra_repr(self) -> str:
        return f"recovered from {self._class}"


class Extractor(_Network, BaseFeaturesExtractor):  # type: ignore[misc]
    """A features extractor."""

    def __init__(self, observation_space: Any, ckpt_migrate_network: str) -> None:
        description = _checked(ckpt_migrate_network, 1)
        super().__init__(observation_space, description["widths"][0])
        self._build(description)

    def forward(self, observations: Any) -> torch.Tensor:
        inputs = []
        for part in self._inputs:
            x = observations if part["key"] is None else observations[part["key"]]
            # In an update, a Discrete has a further axis.
            inputs.append(x.reshape(len(x), *part["shape"]))
        return self._run("forward", inputs)[0]


class Activation(_Network):
    """An activation. A `functools.partial` gives it its description."""

    def __init__(self, ckpt_migrate_network: str) -> None:
        super().__init__()
        self._build(_checked(ckpt_migrate_network, 0))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self._run("forward", [x])[0]


class Trunk(_Network):
    """A policy's `mlp_extractor`."""

    def __init__(self, ckpt_migrate_network: str) -> None:
        super().__init__()
        description = _checked(ckpt_migrate_network, 2)
        self.latent_dim_pi, self.latent_dim_vf = description["widths"]
        self._build(description)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self._run("forward", [features]))

    def forward_actor(self, features: torch.Tensor) -> torch.Tensor:
        return self._run("forward_actor", [features])[0]

    def forward_critic(self, features: torch.Tensor) -> torch.Tensor:
        return self._run("forward_critic", [features])[0]


def _with_trunk(base: Any) -> type:
    class Policy(base):  # type: ignore[misc]
        """SB3's policy of this name, with a recovered trunk."""

        def __init__(self, *args: Any, ckpt_migrate_network: str, **kwargs: Any) -> None:
            self._description = ckpt_migrate_network
            super().__init__(*args, **kwargs)

        def _build_mlp_extractor(self) -> None:
            self.mlp_extractor = Trunk(self._description)

        def _get_constructor_parameters(self) -> dict[str, Any]:
            return {
                **super()._get_constructor_parameters(),
                "ckpt_migrate_network": self._description,
            }

    Policy.__name__ = Policy.__qualname__ = base.__name__
    return Policy


ActorCriticPolicy = _with_trunk(policies.ActorCriticPolicy)


def __getattr__(name: str) -> type:
    if name not in CONTRIB:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    policy = globals()[name] = _with_trunk(getattr(importlib.import_module(CONTRIB[name]), name))
    return policy
