"""Pickles a user's code by value, so that it can be read. As a program it takes: MODULE...

The program writes a greeting, and then a pickle of the modules' classes, functions and plain data
by `module:name`.
"""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import sys
import sysconfig
import types
from typing import Any, Iterable, Iterator

#: The library knows their functions by name.
KNOWN_PACKAGES = {
    "ckpt_migrate",
    "cloudpickle",
    "gym",
    "gymnasium",
    "numpy",
    "rl_zoo3",
    "sb3_contrib",
    "stable_baselines3",
    "torch",
}
PLAIN = (bool, int, float, str, tuple, list, dict)


def users_module(value: object, packages: set[str] | None) -> types.ModuleType | None:
    """The module that `value` is, or that defines it, unless it is Python's or a known package's.

    With `packages`, no other installed package counts either.
    """
    module: Any = value
    if isinstance(value, (types.FunctionType, type)):
        module = sys.modules.get(value.__module__)
    elif packages is None or not isinstance(value, types.ModuleType):
        return None
    file = getattr(module, "__file__", None)
    package = file and module.__name__.partition(".")[0]
    if not file or package in KNOWN_PACKAGES:
        return None
    if "-packages" in file:
        return module if packages is None or package in packages else None
    return None if file.startswith(sysconfig.get_path("stdlib")) else module


def pickled_by_value(value: object, packages: set[str] | None = None) -> bytes:
    """cloudpickle itself would only name what can be imported."""
    import cloudpickle

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            module = users_module(value, packages)
            if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
            return super().reducer_override(value)

    with contextlib.ExitStack() as registered:
        pickle = io.BytesIO()
        Pickler(pickle, protocol=4).dump(value)
    return pickle.getvalue()


def names_of(entry: object) -> Iterator[tuple[str, object]]:
    """Each name under which a file or a function may know something of a module or a class."""
    if isinstance(entry, types.ModuleType):
        for name, value in list(vars(entry).items()):
            if not name.startswith("__") and isinstance(value, (type, types.FunctionType, *PLAIN)):
                yield f"{entry.__name__}:{name}", value
                yield from names_of(value)
    elif isinstance(entry, (type, types.FunctionType)):
        yield f"{entry.__module__}:{entry.__qualname__}", entry
        for name, value in vars(entry).items():
            if isinstance(value, type) and value.__qualname__ == f"{entry.__qualname__}.{name}":
                yield from names_of(value)


def pickled(entries: Iterable[object]) -> bytes:
    """Modules, their names, classes and functions."""
    entries = [importlib.import_module(e) if isinstance(e, str) else e for e in entries]
    modules = [getattr(entry, "__module__", None) or vars(entry)["__name__"] for entry in entries]
    packages = {module.partition(".")[0] for module in modules}
    named = dict(pair for entry in entries for pair in names_of(entry))
    for name, value in list(named.items()):
        try:
            pickled_by_value(value, packages)
        except ImportError:
            raise
        except Exception as error:
            # A module may hold anything. If the network needs this, its refusal names it.
            del named[name]
            if any(value is entry for entry in entries):
                raise ValueError(f"{name} cannot be pickled: {error}") from error
    return pickled_by_value(named, packages)


def main() -> None:
    # A module may print or read.
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    modules = sys.argv[1:]
    del sys.argv[1:]
    with output:
        output.write(b"ckpt-migrate imports\n" + pickled(modules))


if __name__ == "__main__":
    main()
