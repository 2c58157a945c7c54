"""Migrate, lint, run and train Stable-Baselines3 agents, without running any code of their files.

>>> action, _ = ckpt_migrate.Policy("old.zip").predict(observation)
>>> ckpt_migrate.resume("old.zip", "new.zip", env, timesteps=10_000)
>>> model = ckpt_migrate.load("old.zip", env=env, allow=[MyCNN])
"""

# Each command starts by importing this package, so a name is imported only when it is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._errors import Error, Finding, RefusedError, SpaceError
    from ._export import export
    from ._jobs import inspect, lint, migrate
    from ._learn import learn
    from ._load import load
    from ._policy import Policy
    from ._save import save
    from ._training import Evaluation, Resumed, evaluate, resume

    __version__: str
else:

    def __getattr__(name):
        from importlib import import_module

        if name == "__version__":
            return import_module("._native", __name__).VERSION
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(_MODULES[name], __name__), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})


_MODULES = {
    "Error": "._errors",
    "Evaluation": "._training",
    "Finding": "._errors",
    "Policy": "._policy",
    "RefusedError": "._errors",
    "Resumed": "._training",
    "SpaceError": "._errors",
    "evaluate": "._training",
    "export": "._export",
    "inspect": "._jobs",
    "learn": "._learn",
    "lint": "._jobs",
    "load": "._load",
    "migrate": "._jobs",
    "resume": "._training",
    "save": "._save",
}
__all__ = [
    "Error",
    "Evaluation",
    "Finding",
    "Policy",
    "RefusedError",
    "Resumed",
    "SpaceError",
    "evaluate",
    "export",
    "inspect",
    "learn",
    "lint",
    "load",
    "migrate",
    "resume",
    "save",
]
