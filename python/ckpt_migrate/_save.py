"""A live SB3 model, as a clean archive."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from ._call import Call, Target, zipped
from ._errors import Error, Finding, RefusedError, refusal, wanted_classes
from ._functions import formula
from ._imports import pickled, users_module
from ._native import Reading
from ._jobs import check_sidecars, lint_in, run_migration
from ._options import Allowed, Statistics, allowed_names, listed, reading, statistics_path

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

#: SB3 calls these with the progress that remains.
SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")
#: Those of each model that load() had no environment to give them to.
UNAPPLIED_STATISTICS: weakref.WeakKeyDictionary[object, bytes] = weakref.WeakKeyDictionary()


def save(
    model: BaseAlgorithm,
    path: Target,
    *,
    exclude: Iterable[str] = (),
    include: Iterable[str] = (),
    vecnormalize: Statistics = None,
    allow: Allowed = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    format: Literal["both", "portable", "sb3"] = "both",
    max_size: int | str | None = None,
) -> list[Finding]:
    """Writes `model` with the statistics of its VecNormalize, and returns what was changed.

    As model.save() does, it takes `exclude` and `include`, adds ".zip" to a name without a suffix,
    and replaces the file, but only once the new one is whole. Your network is saved as data. A class
    that cannot be recovered, or that is in `allow`, is saved by name.
    Raises RefusedError, which names each attribute that cannot be saved.
    """
    exclude, include, drop = listed(exclude), listed(include), listed(drop)
    with Call() as call:
        raw = call.temporary("model.zip", "the model")
        try:
            model.save(raw, exclude=exclude, include=include)
        except Exception as error:
            raise unpicklable(model, exclude, include, error) from error
        if vecnormalize is None:
            vecnormalize = model.get_vec_normalize_env() or UNAPPLIED_STATISTICS.get(model)
        statistics = statistics_path(call, vecnormalize)
        found = lint_in(call, [raw, *filter(None, [statistics])], max_size=max_size)
        if vecnormalize is None and any(each.rule == "missing-statistics" for each in found):
            raise RefusedError(
                "the model was trained with VecNormalize, and has none now; pass it or its file as "
                "`vecnormalize`, or False to save the model without its statistics"
            )
        kept = allowed_names(allow)
        imports = [] if kept else code_of(model)
        refused = [finding for finding in found if finding.outcome == "refused"]
        target = call.target(zipped(path), force=True)
        options = reading(
            call,
            False if vecnormalize is False else statistics,
            [*kept, *(name for _, name in wanted_classes(refused))],
            {**named_schedules(model, refused, [*(set or ()), *drop]), **(set or {})},
            drop,
            max_size,
            imports,
        )
        check_importable(model, call, raw, options)
        found, written = run_migration(
            call,
            raw,
            target,
            options,
            format=format,
            sb3=installed_if_old(),
            force=True,
            keep_replay_buffer=True,
        )
        check_sidecars(call, path, written, format == "sb3")
        return found


def installed_if_old() -> str | None:
    """An SB3 from before Gymnasium 1 must load what it has saved, with its CartPole's bounds."""
    import stable_baselines3

    major, minor = map(int, stable_baselines3.__version__.split(".")[:2])
    return f"{major}.{minor}" if (major, minor) < (2, 4) else None


def code_of(model: Any) -> list[Any]:
    """The user's classes and functions among the policy's arguments, with the modules that they are from."""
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


def check_importable(model: Any, call: Call, raw: str, options: Reading) -> None:
    """A class that is defined in a function has no name to be saved by."""
    for key, value in [("policy_class", model.policy_class), *model.policy_kwargs.items()]:
        if isinstance(value, type) and "<locals>" in value.__qualname__:
            copy = call.temporary("copy.zip", "the model")
            found, _ = run_migration(call, raw, copy, options, format="portable", sb3=None, force=True)
            if any(each.rule == "unchecked-class" and each.key.endswith(key) for each in found) or not any(each.rule == "recovered-network" for each in found):
                raise RefusedError(
                    f"the model's {key} is {value.__qualname__}, which cannot be recovered, and which no file can name; "
                    "define it at the top of a module"
                )


def named_schedules(model: Any, refused: list[Finding], edited: list[str]) -> dict[str, str]:
    """SB3 saves only the name of a function that can be imported, but here it is at hand."""
    keys = {"learning_rate" if each.key == "lr_schedule" else each.key for each in refused}
    formulas = {}
    for key in SCHEDULES:
        if key in keys and key not in edited and callable(function := getattr(model, key, None)):
            try:
                formulas[key] = formula(key, function)
            except RefusedError:
                # The refusal of the whole model names it, with its remedy.
                continue
    return formulas


def unpicklable(model: Any, exclude: list[str], include: list[str], error: Exception) -> Error:
    """SB3's error does not say which attribute failed."""
    from stable_baselines3.common.save_util import data_to_json

    in_torch = [
        name.partition(".")[0] for names in model._get_torch_save_params() for name in names
    ]
    left_out = {*exclude, *model._excluded_save_params()} - {*include} | {*in_torch}
    findings = []
    for key, value in vars(model).items():
        try:
            data_to_json({} if key in left_out else {key: value})
        except Exception as cause:
            message = f"cannot be saved ({cause}); pass exclude=[{key!r}]"
            findings.append(Finding("the model", "unsupported-value", key, message, "refused"))
    return refusal(findings) if findings else Error(f"the model: {error}")
