"""A live SB3 model, as a clean archive."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from ._call import Call, Target, is_path
from ._errors import Error, Finding, RefusedError, refusal
from ._functions import formula
from ._options import listed, statistics_path
from ._programs import lint, migrate

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

#: SB3 calls these with the progress that remains.
SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")


def save(
    model: BaseAlgorithm,
    path: Target,
    *,
    exclude: Iterable[str] = (),
    include: Iterable[str] = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    format: Literal["both", "portable", "sb3"] = "both",
    max_size: int | str | None = None,
) -> list[Finding]:
    """Writes `model` with the statistics of its VecNormalize, and returns what was changed.

    As model.save() does, it takes `exclude` and `include`, adds ".zip" to a name without a suffix,
    and replaces the file, but only once the new one is whole. Your classes are saved by name.
    Raises RefusedError, which names each attribute that cannot be saved.
    """
    exclude, include, drop = listed(exclude), listed(include), listed(drop)
    if is_path(path) and not os.path.splitext(name := os.fsdecode(path))[1]:  # type: ignore[arg-type]
        path = name + ".zip"
    with Call() as call:
        raw = call.temporary("model.zip", "the model")
        try:
            model.save(raw, exclude=exclude, include=include)
        except Exception as error:
            raise unpicklable(model, exclude, include, error) from error
        statistics = statistics_path(call, model.get_vec_normalize_env())
        found = lint(raw, *filter(None, [statistics]), max_size=max_size)
        refused = [finding for finding in found if finding.outcome == "refused"]
        try:
            found = migrate(
                raw,
                path,
                allow=[finding.remedy[1] for finding in refused if "--allow" in finding.remedy[:1]],
                set={**named_schedules(model, refused, [*(set or ()), *drop]), **(set or {})},
                drop=drop,
                vecnormalize=statistics,
                format=format,
                force=True,
                max_size=max_size,
            )
        except RefusedError as error:
            raise refusal("the model", renamed(error.findings, "the model")) from None
        except Error as error:
            raise Error(call.shown(str(error)), error.findings) from None
        found = renamed(found, "the model")
        for finding in found:
            if finding.rule == "missing-statistics":
                call.subject = "the model"
                call.warn("it was trained with VecNormalize, and its environment has none to save")
        return found


def renamed(findings: list[Finding], name: str) -> list[Finding]:
    return [Finding(**{**vars(finding), "path": name}) for finding in findings]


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
            findings.append(Finding("the model", "unsupported-value", key, message, "refused", ()))
    return refusal("the model", findings) if findings else Error(f"the model: {error}")
