"""The arguments that say how a file is read."""

from __future__ import annotations

import json
import numbers
import types
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Union

from . import _native
from ._call import Call, Source
from ._errors import Error
from ._functions import formula
from ._imports import pickled

#: Classes or their dotted names. A mapping gives each name in the file the class that it means
#: today.
Allowed = Union["Iterable[type | str]", "Mapping[str, type | str]"]
#: Classes, modules or the names of modules, whose code is read to recover a network.
Imports = Union["Iterable[type | types.ModuleType | str]"]
#: A file of VecNormalize's. False is for observations that are normalised already.
Statistics = Union[Source, Literal[False], None]
#: The features or actions of a new space: old indices, ranges, and "new" or None.
Items = Union[str, "Iterable[int | range | slice | str | None]"]
Changed = Union[Items, "Mapping[Any, Items]", None]


def reading(
    call: Call,
    vecnormalize: Statistics,
    allow: Allowed,
    set: Mapping[str, object] | None,
    drop: Iterable[str],
    max_size: int | str | None,
    imports: Imports = (),
    frame_stack: int | None = None,
    time_limit: int | None = None,
    environment: Mapping[str, object] | None = None,
) -> _native.Reading:
    options = _native.Reading(
        allowed_names(allow),
        listed(drop),
        settings(set),
        statistics_path(call, vecnormalize),
        vecnormalize is False,
        optional_text(max_size),
        imported(imports),
    )
    return options.on_environment(
        optional_whole("frame_stack", frame_stack, 1),
        optional_whole("time_limit", time_limit, 1),
        None if environment is None else json.dumps(environment),
    )


def whole(name: str, number: Any, least: int) -> int:
    """People write 1e5."""
    if isinstance(number, (str, bool)) or not least <= number < 2**63 or number != int(number):
        raise Error(f"{name} must be a whole number from {least} on, not {number!r}")
    return int(number)


def optional_whole(name: str, number: Any, least: int) -> int | None:
    return None if number is None else whole(name, number, least)


def imported(imports: Imports) -> bytes | None:
    try:
        return pickled(entries) if (entries := listed(imports)) else None
    except Exception as error:
        raise Error(f"imports: {type(error).__name__}: {error}") from error


def with_allowed(imports: Imports, allow: Allowed) -> list[Any]:
    """A call that runs the network has no use for a class by name, so it reads each that it is
    given.
    """
    allowed = allow.values() if isinstance(allow, Mapping) else listed(allow)
    return [*listed(imports), *(entry for entry in allowed if is_network(entry))]


def is_network(entry: object) -> bool:
    return isinstance(entry, type) and any(base.__name__ == "Module" for base in entry.__mro__)


def statistics_path(call: Call, vecnormalize: Statistics) -> str | None:
    if not vecnormalize:
        return None
    if hasattr(vecnormalize, "normalize_obs"):
        path = call.temporary("vecnormalize.pkl", "the VecNormalize")
        vecnormalize.save(path)  # type: ignore[union-attr]
        return path
    return call.source(vecnormalize, "vecnormalize.pkl")


def settings(set: Mapping[str, object] | None) -> list[tuple[str, str]]:
    """A string is a Python literal, a class name, a space or a formula."""
    return [
        (key, value if isinstance(value, str) else literal(key, value))
        for key, value in (set or {}).items()
    ]


def literal(key: str, value: Any) -> str:
    if isinstance(value, type):
        return dotted(value)
    if callable(value):
        return f"lambda p: {formula(key, value)}"
    if type(value).__module__.startswith(("gymnasium.spaces.box", "gym.spaces.box")):
        # Its own text cuts digits and long bounds.
        return f"Box({value.low.tolist()}, {value.high.tolist()}, {value.shape}, {value.dtype})"
    if type(value).__module__ == "gymnasium.spaces.dict":
        parts = (f"{name}={literal(key, part)}" for name, part in value.spaces.items())
        return f"Dict({', '.join(parts)})"
    if hasattr(value, "nvec") and not getattr(value, "start", value.nvec * 0).any():
        return f"MultiDiscrete({value.nvec.tolist()})"
    if type(value) is dict:
        return (
            "{" + ", ".join(f"{name!r}: {inner(key, each)}" for name, each in value.items()) + "}"
        )
    if type(value) is list:
        return "[" + ", ".join(inner(key, item) for item in value) + "]"
    return str(value)


def inner(key: str, value: object) -> str:
    is_literal = isinstance(value, (type, dict, list, numbers.Number))
    return literal(key, value) if is_literal else repr(value)


def lists(changed: Changed) -> list[str]:
    """One list for the whole space, or one `KEY=LIST` for each part."""
    if isinstance(changed, Mapping) and changed:
        return [
            ("" if key is None else f"{key}=") + list_text(items) for key, items in changed.items()
        ]
    return [] if changed is None else [list_text(changed)]


def list_text(items: Items) -> str:
    return items if isinstance(items, str) else ",".join(map(item_text, items))


def item_text(item: object) -> str:
    if isinstance(item, slice) and item.step is None:
        return f"{item.start or 0}:{'' if item.stop is None else item.stop}"
    if isinstance(item, range):
        return list_text(item)
    return "new" if item is None else str(item)


def optional_text(value: object) -> str | None:
    return None if value is None else str(value)


def allowed_names(allow: Allowed) -> list[str]:
    if isinstance(allow, Mapping):
        return [f"{old}={dotted(new)}" for old, new in allow.items()]
    return [dotted(entry) for entry in listed(allow)]


def dotted(entry: type | str) -> str:
    """A nested class needs a colon, to show where its module ends."""
    if isinstance(entry, str):
        return entry
    return f"{entry.__module__}{':' if '.' in entry.__qualname__ else '.'}{entry.__qualname__}"


def listed(entries: Iterable[Any]) -> list[Any]:
    """A lone string is one entry, not its letters."""
    return [entries] if isinstance(entries, (str, type, types.ModuleType)) else list(entries)
