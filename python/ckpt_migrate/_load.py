"""Hands SB3 a migrated copy of a checkpoint, so that it never sees the original."""

from __future__ import annotations

import functools
import importlib
import json
import os
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ._call import Call, Source
from ._environments import has_statistics
from ._errors import Error, Finding, arguments, refusal, wanted_classes
from ._fitting import check_alike, fitted
from ._jobs import inspect, lint, run_migration
from ._native import Reading
from ._options import Allowed, Imports, Statistics, dotted, listed, reading
from ._save import LOADED_ENVIRONMENTS, UNAPPLIED_STATISTICS

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

MISSING_STATISTICS = ("missing-statistics", "kept")
#: Weights that load only if the user's class calls torch.compile itself.
COMPILED_WEIGHTS = ("unchecked-class", "policy.pth")
#: What SB3 builds a replay buffer from.
BUFFER_SETTINGS = ("replay_buffer_class", "replay_buffer_kwargs", "buffer_size")


def load(
    path: Source,
    env: Any = None,
    *,
    allow: Allowed = (),
    imports: Imports = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    vecnormalize: Statistics = None,
    replay_buffer: Source | Literal[False] | None = None,
    cls: type[BaseAlgorithm] | None = None,
    max_size: int | str | None = None,
    **kwargs: Any,
) -> BaseAlgorithm:
    """Returns the model in `path`, as the right class of SB3 or sb3-contrib, and runs none of it.

    `allow`, `imports`, `set`, `drop`, `vecnormalize` and `max_size` are as for migrate(), so a
    class in `allow` is the one that the model gets. `replay_buffer` is what save_replay_buffer()
    wrote; with `env` it defaults to the agent's sidecar file. `cls` is your own subclass of the
    algorithm. Other arguments, such as `device`, go to SB3's load(). If there are statistics, `env`
    is wrapped in their VecNormalize, or the one that it has takes them and their settings. Without
    `env`, a HER agent only predicts.

    Whatever is lost on the way gives a warning. A class that cannot be imported raises Error, where
    SB3 would build its default in that place. An `env` with other spaces raises SpaceError, and
    missing statistics raise RefusedError.
    """
    with Call() as call:
        old = call.source(path)
        if not isinstance(allow, Mapping):
            allow = with_old_names(old, listed(allow), max_size)
        copy = call.temporary("model.zip", call.subject)
        twin = os.path.join(os.path.dirname(copy), "model.vecnormalize.pkl")
        found = clean(
            call, old, copy, reading(call, vecnormalize, allow, set, drop, max_size, imports)
        )
        missing = [each for each in found if (each.rule, each.outcome) == MISSING_STATISTICS]
        if missing and not has_statistics(env):
            raise refusal([replace(each, outcome="refused") for each in missing])
        if not os.path.isfile(copy) or not zipfile.is_zipfile(copy):
            raise Error(f"{call.subject} is not one model")
        summary = inspect(copy, max_size=max_size)
        algorithm = algorithm_of(call.subject, summary["algorithm"], cls)
        check_classes(call.subject, lint(copy, max_size=max_size))
        saved = read_data(call.subject, copy)

        if env is not None:
            env = fitted(call.subject, env, saved, twin if os.path.exists(twin) else None, kwargs)
        for finding in found:
            if is_worth_a_warning(finding):
                advice = f"; {arguments(finding)} changes that" if finding.remedy else ""
                call.warn(f"{finding.key} {finding.message}{advice}")
        if env is None and os.path.exists(twin):
            call.warn("the model needs normalised observations; pass env to get its VecNormalize")
        if env is None and is_her(saved):
            if replay_buffer:
                raise Error(f"{call.subject}: HER's replay buffer needs `env`")
            model = only_to_predict(algorithm, copy, saved, kwargs)
        else:
            model = algorithm.load(copy, env=env, **kwargs)
        if summary["algorithm"] == "ARS":
            # sb3-contrib would go on training from the weights of a new policy.
            vars(model)["weights"] = model.weights.new_tensor(model.policy.parameters_to_vector())
        if env is None and os.path.exists(twin):
            UNAPPLIED_STATISTICS[model] = Path(twin).read_bytes()
        if env is None:
            LOADED_ENVIRONMENTS[model] = inspect(old, max_size=max_size)["environment"]
        if replay_buffer:
            load_buffer(call, model, replay_buffer, allow, max_size)
        elif env is not None and hasattr(model, "load_replay_buffer"):
            sidecar = None if replay_buffer is False else own_buffer(call, model, old, max_size)
            if sidecar:
                load_buffer(call, model, sidecar, allow, max_size)
            elif is_her(saved) and model.num_timesteps > model.learning_starts:
                call.warn(
                    "HER cannot sample before an episode has ended, and there is no replay buffer. "
                    "Before learn(reset_num_timesteps=False), "
                    "set model.learning_starts to at least "
                    f"one episode past step {model.num_timesteps}"
                )
        return model


def clean(call: Call, old: str, copy: str, options: Reading) -> list[Finding]:
    """Migrates for the SB3 that is installed."""
    import stable_baselines3

    release = ".".join(stable_baselines3.__version__.split(".")[:2])
    return run_migration(call, old, copy, options, format="sb3", sb3=release)[0]


def algorithm_of(subject: str, name: str, cls: type[BaseAlgorithm] | None) -> type[BaseAlgorithm]:
    import stable_baselines3

    found = getattr(stable_baselines3, name, None) or getattr(
        importlib.import_module("sb3_contrib"), name
    )
    if cls is None:
        return found  # type: ignore[no-any-return]
    # DDPG is TD3 with other defaults.
    kin = stable_baselines3.TD3 if name == "DDPG" else found
    library = [base for base in cls.__mro__ if base.__module__.startswith(("stable_b", "sb3_c"))]
    # A class of the caller's that builds on no algorithm, only on their base, is taken on trust.
    if not issubclass(cls, kin) and not (library and ".common." in library[0].__module__):
        raise Error(f"{subject} holds {name}, and {cls.__name__} is not a subclass of that")
    return cls


