"""Starts `_worker` in a Python that need not have this package.

The trainer sends this text, and then a line of JSON with the job and the source of each module.
"""

from __future__ import annotations

import sys

# The working folder may hold a stranger's files. `_worker` adds it again for a module that the user
# names.
sys.path[:] = [folder for folder in sys.path if folder]

import importlib  # noqa: E402
import importlib.machinery  # noqa: E402
import json  # noqa: E402
from typing import Any  # noqa: E402

PACKAGE = "ckpt_bridge"


class Sources:
    """Finds and loads the modules that were sent."""

    def __init__(self, texts: dict[str, str]) -> None:
        self.texts = {PACKAGE: "", **{f"{PACKAGE}.{name}": text for name, text in texts.items()}}

    def find_spec(self, name: str, *_: Any) -> Any:
        if name not in self.texts:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=name == PACKAGE)  # type: ignore[arg-type]

    def create_module(self, _: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(compile(self.texts[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


if __name__ == "__main__":
    sent = json.loads(sys.stdin.buffer.readline())
    sys.meta_path.insert(0, Sources(sent["modules"]))
    importlib.import_module(f"{PACKAGE}._worker").main(sent["job"])
