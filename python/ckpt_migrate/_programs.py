"""Runs the programs that the wheel installs, and gives their reports as data."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal, Union

StrPath = Union[str, "os.PathLike[str]"]
#: Classes or their dotted names. A mapping gives each name in the file the class that it means
#: today.
Allowed = Union["Iterable[type | str]", "Mapping[str, type | str]"]


@dataclass(frozen=True)
class Finding:
    """One thing found in a file. `ckpt-lint --explain RULE` says more about its rule."""

    path: str
    rule: str
    key: str
    message: str
    #: What migration does about it.
    outcome: Literal["mended", "loss", "refused", "kept"]
    #: The flags of ckpt-migrate that settle it.
    remedy: tuple[str, ...]
    #: Only lint() gives one.
    severity: Literal["error", "warning"] | None = None


class Error(Exception):
    """The job could not be done: a file is missing, damaged, over a limit or no checkpoint."""

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class RefusedError(Error):
    """The file was understood and rejected. `findings` names each key at fault and its remedy."""


def migrate(
    old: StrPath,
    new: StrPath,
    *,
    allow: Allowed = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    vecnormalize: StrPath | None = None,
    format: Literal["both", "portable", "sb3"] = "both",
    sb3: str | None = None,
    force: bool = False,
    max_size: int | str | None = None,
) -> list[Finding]:
    """Migrates a file or a folder, as ckpt-migrate does, and returns what it found.

    A string in `set` is written as after `--set KEY=`, so "3e-4 * p" is a schedule. Raises
    RefusedError or Error.
    """
    flags = [f"--format={format}", *allow_flags(allow), *(f"--drop={key}" for key in listed(drop))]
    flags += [
        f"--set={key}={dotted(value) if isinstance(value, type) else value}"
        for key, value in (set or {}).items()
    ]
    flags += [f"--vecnormalize={os.fspath(vecnormalize)}"] if vecnormalize else []
    flags += [f"--sb3={sb3}"] if sb3 else []
    flags += ["--force"] if force else []
    flags += size_flags(max_size)
    code, report, complaint = run("ckpt-migrate", ["--json", *flags], [old, new])
    if code:
        raise (RefusedError if code == 1 else Error)(complaint, findings(report))
    return findings(report)


def lint(
    *paths: StrPath,
    allow: Allowed = (),
    ignore: Iterable[str] = (),
    sb3: str | None = None,
    max_size: int | str | None = None,
) -> list[Finding]:
    """Checks files and folders, as ckpt-lint does without a settings file. Raises Error if any
    could not be checked.
    """
    flags = [
        "--format=json",
        "--no-config",
        *allow_flags(allow),
        *(f"--ignore={rule}" for rule in listed(ignore)),
    ]
    code, report, complaint = run(
        "ckpt-lint", flags + size_flags(max_size) + ([f"--sb3={sb3}"] if sb3 else []), paths
    )
    found = findings(report)
    if code not in (0, 1):
        unreadable = [
            f"{finding.path}: {finding.message}"
            for finding in found
            if finding.rule == "unreadable"
        ]
        raise Error("\n".join(unreadable) or complaint, found)
    return found


def run(name: str, flags: list[str], paths: Iterable[StrPath]) -> tuple[int, dict[str, Any], str]:
    """Returns the exit code, the JSON report and standard error."""
    done = subprocess.run(
        [program(name), *flags, "--", *paths], capture_output=True, encoding="utf-8", check=False
    )
    complaint = done.stderr.strip() or f"{name} ended with status {done.returncode}"
    return (
        done.returncode,
        json.loads(done.stdout) if done.stdout and done.returncode >= 0 else {},
        complaint,
    )


def program(name: str) -> str:
    """The wheel's record knows where pip put the program, even if that folder is not on PATH."""
    file_name = name + (".exe" if sys.platform == "win32" else "")
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("ckpt-migrate") or ():
            if file.name == file_name and os.path.isfile(path := str(file.locate())):
                return path
    # `pip install --target` moves the programs after it has written the record.
    found = shutil.which(
        name, path=os.path.join(os.path.dirname(os.path.dirname(__file__)), "bin")
    ) or shutil.which(name)
    if found is None:
        raise Error(f"the program {name} is not installed; install the ckpt-migrate package again")
    return found


def findings(report: dict[str, Any]) -> list[Finding]:
    return [
        Finding(
            file["path"],
            item["rule"],
            item["key"],
            item["message"],
            item["outcome"],
            tuple(item["remedy"]),
            item.get("severity"),
        )
        for file in report.get("files", ())
        for item in file["findings"]
    ]


def size_flags(max_size: int | str | None) -> list[str]:
    return [] if max_size is None else [f"--max-size={max_size}"]


def allow_flags(allow: Allowed) -> list[str]:
    if isinstance(allow, Mapping):
        return [f"--allow={old}={dotted(new)}" for old, new in allow.items()]
    return [f"--allow={dotted(entry)}" for entry in listed(allow)]


def dotted(entry: type | str) -> str:
    """A nested class needs a colon, to show where its module ends."""
    if isinstance(entry, str):
        return entry
    return f"{entry.__module__}{':' if '.' in entry.__qualname__ else '.'}{entry.__qualname__}"


def listed(entries: Iterable[Any]) -> list[Any]:
    """A lone string is one entry, not its letters."""
    return [entries] if isinstance(entries, (str, type)) else list(entries)