def is_her(saved: dict[str, Any]) -> bool:
    from stable_baselines3 import HerReplayBuffer

    return issubclass(saved.get("replay_buffer_class") or object, HerReplayBuffer)


class NoBuffer:
    def add(self, *_: object) -> None:
        raise Error("a HER agent that was loaded without `env` cannot learn; load it with one")


def only_to_predict(
    algorithm: type[BaseAlgorithm], archive: str, saved: dict[str, Any], kwargs: dict[str, Any]
) -> BaseAlgorithm:
    """SB3 builds no buffer of HER's without an environment, so this model gets none."""
    stand_ins: dict[str, Any] = dict(zip(BUFFER_SETTINGS, (None, {}, 1)))
    given = kwargs.pop("custom_objects", None) or {}
    model = algorithm.load(archive, custom_objects={**given, **stand_ins}, **kwargs)
    vars(model).update({key: given.get(key, saved[key]) for key in BUFFER_SETTINGS})
    vars(model)["replay_buffer"] = NoBuffer()
    return model


def own_buffer(call: Call, model: Any, path: str, max_size: int | str | None) -> str | None:
    """The agent's sidecar file, if SB3 can go on with it."""
    sidecar: str | None = inspect(path, max_size=max_size)["replay_buffer_file"]
    if sidecar and inspect(sidecar, max_size=max_size)["n_envs"] != model.n_envs:
        call.warn(f"{sidecar} is not loaded, since it is for another number of environments")
        return None
    return sidecar


def load_buffer(
    call: Call, model: Any, buffer: Source, allow: Allowed, max_size: int | str | None
) -> None:
    if not hasattr(model, "load_replay_buffer"):
        raise Error(f"{call.subject}: {type(model).__name__} has no replay buffer")
    old = call.source(buffer, "buffer.pkl")
    name = call.shown(old)
    copy = call.temporary("buffer.pkl", name)
    for finding in clean(call, old, copy, reading(call, None, allow, None, (), max_size)):
        if is_worth_a_warning(finding):
            call.warn(f"{name}: {finding.key} {finding.message}")
    if inspect(copy, max_size=max_size).get("kind") != "replay-buffer":
        raise Error(f"{name} is not a replay buffer")
    model.load_replay_buffer(copy)
    loaded = model.replay_buffer
    for kind in ("observation_space", "action_space"):
        check_alike(name, kind, getattr(model, kind), getattr(loaded, kind), "the buffer")
    if loaded.n_envs != model.n_envs:
        raise Error(
            f"{name} is of {loaded.n_envs} environments, and the model has {model.n_envs}; "
            "pass as many, or use resume(), which reshapes a buffer"
        )


def is_worth_a_warning(finding: Finding) -> bool:
    if finding.rule == "type-changed":
        # SB3's notes on the last steps, and the statistics, which are only ever computed with.
        return not finding.key.startswith(("_", "ep_", "statistics"))
    if finding.rule in (
        "recovered-network",
        "random-generator",
        "follows-edit",
        "observation-bounds",
    ):
        return False
    return (
        finding.outcome == "loss"
        or finding.rule in ("statistics-mismatch", "odd-setting", "large-buffer")
        or (finding.rule, finding.key) == COMPILED_WEIGHTS
    )


def check_classes(subject: str, findings: list[Finding]) -> None:
    """Each class of the caller's must be where the archive names it. SB3 would only warn, and build
    its own in that place.
    """
    for needed, name in wanted_classes(findings):
        module, _, qualified = name.partition(":") if ":" in name else name.rpartition(".")
        try:
            functools.reduce(getattr, qualified.split("."), importlib.import_module(module))
        except (ImportError, AttributeError) as error:
            advice = f"define it there first, or pass allow={{{name!r}: YourClass}}"
            raise Error(
                f"{subject}: {needed.key} needs the class {name}, "
                f"which cannot be imported ({error}); {advice}"
            ) from error


def read_data(subject: str, archive: str) -> dict[str, Any]:
    """SB3 leaves out an attribute that it cannot build, and then takes its default."""
    from stable_baselines3.common.save_util import json_to_data

    with zipfile.ZipFile(archive) as members:
        text = members.read("data").decode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data: dict[str, Any] = json_to_data(text)
    missing = [key for key in json.loads(text) if key not in data]
    if missing:
        causes = " ".join(str(warning.message).rpartition("Exception: ")[2] for warning in caught)
        raise Error(f"{subject}: SB3 cannot build {', '.join(missing)} here: {causes}")
    return data


def with_old_names(
    path: str, allow: list[type | str], max_size: int | str | None
) -> list[type | str]:
    """A class that a script saved is `__main__.Name` in the file. That can only mean the allowed
    class of that name.
    """
    classes = [entry for entry in allow if isinstance(entry, type)]
    try:
        found = lint(path, allow=allow, max_size=max_size) if classes else []
    except Error:
        # The migration says why.
        found = []
    wanted = [name for _, name in wanted_classes(found)]
    wanted += [f"__main__.{entry.__name__}" for entry in classes if entry.__module__ != "__main__"]
    matches = {
        old: [new for new in classes if new.__name__ == old.rpartition(".")[2]] for old in wanted
    }
    return [*allow, *(f"{old}={dotted(new[0])}" for old, new in matches.items() if len(new) == 1)]
