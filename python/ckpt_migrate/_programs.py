"""The calls that are twins of a program, and give its report as data."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from . import _native
from ._call import Call, Source, Target, is_path
from ._errors import Error, Finding, RefusedError, complaint, refusal
from ._options import (
    Allowed,
    Changed,
    Statistics,
    allow_flags,
    list_flags,
    listed,
    settings,
    size_flags,
    statistics_path,
)


def migrate(
    old: Source,
    new: Target,
    *,
    allow: Allowed = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    vecnormalize: Statistics = None,
    format: Literal["both", "portable", "sb3"] = "both",
    sb3: str | None = None,
    observations: Changed = None,
    actions: Changed = None,
    slim: bool = False,
    force: bool = False,
    max_size: int | str | None = None,
    _keeps_replay_buffer: bool = False,
) -> list[Finding]:
    """Migrates a file or a folder, as ckpt-migrate does, and returns what it found.

    A string in `set` is written as after `--set KEY=`, so "3e-4 * p" is a schedule. So is a
    function of progress. `observations` and `actions` are a LIST such as "0:4,new", or its items,
    as in [range(4), "new"]; for a Dict or a MultiDiscrete's choices, a mapping to those.

    Raises RefusedError or Error.
    """
    with Call() as call:
        paths = [call.source(old), call.target(new, force)]
        statistics = statistics_path(call, vecnormalize)
        flags = ["--json", f"--format={format}", *allow_flags(allow), *size_flags(max_size)]
        flags += [f"--drop={key}" for key in listed(drop)]
        flags += [f"--set={key}={value}" for key, value in settings(set)]
        flags += [f"--vecnormalize={statistics}"] if statistics else []
        flags += ["--no-vecnormalize"] if vecnormalize is False else []
        flags += ["--keep-replay-buffer"] if _keeps_replay_buffer else []
        flags += [f"--sb3={sb3}"] if sb3 else []
        flags += list_flags("observations", observations) + list_flags("actions", actions)
        flags += ["--slim"] if slim else []
        flags += ["--force"] if force else []
        code, report, printed = run(_native.migrate, flags, paths)
        found = findings(call, report)
        # The command in the complaint cannot name a temporary file.
        if code == 1 and call.names:
            raise refusal(call.subject, found)
        if code == 1:
            raise RefusedError(printed, found)
        if code:
            raise Error(complaint(call.shown(printed)), found)
        beside = [] if is_path(new) else report["files"][0]["written"][1:]
        if any(name.endswith(".replay_buffer.pkl") for name in beside):
            call.warn("its replay buffer is left behind, since `new` is not a path")
        is_sb3_only = format == "sb3" or (slim and format == "both")
        if is_sb3_only and any(name.endswith(".vecnormalize.pkl") for name in beside):
            call.targets.clear()
            raise Error("an archive for SB3 alone has its statistics beside it, so it needs a path")
        return found


def lint(
    *paths: Source,
    allow: Allowed = (),
    ignore: Iterable[str] = (),
    sb3: str | None = None,
    max_size: int | str | None = None,
) -> list[Finding]:
    """Checks files and folders, as ckpt-lint does without a settings file. Raises Error if any
    could not be checked.
    """
    if not paths:
        raise Error("name a file or a folder to check")
    with Call() as call:
        flags = ["--format=json", "--no-config", *allow_flags(allow), *size_flags(max_size)]
        flags += [f"--ignore={rule}" for rule in listed(ignore)]
        flags += [f"--sb3={sb3}"] if sb3 else []
        code, report, printed = run(_native.lint, flags, [call.source(path) for path in paths])
        found = findings(call, report)
        if code not in (0, 1):
            unreadable = [
                f"{finding.path}: {finding.message}"
                for finding in found
                if finding.rule == "unreadable"
            ]
            raise Error(complaint("\n".join(unreadable) or call.shown(printed)), found)
        return found


def inspect(
    path: Source, *, at: Iterable[float] = (), max_size: int | str | None = None
) -> dict[str, Any]:
    """What `ckpt-inspect --json` prints. Each schedule also gets its values `at` these points of
    progress. Raises Error.
    """
    with Call() as call:
        flags = ["--json", *size_flags(max_size), *(f"--at={float(point)}" for point in at)]
        _, report, printed = run(_native.inspect, flags, [call.source(path)])
        if not report:
            raise Error(complaint(call.shown(printed)))
        return report


def run(
    program: Callable[[Sequence[str]], tuple[int, str, str]], flags: list[str], paths: list[str]
) -> tuple[int, dict[str, Any], str]:
    """Returns the exit code, the JSON report and the complaints."""
    code, output, printed = program([*flags, "--", *paths])
    return code, json.loads(output) if output else {}, printed.strip()


def findings(call: Call, report: dict[str, Any]) -> list[Finding]:
    return [
        Finding(
            call.shown(file["path"]),
            item["rule"],
            item["key"],
            call.shown(item["message"]),
            item["outcome"],
            tuple(item["remedy"]),
            item.get("severity"),
        )
        for file in report.get("files", ())
        for item in file["findings"]
    ]
