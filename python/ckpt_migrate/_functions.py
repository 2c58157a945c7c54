"""A live function of progress, as a formula. Its bytecode is read, and it is never called."""

from __future__ import annotations

import contextlib
import io
import sys
import sysconfig
import types
from typing import Any

from . import _native
from ._errors import Error, RefusedError

#: The library knows their functions by name.
KNOWN_PACKAGES = {"cloudpickle", "numpy", "rl_zoo3", "sb3_contrib", "stable_baselines3", "torch"}


def formula(key: str, function: object) -> str:
    numpy = getattr(sys.modules.get("numpy"), "__version__", None)
    try:
        return _native.formula(pickled_by_value(key, function), numpy)
    except _native.Failure as failure:
        message = f"the function for {key} is not a schedule that can be saved: {failure.args[1]}"
        raise RefusedError(message) from None


def pickled_by_value(key: str, function: object) -> bytes:
    """cloudpickle itself would only name a function that can be imported."""
    try:
        import cloudpickle
    except ImportError:
        advice = "install that, or give a formula such as '3e-4 * p'"
        raise Error(f"a function for {key} needs cloudpickle; {advice}") from None

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            module = users_module(value)
            if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
            return super().reducer_override(value)

    with contextlib.ExitStack() as registered:
        try:
            Pickler(pickle := io.BytesIO(), protocol=4).dump(function)
        except Exception as error:
            raise RefusedError(f"the function for {key} cannot be pickled: {error}") from error
    return pickle.getvalue()


def users_module(value: object) -> types.ModuleType | None:
    """The module that defines a function or a class, unless it is Python's or a known package's."""
    if not isinstance(value, (types.FunctionType, type)):
        return None
    module = sys.modules.get(value.__module__)
    file = getattr(module, "__file__", None)
    if not file or value.__module__.partition(".")[0] in KNOWN_PACKAGES:
        return None
    is_standard = file.startswith(sysconfig.get_path("stdlib")) and "-packages" not in file
    return None if is_standard else module
