"""A live function of progress, as a formula. Its bytecode is read, and it is never called."""

from __future__ import annotations

import sys

from . import _native
from ._errors import Error, RefusedError
from ._imports import pickled_by_value


def formula(key: str, function: object) -> str:
    numpy = getattr(sys.modules.get("numpy"), "__version__", None)
    try:
        pickle = pickled_by_value(function)
    except ImportError:
        advice = "install that, or give a formula such as '3e-4 * p'"
        raise Error(f"a function for {key} needs cloudpickle; {advice}") from None
    except Exception as error:
        raise RefusedError(f"the function for {key} cannot be pickled: {error}") from error
    try:
        return _native.formula(pickle, numpy)
    except _native.Failure as failure:
        message = f"the function for {key} is not a schedule that can be saved: {failure.args[1]}"
        raise RefusedError(message) from None
