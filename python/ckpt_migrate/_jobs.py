"""Migrating, linting and inspecting."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _native
from ._call import Call, Source, Target, is_path
from ._errors import Error, Finding, refusal
from ._notebook import Inspection
from ._options import (
    Allowed,
    Changed,
    Imports,
    Statistics,
    allowed_names,
    listed,
    lists,
    optional_text,
    reading,
)


def migrate(
    old: Source,
    new: Target,
    *,
    allow: Allowed = (),
    imports: Imports = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    vecnormalize: Statistics = None,
    frame_stack: int | None = None,
    format: Literal["both", "portable", "sb3"] = "both",
    sb3: str | None = None,
    observations: Changed = None,
    actions: Changed = None,
    slim: bool = False,
    force: bool = False,
    max_size: int | str | None = None,
) -> list[Finding]:
    """Migrates a file or a folder, as ckpt-migrate does, and returns what it found.

    `imports` has your classes or their modules, from which a network that the file only names is
    recovered. `allow` keeps a class by name instead. A string in `set` is parsed, so "3e-4 * p" is
    a schedule. So is a function of progress. `observations` and `actions` are a LIST such as
    "0:4,new", or its items, as in [range(4), "new"]; for a Dict or a MultiDiscrete's choices, a
    mapping to those.

    Raises RefusedError or Error.
    """
    with Call() as call:
        found, written = run_migration(
            call,
            call.source(old),
            call.target(new, force),
            reading(call, vecnormalize, allow, set, drop, max_size, imports, frame_stack),
            format=format,
            sb3=sb3,
            observations=lists(observations),
            actions=lists(actions),
            slim=slim,
            force=force,
        )
        check_sidecars(call, new, written, format == "sb3" or (slim and format == "both"))
        return found


def check_sidecars(call: Call, new: Target, written: list[str], is_sb3_only: bool) -> None:
    """A file object can hold the archive, but not its sidecar files."""
    sidecars = [] if is_path(new) else written[1:]
    if any(name.endswith(".replay_buffer.pkl") for name in sidecars):
        call.warn("its replay buffer is left behind, since `new` is not a path")
    if is_sb3_only and any(name.endswith(".vecnormalize.pkl") for name in sidecars):
        call.targets.clear()
        raise Error("an archive for SB3 alone has its statistics beside it, so it needs a path")


def run_migration(
    call: Call, old: str, new: str, options: _native.Reading, **settings: object
) -> tuple[list[Finding], list[str]]:
    """Returns the findings and the files that were written."""
    defaults = {
        "observations": [],
        "actions": [],
        "slim": False,
        "force": False,
        "keep_replay_buffer": False,
    }
    files = _native.migrate(
        old, new, options, {**defaults, **settings, "sb3": optional_text(settings["sb3"])}
    )
    found = [each for file in files for each in call.findings(file["path"], file["findings"])]
    if failures := [call.shown(file["failure"]) for file in files if file["failure"]]:
        raise Error("\n".join(failures), found)
    if any(file["is_refused"] for file in files):
        raise refusal(found)
    return found, [path for file in files for path in file["written"]]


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
        return lint_in(call, [call.source(path) for path in paths], allow, ignore, sb3, max_size)


def lint_in(
    call: Call,
    paths: list[str],
    allow: Allowed = (),
    ignore: Iterable[str] = (),
    sb3: str | None = None,
    max_size: int | str | None = None,
) -> list[Finding]:
    files = _native.lint(
        paths,
        allowed_names(allow),
        listed(ignore),
        optional_text(sb3),
        optional_text(max_size),
    )
    if not files:
        raise Error("found no checkpoint, statistics or replay buffer to check")
    found = [each for path, findings in files for each in call.findings(path, findings)]
    if unreadable := [each for each in found if each.rule == "unreadable"]:
        raise Error("\n".join(f"{each.path}: {each.message}" for each in unreadable), found)
    return found


def inspect(
    path: Source, *, at: Iterable[float] = (), max_size: int | str | None = None
) -> dict[str, Any]:
    """What `ckpt-inspect --json` prints. Each schedule also gets its values `at` these points of
    progress. A notebook shows the result as `--html` does. Raises Error.
    """

    def page() -> str:
        with Call() as call:
            return _native.page(call.source(path), options)

    with Call() as call:
        options = reading(call, None, (), None, (), max_size)
        return Inspection(
            _native.inspect(call.source(path), [float(point) for point in at], options), page
        )
