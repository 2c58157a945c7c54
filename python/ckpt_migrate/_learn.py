"""`model.learn`, on our runtime."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from ._call import Call
from ._errors import Error

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

Model = TypeVar("Model", bound="BaseAlgorithm")


def learn(
    model: Model,
    total_timesteps: int,
    callback: Any = None,
    *arguments: Any,
    threads: int | None = None,
    **keywords: Any,
) -> Model:
    """Does what `model.learn` does with these arguments, and returns `model`.

    SB3's own loop steps the environment, fills the buffers, logs and calls the callbacks. The
    networks and the updates run here. `threads` is as for resume().

    Raises RefusedError, before the first step, for a model that only SB3 can train.
    """
    from stable_baselines3.common.base_class import BaseAlgorithm

    from ._absent import guarded
    from ._session import Session
    from ._stand_ins import stand_in

    if not isinstance(model, BaseAlgorithm):
        raise TypeError(
            f"model must be an SB3 model, not {type(model).__name__}; for a file, use resume()"
        )
    if model.env is None:
        raise Error("the model has no environment; call model.set_env() first")
    with Call() as call:
        call.subject = "the model"
        # A subclass may do in its own methods what a callback does.
        is_subclass = not type(model).__module__.startswith(("stable_baselines3.", "sb3_contrib."))
        session = Session(model, callback is not None or is_subclass, threads)
        try:
            with guarded(model.policy):
                stand_in(session).learn(total_timesteps, callback, *arguments, **keywords)
        finally:
            session.catch_up(with_optimizers=True)
    return model
