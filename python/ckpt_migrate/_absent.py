"""What torch would hold during SB3's learn(), and does not during ours. Reading it raises."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

import torch

from ._errors import RefusedError

#: These only move, clear or apply a gradient that a callback's own backward pass has left.
TORCHS_OWN = ("torch._", "torch.autograd", "torch.nn.modules", "torch.optim")


class Parameter(torch.nn.Parameter):  # type: ignore[misc]
    """Without the error, a callback that logs gradients would log zeros."""

    @property
    def grad(self) -> Any:
        gradient = torch.Tensor.grad.__get__(self)
        reader = sys._getframe(1).f_globals.get("__name__", "")
        if gradient is None and not reader.startswith(TORCHS_OWN):
            raise RefusedError("a callback reads gradients, which only model.learn() leaves there")
        return gradient

    @grad.setter
    def grad(self, gradient: Any) -> None:
        torch.Tensor.grad.__set__(self, gradient)


class Distribution:
    def refuse(self, *_: object) -> NoReturn:
        raise RefusedError(
            "a callback reads action_dist, which only model.learn() fills at each step; call "
            "policy.get_distribution() first"
        )

    __getitem__ = __len__ = refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self.refuse()


DISTRIBUTION = Distribution()


def action_distributions(policy: Any) -> list[tuple[dict[str, Any], str]]:
    """The attributes of each, and the one of those that a forward pass sets."""
    found = [vars(each.action_dist) for each in policy.modules() if hasattr(each, "action_dist")]
    return [(own, "distributions" if "distributions" in own else "distribution") for own in found]


@contextlib.contextmanager
def guarded(policy: Any) -> Iterator[None]:
    parameters = [each for each in policy.parameters() if type(each) is torch.nn.Parameter]
    for parameter in parameters:
        parameter.grad = None
        parameter.__class__ = Parameter
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.__class__ = torch.nn.Parameter
        for attributes, key in action_distributions(policy):
            if attributes.get(key) is DISTRIBUTION:
                attributes[key] = None
