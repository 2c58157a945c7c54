"""Findings, errors and warnings, in the words of a Python caller."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Finding:
    """One thing found in a file. `ckpt-lint --explain RULE` says more about its rule."""

    path: str
    rule: str
    key: str
    message: str
    #: What migration does about it.
    outcome: Literal["mended", "loss", "refused", "kept"]
    #: The keyword arguments that settle it, as in `migrate(old, new, **finding.remedy)`.
    remedy: Mapping[str, Any] = field(default_factory=dict, hash=False)
    #: Only lint() gives one.
    severity: Literal["error", "warning"] | None = None


class Error(Exception):
    """The job could not be done: a file is missing, damaged, over a limit or no checkpoint."""

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class RefusedError(Error):
    """The file was understood and rejected. `findings` names each key at fault and its remedy."""


class SpaceError(Error, ValueError):
    """The environment's observations or actions are not those of the agent."""


def arguments(finding: Finding) -> str:
    """A finding's remedy, as it is written in a call."""
    return ", ".join(f"{name}={value!r}" for name, value in finding.remedy.items())


def wanted_classes(findings: Iterable[Finding]) -> list[tuple[Finding, str]]:
    """Each class that a finding asks to allow."""
    return [(each, name) for each in findings for name in each.remedy.get("allow", ())]


def refusal(findings: list[Finding]) -> RefusedError:
    """The error that names each refused key of each file, with its remedy."""
    lines: dict[str, list[str]] = {}
    for finding in (finding for finding in findings if finding.outcome == "refused"):
        advice = f"; pass {arguments(finding)}" if finding.remedy else ""
        lines.setdefault(finding.path, []).append(f"\n  {finding.key} {finding.message}{advice}")
    files = (f"{path} was refused:{''.join(causes)}" for path, causes in lines.items())
    return RefusedError("\n".join(files), findings)


def warn(message: str) -> None:
    """Warns at the line that called this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
