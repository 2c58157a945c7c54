"""A live SB3 model, as a clean archive."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from . import _unsaved
from ._call import Call, Target, zipped
from ._errors import Error, Finding, RefusedError, refusal, wanted_classes
from ._functions import formula
from ._jobs import check_sidecars, lint_in, run_migration
from ._native import Reading
from ._options import Allowed, Statistics, allowed_names, listed, reading, statistics_path

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

#: SB3 calls these with the progress that remains.
SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")
#: Those of each model that load() had no environment to give them to.
UNAPPLIED_STATISTICS: weakref.WeakKeyDictionary[object, bytes] = weakref.WeakKeyDictionary()
#: The record of each model that load() had no environment for.
LOADED_ENVIRONMENTS: weakref.WeakKeyDictionary[object, dict[str, Any] | None] = (
    weakref.WeakKeyDictionary()
)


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
    """Writes `model` with its environment's record and statistics, and returns what was changed.

    As model.save() does, it takes `exclude` and `include`, adds ".zip" to a name without a suffix,
    and replaces the file, but only once the new one is whole. Your network is saved as data. A
    class that cannot be recovered, or that is in `allow`, is saved by name. Raises RefusedError,
    which names each attribute that cannot be saved.
    """
    exclude, include, drop = listed(exclude), listed(include), listed(drop)
    with Call() as call:
        call.subject = "the model"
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
        imports = [] if kept else _unsaved.code_of(model)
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
            environment=environment_of(model),
        )
        check_recovery(
            model,
            call,
            raw,
            options,
            any(each.rule in ("recovered-network", "user-class") for each in found),
        )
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


def environment_of(model: Any) -> dict[str, Any] | None:
    from ._recipes import record_of_vec_env

    return LOADED_ENVIRONMENTS.get(model) if model.env is None else record_of_vec_env(model.env)


def installed_if_old() -> str | None:
    """An SB3 from before Gymnasium 1 must load what it has saved, with its CartPole's bounds."""
    import stable_baselines3

    major, minor = map(int, stable_baselines3.__version__.split(".")[:2])
    return f"{major}.{minor}" if (major, minor) < (2, 4) else None


def check_recovery(model: Any, call: Call, raw: str, options: Reading, has_code: bool) -> None:
    """A trial migration shows which classes become data."""
    named = [("policy_class", model.policy_class), *model.policy_kwargs.items()]
    local = {
        key: value
        for key, value in named
        if isinstance(value, type) and "<locals>" in value.__qualname__
    }
    if not (has_code or local):
        return
    copy = call.temporary("copy.zip", "the model")
    found, _ = run_migration(call, raw, copy, options, format="portable", sb3=None, force=True)
    recovered = {each.key.rpartition(".")[2] for each in found if each.rule == "recovered-network"}
    for key in local.keys() - recovered:
        raise RefusedError(
            f"the model's {key} is {local[key].__qualname__}, which cannot be recovered, and "
            "which no file can name; "
            "define it at the top of a module"
        )
    if not recovered:
        return
    for change in _unsaved.changed_layers(model.policy, _unsaved.rebuilt(model)):
        raise RefusedError(
            f"{change}. No checkpoint holds that, so the saved agent would act otherwise; keep "
            "it in a buffer or among the class's arguments, or pass the class in `allow` to save "
            "it as SB3 does"
        )
    for hook in _unsaved.hooks(model.policy):
        call.warn(f"{hook}, which is not saved")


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
