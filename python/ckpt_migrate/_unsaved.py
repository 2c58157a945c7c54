"""What a live policy does beyond its class and its weights. No checkpoint holds that."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from ._imports import KNOWN_PACKAGES, pickled, users_module

HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def code_of(model: Any) -> list[Any]:
    """The user's classes and functions in the policy and its arguments, as far as they can be
    pickled.
    """
    pending, found = [model.policy_class, model.policy_kwargs], []
    while pending:
        value = pending.pop()
        if isinstance(value, (dict, list, tuple)):
            pending.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, functools.partial):
            pending.extend([value.func, value.args, value.keywords])
        elif users_module(value, None):
            found.append(value)
    # A class of the script is in the file by value, and names the classes that it is built from.
    layers = {type(module) for module in model.policy.modules()}
    return [each for each in {*found, *layers} if users_module(each, None) and can_pickle(each)]


def can_pickle(value: object) -> bool:
    try:
        pickled([value])
    except Exception:
        # Then it is saved by name.
        return False
    return True


def hooks(policy: Any) -> Iterator[str]:
    for name, module in policy.named_modules(prefix="policy"):
        if any(getattr(module, kind, None) for kind in HOOKS) or "forward" in vars(module):
            yield f"{name} has a hook"
    for name, parameter in policy.named_parameters(prefix="policy"):
        if parameter._backward_hooks:
            yield f"{name} has a hook"


def has_step_hook(optimizer: Any) -> bool:
    step = vars(optimizer).get("step")
    # A scheduler of torch's wraps `step` only to count the calls.
    is_counted = any(hasattr(step, mark) for mark in ("_wrapped_by_lr_sched", "_with_counter"))
    hooked = (getattr(optimizer, f"_optimizer_step_{when}_hooks", None) for when in ("pre", "post"))
    return (step is not None and not is_counted) or any(hooked)


def rebuilt(model: Any) -> Any:
    """The policy as SB3 builds it when it loads the model."""
    import torch

    arguments = [model.observation_space, model.action_space]
    if hasattr(model, "replay_buffer") or hasattr(model, "rollout_buffer"):
        arguments.append(lambda _: 0.0)
    keywords = {"use_sde": True} if model.use_sde and hasattr(model, "rollout_buffer") else {}
    with torch.random.fork_rng(devices=[]):
        return model.policy_class(*arguments, **{**keywords, **model.policy_kwargs})


def settings(module: Any) -> dict[str, Any]:
    plain = (bool, int, float, str)
    return {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, plain) and key != "training"
    }


def changed_layers(live: Any, fresh: Any) -> Iterator[str]:
    """Each layer, and each of their settings, that is not as the constructor made it."""
    import torch

    modules = dict(live.named_modules(prefix="policy"))
    for name, module in fresh.named_modules(prefix="policy"):
        if type(own := modules.pop(name, None)) is not type(module):
            yield f"{name} was replaced"
            continue
        for key, value in settings(module).items():
            if not isinstance(now := vars(own).get(key), (bool, int, float, str)) or now != value:
                yield f"{name}.{key} is {now!r}, where its constructor sets {value!r}"
        # gSDE's noise is no setting.
        is_known = type(module).__module__.partition(".")[0] in KNOWN_PACKAGES
        for key, value in () if is_known else vars(module).items():
            now = vars(own).get(key)
            if torch.is_tensor(value) and not (
                torch.is_tensor(now) and torch.equal(now.cpu(), value.cpu())
            ):
                yield f"{name}.{key} is not what its constructor sets"
    yield from (f"{name} was added" for name in modules)


def changed_freezing(live: Any, fresh: Any) -> Iterator[str]:
    learns = {
        name: parameter.requires_grad for name, parameter in fresh.named_parameters(prefix="policy")
    }
    for name, parameter in live.named_parameters(prefix="policy"):
        if learns.get(name, True) != parameter.requires_grad:
            yield (
                f"{name} has requires_grad={parameter.requires_grad}, which its constructor "
                "does not set"
            )
