"""Load, migrate and lint Stable-Baselines3 checkpoints without running any of their code.

>>> model = ckpt_migrate.load("old.zip", env=env, allow=[MyCNN])
"""

from ._load import load
from ._programs import Error, Finding, RefusedError, lint, migrate

__all__ = ["Error", "Finding", "RefusedError", "lint", "load", "migrate"]
